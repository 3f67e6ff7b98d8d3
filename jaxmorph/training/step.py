"""One optimiser step on a batch of pairs, for any model, loss and Optax optimiser."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from jaxmorph.training.task import Metrics, PairLoss

Model = TypeVar("Model")


def train_step(
    model: Model,
    opt_state: optax.OptState,
    sources: PyTree,
    targets: PyTree,
    key: PRNGKeyArray,
    *,
    optimizer: optax.GradientTransformation,
    loss: PairLoss,
    axis_name: str | None = None,
    in_turn: bool = False,
) -> tuple[Model, optax.OptState, Metrics]:
    """Descend the mean of `loss(model, source, target, key)` over the leading axis.

    `opt_state` starts as `optimizer.init(model)`. The metrics are the means of the loss's terms,
    with `loss`, `gradient_norm` and `skipped`. A step whose loss, gradient or update is not
    finite is skipped: the model and the optimiser state come back as they were.

    Inside `pmap` or `shard_map`, name the axis and give every device the same key. Each pair
    then gets the random numbers that it would get on one device.

    `in_turn` loops over the pairs instead of batching them, in the memory of one pair. On a CPU
    that is faster for EdgeConv, and much slower for the voxel networks' convolutions.
    """
    count = len(jax.tree.leaves(sources)[0])
    first = 0 if axis_name is None else count * jax.lax.axis_index(axis_name)
    keys = jax.vmap(jax.random.fold_in, (None, 0))(key, first + jnp.arange(count))

    def over_devices(tree: PyTree) -> PyTree:
        return tree if axis_name is None else jax.lax.pmean(tree, axis_name)

    pairs = sources, targets, keys

    def batch_loss(model: Model) -> tuple[Float[Array, ""], Metrics]:
        return jax.tree.map(jnp.mean, jax.vmap(partial(loss, model))(*pairs))

    # shard_map would sum the gradient of a replicated model by itself, where pmap would not.
    local = model if axis_name is None else jax.lax.pcast(model, axis_name, to="varying")
    # XLA's CPU kernels are slower with a batch axis, even one of length 1.
    if in_turn or count == 1:
        result = _mean_in_turn(partial(jax.value_and_grad(loss, has_aux=True), local), pairs)
    else:
        result = jax.value_and_grad(batch_loss, has_aux=True)(local)
    (value, terms), gradient = over_devices(result)
    updates, new_state = optax.with_extra_args_support(optimizer).update(
        gradient,
        opt_state,
        model,
        value=value,
        grad=gradient,
        value_fn=lambda model: over_devices(batch_loss(model)[0]),
    )
    gradient_norm = optax.tree.norm(gradient)
    finite = jnp.isfinite(value + gradient_norm + optax.tree.norm(updates))
    model, opt_state = optax.tree.where(
        finite, (optax.apply_updates(model, updates), new_state), (model, opt_state)
    )
    skipped = 1 - finite.astype(jnp.float32)
    metrics = {**terms, "loss": value, "gradient_norm": gradient_norm, "skipped": skipped}
    return model, opt_state, metrics


def _mean_in_turn(function: Callable[..., PyTree], rows: tuple[PyTree, ...]) -> PyTree:
    """The mean over the leading axis, a row at a time."""
    count, first = len(jax.tree.leaves(rows)[0]), jax.tree.map(lambda x: x[0], rows)
    if count == 1:
        return function(*first)
    once = jax.jit(function)  # So that it is traced once, for its shapes and for the loop.

    def add(total: PyTree, row: tuple[PyTree, ...]) -> tuple[PyTree, None]:
        return jax.tree.map(lambda a, b: a + b / count, total, once(*row)), None

    # Zeros like a real result vary over devices as it does. The compiler drops the call.
    zeros = jax.tree.map(lambda x: jnp.zeros_like(x / count), once(*first))
    return jax.lax.scan(add, zeros, rows)[0]
