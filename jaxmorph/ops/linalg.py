"""Small numerical helpers that are safe at zero and exact on accelerators."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def matmul(a: Float[Array, "..."], b: Float[Array, "..."]) -> Float[Array, "..."]:
    """a @ b in full float32. GPUs and TPUs round the operands unless asked not to."""
    return jnp.matmul(a, b, precision=jax.lax.Precision.HIGHEST)


def unit(vectors: Float[Array, "... d"]) -> Float[Array, "... d"]:
    """v / |v|, and 0 at 0, where the gradient of `norm` is NaN."""
    squared = jnp.sum(vectors * vectors, axis=-1, keepdims=True)
    return vectors * jax.lax.rsqrt(jnp.maximum(squared, 1e-24))


def transform(matrices: Float[Array, "... 3 3"], v: Float[Array, "... 3"]) -> Float[Array, "... 3"]:
    """M v, written elementwise so that it fuses and keeps full precision."""
    return sum((matrices[..., k] * v[..., k, None] for k in (1, 2)), matrices[..., 0] * v[..., :1])
