"""Writing shapes, morphs and arrays. Every output appears whole or not at all."""

import hashlib
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from jaxmorph.errors import InputError
from jaxmorph.io.atomic import PathLike, atomic_path, check_output, scratch_folder
from jaxmorph.io.formats import ply_writer, text
from jaxmorph.io.moved import current_extras
from jaxmorph.io.read import ShapeLike, ShapeWarning, as_shape
from jaxmorph.io.shape import Shape
from jaxmorph.io.validate import Malformed, validated, validated_frames
from jaxmorph.io.writers import WRITERS, check_holds, left_out

SHAPE_SUFFIXES = tuple(WRITERS)
MESH_SUFFIXES = tuple(suffix for suffix, writer in WRITERS.items() if "faces" in writer.holds)
_FRAME_COMMENT = "frame of a jaxmorph morph"


@contextmanager
def output_file(path: PathLike) -> Iterator[BinaryIO]:
    """A binary file that becomes `path` if the block succeeds."""
    try:
        with atomic_path(path) as temporary, open(temporary, "wb") as file:
            yield file
    except Malformed as fault:
        raise InputError(f"{path}: {fault}") from None


def _hashed(stem: str, ending: str, content: bytes) -> str:
    return f"{stem}-{hashlib.sha256(content).hexdigest()[:10]}{ending}"


def _beside(path: Path, ending: str, content: bytes) -> str:
    """A side file never replaces one with other contents, which another shape may still use."""
    stem = re.sub(r"[\s#]", "_", path.stem)
    names = [stem + ending] * (ending in (".mtl", ".bin")) + [_hashed(stem, ending, content)]
    for place in map(path.with_name, names):
        if (
            place.is_file()
            and place.stat().st_size == len(content)
            and place.read_bytes() == content
        ):
            return place.name
        if not os.path.lexists(place):
            with output_file(place) as file:
                file.write(content)
            return place.name
    raise InputError(f"{place}: is in the way of a side file of {path}")


def note_left_out(path: PathLike, lost: Sequence[str]) -> None:
    if lost:
        warnings.warn(f"{path}: is written without {', '.join(lost)}", ShapeWarning, stacklevel=3)


def save_shape(path: PathLike, shape: ShapeLike, colours: ArrayLike | None = None) -> None:
    """Write a mesh or point cloud in the format that the suffix names.

    `colours` (bytes, or fractions up to 1) replace the shape's own. One `ShapeWarning` names
    whatever the format cannot hold.
    """
    suffix = check_output(path, suffixes=SHAPE_SUFFIXES).suffix.lower()
    shape = check_holds(path, as_shape(shape, str(path), gaps=True))
    if colours is not None:
        shape = validated(shape.vertices, shape.faces, str(path), colours, True, shape.extras)
    with output_file(path) as file:
        WRITERS[suffix].write(file, shape, current_extras(shape), partial(_beside, Path(path)))
    note_left_out(path, left_out(shape, suffix))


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
    folder: PathLike, shape: Shape, frames: ArrayLike, colours: np.ndarray | None = None
) -> None:
    """Write `frame_000.ply`, `frame_001.ply`, ... in place of any earlier morph in `folder`.

    Each is `shape` at one of the `frames`, and in that frame's `colours` if there are any.
    """
    positions = validated_frames(frames, shape.faces, str(folder), gaps=True)[0]
    earlier = check_mesh_folder(folder)
    path, lost = Path(os.path.realpath(folder)), left_out(shape, ".ply")
    digits = max(3, len(str(len(positions) - 1)))
    shape = replace(shape, extras=shape.extras and replace(shape.extras, rig=None))
    # A folder that exists is kept: it may be a mount point or someone's working directory.
    exists = path.exists()
    with scratch_folder(folder, inside=exists) as scratch:
        new = scratch / "new"
        new.mkdir()
        beside = cache(partial(_beside, new / "texture"))
        for index, vertices in enumerate(positions):
            painted = shape.colours if colours is None else colours[index]
            frame = replace(shape, vertices=vertices, colours=painted)
            with open(new / f"frame_{index:0{digits}}.ply", "wb") as file:
                ply_writer.write(file, frame, current_extras(frame), beside, _FRAME_COMMENT)
        if exists:
            out = [(frame, scratch / frame.name) for frame in earlier]
            _move_all(out + [(made, path / made.name) for made in sorted(new.iterdir())])
        else:
            _move_all([(new, path)])
    note_left_out(folder, lost)


def _is_frame(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    if path.stem.startswith("texture-"):
        return path.name == _hashed("texture", path.suffix, path.read_bytes())
    with open(path, "rb") as file:
        numbered = path.suffix == ".ply" and path.stem.removeprefix("frame_").isdecimal()
        return numbered and _FRAME_COMMENT.encode() in file.read(100)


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
