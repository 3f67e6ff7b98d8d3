"""The rotation nearest to a 3×3 matrix, and rigid fits built on it."""

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxmorph.ops.linalg import matmul, transform, unit

# A column of M V above the same column of V, with the batch on the last axes.
_Column = Float[Array, "6 ..."]
_JACOBI_SWEEPS = 4


def _dot(a: _Column, b: _Column) -> Float[Array, "..."]:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _orthogonalise(a: _Column, b: _Column) -> tuple[_Column, _Column]:
    """One Jacobi rotation, which also leaves the longer column first."""
    gap, twice = _dot(a, a) - _dot(b, b), 2 * _dot(a, b)
    large = jnp.abs(gap) + jnp.sqrt(gap * gap + twice * twice) + 1e-18
    scale = jax.lax.rsqrt(large * large + twice * twice)
    cos, sin = jnp.where(gap >= 0, large, twice) * scale, jnp.where(gap >= 0, twice, large) * scale
    return cos * a + sin * b, cos * b - sin * a


def _sweep(_: int, columns: tuple[_Column, ...]) -> tuple[_Column, ...]:
    a, b, c = columns
    a, b = _orthogonalise(a, b)
    a, c = _orthogonalise(a, c)
    return (a, *_orthogonalise(b, c))


def _scaled(m: Float[Array, "... 3 3"]) -> tuple[Float[Array, "... 3 3"], Float[Array, "... 1 1"]]:
    size = jnp.max(jnp.abs(m), axis=(-2, -1), keepdims=True)
    empty = size < 1e-30
    size = jnp.where(empty, 1, size)
    return jnp.where(empty, jnp.eye(3, dtype=m.dtype), m / size), size


def _outer(a: Float[Array, "... 3"], b: Float[Array, "... 3"]) -> Float[Array, "... 3 3"]:
    return a[..., :, None] * b[..., None, :]


def nearest_rotation(m: Float[Array, "... 3 3"]) -> Float[Array, "... 3 3"]:
    """U diag(1, 1, det U Vᵀ) Vᵀ for the SVD M = U S Vᵀ: the rotation maximising tr(Rᵀ M).

    The SVD is one-sided Jacobi with a fixed sweep count, which XLA fuses on every device.
    Differentiating an SVD gives NaN where singular values repeat, as they do at rest, so the
    derivative comes from the optimality condition instead.
    """
    chex.assert_shape(m, (..., 3, 3))
    return _nearest_rotation(jnp.asarray(m, jnp.result_type(m, float)))


@jax.custom_jvp
def _nearest_rotation(m: Float[Array, "... 3 3"]) -> Float[Array, "... 3 3"]:
    identity = jnp.broadcast_to(jnp.eye(3, dtype=m.dtype), m.shape)
    stacked = jnp.moveaxis(jnp.concatenate([_scaled(m)[0], identity], -2), (-1, -2), (0, 1))
    columns = jax.lax.fori_loop(0, _JACOBI_SWEEPS, _sweep, tuple(stacked))
    first, second = (jnp.moveaxis(column, 0, -1) for column in columns[:2])
    u1, v1, v2 = unit(first[..., :3]), first[..., 3:], second[..., 3:]
    # At rank 1 any perpendicular will do.
    spare = jnp.where(jnp.abs(u1[..., :1]) < 0.7, identity[..., 0], identity[..., 1])
    rank_one = jnp.sum(second[..., :3] ** 2, axis=-1, keepdims=True) < 1e-12
    u3 = unit(jnp.cross(u1, jnp.where(rank_one, spare, second[..., :3])))
    return _outer(u1, v1) + _outer(jnp.cross(u3, u1), v2) + _outer(u3, jnp.cross(v1, v2))


@_nearest_rotation.defjvp
def _nearest_rotation_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """dR = R [ω]×, where (tr S · I − S) ω = Σₖ dMₖ × Rₖ over rows, and S = Rᵀ M."""
    rotation = nearest_rotation(primals[0])
    m, size = _scaled(primals[0])
    stretch = _outer(rotation, m).sum(-3)
    # The small shift keeps ω finite where the best rotation is not unique.
    trace = jnp.trace(stretch, axis1=-2, axis2=-1)[..., None, None] * (1 + 1e-5)
    system = trace * jnp.eye(3, dtype=m.dtype) - stretch
    adjugate = jnp.cross(jnp.roll(system, -1, -2), jnp.roll(system, -2, -2))
    determinant = jnp.sum(system[..., 0, :] * adjugate[..., 0, :], axis=-1, keepdims=True)
    torque = jnp.cross(tangents[0] / size, rotation).sum(-2)
    spin = transform(adjugate, torque) / jnp.maximum(determinant, 1e-10)
    return rotation, jnp.cross(rotation, spin[..., None, :])


def rigid_fit(
    points: Float[Array, "n 3"],
    goals: Float[Array, "n 3"],
    weights: Float[Array, " n"] | None = None,
) -> tuple[Float[Array, "3 3"], Float[Array, "3"]]:
    """The R and t that minimise Σ wᵢ |R pᵢ + t − gᵢ|²."""
    weights = jnp.ones(len(points)) if weights is None else weights
    chex.assert_shape([points, goals], (len(weights), 3))
    weights = weights[:, None] / jnp.sum(weights)
    centre, goal_centre = jnp.sum(weights * points, 0), jnp.sum(weights * goals, 0)
    rotation = nearest_rotation(matmul((weights * (goals - goal_centre)).T, points - centre))
    return rotation, goal_centre - transform(rotation, centre)
