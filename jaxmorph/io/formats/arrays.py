"""NumPy and MATLAB files, in which the names of arrays say what they hold."""

import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from math import prod
from pathlib import Path
from typing import IO, Any, BinaryIO

import numpy as np
from jaxtyping import Num

from jaxmorph.io.formats.stored import WIDEST_POINT, Stored
from jaxmorph.io.shape import Shape
from jaxmorph.io.validate import MAX_FACES, Malformed, check_counts
from jaxmorph.locks import READING_NUMPY

_VERTEX_NAMES = (
    "vertices", "verts", "vert", "vertex", "v", "points", "pos", "positions", "xyz", "nodes",
)  # fmt: skip
_FACE_NAMES = ("faces", "face", "f", "triangles", "triv", "tris", "tri", "connectivitylist")
_COLOUR_NAMES = ("colours", "colors", "vertex_colors", "rgb")

# Arrays are read on demand, so a large or pickled one that we do not need is never touched.
_Fields = Mapping[str, Callable[[], np.ndarray]]


def read_npy(path: Path) -> Stored:
    with READING_NUMPY, open(path, "rb") as file:
        return Stored(_point_rows(_read_array(file)))


def read_npz(path: Path) -> Stored:
    try:
        with zipfile.ZipFile(path) as archive:

            def member(name: str) -> np.ndarray:
                with READING_NUMPY, archive.open(name) as file:
                    return _read_array(file)

            fields = {
                n.removesuffix(".npy").lower(): partial(member, n) for n in archive.namelist()
            }
            if set(fields) == {"arr_0", "arr_1"}:
                fields = {"vertices": fields["arr_0"], "faces": fields["arr_1"]}
            return _shape_in(fields)
    except (zipfile.BadZipFile, zlib.error, NotImplementedError, RuntimeError) as error:
        raise Malformed(f"is truncated, damaged or not an NPZ file ({error})") from None


def read_mat(path: Path) -> Stored:
    import scipy.io

    try:
        with open(path, "rb") as file:
            variables = scipy.io.loadmat(file, simplify_cells=True)
    except NotImplementedError:
        raise Malformed("is a MATLAB v7.3 (HDF5) file; save it with save(..., '-v7')") from None
    except Exception as error:  # SciPy reports damage with a dozen exception types.
        raise Malformed(f"is truncated, damaged or not a MATLAB file ({error})") from None

    structs = dict(_structs(variables, "the top level"))
    shapes = [name for name, fields in structs.items() if _holds_vertices(fields)]
    if len(shapes) > 1:
        raise Malformed(f"holds several shapes ({', '.join(shapes[:5])}); save one to a file")
    stored = _shape_in(structs[shapes[0] if shapes else "the top level"])
    faces = stored.faces
    # MATLAB counts from 1, but a file that Python wrote may not.
    if faces is not None and faces.dtype.kind in "iuf" and faces.size and faces.min() > 0:
        return stored._replace(faces=faces - 1)
    return stored


def write_npy(file: BinaryIO, shape: Shape) -> None:
    np.save(file, shape.vertices)


def write_npz(file: BinaryIO, shape: Shape) -> None:
    colours: dict[str, Any] = {} if shape.colours is None else {"colours": shape.colours}
    np.savez(file, vertices=shape.vertices, faces=shape.faces, **colours)


def _read_array(file: IO[bytes]) -> np.ndarray:
    npy = np.lib.format
    try:
        wide = npy.read_magic(file) != (1, 0)
        shape, _, dtype = (npy.read_array_header_2_0 if wide else npy.read_array_header_1_0)(file)
    except Exception as error:  # The header is Python source, and fails as its parser does.
        raise Malformed(f"is truncated, damaged or not a NumPy file ({error})") from None
    if dtype.hasobject:
        raise Malformed("holds pickled Python objects, which are never loaded; save plain arrays")
    is_indices = dtype.kind in "iu"
    check_counts(**{"faces" if is_indices else "vertices": max(shape, default=0)})
    if prod(shape) > WIDEST_POINT * MAX_FACES:
        raise Malformed(f"holds an array of shape {shape}, which is too large for one shape")
    file.seek(0)
    try:
        return npy.read_array(file, allow_pickle=False)
    except (ValueError, EOFError):
        raise Malformed(f"is truncated: it ends inside an array of shape {shape}") from None


def _structs(struct: dict[str, Any], name: str) -> Iterator[tuple[str, _Fields]]:
    """The arrays in a struct, then those in each struct inside it."""
    arrays = {key: value for key, value in struct.items() if isinstance(value, np.ndarray)}
    yield name, {key.lower(): partial(np.asarray, value) for key, value in arrays.items()}
    for key, value in struct.items():
        for index, item in enumerate(value if isinstance(value, list) else [value]):
            if isinstance(item, dict):
                yield from _structs(item, f"{key}({index + 1})" if item is not value else key)


def _holds_vertices(fields: _Fields) -> bool:
    return any(name in fields for name in _VERTEX_NAMES) or all(axis in fields for axis in "xyz")


def _shape_in(fields: _Fields) -> Stored:
    def first(names: tuple[str, ...]) -> np.ndarray | None:
        return next((fields[name]() for name in names if name in fields), None)

    points = first(_VERTEX_NAMES)
    if points is None and _holds_vertices(fields):
        axes = [fields[axis]().ravel() for axis in "xyz"]
        if len({len(axis) for axis in axes}) > 1:
            raise Malformed("its arrays x, y and z differ in length")
        points = np.stack(axes, axis=1)
    if points is None and len(fields) == 1:
        points = first(tuple(fields))
    if points is None:
        raise Malformed(
            "has no array named vertices, verts, V or points; "
            f"it holds: {', '.join(list(fields)[:10]) or 'no arrays'}"
        )
    vertices, faces, colours = _point_rows(points), first(_FACE_NAMES), first(_COLOUR_NAMES)
    if faces is not None:
        faces = np.atleast_2d(faces.squeeze())
        faces = faces.T if len(faces) == 3 and faces.shape[1] > 4 else faces
    per_vertex = colours is not None and colours.shape in ((len(vertices), 3), (len(vertices), 4))
    return Stored(vertices, faces, colours if per_vertex else None)


def _point_rows(array: np.ndarray) -> Num[np.ndarray, "n 3"]:
    """The coordinates in an array of points, which may carry more columns or lie on its side."""
    if set("xyz") <= set(array.dtype.names or ()):
        return np.stack([array[axis].ravel() for axis in "xyz"], axis=1)
    if array.ndim == 3 and len(array) > 1:
        raise Malformed(
            f"holds a sequence of {len(array):,} shapes (an array of shape {array.shape}), "
            "where one is needed; save one frame to its own file"
        )
    array = array[0] if array.ndim == 3 and len(array) else array
    if array.ndim == 2 and len(array) in (3, 6) and array.shape[1] > WIDEST_POINT:
        return array[:3].T
    if array.ndim == 2 and 3 < array.shape[1] <= WIDEST_POINT:
        return array[:, :3]
    return array
