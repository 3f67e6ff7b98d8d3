"""NumPy's own containers. A header's claims are checked against the file before any allocation."""

import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from math import prod
from pathlib import Path
from typing import IO

import numpy as np

from jaxmorph.io.formats.stored import WIDEST_POINT
from jaxmorph.io.validate import MAX_FACES, Malformed, check_counts
from jaxmorph.locks import READING_NUMPY

# Arrays are read on demand, so a large or pickled one that we do not need is never touched.
Fields = Mapping[str, Callable[[], np.ndarray]]
# Deflate shrinks data by no more than this.
_BEST_COMPRESSION = 1032


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The shape, whether the order is Fortran's, and the type."""
    npy = np.lib.format
    try:
        wide = npy.read_magic(file) != (1, 0)
        shape, by_column, dtype = (
            npy.read_array_header_2_0 if wide else npy.read_array_header_1_0
        )(file)
    except Exception as error:  # The header is Python source, and fails as its parser does.
        raise Malformed(f"is truncated, damaged or not a NumPy file ({error})") from None
    if dtype.hasobject:
        raise Malformed("holds pickled Python objects, which are never loaded; save plain arrays")
    is_indices = dtype.kind in "iu"
    check_counts(**{"faces" if is_indices else "vertices": max(shape, default=0)})
    return shape, by_column, dtype


def read_array(file: IO[bytes], room: int) -> np.ndarray:
    """The array in a stream of `room` bytes."""
    shape, _, dtype = read_header(file)
    if prod(shape) * max(dtype.itemsize // 8, 1) > WIDEST_POINT * MAX_FACES:
        raise Malformed(f"holds an array of shape {shape}, which is too large for one shape")
    truncated = Malformed(f"is truncated: it ends inside an array of shape {shape}")
    if prod(shape) * dtype.itemsize > room:
        raise truncated
    file.seek(0)
    try:
        return np.lib.format.read_array(file, allow_pickle=False)
    except (ValueError, EOFError):
        raise truncated from None


@contextmanager
def npz_fields(path: Path) -> Iterator[Fields]:
    """The arrays of an .npz by name, in lower case."""
    try:
        with zipfile.ZipFile(path) as archive:

            def member(entry: zipfile.ZipInfo) -> np.ndarray:
                deflated = entry.compress_type != zipfile.ZIP_STORED
                most = path.stat().st_size * (_BEST_COMPRESSION if deflated else 1)
                with READING_NUMPY, archive.open(entry) as file:
                    return read_array(file, min(entry.file_size, most))

            yield {
                e.filename.removesuffix(".npy").lower(): partial(member, e)
                for e in archive.infolist()
            }
    except (zipfile.BadZipFile, zlib.error, NotImplementedError, RuntimeError) as error:
        raise Malformed(f"is truncated, damaged or not an NPZ file ({error})") from None
