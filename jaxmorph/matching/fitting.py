"""A first map of a pair, fitted and scored."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import jax
import numpy as np
from jaxtyping import Float

from jaxmorph.deform.fit import bend
from jaxmorph.deform.partners import Maps
from jaxmorph.deform.warp import transform
from jaxmorph.geometry.buckets import pad
from jaxmorph.geometry.cells import Points
from jaxmorph.geometry.mesh import lengths
from jaxmorph.geometry.threads import on_both
from jaxmorph.geometry.working import WorkingCopy
from jaxmorph.matching.align import MIRROR, is_mirrored, reflected, side_of
from jaxmorph.matching.descriptors import point_descriptors, strangeness_of
from jaxmorph.matching.pair import FirstMap, Map, Pair
from jaxmorph.matching.restraint import restraint
from jaxmorph.matching.rigid import as_placed
from jaxmorph.models.programs import program
from jaxmorph.models.store import bundled_model
from jaxmorph.progress import stage
from jaxmorph.report.evidence import Evidence
from jaxmorph.report.verdict import NO_OPINION, Opinion, expected_error, signs_of

_bend, _is_mirrored, _side_of = program(bend), program(is_mirrored), program(side_of)


@dataclass(frozen=True, eq=False)
class Moved:
    """One working copy in the other's coordinates: `bent` onto it, and its `places` on it.

    `nearest` is the other's vertex there. `maps` carry the space around each vertex along.
    They turn, scale by `scale`, and mirror if the match does.
    """

    bent: Points
    places: Points
    nearest: Map
    maps: Float[np.ndarray, "n 3 3"]
    scale: float
    evidence: Evidence


@dataclass(frozen=True, eq=False)
class Fitted:
    pair: Pair
    first: FirstMap
    there: Moved
    back: Moved
    mirrored: bool
    opinion: Opinion
    expected_error: float

    def reversed(self) -> "Fitted | None":
        """The fit of the same pair the other way round, if that would be found in the same way."""
        pair, first = self.pair, self.first
        if self.mirrored or not first.method.startswith("points"):
            return None
        return replace(
            self,
            pair=Pair(pair.target, pair.source, pair.landmarks[:, ::-1]),
            first=replace(first, forward=first.backward, backward=first.forward),
            there=self.back,
            back=self.there,
        )

    @cached_property
    def motion(self) -> float:
        """How far the match moves the source, beyond a shift and a change of units."""
        source = self.pair.source.work
        steps = self.there.bent / self.there.scale - source.vertices
        weights = source.areas * self.there.evidence.held + 1e-12
        return float(np.average(lengths(steps - np.average(steps, 0, weights)), weights=weights))


def _opinion(pair: Pair, there: Moved, back: Moved, mirrored: bool) -> Opinion:
    model = bundled_model("points")
    strangeness = max(on_both(lambda side: strangeness_of(side, model, pair.size), *pair.sides))
    if strangeness == 1:
        return NO_OPINION
    both, discords = point_descriptors(pair, model, mirrored), []
    for moved, work, (ours, theirs) in zip(
        (there, back), pair.copies, (both, both[::-1]), strict=True
    ):
        cosines = np.einsum("nc,nc->n", ours, theirs[moved.nearest])
        discords.append(
            np.average(1 - cosines.clip(0, 1), weights=work.areas * moved.evidence.held + 1e-12)
        )
    return Opinion(float(np.mean(discords)), strangeness)


def _restrained(
    moved: Moved, work: WorkingCopy, other: WorkingCopy, earlier: Points, trained: bool
) -> Moved:
    share = restraint(work, other, earlier, moved.bent, moved.evidence, trained)
    places = moved.places + share * np.asarray(moved.evidence.matched)[:, None] * (
        earlier - moved.places
    )
    return replace(moved, bent=moved.bent + share * (earlier - moved.bent), places=places)


def fitted(pair: Pair, first: FirstMap, opinion: Opinion | None = None) -> Fitted:
    """`align`, with its two fits in a thread each, and with the landmarks held.

    Without an `opinion`, the point encoder is asked for one.
    """
    size, maps = pair.size, [first.forward.copy(), first.backward.copy()]
    pinned = np.zeros((2, size), bool)
    for indices, held, (own, other) in zip(
        maps, pinned, (pair.pins.T, pair.pins.T[::-1]), strict=True
    ):
        indices[own], held[own] = other, True
    x, y = (side.surface(size) for side in pair.sides)
    there = Maps(*jax.device_put([pad(indices.astype(np.int32), size) for indices in maps]))
    with stage("Aligning in space (compiled on first use)"):
        mirrored = bool(_is_mirrored(x, y, there))
        y = reflected(y) if mirrored else y
        ways = (x, y, there), (y, x, there.swapped())
        bents = on_both(lambda k: jax.block_until_ready(_bend(*ways[k], pinned[k])), 0, 1)
        sides = [_side_of(*ways[k], bents[k], bents[1 - k]) for k in (0, 1)]

    def moved(k: int, before: np.ndarray, after: np.ndarray) -> Moved:
        count = len(pair.copies[k].vertices)
        side = jax.tree.map(
            lambda a: np.asarray(a, float)[:count] if a.ndim else float(a), sides[k]
        )
        maps = side.bent.scale * after[:, None] * side.bent.rotations * before
        nearest = side.bent.maps.forward.astype(np.int64)
        return Moved(
            side.bent.points * after,
            side.places * after,
            nearest,
            maps,
            side.bent.scale,
            side.evidence,
        )

    same, flip = np.ones(3), MIRROR if mirrored else np.ones(3)
    out, back = moved(0, same, flip), moved(1, flip, same)
    opinion = opinion or _opinion(pair, out, back, mirrored)
    signs = signs_of((out.evidence, back.evidence), pair.copies, opinion)
    # Landmarks may ask for a motion that the surfaces do not show.
    if not len(pair.pins) and first.method not in ("features", "initial"):
        (source, target), placed = pair.copies, as_placed(*pair.copies)
        # A rigid start that was found is a placement too.
        placed = first.start if first.method == "rigid" and first.start is not None else placed
        warp = first.warp if first.trained and first.warp else partial(transform, placed)
        out, back = on_both(
            lambda given: _restrained(*given),
            (out, source, target, warp(source.vertices), first.trained),
            (back, target, source, transform(np.linalg.inv(placed), target.vertices), False),
        )
    return Fitted(pair, first, out, back, mirrored, opinion, expected_error(signs, opinion))
