"""Signatures and functional maps in a Laplacian eigenbasis."""

import jax
import jax.numpy as jnp
from flax import struct
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Float

from jaxmorph.ops.linalg import matmul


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


def fit_functional_map(
    given: Float[Array, "k c"], wanted: Float[Array, "k c"], penalty: Float[Array, "k k"]
) -> Float[Array, "k k"]:
    """The C that minimises |C · given − wanted|² + Σ penaltyᵢⱼ Cᵢⱼ².

    Each row of C has its own k × k system. Differentiating the solve implicitly reuses their
    factors and never forms a k × k × k gradient.
    """
    gram = matmul(given, given.T)
    # Keeps the factorisation defined in float32 when the features have low rank.
    penalty = penalty + 1e-6 * jnp.trace(gram) + 1e-8
    systems = jax.lax.stop_gradient(gram + penalty[:, None, :] * jnp.eye(len(gram)))
    factors = jax.lax.linalg.cholesky(systems, symmetrize_input=False)
    return jax.lax.custom_linear_solve(
        lambda c: matmul(c, gram) + penalty * c,
        matmul(wanted, given.T),
        lambda _, rows: cho_solve((factors, True), rows[..., None])[..., 0],
        symmetric=True,
    )
