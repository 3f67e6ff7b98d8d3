"""Bringing pairs to the devices: from a resident table, or streamed with prefetch."""

import os
from collections import deque
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import PyTree

from jaxmorph import progress
from jaxmorph.training.config import TrainConfig
from jaxmorph.training.devices import by_pair, replicate
from jaxmorph.training.dispatch import Batches, Rows
from jaxmorph.training.plan import Stretch
from jaxmorph.training.task import Examples

_HOST_BYTES = 4e9
_STEPS_AHEAD = 2


class Feed:
    """The data of each dispatch. It holds on to one collection at a time."""

    def __init__(self, config: TrainConfig, device_mesh: Mesh) -> None:
        self._config = config
        self._device_mesh = device_mesh
        self._examples: Examples | None = None
        self._sample: PyTree = None
        self._table: PyTree = None

    def chunks(
        self, stretch: Stretch, start: int
    ) -> Generator[tuple[range, Rows | Batches], None, None]:
        """The steps from `start` to the end of the stretch, a dispatch at a time."""
        examples = stretch.phase.examples
        if examples is not self._examples:
            self._examples, self._table = examples, None
            with progress.stage("Preparing the first example"):
                self._sample = examples.load(int(self._own_pairs(stretch, start)[0, 0]))
        steps = range(start, stretch.steps.stop)
        example_bytes = sum(np.asarray(leaf).nbytes for leaf in jax.tree.leaves(self._sample))
        # The choice ignores `start`, so that a resumed run has the program of an unbroken one.
        fits = examples.size * example_bytes <= self._resident_bytes()
        mostly_used = 2 * stretch.batch * stretch.stage_steps.stop >= examples.size
        if jax.process_count() > 1 or not (fits and mostly_used):
            return self._streamed(stretch, steps, int(_HOST_BYTES / example_bytes))
        if self._table is None:
            self._table = replicate(_load_all(examples, self._sample), self._device_mesh)
        return self._resident(stretch, steps)

    def _resident_bytes(self) -> float:
        if self._config.resident_gigabytes is not None:
            return self._config.resident_gigabytes * 1e9
        memory = jax.local_devices()[0].memory_stats() or {}
        return memory["bytes_limit"] / 4 if "bytes_limit" in memory else _HOST_BYTES

    def _own_rows(self, batch: int) -> np.ndarray:
        """The rows of a batch that this process's devices work on."""
        parts = by_pair(self._device_mesh).addressable_devices_indices_map((batch,))
        return np.unique([np.arange(batch)[part] for part in parts.values()])

    def _own_pairs(self, stretch: Stretch, step: int) -> np.ndarray:
        return stretch.pairs(self._config.seed, step)[self._own_rows(stretch.batch)]

    def _resident(
        self, stretch: Stretch, steps: range
    ) -> Generator[tuple[range, Rows], None, None]:
        length = self._config.steps_per_dispatch or (1 if jax.default_backend() == "cpu" else 32)
        for offset in range(0, len(steps), length):
            chunk = steps[offset : offset + length]
            pairs = np.zeros((length, stretch.batch, 2), np.int32)
            pairs[: len(chunk)] = [stretch.pairs(self._config.seed, step) for step in chunk]
            yield chunk, Rows(self._table, pairs)

    def _streamed(
        self, stretch: Stretch, steps: range, remembered: int
    ) -> Generator[tuple[range, Batches], None, None]:
        load = lru_cache(remembered)(stretch.phase.examples.load)
        sharding = by_pair(self._device_mesh)

        def shard(*rows: np.ndarray) -> jax.Array:
            shape = (stretch.batch, *np.shape(rows[0]))
            return jax.make_array_from_process_local_data(sharding, np.stack(rows), shape)

        def fetch(step: int) -> Batches:
            sides = [loaders.map(load, side) for side in self._own_pairs(stretch, step).T.tolist()]
            return Batches(*(jax.tree.map(shard, *side) for side in sides))

        with ThreadPoolExecutor(os.cpu_count()) as loaders, ThreadPoolExecutor(1) as prefetcher:
            ahead = deque(prefetcher.submit(fetch, step) for step in steps[:_STEPS_AHEAD])
            try:
                for step in steps:
                    if step + _STEPS_AHEAD in steps:
                        ahead.append(prefetcher.submit(fetch, step + _STEPS_AHEAD))
                    yield range(step, step + 1), ahead.popleft().result()
            finally:
                prefetcher.shutdown(cancel_futures=True)


def _load_all(examples: Examples, sample: PyTree) -> PyTree:
    table = jax.tree.map(
        lambda x: np.empty((examples.size, *np.shape(x)), np.asarray(x).dtype), sample
    )

    def fill(index: int) -> None:
        row = jax.tree.leaves(examples.load(index))
        for column, value in zip(jax.tree.leaves(table), row, strict=True):
            column[index] = value

    pool = ThreadPoolExecutor(os.cpu_count())
    try:
        filled = pool.map(fill, range(examples.size))
        deque(progress.track(filled, "Preparing examples", examples.size), maxlen=0)
    finally:
        pool.shutdown(cancel_futures=True)
    return table
