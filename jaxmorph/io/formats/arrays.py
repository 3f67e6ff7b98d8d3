"""NumPy and MATLAB files, in which the names of arrays say what they hold."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from jaxtyping import Num

from jaxmorph.io.formats.npy import Fields, npz_fields, read_array
from jaxmorph.io.formats.stored import WIDEST_POINT, Stored
from jaxmorph.io.shape import Shape
from jaxmorph.io.validate import Malformed
from jaxmorph.locks import READING_NUMPY

_VERTEX_NAMES = (
    "vertices", "verts", "vert", "vertex", "v", "points", "pos", "positions", "xyz", "nodes",
)  # fmt: skip
_FACE_NAMES = (
    "faces", "face", "f", "triangles", "triv", "tris", "tri", "connectivitylist", "t", "cells",
    "elements", "simplices", "polygons", "polys", "indices", "connectivity", "quads",
)  # fmt: skip
# These may also name times, transforms or lists, so they count only if they look like faces.
_VAGUE_NAMES = ("t", "cells", "elements", "indices")
_COLOUR_NAMES = ("colours", "colors", "vertex_colors", "rgb")

# No camera's picture is longer than this many times its height.
_WIDEST_IMAGE = 4


def read_npy(path: Path) -> Stored:
    with READING_NUMPY, open(path, "rb") as file:
        return Stored(_point_rows(read_array(file, path.stat().st_size), may_be_image=True))


def read_npz(path: Path) -> Stored:
    with npz_fields(path) as fields:
        if set(fields) == {"arr_0", "arr_1"}:
            return _shape_in({"vertices": fields["arr_0"], "faces": fields["arr_1"]})
        return _shape_in(fields)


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


def write_npy(file: BinaryIO, shape: Shape, *_: object) -> None:
    np.save(file, shape.vertices)


def write_npz(file: BinaryIO, shape: Shape, *_: object) -> None:
    colours: dict[str, Any] = {} if shape.colours is None else {"colours": shape.colours}
    np.savez(file, vertices=shape.vertices, faces=shape.faces, **colours)


def _structs(struct: dict[str, Any], name: str) -> Iterator[tuple[str, Fields]]:
    """The arrays in a struct, then those in each struct inside it."""
    arrays = {key: value for key, value in struct.items() if isinstance(value, np.ndarray)}
    yield name, {key.lower(): partial(np.asarray, value) for key, value in arrays.items()}
    for key, value in struct.items():
        for index, item in enumerate(value if isinstance(value, list) else [value]):
            if isinstance(item, dict):
                yield from _structs(item, f"{key}({index + 1})" if item is not value else key)


def _holds_vertices(fields: Fields) -> bool:
    return any(name in fields for name in _VERTEX_NAMES) or all(axis in fields for axis in "xyz")


def _shape_in(fields: Fields) -> Stored:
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
    vertices = _point_rows(points, may_be_image=not {"vertices", *_FACE_NAMES} & set(fields))
    faces, colours = _faces_in(fields, len(vertices)), first(_COLOUR_NAMES)
    per_vertex = colours is not None and colours.shape in ((len(vertices), 3), (len(vertices), 4))
    return Stored(vertices, faces, colours if per_vertex else None)


def _faces_in(fields: Fields, vertex_count: int) -> np.ndarray | None:
    """The array with a name for faces; else the one array that can only be triangles."""

    def upright(array: np.ndarray) -> np.ndarray:
        rows = np.atleast_2d(array.squeeze())
        return rows.T if len(rows) == 3 and rows.shape[1] > 4 else rows

    def are_triangles(name: str) -> bool:
        try:
            rows = upright(fields[name]())
        except Malformed:
            return False
        if rows.dtype.kind not in "iuf" or rows.shape[1:] != (3,) or 3 * len(rows) < vertex_count:
            return False
        in_range = (rows == np.rint(rows)).all() and rows.min() >= 0 and rows.max() <= vertex_count
        # Colours and pixel coordinates are whole too, but they do not name nearly every vertex.
        distinct = (rows != np.roll(rows, 1, axis=1)).all(axis=1).mean() > 0.99
        return bool(in_range and distinct and len(np.unique(rows)) > 0.9 * vertex_count)

    for name in _FACE_NAMES:
        if name in fields and (name not in _VAGUE_NAMES or are_triangles(name)):
            return upright(fields[name]())
    others = set(fields) - {*_VERTEX_NAMES, *_COLOUR_NAMES, *"xyz"} if len(fields) > 1 else ()
    found = sorted(filter(are_triangles, others))
    if len(found) > 1:
        raise Malformed(f"its faces may be {' or '.join(found)}; name the right array `faces`")
    return upright(fields[found[0]]()) if found else None


def _is_image(array: np.ndarray) -> bool:
    """Whether height × width × 3 numbers are a camera's points, rather than frames of a shape.

    From frame to frame a point moves far less than the way to the next point; a pixel does not.
    """
    if array.dtype.kind not in "iuf" or array.shape[2] != 3 or min(array.shape[:2]) < 2:
        return False
    if not np.isfinite(array).all():
        return True
    down, across = (np.abs(np.diff(array.astype(float), axis=k)).mean() for k in (0, 1))
    return max(array.shape[:2]) <= _WIDEST_IMAGE * min(array.shape[:2]) and 3 * down > across


def _point_rows(array: np.ndarray, may_be_image: bool) -> Num[np.ndarray, "n 3"]:
    """The coordinates in an array of points, which may carry more columns or lie on its side."""
    if set("xyz") <= set(array.dtype.names or ()):
        return np.stack([array[axis].ravel() for axis in "xyz"], axis=1)
    if array.ndim == 3 and may_be_image and _is_image(array):
        return array.reshape(-1, 3)
    if array.ndim == 3 and len(array) > 1:
        raise Malformed(
            f"holds a sequence of {len(array):,} shapes (an array of shape {array.shape}), "
            "where one is needed; save one frame to its own file"
        )
    array = array[0] if array.ndim == 3 and len(array) else array
    if array.ndim == 2 and len(array) in (2, 3, 6) and array.shape[1] > WIDEST_POINT:
        return array[:3].T
    if array.ndim == 2 and 3 < array.shape[1] <= WIDEST_POINT:
        return array[:, :3]
    return array
