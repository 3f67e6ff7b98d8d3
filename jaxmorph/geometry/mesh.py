"""Areas, normals, edges and the normalising frame of a triangle mesh."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

Vertices = Float[np.ndarray, "n 3"]
Faces = Int[np.ndarray, "f 3"]
_CHUNK = 1 << 13


class Frame(NamedTuple):
    """Where a shape lies and how large it is."""

    centre: Float[np.ndarray, "3"]
    scale: float

    def normalise(self, points: Float[np.ndarray, "... 3"]) -> Float[np.ndarray, "... 3"]:
        return (points - self.centre) / self.scale

    def restore(self, points: Float[np.ndarray, "... 3"]) -> Float[np.ndarray, "... 3"]:
        return np.asarray(points, np.float64) * self.scale + self.centre


def chunks(count: int) -> list[slice]:
    """Rows in pieces that stay in the cache, on which NumPy is two or three times as fast."""
    return [slice(first, first + _CHUNK) for first in range(0, count, _CHUNK)]


def lengths(vectors: Float[np.ndarray, "*rows d"]) -> Float[np.ndarray, " *rows"]:
    """`norm` along the last axis, which NumPy is slow to reduce when it is short."""
    return np.sqrt(np.einsum("...d,...d->...", vectors, vectors))


def unit_rows(vectors: Float[np.ndarray, "n d"]) -> Float[np.ndarray, "n d"]:
    """Rows scaled to length 1; zero rows stay zero."""
    return vectors / np.maximum(lengths(vectors), 1e-300)[..., None]


def area_vectors(vertices: Vertices, faces: Faces) -> Float[np.ndarray, "f 3"]:
    """Each face's normal, as long as its area."""
    vectors = np.empty((len(faces), 3), np.result_type(vertices, np.float32))
    for part in chunks(len(faces)):
        a, b, c = vertices.take(faces[part].T, axis=0)
        (x, y, z), (u, v, w) = ((b - a) / 2).T, (c - a).T
        vectors[part, 0], vectors[part, 1], vectors[part, 2] = (
            y * w - z * v,
            z * u - x * w,
            x * v - y * u,
        )
    return vectors


def face_areas(vertices: Vertices, faces: Faces) -> Float[np.ndarray, " f"]:
    return lengths(area_vectors(vertices, faces))


def incidence(faces: Faces, vertex_count: int) -> sparse.csc_array:
    """The vertices × faces matrix that sums face values onto their corners."""
    starts = np.arange(0, faces.size + 1, 3)
    shape = (vertex_count, len(faces))
    return sparse.csc_array((np.ones(faces.size), faces.ravel(), starts), shape=shape)


def vertex_areas(vertices: Vertices, faces: Faces) -> Float[np.ndarray, " n"]:
    return np.bincount(faces.ravel(), np.repeat(face_areas(vertices, faces), 3), len(vertices)) / 3


def vertex_normals(vertices: Vertices, faces: Faces) -> Vertices:
    """Area-weighted unit normals in float64."""
    return unit_rows(incidence(faces, len(vertices)) @ area_vectors(vertices, faces))


def edge_keys(faces: Faces, vertex_count: int) -> Int[np.ndarray, "f 3"]:
    """low · n + high for the edge from corner k to corner k + 1 of each face."""
    following = np.roll(faces, -1, axis=1)
    low, high = np.minimum(faces, following), np.maximum(faces, following)
    return low.astype(np.int64) * vertex_count + high


def unique_edges(faces: Faces, vertex_count: int) -> Int[np.ndarray, "e 2"]:
    """Each undirected edge once, with its lower vertex first."""
    keys = np.sort(edge_keys(faces, vertex_count), axis=None)
    low, high = np.divmod(keys[np.diff(keys, prepend=-1) > 0], vertex_count)
    return np.stack([low, high], axis=1)[low != high]


def unit_area_frame(vertices: Vertices, faces: Faces) -> Frame:
    """The frame in which the surface is centred and has area 1."""
    areas = vertex_areas(vertices, faces)
    return Frame(np.average(vertices, axis=0, weights=areas), float(np.sqrt(areas.sum())))


def drop_unused(vertices: Vertices, faces: Faces) -> tuple[Vertices, Faces, Int[np.ndarray, " k"]]:
    """The mesh without vertices that no face uses, and the old index of each one kept."""
    used = np.bincount(faces.ravel(), minlength=len(vertices)) > 0
    return vertices[used], (np.cumsum(used) - 1)[faces], np.flatnonzero(used)
