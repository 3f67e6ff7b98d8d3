"""Segment operations over the directed edges that leave each vertex."""

from collections.abc import Callable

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

    def sources(self, part: slice) -> Int[Array, " k"]:
        """source[part] inside a segment reduction, in a form whose gathers all slots share."""
        return self.source[part] if part.stop is None else jnp.arange(self.vertex_count)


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


def rows(values: Float[Array, "n ..."], indices: Int[Array, " k"]) -> Float[Array, "k ..."]:
    """values[indices], for indices known to be in range."""
    return jnp.asarray(values).at[indices].get(mode="clip", wrap_negative_indices=False)


# The reductions take their per-edge values as a function of a slice of the edges. Each slot
# then has its own gathers, which XLA fuses into the reduction instead of storing.
EdgeValues = Callable[[slice], Float[Array, "k c"]]


def spokes(values: Float[Array, "n c"], edges: Edges, part: slice) -> Float[Array, "k c"]:
    """xⱼ − xᵢ for a slice of the edges i → j."""
    return rows(values, edges.target[part]) - rows(values, edges.sources(part))


def _slots(edges: Edges) -> tuple[list[slice], slice, Int[Array, " extra"]]:
    """The dense slots, the further edges, and their sources with padding sent out of range."""
    n = edges.vertex_count
    extra = slice(SLOTS * n, None)
    dense = [slice(k * n, (k + 1) * n) for k in range(SLOTS)]
    return dense, extra, jnp.where(edges.mask[extra], edges.source[extra], n)


def widened(values: Array) -> Array:
    """Scatters are slow and lossy in bfloat16."""
    return values.astype(jnp.promote_types(values.dtype, jnp.float32))


def segment_sum(values: EdgeValues, edges: Edges) -> Float[Array, "n c"]:
    """Σⱼ values(i → j) for each vertex i, in at least float32."""
    dense, extra, owners = _slots(edges)
    first, *rest = (jnp.where(edges.mask[part, None], widened(values(part)), 0) for part in dense)
    return sum(rest, first).at[owners].add(widened(values(extra)), mode="drop")


def segment_max(values: EdgeValues, edges: Edges) -> tuple[Float[Array, "n c"], Int[Array, "n c"]]:
    """maxⱼ values(i → j) for each vertex i, in at least float32, and one edge that attains it."""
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
