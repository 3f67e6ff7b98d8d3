"""The work on each shape of an atlas: a match, perhaps through a neighbour, and a last fit.

Each gives plain arrays in the shape's own coordinates, which can be stored and sent between hosts.
"""

import numpy as np

from jaxmorph.deform.lifting import Follower
from jaxmorph.deform.unfolding import opened
from jaxmorph.deform.warp import NodeWarp
from jaxmorph.geometry.cache import Arrays
from jaxmorph.geometry.cells import Points
from jaxmorph.io.shape import Shape
from jaxmorph.matching.choice import best_match
from jaxmorph.matching.fitting import Fitted, fitted
from jaxmorph.matching.lifting import on_target
from jaxmorph.matching.options import MatchOptions
from jaxmorph.matching.pair import FirstMap, Pair
from jaxmorph.matching.shapes import copied
from jaxmorph.models.store import Model
from jaxmorph.preparation.prepared import PreparedShape
from jaxmorph.report.verdict import NO_OPINION, Opinion


def _record(fit: Fitted) -> Arrays:
    """`places` are those of the template's working copy, and `usable` leaves out any floor."""
    target, moved = fit.pair.target, fit.there
    places = np.where(np.asarray(moved.evidence.matched)[:, None], moved.places, moved.bent)
    return {
        "places": target.work.frame.restore(places),
        "bent": target.work.frame.restore(moved.bent),
        "usable": np.packbits(target.usable),
        "expected": np.array(fit.expected_error),
        "matched": np.array(fit.pair.source.work.areas @ moved.evidence.matched),
        "mirrored": np.array(fit.mirrored),
    }


def _from_places(pair: Pair, places: Points, opinion: Opinion | None = None) -> Fitted:
    maps = pair.nearest_maps(pair.target.work.frame.normalise(places))
    return fitted(pair, FirstMap("initial", *maps), opinion)


def matched(template: PreparedShape, shape: Shape, model: Model | None) -> Arrays:
    pair = Pair(template, PreparedShape(shape))
    copy = copied(pair)
    return _record(fitted(pair, copy[0]) if copy else best_match(pair, model, MatchOptions()))


def mended(
    template: PreparedShape,
    shape: Shape,
    neighbours: list[tuple[Shape, Arrays]],
    model: Model | None,
) -> Arrays:
    """The best of the matches through each neighbour, on which the template's places are known."""
    target, records = PreparedShape(shape), []
    for neighbour, known in neighbours:
        leg = best_match(Pair(_prepared(neighbour, known).settled(), target), model, MatchOptions())
        between, end = leg.pair.copies
        steps = NodeWarp(between.vertices, leg.there.bent, leg.there.maps)
        places = end.frame.restore(steps(between.frame.normalise(known["places"])))
        record = _record(_from_places(Pair(template, leg.pair.target), places))
        # The template may be too unlike the shape to look right on it, where both legs do.
        chained = np.hypot(known["expected"], leg.expected_error)
        records.append(record | {"expected": np.minimum(record["expected"], chained)})
    return min(records, key=lambda record: float(record["expected"]))


def _prepared(shape: Shape, known: Arrays) -> PreparedShape:
    return PreparedShape(shape, np.unpackbits(known["usable"], count=len(shape.vertices)) > 0)


def refined(mean: PreparedShape, shape: Shape, known: Arrays) -> Arrays:
    """Fit the mean build from the places found, and lay all the template's vertices there."""
    fit = _from_places(Pair(mean, _prepared(shape, known)), known["places"], NO_OPINION)
    vertices = on_target(fit)
    if mean.shape.is_mesh:
        maps = Follower(mean.work, mean.points).turns(fit.there.maps)
        vertices = opened(mean.points, mean.shape.faces, vertices, maps)
    return {"vertices": fit.pair.target.work.frame.restore(vertices)}
