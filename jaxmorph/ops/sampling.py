"""Evenly spread subsets of points."""

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxmorph.ops.batching import vary_alike
from jaxmorph.ops.nearest import row_argmax


def farthest_points(
    points: Float[Array, "n 3"], mask: Bool[Array, " n"], starts: Int[Array, " k"], count: int
) -> Int[Array, "k count"]:
    """From each start, `count` times the point farthest from those before it.

    Points repeat once all that `mask` keeps are taken.
    """
    chex.assert_shape([points, starts], [(len(mask), 3), (None,)])
    axes = jax.lax.stop_gradient(jnp.asarray(points)).T

    def take(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        gaps, last = state
        x, y, z = ((axis - axis[last, None]) ** 2 for axis in axes)
        gaps = jnp.minimum(gaps, x + y + z)
        return (gaps, row_argmax(gaps).astype(last.dtype)), last

    gaps = jnp.tile(jnp.where(mask, jnp.inf, -1).astype(axes.dtype), (len(starts), 1))
    return jax.lax.scan(take, vary_alike((gaps, starts, axes))[:2], length=count)[1].T
