"""Signatures and functional maps in a Laplacian eigenbasis."""

from collections.abc import Callable

import chex
import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from jaxmorph.ops.linalg import matmul
from jaxmorph.ops.nearest import nearest_indices

_SOLVER_ROUNDS = 32
_RIDGE = 0.01


@struct.dataclass
class Spectrum:
    """Eigenpairs of a unit-area surface, sampled at n points.

    `dual.T @ f` gives the coefficients of a function f. `gradients` holds the eigenvectors'
    derivatives along two tangents that make a right-handed frame with the outward normal.
    """

    values: Float[Array, " k"]
    vectors: Float[Array, "n k"]
    dual: Float[Array, "n k"]
    gradients: Float[Array, "2 n g"]


def wave_kernel_signatures(
    values: Float[Array, " k"], vectors: Float[Array, "n k"], mass: Float[Array, " n"], count: int
) -> Float[Array, "n count"]:
    """Σₖ φₖ² exp(−(e − log λₖ)² / 2σ²) at `count` energies e, each of unit norm."""
    chex.assert_shape(vectors, (len(mass), len(values)))
    logs = jnp.log(jnp.maximum(values[1:], 1e-2))
    width = 7 * (logs[-1] - logs[0]) / count + 1e-6
    energies = jnp.linspace(logs[0] + 2 * width, logs[-1] - 2 * width, count)
    bands = jax.nn.softmax(-0.5 * ((energies - logs[:, None]) / width) ** 2, axis=0)
    signatures = matmul(vectors[:, 1:] ** 2, bands)
    return signatures * jax.lax.rsqrt(jnp.sum(mass[:, None] * signatures**2, axis=0) + 1e-12)


def resolvent_penalty(
    from_values: Float[Array, " k"], to_values: Float[Array, " k"]
) -> Float[Array, "k k"]:
    """How far apart each pair of eigenvalues lies, on the resolvent with exponent ½."""
    top = jnp.maximum(from_values[-1], to_values[-1])
    a, b = jnp.maximum(from_values / top, 1e-12), jnp.maximum(to_values / top, 1e-12)[:, None]
    return (jnp.sqrt(b) / (b + 1) - jnp.sqrt(a) / (a + 1)) ** 2 + (1 / (b + 1) - 1 / (a + 1)) ** 2


@jax.jit
def fit_functional_map(
    given: Float[Array, "k c"], wanted: Float[Array, "k c"], penalty: Float[Array, "k k"]
) -> Float[Array, "k k"]:
    """The C that minimises |C · given − wanted|² + Σ (penaltyᵢⱼ + ridge) Cᵢⱼ².

    Each row of C has its own k × k system, and conjugate gradients solve them all with one
    matrix product a round. Batched Cholesky costs more, and two at once deadlock jaxlib 0.10.1
    on two cores.
    """
    chex.assert_shape([given, wanted], [(len(penalty.T), None), (len(penalty), given.shape[-1])])
    gram = matmul(given, given.T)
    # Untrained features have low rank. Without this ridge their gradients are mostly noise.
    penalty = penalty + _RIDGE * jnp.trace(gram) / len(gram) + 1e-12
    diagonal = jax.lax.stop_gradient(jnp.diagonal(gram) + penalty)

    def solve(apply: Callable[[Array], Array], rows: Array) -> Array:
        def improve(_: int, state: tuple[Array, ...]) -> tuple[Array, ...]:
            solution, residual, direction, previous = state
            scaled = residual / diagonal
            size = jnp.sum(residual * scaled, axis=1, keepdims=True) + 1e-30
            direction = scaled + size / previous * direction
            image = apply(direction)
            step = size / (jnp.sum(direction * image, axis=1, keepdims=True) + 1e-30)
            return solution + step * direction, residual - step * image, direction, size

        start = (0 * rows, rows, 0 * rows, 1 + 0 * rows[:, :1])
        return jax.lax.fori_loop(0, _SOLVER_ROUNDS, improve, start)[0]

    return jax.lax.custom_linear_solve(
        lambda c: matmul(c, gram) + penalty * c, matmul(wanted, given.T), solve, symmetric=True
    )


def orthogonality_loss(functional_map: Float[Array, "k k"]) -> Float[Array, ""]:
    """|CᵀC − I|², which is 0 for a map that keeps areas."""
    chex.assert_rank(functional_map, 2)
    return _from_identity(matmul(functional_map.T, functional_map))


def bijectivity_loss(there: Float[Array, "k k"], back: Float[Array, "k k"]) -> Float[Array, ""]:
    """|C₁C₂ − I|² + |C₂C₁ − I|²."""
    chex.assert_shape(back, there.shape[::-1])
    return _from_identity(matmul(there, back)) + _from_identity(matmul(back, there))


def _from_identity(matrix: Float[Array, "k k"]) -> Float[Array, ""]:
    return jnp.sum((matrix - jnp.eye(len(matrix))) ** 2)


def to_functional_map(
    source: Spectrum, target: Spectrum, source_to_target: Int[Array, " n"]
) -> Float[Array, "k k"]:
    """The C that carries a function's coefficients on the target to those on the source."""
    chex.assert_shape(source_to_target, source.dual.shape[:1])
    return matmul(source.dual.T, jnp.asarray(target.vectors)[source_to_target])


def to_point_map(
    source: Spectrum,
    target: Spectrum,
    functional_map: Float[Array, "k k"],
    target_mask: Bool[Array, " m"] | None = None,
) -> Int[Array, " n"]:
    """The target vertex for each source vertex that agrees best with such a C."""
    chex.assert_shape(functional_map, (len(source.values), len(target.values)))
    return nearest_indices(source.vectors, matmul(target.vectors, functional_map.T), target_mask)
