"""Start or resume a training run."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax

from jaxmorph import progress
from jaxmorph.errors import InputError
from jaxmorph.settings import as_plain
from jaxmorph.training.checkpoints import Checkpoints, Position
from jaxmorph.training.config import TrainConfig, as_config, settled
from jaxmorph.training.devices import device_mesh_for, join_cluster, on_first_process, say
from jaxmorph.training.dispatch import State, fresh_state
from jaxmorph.training.folder import Record, RunFolder, check_same_run, file_digests, stored_config
from jaxmorph.training.loop import Loop
from jaxmorph.training.plan import plan
from jaxmorph.training.task import Task


def train(config: TrainConfig | str | Path, output: str | Path, *, steps: int | None = None) -> Any:
    """Train into the folder `output`, or continue the run that is there, and return the model.

    `config` is a `TrainConfig`, a YAML file of one, or a folder of shapes. `steps` is the total,
    earlier pieces included. The same call works on any number of devices and hosts.
    """
    from jaxmorph.models.store import save_model

    config = as_config(config) if steps is None else as_config(config, steps=steps)
    return train_task(build_task, save_model, config, output)


def build_task(config: TrainConfig) -> Task:
    config = settled(config)
    if config.method == "neuromorph" and config.neuromorph.model.encoder == "points":
        from jaxmorph.training import points

        return points.build_task(config.data, config.neuromorph)
    if config.method == "neuromorph" and config.neuromorph.labels:
        from jaxmorph.training import labelled

        return labelled.build_task(config.data, config.neuromorph)
    if config.method == "neuromorph":
        from jaxmorph.training import matching

        return matching.build_task(config.data, config.neuromorph)
    from jaxmorph.training import registration

    return registration.build_task(config.data, config.dispvox)


def train_task(
    build: Callable[[TrainConfig], Task],
    save_weights: Callable[[Path, Any], object],
    config: TrainConfig,
    output: str | Path,
) -> Any:
    """`train` for any task. What can be refused is refused before the task is built."""
    deadline = time.monotonic() + 60 * (config.minutes or math.inf)
    join_cluster()
    folder = RunFolder(output)
    with progress.showing_on(None) if jax.process_index() else nullcontext(), _file_errors(folder):
        earlier = folder.earlier_record()
        files = file_digests(config.data)
        config = settled(config, earlier.config if earlier else None)
        if earlier is not None:
            check_same_run(folder.path, earlier, config, files)
        elif config.batch is not None and config.batch % (devices := jax.device_count()):
            raise InputError(
                f"a batch of {config.batch} pairs does not divide over {devices} devices. "
                f"Set batch to a multiple of {devices}, or leave it out."
            )
        task = build(config)
        with progress.stage("Setting up the model"):
            model = task.init(jax.random.key(config.seed))
        if earlier is not None and earlier.architecture:
            # The encoder's name was compared above, and a module is not stored.
            sizes = {
                name: value for name, value in earlier.architecture.items() if name != "encoder"
            }
            model = replace(model, config=replace(model.config, **sizes))
        record = Record(
            stored_config(config),
            config.steps or (earlier or task).steps,
            _batches(folder, config, task, earlier),
            files,
            as_plain(model.config) if hasattr(model, "config") else {},
        )
        with folder.locked():
            if earlier is None:
                on_first_process(lambda: folder.create(record))
            with closing(Checkpoints(folder.checkpoints)) as checkpoints:
                return _resume(
                    config, task, model, folder, record, checkpoints, save_weights, deadline
                )


def _batches(
    folder: RunFolder, config: TrainConfig, task: Task, earlier: Record | None
) -> list[int]:
    if earlier is None:
        return [config.batch or phase.batch * jax.device_count() for phase in task.phases]
    if len(earlier.batches) != len(task.phases):
        raise InputError(
            f"{folder.path}: cannot resume, because the run has {len(earlier.batches)} phases "
            f"and its recipe gives {len(task.phases)} here"
        )
    return earlier.batches


def _resume(
    config: TrainConfig,
    task: Task,
    model: Any,
    folder: RunFolder,
    record: Record,
    checkpoints: Checkpoints,
    save_weights: Callable[[Path, Any], object],
    deadline: float,
) -> Any:
    def save(state: State, position: Position) -> None:
        checkpoints.save(state, position)
        on_first_process(lambda: save_weights(folder.weights, state.model))

    def like(position: Position) -> State:
        phases = {phase.stage: phase for phase in task.phases}
        if position.stage not in phases:
            raise InputError(f"{folder.path}: cannot resume: no stage is called {position.stage}")
        return fresh_state(model, phases[position.stage], config.clip_norm)

    state, position = checkpoints.restore(like) or (State(model, ()), Position())
    if position.step > record.steps:
        raise InputError(
            f"{folder.path}: already has {position.step} steps. steps is the total, "
            f"so {record.steps} is too few."
        )
    on_first_process(lambda: folder.begin(record, position.step))
    if position.step:
        say(f"Resuming from step {position.step} of {record.steps}")
        # A kill may have come between the checkpoint and its weights.
        on_first_process(lambda: save_weights(folder.weights, state.model))

    device_mesh = device_mesh_for(record.batches)
    if device_mesh.shape["spare"] > 1:
        say(
            f"The run keeps its batch of {min(record.batches)}, which divides over only "
            f"{device_mesh.shape['batch']} of these {device_mesh.size} devices"
        )
    loop = Loop(config, folder, device_mesh, save, deadline, state, position)
    try:
        loop.run(plan(task.phases, record.batches, record.steps))
    except (KeyboardInterrupt, SystemExit):
        say(f"Interrupted. The same command continues from the last checkpoint in {folder.path}")
        raise
    if loop.position.step < record.steps:
        say(
            f"Time is up at step {loop.position.step} of {record.steps}. The same command continues"
        )
    say(f"Weights after {loop.position.step} steps: {folder.weights}")
    return jax.device_put(loop.state.model)


@contextmanager
def _file_errors(folder: RunFolder) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename or folder.path}: {error.strerror or error}") from error
