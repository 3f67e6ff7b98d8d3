"""Shapes from files, folders and arrays."""

import os
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from jaxmorph.errors import InputError
from jaxmorph.io.atomic import PathLike
from jaxmorph.io.defects import describe_defects
from jaxmorph.io.formats import arrays, brains, las, obj, off, pcd, ply, slicer, stl, table, vtk
from jaxmorph.io.formats.gltf import read as gltf
from jaxmorph.io.formats.stored import Stored
from jaxmorph.io.shape import Shape, present
from jaxmorph.io.trimeshes import from_trimesh
from jaxmorph.io.validate import Malformed, validated


@runtime_checkable
class HasVertices(Protocol):
    """Such as trimesh's meshes and clouds."""

    @property
    def vertices(self) -> Any: ...


ShapeLike = PathLike | Shape | HasVertices | tuple[ArrayLike, ArrayLike] | ArrayLike

MAX_FILE_BYTES = 4_000_000_000
_READERS: dict[str, Callable[[Path], Stored]] = {
    ".obj": obj.read,
    ".off": off.read,
    ".ply": ply.read,
    ".stl": stl.read,
    ".glb": gltf.read,
    ".gltf": gltf.read,
    **dict.fromkeys([".xyz", ".pts", ".txt", ".csv"], table.read),
    ".npy": arrays.read_npy,
    ".npz": arrays.read_npz,
    ".mat": arrays.read_mat,
    ".pcd": pcd.read,
    **dict.fromkeys([".las", ".laz"], las.read),
    **dict.fromkeys([".vtk", ".vtp"], vtk.read),
    ".gii": brains.read_gifti,
    **dict.fromkeys(brains.FREESURFER_SUFFIXES, brains.read_freesurfer),
}
_CONVERSIONS = {
    "fbx usd usda usdc usdz dae blend abc 3ds x3d wrl": "export it from Blender as .glb",
    "e57 ptx": "convert it to .ply with CloudCompare",
    "3mf amf step stp iges igs": "export it as .stl from the program that made it",
    "nii nrrd mha mgz dcm": "it is a volume image; segment it and export a model, as 3D Slicer can",
    "vtu vtm": "extract its surface in ParaView and save that as .vtp",
    "gz zip xz 7z tar": "unpack it first",
}
# Data sets also keep notes, splits, labels and caches in these formats.
_GENERAL_PURPOSE = (".txt", ".csv", ".npy", ".npz", ".mat")
_IMPOSTORS = {
    rb"version https://git-lfs": "is a Git LFS pointer, not a shape; run `git lfs pull`",
    rb"\s*<(!doctype )?html": "is a web page, not a shape; download the raw file",
    rb"\x1f\x8b\x08": "is compressed with gzip; unpack it first",
    rb"(\xef\xbb\xbf)?\s*\Z": "is empty",
}


class ShapeWarning(UserWarning):
    """A mesh was read, but has flaws such as holes or loose vertices."""


def load_shape(path: PathLike) -> Shape:
    """Read a mesh or point cloud. Vertex i in the file is vertex i in the result.

    Raises `InputError` for a file that cannot be used, and issues one `ShapeWarning` that
    lists the flaws of a mesh that can.
    """
    file = Path(path)
    try:
        # Arithmetic on a damaged file's numbers may overflow before the validator names them.
        with np.errstate(all="ignore"):
            stored = _reader_for(file)(file)
            shape = validated(*stored[:2], str(path), stored.colours, True, stored.extras)
    except Malformed as fault:
        raise InputError(f"{path}: {fault}") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from error
    if defects := describe_defects(shape, seams_expected=file.suffix.lower() in (".glb", ".gltf")):
        warnings.warn(f"{path}: {', '.join(defects)}", ShapeWarning, stacklevel=2)
    return shape


def as_shape(shape: ShapeLike, name: str = "shape", *, gaps: bool = False) -> Shape:
    """A validated shape from a path, a `Shape`, a trimesh object, `(vertices, faces)` or points.

    `name` stands for the shape in messages, unless it has a name or path of its own.
    `gaps` lets a cloud keep its rows of NaN.
    """
    if isinstance(shape, str | os.PathLike):
        shape = load_shape(shape)
        if gaps or present(shape.vertices).all():
            return shape
    if isinstance(shape, Shape):
        name = name if shape.name == Shape.name else shape.name
        return validated(shape.vertices, shape.faces, name, shape.colours, gaps, shape.extras)
    if isinstance(shape, tuple) and len(shape) == 2:
        return validated(shape[0], shape[1], name, gaps=gaps)
    if hasattr(shape, "to_geometry"):  # A trimesh.Scene, as trimesh.load gives for a GLB.
        shape = shape.to_geometry()
    if isinstance(shape, HasVertices):
        return from_trimesh(shape, name, gaps)
    return validated(shape, None, name, gaps=gaps)  # type: ignore[arg-type]


def shape_files(folder: PathLike) -> list[Path]:
    """The shape files in and below a folder, sorted so that `2` comes before `10`.

    Hidden files are left out. TXT, CSV, NPY, NPZ and MAT files count only when there is no
    file in a format made for shapes, and text files only when they hold rows of points.
    """
    if not os.path.isdir(folder):
        raise InputError(f"{folder}: {'is not a' if os.path.exists(folder) else 'no such'} folder")
    try:
        files = [file for file in _walk(Path(folder), set()) if file.suffix.lower() in _READERS]
        found = [file for file in files if file.suffix.lower() not in _GENERAL_PURPOSE] or [
            file
            for file in files
            if _READERS[file.suffix.lower()] is not table.read or table.holds_points(file)
        ]
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be read: {error.strerror}") from error
    if not found:
        raise InputError(f"{folder}: holds no shape files ({', '.join(_READERS)})")
    return sorted(found, key=lambda file: (_natural_key(file), file))


def _reader_for(file: Path) -> Callable[[Path], Stored]:
    if not file.exists():
        raise Malformed("no such file")
    if not file.is_file():
        raise Malformed(f"is a {'folder' if file.is_dir() else 'device or pipe'}, not a file")
    size = file.stat().st_size
    if size > MAX_FILE_BYTES:
        raise Malformed(f"has {size:,} bytes, more than the limit of {MAX_FILE_BYTES:,}")
    with open(file, "rb") as stream:
        start = stream.read(4096)
    for pattern, cause in _IMPOSTORS.items():
        if re.match(pattern, start, re.IGNORECASE):
            raise Malformed(cause)
    suffix = file.suffix.lower()
    if suffix in slicer.SUFFIXES:
        return slicer.read
    if suffix in _READERS:
        return _READERS[suffix]
    # FreeSurfer's surfaces have names of any kind, such as lh.sphere.reg.
    if start.startswith(brains.FREESURFER_MAGIC):
        return brains.read_freesurfer
    for suffixes, advice in _CONVERSIONS.items():
        if suffix[1:] in suffixes.split():
            raise Malformed(f"{suffix} cannot be read; {advice}")
    raise Malformed(f"unknown format; the name must end in one of: {', '.join(_READERS)}")


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Visible files, through symbolic links but through each folder only once."""
    seen.add(folder.resolve())
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith("."):
            continue
        if not entry.is_dir():
            yield entry
        elif entry.resolve() not in seen:
            yield from _walk(entry, seen)


def _natural_key(file: Path) -> list[str]:
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in file.parts]
