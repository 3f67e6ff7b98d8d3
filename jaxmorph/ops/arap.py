"""The as-rigid-as-possible energy."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxmorph.ops.linalg import transform
from jaxmorph.ops.rotations import nearest_rotation
from jaxmorph.ops.segments import Edges, edge_vectors, rows, segment_sum


def fit_rotations(
    rest: Float[Array, "n 3"], deformed: Float[Array, "n 3"], edges: Edges
) -> Float[Array, "n 3 3"]:
    """The rotation at each vertex that best carries its edges from `rest` to `deformed`."""
    products = edge_vectors(deformed, edges)[:, :, None] * edge_vectors(rest, edges)[:, None, :]
    sums = segment_sum(lambda part: products[part].reshape(-1, 9), edges)
    return nearest_rotation(sums.reshape(-1, 3, 3))


def arap_energy(
    rest: Float[Array, "n 3"], deformed: Float[Array, "n 3"], edges: Edges
) -> Float[Array, ""]:
    """½ min over Rᵢ of Σ |Rᵢ(xⱼ − xᵢ) − (yⱼ − yᵢ)|², over directed edges i → j.

    The rotations are optimal, so holding them fixed leaves the gradient exact.
    """
    rotations = fit_rotations(*jax.lax.stop_gradient((rest, deformed)), edges)
    per_edge = rows(rotations, edges.source)
    residuals = transform(per_edge, edge_vectors(rest, edges)) - edge_vectors(deformed, edges)
    return 0.5 * jnp.sum(residuals * residuals)
