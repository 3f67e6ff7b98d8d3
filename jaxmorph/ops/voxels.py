"""Between points and voxel grids.

The grid fills the unit cube: voxel i of Q is centred at (i + 1/2) / Q. Beyond the outermost
centres a point takes the edge's value. `scatter` and `sample` are each other's adjoints, and
their backward passes reuse the affinity table of the forward pass.
"""

from functools import partial
from itertools import product
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

Points = Float[Array, "n 3"]
Mask = Bool[Array, " n"]
Values = Float[Array, "n c"]
Grid = Float[Array, "q q q c"]
_CORNERS = np.array(list(product((0, 1), repeat=3)))


class Affinity(NamedTuple):
    """Each point's eight voxels, their weights, and the weights' gradients in its position."""

    voxels: Int[Array, "n 8"]
    weights: Float[Array, "n 8"]
    slopes: Float[Array, "n 8 3"]


@partial(jax.jit, static_argnums=1)
def affinity(points: Points, size: int, mask: Mask | None = None) -> Affinity:
    """The trilinear table. A masked point has no weight, whatever its coordinates."""
    chex.assert_scalar_positive(size - 1, custom_message="a grid needs 2 or more voxels a side")
    present = jnp.ones(len(points), bool) if mask is None else mask
    position = jnp.where(present[:, None], points, 0) * size - 0.5
    clamped = jnp.clip(position, 0, size - 1)
    low = jnp.minimum(clamped.astype(jnp.int32), size - 2)
    fraction = (clamped - low)[:, None]
    x, y, z = jnp.unstack(jnp.where(_CORNERS, fraction, 1 - fraction), axis=-1)
    free = (position == clamped) & present[:, None]
    slopes = jnp.stack([y * z, x * z, x * y], axis=-1) * (size * (2 * _CORNERS - 1))
    strides = np.array([size * size, size, 1], np.int32)
    voxels = jnp.sum(low * strides, axis=-1)[:, None] + _CORNERS @ strides
    # Beyond the grid, so that padding is dropped and does not queue up to add 0 to one voxel.
    voxels = jnp.where(present[:, None], voxels, size**3)
    return Affinity(voxels, x * y * z * present[:, None], slopes * free[:, None])


def _corners(grid: Grid, table: Affinity) -> Float[Array, "n 8 c"]:
    return jnp.take(grid.reshape(-1, grid.shape[-1]), table.voxels, axis=0, mode="clip")


def _blend(corners: Float[Array, "n 8 c"], table: Affinity) -> Values:
    return jnp.sum(corners * table.weights[..., None], axis=1)


def _spread(values: Values, table: Affinity, size: int) -> Grid:
    shares = values[:, None] * table.weights[..., None]
    flat = jnp.zeros((size**3, values.shape[-1]), shares.dtype)
    return flat.at[table.voxels].add(shares, mode="drop").reshape(size, size, size, -1)


def _position_gradient(corners: Float[Array, "n 8 c"], values: Values, table: Affinity) -> Points:
    """Of <sample(grid, points), values>, which equals <grid, scatter(values, points)>."""
    agreement = jnp.sum(corners * values[:, None], axis=-1, keepdims=True)
    return jnp.sum(agreement * table.slopes, axis=1)


def sample(grid: Grid, points: Points, mask: Mask | None = None) -> Values:
    """The trilinear blend of the eight voxels around each point; 0 where masked."""
    chex.assert_shape([grid, points], [(len(grid),) * 3 + (None,), (None, 3)])
    return _sample(jnp.asarray(grid, jnp.result_type(grid, float)), jnp.asarray(points), mask)


@jax.custom_vjp
def _sample(grid: Grid, points: Points, mask: Mask | None) -> Values:
    return _sample_forward(grid, points, mask)[0]


def _sample_forward(grid: Grid, points: Points, mask: Mask | None) -> tuple[Values, tuple]:
    table = affinity(points, len(grid), mask)
    return _blend(_corners(grid, table), table), (grid, table)


def _sample_backward(saved: tuple, cotangent: Values) -> tuple[Grid, Points, None]:
    grid, table = saved
    moves = _position_gradient(_corners(grid, table), cotangent, table)
    return _spread(cotangent, table, len(grid)), moves, None


def scatter(values: Values, points: Points, size: int, mask: Mask | None = None) -> Grid:
    """Share each point's value among its eight voxels of a grid of `size`³, and add up."""
    chex.assert_shape([values, points], [(len(points), None), (None, 3)])
    return _scatter(jnp.asarray(values), jnp.asarray(points), size, mask)


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _scatter(values: Values, points: Points, size: int, mask: Mask | None) -> Grid:
    return _scatter_forward(values, points, size, mask)[0]


def _scatter_forward(
    values: Values, points: Points, size: int, mask: Mask | None
) -> tuple[Grid, tuple]:
    table = affinity(points, size, mask)
    if mask is not None:
        values = jnp.where(mask[:, None], values, 0)
    return _spread(values, table, size), (values, table)


def _scatter_backward(size: int, saved: tuple, cotangent: Grid) -> tuple[Values, Points, None]:
    values, table = saved
    corners = _corners(cotangent, table)
    return _blend(corners, table), _position_gradient(corners, values, table), None


_sample.defvjp(_sample_forward, _sample_backward)
_scatter.defvjp(_scatter_forward, _scatter_backward)


def sample_nearest(grid: Grid, points: Points) -> Values:
    """The value of the voxel that holds each point."""
    x, y, z = jnp.clip(points * len(grid), 0, len(grid) - 1).astype(jnp.int32).T
    return jnp.asarray(grid)[x, y, z]


def scatter_mean(
    values: Values, points: Points, size: int, mask: Mask | None = None
) -> tuple[Grid, Float[Array, "q q q 1"]]:
    """Each voxel's weighted mean value (0 when empty), and how many points it holds."""
    ones = jnp.ones((len(points), 1), points.dtype)
    sums = scatter(jnp.concatenate([values, ones], axis=-1), points, size, mask)
    counts = sums[..., -1:]
    return sums[..., :-1] / (counts + 1e-4), counts
