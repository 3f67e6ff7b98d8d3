"""Bend one surface onto another as rigidly as possible (ARAP), starting from a rough map.

Only what both shapes show pulls, so either may be partial, and the rest follows rigidly.
Lengths are in units of the more complete shape's √area. The settings were chosen on the sets
that `eval/damaged_sets.py` makes from training shapes.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxmorph.deform.graph import Springs
from jaxmorph.deform.partners import (
    Indices,
    Maps,
    Placed,
    Shares,
    dot,
    embedded,
    hold,
    nearer,
    torn_off,
    trust_in,
    within,
)
from jaxmorph.models.programs import storable
from jaxmorph.models.surface import Surface
from jaxmorph.ops.arap import Points, Rotations, arap_gradient, covariances
from jaxmorph.ops.batching import vary_alike
from jaxmorph.ops.linalg import transform
from jaxmorph.ops.linalg import unit as unit_vectors
from jaxmorph.ops.rotations import nearest_rotation
from jaxmorph.ops.segments import edge_lengths, rows

# Rounds that pull to the first map, then rounds that pull to the nearest points. Every so many of
# the latter search the whole shape.
_SETTLING, _MATCHING, _SEARCH_EVERY = 3, 20, 7
# With a prior: the latter rounds, and the trust in the prior where the map has none.
_FOLLOWING, _PRIOR_PULL = 7, 0.02
# Stiffness falls between these, against a pull of 1 on a vertex of a mesh of this many.
_FIRST_STIFFNESS, _LAST_STIFFNESS, PULL_VERTICES = 2.0, 0.25, 5000
# Conjugate-gradient steps in a round, and in the solves that must cross the whole shape.
_SWEEPS, _LONG_SWEEPS = 7, 50
# Against a pull of 1 along the normal: that along the surface, and the drag on sliding.
_SLIDING_PULL, _FRICTION = 0.02, 0.05
# The pull of a landmark, and the range of that to the first map. Whole shapes that hardly strain
# need the least, since their form alone settles the fit.
_LANDMARK_PULL, _LEAST_MAP_PULL, _MOST_MAP_PULL = 30.0, 0.003, 0.0225
_HEAVY_STRAIN, _LONG_RIM = 0.12, 0.05
# The first map is given up where the fit leaves it this far, and a link where it stretches so far.
_MAP_REACH, _TEAR = 0.1, 0.08
# Beyond this strain a link's force stops growing, so that a joint does not twist its limb.
_YIELD = 0.07
# The rings of vertices beside what is unseen, whose turns the rim distorts.
_HEM = 4
# The least net agreement of two shapes' normals at which their signs are believed.
_SIGNS_AGREE = 0.8
_MOST_SCALE = 30.0
_MOMENTUM = 0.9
# A first map's turns are noisy, and a fit's are not.
_MAP_SMOOTHING, _FIT_SMOOTHING = 30.0, 1.0


@storable
class Bent(NamedTuple):
    """x on y. Around vertex i it is x turned by `rotations[i]` and scaled by `scale`.

    `held` and `covered` are near 1 for the vertices of x and of y that have a partner.
    """

    points: Points
    rotations: Rotations
    scale: Float[Array, ""]
    maps: Maps
    held: Shares
    covered: Shares


class Prior(NamedTuple):
    """Where the vertices of x are expected on y, and at what scale."""

    points: Points
    scale: Float[Array, ""]


def _pooled(
    own: Points, weights: Shares, others: Points, their_weights: Shares, owners: Indices
) -> tuple[Points, Shares]:
    """The weighted mean of a vertex's own vector and those that it owns, and the weights' sum."""

    def weighted(vectors: Points, weights: Shares) -> Float[Array, "n 4"]:
        return weights[:, None] * jnp.pad(vectors, ((0, 0), (0, 1)), constant_values=1)

    sums = weighted(own, weights).at[owners].add(weighted(others, their_weights))
    return (sums[:, :3] + 1e-15 * own) / (sums[:, 3:] + 1e-15), sums[:, 3]


def _mostly_normal(offsets: Points, normals: Points) -> Points:
    across = dot(offsets, normals)[:, None] * normals
    return across + _SLIDING_PULL * (offsets - across)


def _overlap(x: Surface, y: Surface, first: Maps, pinned: Array) -> tuple[Shares, Shares, Array]:
    """The trust in each direction of the map, and the scale at which the trusted areas agree."""

    def estimate(_: int, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        ours = jnp.maximum(trust_in(x, y, first, jnp.maximum(1, 1 / state[2])), pinned)
        theirs = trust_in(y, x, first.swapped(), jnp.maximum(1, state[2]))
        return (
            ours,
            theirs,
            jnp.sqrt((jnp.vdot(y.mass, theirs) + 1e-6) / (jnp.vdot(x.mass, ours) + 1e-6)),
        )

    start = vary_alike((x.mass, y.mass, jnp.ones((), x.mass.dtype), first))[:3]
    ours, theirs, scale = jax.lax.fori_loop(0, 2, estimate, start)
    astray = torn_off(x, rows(y.vertices, first.forward), ours, scale) & ~pinned
    their_astray = torn_off(y, rows(x.vertices, first.backward), theirs, 1 / scale)
    return ours * ~astray, theirs * ~their_astray, scale


def _untorn(x: Surface, goals: Points, support: Shares, scale: Array) -> Springs:
    """The links that the first map leaves whole. It tears those between parts that just touch."""
    ends = rows(support, x.edges.source) * rows(support, x.edges.target)
    before, after = scale * edge_lengths(x.vertices, x.edges), edge_lengths(goals, x.edges)
    excess = jnp.maximum(after - 2 * before, 0) / (_TEAR * jnp.maximum(1, scale))
    return Springs.on(x.edges, 1 / jnp.square(1 + ends * excess**2))


def _spread_turns(
    x: Surface, springs: Springs, points: Points, known: Shares, smoothing: float
) -> Float[Array, "n 3 3"]:
    """The turns where `points` are `known`, smoothed and spread to the rest, as covariances.

    One solve then carries an unseen limb along rigidly, where rounds would take hundreds.
    """
    ends = rows(known, x.edges.source) * rows(known, x.edges.target)
    local = covariances(x.vertices, points, x.edges, springs.weights * ends[:, None]).reshape(-1, 9)
    local /= jnp.sqrt(jnp.sum(local**2) / (jnp.sum(known) + 1e-9) + 1e-30)
    return springs.solve(local, smoothing, known[:, None] ** 2 + 1e-5, _LONG_SWEEPS).reshape(
        -1, 3, 3
    )


def _strained(
    x: Surface, springs: Springs, before: Float[Array, " e"], points: Points, scale: Array
) -> tuple[Springs, Array]:
    """The springs as they yield to the strain of `points`, and its mean."""
    strain = (edge_lengths(points, x.edges) / scale - before) / (before + 0.002)
    yielding = springs.weights[:, 0] * jax.lax.rsqrt(1 + (strain / _YIELD) ** 2)
    return Springs.on(x.edges, yielding), jnp.mean(jnp.abs(strain), where=x.edges.mask)


def bend(
    x: Surface,
    y: Surface,
    first: Maps,
    pinned: Bool[Array, " n"] | bool = False,
    prior: Prior | None = None,
) -> Bent:
    """Fit x to y. A `pinned` vertex is held at its place in the first map.

    With a `prior`, as from the last frame of a take, fewer rounds do, and the scale is known.
    """
    first = Maps(*(indices.astype(jnp.int32) for indices in first))
    pinned = jnp.broadcast_to(pinned, x.mask.shape)
    trust, their_trust, scale = _overlap(x, y, first, pinned)
    scale, rounds = (scale, _MATCHING) if prior is None else (prior.scale, _FOLLOWING)
    unit, areas, their_areas = jnp.maximum(1, scale), x.mass + 1e-12, y.mass / scale**2
    mapped = rows(y.vertices, first.forward)
    goals, support = _pooled(
        mapped, areas * trust, y.vertices, their_areas * their_trust, first.backward
    )
    goals, support = (
        jnp.where(pinned[:, None], mapped, goals),
        jnp.minimum(support / areas, 1) * x.mask,
    )
    if prior is not None:
        goals += (prior.points - goals) * (_PRIOR_PULL / (_PRIOR_PULL + support))[:, None]
        support = jnp.maximum(support, _PRIOR_PULL * x.mask)
    springs = _untorn(x, goals, support, scale)
    turns = _spread_turns(x, springs, goals, support, _MAP_SMOOTHING)
    squares = jnp.trace(
        covariances(x.vertices, x.vertices, x.edges, springs.weights), axis1=1, axis2=2
    )
    rest_lengths = edge_lengths(x.vertices, x.edges)
    density = PULL_VERTICES * areas * jnp.minimum(1, scale**2) + 1e-3
    rims = jnp.maximum(jnp.vdot(x.mass, x.rim), jnp.vdot(y.mass, y.rim)) / _LONG_RIM

    # An open sheet's outside is whichever side its file chose. Cofactors carry normals.
    cofactors = jnp.cross(turns[..., [1, 2, 0]], turns[..., [2, 0, 1]], axis=1)
    facing = support * dot(
        unit_vectors(transform(cofactors, x.normals)), rows(y.normals, first.forward)
    )
    their_normals = jnp.where(facing.sum() < 0, -y.normals, y.normals)
    # A cloud's signs are a guess, which the map bears out or not.
    signed = (x.outward & y.outward) | (
        jnp.abs(facing.sum()) > _SIGNS_AGREE * jnp.abs(facing).sum()
    )
    target = Placed(y.vertices, their_normals, y.rim, jnp.sqrt(y.mass + 1e-12), their_trust)
    there = embedded(target, signed, unit)

    def rematched(
        source: Placed, maps: Maps, search: Array
    ) -> tuple[Maps, Shares, Shares, Points, Shares]:
        """The new maps, each side's hold, and the mean way to the target with its weight."""
        here = embedded(source, signed, unit)
        maps = Maps(
            nearer(maps.forward, here, there, y, search),
            nearer(maps.backward, there, here, x, search),
        )
        out, held = hold(source, target, maps, signed, unit)
        back, covered = hold(target, source, maps.swapped(), signed, unit)
        held, covered = held * x.mask, covered * y.mask
        out, back = (
            _mostly_normal(out, rows(their_normals, maps.forward)),
            _mostly_normal(-back, their_normals),
        )
        return (
            maps,
            held,
            covered,
            *_pooled(out, areas * held, back, their_areas * covered, maps.backward),
        )

    def carried(points: Points, products: Array, held: Shares) -> Array:
        seen = springs.blur(held[:, None], _HEM)[..., None] > 0.8
        spread = _spread_turns(x, springs, points, held * seen[:, 0, 0], _FIT_SMOOTHING)
        return jnp.where(seen, products, spread + 1e-6 * products)

    # One body serves both kinds of round, since each copy of it takes seconds to compile.
    def advance(index: Array, state: tuple[Bent, Points, Shares]) -> tuple[Bent, Points, Shares]:
        last, earlier, belief = state
        since, opening = index - _SETTLING, index == 0
        matching = since >= 0
        points = last.points + _MOMENTUM * (since > 0) * (since != _SEARCH_EVERY + 1) * (
            last.points - earlier
        )
        products = jnp.where(
            opening, turns, covariances(x.vertices, points, x.edges, springs.weights)
        )
        # Once on the way, the unseen parts catch up with the turns of the seen ones.
        carrying = since == _SEARCH_EVERY
        rotations = nearest_rotation(
            jax.lax.cond(carrying, carried, lambda *_: products, points, products, last.held)
        )
        grown = jnp.vdot(last.held, jnp.sum(rotations * products, axis=(1, 2))) + 1e-12
        scale = jnp.where(opening, last.scale, grown / (jnp.vdot(last.held, squares) + 1e-12))
        scale = jnp.clip(scale, 1 / _MOST_SCALE, _MOST_SCALE) if prior is None else prior.scale
        yielding, strain = _strained(x, springs, rest_lengths, points, scale)
        links = jax.tree.map(partial(jnp.where, matching), yielding[1:], springs[1:])
        stiffness = _FIRST_STIFFNESS * (_LAST_STIFFNESS / _FIRST_STIFFNESS) ** (
            jnp.maximum(since, 0) / (rounds - 1)
        )

        source = Placed(
            points, transform(rotations, x.normals), x.rim, scale * jnp.sqrt(areas), trust
        )
        maps, held, covered, offsets, weight = rematched(
            source, last.maps, matching & (since % _SEARCH_EVERY == 0)
        )
        near_pull = (matching * density * jnp.minimum(weight / areas, 1))[:, None]
        belief = jnp.where(since > 0, belief, within(goals - points, _MAP_REACH * unit))
        need = jnp.clip(
            _MOST_MAP_PULL * ((strain / _HEAVY_STRAIN) ** 2 + rims), _LEAST_MAP_PULL, _MOST_MAP_PULL
        )
        map_pull = support * jnp.where(matching, need * belief, 0.05 + belief)
        map_pull = (density * jnp.where(pinned, _LANDMARK_PULL, map_pull))[:, None]

        bending = arap_gradient(scale * x.vertices, points, rotations, x.edges, links[0])
        forces = near_pull * offsets + map_pull * (goals - points) - stiffness * bending
        # A little inertia keeps what nothing holds from swinging under the momentum.
        pull = _FRICTION * near_pull + map_pull + jnp.where(matching & ~carrying, 1e-3, 1e-6)
        across = jnp.sqrt((1 - _FRICTION) * near_pull) * rows(their_normals, maps.forward)
        sweeps = jnp.where(opening | carrying, 2 * _LONG_SWEEPS, _SWEEPS * (2 - matching))
        points += Springs(x.edges, *links).solve(forces, 2 * stiffness, pull, sweeps, across)
        return (
            Bent(points, rotations, scale, maps, jnp.where(matching, held, support), covered),
            last.points,
            belief,
        )

    start = vary_alike((Bent(goals, turns, scale, first, support, their_trust), goals, support))
    return jax.lax.fori_loop(0, _SETTLING + rounds, advance, start)[0]


def landings(x: Surface, y: Surface, bent: Bent) -> tuple[Points, Points]:
    """Where each vertex of x lies on y, and each of y on x: between vertices, in tangent planes."""

    def beside(shape: Surface, vertices: Indices, offsets: Points) -> Points:
        normals, reach = rows(shape.normals, vertices), jnp.sqrt(rows(shape.mass, vertices))
        offsets -= dot(offsets, normals)[:, None] * normals
        shrink = jnp.minimum(1, reach * jax.lax.rsqrt(dot(offsets, offsets) + 1e-20))
        return rows(shape.vertices, vertices) + shrink[:, None] * offsets

    forward, backward = bent.maps
    back = transform(rows(bent.rotations, backward).mT, y.vertices - rows(bent.points, backward))
    return beside(y, forward, bent.points - rows(y.vertices, forward)), beside(
        x, backward, back / bent.scale
    )
