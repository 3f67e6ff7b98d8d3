"""The spectral encoder: learned diffusion and tangent gradients, after DiffusionNet."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxmorph.neuromorph.initialisers import UNIFORM
from jaxmorph.ops.spectral import Spectrum, wave_kernel_signatures

_SIGNATURES = 128


class DiffusionBlock(nn.Module):
    """x + MLP(x, diffused x, tanh Re(ḡ · A g)), where g is the diffused x's complex gradient."""

    @nn.compact
    def __call__(self, x: Float[Array, "n c"], spectrum: Spectrum) -> Float[Array, "n c"]:
        width, dtype = x.shape[1], x.dtype
        # Stored as a tenth of the logarithm, so that Adam's small steps can move a time far.
        times = jnp.exp(10 * self.param("times", lambda _: jnp.linspace(-0.8, -0.35, width)))
        real, imaginary = (
            self.param(name, UNIFORM, (width, width)) for name in ("real", "imaginary")
        )
        decay = jnp.exp(-spectrum.values[:, None] * times)
        coefficients = decay * (spectrum.dual.T @ x)
        # Mixing channels commutes with taking gradients, and is cheaper on coefficients.
        mixed = (coefficients, coefficients @ real, coefficients @ imaginary)
        (gx, gy), (real_x, real_y), (imaginary_x, imaginary_y) = (
            [axis @ c.astype(dtype) for axis in spectrum.gradients] for c in mixed
        )
        turning = jnp.tanh(gx * (real_x - imaginary_y) + gy * (real_y + imaginary_x))

        def dense(name: str, bias: bool = True) -> nn.Dense:
            return nn.Dense(width, bias, dtype=dtype, kernel_init=UNIFORM, name=name)

        diffused = spectrum.vectors @ dense("diffused", False)(coefficients)
        hidden = dense("input")(x) + diffused + dense("turning", False)(turning)
        return x + dense("output")(nn.relu(dense("hidden")(nn.relu(hidden))))


class SpectralNetwork(nn.Module):
    """Wave-kernel signatures in, features out. It never sees coordinates."""

    width: int
    blocks: int
    outputs: int
    eigenpairs: int
    dtype: str

    @nn.compact
    def __call__(self, spectrum: Spectrum, mass: Float[Array, " n"]) -> Float[Array, "n outputs"]:
        k = self.eigenpairs
        values = spectrum.values[:k]
        signatures = wave_kernel_signatures(values, spectrum.vectors[:, :k], mass, _SIGNATURES)
        fields = (spectrum.vectors, spectrum.dual, spectrum.gradients)
        basis = Spectrum(values, *(field[..., :k].astype(self.dtype) for field in fields))
        x = nn.Dense(self.width, dtype=self.dtype, kernel_init=UNIFORM, name="stem")(signatures)
        for index in range(self.blocks):
            x = DiffusionBlock(name=f"block_{index}")(x, basis)
        head = nn.Dense(self.outputs, dtype=self.dtype, kernel_init=UNIFORM, name="head")
        return head(x).astype(jnp.float32)
