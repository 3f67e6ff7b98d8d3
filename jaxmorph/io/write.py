"""Writing shapes, morphs and arrays. Every output appears whole or not at all."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from jaxmorph.errors import InputError
from jaxmorph.io.atomic import PathLike, atomic_path, check_output, scratch_folder
from jaxmorph.io.formats import arrays, glb_writer, obj, off, ply, stl, table, text
from jaxmorph.io.read import ShapeLike, as_shape
from jaxmorph.io.shape import Shape, present
from jaxmorph.io.validate import Malformed, validated, validated_frames

_WRITERS: dict[str, Callable[[BinaryIO, Shape], None]] = {
    ".ply": ply.write,
    ".obj": obj.write,
    ".off": off.write,
    ".stl": stl.write,
    ".glb": glb_writer.write,
    **{end: partial(table.write, suffix=end) for end in (".xyz", ".pts", ".txt", ".csv")},
    ".npy": arrays.write_npy,
    ".npz": arrays.write_npz,
}
SHAPE_SUFFIXES = tuple(_WRITERS)
MESH_SUFFIXES = (".ply", ".obj", ".off", ".glb", ".stl")
_FRAME_COMMENT = "frame of a jaxmorph morph"


@contextmanager
def output_file(path: PathLike) -> Iterator[BinaryIO]:
    """A binary file that becomes `path` if the block succeeds."""
    try:
        with atomic_path(path) as temporary, open(temporary, "wb") as file:
            yield file
    except Malformed as fault:
        raise InputError(f"{path}: {fault}") from None


def check_holds(path: PathLike, shape: Shape) -> Shape:
    """Refuse, before any work, a format that could not hold the shape."""
    if Path(path).suffix.lower() == ".stl" and not shape.is_mesh:
        raise InputError(f"{path}: STL cannot hold a point cloud; use .ply or .xyz")
    if Path(path).suffix.lower() == ".glb" and not present(shape.vertices).all():
        raise InputError(f"{path}: glTF cannot hold the missing points of {shape.name}; use .ply")
    return shape


def save_shape(path: PathLike, shape: ShapeLike, colours: ArrayLike | None = None) -> None:
    """Write a mesh or point cloud in the format that the suffix names.

    `colours` (bytes, or fractions up to 1) replace the shape's own.
    """
    suffix = Path(path).suffix.lower()
    check_output(path, suffixes=SHAPE_SUFFIXES)
    shape = check_holds(path, as_shape(shape, str(path), gaps=True))
    if colours is not None:
        shape = validated(shape.vertices, shape.faces, str(path), colours, gaps=True)
    with output_file(path) as file:
        _WRITERS[suffix](file, shape)


def save_arrays(path: PathLike, /, **named: ArrayLike) -> None:
    """Write named arrays as one `.npz`."""
    values: dict[str, Any] = {name: np.asarray(array) for name, array in named.items()}
    if any(array.dtype.hasobject for array in values.values()):
        raise InputError(f"{path}: only plain arrays can be saved, not Python objects")
    with output_file(path) as file:
        np.savez(file, **values)


def save_indices(path: PathLike, indices: ArrayLike) -> None:
    """Write one integer a line."""
    with output_file(path) as file:
        text.write_rows(file, "%d\n", np.reshape(indices, (-1, 1)))


def check_mesh_folder(folder: PathLike) -> list[Path]:
    """Refuse a folder that holds anything but an earlier morph, and return that morph's files."""
    path = Path(folder)
    if not path.exists():
        return []
    if not path.is_dir():
        raise InputError(f"{folder}: is a file, where a folder is needed")
    entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith("."))
    for entry in entries:
        if not _is_frame(entry):
            raise InputError(
                f"{folder}: holds {entry.name}, which is not a frame of an earlier morph; "
                "choose a new or empty folder"
            )
    return entries


def save_mesh_folder(
    folder: PathLike, frames: ArrayLike, faces: ArrayLike | None, colours: ArrayLike | None = None
) -> None:
    """Write `frame_000.ply`, `frame_001.ply`, ... in place of any earlier morph in `folder`."""
    positions, first = validated_frames(frames, faces, str(folder), colours, gaps=True)
    earlier = check_mesh_folder(folder)
    path = Path(os.path.realpath(folder))
    digits = max(3, len(str(len(positions) - 1)))
    names = [f"frame_{index:0{digits}}.ply" for index in range(len(positions))]
    # A folder that exists is kept: it may be a mount point or someone's working directory.
    exists = path.exists()
    with scratch_folder(folder, inside=exists) as scratch:
        new = scratch / "new"
        new.mkdir()
        for name, vertices in zip(names, positions, strict=True):
            with open(new / name, "wb") as file:
                ply.write(file, Shape(vertices, first.faces, name, first.colours), _FRAME_COMMENT)
        if exists:
            out = [(frame, scratch / frame.name) for frame in earlier]
            _move_all(out + [(new / name, path / name) for name in names])
        else:
            _move_all([(new, path)])


def _is_frame(path: Path) -> bool:
    if path.is_symlink() or not path.is_file() or not path.stem.removeprefix("frame_").isdecimal():
        return False
    with open(path, "rb") as file:
        return path.suffix == ".ply" and _FRAME_COMMENT.encode() in file.read(100)


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Make every move, or undo those made."""
    done = []
    try:
        for source, destination in moves:
            os.replace(source, destination)
            done.append((source, destination))
    except BaseException:
        for source, destination in reversed(done):
            os.replace(destination, source)
        raise
