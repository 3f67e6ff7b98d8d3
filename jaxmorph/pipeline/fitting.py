"""Tune the spectral encoder on one pair, without labels."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import optax

from jaxmorph.neuromorph.losses import spectral_loss
from jaxmorph.neuromorph.model import MatchModel
from jaxmorph.neuromorph.surface import Surface

P = dict(lr=1e-3, smooth=5.0, K=120)


@partial(jax.jit, static_argnames="steps")
def fit_to_pair(model: MatchModel, x: Surface, y: Surface, *, steps: int) -> MatchModel:
    """The model after `steps` of Adam on the spectral loss of this pair alone."""
    rate = optax.warmup_cosine_decay_schedule(
        P["lr"] / 4, P["lr"], steps // 8, steps + 1, P["lr"] / 4
    )
    optimiser = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(rate))

    def with_encoder(encoder: Any) -> MatchModel:
        return replace(model, params=model.params | {"encoder": encoder})

    def loss(encoder: Any) -> jax.Array:
        return spectral_loss(with_encoder(encoder), x, y, map_size=P["K"], smoothness=P["smooth"])[
            0
        ]

    def step(_: int, state: tuple[Any, Any]) -> tuple[Any, Any]:
        updates, moments = optimiser.update(jax.grad(loss)(state[0]), state[1])
        return optax.apply_updates(state[0], updates), moments

    start = model.params["encoder"]
    return with_encoder(jax.lax.fori_loop(0, steps, step, (start, optimiser.init(start)))[0])
