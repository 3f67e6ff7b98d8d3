"""Small numerical helpers that are safe at zero and exact on accelerators."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def matmul(a: Float[Array, "..."], b: Float[Array, "..."]) -> Float[Array, "..."]:
    """a @ b in full float32. GPUs and TPUs round the operands unless asked not to."""
    return jnp.matmul(a, b, precision=jax.lax.Precision.HIGHEST)


def bulk_matmul(a: Float[Array, "..."], b: Float[Array, "..."]) -> Float[Array, "..."]:
    """a @ b to about five digits, for large products that do not cancel.

    A GPU with bfloat16 tensor cores takes three passes on them, which beats one in float32.
    """
    if jnp.result_type(a, b) != jnp.float32 or _has_early_gpu():
        return matmul(a, b)
    passes = jax.lax.DotAlgorithmPreset.BF16_BF16_F32_X3
    return jax.lax.platform_dependent(
        a, b, cuda=partial(jnp.matmul, precision=passes), default=matmul
    )


def _has_early_gpu() -> bool:
    """NVIDIA's GPUs before Ampere lack bfloat16, and lowering cannot tell them from later ones."""
    device = jax.local_devices()[0]
    return device.platform == "gpu" and str(device.compute_capability)[:2] in ("5.", "6.", "7.")


def unit(vectors: Float[Array, "... d"]) -> Float[Array, "... d"]:
    """v / |v|, and 0 at 0, where the gradient of `norm` is NaN."""
    squared = jnp.sum(vectors * vectors, axis=-1, keepdims=True)
    return vectors * jax.lax.rsqrt(jnp.maximum(squared, 1e-24))


def transform(matrices: Float[Array, "... 3 3"], v: Float[Array, "... 3"]) -> Float[Array, "... 3"]:
    """M v, written elementwise so that it fuses and keeps full precision."""
    return sum((matrices[..., k] * v[..., k, None] for k in (1, 2)), matrices[..., 0] * v[..., :1])
