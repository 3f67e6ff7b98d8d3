"""The closest point on a mesh, found by walking along it from a known vertex."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from jaxmorph.geometry.mesh import Faces, Vertices, chunks, incidence

_MOST_STEPS = 6


class Ties(NamedTuple):
    """Points as blends of a few vertices each."""

    vertices: Int[np.ndarray, "p k"]
    weights: Float[np.ndarray, "p k"]

    def matrix(self, vertex_count: int) -> sparse.csr_array:
        """The points × vertices matrix that interpolates per-vertex values."""
        starts = np.arange(0, self.weights.size + 1, self.weights.shape[1])
        entries = (self.weights.ravel(), self.vertices.ravel(), starts)
        return sparse.csr_array(entries, shape=(len(self.weights), vertex_count))

    def blend(self, values: Float[np.ndarray, "n ..."]) -> Float[np.ndarray, "p ..."]:
        return np.einsum("pk,pk...->p...", self.weights, values[self.vertices])

    @property
    def nearest(self) -> Int[np.ndarray, " p"]:
        """The vertex with the largest weight."""
        return self.vertices[np.arange(len(self.weights)), self.weights.argmax(axis=1)]


def _on_triangles(
    points: Float[np.ndarray, "t 3"], corners: Float[np.ndarray, "3 t 3"]
) -> tuple[np.ndarray, np.ndarray]:
    """Barycentric coordinates of, and squared distance to, the closest point of each triangle."""
    ab, ac, ap = (end - corners[0] for end in (*corners[1:], points))
    products = ((ab, ab), (ab, ac), (ac, ac), (ab, ap), (ac, ap), (ap, ap))
    bb, bc, cc, bp, cp, pp = (np.einsum("ij,ij->i", x, y) for x, y in products)
    area = np.maximum(bb * cc - bc * bc, 1e-60)
    u, v = (cc * bp - bc * cp) / area, (bb * cp - bc * bp) / area
    inside = (u >= 0) & (v >= 0) & (u + v <= 1)
    sides = ((bp, bb), (cp, cc), (cp - bp + bb - bc, bb - 2 * bc + cc))
    s, t, r = (np.clip(along / np.maximum(length, 1e-60), 0, 1) for along, length in sides)
    u, v = np.stack([u * inside, s, 0 * s, 1 - r]), np.stack([v * inside, 0 * t, t, r])
    squared = pp + u * (u * bb + 2 * (v * bc - bp)) + v * (v * cc - 2 * cp)
    best = squared.argmin(axis=0), np.arange(len(points))
    return np.stack([np.maximum(1 - u[best] - v[best], 0), u[best], v[best]], 1), squared[best]


def closest_faces(
    points: Float[np.ndarray, "p 3"],
    starts: Int[np.ndarray, " p"],
    vertices: Vertices,
    faces: Faces,
) -> tuple[Int[np.ndarray, " p"], Float[np.ndarray, "p 3"]]:
    """Walk from each start vertex, which must have a face, to the locally closest point.

    The closest point in space would jump across wherever the shape touches itself.
    """
    rings, rows = incidence(faces, len(vertices)).tocsr(), np.arange(len(points))
    found, shares = np.empty(len(points), np.int64), np.empty((len(points), 3))
    for part in chunks(len(points)):
        active, at = rows[part], starts[part]
        for _ in range(_MOST_STEPS):
            ring = rings[at]
            owner = np.repeat(np.arange(len(at)), np.diff(ring.indptr))
            corners = vertices.take(faces.take(ring.indices, axis=0).T, axis=0)
            weights, squared = _on_triangles(points.take(active[owner], axis=0), corners)
            winners = np.flatnonzero(
                squared == np.minimum.reduceat(squared, ring.indptr[:-1])[owner]
            )
            best = winners[np.diff(owner[winners], prepend=-1) > 0]
            found[active], shares[active] = ring.indices[best], weights[best]
            reached = Ties(faces[ring.indices[best]], weights[best])
            on_rim = np.sum(reached.weights * (reached.vertices == at[:, None]), axis=1) < 1e-9
            active, at = active[on_rim], reached.nearest[on_rim]
            if not len(active):
                break
    return found, shares


def closest_points(
    points: Float[np.ndarray, "p 3"],
    starts: Int[np.ndarray, " p"],
    vertices: Vertices,
    faces: Faces,
) -> Ties:
    found, weights = closest_faces(points, starts, vertices, faces)
    return Ties(faces[found], weights)
