"""Smoothing and solving on a weighted graph, by gathers alone."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxmorph.ops.batching import vary_alike
from jaxmorph.ops.edges import Edges
from jaxmorph.ops.segments import rows, segment_sum

Field = Float[Array, "n c"]
Column = Float[Array, "n 1"]
_CONVERGED = 1e-11


class Springs(NamedTuple):
    """Edges with weights, which are the same in both directions, and their sum at each vertex."""

    edges: Edges
    weights: Float[Array, "e 1"]
    degrees: Column

    @staticmethod
    def on(edges: Edges, weights: Float[Array, " e"]) -> "Springs":
        column = (weights * edges.mask)[:, None]
        return Springs(edges, column, segment_sum(column, edges))

    @staticmethod
    def plain(edges: Edges) -> "Springs":
        return Springs.on(edges, jnp.ones(len(edges.mask), jnp.float32))

    def gather(self, values: Field) -> Field:
        """Σⱼ wᵢⱼ valuesⱼ."""
        heads = self.edges.target
        return segment_sum(lambda part: self.weights[part] * rows(values, heads[part]), self.edges)

    def blur(self, values: Field, rounds: int) -> Field:
        def average(_: int, values: Field) -> Field:
            return (values + self.gather(values)) / (1 + self.degrees)

        return jax.lax.fori_loop(0, rounds, average, vary_alike((values, self))[0])

    def solve(
        self,
        forces: Field,
        stiffness: Array | float,
        pull: Column,
        rounds: Array | int,
        across: Float[Array, "n 3"] | None = None,
    ) -> Field:
        """About (stiffness · Laplacian + pull + a aᵀ)⁻¹ forces, by conjugate gradients.

        a is each vertex's row of `across`: a further pull that acts in that direction alone.
        Each round carries a force one edge further. A factorisation would need the host.
        """
        # Vertices lie along the last axis here, which is the one that XLA vectorises.
        forces, axes = forces.T, None if across is None else across.T
        diagonal = (pull + stiffness * self.degrees + 1e-9)[:, 0]
        scale = 1 / (diagonal if axes is None else diagonal + sum(axes**2) / 3)
        enough = _CONVERGED * jnp.sum(scale * forces**2) + 1e-25

        def improve(_: int, state: tuple[Array, ...]) -> tuple[Array, ...]:
            solution, residual, direction, previous = state
            size = jnp.sum(scale * residual**2) + 1e-30
            direction = scale * residual + (size > enough) * size / previous * direction
            around = self.gather(jax.lax.optimization_barrier(direction.T)).T
            image = diagonal * direction - stiffness * around
            if axes is not None:
                image += axes * sum(axes * direction)
            # Past convergence, float32 leaves only noise, and a step on that can be of any size.
            curvature = jnp.sum(direction * image)
            step = jnp.where((size > enough) & (curvature > 0), size / curvature, 0)
            return solution + step * direction, residual - step * image, direction, size

        start = 0 * forces, forces, 0 * forces, 1 + 0 * forces[0, 0]
        return jax.lax.fori_loop(0, rounds, improve, start)[0].T
