"""The jitted loop of alignment in space: ARAP under a pull to the nearest points.

Each round rematches by one step along the mesh and solves its linear system only roughly,
which the next round corrects.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxmorph.ops.arap import Points, arap_gradient, fit_rotations
from jaxmorph.ops.normals import vertex_normals
from jaxmorph.ops.segments import Edges, rows, segment_sum, spokes

Matches = tuple[Int[Array, " n"], Int[Array, " n"]]
# Chosen on the training shapes of FAUST_r and SMAL_r. Lengths are in units of √area.
NORMAL_LENGTH = 0.03
# Against a pull of 1 along the normal: the pull along the surface, and back to the first map.
_SLIDING_PULL, _MAP_PULL = 0.1, 0.03
_LANDMARK_PULL = 30.0
_MOMENTUM = 0.8
_SWEEPS = 10


class Sheet(NamedTuple):
    """A padded mesh. `rings[k, i]` is a neighbour of vertex i, or i itself if it has no more."""

    vertices: Points
    normals: Points
    areas: Float[Array, " n"]
    pull: Float[Array, " n"]
    faces: Int[Array, "f 3"]
    edges: Edges
    rings: Int[Array, "k n"]


class Rounds(NamedTuple):
    """Each round's stiffness, whether it fits rotations, and whether nearest points pull."""

    stiffness: Float[Array, " rounds"]
    rigid: Bool[Array, " rounds"]
    matching: Bool[Array, " rounds"]


def _oriented(points: Points, normals: Points) -> Float[Array, "6 n"]:
    return jnp.concatenate([points.T, NORMAL_LENGTH * normals.T])


def _step_nearer(
    matches: Int[Array, " n"],
    queries: Float[Array, "6 n"],
    points: Float[Array, "6 n"],
    rings: Int[Array, "k n"],
) -> Int[Array, " n"]:
    """The nearest to each query among its match and that match's neighbours."""
    candidates = jnp.concatenate([matches[None], rows(rings.T, matches).T])
    first, *rest = ((q - rows(p, candidates)) ** 2 for q, p in zip(queries, points, strict=True))
    squared = sum(rest, first)
    best, least = matches, squared[0]
    for candidate, distance in zip(candidates[1:], squared[1:], strict=True):
        best, least = jnp.where(distance < least, candidate, best), jnp.minimum(distance, least)
    return best


def _mostly_normal(offsets: Points, normals: Points) -> Points:
    x, y, z = (offsets * normals).T
    return _SLIDING_PULL * offsets + (1 - _SLIDING_PULL) * (x + y + z)[:, None] * normals


def _both_ways(x: Sheet, y: Sheet, ours: Points, theirs: Points, owners: Int[Array, " n"]) -> Array:
    """The mean, by area, of a vertex's own pull and those of the target vertices it owns."""

    def weighted(sheet: Sheet, pulls: Points) -> Float[Array, "n 4"]:
        return sheet.areas[:, None] * jnp.pad(pulls, ((0, 0), (0, 1)), constant_values=1)

    sums = weighted(x, ours).at[owners].add(weighted(y, theirs))
    return (sums[:, :3] + 1e-12 * ours) / (sums[:, 3:] + 1e-12)


def _solve(forces: Points, stiffness: Array, pull: Float[Array, "n 1"], edges: Edges) -> Points:
    """About (2 · stiffness · Laplacian + pull)⁻¹ forces, by Chebyshev's method.

    It needs no inner products, and no part of the error grows if the radius is misjudged.
    """
    degrees = segment_sum(lambda part: jnp.ones((len(edges.mask[part]), 1)), edges)
    scale = 1 / (pull + 2 * stiffness * degrees)
    radius = 12 * stiffness / (1 + 12 * stiffness)

    def sweep(_: int, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        step, earlier, weight = state
        weight = 4 / (4 - radius**2 * weight)
        springs = 2 * stiffness * segment_sum(partial(spokes, step, edges), edges)
        jacobi = step + scale * (forces + springs - pull * step)
        return earlier + weight * (jacobi - earlier), step, weight

    return jax.lax.fori_loop(1, _SWEEPS, sweep, (scale * forces, 0 * forces, jnp.float32(2)))[0]


@jax.jit
def first_goals(x: Sheet, y: Sheet, maps: Matches) -> Points:
    """Where the two maps together put each vertex of `x`."""
    return _both_ways(x, y, rows(y.vertices, maps[0]), y.vertices, maps[1])


@jax.jit
def bend(
    x: Sheet,
    y: Sheet,
    goals: Points,
    pinned: Bool[Array, " n"],
    shapes: tuple[Points, Points],
    matches: Matches,
    rounds: Rounds,
    span: tuple[int, int],
) -> tuple[Points, Points]:
    """Take a span of the rounds. `shapes` and the result are `x` bent, and it a round earlier."""
    pull = jnp.where(pinned, _LANDMARK_PULL, x.pull)[:, None]
    there = _oriented(y.vertices, y.normals)

    def advance(index: int, state: tuple[Array, ...]) -> tuple[Array, ...]:
        bent, earlier, forward, backward = state
        stiffness, rigid, matching = (field[index] for field in rounds)
        ahead = bent + _MOMENTUM * matching * (bent - earlier)
        here = _oriented(ahead, vertex_normals(ahead, x.faces))
        forward = _step_nearer(forward, here, there, y.rings)
        backward = _step_nearer(backward, there, here, x.rings)
        ours = _mostly_normal(rows(y.vertices, forward) - ahead, rows(y.normals, forward))
        theirs = _mostly_normal(y.vertices - rows(ahead, backward), y.normals)
        near = _MAP_PULL * (goals - ahead) + _both_ways(x, y, ours, theirs, backward)
        offsets = jnp.where(matching & ~pinned[:, None], near, goals - ahead)
        rotations = rigid * fit_rotations(x.vertices, ahead, x.edges)
        forces = pull * offsets - stiffness * arap_gradient(x.vertices, ahead, rotations, x.edges)
        return ahead + _solve(forces, stiffness, pull, x.edges), bent, forward, backward

    return jax.lax.fori_loop(*span, advance, (*shapes, *matches))[:2]
