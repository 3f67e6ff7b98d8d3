"""Process-wide settings that suit a command. The library itself never changes any."""

import atexit
import ctypes
import gc
import hashlib
import os
import platform
import re
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jaxmorph.geometry.cache import cache_folder

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def _compiled_folder() -> Path:
    """Compiled programs are specific to the instruction set, and home folders get shared."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    flags = next((line for line in lines if line.startswith(("flags", "Features"))), "")
    processor = hashlib.sha256((platform.machine() + flags).encode()).hexdigest()[:12]
    return cache_folder() / f"compiled-{processor}"


def tune_process() -> None:
    """Call before importing JAX. Whatever the user has set in the environment stays."""
    defaults = {
        "JAX_COMPILATION_CACHE_DIR": str(_compiled_folder()),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        # XLA logs a false alarm about processor features for each program that it reads back.
        "TF_CPP_MIN_LOG_LEVEL": "3",
        "XLA_FLAGS": "--xla_gpu_enable_triton_gemm=false",
    }
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
    # Importing and tracing make a million lasting objects, which the collector would keep scanning.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def keep_freed_memory() -> None:
    """Stop glibc from unmapping XLA's scratch memory after each step, only to fault it in again."""
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        for option, value in ((_M_MMAP_MAX, 0), (_M_ARENA_MAX, 1), (_M_TRIM_THRESHOLD, 2**31 - 1)):
            ctypes.CDLL(None).mallopt(option, value)


@contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """Leave by an exception, as on Ctrl-C, so that temporary files are removed on the way."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous or signal.SIG_DFL)


def heals_compiled_program(warning: str) -> bool:
    """If this is JAX's warning of a damaged entry in our cache, remove it: JAX never overwrites."""
    found = re.match(r"Error reading persistent compilation cache entry for '([\w.-]+)'", warning)
    folder = _compiled_folder()
    if not found or os.environ.get("JAX_COMPILATION_CACHE_DIR") != str(folder):
        return False
    # The warning names the function, but not which of its programs.
    for entry in folder.glob(f"{found[1]}-*"):
        with suppress(OSError):
            entry.unlink()
    return True
