"""Reading Stanford PLY: ASCII, and binary in either byte order."""

import re
import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from jaxmorph.io.extras import Extras, Polygons
from jaxmorph.io.formats import text
from jaxmorph.io.formats.polygons import strip_triangles, triangulate
from jaxmorph.io.formats.properties import Columns, taken, with_columns
from jaxmorph.io.formats.stored import Stored
from jaxmorph.io.materials import BASE_COLOUR, Material, Texture, image_beside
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


def _regular(columns: _Columns) -> tuple[Columns, list[str]]:
    """The columns whose rows are equally long, and the names of the others."""
    arrays, ragged = {}, []
    for name, (values, lengths) in columns.items():
        if not len(lengths) or lengths.min() != lengths.max() or not lengths[0]:
            ragged += [f"the property {name}"] * bool(len(values))
        else:
            arrays[name] = values if lengths[0] == 1 else values.reshape(len(lengths), -1)
    return arrays, ragged


def _polygons(found: dict[str, _Columns], vertices: np.ndarray) -> Polygons:
    for name in "face", "tristrips":
        columns = found.get(name)
        if columns and len(next(iter(columns.values())).lengths):
            listed = [key for key in columns if key.lower() in ("vertex_indices", "vertex_index")]
            if not listed:
                raise Malformed(f"its {name} element has no vertex_indices property")
            corners = columns.pop(listed[0])
            if name == "face":
                return triangulate(corners, vertices)
            indices = text.whole_numbers(corners.values, "vertex indices")
            return Polygons.of(strip_triangles(np.insert(indices, corners.starts, -1)))
    return Polygons.of(np.empty((0, 3), np.int64))


def _textured(extras: Extras, path: Path, names: list[str]) -> Extras:
    """MeshLab names the pictures in comments, and `texnumber` picks one for each face."""
    images = [image_beside(path, name) for name in names]
    materials = [
        Material(Path(name).stem, textures={BASE_COLOUR: Texture(image)} if image else {})
        for name, image in zip(names, images, strict=True)
    ]
    lost = [name for name, image in zip(names, images, strict=True) if not image]
    numbers = extras.face_properties.pop("texnumber", np.zeros(len(extras.polygons.sizes)))
    return replace(
        extras,
        materials=materials,
        material_of=numbers.astype(int).clip(-1, len(names) - 1),
        unread=(*extras.unread, *(f"the unreadable texture {text.quoted(n)}" for n in lost)),
    )


def read(path: Path) -> Stored:
    with open(path, "rb") as file:
        byte_order, elements, pictures = _read_header(file)
        body = file.read()
    records = _binary_elements(body, elements) if byte_order else _ascii_elements(body, elements)
    found = {element.name: columns for element, columns in zip(elements, records, strict=True)}

    columns, unread = _regular(found.pop("vertex", {}))
    if (vertices := taken(columns, ("x", "y", "z"))) is None:
        empty = any(element.name == "vertex" and not element.size for element in elements)
        raise Malformed(
            "is empty" if empty else "has no vertex element with the properties x, y and z"
        )
    polygons = _polygons(found, vertices)
    of_faces = found.pop("face", {})
    uvs = of_faces.pop("texcoord", None)
    face_properties, ragged = _regular(of_faces)
    unread += ragged + [
        f"the element {e.name}"
        for e in elements
        if e.size and e.name in found.keys() - {"tristrips"}
    ]
    extras = Extras(vertices, polygons, face_properties=face_properties, unread=tuple(unread))
    if uvs is not None and len(uvs.values):
        whole = uvs.lengths == 2 * polygons.sizes
        spots = np.zeros((1, len(polygons.corners), 2))
        spots[0, whole[polygons.of_corner]] = uvs.values[np.repeat(whole, uvs.lengths)].reshape(
            -1, 2
        )
        extras = replace(extras, uvs=spots)
    if pictures and len(polygons.sizes):
        extras = _textured(extras, path, pictures)
    return with_columns(extras, columns)


def _read_header(file: BinaryIO) -> tuple[str, list[_Element], list[str]]:
    start = file.read(_LONGEST_HEADER)
    end = re.search(rb"(\r*\n|\r)[ \t]*end_header[ \t]*(\1|\r?\n|\Z)", start)
    lines = start[: end.start() if end else 200].decode("utf-8-sig", "replace").strip().splitlines()
    if not lines or lines[0].strip().lower() != "ply":
        raise Malformed("is not a PLY file: it does not begin with 'ply' in ASCII or UTF-8")
    if end is None:
        raise Malformed("is truncated: it has no 'end_header' line")
    file.seek(end.end())

    order, elements, pictures = "", list[_Element](), []
    for line in lines:
        try:
            match line.lower().split():
                case ["format", name, *_]:
                    order = _BYTE_ORDERS[name]
                case ["comment", "texturefile", _, *_]:
                    pictures.append(line.split(None, 2)[2].strip())
                case ["element", name, size]:
                    elements.append(_Element(name, int(size), []))
                case ["property", "list", length, item, _] if _TYPES[length] not in "fd":
                    types = order + _TYPES[item], order + _TYPES[length]
                    elements[-1].properties.append(_Property(line.split()[-1], *types))
                case ["property", item, _]:
                    entry = _Property(line.split()[-1], order + _TYPES[item], None)
                    elements[-1].properties.append(entry)
                case ["element" | "property", *_]:
                    raise ValueError
        except (LookupError, ValueError):
            raise Malformed(f"cannot read the header line {text.quoted(line)}") from None
    for element in elements:
        check_counts(**{"vertices" if element.name == "vertex" else "faces": element.size})
    return order, [element for element in elements if element.properties], pictures


def _truncated(element: _Element) -> Malformed:
    return Malformed(
        f"is truncated: it ends before the {element.size:,} {element.name} records "
        "that its header promises"
    )


def _as_declared(values: np.ndarray, entry: _Property) -> np.ndarray:
    """Whole numbers stay whole, where their type holds them. Text may outdo a float's digits."""
    if entry.item in "fd":
        return values.astype(float)
    declared = np.nan_to_num(values).astype(entry.item)
    return declared if np.array_equal(declared, values) else values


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
            values = rows.values[text.runs(starts + used, lengths)]
            columns[entry.name] = text.Rows(_as_declared(values, entry), lengths)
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
