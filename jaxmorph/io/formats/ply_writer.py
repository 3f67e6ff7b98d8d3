"""Writing binary PLY, with textures as MeshLab has them."""

from typing import BinaryIO

import numpy as np

from jaxmorph.io.corners import split
from jaxmorph.io.extras import Extras
from jaxmorph.io.formats import text
from jaxmorph.io.formats.properties import Columns, scalar_columns, vertex_normals_of
from jaxmorph.io.formats.stored import Beside
from jaxmorph.io.shape import Shape

_NAMES = {"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "u4": "uint"}
_NAMES |= {"f4": "float", "f8": "double"}


def _storable(values: np.ndarray) -> np.ndarray:
    """PLY has no integers of 64 bits."""
    kind = values.dtype.str[1:]
    if kind not in _NAMES:
        fits = values.dtype.kind != "f" and np.array_equal(values.astype("i4"), values)
        kind = "i4" if fits else "f8"
    return np.ascontiguousarray(values, f"<{kind}")


def _element(
    name: str, count: int, lists: dict[str, text.Rows], scalars: Columns
) -> tuple[list[str], np.ndarray]:
    """The header's lines, and the records as bytes."""
    lines, parts = [f"element {name} {count}"], []
    for key, (values, lengths) in lists.items():
        sizes, values = lengths.astype("u1" if lengths.max() < 256 else "<i4"), _storable(values)
        kinds = (_NAMES[array.dtype.str[1:]] for array in (sizes, values))
        lines.append(f"property list {' '.join(kinds)} {key}")
        parts += [(sizes, np.ones(1, int)), (values, lengths)]
    for key, values in scalars.items():
        values = _storable(values)
        lines.append(f"property {_NAMES[values.dtype.str[1:]]} {key}")
        parts.append((values, np.ones(1, int)))
    if all(lengths.min() == lengths.max() for _, lengths in parts):
        return lines, np.hstack([values.view("u1").reshape(count, -1) for values, _ in parts])
    spans = np.column_stack([np.broadcast_to(n * values.itemsize, count) for values, n in parts])
    starts, records = np.cumsum(spans).reshape(spans.shape) - spans, np.empty(spans.sum(), "u1")
    for (values, _), first, span in zip(parts, starts.T, spans.T, strict=True):
        records[text.runs(first, span)] = values.view("u1")
    return lines, records


def write(
    file: BinaryIO,
    shape: Shape,
    extras: Extras,
    beside: Beside,
    comment: str = "written by jaxmorph",
) -> None:
    columns: Columns = dict(zip("xyz", shape.vertices.T, strict=True))
    if (normals := vertex_normals_of(extras)) is not None:
        columns |= zip(("nx", "ny", "nz"), normals.T.astype(np.float32), strict=True)
    if shape.colours is not None:
        columns |= zip(("red", "green", "blue"), shape.colours.T, strict=True)
        columns |= {} if extras.alpha is None else {"alpha": extras.alpha}
    columns = columns | scalar_columns(extras.properties) | columns
    corners, sizes, _ = extras.polygons
    lists = {"vertex_indices": text.Rows(corners.astype(np.int32), sizes)}
    uvs = extras.colour_uvs()
    if uvs is not None and len(extras.labels) == len(extras.properties):
        vertex, corner, _ = split(extras, uvs)
        if len(vertex) == len(shape.vertices):
            columns |= zip("st", uvs[corner].T.astype(np.float32), strict=True)
        else:
            lists["texcoord"] = text.Rows(uvs.astype(np.float32).ravel(), 2 * sizes)
    header = ["ply", "format binary_little_endian 1.0", f"comment {comment}"]
    bases = [material.base for material in extras.materials]
    header += [f"comment TextureFile {beside(b.suffix, b.image)}" for b in bases if b]
    of_faces = scalar_columns(extras.face_properties)
    numbers = np.r_[
        np.where([b is None for b in bases], -1, np.cumsum([bool(b) for b in bases]) - 1), -1
    ]
    if any(bases) and (chosen := numbers[extras.material_numbers]).any():
        of_faces["texnumber"] = chosen.astype(np.int32)
    elements = [_element("vertex", len(shape.vertices), {}, columns)]
    if shape.is_mesh:
        elements.append(_element("face", len(sizes), lists, of_faces))
    header += [line for lines, _ in elements for line in lines]
    file.write("\n".join([*header, "end_header\n"]).encode())
    for _, records in elements:
        file.write(records.data)
