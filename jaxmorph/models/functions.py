"""`correspond` and `interpolate`: pure functions of one pair."""

import warnings
from functools import partial

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, ArrayLike, Float, Int

from jaxmorph.models.model import (
    MatchModel,
    displace,
    features,
    has_trained_interpolator,
    traits_of,
)
from jaxmorph.models.surface import Surface, require_surfaces
from jaxmorph.ops.batching import map_stacked
from jaxmorph.ops.correspondence import similarities, soft_correspondence
from jaxmorph.ops.linalg import matmul, transform, unit
from jaxmorph.ops.nearest import map_blocks, nearest_both_ways
from jaxmorph.ops.rotations import rigid_fit
from jaxmorph.ops.spectral import to_functional_map, to_point_map

# Frames × vertices in one pass of the interpolator: enough to fill an accelerator.
_ROWS_AT_ONCE = 1 << 14


@struct.dataclass
class Match:
    """Maps between two surfaces. Rows of padding hold 0.

    `confidence` is the cosine between the features of a source vertex and of its match,
    clipped to [0, 1]. `soft` is Π, whose real rows sum to 1; it is None unless asked for.
    """

    source_to_target: Int[Array, " n"]
    target_to_source: Int[Array, " m"]
    confidence: Float[Array, " n"]
    soft: Float[Array, "n m"] | None = None


def spectral_readout(x: Surface, y: Surface, x_to_y: Int[Array, " n"]) -> Int[Array, " n"]:
    """The map that agrees best with the functional map which `x_to_y` induces."""
    source, target = x.require_spectrum(), y.require_spectrum()
    return to_point_map(source, target, to_functional_map(source, target, x_to_y), y.mask)


@partial(jax.jit, static_argnames=("soft", "readout"))
def correspond(
    model: MatchModel, x: Surface, y: Surface, *, soft: bool = False, readout: bool = True
) -> Match:
    """Match the vertices of `x` and `y`. Only `soft=True` holds an n × m matrix.

    Each vertex goes to the nearest feature. With `readout`, a spectral model then smooths the
    map through its functional map, which suits shapes that differ mainly in pose.
    """
    require_surfaces(x, y)
    fx, fy = unit(features(model, x)), unit(features(model, y))
    forward, backward = nearest_both_ways(fx, fy, x.mask, y.mask)
    if readout and traits_of(model.config).eigenpairs:
        forward, backward = spectral_readout(x, y, forward), spectral_readout(y, x, backward)
    confidence = jnp.clip(jnp.sum(fx * fy[forward], axis=1), 0, 1)
    matrix = None
    if soft:
        scores = similarities(fx, fy, model.config.sharpness)
        matrix = soft_correspondence(scores, y.mask) * x.mask[:, None]
    return Match(forward * x.mask, backward * y.mask, confidence * x.mask, matrix)


def soft_goals(model: MatchModel, x: Surface, y: Surface) -> Float[Array, "n 3"]:
    """Π Y: where each source vertex should end.

    Where the encoder ignores placement, the goals are first laid rigidly over the source.
    """
    fx, fy = features(model, x), features(model, y)
    traits = traits_of(model.config)
    sharpness = model.config.sharpness * traits.goal_sharpening

    def blend(rows: Float[Array, "block c"]) -> Float[Array, "block 3"]:
        return matmul(soft_correspondence(similarities(rows, fy, sharpness), y.mask), y.vertices)

    goals = map_blocks(blend, fx, len(fy))
    if not traits.invariant:
        return goals
    rotation, shift = rigid_fit(goals, x.vertices, x.mass)
    return transform(rotation, goals) + shift


def travel(
    model: MatchModel, x: Surface, goals: Float[Array, "n 3"], times: Float[Array, " frames"]
) -> Float[Array, "frames n 3"]:
    """The interpolator's frames towards given goals, a bounded number at a time."""
    return map_stacked(
        partial(displace, model, x, goals), times, max(1, _ROWS_AT_ONCE // len(goals))
    )


def interpolate(
    model: MatchModel, x: Surface, y: Surface, t: Float[ArrayLike, "*times"]
) -> Float[Array, "*times n 3"]:
    """`x` on its way to the pose of `y`, in the frame of `x.vertices`: t = 0 gives exactly that."""
    require_surfaces(x, y)
    traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(model))
    if not (traced or has_trained_interpolator(model)):
        warnings.warn("this model's interpolator is untrained, so it hardly moves", stacklevel=2)
    return _interpolate(model, x, y, t)


@jax.jit
def _interpolate(model: MatchModel, x: Surface, y: Surface, t: Float[ArrayLike, "*times"]) -> Array:
    times = jnp.asarray(t, jnp.float32)
    frames = travel(model, x, soft_goals(model, x, y), times.ravel())
    return frames.reshape(*times.shape, *x.vertices.shape)
