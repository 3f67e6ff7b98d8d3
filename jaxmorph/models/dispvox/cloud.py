"""Padded point clouds, and the cube that holds a pair of them."""

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float

from jaxmorph.errors import InputError
from jaxmorph.ops.voxels import Points, sample, scatter

MARGIN = 1.12
# This many times its own size from the origin, float32 rounds a cloud by 1e-4 of that size.
FAR = 1024


@flax.struct.dataclass
class Cloud:
    """Points, of which those with a false `mask` are padding.

    `points + centre` gives the file's coordinates. `prepare` leaves `centre` 0, unless the cloud
    lies too far from the origin for float32 to tell its points apart.
    """

    points: Float[Array, "n 3"]
    mask: Bool[Array, " n"]
    centre: Float[ArrayLike, "3"] = flax.struct.field(
        default_factory=lambda: np.zeros(3, np.float32)
    )


def as_cloud(points: Cloud | ArrayLike, name: str) -> Cloud:
    """Float32, with padding set to 0. Only the array's shape can be checked under jit."""
    array = jnp.asarray(points.points if isinstance(points, Cloud) else points, jnp.float32)
    if array.ndim != 2 or array.shape[1] != 3 or len(array) == 0:
        raise InputError(
            f"{name}: expected n x 3 points with n > 0, but the shape is {array.shape}"
        )
    if isinstance(points, Cloud):
        return Cloud(jnp.where(points.mask[:, None], array, 0), points.mask, points.centre)
    return Cloud(array, jnp.ones(len(array), bool))


def in_one_frame(template: Cloud, reference: Cloud) -> Cloud:
    """The template about the reference's centre, if it lies near enough to keep its precision."""
    gap = jnp.asarray(template.centre) - jnp.asarray(reference.centre)
    extent = jnp.max(jnp.ptp(template.points, axis=0))
    shift = jnp.where(jnp.max(jnp.abs(gap)) < FAR * extent, gap, 0)
    return Cloud(template.points + shift, template.mask, template.centre - shift)


@flax.struct.dataclass
class Cube:
    """Where the grid lies over each cloud."""

    template_corner: Float[Array, "3"]
    reference_corner: Float[Array, "3"]
    side: Float[Array, ""]

    def from_template(self, points: Points) -> Points:
        return (points - self.template_corner) / self.side

    def from_reference(self, points: Points) -> Points:
        return (points - self.reference_corner) / self.side


def _bulk(cloud: Cloud) -> Bool[Array, " n"]:
    """The points that are not strays: neither far out, nor in nearly empty space."""
    points, cells = jax.lax.stop_gradient(cloud.points), 20

    # Downweighting far points gives a robust centre and radius without the sort of a median.
    def reweight(_: int, estimate: tuple[Array, Array]) -> tuple[Array, Array]:
        centre, radius = estimate
        distances = jnp.linalg.norm(points - centre, axis=-1) + 0.01 * radius + 1e-18
        radius = jnp.exp(jnp.mean(jnp.log(distances), where=cloud.mask))
        weights = cloud.mask / jnp.square(jnp.maximum(distances / radius, 1))
        return jnp.sum(points * weights[:, None], axis=0) / jnp.sum(weights), radius

    mean = jnp.mean(points, axis=0, where=cloud.mask[:, None])
    spread = jnp.mean(jnp.linalg.norm(points - mean, axis=-1), where=cloud.mask)
    centre, radius = jax.lax.fori_loop(0, 6, reweight, (mean, spread))
    distances = jnp.linalg.norm(points - centre, axis=-1)
    near = cloud.mask & (distances < 8 * radius)
    inside = (points - centre) / (10 * radius) + 0.5
    counts = scatter(jnp.ones((len(points), 1)), inside, cells, near)
    density = sample(counts, inside, near)[:, 0]
    return near & (density >= 0.04 * jnp.mean(density, where=near))


@jax.jit
def _bounds(cloud: Cloud) -> Float[Array, "2 3"]:
    bulk = _bulk(cloud)[:, None]
    low = jnp.min(cloud.points, axis=0, where=bulk, initial=jnp.inf)
    return jnp.stack([low, jnp.max(cloud.points, axis=0, where=bulk, initial=-jnp.inf)])


def cube_around(template: Cloud, reference: Cloud) -> Cube:
    """One cube around the bulk of both clouds; clouds that lie well apart are each centred."""
    first, second = _bounds(template), _bounds(reference)
    gap = jnp.mean(second - first, axis=0)
    extent = jnp.maximum(jnp.max(first[1] - first[0]), jnp.max(second[1] - second[0]))
    shift = jnp.where(jnp.max(jnp.abs(gap)) > 0.3 * extent, gap, 0)
    low = jnp.minimum(first[0], second[0] - shift)
    high = jnp.maximum(first[1], second[1] - shift)
    side = jnp.maximum(MARGIN * jnp.max(high - low), 1e-12)
    corner = (low + high - side) / 2
    return Cube(corner, corner + shift, side)
