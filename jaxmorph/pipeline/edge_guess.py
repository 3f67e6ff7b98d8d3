"""The paper's encoder's map between two working copies, before refinement."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.spatial.transform import Rotation

from jaxmorph.geometry.closest import closest_points
from jaxmorph.geometry.working import CoarseCopy, Proxy, coarse_copy
from jaxmorph.neuromorph.functions import correspond, soft_goals
from jaxmorph.neuromorph.model import MatchModel
from jaxmorph.neuromorph.surface import Surface
from jaxmorph.pipeline.guess import Guess, Map, round_trip
from jaxmorph.pipeline.heading import if_needed, turn_onto
from jaxmorph.pipeline.surfaces import coarse_surface
from jaxmorph.progress import stage

# A mean squared change of distance, in units of area, that only a good map reaches.
_LOW_DISTORTION = 0.006

_soft_goals = jax.jit(soft_goals)


@jax.jit
def _distortion(model: MatchModel, x: Surface, y: Surface, turn: Float[Array, "3 3"]) -> Array:
    """The geodesic distortion of the hard map when both shapes are turned."""
    to = correspond(model, x.turned(turn), y.turned(turn)).source_to_target
    gaps = y.require_geodesics()[to][:, to] - x.require_geodesics()
    return jnp.sum(x.mass[:, None] * x.mass * gaps * gaps)


def _best_heading(
    model: MatchModel, x: Surface, y: Surface, target_as_given: Float[np.ndarray, "3 3"]
) -> Float[np.ndarray, "3 3"]:
    """The turn that brings an agreeing pair nearest to the heading seen in training.

    One of the two usually lies that way already. Failing that, quarter turns are tried.
    """
    as_given = np.stack([np.eye(3), target_as_given])
    for turns in (as_given, np.concatenate([as_given, Rotation.create_group("O").as_matrix()])):
        turns = turns.astype(np.float32)
        distortions = np.array([_distortion(model, x, y, turn) for turn in turns])
        if distortions.min() < _LOW_DISTORTION:
            break
    # Leave the pair as it lies unless a turn is clearly better.
    distortions[:2] *= 0.7
    return turns[np.argmin(distortions)]


def _lift(
    model: MatchModel,
    x: Surface,
    y: Surface,
    turn: np.ndarray,
    ours: CoarseCopy,
    theirs: CoarseCopy,
    target: Proxy,
) -> Map:
    """The working-size map that the coarse soft map implies."""
    count = len(ours.vertices)
    goals = np.asarray(_soft_goals(model, x, y))[:count] @ turn
    near = theirs.samples.corners(target.faces)[
        np.asarray(correspond(model, x, y).source_to_target)
    ]
    found = closest_points(
        ours.lifting @ goals, near[ours.ties.corners(ours.faces)], target.vertices, target.faces
    )
    return found.corners(target.faces)


def edge_guess(model: MatchModel, source: Proxy, target: Proxy) -> Guess:
    """Turn both shapes to the training heading, match coarse copies, and lift the maps."""
    relative = if_needed(turn_onto(target, source)).astype(np.float32)
    with stage("Matching (compiled on first use)"):
        ours, theirs = (coarse_copy(side, model.config.vertices) for side in (source, target))
        x, y = jax.device_put([coarse_surface(side, model.config) for side in (source, target)])
        turn = _best_heading(model, x, y.turned(jnp.asarray(relative)), relative.T)
        x, y = x.turned(jnp.asarray(turn)), y.turned(jnp.asarray(turn @ relative))
        forward = _lift(model, x, y, turn @ relative, ours, theirs, target)
        backward = _lift(model, y, x, turn, theirs, ours, source)
    return Guess(forward, backward, float(round_trip(source, forward, backward) @ source.areas))
