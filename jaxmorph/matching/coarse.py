"""The first map of an encoder that sees coordinates, as the paper's does, from coarse copies."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from jaxmorph.geometry.closest import closest_points
from jaxmorph.geometry.working import WorkingCopy, coarse_copy
from jaxmorph.matching.heading import if_needed, turn_onto
from jaxmorph.matching.pair import FirstMap, Map, Pair
from jaxmorph.models.functions import correspond, soft_goals
from jaxmorph.models.model import MatchModel
from jaxmorph.models.surface import Surface
from jaxmorph.preparation.surfaces import coarse_surface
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
    source: WorkingCopy,
    target: WorkingCopy,
) -> Map:
    """The working-size map that the coarse soft map implies."""
    ours, _ = coarse_copy(source.capped, model.config.vertices)
    _, on_target = coarse_copy(target.capped, model.config.vertices)
    goals = np.asarray(_soft_goals(model, x, y))[: len(ours.vertices)] @ turn
    near = on_target.nearest[np.asarray(correspond(model, x, y).source_to_target)]
    lifted, closed = ours.lifting @ goals, target.capped
    found = closest_points(lifted, near[ours.ties.nearest], closed.vertices, closed.faces).nearest
    # What lands on a cap goes to the rim.
    on_cap = found >= len(target.vertices)
    found[on_cap] = KDTree(target.vertices).query(lifted[on_cap])[1]
    return found[: len(source.vertices)]


def coarse_map(pair: Pair, method: str, model: MatchModel) -> FirstMap:
    """Turn both shapes to the training heading, match coarse copies, and lift the maps."""
    relative = if_needed(turn_onto(pair.target, pair.source)).astype(np.float32)
    source, target = pair.copies
    with stage("Matching (compiled on first use)"):
        x, y = jax.device_put([coarse_surface(side, model.config) for side in (source, target)])
        turn = _best_heading(model, x, y.turned(jnp.asarray(relative)), relative.T)
        x, y = x.turned(jnp.asarray(turn)), y.turned(jnp.asarray(turn @ relative))
        forward = _lift(model, x, y, turn @ relative, source, target)
        backward = _lift(model, y, x, turn, target, source)
    return FirstMap(method, forward, backward, heading=turn)
