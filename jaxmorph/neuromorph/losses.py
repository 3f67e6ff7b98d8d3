"""Unsupervised losses for one pair. Each returns (total, named terms)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxmorph.neuromorph.functions import pair_features, soft_goals
from jaxmorph.neuromorph.model import MatchModel, displace, features
from jaxmorph.neuromorph.surface import Surface
from jaxmorph.ops.arap import arap_energy
from jaxmorph.ops.batching import map_stacked
from jaxmorph.ops.correspondence import (
    geodesic_loss,
    registration_loss,
    similarities,
    soft_correspondence,
)
from jaxmorph.ops.linalg import matmul
from jaxmorph.ops.segments import edge_vectors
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
    model: MatchModel, x: Surface, goals: Float[Array, "n 3"], time_steps: int
) -> tuple[Float[Array, "n 3"], Terms]:
    """The last of `time_steps` frames, and the terms on the path to it."""
    times = jnp.arange(1, time_steps + 1) / time_steps
    frames = map_stacked(lambda t: displace(model, x, goals, t), times)
    earlier = jnp.concatenate([x.vertices[None], frames[:-1]])
    arap = jnp.sum(jax.vmap(arap_energy, (0, 0, None))(earlier, frames, x.edges))
    registration = _REGISTRATION_WEIGHT * registration_loss(frames[-1], goals, x.mask)
    return frames[-1], {"registration": registration, "arap": _ARAP_WEIGHT * arap}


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
    scores = similarities(*pair_features(model, x, y), model.config.sharpness)
    soft = soft_correspondence(scores, y.mask)
    end, terms = _path(model, x, matmul(soft, y.vertices), time_steps)
    pulled_back = matmul(end.T, soft_correspondence(scores, x.mask, axis=0)).T
    terms["registration"] += _REGISTRATION_WEIGHT * registration_loss(
        pulled_back, y.vertices, y.mask
    )
    if geodesic:
        distortion = geodesic_loss(soft, x.require_geodesics(), y.require_geodesics(), x.mask)
        terms["geodesic"] = _GEODESIC_WEIGHT * distortion
    return _total(terms)


def interpolator_loss(
    model: MatchModel,
    x: Surface,
    y: Surface,
    key: PRNGKeyArray | None = None,
    *,
    time_steps: int = 2,
) -> Loss:
    """Registration and ARAP on the encoder's Π, which is held fixed."""
    goals = soft_goals(jax.lax.stop_gradient(model), x, y)
    return _total(_path(model, x, goals, time_steps)[1])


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
    for a, b, ca, cb, rows in ((x, y, cx, cy, scores), (y, x, cy, cx, scores.T)):
        here, there = a.require_spectrum(), b.require_spectrum()
        penalty = _RESOLVENT_WEIGHT * resolvent_penalty(there.values[:k], here.values[:k])
        fitted = fit_functional_map(cb, ca, penalty)
        functions = jnp.concatenate([there.vectors[:, :k], b.vertices], axis=1)
        pulled = matmul(soft_correspondence(rows, b.mask), functions)
        terms["orthogonal"] += jnp.sum((matmul(fitted.T, fitted) - identity) ** 2)
        terms["agreement"] += jnp.sum((fitted - matmul(here.dual[:, :k].T, pulled[:, :k])) ** 2)
        if smoothness:
            # Equilateral triangles have cotangent weight 1/√3, and each edge is listed twice.
            dirichlet = jnp.sum(edge_vectors(pulled[:, k:], a.edges) ** 2) / (2 * 3**0.5)
            terms["dirichlet"] += smoothness * dirichlet
        maps.append(fitted)
    terms["bijective"] = jnp.sum((matmul(maps[0], maps[1]) - identity) ** 2) + jnp.sum(
        (matmul(maps[1], maps[0]) - identity) ** 2
    )
    return _total(terms)
