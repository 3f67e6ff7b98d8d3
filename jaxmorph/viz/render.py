"""Shaded pictures and GIFs of meshes and point clouds, drawn without a GPU or a display."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from PIL import Image

from jaxmorph import progress
from jaxmorph.geometry.mesh import vertex_normals
from jaxmorph.io.atomic import PathLike, check_output
from jaxmorph.io.read import ShapeLike, as_shape
from jaxmorph.io.shape import Shape
from jaxmorph.io.validate import validated_frames
from jaxmorph.io.write import output_file
from jaxmorph.viz.colours import position_colours
from jaxmorph.viz.raster import Fragments, draw_balls, draw_triangles
from jaxmorph.viz.view import Axis, choose_view

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")
_OVERSAMPLING = 2
_MARGIN = 0.05
_PLAIN = (176, 186, 204)
# Directions are (right, down, towards the eye), like pixels.
_LIGHT = np.array([-0.4, -0.5, 0.77], np.float32)
_HIGHLIGHT = np.array([-0.21, -0.27, 0.94], np.float32)
# A vertex normal more than 35 degrees from a face's own marks a crease.
_CREASE_COSINE = 0.82
_MORPH_MILLISECONDS, _REST_MILLISECONDS = 1500, 500


def save_picture(
    path: PathLike, shapes: Sequence[ShapeLike], *, size: int = 480, up: Axis | None = None
) -> None:
    """Draw shapes in a row, each in its own `colours`, at one scale and from one side.

    The largest takes about `size` pixels. `up` overrides the guess of which axis points up.
    """
    check_output(path, shapes, PICTURE_SUFFIXES)
    drawn = [as_shape(shape) for shape in shapes]
    _, rotation = choose_view([shape.vertices for shape in drawn], up)
    framed = [_framed(shape.vertices, rotation) for shape in drawn]
    extents = np.array([points[:, :2].max(axis=0) for points in framed])
    scale, margin = _scale_and_margin(extents.max(), size)
    widths, heights = (np.ceil(extents * scale).astype(int) + 2 * margin).T
    row = Image.new("RGB", (widths.sum(), heights.max()), "white")
    for shape, points, right, width, height in zip(
        drawn, framed, widths.cumsum(), widths, heights, strict=True
    ):
        picture = render(replace(shape, vertices=points * scale + margin), width, height)
        row.paste(picture, (right - width, row.height - height))
    with output_file(path) as file:
        row.save(file, Image.registered_extensions()[Path(path).suffix.lower()], quality=92)


def save_gif(
    path: PathLike,
    frames: ArrayLike,
    faces: ArrayLike | None,
    colours: ArrayLike | None = None,
    *,
    size: int = 480,
    up: Axis | None = None,
) -> None:
    """Draw a morph (frames × n × 3) that plays there and back, for ever.

    `colours` run to 255, for all frames or for each. Without them, each vertex keeps the colour
    of its position in the first frame.
    """
    positions, shape = validated_frames(frames, faces, str(path))
    colours = position_colours(shape.vertices) if colours is None else colours
    painted = iter(np.broadcast_to(colours, positions.shape))
    _, rotation = choose_view(list(positions), up)
    framed = _framed(positions.reshape(-1, 3), rotation)
    extent = framed[:, :2].max(axis=0)
    scale, margin = _scale_and_margin(extent.max(), size)
    width, height = np.ceil(extent * scale).astype(int) + 2 * margin
    pictures = [
        render(
            replace(shape, vertices=points * scale + margin, colours=next(painted)), width, height
        )
        for points in progress.track(framed.reshape(positions.shape), "Drawing", len(positions))
    ]

    there = _with_one_palette(pictures)
    loop = there + there[-2:0:-1]
    # Browsers slow down any frame shorter than 20 ms.
    durations = [min(max(_MORPH_MILLISECONDS // len(there), 20), 200)] * len(loop)
    durations[0] = durations[len(there) - 1] = _REST_MILLISECONDS
    with output_file(path) as file:
        loop[0].save(
            file, "GIF", save_all=True, append_images=loop[1:], duration=durations, loop=0,
            optimize=False,
        )  # fmt: skip


def render(shape: Shape, width: int, height: int) -> Image.Image:
    """Draw a shape whose vertices are (column, row, nearness) in pixels, on white."""
    width, height = int(width) * _OVERSAMPLING, int(height) * _OVERSAMPLING
    points = shape.vertices * _OVERSAMPLING
    colours = np.broadcast_to(_PLAIN if shape.colours is None else shape.colours, points.shape)
    if shape.is_mesh:
        seen = draw_triangles(points, shape.faces, width, height)
        normals, paint = _surface(points, shape.faces, colours, seen, width)
    else:
        radius = max(0.5 * np.sqrt(width * height / max(len(points), 1000)), 2.3)
        seen = draw_balls(points, radius, width, height)
        normals, paint = _balls(points, radius, seen, width), colours[seen.owners]

    light = 0.34 + 0.22 * normals[:, 2] + 0.56 * np.maximum(normals @ _LIGHT, 0)
    light *= _occlusion(seen, width, height)
    gloss = 34 * np.maximum(normals @ _HIGHLIGHT, 0.5) ** 32
    image = np.full((height * width, 3), 255, np.uint8)
    image[seen.pixels] = (paint * light[:, None] + gloss[:, None]).clip(0, 255)
    return Image.fromarray(image.reshape(height, width, 3)).reduce(_OVERSAMPLING)


def _framed(
    points: Float[np.ndarray, "n 3"], rotation: Float[np.ndarray, "3 3"]
) -> Float[np.ndarray, "n 3"]:
    """Points as (right, down, towards the eye), each from 0."""
    turned = points @ (rotation.T * (1, -1, 1))
    return turned - turned.min(axis=0)


def _scale_and_margin(extent: float, size: int) -> tuple[float, int]:
    margin = round(_MARGIN * size) + 1
    return (size - 2 * margin - 0.01) / (extent or 1), margin


def _surface(
    points: np.ndarray, faces: np.ndarray, colours: np.ndarray, seen: Fragments, width: int
) -> tuple[Float[np.ndarray, "k 3"], Float[np.ndarray, "k 3"]]:
    """The normal and colour at each pixel, blended from its triangle's corners."""
    corners = faces.take(seen.owners, axis=0).T
    row, column = np.divmod(seen.pixels, width)
    x, y, z = points.T.astype(np.float32).take(corners, axis=1)
    x -= column
    y -= row
    following, previous = [1, 2, 0], [2, 0, 1]

    def areas(u: np.ndarray, v: np.ndarray) -> np.ndarray:
        return u[following] * v[previous] - u[previous] * v[following]

    shares, z = areas(x, y), z - z[0]
    flat = np.stack([areas(y, z).sum(axis=0), areas(z, x).sum(axis=0), shares.sum(axis=0)], axis=1)
    flat, shares = _unit(flat), np.abs(shares) + 1e-9
    shares /= shares.sum(axis=0)
    smooth = vertex_normals(points, faces).astype(np.float32).take(corners, axis=0)
    is_crease = np.einsum("cka,ka->ck", smooth, flat) < _CREASE_COSINE
    normals = np.einsum("ck,cka->ka", shares, np.where(is_crease[..., None], flat, smooth))
    paint = np.einsum("ck,cka->ka", shares, colours.astype(np.float32).take(corners, axis=0))
    # Light whichever side shows, so that the winding does not matter.
    return _unit(normals) * np.copysign(1, flat[:, 2:]), paint


def _balls(
    points: np.ndarray, radius: float, seen: Fragments, width: int
) -> Float[np.ndarray, "k 3"]:
    row, column = np.divmod(seen.pixels, width)
    outward = np.stack([column, row, seen.nearness], axis=1) - points[seen.owners]
    # Balls of a pixel or two would only sparkle, so those are lit more evenly.
    return _unit(outward + (0, 0, 0.3 * radius + 3))


def _occlusion(seen: Fragments, width: int, height: int) -> Float[np.ndarray, " k"]:
    """Darken what lies behind its neighbours, which sets one limb off from another."""
    reach = max(width, height) // 120 + 1
    # The border keeps every neighbour within the array.
    border = reach * (width + 1)
    nearness = np.full(width * height + 2 * border, -np.inf, np.float32)
    pixels = seen.pixels + border
    own = nearness[pixels] = seen.nearness.astype(np.float32)
    shadow = np.zeros(len(pixels), np.float32)
    for step in (reach, reach * width, reach // 2 * (width + 1), reach // 2 * (width - 1)):
        for neighbours in pixels - step, pixels + step:
            shadow += ((nearness[neighbours] - own) / (5 * reach)).clip(0, 1)
    return 1 - 0.06 * shadow


def _unit(vectors: Float[np.ndarray, "k 3"]) -> Float[np.ndarray, "k 3"]:
    return vectors / (np.sqrt(np.einsum("ka,ka->k", vectors, vectors)) + 1e-20)[:, None]


def _with_one_palette(pictures: list[Image.Image]) -> list[Image.Image]:
    """A palette for each frame would flicker."""
    samples = np.concatenate([np.asarray(pictures[k]) for k in (0, len(pictures) // 2, -1)])
    painted = samples[(samples < 255).any(axis=2)]
    painted = np.vstack([painted[:: len(painted) // 10_000 + 1], np.array([_PLAIN], np.uint8)])
    found = Image.fromarray(painted[None]).quantize(255, Image.Quantize.MEDIANCUT, kmeans=30)
    palette = Image.new("P", (1, 1))
    palette.putpalette([255, 255, 255, *(found.getpalette() or [])[: 3 * 255]])
    return [picture.quantize(palette=palette, dither=Image.Dither.NONE) for picture in pictures]
