"""Named columns of a file as colours, normals, UVs and further properties, and back."""

from dataclasses import replace

import numpy as np

from jaxmorph.geometry.mesh import unit_rows
from jaxmorph.io.extras import UV_NAMES, Extras
from jaxmorph.io.formats.stored import Stored

Columns = dict[str, np.ndarray]
_NORMAL_NAMES = (("nx", "ny", "nz"), ("normal_x", "normal_y", "normal_z"))
_COLOUR_NAMES = (("red", "green", "blue"), ("diffuse_red", "diffuse_green", "diffuse_blue"))


def taken(columns: Columns, *choices: tuple[str, ...]) -> np.ndarray | None:
    """Remove the first set of names that is all there, in any letter case, and stack it."""
    spelt = {name.lower(): name for name, values in columns.items() if values.ndim == 1}
    for names in choices:
        if set(names) <= set(spelt):
            return np.stack([columns.pop(spelt[name]) for name in names], axis=1)
    return None


def with_columns(extras: Extras, columns: Columns) -> Stored:
    """`columns` has a row for each vertex."""
    columns, corners = dict(columns), extras.polygons.corners
    colours = taken(columns, (*_COLOUR_NAMES[0], "alpha"), *_COLOUR_NAMES)
    normals = taken(columns, *_NORMAL_NAMES)
    if len(corners) and len(extras.rest):
        normals = None if normals is None else normals.take(corners, axis=0, mode="clip")
        uvs = taken(dict(columns), *UV_NAMES)
        if uvs is not None and extras.uvs is None:
            extras = replace(extras, uvs=uvs.take(corners, axis=0, mode="clip")[None].astype(float))
    normals = None if normals is None else normals.astype(float)
    return Stored.of(replace(extras, normals=normals, properties=columns), colours)


def vertex_normals_of(extras: Extras) -> np.ndarray | None:
    """One for each vertex, for formats that have no hard edges."""
    corners, normals = extras.polygons.corners, extras.normals
    if normals is None or not len(corners):
        return normals
    sums = [np.bincount(corners, axis, len(extras.rest)) for axis in normals.T]
    return unit_rows(np.stack(sums, axis=1))


def scalar_columns(properties: Columns) -> Columns:
    """With a column for each component of a vector, and no blanks in the names."""
    columns: Columns = {}
    for name, values in properties.items():
        word = "_".join(name.split())
        parts = {f"{word}_{k}": part for k, part in enumerate(values.T)} if values.ndim > 1 else {}
        columns |= parts or {word: values}
    return columns
