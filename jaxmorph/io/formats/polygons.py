"""Triangles from polygons and strips, keeping their winding."""

import numpy as np
from jaxtyping import Float, Int

from jaxmorph.io.extras import Polygons
from jaxmorph.io.formats.text import Rows, runs, whole_numbers
from jaxmorph.io.validate import Malformed


def triangulate(polygons: Rows, vertices: Float[np.ndarray, "n 3"]) -> Polygons:
    """A fan for each polygon, or clipped ears where a fan would fold over."""
    corners, sizes = whole_numbers(polygons.values, "vertex indices"), polygons.lengths
    if (sizes == 3).all():
        return Polygons.of(corners.reshape(-1, 3))
    if sizes.min() < 3:
        face = (sizes < 3).argmax()
        cause = "; the file seems truncated" if face == len(sizes) - 1 else ""
        raise Malformed(f"face {face} (counting from 0) has {sizes[face]} corners{cause}")
    starts, fan_sizes = polygons.starts, sizes - 2
    second = runs(starts + 1, fan_sizes)
    triangles = np.stack([np.repeat(starts, fan_sizes), second, second + 1], axis=1)
    if corners.min() < 0 or corners.max() >= len(vertices):
        return Polygons(corners, sizes, triangles)  # The validator names the face.

    fan_starts = np.cumsum(fan_sizes) - fan_sizes
    a, b, c = np.asarray(vertices, np.float64)[corners[triangles.T]]
    normals = np.cross(b - a, c - a)
    polygon_normals = np.add.reduceat(normals, fan_starts)
    facing = np.einsum("ij,ij->i", normals, np.repeat(polygon_normals, fan_sizes, axis=0))
    folded = np.logical_or.reduceat(facing < 0, fan_starts)

    quads = np.flatnonzero(folded & (sizes == 4))
    other_diagonal = starts[quads, None, None] + [[1, 2, 3], [1, 3, 0]]
    triangles[fan_starts[quads, None] + [0, 1]] = other_diagonal
    for face in np.flatnonzero(folded & (sizes > 4)):
        ring = corners[starts[face] :][: sizes[face]]
        ears = _clip_ears(vertices[ring], polygon_normals[face])
        triangles[fan_starts[face] :][: len(ears)] = starts[face] + ears
    return Polygons(corners, sizes, triangles)


def strip_triangles(strip: Int[np.ndarray, " n"]) -> Int[np.ndarray, "f 3"]:
    """The triangles of a strip, in which -1 starts a new strip."""
    position = np.arange(len(strip))
    since_start = position - 1 - np.maximum.accumulate(np.where(strip < 0, position, -1))
    triangles = np.stack([strip[:-2], strip[1:-1], strip[2:]], axis=1)
    odd = since_start[:-2] % 2 == 1
    triangles[odd] = triangles[odd][:, [0, 2, 1]]
    # Strips are also joined by triangles with a repeated corner.
    real = (triangles >= 0) & (triangles != np.roll(triangles, 1, axis=1))
    return triangles[real.all(axis=1)]


def _clip_ears(
    points: Float[np.ndarray, "k 3"], normal: Float[np.ndarray, " 3"]
) -> Int[np.ndarray, "k-2 3"]:
    axis = np.abs(normal).argmax()
    flat = points[:, (axis + 1) % 3] + 1j * np.sign(normal[axis]) * points[:, (axis + 2) % 3]
    ring, ears, tip, misses = list(range(len(points))), [], 0, 0
    while len(ring) > 3:
        ear = [ring[(tip + offset) % len(ring)] for offset in (-1, 0, 1)]
        corner = flat[ear]
        sides = corner[[1, 2, 0]] - corner
        left_of = (sides.conj()[:, None] * (flat - corner[:, None])).imag
        inside = (left_of >= 0).all(axis=0) & (flat != corner[:, None]).all(axis=0)
        # A polygon that crosses itself may have no ear; then any corner will do.
        if misses > len(ring) or (left_of[0, ear[2]] > 0 and not inside.any()):
            ears.append(ear)
            ring.remove(ear[1])
            misses = misses if misses > len(ring) + 1 else 0
        else:
            misses += 1
        tip = (tip + 1) % len(ring)
    return np.array([*ears, ring])
