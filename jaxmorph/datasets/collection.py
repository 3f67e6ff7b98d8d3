"""Many shapes, read one at a time, so that memory never holds them all."""

import os
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from jaxmorph.errors import InputError
from jaxmorph.geometry.cache import digest_of
from jaxmorph.io.atomic import PathLike
from jaxmorph.io.formats.npy import npz_fields, read_header
from jaxmorph.io.read import ShapeLike, ShapeWarning, as_shape, shape_files
from jaxmorph.io.shape import Shape
from jaxmorph.io.validate import Malformed, validated
from jaxmorph.progress import track

Shapes = PathLike | Sequence[ShapeLike] | np.ndarray
_MOST_NAMED = 10


class Member(NamedTuple):
    """`name` is fit to name a file with, and `digest` changes when the shape does."""

    name: str
    load: Callable[[], Shape]
    digest: str = ""


def digest(shape: Shape) -> str:
    return digest_of("shape", {0: shape.vertices, 1: shape.faces})


def quietly(shape: ShapeLike, name: str) -> Shape:
    """A line for each file's holes would bury the progress."""
    with warnings.catch_warnings(action="ignore", category=ShapeWarning):
        return as_shape(shape, name, gaps=True)


class _Sequence:
    """The frames of an .npz. Reading them in order unpacks the file once."""

    def __init__(self, path: Path) -> None:
        with npz_fields(path) as fields:
            self._faces = fields["faces"]() if "faces" in fields else None
            archive, self._path, self._lock = zipfile.ZipFile(path), path, Lock()
            names = [name for name in archive.namelist() if name.lower() == "vertices.npy"]
            if not names:
                raise Malformed("has no array named vertices")
            self._file = archive.open(names[0])
            self.shape, by_column, self._type = read_header(self._file)
            self._whole = fields["vertices"]() if by_column else None
        if len(self.shape) != 3 or self.shape[2] > 3:
            raise Malformed(f"its vertices must have shape frames × n × 3, not {self.shape}")
        self._start, self._size = (
            self._file.tell(),
            self.shape[1] * self.shape[2] * self._type.itemsize,
        )
        if self.shape[0] * self._size > archive.getinfo(names[0]).file_size:
            raise Malformed(f"is truncated: it ends inside an array of shape {self.shape}")

    def frame(self, index: int) -> Shape:
        name = f"{self._path}, frame {index}"
        if self._whole is not None:
            return validated(self._whole[index], self._faces, name, gaps=True)
        try:
            with self._lock:
                self._file.seek(self._start + index * self._size)
                points = np.frombuffer(self._file.read(self._size), self._type)
            return validated(points.reshape(self.shape[1:]), self._faces, name, gaps=True)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise InputError(f"{name}: is truncated or damaged ({error})") from None


def _listed(given: Shapes, apart: Iterable[object]) -> list[Member]:
    if not isinstance(given, str | os.PathLike):
        shapes: Any = given
        return [
            Member(_name(shapes[k], k), partial(quietly, shapes[k], f"shape {k}"))
            for k in range(len(shapes))
        ]
    path = Path(given)
    if path.is_file():
        if path.suffix.lower() != ".npz":
            raise InputError(f"{path}: expected a folder of shapes, or an .npz of frames")
        try:
            frames = _Sequence(path)
        except (Malformed, OSError) as error:
            raise InputError(f"{path}: {error}") from None
        return [Member(f"frame_{k:03}", partial(frames.frame, k)) for k in range(frames.shape[0])]
    others = [Path(other).resolve() for other in apart if isinstance(other, str | os.PathLike)]
    files = [f for f in shape_files(path) if not any(map(f.resolve().is_relative_to, others))]
    # A data set may keep its shapes in one subfolder, whose name then says nothing.
    root = Path(os.path.commonpath([file.parent for file in files] or [path]))
    names = ["__".join(file.relative_to(root).parts) for file in files]
    stems = [name.removesuffix(file.suffix) for name, file in zip(names, files, strict=True)]
    counts = Counter(stem.lower() for stem in stems)
    return [
        Member(stem if counts[stem.lower()] == 1 else name, partial(quietly, file, name))
        for stem, name, file in zip(stems, names, files, strict=True)
    ]


def _name(shape: object, index: int) -> str:
    name = shape.name if isinstance(shape, Shape) else shape
    named = isinstance(name, str | os.PathLike) and name != Shape.name
    return Path(name).stem if named else f"shape_{index:03}"  # type: ignore[arg-type]


def members_of(
    given: Shapes, apart: Iterable[object] = (), visit: Callable[[Shape], object] = id
) -> list[Member]:
    """The shapes of a folder, an .npz sequence or a list, each read and visited once.

    Every unreadable one is named before any work starts. Files in `apart` are not members.
    """
    members, faults, seen = [], [], Counter[str]()
    for name, load, _ in track(_listed(given, apart), "Reading"):
        try:
            visit(shape := load())
        except InputError as error:
            faults.append(str(error))
            continue
        seen[name.lower()] += 1
        name += f"_{seen[name.lower()]}" * (seen[name.lower()] > 1)
        members.append(Member(name, load, digest(shape)))
    if faults:
        more = [f"and {len(faults) - _MOST_NAMED} more"] * (len(faults) > _MOST_NAMED)
        raise InputError("\n".join(faults[:_MOST_NAMED] + more))
    if not members:
        raise InputError("there are no shapes to work on")
    return members
