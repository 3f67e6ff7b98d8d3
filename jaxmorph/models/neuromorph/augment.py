"""Random turns for the networks that see coordinates."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxmorph.models.model import MatchModel
from jaxmorph.models.surface import Surface
from jaxmorph.models.terms import Loss
from jaxmorph.ops.rotations import nearest_rotation


def turn_about(key: PRNGKeyArray, *, axis: int, degrees: float) -> Float[Array, "3 3"]:
    """A turn of at most `degrees` either way about a coordinate axis."""
    angle = jnp.deg2rad(jax.random.uniform(key, minval=-degrees, maxval=degrees))
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    return jnp.roll(jnp.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]]), axis, (0, 1))


def any_turn(key: PRNGKeyArray) -> Float[Array, "3 3"]:
    """A uniformly random rotation."""
    return nearest_rotation(jax.random.normal(key, (3, 3)))


def with_turns(
    loss: Callable[[MatchModel, Surface, Surface, PRNGKeyArray], Loss],
    draw: Callable[[PRNGKeyArray], Float[Array, "3 3"]],
) -> Callable[[MatchModel, Surface, Surface, PRNGKeyArray], Loss]:
    """The loss after both shapes get the same random turn."""

    def turned_loss(model: MatchModel, x: Surface, y: Surface, key: PRNGKeyArray) -> Loss:
        turn_key, loss_key = jax.random.split(key)
        rotation = draw(turn_key)
        return loss(model, x.turned(rotation), y.turned(rotation), loss_key)

    return turned_loss
