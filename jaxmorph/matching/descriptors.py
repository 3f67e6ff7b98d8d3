"""First maps from encoders that ignore placement: each vertex goes to the nearest descriptor."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from jaxmorph.geometry.buckets import pad
from jaxmorph.geometry.geodesics import geodesic_distances
from jaxmorph.geometry.mesh import unit_rows
from jaxmorph.geometry.threads import on_both
from jaxmorph.geometry.working import WorkingCopy
from jaxmorph.matching.align import reflected
from jaxmorph.matching.pair import FirstMap, Map, Pair
from jaxmorph.models.model import MatchModel, encoder_of, features, traits_of
from jaxmorph.models.points.encoder import Reading
from jaxmorph.models.programs import program
from jaxmorph.models.surface import Surface
from jaxmorph.ops.nearest import nearest_both_ways
from jaxmorph.preparation.prepared import PreparedShape
from jaxmorph.preparation.surfaces import shared_size, surface_of, with_spectrum

Descriptors = tuple[Float[np.ndarray, "n c"], Float[np.ndarray, "m c"]]
# Gives a pair's descriptors, those of the target from its mirror image if asked.
Describer = Callable[[bool], Descriptors]

# Lengths in √area, chosen on FAUST_r's training shapes. A pair that the spectral weights suit has
# round trips of about 0.005.
LONG_ROUND_TRIP = 0.012
_LANDMARK_RADIUS, _LANDMARK_SLACK = 0.04, 0.02
# A body cut in two has about 0.02 of its area on the rim; a few small holes give less than this.
_WHOLE_RIM_SHARE = 0.004
# The point encoder's mean certainty: generated lumps and sheets reach the first, and damaged
# training shapes seldom fall to the second.
_UNKNOWN, _KNOWN = 0.52, 0.64

_nearest, _places = program(nearest_both_ways), program(Reading.places)
_features = program(features)


def nearest_descriptors(pair: Pair, both: Descriptors) -> tuple[Map, Map]:
    masks = (np.arange(pair.size) < len(rows) for rows in both)
    maps = _nearest(*(pad(rows.astype(np.float32), pair.size) for rows in both), *masks)
    forward, backward = (np.asarray(m)[: len(rows)] for m, rows in zip(maps, both, strict=True))
    return forward, backward


def _landmark_descriptors(work: WorkingCopy, places: Map, whole: bool) -> Float[np.ndarray, "n k"]:
    """Bumps hold each spot. Between whole shapes, distances tell which side a vertex is on."""
    distances = geodesic_distances(work.vertices, work.links, places).T
    bumps = np.exp(-((distances / _LANDMARK_RADIUS) ** 2))
    return np.hstack([whole * distances * np.sqrt(4 / len(places)), bumps])


def described_map(
    pair: Pair, method: str, describe: Describer, may_mirror: bool
) -> tuple[FirstMap, bool]:
    """The map, steered by any landmarks, and whether it is to the target's mirror image."""

    def first_map(both: Descriptors) -> FirstMap:
        return FirstMap(method, *nearest_descriptors(pair, both))

    direct = first_map(describe(False))
    if not len(pair.pins):
        if may_mirror and pair.round_trip(direct) > LONG_ROUND_TRIP:
            crossed = first_map(describe(True))
            if pair.round_trip(crossed) < pair.round_trip(direct) / 2:
                return crossed, True
        return direct, False
    misses = pair.landmark_miss(direct), pair.landmark_miss(first_map(describe(True)))
    mirrored, whole = misses[1] < misses[0] / 2 - _LANDMARK_SLACK, are_whole(pair)
    ours, theirs = (
        np.hstack([learned, _landmark_descriptors(work, places, whole)])
        for learned, work, places in zip(describe(mirrored), pair.copies, pair.pins.T, strict=True)
    )
    return first_map((ours, theirs)), mirrored


def are_whole(pair: Pair, rim_share: float = _WHOLE_RIM_SHARE) -> bool:
    """Whether next to none of either shape lies on a rim."""
    return all(work.areas @ work.rim < rim_share for work in pair.copies)


@program
def _read(model: MatchModel, x: Surface) -> Reading:
    encoder: Any = encoder_of(model.config)
    return encoder.apply({"params": model.params["encoder"]}, x, method="read")


def reading_of(
    shape: PreparedShape, model: MatchModel, size: int, mirrored: bool = False
) -> Reading:
    """What the point encoder makes of a shape, in NumPy. Only the blend keeps its padding."""

    def read() -> Reading:
        x, count = shape.surface(size), len(shape.work.vertices)
        *rest, clutter, certainty = jax.device_get(_read(model, reflected(x) if mirrored else x))
        return Reading._make([*rest, clutter[:count], certainty[:count]])

    return shape.once(("reading", mirrored), model, read)


def places_of(
    shape: PreparedShape, model: MatchModel, size: int, family: int, mirrored: bool = False
) -> Float[np.ndarray, "n c"]:
    def blend() -> np.ndarray:
        reading = reading_of(shape, model, size, mirrored)._replace(clutter=None, certainty=None)  # type: ignore[arg-type]
        return np.asarray(_places(reading, family))[: len(shape.work.vertices)]

    return shape.once(("places", family, mirrored), model, blend)


def point_descriptors(pair: Pair, model: MatchModel, mirrored: bool) -> Descriptors:
    """Places on the template of the family that suits both shapes best."""
    sides, size = ((pair.source, False), (pair.target, mirrored)), pair.size
    ours, theirs = (reading_of(shape, model, size, flip).families for shape, flip in sides)
    family = int(np.argmax((ours + 1e-3) * (theirs + 1e-3)))
    return on_both(lambda side: places_of(side[0], model, size, family, side[1]), *sides)


def strangeness_of(shape: PreparedShape, model: MatchModel, size: int) -> float:
    """0 for a kind of shape that the point encoder knows, rising to 1 for one that it does not."""
    certainty = shape.work.areas @ reading_of(shape, model, size).certainty
    return float(np.interp(certainty, (_UNKNOWN, _KNOWN), (1, 0)))


def encoder_input(work: WorkingCopy, model: MatchModel, size: int, eigenpairs: int = 0) -> Surface:
    """A working copy, with its holes capped, as an encoder of whole meshes takes it."""
    x, count = surface_of(work.capped, size), traits_of(model.config).eigenpairs
    return with_spectrum(x, work.capped, eigenpairs, count) if count else x


def mirror_image(x: Surface) -> Surface:
    """A mirror image has the same eigenpairs, but for the handedness of their gradients."""
    spectrum = x.spectrum and replace(x.spectrum, gradients=x.spectrum.gradients[::-1])
    return replace(reflected(replace(x, spectrum=None)), spectrum=spectrum)


def whole_descriptors(pair: Pair, model: MatchModel, mirrored: bool) -> Descriptors:
    """Unit features from any encoder that takes a whole mesh at any size."""
    size = shared_size(*(work.capped for work in pair.copies))

    def describe(shape: PreparedShape, mirrored: bool) -> Float[np.ndarray, "n c"]:
        x = encoder_input(shape.work, model, size)
        built_in = isinstance(model.config.encoder, str)
        found = (_features if built_in else features)(model, mirror_image(x) if mirrored else x)
        return unit_rows(np.asarray(found, float)[: len(shape.work.vertices)]).astype(np.float32)

    ours, theirs = on_both(
        lambda side: side[0].once(("features", side[1]), model, partial(describe, *side)),
        (pair.source, False),
        (pair.target, mirrored),
    )
    return ours, theirs
