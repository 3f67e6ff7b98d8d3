"""Normals of a triangle mesh."""

import chex
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxmorph.ops.linalg import unit


def vertex_normals(vertices: Float[Array, "n 3"], faces: Int[Array, "f 3"]) -> Float[Array, "n 3"]:
    """Area-weighted unit normals; 0 at a vertex that has no area around it."""
    chex.assert_shape([vertices, faces], (None, 3))
    vertices = jnp.asarray(vertices, jnp.result_type(vertices, float))
    a, b, c = (vertices[faces[:, k]] for k in range(3))
    return unit(jnp.zeros_like(vertices).at[faces].add(jnp.cross(b - a, c - a)[:, None]))
