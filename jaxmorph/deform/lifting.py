"""Carry results from a working copy back to the vertices that it stands in for."""

import igl
import numpy as np
from jaxtyping import Bool, Float
from scipy import sparse
from scipy.sparse.csgraph import laplacian
from scipy.spatial import KDTree

from jaxmorph.geometry.cells import cell_order
from jaxmorph.geometry.closest import Ties, closest_faces
from jaxmorph.geometry.geodesics import edge_graph
from jaxmorph.geometry.laplacian import factorise
from jaxmorph.geometry.mesh import Faces, Vertices, chunks, face_areas, lengths
from jaxmorph.geometry.working import WorkingCopy

# In units of √area, about a body's height.
_SMALL_PART, _HUG = 0.12, 0.05
# Small enough to change no value that is known.
_INFILL = 1e-4
# From so many faces on, a tree of their boxes is slow to build. The edge is in √area.
_DENSE_FACES, _DENSE_EDGE = 100_000, 0.015


class Follower:
    """Moves points with a working copy: each keeps its offset, turned with the surface."""

    def __init__(self, work: WorkingCopy, points: Vertices) -> None:
        self._rest, self._blend = work.vertices, work.lifting
        if work.parts is not None:
            self._blend = _anchor_loose_parts(work, work.parts, points)
        self._offsets = points - self._blend @ work.vertices / 2

    def turns(self, rotations: Float[np.ndarray, "n 3 3"]) -> Float[np.ndarray, "points 3 3"]:
        return (self._blend @ rotations.reshape(-1, 9)).reshape(-1, 3, 3)

    def follow(self, deformed: Vertices, rotations: Float[np.ndarray, "n 3 3"]) -> Vertices:
        # Half of each corner's own rigid motion curves the flat faces as the surface bends
        # (Phong deformation, James 2020).
        bases = deformed - np.einsum("nij,nj->ni", rotations, self._rest) / 2
        return self._blend @ bases + np.einsum("nij,nj->ni", self.turns(rotations), self._offsets)


def _anchor_loose_parts(work: WorkingCopy, parts: np.ndarray, points: Vertices) -> sparse.csr_array:
    """Tie all of a loose part to the spot where it comes closest, so that it moves rigidly.

    A large part that hugs the body, such as a shirt, keeps its own ties and bends with it.
    """
    loose = np.flatnonzero(parts >= 0)
    gaps = np.linalg.norm(points[loose] - work.lifting[loose] @ work.vertices, axis=1)
    loose, gaps = loose[np.argsort(gaps, kind="stable")], np.sort(gaps)
    _, closest, part = np.unique(parts[loose], return_index=True, return_inverse=True)
    reach = np.linalg.norm(points[loose] - points[loose[closest[part]]], axis=1)
    large, aloof = (np.bincount(part, far)[part] > 0 for far in (reach > _SMALL_PART, gaps > _HUG))
    anchors = np.arange(len(points))
    anchors[loose] = np.where(large & ~aloof, loose, loose[closest[part]])
    return work.lifting[anchors]


def restrict(
    work: WorkingCopy, values: Float[np.ndarray, "original c"], known: Bool[np.ndarray, " original"]
) -> Float[np.ndarray, "n c"]:
    """The reverse of lifting: each vertex's mean of the `known` values tied to it, else of its
    neighbours'."""
    shares = work.lifting[known].T
    smooth = _INFILL * laplacian(edge_graph(work.vertices, work.links).sign())
    weights = sparse.diags_array(shares.sum(axis=1) + _INFILL**3)
    return factorise(weights + smooth).solve(shares @ values[known].astype(float))


def _is_dense(vertices: Vertices, faces: Faces, area: float) -> bool:
    """Whether every edge is so short that the closest point lies beside the nearest vertex."""
    if len(faces) < _DENSE_FACES:
        return False
    corners = (vertices.take(faces[part].T, axis=0) for part in chunks(len(faces)))
    return all(lengths(c[1:] - c[0]).max() < _DENSE_EDGE * np.sqrt(area) for c in corners)


def locate(
    points: Vertices, vertices: Vertices, faces: Faces
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The face, its corners' weights and the nearest corner, for points on or near a mesh."""
    areas, order = face_areas(vertices, faces), cell_order(points)
    usable, points = np.flatnonzero(areas > 0), points.take(order, axis=0)
    if _is_dense(vertices, faces, areas.sum()):
        used = np.flatnonzero(np.bincount(faces[usable].ravel()))
        tree = KDTree(vertices[used], balanced_tree=False, compact_nodes=False)
        found, weights = closest_faces(
            points, used[tree.query(points, eps=0.5)[1]], vertices, faces[usable]
        )
        places = Ties(faces[usable[found]], weights).blend(vertices)
    else:
        usable = usable[cell_order(vertices[faces[usable, 0]])]
        _, found, places = igl.point_mesh_squared_distance(points, vertices, faces[usable])
    located = np.empty_like(order), np.empty(points.shape), np.empty_like(order)
    for part in chunks(len(points)):
        rows, face = order[part], usable[found[part]]
        corners = faces.take(face, axis=0)
        a, b, c = spokes = vertices.take(corners.T, axis=0) - places[part]
        shares = lengths(np.cross([b, c, a], [c, a, b])) + 1e-300
        located[0][rows], located[1][rows] = face, (shares / sum(shares)).T
        located[2][rows] = corners[np.arange(len(face)), lengths(spokes).argmin(axis=0)]
    return located
