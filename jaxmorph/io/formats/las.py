"""LAS and LAZ, through laspy."""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from jaxmorph.io.extras import Extras
from jaxmorph.io.formats.libraries import library, reading
from jaxmorph.io.formats.properties import scalar_columns, with_columns
from jaxmorph.io.formats.stored import Stored
from jaxmorph.io.shape import Shape
from jaxmorph.io.validate import Malformed, check_counts

HEADER = "the LAS header"
_COLOURS = ("red", "green", "blue")


def read(path: Path) -> Stored:
    with reading("LAS"), library("laspy").open(path) as reader:
        check_counts(vertices=(promised := reader.header.point_count))
        cloud = reader.read()
    if len(cloud.points) != promised:
        raise Malformed(f"is truncated: it has {len(cloud.points):,} of its {promised:,} points")
    names = [name for name in cloud.point_format.dimension_names if name not in ("X", "Y", "Z")]
    columns = {name: np.array(cloud[name]) for name in names}
    # A point format has every one of its fields, used or not.
    used = {name for name in names if columns[name].any()}
    used |= {*cloud.point_format.extra_dimension_names, *(_COLOURS if used & {*_COLOURS} else ())}
    extras = replace(Extras.of_points(cloud.xyz), header={HEADER: cloud.header})
    return with_columns(extras, {name: columns[name] for name in names if name in used})


def write(file: BinaryIO, shape: Shape, extras: Extras, _: object, compress: bool) -> None:
    laspy = library("laspy")
    header = deepcopy(extras.header.get(HEADER))
    columns = scalar_columns(extras.labels)
    if shape.colours is not None:
        columns |= zip(_COLOURS, 257 * shape.colours.astype(np.uint16).T, strict=True)
    if header is None or (
        shape.colours is not None and "red" not in header.point_format.dimension_names
    ):
        header = laspy.LasHeader(point_format=6 if shape.colours is None else 7, version="1.4")
    # Coordinates are 32-bit multiples of a step, here a power of ten.
    low, high = shape.vertices.min(axis=0), shape.vertices.max(axis=0)
    step = 10 ** np.ceil(np.log10((high - low).max() / 2**30 or 1e-9))
    header.scales, header.offsets = np.full(3, step), step * np.round((low + high) / 2 / step)
    header.point_count = 0
    known = {dimension.name: dimension for dimension in header.point_format.dimensions}
    for name, values in list(columns.items()):
        field = known.get(name)
        if field and field.is_standard and field.dtype != float:
            whole = (values == np.rint(values)).all()
            if whole and field.min <= values.min() and values.max() <= field.max:
                columns[name] = values.astype(field.dtype or np.uint8)
                continue
        elif field:
            continue
        # The format's own field of that name could not hold these values.
        free = f"{name}_value" if field else name[:32]
        columns[free] = columns.pop(name)
        header.add_extra_dim(laspy.ExtraBytesParams(free, values.dtype.newbyteorder("=")))
    cloud = laspy.LasData(header)
    cloud.xyz = shape.vertices
    for name, values in columns.items():
        cloud[name] = values
    cloud.write(file, do_compress=compress)
