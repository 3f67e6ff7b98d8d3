"""Where a morph meets one target: in the target's pose, or on its very surface."""

from typing import NamedTuple

import numpy as np

from jaxmorph.deform.bending import Bender
from jaxmorph.deform.warp import Affine, transform
from jaxmorph.geometry.mesh import Vertices, lengths
from jaxmorph.matching.lifting import on_target, placement_of
from jaxmorph.matching.options import End, MatchOptions
from jaxmorph.matching.shapes import Solved
from jaxmorph.morphing.paths import HOLD
from jaxmorph.morphing.pose import in_own_build

# These were chosen on training shapes of FAUST_r and SMAL_r, and on four pairs of a horse.
_END_STIFFNESS, _END_ROUNDS = 5.0, 8
# A map to vertices is too jagged for a shape, and needs this much smoothing.
_MAP_STIFFNESS = 0.5
_UNFOLDING_PASSES = 4
# A link that the fit lengthens by more than this many times, and this much of √area, has torn.
_TORN_RATIO, _TORN_LENGTH = 3, 0.06


class Key(NamedTuple):
    """The source's working copy there, and, if they do more than follow it, its own vertices.

    `fitted` is the copy with the target's build too, which is what the report judges.
    """

    copy: Vertices
    vertices: Vertices | None
    fitted: Vertices
    placement: Affine


def bender_for(solved: Solved) -> Bender:
    """Parts that were fused, and that the fit tore, stay apart."""
    work, moved = solved.fit.pair.source.work, solved.fit.there
    shapes = work.vertices, moved.bent / moved.scale
    before, after = (lengths(np.subtract(*points[work.links.T])) for points in shapes)
    return Bender(work, work.links[after < np.maximum(_TORN_RATIO * before, _TORN_LENGTH)])


def key_of(solved: Solved, bender: Bender, end: End, options: MatchOptions) -> Key:
    work, moved = solved.fit.pair.source.work, solved.fit.there
    placement = placement_of(solved.fit, options.placement, own_size=end == "surface")
    fitted, matched = transform(placement, moved.bent), np.asarray(moved.evidence.matched)
    pull = bender.pull * (matched + HOLD)
    if options.refine in ("none", "shells"):
        goals = np.where(matched[:, None], transform(placement, moved.places), fitted)
        fitted = bender.settle(goals, _MAP_STIFFNESS, pull, _END_ROUNDS)
    if end == "surface":
        return Key(
            fitted,
            transform(placement, on_target(solved.fit, _UNFOLDING_PASSES)),
            fitted,
            placement,
        )
    if not options.polish:
        return Key(fitted, None, fitted, placement)
    fitted = bender.settle(fitted, _END_STIFFNESS, pull, _END_ROUNDS)
    return Key(in_own_build(work, bender, fitted, matched), None, fitted, placement)
