"""Point clouds on the host."""

import jax.numpy as jnp
import numpy as np

from jaxmorph.dispvox.cloud import Cloud
from jaxmorph.geometry.buckets import bucket, pad
from jaxmorph.io.read import ShapeLike, as_shape


def prepare_cloud(points: ShapeLike, size: int | None = None) -> Cloud:
    """Validated points in their own units, padded to `size` or else to a size bucket."""
    vertices = as_shape(points, name="points").vertices
    size = size or bucket(len(vertices))
    padded = pad(vertices.astype(np.float32), size)
    return Cloud(jnp.asarray(padded), jnp.asarray(np.arange(size) < len(vertices)))
