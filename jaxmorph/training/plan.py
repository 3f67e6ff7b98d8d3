"""Which phase, pairs and learning rate each step gets: functions of the step's number alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from jaxtyping import Int

from jaxmorph.training.config import TrainConfig
from jaxmorph.training.task import Phase

_WARM_UP_SHARE = 0.05
_LONGEST_WARM_UP = 200


@dataclass(frozen=True, eq=False)
class Stretch:
    """A phase placed in a run. `batch` counts the pairs of all devices."""

    phase: Phase
    batch: int
    steps: range
    stage_steps: range

    def pairs(self, seed: int, step: int) -> Int[np.ndarray, "batch 2"]:
        return self.phase.examples.draw(np.random.default_rng([seed, step]), self.batch)

    def learning_rate(self, config: TrainConfig, step: int, optimizer_start: int) -> float:
        peak = config.learning_rate or self.phase.learning_rate
        if config.schedule == "constant":
            return peak
        length = len(self.stage_steps)
        warm_up = min(_LONGEST_WARM_UP, math.ceil(_WARM_UP_SHARE * length))
        decay = (1 + math.cos(math.pi * (step - self.stage_steps.start) / length)) / 2
        # A run that was lengthened can re-enter a stage halfway, with a new optimiser state.
        return peak * decay * min(1, (step - optimizer_start + 1) / warm_up)


def plan(phases: Sequence[Phase], batches: Sequence[int], steps: int) -> list[Stretch]:
    """Share out the steps, first between stages and then within each."""
    wanted = [(phase, batch) for phase, batch in zip(phases, batches, strict=True) if phase.share]
    stages = [list(group) for _, group in groupby(wanted, lambda item: item[0].stage)]
    stage_shares = [sum(phase.share for phase, _ in stage) for stage in stages]
    stretches = []
    for stage, stage_steps in zip(stages, _split(range(steps), stage_shares), strict=True):
        parts = _split(stage_steps, [phase.share for phase, _ in stage])
        for (phase, batch), part in zip(stage, parts, strict=True):
            if part:
                stretches.append(Stretch(phase, batch, part, stage_steps))
    return stretches


def _split(steps: range, shares: Sequence[float]) -> list[range]:
    """Cut in proportion to the shares, with a step for each part while there are enough."""
    cuts = [0]
    for done, fraction in enumerate(np.cumsum(shares) / sum(shares), 1):
        kept_for_later = len(shares) - done
        cuts.append(
            max(cuts[-1] + 1, min(round(fraction * len(steps)), len(steps) - kept_for_later))
        )
    return [steps[start:stop] for start, stop in zip(cuts, cuts[1:], strict=False)]
