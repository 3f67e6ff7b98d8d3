"""The Point Cloud Library's PCD, through pypcd4."""

import io
import re
from pathlib import Path
from typing import BinaryIO

import numpy as np

from jaxmorph.io.extras import Extras
from jaxmorph.io.formats.libraries import library, reading
from jaxmorph.io.formats.properties import scalar_columns, taken, vertex_normals_of, with_columns
from jaxmorph.io.formats.stored import Stored
from jaxmorph.io.shape import Shape
from jaxmorph.io.validate import Malformed, check_counts

_SHIFTS = {"red": 16, "green": 8, "blue": 0}


def read(path: Path) -> Stored:
    with open(path, "rb") as file:
        header = file.read(1 << 16)
    promised = int(found[1]) if (found := re.search(rb"[\r\n]POINTS\s+(\d+)", header)) else 0
    check_counts(vertices=promised)
    content = path.read_bytes()
    if re.search(rb"[\r\n]DATA\s+ascii", header):
        # pypcd4 takes exactly one blank between numbers.
        content = b"\n".join(b" ".join(line.split()) for line in content.splitlines())
    with reading("PCD"):
        cloud = library("pypcd4").PointCloud.from_fileobj(io.BufferedReader(io.BytesIO(content)))
    records = np.atleast_1d(cloud.pc_data)
    if len(records) != promised:
        raise Malformed(f"is truncated: it has {len(records):,} of its {promised:,} points")
    columns = {name: records[name] for name in records.dtype.names or () if name[0] not in "_#"}
    if (points := taken(columns, ("x", "y", "z"))) is None:
        raise Malformed("has no fields x, y and z")
    if (packed := taken(columns, ("rgb",), ("rgba",))) is not None:
        bits = packed[:, 0].view(np.uint32) if packed.itemsize == 4 else packed[:, 0].astype(int)
        columns |= {name: (bits >> shift).astype(np.uint8) for name, shift in _SHIFTS.items()}
    return with_columns(Extras.of_points(points), columns)


def write(file: BinaryIO, shape: Shape, extras: Extras, _: object) -> None:
    """PCL's point types are float32, which is used unless it would lose a millionth of the size."""
    single = shape.vertices.astype(np.float32)
    size = np.nanmax(np.nanmax(shape.vertices, axis=0) - np.nanmin(shape.vertices, axis=0))
    points = single if np.nanmax(np.abs(single - shape.vertices)) <= 1e-6 * size else shape.vertices
    columns = dict(zip("xyz", points.T, strict=True))
    if (normals := vertex_normals_of(extras)) is not None:
        columns |= {
            f"normal_{a}": n.astype(np.float32) for a, n in zip("xyz", normals.T, strict=True)
        }
    if shape.colours is not None:
        bits = shape.colours.astype(np.uint32) << np.array(list(_SHIFTS.values()), np.uint32)
        columns["rgb"] = bits.sum(axis=1, dtype=np.uint32).view(np.float32)
    columns = columns | scalar_columns(extras.labels) | columns
    types = [values.dtype.newbyteorder("=") for values in columns.values()]
    cloud = library("pypcd4").PointCloud.from_points(list(columns.values()), list(columns), types)
    cloud.save(file)
