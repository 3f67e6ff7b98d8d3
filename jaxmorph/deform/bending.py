"""Local-global ARAP: the energy's gradient from JAX, preconditioned by a sparse Laplacian."""

from collections.abc import Callable
from functools import cached_property

import jax
import numpy as np
from jaxtyping import Array, Float, Int
from scipy import sparse
from scipy.sparse.csgraph import laplacian

from jaxmorph.deform.fit import PULL_VERTICES
from jaxmorph.geometry.buckets import bucket, pad
from jaxmorph.geometry.geodesics import edge_graph
from jaxmorph.geometry.laplacian import factorise
from jaxmorph.geometry.mesh import Vertices
from jaxmorph.geometry.working import WorkingCopy
from jaxmorph.models.programs import program
from jaxmorph.ops.arap import arap_gradient, fit_rotations
from jaxmorph.ops.edges import Edges, build_edges
from jaxmorph.ops.rotations import nearest_rotation

# The pull of a vertex's own turn against its neighbours': they mix over about 0.04 √area.
_SMOOTH = 0.4
_nearest = program(nearest_rotation)


@program
def _local_step(rest: Array, deformed: Array, edges: Edges) -> tuple[Array, Array]:
    rotations = fit_rotations(rest, deformed, edges)
    return arap_gradient(rest, deformed, rotations, edges), rotations


class Bender:
    """The ARAP energy of one working copy, on host arrays. JAX sees them padded to `size` rows."""

    def __init__(self, work: WorkingCopy, links: Int[np.ndarray, "e 2"] | None = None) -> None:
        self.rest, self.links = work.vertices, work.links if links is None else links
        self.pull = PULL_VERTICES * work.areas + 1e-3
        self.size = bucket(len(self.rest))
        self.edges = jax.device_put(build_edges(self.links, self.size))

    @cached_property
    def _laplacian(self) -> sparse.sparray:
        return laplacian(edge_graph(self.rest, self.links).sign())

    def _local(self, rest: Vertices, deformed: Vertices, part: int) -> np.ndarray:
        padded = (pad(points.astype(np.float32), self.size) for points in (rest, deformed))
        return np.asarray(_local_step(*padded, self.edges)[part])[: len(rest)]

    def gradient(self, deformed: Vertices, rest: Vertices | None = None) -> Vertices:
        return self._local(self.rest if rest is None else rest, deformed, 0)

    def with_edges(self, doubled: Vertices, near: Vertices, pull: np.ndarray) -> Vertices:
        """The shape whose links, from head to tail, come nearest to half of `doubled`."""
        (tails, heads), count = self.links.T, len(near)
        forces = [np.bincount(tails, a, count) - np.bincount(heads, a, count) for a in doubled.T]
        return self.solver(1, pull)(np.stack(forces, axis=1) + pull[:, None] * near)

    def smooth_turns(self, deformed: Vertices) -> Float[np.ndarray, "n 3 3"]:
        """Those of whole neighbourhoods, so that a bump counts as form and not as a turn."""
        field = self._smoothing(
            _SMOOTH * self.pull[:, None] * self.rotations(deformed).reshape(-1, 9)
        )
        return np.asarray(_nearest(pad(field.reshape(-1, 3, 3).astype(np.float32), self.size)))[
            : len(field)
        ]

    @cached_property
    def _smoothing(self) -> Callable[[np.ndarray], np.ndarray]:
        return self.solver(1, _SMOOTH * self.pull)

    def rotations(self, deformed: Vertices) -> Float[np.ndarray, "n 3 3"]:
        return self._local(self.rest, deformed, 1)

    def solver(
        self, stiffness: float, pull: Float[np.ndarray, " n"]
    ) -> Callable[[Vertices], Vertices]:
        """The inverse Hessian of stiffness · ARAP + ½ Σ pullᵢ |xᵢ − goalᵢ|², rotations fixed."""
        return factorise(2 * stiffness * self._laplacian + sparse.diags_array(pull)).solve

    def settle(
        self, goals: Vertices, stiffness: float, pull: Float[np.ndarray, " n"], rounds: int
    ) -> Vertices:
        """The shape near `goals` that is locally rigid."""
        solve, shape = self.solver(stiffness, pull), goals
        for _ in range(rounds):
            shape = shape - solve(
                stiffness * self.gradient(shape) + pull[:, None] * (shape - goals)
            )
        return shape
