"""Turn a clean, labelled mesh into the points that a scanner might give of some relative of it.

Lengths are in units of √area. Each kind of damage strikes on its own, at the rate named for it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxmorph.ops.linalg import unit
from jaxmorph.ops.normals import vertex_normals
from jaxmorph.ops.sampling import farthest_points
from jaxmorph.ops.segments import rows

_CUT, _SECOND_CUT, _LIMB, _HOLES, _CAMERA = 0.34, 0.25, 0.09, 0.16, 0.22
_FUSED, _FLOOR, _CLOUD = 0.65, 0.07, 0.22
# Damage that would leave less than this share of the surface is not done.
_LEAST_LEFT, _LEAST_LIMB = 0.13, 0.04
_MOST_HOLES, _BUMPS, _WAVES, _PIXELS = 16, 12, 4, 96
# Farthest points are chosen among this many times as many random ones.
_OVERSAMPLING = 4
_LARGEST_FLOOR_SHARE = 0.75


@struct.dataclass
class LabelledMesh:
    """A unit-area mesh whose vertex i is vertex `labels[i]` of its family's template.

    `hidden` marks vertices that lie inside another part or against it. Padding has no faces.
    """

    vertices: Float[Array, "n 3"]
    faces: Int[Array, "f 3"]
    labels: Int[Array, " n"]
    hidden: Bool[Array, " n"]
    family: Int[Array, ""]


class Scan(NamedTuple):
    """`distances` run along the template, from each point's true place to each anchor."""

    points: Float[Array, "p 3"]
    normals: Float[Array, "p 3"]
    outward: Bool[Array, ""]
    clutter: Bool[Array, " p"]
    distances: Float[Array, "p anchors"]


class _Chance:
    """Random numbers in turn. Two draws serve all the small ones, and compile far sooner."""

    def __init__(self, key: PRNGKeyArray) -> None:
        first, second = jax.random.split(key)
        self._uniform: Iterator[Array] = iter(jax.random.uniform(first, (16, 16)))
        self._scalars: Iterator[Array] = iter(jnp.concatenate([next(self._uniform) for _ in "abc"]))
        self._normal: Iterator[Array] = iter(jax.random.normal(second, (12, 16, 3)))

    def between(self, low: float = 0, high: float = 1) -> Float[Array, ""]:
        return low + (high - low) * next(self._scalars)

    def happens(self, rate: float) -> Bool[Array, ""]:
        return self.between() < rate

    def fractions(self, count: int) -> Float[Array, " count"]:
        return next(self._uniform)[:count]

    def vectors(self, count: int) -> Float[Array, "count 3"]:
        return next(self._normal)[:count]


def _relative(vertices: Array, faces: Array, to_spots: Array, chance: _Chance) -> Array:
    """Other proportions, a smooth warp, and bumps along the normal, as of clothes or muscle."""
    strength = chance.between(0.2, 1.3)
    sizes, heights, _ = chance.vectors(_BUMPS).T
    bumps = jnp.exp(-((to_spots / (0.08 * jnp.exp(0.5 * sizes))) ** 2)) @ (heights + 0.4)
    offsets = 0.007 * strength * bumps + chance.between(-0.002, 0.006)
    vertices += offsets[:, None] * vertex_normals(vertices, faces)
    waves = jnp.sin(5 * vertices @ chance.vectors(_WAVES).T + 7 * chance.fractions(_WAVES))
    vertices += 0.006 * strength * waves @ chance.vectors(_WAVES)
    return vertices + 0.05 * strength * vertices @ chance.vectors(3)


def _seen(vertices: Array, normals: Array, real: Array, chance: _Chance) -> Bool[Array, " n"]:
    """What one distant camera sees, by a depth buffer. It seldom looks from above or below."""
    view, across = chance.vectors(2)
    view = unit(view * jnp.array([1, 0.5, 1]))
    across = unit(jnp.cross(view, across))
    x, y, depth = (vertices @ axis for axis in (across, jnp.cross(view, across), view))
    column, row = (jnp.floor(axis / 0.025).astype(int) % _PIXELS for axis in (x, y))
    pixel = _PIXELS * row + column
    nearest = jnp.full(_PIXELS**2, -jnp.inf).at[pixel].max(jnp.where(real, depth, -jnp.inf))
    return (normals @ view > chance.between(-0.05, 0.25)) & (depth > nearest[pixel] - 0.055)


def _surviving(
    mesh: LabelledMesh, vertices: Array, normals: Array, to_spots: Array, chance: _Chance
) -> Bool[Array, " n"]:
    real = kept = jnp.any(normals != 0, axis=1)

    def damage(happens: Array, left: Array, least: float = _LEAST_LEFT) -> None:
        nonlocal kept
        enough = jnp.sum(kept & left) > least * jnp.sum(real)
        kept = jnp.where(happens & enough, kept & left, kept)

    damage(chance.happens(_FUSED), ~mesh.hidden)
    cut = chance.happens(_CUT)
    happenings = cut, cut & chance.happens(_SECOND_CUT)
    for happens, direction in zip(happenings, chance.vectors(2), strict=True):
        heights = vertices @ direction
        level = chance.between(-0.7, 1.5) * jnp.std(heights, where=real)
        damage(happens, heights < level)
    damage(chance.happens(_LIMB), to_spots[:, 0] < chance.between(0.2, 0.6), _LEAST_LIMB)
    count = chance.between(1, _MOST_HOLES)
    radii = (0.5 + chance.fractions(_MOST_HOLES)) * chance.between(0.5, 1.3) * 0.17 / count**0.35
    in_holes = (to_spots < radii) & (jnp.arange(_MOST_HOLES) < count)
    damage(chance.happens(_HOLES), ~jnp.any(in_holes, axis=1))
    damage(chance.happens(_CAMERA), _seen(vertices, normals, real, chance))
    return kept


def _floor(points: Array, noise: Array, chance: _Chance) -> tuple[Array, Array, Array]:
    """Points and normals of a floor or a plinth under `points`, and its area."""
    tilt, along = chance.vectors(2)
    up = unit(jnp.array([0, 1.0, 0]) + jnp.where(chance.happens(0.3), 3, 0.05) * tilt)
    along = unit(jnp.cross(up, along))
    frame = jnp.stack([along, jnp.cross(up, along), up])
    local = points @ frame.T
    sides = 0.12 + 0.5 * chance.fractions(2)
    thickness = chance.happens(0.5) * chance.between(0.01, 0.1)
    flat, rounded = 2 * noise[:, :2] - 1, chance.happens(0.5)
    square, disc = jnp.max(jnp.abs(flat), axis=1), jnp.linalg.norm(flat, axis=1)
    flat *= jnp.where(rounded, square / disc, 1)[:, None]
    # A plinth also has a rim and an underside.
    on_rim = noise[:, 2] < thickness / (thickness + sides.mean())
    below = (thickness > 0) & ~on_rim & (noise[:, 3] < 0.5)
    drop = thickness * jnp.where(on_rim, noise[:, 3], below)
    facing = jnp.where(rounded, unit(flat), jnp.trunc(1.001 * flat / square[:, None]))
    flat = jnp.where(on_rim[:, None], flat / square[:, None], flat) * sides
    flat += local[:, :2].mean(axis=0) + (chance.fractions(2) - 0.5) * sides / 2
    normals = jnp.column_stack([facing * on_rim[:, None], ~on_rim * (1.0 - 2 * below)])
    placed = jnp.column_stack([flat, local[:, 2].min() + 0.004 - drop])
    return placed @ frame, normals @ frame, 4 * sides.prod() * (1 + (thickness > 0))


def scanned(
    mesh: LabelledMesh, to_anchors: Float[Array, "labels anchors"], key: PRNGKeyArray, count: int
) -> Scan:
    """`count` evenly spread points. `to_anchors` holds the distances on the templates."""
    keys, drawn = jax.random.split(key, 3), _OVERSAMPLING * count
    chance, noise = _Chance(keys[0]), jax.random.uniform(keys[1], (drawn, 4))
    vertices, faces, labels = (
        mesh.vertices.astype(float),
        *(indices.astype(int) for indices in (mesh.faces, mesh.labels)),
    )

    def to_spots(number: int) -> Float[Array, "n number"]:
        anchors = (chance.fractions(number) * to_anchors.shape[1]).astype(int)
        return jnp.asarray(to_anchors)[labels[:, None], anchors].astype(float)

    vertices = _relative(vertices, faces, to_spots(_BUMPS), chance)
    normals = vertex_normals(vertices, faces)
    kept = _surviving(mesh, vertices, normals, to_spots(_MOST_HOLES), chance)

    a, b, c = rows(vertices, faces.T)
    areas = jnp.linalg.norm(jnp.cross(b - a, c - a), axis=1) / 2
    total = jnp.cumsum(areas * (rows(kept, faces.T).sum(axis=0) >= 2))
    corners = rows(faces, jnp.searchsorted(total, (jnp.arange(drawn) + 0.5) / drawn * total[-1]))
    low, high = jnp.minimum(noise[:, 0], noise[:, 1]), jnp.maximum(noise[:, 0], noise[:, 1])
    shares = jnp.stack([low, high - low, 1 - high], axis=1)[..., None]
    points, normals = (jnp.sum(shares * rows(v, corners), axis=1) for v in (vertices, normals))

    floor, floor_normals, area = _floor(points, jnp.roll(noise, 1, axis=0), chance)
    share = jnp.minimum(area / (area + total[-1]), _LARGEST_FLOOR_SHARE) * chance.happens(_FLOOR)
    clutter = noise[:, 2] < share
    points = jnp.where(clutter[:, None], floor, points)
    normals = jnp.where(clutter[:, None], floor_normals, unit(normals))

    start = (chance.fractions(1) * drawn).astype(int)
    chosen = farthest_points(points, jnp.ones(drawn, bool), start, count)[0]
    cloud, errors = chance.happens(_CLOUD), jax.random.normal(keys[2], (2, count, 3))
    roughness = chance.between() ** 2
    distances = rows(to_anchors, rows(labels, corners[chosen])).astype(float)
    return Scan(
        points[chosen] + 0.003 * roughness * errors[0],
        unit(normals[chosen] + (0.03 + 0.2 * roughness + 0.05 * cloud) * errors[1]),
        ~cloud,
        clutter[chosen],
        jnp.sum(shares[chosen] * distances, axis=1),
    )
