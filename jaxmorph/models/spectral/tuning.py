"""Tune the spectral encoder on one pair, without labels."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import optax

from jaxmorph.models.model import MatchModel
from jaxmorph.models.spectral.losses import spectral_loss
from jaxmorph.models.surface import Surface

# Chosen on SMAL_r's training shapes. Unlike shapes share only their lower eigenfunctions.
_MAP_SIZE, _SMOOTHNESS, _RATE = 60, 5.0, 1e-3


@partial(jax.jit, static_argnames="steps")
def fit_to_pair(model: MatchModel, x: Surface, y: Surface, *, steps: int) -> MatchModel:
    """The model after `steps` of Adam on the spectral loss of this pair alone."""
    rate = optax.warmup_cosine_decay_schedule(_RATE / 4, _RATE, steps // 8, steps + 1, _RATE / 4)
    optimiser = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(rate))

    def with_encoder(encoder: Any) -> MatchModel:
        return replace(model, params=model.params | {"encoder": encoder})

    def loss(encoder: Any) -> jax.Array:
        tuned = with_encoder(encoder)
        return spectral_loss(tuned, x, y, map_size=_MAP_SIZE, smoothness=_SMOOTHNESS)[0]

    def step(_: int, state: tuple[Any, Any]) -> tuple[Any, Any]:
        updates, moments = optimiser.update(jax.grad(loss)(state[0]), state[1])
        return optax.apply_updates(state[0], updates), moments

    start = model.params["encoder"]
    return with_encoder(jax.lax.fori_loop(0, steps, step, (start, optimiser.init(start)))[0])
