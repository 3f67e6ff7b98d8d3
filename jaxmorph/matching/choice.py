"""Fit a pair's first maps in turn, and keep the best by its label-free score."""

from collections.abc import Iterable

from jaxmorph.geometry.threads import on_both
from jaxmorph.matching.candidates import first_maps, is_recognised, method_of
from jaxmorph.matching.fitting import Fitted, fitted
from jaxmorph.matching.floors import off_a_plane, off_its_floor
from jaxmorph.matching.options import MatchOptions
from jaxmorph.matching.pair import FirstMap, Pair
from jaxmorph.matching.rigid import lie_near
from jaxmorph.matching.sparse import is_sparse, sparse_fits
from jaxmorph.models.model import MatchModel
from jaxmorph.models.store import Model, bundled_model
from jaxmorph.report.verdict import FAILING_ERROR

# Expected errors, in √area, that end the search. Another method seldom betters the point encoder
# on a kind of shape that it knows, unless the shapes lie nearly on each other already. On other
# kinds a wrong map can look fair.
_FAIR, _GOOD = 0.035, 0.03
# Symmetric shapes fit in several ways. A map that moves the source by √area, or mirrors it, must
# have an expected error this many times smaller.
_MOTION_FACTOR, _MIRROR_FACTOR = 3.0, 1.2
# So must the point encoder's, on a kind of shape that it does not know.
_GUESS_FACTOR = 1.5


def _cost(result: Fitted) -> float:
    guessed = result.opinion.strangeness * (result.first.method == "points")
    return (
        _GUESS_FACTOR**guessed
        * result.expected_error
        * _MOTION_FACTOR**result.motion
        * _MIRROR_FACTOR**result.mirrored
    )


def _suffices(best: Fitted, tried: int) -> bool:
    if is_recognised(best.pair):
        return best.expected_error < _FAIR or (
            best.expected_error < FAILING_ERROR and not lie_near(*best.pair.copies)
        )
    # A first map that turns the shape may be one of several that fit.
    return (_cost(best) if tried == 1 else best.expected_error) < _GOOD


def best_of(pair: Pair, candidates: Iterable[FirstMap]) -> Fitted:
    results: list[Fitted] = []
    for first in candidates:
        results.append(fitted(pair, first))
        if _suffices(min(results, key=_cost), len(results)):
            break
    return min(results, key=_cost)


def best_match(pair: Pair, model: Model | None, options: MatchOptions) -> Fitted:
    """The best fit of the pair, or of what is left of it without floors."""
    if model is None and options.method == "auto" and is_sparse(pair):
        return min(sparse_fits(pair), key=_cost)
    reader = model or bundled_model("points")
    if (
        isinstance(reader, MatchModel)
        and method_of(reader) == "points"
        and options.method in ("auto", "points")
    ):
        sides = on_both(lambda side: off_its_floor(side, reader, pair.size), *pair.sides)
        pair = Pair(*sides, pair.landmarks)
    best = best_of(pair, first_maps(pair, model, options))
    if best.expected_error > (FAILING_ERROR if is_recognised(pair) else _GOOD):
        bare = Pair(off_a_plane(pair.source), off_a_plane(pair.target), pair.landmarks)
        if bare.sides != pair.sides:
            return min(best, best_of(bare, first_maps(bare, model, options)), key=_cost)
    return best
