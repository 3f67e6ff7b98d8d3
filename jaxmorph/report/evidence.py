"""The signs that a fit leaves at each vertex, and the confidence that they give."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

Shares = Float[Array, " n"]
_HELD = 0.4


class Evidence(NamedTuple):
    """For each vertex of one shape, signs that its match is wrong. Lengths are in √area.

    `held` is near 1 if it has a partner. `drift` is the distance between the first map and the
    fitted one, and `dissent` that between the two fits. `gap` and `tilt` are what its own fit
    leaves, in position and in normal, and `strain` is the relative change of its edges.
    """

    held: Shares
    drift: Shares
    dissent: Shares
    gap: Shares
    tilt: Shares
    strain: Shares

    @property
    def matched(self) -> Bool[Array, " n"]:
        return self.held > _HELD

    @property
    def confidence(self) -> Shares:
        return self.held * jnp.exp(-(self.drift + self.dissent) / 0.1)
