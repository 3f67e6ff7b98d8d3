"""Turn two registered shapes into a training pair, on the device."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.spatial.transform import Rotation
from jaxtyping import Array, Float, PRNGKeyArray

from jaxmorph.models.dispvox.cloud import Cloud
from jaxmorph.models.dispvox.config import Augmentation
from jaxmorph.models.dispvox.defects import spoil
from jaxmorph.models.dispvox.losses import Truth
from jaxmorph.ops.voxels import Points

WAVES = 4


class Example(NamedTuple):
    """One shape. Row k of `anchors` is the same material point in every shape of its group.

    `samples` are uniform by area. `distinct` counts the rows of `vertices` and of `samples`
    before they start to repeat.
    """

    vertices: Float[Array, "n 3"]
    samples: Float[Array, "n 3"]
    anchors: Float[Array, "a 3"]
    distinct: Float[Array, "2"]


def _apply(matrix: Array, points: Points) -> Points:
    # Not a matrix product, which accelerators would round coarsely.
    return jnp.sum(points[:, None] * matrix, axis=-1)


def _turn(vector: Float[Array, "3"]) -> Float[Array, "3 3"]:
    return Rotation.from_rotvec(vector).as_matrix()


def _shared_map(key: PRNGKeyArray, settings: Augmentation) -> Float[Array, "3 3"]:
    normal = jax.random.normal(key, (16,))
    yaw, any_turn, mirror = jax.scipy.stats.norm.cdf(normal[13:])
    upright = _turn(jnp.array([0, settings.yaw, 0]) * (2 * yaw - 1))
    turn = jnp.where(
        any_turn < settings.any_turn, Rotation.from_quat(normal[9:13]).as_matrix(), upright
    )
    stretch = jnp.eye(3) + settings.stretch * normal[:9].reshape(3, 3)
    flip = jnp.where(settings.mirror & (mirror < 0.5), jnp.array([-1, 1, 1]), 1)
    return _apply(turn, stretch * flip).T


def _misalign(key: PRNGKeyArray, points: Points, anchors: Points, limit: float) -> Points:
    """A turn, mostly about Y, with a shift and a change of scale."""
    draws = jax.random.uniform(key, (8,), minval=-1)
    amounts = limit * jnp.sqrt(jnp.abs(draws[7])) * draws
    centre = jnp.mean(anchors, axis=0)
    size = jnp.linalg.norm(jnp.std(anchors, axis=0))
    matrix = jnp.exp(0.3 * amounts[3]) * _turn(amounts[:3] * jnp.array([0.4, 1, 0.4]))
    return _apply(matrix, points - centre) + centre + 0.25 * size * amounts[4:7]


def _bend(key: PRNGKeyArray, points: Points, size: Array, amplitude: Array) -> Points:
    """A sum of a few plane waves, each about as long as the shape."""
    draws = jax.random.normal(key, (WAVES, 7))
    phases = _apply(1.2 * draws[:, :3] / size, points) + 10 * draws[:, 3]
    return points + amplitude * _apply(draws[:, 4:].T, jnp.sin(phases)) / WAVES**0.5


def _draw_cloud(key: PRNGKeyArray, shape: Example, settings: Augmentation) -> Cloud:
    draws = jax.random.uniform(key, (len(shape.vertices) + 3,))
    by_area, sparse, level = draws[0] < 0.5, draws[1] < settings.sparse, draws[2]
    distinct = jnp.arange(len(shape.vertices)) < shape.distinct[by_area.astype(int)]
    kept = draws[3:] < jnp.where(sparse, 8**-level, 1 - settings.drop * level)
    kept |= jnp.arange(len(kept)) < 4
    return Cloud(jnp.where(by_area, shape.samples, shape.vertices), distinct & kept)


def training_pair(
    key: PRNGKeyArray, source: Example, target: Example, settings: Augmentation
) -> tuple[Cloud, Cloud, Truth]:
    """A template, a reference, and the truth about them."""
    keys = jax.random.split(key, (2, 6))
    (shared_key, misalign_key), draw_keys, finish_keys = keys[:, 0], keys[:, 1], keys[:, 2:]
    # The two shapes go through each step together, which halves the program to compile.
    shapes = jax.tree.map(lambda *both: jnp.stack(both), source, target)
    clouds = jax.vmap(lambda key, shape: _draw_cloud(key, shape, settings))(draw_keys, shapes)
    count = len(source.vertices)
    points = jnp.concatenate([clouds.points, shapes.anchors], axis=1)
    points = points.at[1].set(_misalign(misalign_key, points[1], target.anchors, settings.misalign))
    motion = jnp.mean(jnp.linalg.norm(points[0, count:] - points[1, count:], axis=-1))
    size = jnp.linalg.norm(jnp.std(source.anchors, axis=0))
    shared = _shared_map(shared_key, settings)

    def finish(points: Points, mask: Array, keys: PRNGKeyArray) -> tuple[Points, Cloud, Array]:
        levels, chances = jax.random.uniform(keys[1], (2, 5))
        amplitude = settings.bend * jnp.minimum(motion, size / 2) * levels[4]
        points = _apply(shared, _bend(keys[0], points, size, amplitude))
        noise, outliers, chunk, jitter, _ = jnp.minimum(1.25 * levels, 1) * (
            chances < settings.spoiled
        )
        errors = settings.jitter * jitter * size * jax.random.normal(keys[3], (count, 3))
        spoiled, remaining = spoil(
            keys[2],
            Cloud(points[:count] + errors, mask),
            points[count:],
            noise=noise * settings.noise,
            outliers=outliers * settings.outliers,
            chunk=chunk * settings.chunk,
        )
        return points, spoiled, remaining

    points, spoiled, remaining = jax.vmap(finish)(points, clouds.mask, finish_keys)
    template, reference = map(Cloud, spoiled.points, spoiled.mask)
    surface = Cloud(points[1, :count], jnp.ones(count, bool))
    return (
        template,
        reference,
        Truth(Cloud(points[0, count:], remaining[0]), points[1, count:], surface),
    )
