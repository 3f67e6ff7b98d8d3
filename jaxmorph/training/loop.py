"""Taking a state through the stretches of a plan, and saving it on the way."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain

import jax
import numpy as np
from jax.sharding import Mesh

from jaxmorph import progress
from jaxmorph.errors import InputError
from jaxmorph.training.checkpoints import Position
from jaxmorph.training.config import TrainConfig
from jaxmorph.training.devices import largest_over_processes, replicate
from jaxmorph.training.dispatch import Batches, Rows, Schedule, State, fresh_state, training_program
from jaxmorph.training.feed import Feed
from jaxmorph.training.folder import RunFolder
from jaxmorph.training.monitor import Monitor
from jaxmorph.training.plan import Stretch
from jaxmorph.training.signals import deferred_signals

# Hosts have their own clocks and signals, and must agree on when to save. That stalls the
# devices, so they do it only now and then.
_STEPS_BETWEEN_AGREEMENTS = 16


@dataclass
class Loop:
    """`state` and `position` are those of the last save; `deadline` is on the monotonic clock."""

    config: TrainConfig
    folder: RunFolder
    device_mesh: Mesh
    save: Callable[[State, Position], None]
    deadline: float
    state: State
    position: Position

    def run(self, stretches: Sequence[Stretch]) -> None:
        feed = Feed(self.config, self.device_mesh)
        for stretch in stretches:
            if self.position.step not in stretch.steps:
                continue
            if stretch.phase.stage != self.position.stage:
                self.state = fresh_state(self.state.model, stretch.phase, self.config.clip_norm)
                self.position = Position(
                    self.position.step, stretch.phase.stage, self.position.step
                )
            if not self._run_stretch(stretch, feed, stretches[-1].steps.stop):
                return

    def _run_stretch(self, stretch: Stretch, feed: Feed, total: int) -> bool:
        """Says whether there is time for more.

        Every stretch ends with a save. So nothing is at risk while the next one loads and
        compiles, and signals need deferring only while steps are taken.
        """
        start = self.position.step
        state = replicate(self.state, self.device_mesh)
        with closing(feed.chunks(stretch, start)) as chunks:
            first = next(chunks)
            with progress.stage(f"Compiling stage {stretch.phase.stage}"):
                program = training_program(stretch.phase, self.config.clip_norm, self.device_mesh)
                program = program.lower(state, first[1], self._schedule(stretch, *first)).compile()
            monitor = Monitor(self.folder, stretch, self.config.seed, start, total)
            save_at = time.monotonic() + self.config.save_every_seconds
            in_flight = None
            with deferred_signals() as signals, monitor.showing():
                for steps, data in chain([first], chunks):
                    schedule = self._schedule(stretch, steps, data)
                    state, metrics = program(state, data, schedule)
                    # Metrics are read one dispatch late, so that the devices never wait for it.
                    if in_flight:
                        monitor.record(*in_flight)
                    in_flight = steps, np.asarray(schedule.learning_rates).tolist(), metrics
                    last = steps.stop == stretch.steps.stop or monitor.failure() is not None
                    if (
                        jax.process_count() > 1
                        and steps.stop % _STEPS_BETWEEN_AGREEMENTS
                        and not last
                    ):
                        continue
                    now = time.monotonic()
                    signal, late, due = largest_over_processes(
                        max(signals, default=0), now > self.deadline, now > save_at
                    )
                    if not (signal or late or due or last):
                        continue
                    failure = monitor.failure()
                    monitor.record(*in_flight)
                    in_flight = None
                    self._save(state, steps.stop, monitor)
                    save_at = time.monotonic() + self.config.save_every_seconds
                    if failure := failure or monitor.failure():
                        raise InputError(f"{self.folder.path}: stopped because {failure}")
                    if signal:
                        signals.append(signal)  # It may have come to another host alone.
                    if signal or late:
                        return False
        return True

    def _schedule(self, stretch: Stretch, steps: range, data: Rows | Batches) -> Schedule:
        rates = np.zeros(np.shape(data.pairs)[0] if isinstance(data, Rows) else 1, np.float32)
        rates[: len(steps)] = [
            stretch.learning_rate(self.config, step, self.position.optimizer_start)
            for step in steps
        ]
        return Schedule(
            np.uint32(self.config.seed), np.int32(steps.start), np.int32(len(steps)), rates
        )

    def _save(self, state: State, step: int, monitor: Monitor) -> None:
        monitor.flush()
        # Copied, because on a CPU a view would keep the next step from reusing the memory.
        self.state = jax.tree.map(np.array, state)
        self.position = replace(self.position, step=step)
        self.save(self.state, self.position)
