"""Segment operations over the directed edges that leave each vertex."""

from collections.abc import Callable

import chex
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from jaxmorph.ops.edges import SLOTS, Edges


def rows(values: Float[Array, "n ..."], indices: Int[Array, " k"]) -> Float[Array, "k ..."]:
    """values[indices], for indices known to be in range."""
    return jnp.asarray(values).at[indices].get(mode="clip", wrap_negative_indices=False)


# The reductions take their per-edge values as a function of a slice of the edges. Each slot
# then has its own gathers, which XLA fuses into the reduction instead of storing.
EdgeValues = Callable[[slice], Float[Array, "k c"]]


def _by_slice(values: EdgeValues | Float[ArrayLike, "e c"], edges: Edges) -> EdgeValues:
    if callable(values):
        return values
    chex.assert_shape(values, (len(edges.mask), None))
    return jnp.asarray(values).__getitem__


def spokes(
    values: Float[Array, "n c"], edges: Edges, part: slice = slice(None)
) -> Float[Array, "k c"]:
    """xⱼ − xᵢ for a slice of the edges i → j."""
    return rows(values, edges.target[part]) - rows(values, edges.sources(part))


def edge_lengths(points: Float[Array, "n 3"], edges: Edges) -> Float[Array, " e"]:
    """An axis at a time, since XLA vectorises the gathers of single numbers."""
    x, y, z = (rows(axis, edges.target) - rows(axis, edges.source) for axis in points.T)
    return jnp.sqrt(x * x + y * y + z * z)


def _slots(edges: Edges) -> tuple[list[slice], slice, Int[Array, " extra"]]:
    """The dense slots, the further edges, and their sources with padding sent out of range."""
    n = edges.vertex_count
    extra = slice(SLOTS * n, None)
    dense = [slice(k * n, (k + 1) * n) for k in range(SLOTS)]
    return dense, extra, jnp.where(edges.mask[extra], edges.source[extra], n)


def widened(values: Array) -> Array:
    """Scatters are slow and lossy in bfloat16."""
    return values.astype(jnp.promote_types(values.dtype, jnp.float32))


def segment_sum(values: EdgeValues | Float[ArrayLike, "e c"], edges: Edges) -> Float[Array, "n c"]:
    """Σⱼ values(i → j) for each vertex i, in at least float32.

    `values` has a row for each entry of `edges`, or is a function from a slice of them to rows.
    """
    values, (dense, extra, owners) = _by_slice(values, edges), _slots(edges)
    first, *rest = (jnp.where(edges.mask[part, None], widened(values(part)), 0) for part in dense)
    return sum(rest, first).at[owners].add(widened(values(extra)), mode="drop")


def segment_mean(values: EdgeValues | Float[ArrayLike, "e c"], edges: Edges) -> Float[Array, "n c"]:
    """`segment_sum` over each vertex's number of edges."""
    return segment_sum(values, edges) / segment_sum(jnp.ones((len(edges.mask), 1)), edges)


def segment_max(values: EdgeValues | Float[ArrayLike, "e c"], edges: Edges) -> Float[Array, "n c"]:
    """maxⱼ values(i → j) for each vertex i, in at least float32."""
    return segment_argmax(_by_slice(values, edges), edges)[0]


def segment_argmax(
    values: EdgeValues, edges: Edges
) -> tuple[Float[Array, "n c"], Int[Array, "n c"]]:
    """`segment_max`, and one edge that attains it."""
    dense, extra, owners = _slots(edges)
    count, size = edges.vertex_count, len(edges.mask)
    # Arithmetic stands in for `where`, whose broadcast operands a scan would hoist and store.
    floor = jnp.where(edges.mask, 0, -jnp.inf)[:, None]
    best, offset = widened(values(dense[0])), jnp.int32(0)
    for part in dense[1:]:
        candidate = widened(values(part)) + floor[part]
        offset = jnp.maximum(offset, (candidate > best) * jnp.int32(part.start))
        best = jnp.maximum(best, candidate)
    further = widened(values(extra))
    best = best.at[owners].max(further, mode="drop")
    # Further edges have the highest numbers, so one that attains the maximum takes over.
    numbers = jnp.arange(size, dtype=jnp.int32)[:, None]
    claims = (further == rows(best, owners)) * numbers[extra]
    winners = (numbers[:count] + offset).at[owners].max(claims, mode="drop")
    return best, winners.astype(jnp.uint16 if size <= 1 << 16 else jnp.int32)
