"""Lay a mesh on another without folds. A map keeps no order where it crowds vertices.

Lengths are in √area. The settings were chosen on training shapes of FAUST_r and SMAL_r.
"""

from typing import NamedTuple

import igl
import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse
from scipy.spatial import KDTree

from jaxmorph.geometry.closest import closest_points
from jaxmorph.geometry.mesh import (
    Faces,
    Vertices,
    area_vectors,
    drop_unused,
    face_areas,
    incidence,
    lengths,
    unit_rows,
    vertex_normals,
)
from jaxmorph.geometry.repair import orient_outward, weld

# Positions with normals of this length: the sides of an ear then lie well apart.
_NORMAL_LENGTH = 0.015
_SMOOTHING_ROUNDS, _SEARCH_ROUNDS, _TRIALS = 10, 150, 6
# The share of bad faces at which no further pass is made.
_FEW_ENOUGH = 0.004
# A face is mended if it leans from the surface beyond this cosine, or has shrunk to this share.
_UPRIGHT, _COLLAPSED = 0.2, 0.04
# Whatever is still under this share is opened in steps, which may leave the surface slightly.
_ALL_BUT_GONE, _OPENING_STEP, _OPENING_ROUNDS = 0.02, 0.08, 30
Oriented = Float[np.ndarray, "n 6"]


def _oriented(points: Vertices, faces: Faces, facing_as: Vertices) -> Oriented:
    around = incidence(faces, len(points))
    normals = unit_rows(around @ (around.T @ vertex_normals(facing_as, faces)))
    return np.c_[points, _NORMAL_LENGTH * normals]


class Ground:
    """A mesh to lie on."""

    def __init__(self, points: Vertices, faces: Faces) -> None:
        points, faces, _ = drop_unused(points, orient_outward(points, weld(points, faces)[0]))
        self._points, self._faces = points, faces
        self._normals, self._boxes = unit_rows(area_vectors(points, faces)), igl.AABB()
        self._boxes.init(points, faces)
        self._oriented = _oriented(points, faces, points)
        self._tree = KDTree(self._oriented, balanced_tree=False)

    def nearest(self, points: Vertices) -> tuple[Vertices, Vertices]:
        """The spots, and the normals there."""
        _, found, spots = self._boxes.squared_distance(self._points, self._faces, points)
        return spots, self._normals[found]

    def nearest_facing(self, points: Oriented) -> Oriented:
        starts = self._tree.query(points, eps=0.2)[1]
        return closest_points(points, starts, self._oriented, self._faces).blend(self._oriented)


class _Mesh(NamedTuple):
    """The faces that may be mended, the area that each should have, and those at each vertex."""

    faces: Faces
    areas: Float[np.ndarray, " f"]
    around: sparse.csr_array
    ground: Ground

    def costs(
        self, corners: Float[np.ndarray, "k 3 3"], faces: Int[np.ndarray, " k"]
    ) -> np.ndarray:
        """0 for a sound face, and from 1 to 2 for another."""
        vectors = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]) / 2
        heights = np.einsum("nd,nd->n", vectors, self.ground.nearest(corners.mean(axis=1))[1])
        areas = self.areas[faces]
        lacking = np.maximum(_UPRIGHT * lengths(vectors), _COLLAPSED * areas) - heights
        return (lacking >= 0) * (1 + np.tanh(lacking / areas))


def _spans(points: np.ndarray, faces: Faces) -> Float[np.ndarray, " f"]:
    return np.sum((points[faces] - points[np.roll(faces, 1, axis=1)]) ** 2, axis=(1, 2))


def _smoothed(mesh: _Mesh, points: Oriented, rest: Oriented, rounds: int) -> Vertices:
    """The corners of bad faces move to the middle of theirs, the stretched ones pulling most."""
    active, at_rest = np.arange(len(mesh.faces)), _spans(rest, mesh.faces)
    for _ in range(rounds):
        bad = active[mesh.costs(points[:, :3][mesh.faces[active]], active) > 0]
        if not len(rows := np.unique(mesh.faces[bad])):
            break
        around = mesh.around[rows]
        active = np.unique(around.indices)
        faces, around = mesh.faces[active], around[:, active]
        pulls = np.sqrt(_spans(points, faces)) / at_rest[active] + 1e-12
        middles = around @ (pulls[:, None] * points[faces].mean(axis=1)) / (around @ pulls)[:, None]
        points[rows] = mesh.ground.nearest_facing(middles)
    return points[:, :3]


def _searched(mesh: _Mesh, points: Vertices) -> Vertices:
    """Corners that share no face try spots nearby, and keep one that mends more than it mars."""
    rng, faces = np.random.default_rng(0), mesh.faces
    costs = mesh.costs(points[faces], np.arange(len(faces)))
    ranks, strides = np.zeros(len(points)), np.resize([1.0, 2.0], _TRIALS)[:, None, None]
    for _ in range(_SEARCH_ROUNDS):
        if not len(suspects := np.unique(faces[costs > 0])):
            break
        ranks[suspects], around = rng.random(len(suspects)), mesh.around[suspects]
        highest = np.maximum.reduceat(ranks[faces[around.indices]].max(axis=1), around.indptr[:-1])
        rows = suspects[ranks[suspects] >= highest]
        ranks[suspects], around = 0, mesh.around[rows]
        touched, starts = around.indices, around.indptr[:-1]
        owner, corners = (
            np.repeat(np.arange(len(rows)), np.diff(around.indptr)),
            points[faces[touched]],
        )
        shares = rng.random((_TRIALS, len(touched), 1)) ** 3
        aims = np.add.reduceat(shares * corners.mean(axis=1), starts, 1) / np.add.reduceat(
            shares, starts, 1
        )
        spots = points[rows] + strides * (aims - points[rows])
        spots = mesh.ground.nearest(spots.reshape(-1, 3))[0].reshape(spots.shape)
        tried = np.where(
            (faces[touched] == rows[owner, None])[..., None], spots[:, owner, None], corners
        )
        found = mesh.costs(tried.reshape(-1, 3, 3), np.tile(touched, _TRIALS)).reshape(_TRIALS, -1)
        totals = np.add.reduceat(found, starts, axis=1)
        best, better = (
            totals.argmin(axis=0),
            totals.min(axis=0) < np.add.reduceat(costs[touched], starts),
        )
        points[rows[better]] = spots[best[better], np.flatnonzero(better)]
        changed = np.flatnonzero(better[owner])
        costs[touched[changed]] = found[best[owner[changed]], changed]
    return points


def unfolded(
    rest: Vertices,
    faces: Faces,
    guess: Vertices,
    bent: Vertices,
    movable: Bool[np.ndarray, " n"],
    ground: Ground,
    passes: int,
) -> Vertices:
    """Put the `movable` vertices of `guess` on the ground. The smoother `bent` gives normals."""
    faces, standing = weld(rest, faces)
    faces = orient_outward(rest, faces)
    faces = faces[movable[faces].all(axis=1) & (face_areas(rest, faces) > 1e-14)]
    points = np.where(movable[:, None], ground.nearest(guess)[0], guess)
    if not len(faces):
        return points
    # A mirrored match turns the winding, and an open sheet's outside is its file's choice.
    probes = faces[:: len(faces) // 2000 + 1]
    if np.vdot(area_vectors(bent, probes), ground.nearest(guess[probes].mean(axis=1))[1]) < 0:
        faces = faces[:, ::-1]
    areas = face_areas(rest, faces)
    areas *= face_areas(bent, faces).sum() / areas.sum()
    mesh = _Mesh(faces, areas, incidence(faces, len(rest)).tocsr(), ground)
    oriented, used = _oriented(points, faces, bent), np.unique(faces)
    oriented[used] = ground.nearest_facing(oriented[used])
    at_rest, everything = _oriented(rest, faces, rest), np.arange(len(faces))
    best, fewest = points, np.inf
    # Where a fold is too deep for one pass, further ones smooth for longer.
    for attempt in range(1, passes + 1):
        points = _searched(mesh, _smoothed(mesh, oriented, at_rest, attempt**2 * _SMOOTHING_ROUNDS))
        if (bad := float(np.mean(mesh.costs(points[faces], everything) > 0))) < fewest:
            best, fewest = points.copy(), bad
        if fewest < _FEW_ENOUGH:
            break
        oriented[used] = ground.nearest_facing(_oriented(points, faces, points)[used])
    return best[standing]


def opened(
    rest: Vertices, faces: Faces, points: Vertices, maps: Float[np.ndarray, "n 3 3"]
) -> Vertices:
    """Give each collapsed face a little of its form at rest, as the vertices' `maps` carry that."""
    faces, standing = weld(rest, faces)
    areas, points = face_areas(rest, faces), points.copy()
    least = _ALL_BUT_GONE * areas * face_areas(points, faces).sum() / areas.sum()
    active = np.arange(len(faces))
    for attempt in range(1, _OPENING_ROUNDS + 1):
        if not len(shut := faces[active[face_areas(points, faces[active]) < least[active]]]):
            break
        offsets = (rest[shut] - rest[shut].mean(axis=1, keepdims=True)) @ maps[shut[:, 0]].mT
        gaps = points[shut].mean(axis=1, keepdims=True) + offsets - points[shut]
        counts = np.bincount(shut.ravel(), minlength=len(points))
        np.add.at(points, shut, _OPENING_STEP * attempt**0.5 * gaps / counts[shut, None])
        active = np.flatnonzero(counts[faces].any(axis=1))
    return points[standing]
