"""Nearest neighbours in any dimension, a block of queries at a time."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxmorph.ops.linalg import matmul

Result = TypeVar("Result")
_BLOCK_ENTRIES = 1 << 22
_GROUP = 64


def map_blocks(
    function: Callable[[Float[Array, "block d"]], Result], rows: Float[Array, "n d"], width: int
) -> Result:
    """Apply a row-wise function that needs `width` numbers a row, in bounded memory."""
    count = len(rows)
    blocks = -(-count // max(16, _BLOCK_ENTRIES // width))
    if blocks <= 1:
        return function(rows)
    size = -(-count // blocks)
    padded = jnp.pad(rows, ((0, blocks * size - count), (0, 0))).reshape(blocks, size, -1)
    results = jax.lax.map(jax.checkpoint(function), padded)
    return jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:])[:count], results)


def row_argmax(scores: Float[Array, "n m"]) -> Int[Array, " n"]:
    """`argmax` along rows. XLA vectorises `max` but not `argmax`, so search groups first."""
    rows, columns = scores.shape
    if columns % _GROUP:
        return jnp.argmax(scores, axis=1)
    groups = scores.reshape(rows, -1, _GROUP)
    best = jnp.argmax(jnp.max(groups, axis=2), axis=1)
    return best * _GROUP + jnp.argmax(groups[jnp.arange(rows), best], axis=1)


def nearest_indices(
    queries: Float[Array, "n d"], points: Float[Array, "m d"], mask: Bool[Array, " m"] | None = None
) -> Int[Array, " n"]:
    """For each query, the index of the nearest point among those that `mask` keeps."""
    queries, points = jax.lax.stop_gradient((queries, points))
    keep = jnp.ones(len(points), bool) if mask is None else mask
    points = jnp.where(keep[:, None], points, 0)
    # Centring limits cancellation in q·p − |p|²/2.
    centre = jnp.sum(points, 0) / jnp.maximum(jnp.sum(keep), 1)
    points = points - centre
    bias = jnp.where(keep, -0.5 * jnp.sum(points * points, axis=1), -1e30)
    keys = jnp.concatenate([points, bias[:, None]], axis=1).T
    lifted = jnp.pad(queries - centre, ((0, 0), (0, 1)), constant_values=1)
    return map_blocks(lambda block: row_argmax(matmul(block, keys)), lifted, len(points))
