"""Stanford PLY: ASCII, and binary in either byte order."""

import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from jaxmorph.io.formats import text
from jaxmorph.io.formats.polygons import strip_triangles, triangulate
from jaxmorph.io.formats.stored import Stored
from jaxmorph.io.shape import Shape
from jaxmorph.io.validate import Malformed, check_counts

_TYPES = {
    "char": "b", "uchar": "B", "short": "h", "ushort": "H", "int": "i", "uint": "I",
    "int8": "b", "uint8": "B", "int16": "h", "uint16": "H", "int32": "i", "uint32": "I",
    "int64": "q", "uint64": "Q", "float": "f", "double": "d", "float32": "f", "float64": "d",
}  # fmt: skip
_BYTE_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_LONGEST_HEADER = 1 << 20


class _Property(NamedTuple):
    name: str
    item: str
    length: str | None  # The type of a list's length; None for a scalar.


class _Element(NamedTuple):
    name: str
    size: int
    properties: list[_Property]


_Columns = dict[str, text.Rows]


def read(path: Path) -> Stored:
    with open(path, "rb") as file:
        byte_order, elements = _read_header(file)
        body = file.read()
    records = _binary_elements(body, elements) if byte_order else _ascii_elements(body, elements)
    found = {element.name: columns for element, columns in zip(elements, records, strict=True)}

    vertices = _stacked(found.get("vertex", {}), "x", "y", "z")
    if vertices is None:
        raise Malformed("has no vertex element with the properties x, y and z")
    colours = _stacked(found["vertex"], "red", "green", "blue")
    for name in "face", "tristrips":
        columns = found.get(name)
        if columns and len(next(iter(columns.values())).lengths):
            corners = columns.get("vertex_indices") or columns.get("vertex_index")
            if corners is None:
                raise Malformed(f"its {name} element has no vertex_indices property")
            if name == "face":
                return Stored(vertices, triangulate(corners, vertices), colours)
            indices = text.whole_numbers(corners.values, "vertex indices")
            strips = np.insert(indices, corners.starts, -1)
            return Stored(vertices, strip_triangles(strips), colours)
    return Stored(vertices, None, colours)


def write(file: BinaryIO, shape: Shape, comment: str = "written by jaxmorph") -> None:
    header = ["ply", "format binary_little_endian 1.0", f"comment {comment}"]
    header += [f"element vertex {len(shape.vertices)}", *(f"property double {a}" for a in "xyz")]
    vertices = shape.vertices.astype("<f8").view(np.uint8)
    if shape.colours is not None:
        header += [f"property uchar {channel}" for channel in ("red", "green", "blue")]
        vertices = np.hstack([vertices, shape.colours])
    if shape.is_mesh:
        header += [f"element face {len(shape.faces)}", "property list uchar int vertex_indices"]
    faces = np.empty(len(shape.faces), [("size", "u1"), ("corners", "<i4", 3)])
    faces["size"], faces["corners"] = 3, shape.faces
    file.write("\n".join([*header, "end_header\n"]).encode())
    file.write(vertices.tobytes())
    file.write(faces.tobytes())


def _stacked(columns: _Columns, *names: str) -> np.ndarray | None:
    if not all(name in columns for name in names):
        return None
    return np.stack([columns[name].values for name in names], axis=1)


def _read_header(file: BinaryIO) -> tuple[str, list[_Element]]:
    start = file.read(_LONGEST_HEADER)
    end = re.search(rb"(\r*\n|\r)[ \t]*end_header[ \t]*(\1|\r?\n|\Z)", start)
    lines = start[: end.start() if end else 200].decode("utf-8-sig", "replace").strip().splitlines()
    if not lines or lines[0].strip().lower() != "ply":
        raise Malformed("is not a PLY file: it does not begin with 'ply' in ASCII or UTF-8")
    if end is None:
        raise Malformed("is truncated: it has no 'end_header' line")
    file.seek(end.end())

    order, elements = "", list[_Element]()
    for line in lines:
        try:
            match line.lower().split():
                case ["format", name, *_]:
                    order = _BYTE_ORDERS[name]
                case ["element", name, size]:
                    elements.append(_Element(name, int(size), []))
                case ["property", "list", length, item, name] if _TYPES[length] not in "fd":
                    entry = _Property(name, order + _TYPES[item], order + _TYPES[length])
                    elements[-1].properties.append(entry)
                case ["property", item, name]:
                    elements[-1].properties.append(_Property(name, order + _TYPES[item], None))
                case ["element" | "property", *_]:
                    raise ValueError
        except (LookupError, ValueError):
            raise Malformed(f"cannot read the header line {text.quoted(line)}") from None
    for element in elements:
        check_counts(**{"vertices" if element.name == "vertex" else "faces": element.size})
    return order, [element for element in elements if element.properties]


def _truncated(element: _Element) -> Malformed:
    return Malformed(
        f"is truncated: it ends before the {element.size:,} {element.name} records "
        "that its header promises"
    )


def _ascii_elements(body: bytes, elements: list[_Element]) -> Iterator[_Columns]:
    lines = text.filled_lines(body.decode("ascii", "replace").replace("\r", "\n").rstrip("\0\x1a"))
    for element in elements:
        if len(lines) < element.size:
            raise _truncated(element)
        likely = np.int64 if element.name == "face" else np.float64
        rows = text.parse_rows(lines[: element.size], element.name, likely)
        del lines[: element.size]
        starts, used, columns = rows.starts, np.zeros(element.size, np.int64), {}
        for entry in element.properties:
            lengths = np.ones(element.size, np.int64)
            if entry.length:
                text.require_lengths(rows, used + 1, element.name)
                lengths = text.whole_numbers(rows.values[starts + used], "list lengths").clip(0)
                used += 1
            text.require_lengths(rows, used + lengths, element.name)
            columns[entry.name] = text.Rows(rows.values[text.runs(starts + used, lengths)], lengths)
            used += lengths
        yield columns
    if lines:
        raise Malformed(f"has {len(lines):,} more lines than its header promises")


def _binary_elements(body: bytes, elements: list[_Element]) -> Iterator[_Columns]:
    offset = 0
    for element in elements:
        try:
            columns, offset = _equal_records(body, offset, element) or _unequal_records(
                body, offset, element
            )
        except (struct.error, IndexError):
            raise _truncated(element) from None
        yield columns
    if body[offset:].strip(b"\0\r\n \x1a"):
        raise Malformed(f"is damaged: {len(body) - offset:,} bytes follow its last record")


def _list_lengths(body: bytes, offset: int, element: _Element, records: int) -> np.ndarray:
    """Walk over records, each of which starts where the lists of the one before it end."""
    layout = [
        (entry.length and struct.Struct(entry.length), struct.calcsize(entry.item))
        for entry in element.properties
    ]
    lengths = []
    for _ in range(records):
        for prefix, item_size in layout:
            length = 1
            if prefix:
                length = prefix.unpack_from(body, offset)[0]
                offset += prefix.size
                if length < 0:
                    raise Malformed(f"is damaged: a {element.name} has a list of negative length")
            lengths.append(length)
            offset += length * item_size
    if offset > len(body):
        raise _truncated(element)
    return np.array(lengths, np.int64).reshape(records, len(layout))


def _equal_records(body: bytes, offset: int, element: _Element) -> tuple[_Columns, int] | None:
    """Read the element as one array, if each record is laid out like the first."""
    if element.size == 0:
        return None
    first = _list_lengths(body, offset, element, 1)[0]
    fields: list[tuple] = []
    for index, entry in enumerate(element.properties):
        fields += [(f"length{index}", entry.length)] if entry.length else []
        fields += [(f"items{index}", entry.item, (first[index],))]
    end = offset + element.size * np.dtype(fields).itemsize
    if end > len(body):
        return None
    records, columns = np.frombuffer(body, fields, element.size, offset), {}
    for index, entry in enumerate(element.properties):
        if entry.length and (records[f"length{index}"] != first[index]).any():
            return None
        lengths = np.broadcast_to(first[index], element.size)
        columns[entry.name] = text.Rows(records[f"items{index}"].reshape(-1), lengths)
    return columns, end


def _unequal_records(body: bytes, offset: int, element: _Element) -> tuple[_Columns, int]:
    if len(body) - offset < element.size:
        raise _truncated(element)
    lengths = _list_lengths(body, offset, element, element.size)
    item_sizes = np.array([struct.calcsize(entry.item) for entry in element.properties])
    prefix_sizes = [struct.calcsize(entry.length or "") for entry in element.properties]
    spans = lengths * item_sizes + prefix_sizes
    starts = offset + np.cumsum(spans).reshape(spans.shape) - lengths * item_sizes
    columns = {}
    for index, entry in enumerate(element.properties):
        # An item may start at any byte, so view the body with a stride of one.
        size = max(len(body) - item_sizes[index] + 1, 0)
        items: np.ndarray = np.ndarray(size, entry.item, body, strides=(1,))
        where = text.runs(starts[:, index], lengths[:, index], item_sizes[index])
        columns[entry.name] = text.Rows(items[where], lengths[:, index])
    return columns, offset + int(spans.sum())
