"""Mend the connectivity of a working copy: seams, winding, fins and separate parts."""

import igl
import numpy as np
from jaxtyping import Int
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from jaxmorph.geometry.mesh import Faces, Vertices, area_vectors, drop_unused, edge_keys, face_areas

Labels = Int[np.ndarray, " n"]
# As a fraction of √area: above float32 rounding, far below any real edge.
_SEAM_WIDTH = 2e-6
# Parts with less of the area, such as eyes and buttons, follow the body instead of shaping it.
_MAIN_PART_SHARE = 0.02


def _connect(pairs: Int[np.ndarray, "e 2"], count: int) -> Labels:
    links = sparse.coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(count, count))
    return connected_components(links, directed=False)[1]


def components(faces: Faces, vertex_count: int) -> Labels:
    """The connected part that each vertex belongs to."""
    return _connect(np.concatenate([faces[:, :2], faces[:, 1:]]), vertex_count)


def _distinct(faces: Faces) -> Faces:
    """Without faces that repeat a corner or an earlier face."""
    corners = np.sort(faces, axis=1)
    order = np.lexsort(corners.T)
    keep = np.empty(len(faces), bool)
    keep[order] = np.diff(corners[order], axis=0, prepend=-1).any(axis=1)
    return faces[keep & np.diff(corners, axis=1).all(axis=1)]


def weld(vertices: Vertices, faces: Faces) -> tuple[Faces, Labels]:
    """Close seams. Gives the new faces, and the vertex that stands for each vertex.

    Only boundary vertices merge, so closed surfaces that touch, such as lips, stay apart.
    """
    n, faces = len(vertices), _distinct(faces)
    keys, uses = np.unique(edge_keys(faces, n), return_counts=True)
    rim = np.unique(np.divmod(keys[uses == 1], n))
    standing = np.arange(n)
    if not len(rim):
        return faces, standing
    places, place = np.unique(vertices[rim], axis=0, return_inverse=True)
    width = _SEAM_WIDTH * np.sqrt(face_areas(vertices, faces).sum())
    group = _connect(KDTree(places).query_pairs(width, output_type="ndarray"), len(places))[place]
    standing[rim] = rim[np.unique(group, return_index=True)[1]][group]
    return _distinct(standing[faces]), standing


def orient_outward(vertices: Vertices, faces: Faces) -> Faces:
    """Wind the faces consistently, and each part so that it encloses a positive volume."""
    directed = np.sort(faces * len(vertices) + np.roll(faces, 1, axis=1), axis=None)
    if not np.diff(directed).all():
        wound, patch = igl.bfs_orient(faces)
        kept = (wound == faces).all(axis=1)
        outvoted = np.bincount(patch, kept) < np.bincount(patch) / 2
        faces = np.where(outvoted[patch, None], wound[:, ::-1], wound)
    part = components(faces, len(vertices))[faces[:, 0]]
    middles, vectors = vertices[faces].mean(axis=1), area_vectors(vertices, faces)
    areas = np.linalg.norm(vectors, axis=1)
    totals = np.bincount(part, areas) + 1e-300
    centres = np.stack([np.bincount(part, areas * axis) / totals for axis in middles.T], axis=1)
    volumes = np.bincount(part, np.sum((middles - centres[part]) * vectors, axis=1)) / 3
    # A sheet has no inside, so it keeps the side that its file gave it.
    inward = volumes < -1e-3 * totals**1.5
    return np.where(inward[part, None], faces[:, ::-1], faces)


def make_manifold(vertices: Vertices, faces: Faces) -> tuple[Vertices, Faces, Labels]:
    """Cut the mesh where it is not a surface. Also gives each vertex's input index."""
    vertices, faces, origin = drop_unused(vertices, _distinct(faces))
    if igl.is_edge_manifold(faces)[0] and np.all(igl.is_vertex_manifold(faces)):
        return vertices, faces, origin
    faces, copied = igl.split_nonmanifold(faces)
    return vertices[copied], faces, origin[copied]


def main_parts(vertices: Vertices, faces: Faces) -> Faces:
    """The faces of the parts that are large enough to be body rather than accessory."""
    part = components(faces, len(vertices))[faces[:, 0]]
    areas = np.bincount(part, face_areas(vertices, faces))
    return faces[areas[part] >= min(_MAIN_PART_SHARE * areas.sum(), areas.max() / 4)]


def bridge(vertices: Vertices, faces: Faces, spacing: float) -> Faces:
    """Add faces that join separate parts where they come closest, making one surface.

    Every vertex must be in use. Each bridge has both windings, so it leaves normals alone.
    """
    label = components(faces, len(vertices))
    partner = np.empty(len(vertices), np.int64)
    partner[faces] = np.roll(faces, 1, axis=1)
    joined = label == np.bincount(label).argmax()
    while not joined.all():
        inside, outside = np.flatnonzero(joined), np.flatnonzero(~joined)
        gaps, nearest = KDTree(vertices[inside]).query(vertices[outside])
        reach = gaps <= gaps.min() + spacing / 2
        feet = outside[reach]
        spans = np.stack([feet, partner[feet], inside[nearest[reach]]], axis=1)
        faces = np.concatenate([faces, spans, spans[:, ::-1]])
        joined |= np.isin(label, label[feet])
    return faces
