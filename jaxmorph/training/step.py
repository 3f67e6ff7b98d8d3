"""One optimiser step on a batch of pairs, for any model, loss and Optax optimiser."""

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
) -> tuple[Model, optax.OptState, Metrics]:
    """Descend the mean of `loss(model, source, target, key)` over the leading axis.

    `opt_state` starts as `optimizer.init(model)`. The metrics are the means of the loss's terms,
    with `loss`, `gradient_norm` and `skipped`. A step whose loss, gradient or update is not
    finite is skipped: the model and the optimiser state come back as they were.

    Inside `pmap` or `shard_map`, name the axis and give every device the same key. Each pair
    then gets the random numbers that it would get on one device.
    """
    count = len(jax.tree.leaves(sources)[0])
    first = 0 if axis_name is None else count * jax.lax.axis_index(axis_name)
    keys = jax.vmap(jax.random.fold_in, (None, 0))(key, first + jnp.arange(count))

    def over_devices(tree: PyTree) -> PyTree:
        return tree if axis_name is None else jax.lax.pmean(tree, axis_name)

    def batch_loss(model: Model) -> tuple[Float[Array, ""], Metrics]:
        if count == 1:  # XLA's CPU kernels are slower with a batch axis, even one of length 1.
            return loss(model, *jax.tree.map(lambda x: x[0], (sources, targets, keys)))
        return jax.tree.map(
            jnp.mean, jax.vmap(loss, (None, 0, 0, 0))(model, sources, targets, keys)
        )

    # shard_map would sum the gradient of a replicated model by itself, where pmap would not.
    local = model if axis_name is None else jax.lax.pcast(model, axis_name, to="varying")
    (value, terms), gradient = over_devices(jax.value_and_grad(batch_loss, has_aux=True)(local))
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
