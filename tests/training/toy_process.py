"""Toy runs that need a process of their own: python toy_process.py SCENARIO FOLDER."""

import json
import os
import signal
import subprocess
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import jax
import numpy as np
import optax
import pytest
from bodies import POSED, REST
from jax.sharding import Mesh, PartitionSpec
from training import toy

import jaxmorph as jm
from jaxmorph import progress
from jaxmorph.errors import InputError
from jaxmorph.training.devices import join_cluster
from jaxmorph.training.step import train_step

KILLS = 20
EVERY_STEP_SAVED = {"steps": 24, "save_every_seconds": 0}


def start(scenario, folder, devices=1, **environment):
    environment |= {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": str(devices),
        "JAX_COMPILATION_CACHE_DIR": str(folder / "compiled"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    command = [sys.executable, __file__, scenario, str(folder)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=os.environ | environment, **pipes)


def finish(process):
    """What the scenario returned, and what it wrote to stderr."""
    try:
        output, messages = process.communicate(timeout=600)
    finally:
        process.kill()
    assert process.returncode == 0, messages
    return json.loads(output.splitlines()[-1]), messages


def kills(folder):
    """Train in forked children, each killed at a random file operation inside the run."""
    run = folder / "killed"

    def child(output, fatal_operation):
        def count(event, arguments):
            nonlocal fatal_operation
            if event in ("os.remove", "os.rmdir"):  # So many that they would take most kills.
                fatal_operation -= 0.2
            elif event.startswith(("open", "os.")) and str(run) in str(arguments[0]):
                fatal_operation -= 1
            if fatal_operation <= 0 and event != "os.kill":
                os.kill(os.getpid(), signal.SIGKILL)

        if pid := os.fork():
            return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        warnings.filterwarnings("error", ".*damaged")
        sys.addaudithook(count)
        toy.train(output, **EVERY_STEP_SAVED)
        os._exit(0)

    rng = np.random.default_rng(0)
    codes, half_written = [child(folder / "unbroken", np.inf)], 0
    for fatal_operation in sorted(rng.uniform(0, 100, KILLS)):
        codes.append(child(run, fatal_operation))
        half_written += any(run.glob("checkpoints/*tmp*"))
    return {"codes": [*codes, child(run, np.inf)], "half_written": half_written}


def eight_devices(folder):
    batch = jax.tree.map(lambda *rows: np.stack(rows), *map(toy.load, range(16)))
    reverse = jax.tree.map(lambda x: x[::-1], batch)
    # Plain descent, because Adam would hide a gradient that is 8 times too large.
    model, optimizer, key = toy.init(None), optax.sgd(0.1), jax.random.key(0)

    def step(model, sources, targets, axis_name="pairs", in_turn=False):
        options = {"axis_name": axis_name, "in_turn": in_turn}
        arguments = model, optimizer.init(model), sources, targets, key
        return train_step(*arguments, optimizer=optimizer, loss=toy.loss, **options)[0]

    parts = jax.tree.map(lambda x: x.reshape(8, 2, *x.shape[1:]), (batch, reverse))
    whole, split = PartitionSpec(), PartitionSpec("pairs")
    shard = jax.shard_map(
        mesh=Mesh(jax.devices(), "pairs"), in_specs=(whole, split, split), out_specs=whole
    )
    mapped = jax.pmap(step, "pairs", in_axes=(None, 0, 0), out_axes=None)
    with pytest.raises(InputError) as refusal:
        toy.train(folder / "odd", batch=12)
    return {
        "single": toy.flat(jax.jit(step, static_argnums=3)(model, batch, reverse, None)),
        "pmap": toy.flat(mapped(model, *parts)),
        "shard_map": toy.flat(jax.jit(shard(step))(model, batch, reverse)),
        "in turn": toy.flat(jax.jit(shard(partial(step, in_turn=True)))(model, batch, reverse)),
        "whole run": toy.train(folder / "whole", steps_per_dispatch=4),
        "first piece": toy.train(folder / "from eight", minutes=1e-9),
        "resumed": toy.train(folder / "from one"),
        "refusal": str(refusal.value),
    }


def real_model(folder):
    """The paper's networks and loss, on one device and over eight."""
    model = jm.init_model(jm.MatchArchitecture("edge", width=8, blocks=1))
    shapes = [
        jm.prepare(s, model, vertices=60 + k, size=64, geodesics=True)
        for k in range(4)
        for s in (REST, POSED)
    ]
    batch = jax.tree.map(lambda *rows: np.stack(rows), *shapes)
    reverse, optimizer = jax.tree.map(lambda x: x[::-1], batch), optax.sgd(0.01)
    jax.config.update("jax_disable_most_optimizations", True)

    def step(model, sources, targets, axis_name="pairs"):
        arguments = model, optimizer.init(model), sources, targets, jax.random.key(0)
        after = train_step(
            *arguments, optimizer=optimizer, loss=jm.neuromorph_loss, axis_name=axis_name
        )[0]
        return jax.tree.map(lambda a, b: a - b, after, model)

    whole, split = PartitionSpec(), PartitionSpec("pairs")
    shard = jax.shard_map(
        mesh=Mesh(jax.devices(), "pairs"), in_specs=(whole, split, split), out_specs=whole
    )
    parts = jax.tree.map(lambda x: x[:, None], (batch, reverse))
    return {
        "single": toy.flat(jax.jit(step, static_argnums=3)(model, batch, reverse, None)),
        "pmap": toy.flat(
            jax.pmap(step, "pairs", in_axes=(None, 0, 0), out_axes=None)(model, *parts)
        ),
        "shard_map": toy.flat(jax.jit(shard(step))(model, batch, reverse)),
    }


def early_sigterm(folder):
    join_cluster()
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(5)


def two_hosts(folder):
    loaded = set()

    def load(index):
        loaded.add(index)
        return toy.load(index)

    def draw_and_terminate(rng, count):
        if jax.process_index() == 1 and callable(signal.getsignal(signal.SIGTERM)):
            os.kill(os.getpid(), signal.SIGTERM)
        return toy.draw(rng, count)

    settings = {"batch": 4, "steps": 40}
    with progress.show_progress():
        toy.train(folder / "one step", toy.task(load), batch=4, steps=1)
        with pytest.raises(SystemExit) as stop:
            toy.train(folder / "hosts", toy.task(draw=draw_and_terminate), **settings)
        saved = [int(path.name) for path in (folder / "hosts" / "checkpoints").glob("[0-9]*")]
        weights = toy.train(folder / "hosts", **settings)
    return {"loaded": sorted(loaded), "exit": stop.value.code, "saved": saved, "weights": weights}


if __name__ == "__main__":
    result = globals()[sys.argv[1]](Path(sys.argv[2]))
    print(json.dumps(result, default=np.ndarray.tolist))
