"""STL. It stores loose triangles, so equal corners are welded, in order of first use."""

import re
from pathlib import Path
from typing import BinaryIO

import numpy as np
from jaxtyping import Float

from jaxmorph.io.defects import first_copies
from jaxmorph.io.formats import text
from jaxmorph.io.formats.stored import Stored
from jaxmorph.io.shape import Shape
from jaxmorph.io.validate import Malformed, check_counts

_HEADER_SIZE = 84
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_ASCII_FACET = (
    "facet normal %.6g %.6g %.6g\nouter loop\n" + "vertex %r %r %r\n" * 3 + "endloop\nendfacet\n"
)


def read(path: Path) -> Stored:
    with open(path, "rb") as file:
        header = file.read(_HEADER_SIZE)
    # Binary headers may begin with "solid" too, but a count within the limit has a byte below 9.
    is_ascii = b"solid" in header.lower() and min(header) >= 9
    corners = _ascii_corners(path) if is_ascii else _binary_corners(path, header)
    first = first_copies(corners)
    is_first = first == np.arange(len(first))
    return Stored(corners[is_first], (np.cumsum(is_first) - 1)[first].reshape(-1, 3))


def write(file: BinaryIO, shape: Shape, *_: object) -> None:
    """Binary, unless float32 would move a vertex by a millionth of the shape's size."""
    corners = shape.vertices.take(shape.faces, axis=0)
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(np.finfo(float).tiny)
    rounding = np.abs(shape.vertices.astype(np.float32) - shape.vertices).max()
    if rounding > 1e-6 * np.ptp(shape.vertices, axis=0).max():
        file.write(b"solid shape\n")
        text.write_rows(file, _ASCII_FACET, normals, corners.reshape(-1, 9))
        file.write(b"endsolid shape\n")
    else:
        facets = np.zeros(len(corners), _FACET)
        facets["normal"], facets["corners"] = normals, corners
        file.write(b"written by jaxmorph".ljust(80) + len(facets).to_bytes(4, "little"))
        file.write(facets.data)


def _is_padding(path: Path, start: int) -> bool:
    """Whether the rest is filler, as from writers that round up to a block, and not triangles."""
    return not path.read_bytes()[start:].strip(b"\0 \r\n\x1a\xff")


def _binary_corners(path: Path, header: bytes) -> Float[np.ndarray, "corners 3"]:
    if len(header) < _HEADER_SIZE:
        raise Malformed("is truncated: it ends inside its header")
    count = int.from_bytes(header[80:], "little")
    held = (path.stat().st_size - _HEADER_SIZE) // _FACET.itemsize
    if held < count or (
        held > count and not _is_padding(path, _HEADER_SIZE + count * _FACET.itemsize)
    ):
        raise Malformed(
            f"is {'truncated' if held < count else 'damaged'} or not an STL file: its header "
            f"promises {count:,} triangles, but it has room for {held:,}"
        )
    check_counts(faces=count)
    return np.fromfile(path, _FACET, count, offset=_HEADER_SIZE)["corners"].reshape(-1, 3)


def _ascii_corners(path: Path) -> Float[np.ndarray, "corners 3"]:
    content = text.read_text(path).lower()
    facets = content.count("endloop")
    check_counts(faces=facets)
    if content.rfind("endsolid") < content.rfind("facet"):
        raise Malformed("is truncated: it does not end with 'endsolid'")
    rows = text.parse_rows(re.findall(r"\n[ \t]*vertex[ \t](.*)", content), "corner")
    text.require_lengths(rows, 3, "corner")
    if len(rows.lengths) != 3 * facets:
        raise Malformed(f"has {len(rows.lengths):,} corners for {facets:,} triangles")
    return rows.columns(0, 3)
