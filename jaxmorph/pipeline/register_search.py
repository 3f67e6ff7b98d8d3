"""Run the first network from several rigid starts, and refine the one that fits best."""

from collections.abc import Iterable
from dataclasses import dataclass

import jax
import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from jaxmorph.dispvox.cloud import Cloud
from jaxmorph.dispvox.model import RegistrationModel
from jaxmorph.dispvox.register import FULL_CLOUD, VoxelWarp, first_stage, second_stage
from jaxmorph.pipeline.clouds import Points, Surface, padded_cloud
from jaxmorph.pipeline.polish import NODES, Lattice
from jaxmorph.pipeline.rigid_start import HALF_TURNS, Turn, principal_axes, promising_turns
from jaxmorph.pipeline.warp import Affine, Warp, affine, transform

# A distance below this, in spacings of the points, ends the search.
GOOD_FIT = 0.72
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
    moved: Points
    distance: float
    misfit: float

    @property
    def warp(self) -> Warp:
        return Warp(affine(self.view) @ self.start, self.bend, affine(self.view.T))


@jax.jit
def _run_stage(
    model: RegistrationModel, so_far: VoxelWarp | None, clouds: tuple[Cloud, Cloud], nodes: Cloud
) -> tuple[VoxelWarp, jax.Array]:
    warp = first_stage(model, *clouds) if so_far is None else second_stage(model, so_far, *clouds)
    return warp, warp(nodes)


@dataclass(frozen=True, eq=False)
class Search:
    model: RegistrationModel
    template: Surface
    reference: Surface
    lattice: Lattice

    def attempt(self, start: Affine, view: Turn, so_far: VoxelWarp | None = None) -> Attempt:
        """The first stage, or the second if given the first's warp."""
        before, nodes = affine(view) @ start, self.lattice.nodes
        clouds = transform(before, self.template.points), self.reference.points @ view.T
        bend, moved = _run_stage(
            self.model,
            so_far,
            tuple(padded_cloud(points, FULL_CLOUD) for points in clouds),
            padded_cloud(transform(before, nodes.points), NODES),
        )
        moved = np.asarray(moved, float)[: len(nodes.points)] @ view
        distance, nearest = self._distance(moved)
        rotations = self.lattice.rotations(moved, np.ones(len(self.lattice.edges)))
        normals = np.einsum("nij,nj->ni", rotations, nodes.normals)
        agreement = np.abs(np.einsum("ni,ni->n", normals, self.reference.normals[nearest])).mean()
        return Attempt(start, view, bend, moved, distance, distance * (1.03 - agreement))

    def refined(self, first: Attempt) -> Attempt:
        if not self.model.config.refinements:
            return first
        return self.attempt(first.start, first.view, first.bend)

    def best_attempt(self, as_given: Affine) -> Attempt:
        """Change one thing at a time: the scale, the turn, the way up, then the heading."""
        placed, *others = _placements(as_given)
        best = self.attempt(placed, np.eye(3))

        def improve(starts: Iterable[tuple[Affine, Turn]], margin: float = 0.85) -> bool:
            """Shapes often fit in several ways, so a change must win by a margin."""
            nonlocal best
            if best.distance < GOOD_FIT * (self.reference.spacing + self.lattice.nodes.spacing):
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
        standing = principal_axes(self.template.points) @ turn.T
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
        ahead, nearest = self.reference.tree.query(moved)
        back, _ = KDTree(moved).query(self.reference.points[: len(moved)])
        return ahead.mean() + back.mean(), nearest

    def _rigid_distance(self, start: Affine) -> float:
        return self._distance(transform(start, self.template.points[:256]))[0]


def _yaw(angle: float) -> Turn:
    return Rotation.from_rotvec([0, angle, 0]).as_matrix()


def _placements(as_given: Affine) -> list[Affine]:
    """The given scale and place where they may be meant, and equal radii where they may not."""
    scale, shift = as_given[0, 0], as_given[:3, 3]
    given = as_given if np.linalg.norm(shift) < 0.35 else affine(scale * np.eye(3))
    mismatch = abs(np.log(scale))
    return [given] * bool(mismatch < 0.6) + [np.eye(4)] * bool(mismatch > 0.15)
