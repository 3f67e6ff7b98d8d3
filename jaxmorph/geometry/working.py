"""A clean, medium-sized copy of any mesh, with a way back to every original vertex."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse
from scipy.spatial import KDTree

from jaxmorph.geometry import repair
from jaxmorph.geometry.buckets import bucket
from jaxmorph.geometry.cache import Arrays, cached
from jaxmorph.geometry.closest import Ties, closest_points
from jaxmorph.geometry.decimate import decimate, in_patches
from jaxmorph.geometry.geodesics import nearest_seeds
from jaxmorph.geometry.mesh import (
    Faces,
    Frame,
    Vertices,
    drop_unused,
    unique_edges,
    unit_area_frame,
    vertex_areas,
    vertex_normals,
)
from jaxmorph.geometry.remesh import denoise, even_spacing, split_long_edges, subdivide

# Meshes between these sizes are used as they are.
_FEWEST, _MOST = 2048, 6144
_SUBDIVIDED, _DECIMATED, _TYPICAL = 3072, 4400, 5120
# Outlines, as multiples of √area. Pinholes would stall decimation, and hide nothing of the shape.
# Larger holes are capped only for the encoders that need it; a flat sheet's outline is 3.5 or more.
_PINHOLE, _LONGEST_HOLE = 0.12, 1.5


@dataclass(frozen=True, eq=False)
class WorkingCopy:
    """A clean, evenly spread mesh or cloud that stands in for a finer or messier shape.

    It is centred, and has unit area in `frame`. `links` join it into one piece, `rim` marks where
    its surface ends, and `tie()` gives the point on it of each vertex that it stands in for.
    `parts` is −1 for each such vertex on it, and otherwise numbers the vertex's loose part.
    """

    vertices: Vertices
    faces: Faces
    normals: Vertices
    areas: Float[np.ndarray, " n"]
    links: Int[np.ndarray, "e 2"]
    rim: Bool[np.ndarray, " n"]
    frame: Frame
    tie: Callable[[], Ties]
    parts: Int[np.ndarray, " original"] | None = None

    @property
    def is_mesh(self) -> bool:
        """Only a mesh's normals are known to point outward."""
        return len(self.faces) > 0

    @cached_property
    def ties(self) -> Ties:
        return self.tie()

    @cached_property
    def lifting(self) -> sparse.csr_array:
        """The matrix that carries per-vertex values back to the vertices stood in for."""
        return self.ties.matrix(len(self.vertices))

    @cached_property
    def capped(self) -> "WorkingCopy":
        """The mesh with its holes closed, by vertices that come after its own."""
        if not self.rim.any():
            return self
        vertices, faces = repair.fill_holes(self.vertices, self.faces, _LONGEST_HOLE)
        longest = 3 * even_spacing(vertices, faces, _TYPICAL)
        mesh = split_long_edges(vertices, faces, longest, bucket(len(vertices)))
        return of_mesh(*mesh, self.frame, self.ties, self.parts)


def of_mesh(
    vertices: Vertices, faces: Faces, frame: Frame, ties: Ties, parts: np.ndarray | None = None
) -> WorkingCopy:
    """A mesh that needs no more repair."""
    rim = np.zeros(len(vertices), bool)
    rim[repair.rim_edges(faces, len(vertices))] = True
    measures = vertex_normals(vertices, faces), vertex_areas(vertices, faces)
    links = unique_edges(faces, len(vertices))
    return WorkingCopy(vertices, faces, *measures, links, rim, frame, lambda: ties, parts)


def _starts(fine: tuple[Vertices, Faces], coarse: Vertices, origin: np.ndarray) -> np.ndarray:
    nothing_removed = np.array_equal(origin, np.arange(len(fine[0])))
    starts = origin.copy() if nothing_removed else nearest_seeds(*fine, origin)
    lost = starts < 0
    starts[lost] = KDTree(coarse).query(fine[0][lost])[1]
    return starts


def ties_along(
    fine: tuple[Vertices, Faces], coarse: tuple[Vertices, Faces], origin: np.ndarray
) -> Ties:
    """Each fine vertex's place on the coarse mesh, whose first vertices come from `origin`."""
    return closest_points(fine[0], _starts(fine, coarse[0], origin), *coarse)


def _resize(vertices: Vertices, faces: Faces) -> tuple[Vertices, Faces, np.ndarray]:
    """A mesh of workable size and even density, and a vertex of it near each input vertex."""
    longest, starts = 3 * even_spacing(vertices, faces, _TYPICAL), np.arange(len(vertices))
    if len(vertices) > _MOST:
        patches, between, _, patch_of = in_patches(vertices, faces, _DECIMATED)
        vertices, faces, origin = decimate(patches, between, _DECIMATED)
        starts = _starts((patches, between), vertices, origin)[patch_of]
    elif len(vertices) < _FEWEST:
        vertices, faces = subdivide(vertices, faces, _SUBDIVIDED)
    limit = _TYPICAL if len(vertices) <= _TYPICAL else _MOST
    return *split_long_edges(vertices, faces, longest, limit), starts


def _build(original: Vertices, original_faces: Faces) -> Arrays:
    outer = unit_area_frame(original, original_faces)
    points = outer.normalise(original)
    welded, standing = repair.weld(points, original_faces)
    main = repair.orient_outward(points, repair.main_parts(points, welded))
    body, body_faces, used = drop_unused(points, main)
    body, body_faces = repair.fill_holes(body, body_faces, _PINHOLE)
    vertices, faces, starts = _resize(body, body_faces)
    vertices = denoise(vertices, faces)
    faces = repair.bridge(vertices, faces, even_spacing(vertices, faces, _TYPICAL))
    body_ties = closest_points(body, starts, vertices, faces)

    place = np.full(len(points), -1)
    place[used] = np.arange(len(used))
    place = place[standing]
    loose, ties = place < 0, Ties(*(field[place] for field in body_ties))
    strays = points[standing[loose]]
    found = closest_points(strays, KDTree(vertices).query(strays)[1], vertices, faces)
    ties.vertices[loose], ties.weights[loose] = found
    frame = unit_area_frame(vertices, faces)
    return {
        "vertices": frame.normalise(vertices),
        "faces": faces,
        "tie_vertices": ties.vertices,
        "tie_weights": ties.weights,
        "centre": outer.restore(frame.centre),
        "scale": np.array(outer.scale * frame.scale),
        "parts": np.where(loose, repair.components(welded, len(points))[standing], -1),
    }


def working_copy(vertices: Vertices, faces: Faces) -> WorkingCopy:
    """Repair and resize a mesh that has some area. The result is cached."""
    built = cached("working6", [vertices, faces], lambda: _build(vertices, faces))
    ties = Ties(built["tie_vertices"], built["tie_weights"])
    frame = Frame(built["centre"], float(built["scale"]))
    return of_mesh(built["vertices"], built["faces"], frame, ties, built["parts"])


def coarse_copy(work: WorkingCopy, count: int) -> tuple[WorkingCopy, Ties]:
    """A mesh of at most about `count` vertices that stands in for `work`, for the EdgeConv
    networks, and where its own vertices lie on `work`. The result is cached."""

    def compute() -> Arrays:
        fine = work.vertices, work.faces
        cut, cut_faces, uncut = repair.make_manifold(*fine)
        # Cutting fins and bridges leaves scraps, which would use up the vertex count.
        cut, cut_faces, used = drop_unused(cut, repair.main_parts(cut, cut_faces))
        vertices, faces, origin = decimate(cut, cut_faces, count)
        origin = uncut[used[origin]]
        samples = closest_points(vertices, origin, *fine)
        # On the surface exactly, so that sampled functions agree with the positions.
        vertices = samples.blend(work.vertices)
        faces = repair.bridge(vertices, faces, even_spacing(vertices, faces, count))
        ties = ties_along(fine, (vertices, faces), samples.nearest)
        names = ("vertices", "faces", "tie_vertices", "tie_weights", "vertices_at", "weights_at")
        return dict(zip(names, (vertices, faces, *ties, *samples), strict=True))

    built = cached(f"coarse3-{count}", [work.vertices, work.faces], compute)
    ties = Ties(built["tie_vertices"], built["tie_weights"])
    samples = Ties(built["vertices_at"], built["weights_at"])
    return of_mesh(built["vertices"], built["faces"], work.frame, ties), samples


def coarsened(
    vertices: Vertices, faces: Faces, work: WorkingCopy, count: int
) -> tuple[WorkingCopy, Ties]:
    """`coarse_copy` to any count: from the mesh itself where its working copy has too few."""
    if count <= len(work.vertices):
        return coarse_copy(work, count)
    points = work.frame.normalise(vertices)
    welded = repair.orient_outward(points, repair.weld(points, faces)[0])
    points, faces, origin = decimate(points, welded, count)
    samples = Ties(*(field[origin] for field in work.ties))
    return of_mesh(points, faces, work.frame, samples), samples
