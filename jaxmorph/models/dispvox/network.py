"""A 3D U-Net that changes resolution by folding 2x2x2 blocks into channels."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from jaxmorph.ops.convolution import Volume, convolve

# Displacements are a small part of the cube, and outputs near 1 are learnt fastest.
OUTPUT_SCALE = 1 / 16


def fold(volume: Volume) -> Float[Array, "half half half folded"]:
    half = volume.shape[0] // 2
    blocks = volume.reshape(half, 2, half, 2, half, 2, -1)
    return blocks.transpose(0, 2, 4, 1, 3, 5, 6).reshape(half, half, half, -1)


def unfold(volume: Volume) -> Float[Array, "double double double unfolded"]:
    side = volume.shape[0]
    blocks = volume.reshape(side, side, side, 2, 2, 2, -1)
    return blocks.transpose(0, 3, 1, 4, 2, 5, 6).reshape(2 * side, 2 * side, 2 * side, -1)


@jax.jit
def _normalise(volume: Volume) -> Volume:
    """Unit mean square over each voxel's channels."""
    power = jnp.mean(jnp.square(volume.astype(jnp.float32)), axis=-1, keepdims=True)
    return volume * jax.lax.rsqrt(power + 1e-2).astype(volume.dtype)


class Block(nn.Module):
    """x + conv(relu(conv(...(normalised x)))), with `depth` convolutions."""

    depth: int

    @nn.compact
    def __call__(self, volume: Volume) -> Volume:
        width = volume.shape[-1]
        branch = _normalise(volume)
        for index in range(self.depth):
            # Stored as a matrix, so that optimisers which treat matrices specially see one.
            kernel = self.param(f"kernel{index}", nn.initializers.zeros, (27 * width, width))
            bias = self.param(f"bias{index}", nn.initializers.zeros, (width,))
            kernel = kernel.astype(volume.dtype).reshape(3, 3, 3, width, width)
            branch = convolve(branch, kernel) + bias.astype(volume.dtype)
            if index == 0:
                branch = nn.relu(branch)
        return volume + branch


class VoxelNetwork(nn.Module):
    """Q^3 input channels to a Q^3 field of displacements, in units of the cube's side.

    `init_model` draws the weights. Flax traces every initialiser on every call, so here they
    are zeros, which cost least.
    """

    widths: Sequence[int]
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, grids: Volume) -> Float[Array, "q q q 3"]:
        def linear(name: str, width: int, volume: Volume) -> Volume:
            return nn.Dense(width, dtype=self.dtype, kernel_init=nn.initializers.zeros, name=name)(
                volume
            )

        volume, skips = grids.astype(self.dtype), []
        # The finest level costs the most, so its blocks have one convolution.
        depths = [1] + [2] * (len(self.widths) - 1)
        for level, width in enumerate(self.widths):
            volume = linear(f"down{level}", width, fold(volume))
            if level > 0:
                # Convolutions cannot tell where they are; the inner levels are told.
                axis = np.linspace(-1, 1, len(volume), dtype=np.float32)
                places = jnp.asarray(np.stack(np.meshgrid(axis, axis, axis, indexing="ij"), -1))
                volume += linear(f"place{level}", width, places)
            volume = Block(depths[level], name=f"encode{level}")(volume)
            skips.append(volume)
        for level in reversed(range(len(self.widths) - 1)):
            volume = unfold(linear(f"up{level}", 8 * self.widths[level], volume)) + skips[level]
            volume = Block(depths[level], name=f"decode{level}")(volume)
        return unfold(linear("head", 24, volume)).astype(jnp.float32) * OUTPUT_SCALE
