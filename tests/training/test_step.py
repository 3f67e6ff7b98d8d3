from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxmorph.training.step import train_step

KEY = jax.random.key(0)


def squared_error(model, source, target, key):
    return (source @ model["w"] - target) ** 2, {"noise": jax.random.uniform(key)}


def problem(count):
    rng = np.random.default_rng(count)
    w, x, y = (rng.normal(size=shape).astype(np.float32) for shape in [3, (count, 3), count])
    return {"w": w}, x, y


def jitted_step(optimizer, loss=squared_error, **options):
    return jax.jit(partial(train_step, key=KEY, optimizer=optimizer, loss=loss, **options))


@pytest.mark.parametrize(("count", "in_turn"), [(1, False), (5, False), (5, True)])
def test_descent_follows_the_closed_form_gradient(count, in_turn):
    model, x, y = problem(count)
    optimizer = optax.sgd(0.1)
    new, _, metrics = jitted_step(optimizer, in_turn=in_turn)(model, optimizer.init(model), x, y)
    residual = x.astype(float) @ model["w"] - y
    gradient = 2 * residual @ x / count
    np.testing.assert_allclose(new["w"], model["w"] - 0.1 * gradient, atol=1e-6)
    np.testing.assert_allclose(metrics["loss"], np.mean(residual**2), rtol=1e-5)
    np.testing.assert_allclose(metrics["gradient_norm"], np.linalg.norm(gradient), rtol=1e-5)
    noise = [jax.random.uniform(jax.random.fold_in(KEY, index)) for index in range(count)]
    np.testing.assert_allclose(metrics["noise"], np.mean(noise), rtol=1e-6)
    assert metrics["skipped"] == 0


@pytest.mark.parametrize(
    "optimizer", [optax.adamw(0.05), optax.lbfgs(), optax.MultiSteps(optax.sgd(0.1), 2)]
)
def test_any_optimiser_lowers_the_loss(optimizer):
    model, x, y = problem(5)
    step, opt_state, losses = jitted_step(optimizer), optimizer.init(model), []
    for _ in range(8):
        model, opt_state, metrics = step(model, opt_state, x, y)
        losses.append(metrics["loss"])
    assert losses[-1] < 0.8 * losses[0]


@pytest.mark.parametrize(
    ("rate", "value"),
    [
        (0.1, lambda w: w.sum() + jnp.inf),
        (0.1, lambda w: jnp.linalg.norm(w - w)),
        (np.inf, jnp.sum),
    ],
    ids=["loss", "gradient", "update"],
)
def test_a_step_that_is_not_finite_changes_nothing(rate, value):
    model, x, y = problem(2)
    optimizer = optax.adam(rate)
    before = model, optimizer.init(model)
    step = jitted_step(optimizer, lambda model, *pair: (value(model["w"]), {}))
    *after, metrics = step(*before, x, y)
    jax.tree.map(np.testing.assert_array_equal, tuple(after), before)
    assert metrics["skipped"] == 1
