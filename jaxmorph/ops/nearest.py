"""Nearest neighbours in any dimension, a block of queries at a time."""

from collections.abc import Callable
from typing import TypeVar

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxmorph.ops.batching import vary_alike
from jaxmorph.ops.linalg import matmul

Rows = TypeVar("Rows")
Result = TypeVar("Result")
_BLOCK_ENTRIES = 1 << 21
_GROUP = 64


def _blocks(count: int, width: int) -> tuple[int, int]:
    """How many blocks of equal size hold `count` rows of `width` numbers, and that size."""
    blocks = max(1, -(-count // max(16, _BLOCK_ENTRIES // width)))
    return blocks, -(-count // blocks)


def map_blocks(function: Callable[[Rows], Result], rows: Rows, width: int) -> Result:
    """Apply a row-wise function that needs `width` numbers a row, in bounded memory.

    `rows` is a matrix, or a tuple of matrices with equally many rows.
    """
    count = len(jax.tree.leaves(rows)[0])
    blocks, size = _blocks(count, width)
    if blocks <= 1:
        return function(rows)
    padding = (0, blocks * size - count), (0, 0)
    padded = jax.tree.map(lambda a: jnp.pad(a, padding).reshape(blocks, size, -1), rows)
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


def column_max(scores: Float[Array, "n m"]) -> Float[Array, " m"]:
    """`max` down the columns. XLA vectorises halving on a CPU, but not always a reduction."""
    return jax.lax.platform_dependent(scores, cpu=_max_by_halving, default=lambda s: s.max(axis=0))


def _max_by_halving(scores: Float[Array, "n m"]) -> Float[Array, " m"]:
    while len(scores) > 1:
        for _ in range(5):
            half = (len(scores) + 1) // 2
            scores = jnp.maximum(scores[:half], scores[-half:])
        # Fused further, each column would be walked on its own.
        scores = jax.lax.optimization_barrier(scores)
    return scores[0]


def column_argmax(scores: Float[Array, "n m"]) -> tuple[Float[Array, " m"], Int[Array, " m"]]:
    """Each column's maximum and its first row. Two maxima are faster than one `argmax`."""
    best, countdown = column_max(scores), jnp.arange(len(scores), 0, -1, dtype=jnp.float32)
    first = column_max(jnp.where(scores >= best, countdown[:, None], 1))
    return best, len(scores) - first.astype(int)


def _centre(points: Float[Array, "n d"], mask: Bool[Array, " n"]) -> Float[Array, " d"]:
    """Centring limits cancellation in q·p − |p|²/2."""
    return jnp.sum(jnp.where(mask[:, None], points, 0), 0) / jnp.maximum(jnp.sum(mask), 1)


def _with_bias(points: Float[Array, "n d"], mask: Bool[Array, " n"]) -> Float[Array, "n d+1"]:
    """Each point p followed by −|p|²/2, or by a very low number if it is masked."""
    points = jnp.where(mask[:, None], points, 0)
    return jnp.column_stack([points, jnp.where(mask, -0.5 * jnp.sum(points**2, axis=1), -1e30)])


def nearest_indices(
    queries: Float[Array, "n d"], points: Float[Array, "m d"], mask: Bool[Array, " m"] | None = None
) -> Int[Array, " n"]:
    """For each query, the index of the nearest point among those that `mask` keeps."""
    chex.assert_shape([queries, points], (None, jnp.shape(points)[-1]))
    queries, points = jax.lax.stop_gradient((queries, points))
    keep = jnp.ones(len(points), bool) if mask is None else mask
    centre = _centre(points, keep)
    # Repeats of the last point never win, and fill the groups of `row_argmax`.
    keys = jnp.pad(
        _with_bias(points - centre, keep), ((0, -len(points) % _GROUP), (0, 0)), "edge"
    ).T
    lifted = jnp.pad(queries - centre, ((0, 0), (0, 1)), constant_values=1)
    return map_blocks(lambda block: row_argmax(matmul(block, keys)), lifted, len(points))


def nearest_both_ways(
    x: Float[Array, "n d"],
    y: Float[Array, "m d"],
    x_mask: Bool[Array, " n"],
    y_mask: Bool[Array, " m"],
) -> tuple[Int[Array, " n"], Int[Array, " m"]]:
    """`nearest_indices` from x to y and from y to x, for the price of one matrix product."""
    x, y = jax.lax.stop_gradient((x, y))
    centre = _centre(y, y_mask)
    # Each side's bias meets a 1 on the other, so that the products are −|x − y|² / 2.
    lifted = jnp.pad(_with_bias(x - centre, x_mask), ((0, 0), (0, 1)), constant_values=1)
    keys = jnp.insert(_with_bias(y - centre, y_mask), y.shape[1], 1, axis=1).T
    blocks, size = _blocks(len(x), len(y))
    # Repeats of the last row never win, as ties go to the first.
    lifted = jnp.pad(lifted, ((0, blocks * size - len(x)), (0, 0)), "edge")

    def search(found: tuple[Array, Array], start: Array) -> tuple[tuple[Array, Array], Array]:
        scores = matmul(jax.lax.dynamic_slice_in_dim(lifted, start, size), keys)
        best, row = column_argmax(scores)
        winners = jnp.where(best > found[0], start + row, found[1])
        return (jnp.maximum(best, found[0]), winners), row_argmax(scores)

    starts = size * jnp.arange(blocks)
    nothing = jnp.full(len(y), -jnp.inf, keys.dtype), jnp.zeros(len(y), starts.dtype)
    (_, backward), forward = jax.lax.scan(search, vary_alike((nothing, lifted, keys))[0], starts)
    return forward.ravel()[: len(x)], backward
