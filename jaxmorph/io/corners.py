"""Vertices that are split where their corners differ, as GPUs need, and colours at points."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxmorph.io.extras import Extras
from jaxmorph.io.materials import to_linear, to_srgb
from jaxmorph.io.moved import distinct_rows
from jaxmorph.io.shape import Shape


class Split(NamedTuple):
    """The old vertices keep their numbers, and copies follow. An unused one has the corner −1."""

    vertex: Int[np.ndarray, " m"]
    corner: Int[np.ndarray, " m"]
    faces: Int[np.ndarray, "f 3"]


def split(extras: Extras, *per_corner: np.ndarray | None) -> Split:
    corners, count = extras.polygons.corners, len(extras.rest)
    columns = [column for column in per_corner if column is not None]
    own = np.full(count, -1)
    own[corners[::-1]] = np.arange(len(corners))[::-1]
    if not (columns and len(corners)):
        return Split(np.arange(count), own, extras.polygons.faces)
    first, kind = distinct_rows(corners, *columns)
    is_copy = own[corners[first]] != first
    numbers = np.where(is_copy, count + np.cumsum(is_copy) - 1, corners[first])
    return Split(
        np.r_[np.arange(count), corners[first[is_copy]]],
        np.r_[own, first[is_copy]],
        numbers[kind][extras.polygons.triangles],
    )


def base_colours(
    extras: Extras, materials: Int[np.ndarray, " k"], uvs: Float[np.ndarray, "sets k 2"] | None
) -> Float[np.ndarray, "k 4"]:
    """Linear RGBA: each point's material's colour, times its texture."""
    colours = np.ones((len(materials), 4), np.float32)
    for number, material in enumerate(extras.materials):
        rows = np.flatnonzero(materials == number)
        colours[rows] = material.colour
        if material.base is not None and uvs is not None:
            texels = material.base.sampled(material.base.placed(uvs[:, rows]))
            colours[rows] *= np.c_[to_linear(texels[:, :3]), texels[:, 3]]
    return colours


def shown_colours(shape: Shape) -> Float[np.ndarray, "n 3"] | None:
    """Each vertex's colour from 0 to 255, as a viewer shows it, if the shape has any."""
    extras = shape.extras
    if extras is None or not any(m.base or min(m.colour) < 1 for m in extras.materials):
        return None if shape.colours is None else shape.colours.astype(float)
    corner = split(extras).corner
    numbers = extras.material_numbers[extras.polygons.of_corner[corner]]
    uvs = None if extras.uvs is None else extras.uvs[:, corner]
    own = 1 if shape.colours is None else to_linear(shape.colours / 255)
    return 255 * to_srgb(own * base_colours(extras, numbers, uvs)[:, :3])
