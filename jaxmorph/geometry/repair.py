"""Mend the connectivity of a working copy: seams, winding, fins and separate parts."""

import igl
import numpy as np
from jaxtyping import Int
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from jaxmorph.geometry.mesh import (
    Faces,
    Vertices,
    area_vectors,
    drop_unused,
    edge_keys,
    face_areas,
    unit_rows,
)

Labels = Int[np.ndarray, " n"]
# As a fraction of √area: above float32 rounding, far below any real edge.
_SEAM_WIDTH = 2e-6
# Parts with less of the area, such as eyes and buttons, follow the body instead of shaping it.
_MAIN_PART_SHARE = 0.02
# So do parts that mostly lie this near the largest one, such as clothes.
_WORN_GAP = 0.02
# A crack is a gap of under this share of the edges beside it.
_CRACK_SHARE = 0.2
# An open part that lies clear of the largest is a piece of a scan, down to this share of the area.
_SCRAP_SHARE = 0.0005
# Enclosed volume over area^1.5. A hemisphere has 0.07 about its centroid, and a plane 0.
_FLAT_VOLUME = 1e-3


def connected_parts(pairs: Int[np.ndarray, "e 2"], count: int) -> Labels:
    links = sparse.coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(count, count))
    return connected_components(links, directed=False)[1]


def components(faces: Faces, vertex_count: int) -> Labels:
    """The connected part that each vertex belongs to."""
    return connected_parts(np.concatenate([faces[:, :2], faces[:, 1:]]), vertex_count)


def _distinct(faces: Faces) -> Faces:
    """Without faces that repeat a corner or an earlier face."""
    low, middle, high = np.sort(faces, axis=1).astype(np.int64).T
    # Equal faces have equal hashes, and only the few that share one need comparing in full.
    hashes = (low * 0x9E3779B1 + middle) * 0x85EBCA77 + high
    ordered, keep = np.sort(hashes), (low < middle) & (middle < high)
    suspects = np.flatnonzero(np.isin(hashes, ordered[1:][ordered[1:] == ordered[:-1]]))
    order = suspects[np.lexsort((low[suspects], middle[suspects], high[suspects]))]
    keep[order] &= np.diff(np.c_[low, middle, high][order], axis=0, prepend=-1).any(axis=1)
    return faces[keep]


def weld(vertices: Vertices, faces: Faces) -> tuple[Faces, Labels]:
    """Close seams and cracks. Gives the new faces, and the vertex that stands for each vertex.

    Only boundary vertices merge, so closed surfaces that touch, such as lips, stay apart. The
    exception is a two-sided mesh, whose faces come twice.
    """
    n, faces = len(vertices), _distinct(faces)
    order = np.lexsort(vertices.T)
    fresh = np.diff(vertices[order], axis=0, prepend=np.inf).any(axis=1)
    first = np.empty(n, np.int64)
    first[order] = order[fresh][np.cumsum(fresh) - 1]
    single = _distinct(first[faces])
    if 0 < len(single) < 0.75 * len(faces):
        faces, standing = weld(vertices, single)
        return faces, standing[first]
    keys, uses = np.unique(edge_keys(faces, n), return_counts=True)
    ends = np.stack(np.divmod(keys[uses == 1], n))
    rim, standing = np.unique(ends), np.arange(n)
    if not len(rim):
        return faces, standing
    kept, place = np.unique(first[rim], return_inverse=True)
    shortest = np.full(n, np.inf)
    lengths = np.linalg.norm(np.subtract(*vertices[ends]), axis=1)
    np.minimum.at(shortest, first[ends].ravel(), np.tile(lengths, 2))
    floor = _SEAM_WIDTH * np.sqrt(face_areas(vertices, faces).sum())
    widths = np.maximum(_CRACK_SHARE * shortest[kept], floor)
    gaps, near = KDTree(vertices[kept]).query(vertices[kept], min(8, len(kept)))
    rows, columns = np.nonzero(gaps <= np.minimum(widths[:, None], widths[near]))
    group = connected_parts(np.c_[rows, near[rows, columns]], len(kept))[place]
    standing[rim] = rim[np.unique(group, return_index=True)[1]][group]
    return _distinct(standing[faces]), standing


def rim_edges(faces: Faces, vertex_count: int) -> Int[np.ndarray, "e 2"]:
    """The edges that only one face has, each against that face's winding."""
    n = vertex_count
    keys = edge_keys(faces, n)
    distinct, uses = np.unique(keys, return_counts=True)
    face, corner = np.nonzero(np.isin(keys, distinct[uses == 1]))
    return np.c_[faces[face, (corner + 1) % 3], faces[face, corner]]


def fill_holes(vertices: Vertices, faces: Faces, longest: float) -> tuple[Vertices, Faces]:
    """Cap holes of a consistently wound mesh with fans. New vertices come last.

    `longest` bounds a hole's outline, as a multiple of √area.
    """
    n, rim = len(vertices), rim_edges(faces, len(vertices))
    if not len(rim):
        return vertices, faces
    loop = connected_parts(rim, n)[rim[:, 0]]
    lengths = np.linalg.norm(np.subtract(*vertices[rim.T]), axis=1)
    small = np.bincount(loop, lengths)[loop] < longest * np.sqrt(face_areas(vertices, faces).sum())
    rim, hole = rim[small], np.unique(loop[small], return_inverse=True)[1]
    centres = np.stack(
        [np.bincount(hole, axis) / np.bincount(hole) for axis in vertices[rim[:, 0]].T], 1
    )
    return np.r_[vertices, centres], np.r_[faces, np.c_[rim, n + hole]]


def orient_outward(vertices: Vertices, faces: Faces) -> Faces:
    """Wind the faces consistently, and each part so that it encloses a positive volume."""
    directed = np.sort(faces * len(vertices) + np.roll(faces, 1, axis=1), axis=None)
    if not (consistent := np.diff(directed).all()):
        wound, patch = igl.bfs_orient(faces)
        kept = (wound == faces).all(axis=1)
        outvoted = np.bincount(patch, kept) < np.bincount(patch) / 2
        faces = np.where(outvoted[patch, None], wound[:, ::-1], wound)
    label = components(faces, len(vertices))
    part = label[faces[:, 0]]
    middles = vertices.take(faces.T, axis=0).mean(axis=0)
    vectors = area_vectors(vertices, faces)
    areas = np.sqrt(np.einsum("nd,nd->n", vectors, vectors))
    totals = np.bincount(part, areas) + 1e-300
    centres = np.stack([np.bincount(part, areas * axis) / totals for axis in middles.T], axis=1)
    volumes = (
        np.bincount(part, np.einsum("nd,nd->n", middles - centres.take(part, axis=0), vectors)) / 3
    )
    if consistent and len(np.unique(part)) > 1:
        # The open pieces of one scan are wound alike, though some are hollow: they vote together.
        opened = np.unique(label[rim_edges(faces, len(vertices))[:, 0]])
        volumes[opened], totals[opened] = volumes[opened].sum(), totals[opened].sum()
    # A sheet has no inside, so it keeps the side that its file gave it.
    inward = volumes < -_FLAT_VOLUME * totals**1.5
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
    label = components(faces, len(vertices))
    part = label[faces[:, 0]]
    areas = np.bincount(part, face_areas(vertices, faces))
    main, body = areas >= min(_MAIN_PART_SHARE * areas.sum(), areas.max() / 4), areas.argmax()
    if len(np.unique(part)) > 1:
        opened = label[rim_edges(faces, len(vertices))[:, 0]]
        if body in opened:
            main[opened] |= areas[opened] > _SCRAP_SHARE * areas.sum()
    trunk, others = faces[part == body], np.flatnonzero(main[part] & (part != body))
    if len(others):
        others = others[:: len(others) // 5000 + 1]
        squared, under, _ = igl.point_mesh_squared_distance(
            vertices[faces[others, 0]], vertices, trunk
        )
        facing = (unit_rows(area_vectors(vertices, f)) for f in (faces[others], trunk[under]))
        # A hand that a scan has cut off may lie as near, but not flat against the body.
        worn = (squared < _WORN_GAP**2 * areas.sum()) & (
            np.abs(np.einsum("nd,nd->n", *facing)) > 0.7
        )
        counts = (np.bincount(part[others], w, len(main)) for w in (worn, ~worn))
        main &= np.subtract(*counts) <= 0.5 * np.bincount(part[others], minlength=len(main))
    return faces[main[part]]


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
