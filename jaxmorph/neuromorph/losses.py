"""Unsupervised losses for one pair. Each returns (total, named terms)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxmorph.neuromorph.functions import soft_goals
from jaxmorph.neuromorph.model import MatchModel, displace, features
from jaxmorph.neuromorph.surface import Surface
from jaxmorph.ops.arap import arap_energy
from jaxmorph.ops.batching import map_stacked
from jaxmorph.ops.correspondence import (
    blend,
    geodesic_loss,
    pull,
    registration_loss,
    similarities,
    soft_correspondence,
)
from jaxmorph.ops.linalg import matmul
from jaxmorph.ops.segments import segment_sum, spokes
from jaxmorph.ops.spectral import fit_functional_map, resolvent_penalty

Terms = dict[str, Float[Array, ""]]
Loss = tuple[Float[Array, ""], Terms]

# The paper's weights are for area 0.44, and each of its terms is a squared length.
_AREA = 0.44
_REGISTRATION_WEIGHT = 201 * _AREA
_GEODESIC_WEIGHT = 50 * _AREA
# The energy is the same in both time directions, and the paper's sum has no factor ½.
_ARAP_WEIGHT = 4 * _AREA
_RESOLVENT_WEIGHT = 100


def _total(terms: Terms) -> Loss:
    return sum(terms.values(), jnp.zeros(())), terms


def _path(
    model: MatchModel, x: Surface, goals: Float[Array, "n 3"], times: Float[Array, " steps"]
) -> tuple[Float[Array, "n 3"], Terms]:
    """The frame at the last of the rising `times`, which is 1, and the terms on the way."""
    frames = map_stacked(lambda t: displace(model, x, goals, t), times)
    earlier = jnp.concatenate([x.vertices[None], frames[:-1]])
    energies = jax.vmap(arap_energy, (0, 0, None))(earlier, frames, x.edges)
    # Each step over its duration, so that steady motion is best for uneven steps too.
    arap = jnp.mean(energies / jnp.diff(times, prepend=0))
    registration = _REGISTRATION_WEIGHT * registration_loss(frames[-1], goals, x.mask)
    return frames[-1], {"registration": registration, "arap": _ARAP_WEIGHT * arap}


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
    scores = similarities(features(model, x), features(model, y), model.config.sharpness)
    return _total(_distortion(soft_correspondence(scores, y.mask), x, y))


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
    scores = similarities(features(model, x), features(model, y), model.config.sharpness)
    soft = soft_correspondence(scores, y.mask)
    end, terms = _path(model, x, blend(soft, y.vertices), jnp.linspace(0, 1, time_steps + 1)[1:])
    pulled_back = blend(soft_correspondence(scores, x.mask, axis=0), end, axis=0)
    terms["registration"] += _REGISTRATION_WEIGHT * registration_loss(
        pulled_back, y.vertices, y.mask
    )
    if geodesic:
        terms |= _distortion(soft, x, y)
    return _total(terms)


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
    return _total(_path(model, x, goals, steps / time_steps)[1])


def _dirichlet(points: Float[Array, "n 3"], x: Surface) -> Float[Array, ""]:
    squares = segment_sum(lambda part: spokes(points, x.edges, part) ** 2, x.edges)
    # Equilateral triangles have cotangent weight 1/√3, and each edge is listed twice.
    return jnp.sum(squares) / (2 * 3**0.5)


def spectral_loss(
    model: MatchModel,
    x: Surface,
    y: Surface,
    key: PRNGKeyArray | None = None,
    *,
    map_size: int = 120,
    smoothness: float = 0.0,
) -> Loss:
    """Both ways: |C_xy C_yx − I|² + |CᵀC − I|² + |C − the map that Π induces|².

    `smoothness` weighs the Dirichlet energy of the mapped coordinates, for unlike shapes.
    """
    fx, fy = features(model, x), features(model, y)
    scores = similarities(fx, fy, model.config.sharpness)
    k = min(map_size, len(x.require_spectrum().values))
    cx, cy = (matmul(s.require_spectrum().dual[:, :k].T, f) for s, f in ((x, fx), (y, fy)))
    identity, maps = jnp.eye(k), []
    terms = dict.fromkeys(("orthogonal", "agreement", "dirichlet"), jnp.zeros(()))
    for a, b, ca, cb, axis in ((x, y, cx, cy, 1), (y, x, cy, cx, 0)):
        here, there = a.require_spectrum(), b.require_spectrum()
        penalty = _RESOLVENT_WEIGHT * resolvent_penalty(there.values[:k], here.values[:k])
        fitted = fit_functional_map(cb, ca, penalty)
        functions = jnp.concatenate([there.vectors[:, :k], b.vertices], axis=1)
        pulled = pull(soft_correspondence(scores, b.mask, axis), functions, axis)
        terms["orthogonal"] += jnp.sum((matmul(fitted.T, fitted) - identity) ** 2)
        terms["agreement"] += jnp.sum((fitted - matmul(here.dual[:, :k].T, pulled[:, :k])) ** 2)
        if smoothness:
            terms["dirichlet"] += smoothness * _dirichlet(pulled[:, k:], a)
        maps.append(fitted)
    terms["bijective"] = jnp.sum((matmul(maps[0], maps[1]) - identity) ** 2) + jnp.sum(
        (matmul(maps[1], maps[0]) - identity) ** 2
    )
    return _total(terms)
