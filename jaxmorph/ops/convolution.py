"""The 3x3x3 convolution of a volume."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxmorph.ops.batching import vary_alike
from jaxmorph.ops.segments import widened

Volume = Float[Array, "q q q channels"]
Kernel = Float[Array, "3 3 3 channels out"]

# Winograd's F(4, 3) on the points 0, ±1, ±2 and ∞ (Lavin and Gray 2016).
_ON_SLICES = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_ON_KERNEL = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]])
_ON_PRODUCTS = np.array(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]], np.float32
)


def _convolve_volume(volume: Volume, kernel: Kernel) -> Volume:
    layout = ("NDHWC", "DHWIO", "NDHWC")
    return jax.lax.conv_general_dilated(
        volume[None], kernel, (1, 1, 1), "SAME", dimension_numbers=layout
    )[0]


@jax.custom_vjp
def _convolve_slices(volume: Volume, kernel: Kernel) -> Volume:
    """The same sum from 2D convolutions, which XLA runs several times faster on a CPU.

    Each four slices take six of them where the plain sum takes twelve.
    """
    side, tiles = len(volume), -(-len(volume) // 4)
    mixing = np.zeros((6, tiles, 4 * tiles + 2), np.float32)
    for tile in range(tiles):
        mixing[:, tile, 4 * tile : 4 * tile + 6] = _ON_SLICES
    slices, kernel = widened(volume).reshape(side, -1), widened(kernel)

    def product(mix: np.ndarray, shares: list[float]) -> Array:
        mixed = (mix[:, 1 : side + 1] @ slices).reshape(tiles, *volume.shape[1:])
        taps = shares[0] * kernel[0] + shares[1] * kernel[1] + shares[2] * kernel[2]
        layout = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(mixed, taps, (1, 1), "SAME", dimension_numbers=layout)

    products = map(product, mixing, (_ON_KERNEL / 24).tolist())
    first, *rest = (
        weights[:, None, None, None] * part[:, None]
        for weights, part in zip(_ON_PRODUCTS.T, products, strict=True)
    )
    return sum(rest, first).reshape(4 * tiles, *first.shape[2:])[:side].astype(volume.dtype)


def _neighbours(volume: Volume, axis: int) -> list[Volume]:
    """Each voxel's neighbour before it along an axis, itself, and its neighbour after it."""
    padded = jnp.pad(volume, [(int(k == axis),) * 2 for k in range(4)])
    return [jax.lax.slice_in_dim(padded, k, k + len(volume), axis=axis) for k in range(3)]


def _slices_backward(saved: tuple[Volume, Kernel], cotangent: Volume) -> tuple[Volume, Kernel]:
    """Autodiff would make the kernel's gradient a convolution that XLA runs very slowly."""
    volume, kernel = saved
    inputs = jnp.concatenate(_neighbours(widened(volume), 2), axis=-1)
    outputs = jnp.concatenate(_neighbours(widened(cotangent), 1)[::-1], axis=-1)
    sums = jnp.stack([jnp.tensordot(outputs, x, ((0, 1, 2),) * 2) for x in _neighbours(inputs, 0)])
    on_kernel = sums.reshape(3, 3, kernel.shape[4], 3, -1).transpose(0, 1, 3, 4, 2)
    on_volume = _convolve_slices(cotangent, kernel[::-1, ::-1, ::-1].mT)
    return on_volume, on_kernel.astype(kernel.dtype)


_convolve_slices.defvjp(lambda *given: (_convolve_slices(*given), given), _slices_backward)


@jax.jit
def convolve(volume: Volume, kernel: Kernel) -> Volume:
    """Cross-correlation with zero padding."""
    chex.assert_shape([volume, kernel], [(None,) * 4, (3, 3, 3, volume.shape[-1], None)])
    return jax.lax.platform_dependent(
        *vary_alike((volume, kernel)), cpu=_convolve_slices, default=_convolve_volume
    )
