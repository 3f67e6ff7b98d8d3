"""NeuroMorph's unsupervised losses for one pair. Each returns (total, named terms)."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxmorph.models.functions import soft_goals
from jaxmorph.models.model import MatchModel, displace, features
from jaxmorph.models.surface import Surface
from jaxmorph.models.terms import Loss, Terms, total_of
from jaxmorph.ops.arap import arap_energy
from jaxmorph.ops.batching import map_stacked
from jaxmorph.ops.correspondence import (
    blend,
    geodesic_loss,
    similarities,
    soft_correspondence,
)
from jaxmorph.ops.distances import registration_loss

# The paper's weights are for area 0.44, and each of its terms is a squared length.
_AREA = 0.44
_REGISTRATION_WEIGHT = 201 * _AREA
_GEODESIC_WEIGHT = 50 * _AREA
# The energy is the same in both time directions, and the paper's sum has no factor ½.
_ARAP_WEIGHT = 4 * _AREA
# The standard deviation of a true match, in spacings of the vertices.
_LABEL_WIDTH = 0.5


def _path(
    model: MatchModel, x: Surface, goals: Float[Array, "n 3"], times: Float[Array, " steps"]
) -> tuple[Float[Array, "n 3"], Terms]:
    """The frame at the last of the rising `times`, which is 1, and the terms on the way."""
    model = replace(model, reverse_only=True)
    frames = map_stacked(lambda t: displace(model, x, goals, t), times)
    earlier = jnp.concatenate([x.vertices[None], frames[:-1]])
    energies = jax.vmap(arap_energy, (0, 0, None))(earlier, frames, x.edges)
    # Each step over its duration, so that steady motion is best for uneven steps too.
    arap = jnp.mean(energies / jnp.diff(times, prepend=0))
    registration = _REGISTRATION_WEIGHT * registration_loss(frames[-1], goals, x.mask)
    return frames[-1], {"registration": registration, "arap": _ARAP_WEIGHT * arap}


def _scores(model: MatchModel, x: Surface, y: Surface) -> Float[Array, "n m"]:
    model = replace(model, reverse_only=True)
    return similarities(features(model, x), features(model, y), model.config.sharpness)


def _distortion(soft: Float[Array, "n m"], x: Surface, y: Surface) -> Terms:
    distortion = geodesic_loss(soft, x.require_geodesics(), y.require_geodesics(), x.mask)
    return {"geodesic": _GEODESIC_WEIGHT * distortion}


def distortion_loss(
    model: MatchModel, x: Surface, y: Surface, key: PRNGKeyArray | None = None
) -> Loss:
    """The paper's geodesic term alone, to start on.

    While the interpolator cannot yet move a limb, the other terms reward matching that limb to
    whatever lies near it, and a short run never recovers.
    """
    scores = _scores(model, x, y)
    return total_of(_distortion(soft_correspondence(scores, y.mask), x, y))


def labelled_loss(
    model: MatchModel,
    x: Surface,
    y: Surface,
    x_places: Float[Array, "n c"],
    y_places: Float[Array, "m c"],
) -> Loss:
    """The cross-entropy of Π, both ways, where partners have the same `places`.

    A vertex's partner lies between the other mesh's vertices, so those around it share its label.
    """
    scores = _scores(model, x, y)
    gaps = [(a[:, None] - b) ** 2 for a, b in zip(x_places.T, y_places.T, strict=True)]
    nearness = -sum(gaps[1:], gaps[0]) * len(x_places) / (2 * _LABEL_WIDTH**2)

    def entropy(ours: Surface, theirs: Surface, axis: int) -> Array:
        truth = soft_correspondence(nearness, theirs.mask, axis)
        logs = jax.nn.logsumexp(scores, axis, where=jnp.expand_dims(theirs.mask, 1 - axis))
        return jnp.mean(logs - jnp.sum(truth * scores, axis), where=ours.mask)

    return total_of({"entropy": (entropy(x, y, 1) + entropy(y, x, 0)) / 2})


def neuromorph_loss(
    model: MatchModel,
    x: Surface,
    y: Surface,
    key: PRNGKeyArray | None = None,
    *,
    time_steps: int = 1,
    geodesic: bool = True,
) -> Loss:
    """The paper's loss: registration both ways, ARAP over T steps, and geodesic distortion.

    `key` is unused. It makes this a loss that `train_step` takes as it is.
    """
    scores = _scores(model, x, y)
    soft = soft_correspondence(scores, y.mask)
    end, terms = _path(model, x, blend(soft, y.vertices), jnp.linspace(0, 1, time_steps + 1)[1:])
    pulled_back = blend(soft_correspondence(scores, x.mask, axis=0), end, axis=0)
    terms["registration"] += _REGISTRATION_WEIGHT * registration_loss(
        pulled_back, y.vertices, y.mask
    )
    if geodesic:
        terms |= _distortion(soft, x, y)
    return total_of(terms)


def interpolator_loss(
    model: MatchModel,
    x: Surface,
    y: Surface,
    key: PRNGKeyArray | None = None,
    *,
    time_steps: int = 2,
) -> Loss:
    """Registration and ARAP on the encoder's Π, which is held fixed.

    With a `key`, the frames in between come at random times, so that few steps teach every t.
    """
    steps = jnp.arange(1.0, time_steps + 1)
    if key is not None:
        steps = steps.at[:-1].add(
            jax.random.uniform(key, (time_steps - 1,), minval=-0.4, maxval=0.4)
        )
    goals = soft_goals(jax.lax.stop_gradient(model), x, y)
    return total_of(_path(model, x, goals, steps / time_steps)[1])
