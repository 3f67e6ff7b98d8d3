"""The spectral encoder: learned diffusion and tangent gradients, after DiffusionNet."""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxmorph.models.encoder import Traits
from jaxmorph.models.initialisers import UNIFORM
from jaxmorph.models.surface import Surface
from jaxmorph.ops.nearest import map_blocks
from jaxmorph.ops.spectral import Spectrum, wave_kernel_signatures

_SIGNATURES = 128


class Layer(nn.Module):
    """A square layer as a plain function, which unlike a module may be called inside a loop."""

    width: int
    has_bias: bool = True

    @nn.compact
    def __call__(self) -> Callable[[Array], Array]:
        kernel = self.param("kernel", UNIFORM, (self.width, self.width))
        if not self.has_bias:
            return lambda x: x @ kernel.astype(x.dtype)
        bias = self.param("bias", nn.initializers.zeros, (self.width,))
        return lambda x: x @ kernel.astype(x.dtype) + bias.astype(x.dtype)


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
        first, second, last = (Layer(width, name=name)() for name in ("input", "hidden", "output"))
        on_turning = Layer(width, False, name="turning")()
        diffused = Layer(width, False, name="diffused")()(coefficients.astype(dtype))

        def update(rows: tuple[Array, ...]) -> Array:
            x, vectors, *gradients = rows
            (gx, gy), (real_x, real_y), (imaginary_x, imaginary_y) = (
                [axis @ c.astype(dtype) for axis in gradients] for c in mixed
            )
            turning = jnp.tanh(gx * (real_x - imaginary_y) + gy * (real_y + imaginary_x))
            hidden = first(x) + vectors @ diffused + on_turning(turning)
            return x + last(nn.relu(second(nn.relu(hidden))))

        return map_blocks(update, (x, spectrum.vectors, *spectrum.gradients), 2 * width)


class SpectralEncoder(nn.Module):
    """Wave-kernel signatures in, features out. It never sees coordinates."""

    width: int
    blocks: int
    outputs: int
    eigenpairs: int
    dtype: str

    @property
    def traits(self) -> Traits:
        # Π at the spectral loss's temperature averages over a whole limb, which shrinks it.
        return Traits(eigenpairs=self.eigenpairs, invariant=True, goal_sharpening=4)

    @nn.compact
    def __call__(self, surface: Surface) -> Float[Array, "n outputs"]:
        spectrum, mass, k = surface.require_spectrum(), surface.mass, self.eigenpairs
        values = spectrum.values[:k]
        signatures = wave_kernel_signatures(values, spectrum.vectors[:, :k], mass, _SIGNATURES)
        fields = (spectrum.vectors, spectrum.dual, spectrum.gradients)
        basis = Spectrum(values, *(field[..., :k].astype(self.dtype) for field in fields))
        x = nn.Dense(self.width, dtype=self.dtype, kernel_init=UNIFORM, name="stem")(signatures)
        for index in range(self.blocks):
            x = DiffusionBlock(name=f"block_{index}")(x, basis)
        head = nn.Dense(self.outputs, dtype=self.dtype, kernel_init=UNIFORM, name="head")
        return head(x).astype(jnp.float32)
