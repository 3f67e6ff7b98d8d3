"""EdgeConv, factored so that only one matrix product runs per edge."""

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array, Float

from jaxmorph.ops.segments import Edges, rows, segment_max, segment_sum, widened

PerVertex = Float[Array, "n c"]
PerEdge = Float[Array, "e c"]
# A `jax.checkpoint` that saves this name repeats no per-edge product in the backward pass.
WINNERS = "edge_conv_winners"


def edge_conv(
    centre: PerVertex,
    neighbour: PerVertex,
    shortcut: PerVertex,
    kernel: Float[Array, "c c"],
    edges: Edges,
) -> PerVertex:
    """maxⱼ relu(centreᵢ + neighbourⱼ) · kernel + shortcutⱼ, over the neighbours j of each i.

    A layer that is linear in (xᵢ, xⱼ − xᵢ) is a term in xᵢ plus a term in xⱼ. The caller
    computes those terms once per vertex. The gradients gather over reversed edges where
    autodiff would scatter.
    """
    return _pool(_hidden(centre, neighbour, edges) @ kernel, shortcut, edges)


@jax.custom_vjp
def _hidden(centre: PerVertex, neighbour: PerVertex, edges: Edges) -> PerEdge:
    return jnp.maximum(rows(centre, edges.source) + rows(neighbour, edges.target), 0)


def _hidden_forward(centre: PerVertex, neighbour: PerVertex, edges: Edges) -> tuple[Array, tuple]:
    return _hidden(centre, neighbour, edges), (centre, neighbour, edges)


def _hidden_backward(saved: tuple, cotangent: PerEdge) -> tuple[Array, Array, None]:
    centre, neighbour, edges = saved

    def leaving(part: slice) -> Array:
        active = rows(centre, edges.source[part]) + rows(neighbour, edges.target[part]) > 0
        return jnp.where(active, cotangent[part], 0)

    def arriving(part: slice) -> Array:
        active = rows(centre, edges.target[part]) + rows(neighbour, edges.source[part]) > 0
        return jnp.where(active, rows(cotangent, edges.reverse[part]), 0)

    on_centre, on_neighbour = segment_sum(leaving, edges), segment_sum(arriving, edges)
    return on_centre.astype(centre.dtype), on_neighbour.astype(neighbour.dtype), None


_hidden.defvjp(_hidden_forward, _hidden_backward)


@jax.custom_vjp
def _pool(products: PerEdge, shortcut: PerVertex, edges: Edges) -> PerVertex:
    return _pool_forward(products, shortcut, edges)[0]


def _pool_forward(products: PerEdge, shortcut: PerVertex, edges: Edges) -> tuple[Array, tuple]:
    def messages(part: slice) -> Array:
        return widened(products[part]) + widened(rows(shortcut, edges.target[part]))

    best, winners = segment_max(messages, edges)
    return best.astype(products.dtype), (checkpoint_name(winners, WINNERS), edges)


def _pool_backward(saved: tuple, cotangent: PerVertex) -> tuple[Array, Array, None]:
    winners, edges = saved

    def on_messages(numbers: Array, sources: Array) -> Array:
        return jnp.where(rows(winners, sources) == numbers[:, None], rows(cotangent, sources), 0)

    on_products = on_messages(jnp.arange(len(edges.source), dtype=winners.dtype), edges.source)
    arriving = segment_sum(lambda part: on_messages(edges.reverse[part], edges.target[part]), edges)
    return on_products, arriving.astype(cotangent.dtype), None


_pool.defvjp(_pool_forward, _pool_backward)
