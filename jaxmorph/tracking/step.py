"""One frame of a take: a first map from descriptors and the last pose, then the fit. One program.

The settings were chosen on generated takes. Lengths are in the template's √area.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxmorph.deform.fit import Prior, bend
from jaxmorph.deform.partners import Maps, dot
from jaxmorph.matching.align import flaws_of
from jaxmorph.models.model import MatchModel, encoder_of
from jaxmorph.models.programs import program, storable
from jaxmorph.models.surface import Surface
from jaxmorph.ops.arap import Points, Rotations
from jaxmorph.ops.linalg import transform
from jaxmorph.ops.nearest import nearest_both_ways
from jaxmorph.ops.segments import rows

# Against a unit descriptor: the length of a step from the expected place, and of a normal.
_PLACE, _NORMAL = 3.5, 0.04
_SAMPLINGS = 1
# A point of the frame this far from the fitted template is not explained by it.
_ASTRAY = 0.025


class Anchor(NamedTuple):
    """The point encoder's descriptors of the template, in one of its families."""

    model: MatchModel
    descriptors: Float[Array, "n c"]
    family: Int[Array, ""]


@storable
class Pose(NamedTuple):
    """`astray` is the share of the frame that the template leaves unexplained."""

    points: Points
    rotations: Rotations
    astray: Float[Array, ""]
    strain: Float[Array, ""]


def _nearest(ours: Array, theirs: Array, x: Surface, y: Surface) -> Maps:
    return Maps(*nearest_both_ways(ours, theirs, x.mask, y.mask))


@program
def follow(
    x: Surface, y: Surface, prior: Prior, rotations: Rotations, anchor: Anchor | None
) -> Pose:
    """Fit the template `x` at rest, so that no error builds up from frame to frame."""
    ours, theirs = prior.points / prior.scale, y.vertices / prior.scale
    # A camera sees one side of a thin part, and a cloud's normals have no sure sign.
    normals = transform(rotations, x.normals)
    closest = _nearest(ours, theirs, x, y).backward
    side = jnp.sign(jnp.vdot(y.mass, dot(rows(normals, closest), y.normals)))
    ours, theirs = (
        jnp.hstack([ours, _NORMAL * normals]),
        jnp.hstack([theirs, _NORMAL * side * y.normals]),
    )
    if anchor is not None:
        encoder: Any = encoder_of(anchor.model.config)
        variables = {"params": anchor.model.params["encoder"]}
        reading = encoder.clone(samplings=_SAMPLINGS).apply(variables, y, method="read")
        ours = jnp.hstack([_PLACE * ours, anchor.descriptors])
        theirs = jnp.hstack([_PLACE * theirs, reading.places(anchor.family)])
    bent = bend(x, y, _nearest(ours, theirs, x, y), prior=prior)
    gaps = y.vertices - rows(bent.points, bent.maps.backward)
    reach = _ASTRAY * prior.scale + jnp.sqrt(rows(x.mass, bent.maps.backward)) * prior.scale / 2
    astray = jnp.vdot(y.mass, dot(gaps, gaps) > reach**2)
    return Pose(bent.points, bent.rotations, astray, jnp.vdot(x.mass, flaws_of(x, y, bent)[2]))
