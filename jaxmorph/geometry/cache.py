"""A disk cache of arrays, keyed by the content that they were computed from."""

import contextlib
import hashlib
import os
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from jaxmorph.locks import READING_NUMPY

Arrays = dict[str, np.ndarray]
_LIMIT_BYTES = 4 << 30


def cache_folder() -> Path:
    """$JAXMORPH_CACHE, or the user's cache folder. It is safe to delete."""
    return Path(os.environ.get("JAXMORPH_CACHE") or user_cache_path("jaxmorph"))


def cached(name: str, arrays: Sequence[np.ndarray], compute: Callable[[], Arrays]) -> Arrays:
    """`compute()`, or its stored result for the same name and arrays.

    Put every setting in the name, with a number to raise when the computation changes.
    """
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).tobytes())
    path = cache_folder() / "arrays" / f"{name}-{digest.hexdigest()[:32]}.npz"
    unreadable = (OSError, ValueError, EOFError, zipfile.BadZipFile)
    with (
        contextlib.suppress(*unreadable),
        READING_NUMPY,
        path.open("rb") as file,
        np.load(file) as stored,
    ):
        return dict(stored)
    result = compute()
    # A full or read-only disk costs time, not the result.
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            np.savez(Path(scratch, path.name), allow_pickle=False, **result)
            Path(scratch, path.name).replace(path)
        _evict_oldest(path.parent)
    return result


def _evict_oldest(folder: Path) -> None:
    entries = [(path.stat(), path) for path in folder.glob("*.npz")]
    excess = sum(status.st_size for status, _ in entries) - _LIMIT_BYTES
    for status, path in sorted(entries, key=lambda entry: entry[0].st_mtime):
        if excess <= 0:
            break
        path.unlink(missing_ok=True)
        excess -= status.st_size
