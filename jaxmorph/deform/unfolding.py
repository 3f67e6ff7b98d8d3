"""Lay a mesh on another surface without folds. A map keeps no order where it crowds vertices."""

import igl
import numpy as np
from jaxtyping import Bool
from scipy.spatial import KDTree

from jaxmorph.geometry.geodesics import edge_graph
from jaxmorph.geometry.mesh import Faces, Vertices, area_vectors, lengths, unit_rows, vertex_normals
from jaxmorph.geometry.repair import orient_outward, weld
from jaxmorph.geometry.working import WorkingCopy

_ROUNDS = 60
# A face is mended if it leans from the surface by more than this cosine, or has shrunk this far.
_UPRIGHT, _COLLAPSED = 0.25, 0.04
# After every so many rounds, a further ring around each stubborn fold may move.
_WIDEN_EVERY = 12


class Ground:
    """A shape to lie on, less any floor, in the coordinates of its working copy."""

    def __init__(
        self, points: Vertices, faces: Faces, usable: np.ndarray, work: WorkingCopy
    ) -> None:
        faces = faces[usable[faces].all(axis=1)]
        self._points, self._faces, self.is_mesh = points, faces, len(faces) > 0
        if self.is_mesh:
            self._faces = faces = orient_outward(points, weld(points, faces)[0])
            self._tree, self._normals = igl.AABB(), unit_rows(area_vectors(points, faces))
            self._tree.init(points, faces)
        else:
            self._points, self._normals = work.vertices, work.normals
            self._tree = KDTree(work.vertices)

    def nearest(self, points: Vertices) -> tuple[Vertices, Vertices]:
        """The spots, and the normals there. On a cloud they lie in its tangent planes."""
        if self.is_mesh:
            _, found, spots = self._tree.squared_distance(self._points, self._faces, points)
            return spots, self._normals[found]
        found = self._tree.query(points)[1]
        normals = self._normals[found]
        heights = np.einsum("nd,nd->n", points - self._points[found], normals)
        return points - heights[:, None] * normals, normals


def unfolded(
    rest: Vertices, faces: Faces, guess: Vertices, movable: Bool[np.ndarray, " n"], ground: Ground
) -> Vertices:
    """Put the `movable` vertices of `guess` on the ground, and smooth folds out along it."""
    points, normals = guess.copy(), np.zeros_like(guess)
    points[movable], normals[movable] = ground.nearest(guess[movable])
    if not len(faces):
        return points
    faces, standing = weld(rest, faces)
    faces = orient_outward(rest, faces)
    links, faces = edge_graph(rest, faces).sign(), faces[movable[faces].all(axis=1)]
    areas, degrees = lengths(area_vectors(rest, faces)), links.sum(axis=1)[:, None]
    areas *= lengths(area_vectors(points, faces)).sum() / (areas.sum() or 1)
    # A cloud's normals have no sure sign, and an open sheet's is its file's choice.
    signs = np.sign(np.einsum("nd,nd->n", vertex_normals(guess, faces), normals))
    sign = np.sign(signs.sum()) or 1
    active = np.arange(len(faces))
    for index in range(_ROUNDS):
        vectors = area_vectors(points, faces[active])
        if ground.is_mesh:
            facing = sign * ground.nearest(points[faces[active]].mean(axis=1))[1]
        else:
            facing = unit_rows(area_vectors(guess, faces[active]))
        height = np.einsum("nd,nd->n", vectors, facing)
        bad = height <= np.maximum(_UPRIGHT * lengths(vectors), _COLLAPSED * areas[active])
        moving = (
            np.bincount(faces[active[bad & (areas[active] > 0)]].ravel(), minlength=len(points)) > 0
        )
        if not moving.any():
            break
        for _ in range(index // _WIDEN_EVERY):
            moving |= links @ moving > 0
        rows = np.flatnonzero(moving & movable)
        points[rows] = ground.nearest(
            0.3 * points[rows] + 0.7 * (links[rows] @ points) / degrees[rows]
        )[0]
        active = np.flatnonzero(moving[faces].any(axis=1))
    return points[standing]
