"""`align`: refine a map by bending each shape onto the other. One pure program."""

from dataclasses import replace
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Int

from jaxmorph.deform.fit import Bent, bend, landings
from jaxmorph.deform.graph import Springs
from jaxmorph.deform.partners import Maps, Shares
from jaxmorph.models.functions import Match
from jaxmorph.models.programs import storable
from jaxmorph.models.surface import Surface, require_surfaces
from jaxmorph.ops.arap import Points, covariances
from jaxmorph.ops.linalg import matmul, transform
from jaxmorph.ops.nearest import nearest_indices
from jaxmorph.ops.segments import edge_lengths, rows, segment_sum
from jaxmorph.report.evidence import Evidence

MIRROR = np.array([-1, 1, 1], np.float32)
# The settings were chosen on the sets that `eval/damaged_sets.py` makes. Lengths are in √area.
_AGREEMENT, _LEAN, _LEAD_BLUR, _DISSENT_BLUR = 0.05, 8.0, 8, 24
# A surface whose normals have less of their variance along some axis bends into its mirror image.
_LEAST_DEPTH = 0.04
_HANDEDNESS_BLUR, _CLEARLY_LEFT = 16, -0.3


@storable
class Side(NamedTuple):
    """One shape's part of an alignment: it `bent` onto the other, and its `places` on that."""

    bent: Bent
    places: Points
    evidence: Evidence


@jax.jit
def reflected(x: Surface, mirrored: Bool[Array, ""] | bool = True) -> Surface:
    """The mirror image, still wound outward."""
    flip = jnp.where(mirrored, MIRROR, 1)
    faces = jnp.where(mirrored, x.faces[:, ::-1], x.faces)
    return replace(x, vertices=x.vertices * flip, normals=x.normals * flip, faces=faces)


@jax.jit
def is_mirrored(x: Surface, y: Surface, maps: Maps) -> Bool[Array, ""]:
    """Whether the map exchanges left and right. Sheets and tubes have neither."""
    mapped = rows(y.vertices, maps.forward)
    returns = jnp.linalg.norm(rows(x.vertices, maps.backward[maps.forward]) - x.vertices, axis=1)
    short = edge_lengths(mapped, x.edges)[:, None] < 2 * _AGREEMENT
    local = covariances(x.vertices, mapped, x.edges, short).reshape(-1, 9)
    local = Springs.plain(x.edges).blur(local * (returns < _AGREEMENT)[:, None], _HANDEDNESS_BLUR)
    a, b, c = jnp.split(local, 3, axis=1)
    volumes = jnp.cbrt(jnp.sum(jnp.cross(a, b) * c, axis=1))

    def has_depth(s: Surface) -> Bool[Array, ""]:
        a, b, c = matmul(s.normals.T * s.mass, s.normals)
        return jnp.vdot(jnp.cross(a, b), c) > _LEAST_DEPTH / 4

    left = jnp.vdot(x.mass, volumes) < _CLEARLY_LEFT * jnp.vdot(x.mass, jnp.abs(volumes))
    return left & has_depth(x) & has_depth(y)


def flaws_of(x: Surface, y: Surface, bent: Bent) -> tuple[Shares, Shares, Shares]:
    """The `gap`, `tilt` and `strain` of `Evidence`."""
    partners, facing = (rows(field, bent.maps.forward) for field in (y.vertices, y.normals))
    gap = jnp.abs(jnp.sum((bent.points - partners) * facing, axis=1)) / jnp.maximum(1, bent.scale)
    tilt = 1 - jnp.abs(jnp.sum(transform(bent.rotations, x.normals) * facing, axis=1))
    before, after = (edge_lengths(p, x.edges) for p in (bent.scale * x.vertices, bent.points))
    sums = segment_sum(jnp.stack([jnp.abs(after - before), before], axis=1), x.edges)
    return gap, tilt, sums[:, 0] / (sums[:, 1] + 1e-12)


@jax.jit
def side_of(x: Surface, y: Surface, first: Maps, bent: Bent, other: Bent) -> Side:
    own, theirs = landings(x, y, bent)[0], landings(y, x, other)[1]
    unit = jnp.maximum(1, bent.scale)

    def length(vectors: Points) -> Shares:
        return jnp.linalg.norm(vectors, axis=1) / unit

    dissent = length(own - theirs)
    plain, flaws = Springs.plain(x.edges), flaws_of(x, y, bent)
    # Lean on the fit that holds and strains less there, and on the more complete shape's, whose
    # links span the holes. Estimates far apart may lie on different limbs, and are not averaged.
    lead = (
        flaws[2] - bent.held - rows(flaws_of(y, x, other)[2], other.maps.backward) + other.covered
    )
    lead = plain.blur(lead[:, None], _LEAD_BLUR)[:, 0] - jnp.log(bent.scale)
    share = jnp.where(dissent < _AGREEMENT, jax.nn.sigmoid(_LEAN * lead), lead > 0)
    places = own + share[:, None] * (theirs - own)

    held = plain.blur(jnp.maximum(bent.held, other.covered)[:, None], 2)[:, 0]
    drift = length(places - rows(y.vertices, first.forward))
    around = plain.blur(dissent[:, None], _DISSENT_BLUR)[:, 0]
    return Side(bent, places, Evidence(held, drift, dissent, *flaws, around))


@struct.dataclass
class Alignment:
    """A refined `Match`. Rows of padding hold 0.

    `matched` marks the vertices of x that have a partner. `places` are their exact spots on y,
    and `bent` is all of x in the pose of y, both in the frame of `y.vertices`.
    """

    source_to_target: Int[Array, " n"]
    target_to_source: Int[Array, " m"]
    confidence: Shares
    matched: Bool[Array, " n"]
    places: Points
    bent: Points
    mirrored: Bool[Array, ""]


@jax.jit
def align(x: Surface, y: Surface, match: Match | Alignment) -> Alignment:
    """Refine a match by bending each shape onto the other. Either may be partial, or a cloud.

    It is a search, so it has no gradients.
    """
    require_surfaces(x, y)
    first = Maps(match.source_to_target, match.target_to_source)
    chex.assert_shape(list(first), [x.mask.shape, y.mask.shape])
    x, y = jax.lax.stop_gradient((x, y))
    mirrored = is_mirrored(x, y, first)
    y = reflected(y, mirrored)
    there, back = bend(x, y, first), bend(y, x, first.swapped())
    ours, theirs = side_of(x, y, first, there, back), side_of(y, x, first.swapped(), back, there)
    flip = jnp.where(mirrored, MIRROR, 1) * x.mask[:, None]
    return Alignment(
        nearest_indices(ours.places, y.vertices, y.mask) * x.mask,
        nearest_indices(theirs.places, x.vertices, x.mask) * y.mask,
        ours.evidence.confidence * x.mask,
        ours.evidence.matched & x.mask,
        ours.places * flip,
        there.points * flip,
        mirrored,
    )
