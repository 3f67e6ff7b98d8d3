"""The defects of scanned clouds, for training and for testing: noise, outliers and holes."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, PRNGKeyArray

from jaxmorph.models.dispvox.cloud import Cloud
from jaxmorph.ops.voxels import Points


def spoil(
    key: PRNGKeyArray,
    cloud: Cloud,
    probes: Points,
    *,
    noise: ArrayLike = 0.0,
    outliers: ArrayLike = 0.0,
    chunk: ArrayLike = 0.0,
) -> tuple[Cloud, Bool[Array, " probes"]]:
    """The spoiled cloud, padded to twice the size, and which `probes` lie outside its hole.

    The cloud's padding must repeat its real points.

    Args:
        key: The source of chance.
        cloud: Clean points.
        probes: Any other points of the same surface.
        noise: Points added per real point, at most 1, uniform in the bounding box grown by 10%.
        outliers: Points added per real point on a sphere of radius 8% of the box's diagonal.
        chunk: Radius of a ball removed around one point, over the box's diagonal.
    """
    count = len(cloud.points)
    low, high = jnp.min(cloud.points, axis=0), jnp.max(cloud.points, axis=0)
    diagonal = jnp.linalg.norm(high - low)
    draws = jax.random.uniform(key, (count + 2, 3))
    in_box = (low + high) / 2 + 1.1 * (draws - 0.5) * (high - low)
    height, angle = 2 * draws[2:, 0] - 1, 2 * jnp.pi * draws[2:, 1]
    ring = jnp.sqrt(1 - height**2)
    directions = jnp.stack([ring * jnp.cos(angle), ring * jnp.sin(angle), height], axis=-1)
    rank = jnp.arange(count) + 0.5
    clustered = rank < outliers * jnp.sum(cloud.mask)
    added = jnp.where(clustered[:, None], in_box[0] + 0.08 * diagonal * directions, in_box[2:])
    used = clustered | (rank[::-1] < noise * jnp.sum(cloud.mask))
    hole = cloud.points[(draws[1, 0] * count).astype(int)]

    def outside(points: Points) -> Array:
        return jnp.linalg.norm(points - hole, axis=-1) >= chunk * diagonal

    kept = cloud.mask & outside(cloud.points)
    return Cloud(jnp.concatenate([cloud.points, added]), jnp.concatenate([kept, used])), outside(
        probes
    )
