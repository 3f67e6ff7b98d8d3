"""The one validator that every shape passes, whichever reader or caller it came from."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int, UInt8
from numpy.typing import ArrayLike

from jaxmorph.errors import InputError
from jaxmorph.io.extras import Extras, Polygons
from jaxmorph.io.shape import Shape

MAX_VERTICES = 10_000_000
MAX_FACES = 3 * MAX_VERTICES
# In all the frames or shapes of one result: 12 GB of float64 coordinates.
MAX_POSITIONS = 500_000_000
# Beyond this, squared areas overflow float64.
_LARGEST_COORDINATE = 1e50
_QUAD = [0, 1, 2, 0, 2, 3]


class Malformed(ValueError):
    """A fault in a shape. The message is the cause alone; the caller adds the name."""


def check_counts(vertices: int = 0, faces: int = 0) -> None:
    """Refuse input beyond the size limit. Readers call this before they allocate."""
    for count, limit, what in (vertices, MAX_VERTICES, "vertices"), (faces, MAX_FACES, "faces"):
        if count > limit:
            raise Malformed(f"lists {count:,} {what}, more than the limit of {limit:,}")
        if count < 0:
            raise Malformed(f"lists a negative number of {what}")


def validated(
    vertices: ArrayLike,
    faces: ArrayLike | None,
    name: str,
    colours: ArrayLike | None = None,
    gaps: bool = False,
    extras: Extras | None = None,
) -> Shape:
    """A shape with finite float64 vertices and int64 triangles that use only those vertices.

    `gaps` lets a cloud have rows without any finite coordinate, as a depth camera gives.
    `extras` that were made for other faces or another vertex count are dropped.
    """
    try:
        points = _checked_vertices(
            vertices, gaps and (faces is None or not _numbers(faces, "faces").size)
        )
        polygons = _checked_faces(faces, len(points))
        rgba = None if colours is None else _checked_colours(colours, len(points))
    except Malformed as fault:
        raise InputError(f"{name}: {fault}") from None
    triangles = polygons[:, _QUAD].reshape(-1, 3) if polygons.shape[1] == 4 else polygons
    if extras is not None and not (
        len(extras.rest) == len(points) and np.array_equal(extras.polygons.faces, triangles)
    ):
        extras = None
    if extras is None and polygons.shape[1] == 4:
        places = np.arange(polygons.size).reshape(-1, 4)[:, _QUAD].reshape(-1, 3)
        extras = Extras(points, Polygons(polygons.ravel(), np.full(len(polygons), 4), places))
    if rgba is None:
        return Shape(points, triangles, name, None, extras)
    if rgba.shape[1] == 4 and (rgba[:, 3] < 255).any():
        extras = replace(extras or Extras(points, Polygons.of(triangles)), alpha=rgba[:, 3])
    return Shape(points, triangles, name, np.ascontiguousarray(rgba[:, :3]), extras)


def validated_frames(
    frames: ArrayLike,
    faces: ArrayLike | None,
    name: str,
    colours: ArrayLike | None = None,
    gaps: bool = False,
) -> tuple[Float[np.ndarray, "frames n 3"], Shape]:
    """The finite float64 frames of a morph, and its first frame as a shape."""
    positions = np.ascontiguousarray(frames, np.float64)
    if positions.ndim != 3 or len(positions) == 0:
        raise InputError(f"{name}: frames must have shape (frames, n, 3), not {positions.shape}")
    for index, frame in enumerate(positions):
        validated(frame, None, f"{name}, frame {index}", gaps=gaps)
    return positions, validated(positions[0], faces, name, colours, gaps)


def _checked_colours(colours: ArrayLike, count: int) -> UInt8[np.ndarray, "n channels"]:
    """Bytes from RGB or RGBA rows: fractions up to 1, or integers of 8 or 16 bits."""
    values = _numbers(colours, "colours")
    if values.shape not in ((count, 3), (count, 4)):
        raise Malformed(f"colours must have shape ({count}, 3), not {values.shape}")
    if values.dtype != np.uint8:
        values = np.nan_to_num(values)
        # Alpha may be on another scale than the colours.
        tops = np.array([values[:, :3].max()] * 3 + [values[:, -1].max()])[: values.shape[1]]
        fractions = (values.dtype.kind == "f") & (tops < 2)
        white = np.where(fractions, 1, np.where(tops <= 256, 255, 65_535))
        values = np.rint(np.clip(values * (255 / white), 0, 255))
    return np.ascontiguousarray(values, np.uint8)


def _numbers(values: ArrayLike, what: str) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError:
        raise Malformed(f"the rows of {what} differ in length") from None
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    if array.dtype.kind not in "iuf":
        raise Malformed(f"{what} must be real numbers, not {array.dtype}")
    return array


def _checked_vertices(vertices: ArrayLike, gaps: bool) -> Float[np.ndarray, "n 3"]:
    points = _numbers(vertices, "vertices")
    if points.size == 0:
        raise Malformed("is empty: it has no vertices")
    if points.ndim == 2 and points.shape[1] == 2:
        points = np.c_[points, np.where(np.isfinite(points[:, 0]), 0, np.nan)]
    if points.ndim != 2 or points.shape[1] != 3:
        raise Malformed(f"vertices must have shape (n, 3) or (n, 2), not {points.shape}")
    check_counts(vertices=len(points))
    points = np.ascontiguousarray(points, np.float64)
    if gaps and not np.isfinite(points).all() and np.isfinite(points).any():
        missing = ~np.isfinite(points).any(axis=1, keepdims=True)
        _checked_vertices(np.where(missing, 0, points), gaps=False)
        return np.where(missing, np.nan, points)
    if not np.isfinite(points).all():
        first = np.isfinite(points).all(axis=1).argmin()
        raise Malformed(
            f"vertex {first} (counting from 0) is not finite: {tuple(points[first].tolist())}"
        )
    if max(points.max(), -points.min()) > _LARGEST_COORDINATE:
        first = np.abs(points).max(axis=1).argmax()
        raise Malformed(
            f"vertex {first} (counting from 0) is too far out: {tuple(points[first].tolist())}"
        )
    return points


def _checked_faces(faces: ArrayLike | None, vertex_count: int) -> Int[np.ndarray, "f corners"]:
    corners = _numbers([] if faces is None else faces, "faces")
    if corners.size == 0:
        return np.empty((0, 3), np.int64)
    if corners.ndim != 2 or corners.shape[1] not in (3, 4):
        raise Malformed(f"faces must have shape (f, 3) or (f, 4), not {corners.shape}")
    check_counts(faces=len(corners))
    if corners.dtype.kind == "f" and not (corners == np.rint(corners)).all():
        raise Malformed("faces must be whole numbers")
    lowest, highest = corners.min(), corners.max()
    if lowest < 0 or highest >= vertex_count:
        outside = (corners < 0) | (corners >= vertex_count)
        first = outside.any(axis=1).argmax()
        from_one = lowest == 1 and highest == vertex_count
        raise Malformed(
            f"face {first} uses vertex {corners[first][outside[first]][0]:.0f} (both counting "
            f"from 0), which is out of range for {vertex_count:,} vertices"
            + ("; the faces seem to count from 1" if from_one else "")
        )
    return np.ascontiguousarray(corners, np.int64)
