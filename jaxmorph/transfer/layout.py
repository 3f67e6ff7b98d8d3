"""UVs to bake into: the receiver's own if each texel then has one place, or else new ones."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxmorph.geometry.mesh import Vertices, area_vectors, edge_keys, lengths, unit_rows
from jaxmorph.geometry.repair import connected_parts
from jaxmorph.io.defects import first_copies
from jaxmorph.io.extras import Extras, Polygons
from jaxmorph.viz.raster import draw_triangles

# Texels between charts, which filtering must not cross.
GUTTER = 3
# A chart stays within a cell of this much of √area, so that it does not lie over itself.
_CELL = 0.12
# UVs are of no use when over this share of the area overlaps or has no texels, at this size.
_MOST_SHARED, _CHECKED_SIZE = 0.02, 512
# A polygon follows its neighbours' axis unless it faces that way less than this.
_LEAST_FACING = 0.35
_AXES = np.r_[np.eye(3), -np.eye(3)]


class Layout(NamedTuple):
    """Each polygon lies on one of some square sheets."""

    uvs: Float[np.ndarray, "corners 2"]
    sheets: Int[np.ndarray, " polygons"]


def in_texels(uvs: Float[np.ndarray, "*rows 2"], size: int) -> Float[np.ndarray, "*rows 3"]:
    """As the rasteriser takes points, with texel centres at whole numbers."""
    u, v = np.moveaxis(uvs, -1, 0)
    return np.stack([u * size - 0.5, (1 - v) * size - 0.5, 0 * u], axis=-1)


def own_layout(extras: Extras) -> Layout | None:
    """Mirrored, tiled and palette UVs give one texel to several places."""
    uvs, polygons = extras.colour_uvs(), extras.polygons
    if uvs is None:
        return None
    uvs = uvs - np.floor(np.median(uvs, axis=0))
    points, areas = (
        in_texels(uvs, _CHECKED_SIZE),
        lengths(area_vectors(extras.rest, polygons.faces)),
    )
    flat = lengths(area_vectors(points, polygons.triangles))
    if (
        areas @ (flat / flat.sum().clip(1e-300) < 0.01 * areas / areas.sum())
        > _MOST_SHARED * areas.sum()
    ):
        return None
    by_material = np.unique(extras.material_numbers, return_inverse=True)[1]
    for sheets in 0 * by_material, by_material:
        parts = (polygons.triangles[sheets[polygons.of_face] == k] for k in range(sheets.max() + 1))
        covered = sum(
            len(draw_triangles(points, p, _CHECKED_SIZE, _CHECKED_SIZE).pixels) for p in parts
        )
        if covered > (1 - _MOST_SHARED) * flat.sum() > _CHECKED_SIZE:
            return Layout(uvs, sheets)
    return None


def _charts(vertices: Vertices, polygons: Polygons) -> tuple[np.ndarray, np.ndarray]:
    """Each polygon's chart and its axis: joined polygons in one cell that face one way."""
    faces, owner = first_copies(vertices)[polygons.faces], polygons.of_face
    vectors = area_vectors(vertices, faces)
    at_vertices = np.stack([np.bincount(faces.ravel(), np.repeat(a, 3)) for a in vectors.T], axis=1)
    own, around = (
        np.stack([np.bincount(owner, axis) for axis in field.T], axis=1)
        for field in (vectors, at_vertices[faces].sum(axis=1))
    )
    facing, axes = unit_rows(own) @ _AXES.T, (around @ _AXES.T).argmax(axis=1)
    axes = np.where(facing[np.arange(len(axes)), axes] > _LEAST_FACING, axes, facing.argmax(axis=1))
    firsts = vertices[polygons.corners[np.cumsum(polygons.sizes) - 1]]
    kinds = np.c_[np.floor(firsts / (_CELL * np.sqrt(lengths(vectors).sum()))), axes]
    keys = edge_keys(faces, len(vertices)).ravel()
    order = np.argsort(keys, kind="stable")
    pairs = owner[np.c_[order[:-1], order[1:]][np.diff(keys[order]) == 0] // 3]
    return connected_parts(pairs[np.equal(*kinds[pairs.T]).all(axis=1)], len(axes)), axes


def _shelved(boxes: Float[np.ndarray, "k 2"], size: int) -> Float[np.ndarray, "k 2"] | None:
    """A corner for each box in a square, in rows from the tallest; None if they do not fit."""
    order = np.argsort(-boxes[:, 1], kind="stable")
    ends, corners = np.r_[0, np.cumsum(boxes[order, 0])], np.empty_like(boxes)
    first, height = 0, 0.0
    while first < len(order):
        stop = int(np.searchsorted(ends, ends[first] + size, side="right")) - 1
        if stop == first or height + boxes[order[first], 1] > size:
            return None
        corners[order[first:stop], 0] = ends[first:stop] - ends[first]
        corners[order[first:stop], 1] = height
        first, height = stop, height + boxes[order[first], 1]
    return corners


def new_layout(vertices: Vertices, polygons: Polygons, size: int) -> Layout:
    """Charts are projected along their axes. Unlike an unwrapping, this takes linear time."""
    charts, axes = _charts(vertices, polygons)
    chart, axis = charts[polygons.of_corner], axes[polygons.of_corner, None]
    flat = np.take_along_axis(vertices[polygons.corners], (axis + [1, 2]) % 3, axis=1)
    flat[:, :1] *= np.where(axis < 3, 1, -1)
    low, high = (np.full((charts.max() + 1, 2), start) for start in (np.inf, -np.inf))
    np.minimum.at(low, chart, flat)
    np.maximum.at(high, chart, flat)
    # Very many charts leave no room for whole gutters.
    gutter = min(GUTTER, size / np.sqrt(len(low)) / 4)
    scale = size / np.sqrt((high - low).prod(axis=1).sum())
    while (corners := _shelved(scale * (high - low) + 2 * gutter, size)) is None:
        scale *= 0.97
    return Layout((corners[chart] + gutter + scale * (flat - low[chart])) / size, 0 * charts)
