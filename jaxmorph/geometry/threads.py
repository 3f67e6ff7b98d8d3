"""Threads: one for BLAS, and one for each shape of a pair."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Given = TypeVar("Given")
Made = TypeVar("Made")
_libraries = cache(ThreadpoolController)
_lock, _limit, _holders = Lock(), ExitStack(), 0


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """NumPy and SciPy each bring a pool of threads, and small products in turn starve both.

    The limit is the whole process's, so it lifts only when the last thread has left.
    """
    global _holders
    with _lock:
        if not _holders:
            _limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()


def on_both(function: Callable[[Given], Made], first: Given, second: Given) -> tuple[Made, Made]:
    """Work on two shapes at once. A thread each beats BLAS's own threads on matrices this small."""
    import jax

    device = jax.config.jax_default_device  # type: ignore[attr-defined]

    def on_callers_device(given: Given) -> Made:
        with jax.default_device(device):
            return function(given)

    with single_threaded_blas(), ThreadPoolExecutor(2) as pool:
        ours, theirs = pool.map(on_callers_device, (first, second))
    return ours, theirs
