"""EdgeConv, factored so that only one matrix product runs per edge."""

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from jaxmorph.ops.batching import vary_alike
from jaxmorph.ops.edges import Edges, as_edges
from jaxmorph.ops.segments import rows, segment_argmax, segment_sum, widened


def edge_conv(
    x: Float[ArrayLike, "n d"],
    weights: Float[ArrayLike, "d 4*c"],
    bias: Float[ArrayLike, " 2*c"],
    kernel: Float[ArrayLike, "c c"],
    edges: Edges | Int[ArrayLike, "f 3"],
    *,
    reverse_only: bool = False,
) -> Float[Array, "n c"]:
    """maxⱼ relu(xᵢ A + xⱼ B + a) · kernel + xᵢ C + xⱼ D + b, over the neighbours j of each i.

    `weights` is (A B C D) and `bias` is (a b). `reverse_only` gives up `jvp` for a faster
    backward pass. That keeps only x and the winning edges, since repeating the rest is faster
    than storing it, and gathers over reversed edges where autodiff would scatter.
    """
    arrays = x, weights, bias, kernel = tuple(map(jnp.asarray, (x, weights, bias, kernel)))
    chex.assert_rank(arrays, [2, 2, 1, 2])
    d, c = x.shape[1], len(kernel)
    chex.assert_shape(arrays[1:], [(d, 4 * c), (2 * c,), (c, c)])
    edges = as_edges(edges, len(x))
    if reverse_only:
        return _with_own_backward(*vary_alike((*arrays, edges)))
    return _forward(x, weights, bias, kernel, edges)[0]


@jax.custom_vjp
def _with_own_backward(x: Array, weights: Array, bias: Array, kernel: Array, edges: Edges) -> Array:
    return _forward(x, weights, bias, kernel, edges)[0]


def _dot(a: Array, b: Array, axes: tuple[int, int] = (1, 0)) -> Array:
    """A CPU uses its bfloat16 instructions only for a float32 result; a GPU saves the bytes."""
    if a.dtype != jnp.bfloat16:
        return jnp.tensordot(a, b, axes)
    return jax.lax.platform_dependent(
        cpu=lambda: jnp.tensordot(a, b, axes, preferred_element_type=jnp.float32),
        default=lambda: widened(jnp.tensordot(a, b, axes)),
    )


def _term(terms: Float[Array, "n k c"], index: int, vertices: Array) -> Array:
    """terms[vertices, index] as one gather. XLA would copy a slice out first."""
    return widened(rows(terms.reshape(-1, terms.shape[2]), terms.shape[1] * vertices + index))


def _before_relu(terms: Array, bias: Array, tails: Array, heads: Array) -> Array:
    return _term(terms, 0, tails) + _term(terms, 1, heads) + bias[: terms.shape[2]]


def _hidden(terms: Array, bias: Array, edges: Edges, dtype: jnp.dtype) -> Float[Array, "e c"]:
    return jnp.maximum(_before_relu(terms, bias, edges.source, edges.target), 0).astype(dtype)


def _forward(
    x: Array, weights: Array, bias: Array, kernel: Array, edges: Edges
) -> tuple[Array, tuple]:
    count, width = edges.vertex_count, len(kernel)
    terms = _dot(x, weights).reshape(count, 4, width)
    products = _dot(_hidden(terms, bias, edges, x.dtype), kernel)
    best, winners = segment_argmax(
        lambda part: products[part] + _term(terms, 3, edges.target[part]), edges
    )
    result = (best + terms[:, 2] + bias[width:]).astype(x.dtype)
    return result, (x, weights, bias, kernel, winners, edges)


def _backward(saved: tuple, cotangent: Float[Array, "n c"]) -> tuple:
    x, weights, bias, kernel, winners, edges = saved
    count, width = cotangent.shape
    terms = _dot(x, weights[:, : 2 * width]).reshape(count, 2, width)

    def on_messages(numbers: Array, tails: Array) -> Array:
        won = rows(winners, tails) == numbers.astype(winners.dtype)[:, None]
        return jnp.where(won, rows(cotangent, tails), 0)

    on_products = on_messages(jnp.arange(len(edges.source)), edges.source)
    on_hidden = _dot(on_products, kernel, (1, 1))

    def leaving(part: slice) -> Array:
        active = _before_relu(terms, bias, edges.sources(part), edges.target[part]) > 0
        return jnp.where(active, on_hidden[part], 0)

    def arriving(part: slice) -> Array:
        active = _before_relu(terms, bias, edges.target[part], edges.sources(part)) > 0
        return jnp.where(active, rows(on_hidden, edges.reverse[part]), 0)

    def won_here(part: slice) -> Array:
        return on_messages(edges.reverse[part], edges.target[part])

    a, b, d = (segment_sum(f, edges) for f in (leaving, arriving, won_here))
    on_terms = jnp.concatenate([a, b, widened(cotangent), d], axis=1).astype(x.dtype)
    on_x, on_weights = _dot(on_terms, weights, (1, 1)), _dot(x, on_terms, (0, 0))
    # As a product, since XLA is slow to sum down columns on a CPU.
    on_bias = _dot(jnp.ones((1, count), x.dtype), on_terms).reshape(2, 2, width)[:, 0].ravel()
    on_kernel = _dot(_hidden(terms, bias, edges, x.dtype), on_products, (0, 0))
    gradients = (on_x, on_weights, on_bias, on_kernel)
    return *(g.astype(a.dtype) for g, a in zip(gradients, saved[:4], strict=True)), None


_with_own_backward.defvjp(_forward, _backward)
