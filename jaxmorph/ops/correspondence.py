"""Soft correspondence, and the geodesic loss on it."""

from functools import partial

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxmorph.ops.batching import vary_alike
from jaxmorph.ops.linalg import bulk_matmul, matmul, unit


def similarities(
    source: Float[Array, "n c"], target: Float[Array, "m c"], sharpness: float
) -> Float[Array, "n m"]:
    """Sharpness × the cosine between each pair of features."""
    chex.assert_shape([source, target], (None, source.shape[-1]))
    return bulk_matmul(sharpness * unit(source), unit(target).T)


def soft_correspondence(
    scores: Float[Array, "n m"], target_mask: Bool[Array, " targets"] | None = None, axis: int = 1
) -> Float[Array, "n m"]:
    """Π: the softmax over the target's real vertices, which lie along `axis`.

    For the reverse map, `axis=0` is several times faster than transposing the scores.
    """
    chex.assert_rank(scores, 2)
    if target_mask is None:
        return _softmax(scores, axis)
    chex.assert_shape(target_mask, (scores.shape[axis],))
    return _softmax(jnp.where(jnp.expand_dims(target_mask, 1 - axis), scores, -1e30), axis)


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def _softmax(scores: Array, axis: int) -> Array:
    """Its derivative needs only the result, so no other n × m matrix is kept."""
    return jax.nn.softmax(scores, axis)


@_softmax.defjvp
def _softmax_jvp(axis: int, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    soft = _softmax(primals[0], axis)
    return soft, soft * (tangents[0] - jnp.sum(soft * tangents[0], axis, keepdims=True))


@partial(jax.custom_jvp, nondiff_argnums=(2,))
def blend(
    soft: Float[Array, "n m"], points: Float[Array, "_ 3"], axis: int = 1
) -> Float[Array, "_ 3"]:
    """Π Y, for points that lie along `axis`."""
    return pull(soft, points, axis)


def pull(soft: Float[Array, "n m"], values: Float[Array, "_ c"], axis: int) -> Float[Array, "_ c"]:
    """Π F, for values that lie along `axis`. `blend` has a faster gradient for three channels."""
    return matmul(soft, values) if axis == 1 else matmul(values.T, soft).T


@blend.defjvp
def _blend_jvp(axis: int, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """Written as three sums, the gradient in Π fuses into the softmax's and is never stored."""
    (soft, points), (d_soft, d_points) = primals, tangents
    sums = [jnp.sum(d_soft * jnp.expand_dims(points[:, k], 1 - axis), axis) for k in range(3)]
    return blend(soft, points, axis), jnp.stack(sums, axis=1) + pull(soft, d_points, axis)


def geodesic_loss(
    soft: Float[Array, "n m"],
    source_distances: Float[Array, "n n"],
    target_distances: Float[Array, "m m"],
    mask: Bool[Array, " n"] | None = None,
) -> Float[Array, ""]:
    """The mean of (Π D_Y Πᵀ − D_X)² over pairs of real vertices.

    Both distance matrices must be symmetric. The gradient in Π is then 4 R Π D_Y / n² for the
    residual R, which takes one matrix product where autodiff takes three.
    """
    n, m = soft.shape
    chex.assert_shape([source_distances, target_distances], [(n, n), (m, m)])
    mask = jnp.ones(n, bool) if mask is None else mask
    return _geodesic(*vary_alike((soft, source_distances, target_distances)), mask)


@jax.custom_vjp
def _geodesic(soft: Array, source_distances: Array, target_distances: Array, mask: Array) -> Array:
    return _geodesic_forward(soft, source_distances, target_distances, mask)[0]


def _geodesic_forward(
    soft: Array, source_distances: Array, target_distances: Array, mask: Array
) -> tuple[Array, tuple[Array, ...]]:
    pulled = bulk_matmul(soft, target_distances)
    residual = jnp.where(mask[:, None] & mask, bulk_matmul(pulled, soft.T) - source_distances, 0)
    weight = 1 / jnp.sum(mask, dtype=soft.dtype) ** 2
    return weight * jnp.sum(residual * residual), (soft, pulled, residual, weight)


def _geodesic_backward(saved: tuple[Array, ...], cotangent: Array) -> tuple[Array | None, ...]:
    soft, pulled, residual, weight = saved
    # Nothing cancels here, so these products take the networks' default precision.
    scale = 2 * weight * cotangent
    on_target = scale * (soft.T @ (residual @ soft))
    return 2 * scale * (residual @ pulled), -scale * residual, on_target, None


_geodesic.defvjp(_geodesic_forward, _geodesic_backward)
