"""DispVoxNets on two working copies: its first network from several rigid starts, then both."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import jax
import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from jaxmorph.deform.warp import Affine, Warp, affine, transform
from jaxmorph.geometry.buckets import pad
from jaxmorph.geometry.cells import Points
from jaxmorph.geometry.cleaning import scrambled, spread_out
from jaxmorph.geometry.clouds import of_points
from jaxmorph.geometry.rigid import Turn
from jaxmorph.geometry.working import WorkingCopy
from jaxmorph.matching.rigid import HALF_TURNS, as_placed, principal_axes, promising_turns
from jaxmorph.models.dispvox.cloud import Cloud
from jaxmorph.models.dispvox.model import RegistrationModel
from jaxmorph.models.dispvox.register import FULL_CLOUD, VoxelWarp, first_stage, second_stage
from jaxmorph.ops.arap import fit_rotations
from jaxmorph.ops.edges import build_edges
from jaxmorph.preparation.inputs import padded_cloud

# The thresholds of the search were chosen on training pairs of the registration benchmarks.
# An attempt is judged on this many of the template's points.
NODES = 1536
# A distance below this, in spacings of the points, ends the search.
GOOD_FIT = 0.72
# Crumpling can halve the distance from a wrong start, so the fit decides within this factor.
_WORTH_FITTING = 2.0
# The networks bridge about 50 degrees, so 0 and this, both ways, nearly cover the circle.
FACING_AWAY = np.radians(130)


@dataclass(frozen=True, eq=False)
class Attempt:
    """`start` lays the template over the reference, and `view` turns both for the networks.

    `misfit` is `distance` times the disagreement of the normals. The networks can pull a cloud
    close to the reference from a wrong start, but only by crumpling it.
    """

    start: Affine
    view: Turn
    bend: VoxelWarp
    distance: float
    misfit: float


@jax.jit
def _run_stage(
    model: RegistrationModel, so_far: VoxelWarp | None, clouds: tuple[Cloud, Cloud], nodes: Cloud
) -> tuple[VoxelWarp, jax.Array]:
    warp = first_stage(model, *clouds) if so_far is None else second_stage(model, so_far, *clouds)
    return warp, warp(nodes)


_rotations = jax.jit(fit_rotations)


def _even_sample(work: WorkingCopy) -> tuple[Points, Points, Affine]:
    """Points of unit radius in a random order, their normals, and the map from `work` to them."""
    kept = scrambled(work.vertices.round(6))
    kept = kept[spread_out(work.vertices[kept], FULL_CLOUD)]
    points = work.vertices[kept]
    radius = np.linalg.norm(points.std(axis=0))
    into_unit = affine(np.eye(3) / radius, -points.mean(axis=0) / radius)
    return transform(into_unit, points), work.normals[kept], into_unit


def _spacing(points: Points) -> float:
    return float(np.median(KDTree(points).query(points[:256], k=[2])[0]))


class Search:
    """Its attempts act on samples of unit radius; `between_copies` gives their warps."""

    def __init__(self, model: RegistrationModel, source: WorkingCopy, target: WorkingCopy) -> None:
        self.model = model
        self.template, normals, self._into_unit = _even_sample(source)
        self.reference, self._facing, theirs = _even_sample(target)
        self._from_unit, self._tree = np.linalg.inv(theirs), KDTree(self.reference)
        self.as_given = theirs @ as_placed(source, target) @ np.linalg.inv(self._into_unit)
        kept = spread_out(self.template, NODES)
        self._nodes, self._normals = self.template[kept], normals[kept]
        self._edges = build_edges(of_points(self._nodes, self._nodes).links, NODES, spare=3 * NODES)
        self._good = GOOD_FIT * (_spacing(self.reference) + _spacing(self._nodes))

    def between_copies(self, attempt: Attempt) -> tuple[Affine, Warp]:
        """The rigid start and the whole warp, from the source's working copy to the target's."""
        before = affine(attempt.view) @ attempt.start @ self._into_unit
        after = self._from_unit @ affine(attempt.view.T)
        return after @ before, Warp(before, attempt.bend, after)

    def attempt(self, start: Affine, view: Turn, so_far: VoxelWarp | None = None) -> Attempt:
        """The first stage, or the second if given the first's warp."""
        before, count = affine(view) @ start, len(self._nodes)
        clouds = transform(before, self.template), self.reference @ view.T
        bend, moved = _run_stage(
            self.model,
            so_far,
            tuple(padded_cloud(points, FULL_CLOUD) for points in clouds),
            padded_cloud(transform(before, self._nodes), NODES),
        )
        moved = np.asarray(moved, float) @ view
        distance, nearest = self._distance(moved[:count])
        rotations = np.asarray(_rotations(pad(self._nodes, NODES), moved, self._edges))[:count]
        agreement = np.einsum("nij,nj,ni->n", rotations, self._normals, self._facing[nearest])
        return Attempt(start, view, bend, distance, distance * (1.03 - np.abs(agreement).mean()))

    def refined(self, first: Attempt) -> Attempt:
        if not self.model.config.refinements:
            return first
        return self.attempt(first.start, first.view, first.bend)

    def attempts(self) -> Iterator[Attempt]:
        """The shapes as they face, unless that fits far worse than the best start; then that."""
        placed, *others = _placements(self.as_given)
        first = self.attempt(placed, np.eye(3))
        best = self._improved(first, others)
        if best is not first and first.distance < _WORTH_FITTING * best.distance:
            yield first
        yield best

    def _improved(self, best: Attempt, others: list[Affine]) -> Attempt:
        """Change one thing at a time: the scale, the turn, the way up, then the heading."""

        def improve(starts: Iterable[tuple[Affine, Turn]], margin: float = 0.85) -> bool:
            """Shapes often fit in several ways, so a change must win by a margin."""
            nonlocal best
            if best.distance < self._good:
                return False
            hopeless = 1.8 * self._rigid_distance(best.start)
            attempts = [
                self.attempt(start, view)
                for start, view in starts
                if self._rigid_distance(start) < hopeless
            ]
            winner = min(attempts, key=lambda attempt: attempt.misfit, default=best)
            if won := winner.misfit < margin * best.misfit:
                best = winner
            return won

        improve((other, np.eye(3)) for other in others)
        turn = np.eye(3)
        turns = promising_turns(self.template, self.reference)
        if improve(((affine(turn), turn.T) for turn in turns), margin=0.7):
            turn = best.view.T
            improve([(best.start, np.eye(3))])

        # The networks know shapes best when they stand along Y and face along Z.
        standing = principal_axes(self.template) @ turn.T
        lying = abs(standing[1] @ best.view[1]) < 0.8
        if lying and improve(((best.start, flip @ standing) for flip in HALF_TURNS[:2]), 0.8):
            improve([(best.start, _yaw(np.pi) @ best.view)])

        # Either cloud may face away. Rigid fits cannot tell, because limbs mislead them.
        view, scale = best.view, np.linalg.norm(best.start[0, :3])
        improve(
            (affine(scale * view.T @ _yaw(angle) @ view @ turn), shown @ view)
            for angle in (FACING_AWAY, -FACING_AWAY)
            for shown in (np.eye(3), _yaw(-angle))
        )
        return best

    def _distance(self, moved: Points) -> tuple[float, np.ndarray]:
        """Mean nearest distance, summed over both ways, and each point's nearest."""
        ahead, nearest = self._tree.query(moved)
        back, _ = KDTree(moved).query(self.reference[: len(moved)])
        return ahead.mean() + back.mean(), nearest

    def _rigid_distance(self, start: Affine) -> float:
        return self._distance(transform(start, self.template[:256]))[0]


def _yaw(angle: float) -> Turn:
    return Rotation.from_rotvec([0, angle, 0]).as_matrix()


def _placements(as_given: Affine) -> list[Affine]:
    """The given scale and place where they may be meant, and equal radii where they may not."""
    scale, shift = as_given[0, 0], as_given[:3, 3]
    given = as_given if np.linalg.norm(shift) < 0.35 else affine(scale * np.eye(3))
    mismatch = abs(np.log(scale))
    return [given] * bool(mismatch < 0.6) + [np.eye(4)] * bool(mismatch > 0.15)
