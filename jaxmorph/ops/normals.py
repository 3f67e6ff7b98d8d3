"""Normals of a triangle mesh."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxmorph.ops.linalg import unit


def vertex_normals(vertices: Float[Array, "n 3"], faces: Int[Array, "f 3"]) -> Float[Array, "n 3"]:
    """Area-weighted unit normals; 0 at a vertex that has no area around it."""
    a, b, c = (jnp.asarray(vertices)[faces[:, k]] for k in range(3))
    return unit(jnp.zeros_like(vertices).at[faces].add(jnp.cross(b - a, c - a)[:, None]))
