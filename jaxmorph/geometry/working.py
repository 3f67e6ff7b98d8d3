"""A clean, medium-sized copy of any mesh, with a way back to every original vertex."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Int
from scipy import sparse
from scipy.spatial import KDTree

from jaxmorph.geometry import repair
from jaxmorph.geometry.cache import Arrays, cached
from jaxmorph.geometry.closest import SurfacePoints, closest_points
from jaxmorph.geometry.decimate import decimate
from jaxmorph.geometry.geodesics import nearest_seeds
from jaxmorph.geometry.mesh import (
    Faces,
    Frame,
    Vertices,
    drop_unused,
    unit_area_frame,
    vertex_areas,
    vertex_normals,
)
from jaxmorph.geometry.remesh import denoise, even_spacing, split_long_edges, subdivide

# Meshes between these sizes are used as they are.
_FEWEST, _MOST = 2048, 6144
_SUBDIVIDED, _DECIMATED, _TYPICAL = 3072, 4400, 5120


@dataclass(frozen=True, eq=False)
class Proxy:
    """A mesh that stands in for a finer or messier one.

    `ties` holds the point on it of each vertex that it stands in for.
    """

    vertices: Vertices
    faces: Faces
    ties: SurfacePoints

    @cached_property
    def normals(self) -> Vertices:
        return vertex_normals(self.vertices, self.faces)

    @cached_property
    def areas(self) -> np.ndarray:
        return vertex_areas(self.vertices, self.faces)

    @cached_property
    def lifting(self) -> sparse.csr_array:
        """The matrix that carries per-vertex values back to the vertices stood in for."""
        return self.ties.matrix(self.faces, len(self.vertices))


@dataclass(frozen=True, eq=False)
class WorkingCopy(Proxy):
    """One welded, outward-wound piece of unit area, centred.

    `parts` is −1 for each original vertex on that piece, and otherwise numbers its loose part.
    """

    frame: Frame
    parts: Int[np.ndarray, " original"]


def _tie(
    fine: tuple[Vertices, Faces], coarse: tuple[Vertices, Faces], origin: np.ndarray
) -> SurfacePoints:
    nothing_removed = np.array_equal(origin, np.arange(len(fine[0])))
    starts = origin.copy() if nothing_removed else nearest_seeds(*fine, origin)
    lost = starts < 0
    starts[lost] = KDTree(coarse[0]).query(fine[0][lost])[1]
    return closest_points(fine[0], starts, *coarse)


def _resize(vertices: Vertices, faces: Faces) -> tuple[Vertices, Faces, np.ndarray]:
    """A mesh of workable size and even density, and the input vertex behind its first ones."""
    longest, origin, limit = (
        3 * even_spacing(vertices, faces, _TYPICAL),
        np.arange(len(vertices)),
        _MOST,
    )
    if len(vertices) > _MOST:
        vertices, faces, origin = decimate(vertices, faces, _DECIMATED)
    elif len(vertices) < _FEWEST:
        vertices, faces = subdivide(vertices, faces, _SUBDIVIDED)
    if len(vertices) <= _TYPICAL:
        limit = _TYPICAL
    return *split_long_edges(vertices, faces, longest, limit), origin


def _build(original: Vertices, original_faces: Faces) -> Arrays:
    outer = unit_area_frame(original, original_faces)
    points = outer.normalise(original)
    welded, standing = repair.weld(points, original_faces)
    main = repair.orient_outward(points, repair.main_parts(points, welded))
    body, body_faces, used = drop_unused(points, main)
    body, body_faces = repair.fill_holes(body, body_faces)
    vertices, faces, origin = _resize(body, body_faces)
    vertices = denoise(vertices, faces)
    faces = repair.bridge(vertices, faces, even_spacing(vertices, faces, _TYPICAL))
    body_ties = _tie((body, body_faces), (vertices, faces), origin)

    place = np.full(len(points), -1)
    place[used] = np.arange(len(used))
    place = place[standing]
    loose, ties = place < 0, SurfacePoints(*(field[place] for field in body_ties))
    strays = points[standing[loose]]
    found = closest_points(strays, KDTree(vertices).query(strays)[1], vertices, faces)
    ties.faces[loose], ties.weights[loose] = found
    frame = unit_area_frame(vertices, faces)
    return {
        "vertices": frame.normalise(vertices),
        "faces": faces,
        "tie_faces": ties.faces,
        "tie_weights": ties.weights,
        "centre": outer.restore(frame.centre),
        "scale": np.array(outer.scale * frame.scale),
        "parts": np.where(loose, repair.components(welded, len(points))[standing], -1),
    }


def working_copy(vertices: Vertices, faces: Faces) -> WorkingCopy:
    """Repair and resize a mesh that has some area. The result is cached."""
    built = cached("working3", [vertices, faces], lambda: _build(vertices, faces))
    ties = SurfacePoints(built["tie_faces"], built["tie_weights"])
    frame = Frame(built["centre"], float(built["scale"]))
    return WorkingCopy(built["vertices"], built["faces"], ties, frame, built["parts"])


@dataclass(frozen=True, eq=False)
class CoarseCopy(Proxy):
    """A small mesh for the EdgeConv networks. `samples` are its vertices on the finer one."""

    samples: SurfacePoints


def coarse_copy(work: Proxy, count: int) -> CoarseCopy:
    """Decimate a working copy to at most about `count` vertices. The result is cached."""

    def compute() -> Arrays:
        fine = work.vertices, work.faces
        cut, cut_faces, uncut = repair.make_manifold(*fine)
        # Cutting fins and bridges leaves scraps, which would use up the vertex count.
        cut, cut_faces, used = drop_unused(cut, repair.main_parts(cut, cut_faces))
        vertices, faces, origin = decimate(cut, cut_faces, count)
        origin = uncut[used[origin]]
        samples = closest_points(vertices, origin, *fine)
        # On the surface exactly, so that sampled functions agree with the positions.
        vertices = samples.matrix(work.faces, len(work.vertices)) @ work.vertices
        faces = repair.bridge(vertices, faces, even_spacing(vertices, faces, count))
        ties = _tie(fine, (vertices, faces), samples.corners(work.faces))
        names = ("vertices", "faces", "tie_faces", "tie_weights", "faces_at", "weights_at")
        return dict(zip(names, (vertices, faces, *ties, *samples), strict=True))

    built = cached(f"coarse2-{count}", [work.vertices, work.faces], compute)
    ties = SurfacePoints(built["tie_faces"], built["tie_weights"])
    samples = SurfacePoints(built["faces_at"], built["weights_at"])
    return CoarseCopy(built["vertices"], built["faces"], ties, samples)
