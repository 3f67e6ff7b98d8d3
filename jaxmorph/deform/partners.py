"""Which vertex of one surface is the partner of a vertex of the other, and whether it has one.

Lengths are in units of the more complete shape's √area. The settings were chosen on the sets
that `eval/damaged_sets.py` makes from training shapes.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxmorph.deform.graph import Springs
from jaxmorph.models.programs import storable
from jaxmorph.models.surface import Surface
from jaxmorph.ops.arap import Points
from jaxmorph.ops.batching import vary_alike
from jaxmorph.ops.edges import SLOTS
from jaxmorph.ops.nearest import nearest_indices
from jaxmorph.ops.segments import edge_lengths, rows, segment_max, segment_sum

Indices = Int[Array, " n"]
Shares = Float[Array, " n"]
Embedded = Float[Array, "9 n"]

# Opposite normals count as twice this distance.
_NORMAL_LENGTH = 0.03
# Round trips at which a first map is trusted by a quarter: anywhere, and through a rim.
_TRIP, _RIM_TRIP = 0.06, 0.03
# The same for nearest points, and how far past a rim a vertex may lie, in spacings of the vertices.
_NEAR_TRIP, _RIM_SLACK = 0.02, 0.8
# A map tears a link whose ends it sends this far apart. It has torn a piece off if that has less
# area than this, at least so many torn links, and less trust than this.
_JUMP, _SMALL_PIECE, _LEAST_TEARS, _CONTESTED = 0.1, 0.05, 4, 0.65
_LABELLING_ROUNDS = 24
# At a larger scale the other shape is a part, and the map is bound to tear what that lacks.
_ONTO_A_PART = 1.1
# A search of the whole shape looks at one vertex in so many, and steps on from there.
STRIDE = 6


@storable
class Maps(NamedTuple):
    """A vertex of the other shape for each of x, and for each of y."""

    forward: Indices
    backward: Indices

    def swapped(self) -> "Maps":
        return Maps(self.backward, self.forward)


class Placed(NamedTuple):
    """A surface where it lies now. `trust` is that in its first map."""

    points: Points
    normals: Points
    rim: Bool[Array, " n"]
    spacing: Shares
    trust: Shares


def dot(a: Points, b: Points) -> Shares:
    x, y, z = (a * b).T
    return x + y + z


def within(gaps: Points, length: Array) -> Shares:
    """Geman and McClure's weight: 1 for no gap, and a quarter at `length`."""
    return 1 / jnp.square(1 + dot(gaps, gaps) / length**2)


def round_trips(points: Points, maps: Maps) -> Points:
    return rows(points, rows(maps.backward, maps.forward)) - points


def trust_in(x: Surface, y: Surface, maps: Maps, unit: Array) -> Shares:
    """Near 1 where a vertex of x comes back to itself. What y lacks goes to its rim, and cannot."""
    near_rim = Springs.plain(y.edges).blur(y.rim[:, None].astype(x.mass.dtype), 2)[:, 0] > 0
    length = jnp.where(rows(near_rim, maps.forward), _RIM_TRIP, _TRIP) * unit
    return x.mask * within(round_trips(x.vertices, maps), length)


def torn_off(x: Surface, mapped: Points, trust: Shares, scale: Array) -> Bool[Array, " n"]:
    """Small pieces that the map sends away from all around them, as a foot to the knee it touches.

    A hand that is fused to a hip tears too, but stays joined through its arm. A separate piece of
    a scan is joined only from rim to rim, and has nothing to be torn from.
    """
    edges = x.edges
    torn = (edge_lengths(mapped, edges) > _JUMP * jnp.maximum(1, scale)) & edges.mask
    heads = jnp.where(torn, edges.source, edges.target)

    def spread(_: int, labels: Indices) -> Indices:
        highest = segment_max(rows(labels, heads)[:, None].astype(jnp.float32), edges)[:, 0]
        return rows(labels, jnp.maximum(labels, highest.astype(labels.dtype)))

    start = vary_alike((jnp.arange(len(mapped)), heads))[0]
    piece = jax.lax.fori_loop(0, _LABELLING_ROUNDS, spread, start)
    inland = torn & ~(rows(x.rim, edges.source) & rows(x.rim, edges.target))
    measures = jnp.column_stack(
        [x.mass, x.mass * trust, segment_sum(inland[:, None].astype(x.mass.dtype), edges)]
    )
    areas, trusted, tears = rows(jnp.zeros_like(measures).at[piece].add(measures), piece).T
    return (
        (areas < _SMALL_PIECE * jnp.clip(scale**-2, 1, 3))
        & (tears >= _LEAST_TEARS)
        & (trusted < _CONTESTED * areas)
        & (scale < _ONTO_A_PART)
    )


def embedded(shape: Placed, signed: Array, unit: Array) -> Embedded:
    """Position and normal. Products of a normal's coordinates stand in for one without a sign."""
    n = shape.normals.T
    unsigned = jnp.concatenate([n * n / 2**0.5, n * jnp.roll(n, 1, axis=0)])
    facing = jnp.where(signed, jnp.concatenate([n, 0 * n]), unsigned)
    return jnp.concatenate([shape.points.T, _NORMAL_LENGTH * unit * facing])


def nearer(
    matches: Indices, queries: Embedded, points: Embedded, graph: Surface, search: Array
) -> Indices:
    """A step along the graph towards each query. Steps can get stuck, which a `search` mends."""
    rings = graph.edges.target[: SLOTS * len(graph.mask)].reshape(SLOTS, -1).T

    def anywhere() -> Indices:
        found = nearest_indices(queries.T, points.T[::STRIDE], graph.mask[::STRIDE])
        return (STRIDE * found).astype(matches.dtype) + 0 * matches

    leaps = jax.lax.cond(search, anywhere, lambda: matches)

    def step(_: int, at: Indices) -> Indices:
        candidates = jnp.concatenate([at[None], leaps[None], rows(rings, at).T])
        first, *rest = (
            (q - rows(p, candidates)) ** 2 for q, p in zip(queries, points, strict=True)
        )
        squared = sum(rest, first)
        best, least = at, squared[0]
        for candidate, distance in zip(candidates[1:], squared[1:], strict=True):
            best, least = jnp.where(distance < least, candidate, best), jnp.minimum(distance, least)
        return best

    return jax.lax.fori_loop(0, 1 + 2 * search, step, matches)


def hold(
    ours: Placed, theirs: Placed, maps: Maps, signed: Array, unit: Array
) -> tuple[Points, Shares]:
    """The way from each of our vertices to its nearest, and how far that counts as its partner.

    A vertex that the other shape lacks lies past a rim, or is not its nearest's nearest.
    """
    partners = Placed(*(rows(field, maps.forward) for field in theirs))
    offsets, facing = partners.points - ours.points, partners.normals
    agreement = jnp.where(signed, jnp.clip(2 * dot(ours.normals, facing) + 0.5, 0, 1), 1)
    mutual = within(round_trips(ours.points, maps), _NEAR_TRIP * unit)
    along = offsets - dot(offsets, facing)[:, None] * facing
    at_rim = jnp.maximum(
        mutual * within(along, _RIM_SLACK * partners.spacing), ours.trust * ours.rim
    )
    return offsets, agreement * jnp.where(partners.rim, at_rim, jnp.maximum(mutual, ours.trust))
