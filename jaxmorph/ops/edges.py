"""The directed edges of a mesh or graph, laid out for segment reductions."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Int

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


def build_edges(
    faces: Int[ArrayLike, "f corners"], vertex_count: int | None = None, *, spare: int | None = None
) -> Edges:
    """Lay out the edges of polygons, or of rows of two vertices. Runs on the host.

    `spare` fixes the room for edges beyond each vertex's sixth, so that graphs can be stacked.
    By default it is the least multiple of the vertex count that holds them.
    """
    corners = np.asarray(faces)
    chex.assert_rank(corners, 2)
    chex.assert_type(corners, int)
    n = int(corners.max(initial=0)) + 1 if vertex_count is None else vertex_count
    if corners.min(initial=0) < 0 or corners.max(initial=0) >= n:
        raise ValueError(f"faces must hold vertices from 0 to {n - 1}")
    tails, heads = (c.astype(np.int64).ravel() for c in (corners, np.roll(corners, 1, 1)))
    tails, heads = tails[tails != heads], heads[tails != heads]
    alone = np.flatnonzero(np.bincount(tails, minlength=n) + np.bincount(heads, minlength=n) == 0)
    keys = np.sort(np.concatenate([tails * n + heads, heads * n + tails, alone * (n + 1)]))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    tails, heads = np.divmod(keys, n)
    rank = np.arange(len(keys)) - np.searchsorted(tails, np.arange(n))[tails]
    extra = rank >= SLOTS
    place = np.where(extra, SLOTS * n + np.cumsum(extra) - 1, rank * n + tails)
    if spare is not None and extra.sum() > spare:
        raise ValueError(f"these edges need spare={extra.sum()} or more, not {spare}")
    size = n * SLOTS + (spare or n * max(1, -(-int(extra.sum()) // n)))
    source = np.arange(size, dtype=np.int32) % n
    target, reverse, mask = source.copy(), np.arange(size, dtype=np.int32), np.zeros(size, bool)
    source[place], target[place], mask[place] = tails, heads, True
    reverse[place] = place[np.searchsorted(keys, heads * n + tails)]
    return Edges(source, target, reverse, mask, n)  # type: ignore[arg-type]


def as_edges(graph: Edges | Int[ArrayLike, "f corners"], vertex_count: int) -> Edges:
    """Edges as they are, or those of faces. Traced faces cost a call to the host each time."""
    if isinstance(graph, Edges):
        chex.assert_equal(graph.vertex_count, vertex_count, custom_message="vertex counts differ")
        return graph
    if not isinstance(graph, jax.core.Tracer):
        return build_edges(graph, vertex_count)

    def build(faces: np.ndarray) -> Edges:
        return build_edges(np.asarray(faces), vertex_count, spare=2 * faces.size)

    like = build(np.zeros(graph.shape, int))
    return jax.pure_callback(build, like, graph, vmap_method="sequential")
