"""The trainer in one process, on the toy task."""

import json
import os
import signal
from dataclasses import replace
from itertools import count

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import struct
from training import toy

from jaxmorph import progress
from jaxmorph.errors import InputError
from jaxmorph.models.dispvox.config import RegistrationArchitecture, RegistrationRecipe
from jaxmorph.training.config import TrainConfig
from jaxmorph.training.folder import RunFolder
from jaxmorph.training.run import train_task

ONE_DISPATCH = {"minutes": 1e-9}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return toy.train(tmp_path_factory.mktemp("unbroken"))


def test_agrees_with_a_plain_optax_loop(tmp_path):
    optimizer = optax.chain(optax.clip_by_global_norm(1), optax.adam(0.05))
    model, gradient = toy.init(None), jax.jit(jax.grad(toy.loss, has_aux=True))
    for step in range(6):
        if step % 3 == 0:
            opt_state = optimizer.init(model)
        key = jax.random.fold_in(jax.random.key(7), step)
        first, second = (
            gradient(model, *map(toy.load, pair), jax.random.fold_in(key, row))[0]
            for row, pair in enumerate(toy.draw(np.random.default_rng([7, step]), 2))
        )
        mean = jax.tree.map(lambda a, b: (a + b) / 2, first, second)
        updates, opt_state = optimizer.update(mean, opt_state)
        model = optax.apply_updates(model, updates)
    weights = toy.train(tmp_path, steps=6, seed=7, schedule="constant")
    np.testing.assert_allclose(weights, toy.flat(model), atol=1e-6)
    assert (tmp_path / "weights.safetensors").read_bytes() == weights.tobytes()
    assert toy.log(tmp_path, "stage") == ["coarse"] * 3 + ["fine"] * 3


@pytest.mark.parametrize("settings", [{"resident_gigabytes": 0}, {"steps_per_dispatch": 4}])
def test_streaming_and_looping_give_the_same_result(tmp_path, unbroken, settings):
    traces = count()

    def loss(*arguments):
        next(traces)
        return toy.loss(*arguments)

    weights = toy.train(tmp_path, toy.task(loss=loss), **settings)
    np.testing.assert_allclose(weights, unbroken, atol=1e-6)
    assert toy.log(tmp_path, "step") == list(range(1, 13))
    assert next(traces) == 2  # Once for each phase.


def test_a_collection_is_loaded_once_and_a_short_run_loads_only_its_pairs(tmp_path):
    loaded = []
    task = toy.task(lambda index: loaded.append(index) or toy.load(index))
    toy.train(tmp_path / "short", task, steps=1)
    assert len(set(loaded)) <= 4
    loaded.clear()
    toy.train(tmp_path / "long", task)
    assert sorted(loaded[1:]) == list(range(toy.SIZE))


def test_a_time_limit_gives_pieces_that_add_up(tmp_path, unbroken, capsys):
    with progress.show_progress():
        for done in 1, 2:
            toy.train(tmp_path, **ONE_DISPATCH)
            assert f"Time is up at step {done} of 12" in capsys.readouterr().err
    np.testing.assert_array_equal(toy.train(tmp_path), unbroken)


def test_steps_is_a_total_that_may_be_raised(tmp_path):
    toy.train(tmp_path, steps=1)
    five = toy.train(tmp_path, steps=5)
    assert toy.log(tmp_path, "step") == [1, 2, 3, 4, 5]
    (tmp_path / "weights.safetensors").unlink()
    np.testing.assert_array_equal(toy.train(tmp_path), five)
    assert (tmp_path / "weights.safetensors").read_bytes() == five.tobytes()
    with pytest.raises(InputError, match="already has 5 steps"):
        toy.train(tmp_path, steps=3)
    toy.train(tmp_path, steps=20)
    assert toy.log(tmp_path, "stage")[4:] == ["fine"] + ["coarse"] * 5 + ["fine"] * 10


@pytest.mark.parametrize(
    ("number", "error"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)]
)
def test_a_signal_saves_first(tmp_path, unbroken, number, error):
    draws, handler = count(), signal.getsignal(number)

    def draw(rng, pairs):
        if next(draws) == 3:
            os.kill(os.getpid(), number)
        return toy.draw(rng, pairs)

    with pytest.raises(error):
        toy.train(tmp_path, toy.task(draw=draw))
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["3"]
    assert signal.getsignal(number) == handler
    np.testing.assert_array_equal(toy.train(tmp_path), unbroken)


def spoiled_by_example_five(model, source, target, key):
    value, terms = toy.loss(model, source, target, key)
    spoiled = jnp.where(source["index"] == 5, jnp.nan, 0.0)
    return value + spoiled, terms | {"spoiled": spoiled}


def test_a_rare_bad_step_is_skipped_and_logged(tmp_path):
    weights = toy.train(tmp_path, toy.task(loss=spoiled_by_example_five), steps=40)
    bad = [5 in toy.draw(np.random.default_rng([0, step]), 2)[:, 0] for step in range(40)]
    assert any(bad) and toy.log(tmp_path, "skipped") == bad
    assert [value is None for value in toy.log(tmp_path, "loss")] == bad
    assert np.isfinite(weights).all()


@pytest.mark.parametrize("steps", [6, 1000])
def test_repeated_bad_steps_stop_the_run_with_the_cause(tmp_path, steps):
    def draw(rng, pairs):
        return np.stack([np.full(pairs, 5), rng.integers(toy.SIZE, size=pairs)], axis=1)

    with pytest.raises(InputError, match=r"not finite.*loss, spoiled.*shape-5\.ply was in all"):
        toy.train(tmp_path, toy.task(draw=draw, loss=spoiled_by_example_five), steps=steps)
    assert len(toy.log(tmp_path, "step")) <= 11
    assert (tmp_path / "weights.safetensors").read_bytes() == toy.flat(toy.init(None)).tobytes()


@struct.dataclass
class Model:
    params: dict
    config: RegistrationArchitecture = struct.field(pytree_node=False)


def model_task(grid=32, **settings):
    task = toy.task(loss=lambda model, *pair: toy.loss(model.params, *pair), stages=["only"])
    model = Model(toy.init(None), RegistrationArchitecture(grid))
    return replace(task, init=lambda key: model, phases=(replace(task.phases[0], **settings),))


def test_defaults_that_depend_on_the_hardware_stay_as_they_were(tmp_path):
    toy.train(tmp_path, model_task(grid=64), **ONE_DISPATCH)
    elsewhere = replace(model_task(grid=32, batch=5), steps=3)
    model = train_task(lambda _: elsewhere, toy.save_weights, TrainConfig(toy.__file__), tmp_path)
    record = json.loads((tmp_path / "run.json").read_text())
    assert model.config == RegistrationArchitecture(grid=64)
    assert (record["batches"], len(toy.log(tmp_path, "step"))) == ([2], 12)


def test_a_phase_can_train_one_part_with_muon(tmp_path):
    task = model_task(trains="matrix", optimiser="muon")
    toy.train(tmp_path, task, **ONE_DISPATCH)
    matrix, offset = np.split(toy.train(tmp_path, task), [9])
    assert (offset == 1).all() and matrix.reshape(3, 3).trace() < 2.8


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"batch": 4}, "batch was 2 and is now 4"),
        ({"method": "neuromorph"}, "method was dispvox and is now neuromorph"),
        ({"dispvox": RegistrationRecipe(points=77)}, r"dispvox\.points was \d+ and is now 77"),
    ],
)
def test_a_conflicting_config_is_refused(tmp_path, change, difference):
    toy.train(tmp_path, method="dispvox", steps=1)
    record = (tmp_path / "run.json").read_bytes()
    with pytest.raises(InputError, match=difference):
        toy.train(tmp_path, **{"method": "dispvox"} | change)
    assert (tmp_path / "run.json").read_bytes() == record


def test_data_may_move_but_not_change(tmp_path):
    data, run = tmp_path / "data", tmp_path / "run"
    data.mkdir()
    for name in "abc":
        (data / f"{name}.obj").write_text(name)
    toy.train(run, data=data, steps=1)
    data = data.rename(tmp_path / "moved")
    toy.train(run, data=data, steps=2)
    (data / "a.obj").rename(data / "d.obj")
    (data / "b.obj").write_text("other")
    with pytest.raises(InputError, match="a.obj is gone, d.obj is new, b.obj has changed"):
        toy.train(run, data=data, steps=3)


def test_a_run_that_saved_nothing_can_start_again_with_other_settings(tmp_path):
    with pytest.raises(ZeroDivisionError):
        toy.train(tmp_path, toy.task(load=lambda index: 1 / 0), seed=1)
    toy.train(tmp_path, steps=1)
    assert json.loads((tmp_path / "run.json").read_text())["config"]["seed"] == 0


@pytest.mark.parametrize("name", ["notes.txt", "weights.safetensors", "run.json"])
def test_an_output_that_is_not_a_run_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text("{}")
    for output in tmp_path, tmp_path / name:
        with pytest.raises(InputError, match="not a training run|is a file|not from jaxmorph"):
            toy.train(output)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "{}")]


def test_two_trainers_cannot_share_a_run(tmp_path):
    with RunFolder(tmp_path).locked(), pytest.raises(InputError, match="another process"):
        toy.train(tmp_path)
