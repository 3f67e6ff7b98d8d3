"""Watching a run: the metrics log, the progress bar, and steps that were not finite."""

import math
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
from jaxtyping import Array, Float
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress

from jaxmorph import progress
from jaxmorph.training.devices import say
from jaxmorph.training.folder import RunFolder
from jaxmorph.training.plan import Stretch

_WINDOW = 50
_MOST_SKIPS_IN_WINDOW = 10
_SECONDS_BETWEEN_LINES = 15


class Monitor:
    """Follows one stretch, from step `start`, of a run of `total` steps."""

    def __init__(
        self, folder: RunFolder, stretch: Stretch, seed: int, start: int, total: int
    ) -> None:
        self._folder, self._stretch, self._seed, self._total = folder, stretch, seed, total
        self._recent: deque[dict[str, Any]] = deque(maxlen=_WINDOW)
        self._unwritten: list[dict[str, Any]] = []
        console = progress.console()
        self._bar = Progress(
            *Progress.get_default_columns(),
            MofNCompleteColumn(),
            "{task.fields[status]}",
            console=console,
            disable=console is None or not console.is_terminal,
            refresh_per_second=2,
        )
        stage = escape(stretch.phase.stage)
        self._task = self._bar.add_task(stage, total=total, completed=start, status="")
        self._start, self._began = start, time.monotonic()
        self._last_line = self._last_update = self._began

    @contextmanager
    def showing(self) -> Iterator[None]:
        if self._bar.disable:
            yield
        else:
            with self._bar:
                yield

    def record(
        self, steps: range, rates: list[float], metrics: dict[str, Float[Array, " length"]]
    ) -> None:
        columns = {name: values.tolist() for name, values in jax.device_get(metrics).items()}
        for offset, step in enumerate(steps):
            row = {"step": step + 1, "stage": self._stretch.phase.stage, "time": time.time()}
            row["learning_rate"] = rates[offset]
            row |= {name: values[offset] for name, values in columns.items()}
            self._recent.append(row)
            self._unwritten.append(row)
        if time.monotonic() - self._last_update > 0.5 or steps.stop == self._stretch.steps.stop:
            self._show(steps.stop)
            self.flush()

    def flush(self) -> None:
        if jax.process_index() == 0:
            self._folder.log(self._unwritten)
        self._unwritten = []

    def _show(self, step: int) -> None:
        now = self._last_update = time.monotonic()
        losses = [row["loss"] for row in self._recent if not row["skipped"]]
        speed = (step - self._start) * self._stretch.batch / (now - self._began)
        status = (
            f"loss {sum(losses) / len(losses) if losses else math.nan:.4g}, {speed:.1f} pairs/s"
        )
        if skipped := len(self._recent) - len(losses):
            status += f", {skipped} of the last {len(self._recent)} steps not finite"
        self._bar.update(self._task, completed=step, status=status)
        due = now - self._last_line > _SECONDS_BETWEEN_LINES or step == self._stretch.steps.stop
        if self._bar.disable and due:
            self._last_line = now
            say(f"{self._stretch.phase.stage}: step {step} of {self._total}, {status}")

    def failure(self) -> str | None:
        """Why the run must stop, if skipped steps are frequent or make up the whole stretch."""
        skipped = [row for row in self._recent if row["skipped"]]
        if len(skipped) < min(_MOST_SKIPS_IN_WINDOW, len(self._stretch.steps)):
            return None
        last = skipped[-1]
        names = [k for k, v in last.items() if isinstance(v, float) and not math.isfinite(v)]
        in_steps = Counter(
            index
            for row in skipped
            for index in set(self._stretch.pairs(self._seed, row["step"] - 1).ravel().tolist())
        )
        suspects = [index for index, count in in_steps.items() if count == len(skipped)]
        if len(suspects) == 1:
            advice = f"{self._stretch.phase.examples.describe(suspects[0])} was in all of them"
        else:
            advice = "check the shapes, or start a new run with a lower learning_rate"
        return (
            f"{len(skipped)} of the last {len(self._recent)} steps of stage {last['stage']} were "
            f"not finite (at step {last['step']}: {', '.join(names) or 'the update'}); {advice}. "
            "None of them changed the weights."
        )
