"""What a method gives the trainer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

Metrics = dict[str, Float[Array, ""]]
# (model, source, target, key) -> (loss, its named terms), for one pair.
PairLoss = Callable[[Any, PyTree, PyTree, PRNGKeyArray], tuple[Float[Array, ""], Metrics]]


@dataclass(frozen=True, eq=False)
class Examples:
    """A collection, prepared on demand.

    `load(i)` is thread-safe and gives NumPy arrays whose shapes are the same for every i.
    `draw(rng, count)` picks (source, target) indices, using no other source of chance.
    `describe(i)` names an example in messages.
    """

    size: int
    load: Callable[[int], PyTree]
    draw: Callable[[np.random.Generator, int], Int[np.ndarray, "count 2"]]
    describe: Callable[[int], str] = "example {}".format


@dataclass(frozen=True, eq=False)
class Phase:
    """A stretch of training with one loss, and so one compiled step.

    `share` is its fraction of the run's steps, and `batch` its default pairs per device.
    Neighbouring phases with the same `stage` share one optimiser state and one warm-up and
    decay of the learning rate; a new stage starts both afresh. They must agree on `optimiser`
    and on `trains`, which names the one entry of `model.params` to train, leaving the rest fixed.
    `in_turn` is `train_step`'s, and applies on a single device.
    """

    stage: str
    share: float
    examples: Examples
    loss: PairLoss
    batch: int
    learning_rate: float
    optimiser: Literal["adam", "muon"] = "adam"
    trains: str | None = None
    in_turn: bool = False


@dataclass(frozen=True, eq=False)
class Task:
    """A new model, the phases that train it, and the default number of steps."""

    init: Callable[[PRNGKeyArray], Any]
    phases: tuple[Phase, ...]
    steps: int
