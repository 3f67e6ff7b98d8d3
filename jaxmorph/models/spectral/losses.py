"""The spectral encoder's unsupervised loss for one pair, after Cao et al. 2023."""

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxmorph.models.model import MatchModel, features
from jaxmorph.models.surface import Surface
from jaxmorph.models.terms import Loss, total_of
from jaxmorph.ops.correspondence import pull, similarities, soft_correspondence
from jaxmorph.ops.linalg import matmul
from jaxmorph.ops.segments import segment_sum, spokes
from jaxmorph.ops.spectral import (
    bijectivity_loss,
    fit_functional_map,
    orthogonality_loss,
    resolvent_penalty,
)

_RESOLVENT_WEIGHT = 100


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
    maps = []
    terms = dict.fromkeys(("orthogonal", "agreement", "dirichlet"), jnp.zeros(()))
    for a, b, ca, cb, axis in ((x, y, cx, cy, 1), (y, x, cy, cx, 0)):
        here, there = a.require_spectrum(), b.require_spectrum()
        penalty = _RESOLVENT_WEIGHT * resolvent_penalty(there.values[:k], here.values[:k])
        fitted = fit_functional_map(cb, ca, penalty)
        functions = jnp.concatenate([there.vectors[:, :k], b.vertices], axis=1)
        pulled = pull(soft_correspondence(scores, b.mask, axis), functions, axis)
        terms["orthogonal"] += orthogonality_loss(fitted)
        terms["agreement"] += jnp.sum((fitted - matmul(here.dual[:, :k].T, pulled[:, :k])) ** 2)
        if smoothness:
            terms["dirichlet"] += smoothness * _dirichlet(pulled[:, k:], a)
        maps.append(fitted)
    terms["bijective"] = bijectivity_loss(*maps)
    return total_of(terms)
