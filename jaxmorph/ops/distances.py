"""Losses between points, and between a voxel field and points. A mask of None keeps all."""

import chex
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxmorph.ops.nearest import nearest_indices
from jaxmorph.ops.voxels import Grid, Mask, Points, scatter_mean

Scalar = Float[Array, ""]


def _mean(values: Float[Array, " n"], mask: Mask | None) -> Scalar:
    count = len(values) if mask is None else jnp.maximum(jnp.sum(mask), 1)
    return jnp.sum(values, where=mask) / count


def _squared_gaps(points: Points, goals: Points, mask: Mask | None) -> Float[Array, " n"]:
    chex.assert_shape([points, goals], (len(points), 3))
    gaps = points - goals if mask is None else jnp.where(mask[:, None], points - goals, 0)
    return jnp.sum(gaps * gaps, axis=-1)


def registration_loss(points: Points, goals: Points, mask: Mask | None = None) -> Scalar:
    """NeuroMorph's: the mean squared distance from each point to its goal."""
    return _mean(_squared_gaps(points, goals, mask), mask)


def mean_distance(points: Points, goals: Points, mask: Mask | None = None) -> Scalar:
    """The mean distance from each point to its goal, with a finite gradient on arrival."""
    return _mean(jnp.sqrt(_squared_gaps(points, goals, mask) + 1e-12), mask)


def projection_loss(
    points: Points, reference: Points, mask: Mask | None = None, reference_mask: Mask | None = None
) -> Scalar:
    """DispVoxNets': the mean distance from each point to its nearest reference point."""
    nearest = nearest_indices(points, reference, reference_mask)
    return mean_distance(points, jnp.take(reference, nearest, axis=0), mask)


def displacement_loss(
    field: Grid, points: Points, goals: Points, mask: Mask | None = None
) -> Scalar:
    """DispVoxNets': the mean squared difference from the true voxel displacements.

    Empty voxels have no true displacement, so the mean is over those that hold a point.
    """
    chex.assert_shape(field, (len(field),) * 3 + (3,))
    true, counts = scatter_mean(goals - points, points, len(field), mask)
    weights = jnp.minimum(counts, 1)
    return jnp.sum(weights * jnp.square(field - true)) / jnp.maximum(jnp.sum(weights), 1)
