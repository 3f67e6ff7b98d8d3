"""Segment operations over the directed edges that leave each vertex."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int

# A triangle mesh has six edges a vertex on average.
SLOTS = 6


@struct.dataclass
class Edges:
    """Unique directed edges of a graph on n vertices, in a layout that avoids most scatters.

    Entry k·n + i, for k < SLOTS, is the k-th edge that leaves vertex i, so that most of a
    segment reduction is a dense one. Further edges follow, sorted by source. A vertex without
    neighbours has a loop, so no segment is empty. Entries outside `mask` are padding.
    """

    source: Int[Array, " e"]
    target: Int[Array, " e"]
    reverse: Int[Array, " e"]
    mask: Bool[Array, " e"]
    vertex_count: int = struct.field(pytree_node=False)


def build_edges(faces: Int[np.ndarray, "f 3"], vertex_count: int) -> Edges:
    """Lay out the edges of triangles. Runs on the host."""
    n = vertex_count
    tails, heads = faces.astype(np.int64).ravel(), np.roll(faces, 1, 1).astype(np.int64).ravel()
    tails, heads = tails[tails != heads], heads[tails != heads]
    alone = np.flatnonzero(np.bincount(tails, minlength=n) + np.bincount(heads, minlength=n) == 0)
    keys = np.sort(np.concatenate([tails * n + heads, heads * n + tails, alone * (n + 1)]))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    tails, heads = np.divmod(keys, n)
    rank = np.arange(len(keys)) - np.searchsorted(tails, np.arange(n))[tails]
    extra = rank >= SLOTS
    place = np.where(extra, SLOTS * n + np.cumsum(extra) - 1, rank * n + tails)
    size = n * (SLOTS + max(1, -(-int(extra.sum()) // n)))
    source = np.arange(size, dtype=np.int32) % n
    target, reverse, mask = source.copy(), np.arange(size, dtype=np.int32), np.zeros(size, bool)
    source[place], target[place], mask[place] = tails, heads, True
    reverse[place] = place[np.searchsorted(keys, heads * n + tails)]
    return Edges(source, target, reverse, mask, n)  # type: ignore[arg-type]


def _rows(values: Float[Array, "n ..."], indices: Int[Array, " e"]) -> Float[Array, "e ..."]:
    return jnp.asarray(values).at[indices].get(mode="clip", wrap_negative_indices=False)


def _split(values: Array, edges: Edges) -> tuple[list[Array], Array]:
    n = edges.vertex_count
    return [values[k * n : (k + 1) * n] for k in range(SLOTS)], values[SLOTS * n :]


def _extra_segments(edges: Edges) -> Int[Array, " extra"]:
    """Sources of the further edges, with padding sent out of range so that scatters drop it."""
    return _split(jnp.where(edges.mask, edges.source, edges.vertex_count), edges)[1]


def _sum(values: Float[Array, "e c"], edges: Edges) -> Float[Array, "n c"]:
    slots, extra = _split(values, edges)
    wide = jnp.promote_types(values.dtype, jnp.float32)
    total = sum((slot.astype(wide) for slot in slots[1:]), slots[0].astype(wide))
    total = total.at[_extra_segments(edges)].add(extra.astype(wide), mode="drop")
    return total.astype(values.dtype)


def segment_sum(values: Float[Array, "e c"], edges: Edges) -> Float[Array, "n c"]:
    """Σⱼ values(i → j) for each vertex i."""
    return _sum(jnp.where(edges.mask[:, None], values, 0), edges)


@jax.custom_vjp
def at_sources(values: Float[Array, "n c"], edges: Edges) -> Float[Array, "e c"]:
    """The value at each edge's tail. Gradients that arrive on padding are ignored."""
    return _rows(values, edges.source)


at_sources.defvjp(
    lambda values, edges: (at_sources(values, edges), edges),
    lambda edges, cotangent: (segment_sum(cotangent, edges), None),
)


@jax.custom_vjp
def at_targets(values: Float[Array, "n c"], edges: Edges) -> Float[Array, "e c"]:
    """The value at each edge's head. Its gradient gathers over reversed edges."""
    return _rows(values, edges.target)


at_targets.defvjp(
    lambda values, edges: (at_targets(values, edges), edges),
    lambda edges, cotangent: (segment_sum(_rows(cotangent, edges.reverse), edges), None),
)


def edge_vectors(vertices: Float[Array, "n 3"], edges: Edges) -> Float[Array, "e 3"]:
    """xⱼ − xᵢ for each edge i → j, and 0 on padding."""
    return at_targets(vertices, edges) - at_sources(vertices, edges)


@jax.custom_vjp
def segment_max(values: Float[Array, "e c"], edges: Edges) -> Float[Array, "n c"]:
    """maxⱼ values(i → j) for each vertex i."""
    return _segment_max_forward(values, edges)[0]


def _segment_max_forward(values: Array, edges: Edges) -> tuple[Array, tuple[Array, Edges]]:
    slots, extra = _split(values, edges)
    used, _ = _split(edges.mask[:, None], edges)
    best, winner = slots[0], jnp.zeros(slots[0].shape, jnp.int8)
    for k in range(1, SLOTS):
        better = used[k] & (slots[k] > best)
        best, winner = jnp.where(better, slots[k], best), jnp.where(better, k, winner)
    wide = jnp.promote_types(values.dtype, jnp.float32)
    result = best.astype(wide).at[_extra_segments(edges)].max(extra.astype(wide), mode="drop")
    winner = jnp.where(result > best, SLOTS, winner)
    owners = _split(edges.source, edges)[1]
    extra_wins = (extra == _rows(result, owners)) & (_rows(winner, owners) == SLOTS)
    wins = jnp.concatenate([winner == k for k in range(SLOTS)] + [extra_wins])
    return result.astype(values.dtype), (wins, edges)


def _segment_max_backward(saved: tuple[Array, Edges], cotangent: Array) -> tuple[Array, None]:
    wins, edges = saved
    return jnp.where(wins & edges.mask[:, None], _rows(cotangent, edges.source), 0), None


segment_max.defvjp(_segment_max_forward, _segment_max_backward)
