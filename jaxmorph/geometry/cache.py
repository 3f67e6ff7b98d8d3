"""A disk cache of arrays, keyed by the content that they were computed from."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from jaxmorph.locks import READING_NUMPY

Arrays = dict[str, np.ndarray]
_LIMIT_BYTES = 4 << 30
# Each entry holds a digest of its key and contents, under this name.
_SEAL = "seal"


def cache_folder() -> Path:
    """$JAXMORPH_CACHE, or the user's cache folder. It is safe to delete."""
    return Path(os.environ.get("JAXMORPH_CACHE") or user_cache_path("jaxmorph"))


def digest_of(name: str, arrays: Mapping[Any, np.ndarray]) -> str:
    digest = hashlib.sha256(name.encode())
    for label, array in sorted(arrays.items()):
        digest.update(f"{label}{array.dtype}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).tobytes())
    return digest.hexdigest()


def cached(
    name: str,
    arrays: Sequence[np.ndarray],
    compute: Callable[[], Arrays],
    folder: Path | None = None,
) -> Arrays:
    """`compute()`, or its stored result for the same name and arrays.

    Put every setting in the name, with a number to raise when the computation changes.
    Entries in a `folder` of the caller's own are never evicted.
    """
    key = digest_of(name, dict(enumerate(arrays)))
    path = (folder or cache_folder() / "arrays") / f"{name}-{key[:32]}.npz"
    # Damage comes out of zipfile and NumPy as many kinds of error.
    with (
        contextlib.suppress(Exception),
        READING_NUMPY,
        path.open("rb") as file,
        np.load(file) as stored,
    ):
        found = dict(stored)
        if found.pop(_SEAL) == digest_of(key, found):
            return found
    result = compute()
    # A full or read-only disk costs time, not the result.
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            np.savez(
                Path(scratch, path.name),
                allow_pickle=False,
                **result,
                **{_SEAL: digest_of(key, result)},
            )  # type: ignore[arg-type]
            Path(scratch, path.name).replace(path)
        # A look at every entry is slow, so one is taken for about every 64th of the limit written.
        if folder is None and int(key[:8], 16) / 16**8 < 64 * path.stat().st_size / _LIMIT_BYTES:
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
