"""Sharing independent jobs among hosts, and then among local devices or worker processes."""

import io
import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from typing import TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxmorph.errors import InputError
from jaxmorph.progress import track

Job = TypeVar("Job")
Arrays = dict[str, np.ndarray]
_THREAD_COUNTS = (
    "PJRT_NPROC",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "IGL_NUM_THREADS",
)


@contextmanager
def job_pool(workers: int | None) -> Iterator[Executor | None]:
    """`workers` processes of one CPU thread each; or else a thread for each local device.

    With a single device there is no pool, and jobs run in the caller's thread.
    """
    pool: Executor
    settings = {}
    if workers is not None:
        # Libraries read these as they load, which is before a worker runs any code of ours.
        settings = dict.fromkeys(_THREAD_COUNTS, "1") | {"JAX_PLATFORMS": "cpu"}
        for name in ("jax_compilation_cache_dir", "jax_persistent_cache_min_compile_time_secs"):
            if getattr(jax.config, name) is not None:
                settings[name.upper()] = str(getattr(jax.config, name))
        jax.devices()  # This process keeps its own devices.
        pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
    elif jax.local_device_count() > 1:
        pool = _DevicePool()
    else:
        yield None
        return
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        yield pool
    finally:
        for name in settings:
            del os.environ[name]
        os.environ.update(before)
        pool.shutdown(cancel_futures=True)


class _DevicePool(ThreadPoolExecutor):
    def __init__(self) -> None:
        devices, started = jax.local_devices(), count()
        self._scopes = [jax.default_device(device) for device in devices]
        # The default device is a setting of each thread, and lasts as long as the thread.
        super().__init__(len(devices), initializer=lambda: self._scopes[next(started)].__enter__())


def run_jobs(
    work: Callable[[Job], Arrays], jobs: Sequence[Job], pool: Executor | None, description: str
) -> list[Arrays]:
    """Every job's result, in order, on every host. Each host works on its own share."""
    hosts = jax.process_count()
    share = jobs[jax.process_index() :: hosts]
    results: list[Arrays] | None = None
    try:
        running = map(work, share) if pool is None else pool.map(work, share)
        results = list(track(running, description, len(share)))
    finally:
        # A host that failed still takes part, or the others would wait for it for ever.
        shares = [results] if hosts == 1 else _from_every_host(results)
    finished = [found for found in shares if found is not None]
    if len(finished) < hosts:
        raise InputError("another process failed; its message gives the cause")
    return [finished[k % hosts][k // hosts] for k in range(len(jobs))]


def _from_every_host(results: list[Arrays] | None) -> list[list[Arrays] | None]:
    # As bytes, because results differ in size and JAX would round float64.
    buffer = io.BytesIO()
    if results is not None:
        named = {f"{k}/{name}": a for k, arrays in enumerate(results) for name, a in arrays.items()}
        np.savez(buffer, allow_pickle=False, **named)
    packed = np.frombuffer(buffer.getvalue(), np.uint8)
    sizes = multihost_utils.process_allgather(np.int32(len(packed)))
    rows = multihost_utils.process_allgather(np.pad(packed, (0, sizes.max() + 1 - len(packed))))
    return [_unpacked(row[:size]) if size else None for row, size in zip(rows, sizes, strict=True)]


def _unpacked(packed: np.ndarray) -> list[Arrays]:
    results: dict[str, Arrays] = {}
    with np.load(io.BytesIO(packed.tobytes()), allow_pickle=False) as stored:
        for key, array in stored.items():
            job, name = key.split("/", 1)
            results.setdefault(job, {})[name] = array
    return list(results.values())
