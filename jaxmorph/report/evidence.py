"""The signs that a fit leaves at each vertex, and the confidence that they give."""

import math
from typing import NamedTuple

from jaxtyping import Array, Bool, Float

from jaxmorph.models.programs import storable

Shares = Float[Array, " n"]
_HELD = 0.4
# Of all the signs, the two of dissent ranked the errors on damaged training shapes best.
_DOUBTFUL = 0.08


@storable
class Evidence(NamedTuple):
    """For each vertex of one shape, signs that its match is wrong. Lengths are in √area.

    `held` is near 1 if it has a partner. `drift` is the distance between the first map and the
    fitted one, and `dissent` that between the two fits. `gap` and `tilt` are what its own fit
    leaves, in position and in normal, and `strain` is the relative change of its edges.
    `dissent_around` is a mean over the surface nearby.
    """

    held: Shares
    drift: Shares
    dissent: Shares
    gap: Shares
    tilt: Shares
    strain: Shares
    dissent_around: Shares

    @property
    def matched(self) -> Bool[Array, " n"]:
        return self.held > _HELD

    @property
    def confidence(self) -> Shares:
        return self.held * math.e ** (-(self.dissent + self.dissent_around) / _DOUBTFUL)
