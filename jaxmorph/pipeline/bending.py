"""Local-global ARAP: the energy's gradient from JAX, preconditioned by a sparse Laplacian."""

from collections.abc import Callable
from functools import cached_property

import jax
import numpy as np
from jaxtyping import Array, Float
from scipy import sparse
from scipy.sparse.csgraph import laplacian

from jaxmorph.geometry.buckets import pad
from jaxmorph.geometry.geodesics import edge_graph
from jaxmorph.geometry.laplacian import factorise
from jaxmorph.geometry.mesh import Faces, Vertices, vertex_areas
from jaxmorph.ops.arap import arap_gradient, fit_rotations
from jaxmorph.ops.segments import Edges, build_edges


@jax.jit
def _local_step(rest: Array, deformed: Array, edges: Edges) -> tuple[Array, Array]:
    rotations = fit_rotations(rest, deformed, edges)
    return arap_gradient(rest, deformed, rotations, edges), rotations


class Bender:
    """The ARAP energy of one mesh, on host arrays. JAX sees them padded to `size` rows."""

    def __init__(self, rest: Vertices, faces: Faces, size: int) -> None:
        self.rest, self.faces = rest, faces
        # Pulls in proportion to area, of about 1 a vertex at 5,000 vertices.
        self.pull = 5000 * vertex_areas(rest, faces) + 1e-3
        self.size = size
        self.edges = jax.device_put(build_edges(faces, self.size))

    @cached_property
    def _laplacian(self) -> sparse.sparray:
        return laplacian(edge_graph(self.rest, self.faces).sign())

    def _local(self, rest: Vertices, deformed: Vertices, part: int) -> np.ndarray:
        padded = (pad(points.astype(np.float32), self.size) for points in (rest, deformed))
        return np.asarray(_local_step(*padded, self.edges)[part])[: len(rest)]

    def gradient(self, deformed: Vertices, rest: Vertices | None = None) -> Vertices:
        return self._local(self.rest if rest is None else rest, deformed, 0)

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
        """The shape near `goals` that is locally rigid, from a smoothed copy of them."""
        solve = self.solver(stiffness, pull)
        shape = solve(pull[:, None] * goals)
        for _ in range(rounds):
            shape = shape - solve(
                stiffness * self.gradient(shape) + pull[:, None] * (shape - goals)
            )
        return shape
