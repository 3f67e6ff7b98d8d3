"""More vertices, or less noise, for the same surface."""

import numpy as np
from scipy import sparse

from jaxmorph.geometry.mesh import Faces, Vertices, edge_keys, face_areas, unique_edges

# A smoothing pass takes less of a clean mesh's area than this.
_NOISY_LOSS = 0.015


def _split(vertices: Vertices, faces: Faces, edges: np.ndarray) -> tuple[Vertices, Faces]:
    """Halve the given edges, which are sorted as `unique_edges` leaves them."""
    first_new, total = len(vertices), len(vertices) + len(edges)
    keys = edges[:, 0] * total + edges[:, 1]
    vertices = np.concatenate([vertices, vertices[edges].mean(axis=1)])
    for _ in range(3):
        sides = edge_keys(faces, total)
        places = np.minimum(np.searchsorted(keys, sides), len(keys) - 1)
        lengths = np.linalg.norm(vertices[faces] - vertices[np.roll(faces, -1, 1)], axis=2)
        marked = keys[places] == sides
        rows = np.flatnonzero(marked.any(axis=1))
        side = np.where(marked, lengths, -1)[rows].astype(np.float32).argmax(axis=1)
        a, b, c = (faces[rows, (side + k) % 3] for k in range(3))
        middle = first_new + places[rows, side]
        halves = [np.stack([a, middle, c], axis=1), np.stack([middle, b, c], axis=1)]
        faces = np.concatenate([np.delete(faces, rows, axis=0), *halves])
    return vertices, faces


def split_long_edges(
    vertices: Vertices, faces: Faces, longest: float, limit: int
) -> tuple[Vertices, Faces]:
    """Halve edges, longest first, until none exceeds `longest` or there are `limit` vertices.

    Existing vertices keep their place and index.
    """
    while len(vertices) < limit:
        edges = unique_edges(faces, len(vertices))
        # Rounded, so that equal edges are ranked alike in any units.
        lengths = np.linalg.norm(np.diff(vertices[edges], axis=1)[:, 0], axis=1).astype(np.float32)
        too_long = np.count_nonzero(lengths > max(longest, 0.7 * lengths.max()))
        chosen = np.argsort(-lengths, kind="stable")[: min(too_long, limit - len(vertices))]
        if not len(chosen):
            break
        vertices, faces = _split(vertices, faces, edges[np.sort(chosen)])
    return vertices, faces


def subdivide(vertices: Vertices, faces: Faces, count: int) -> tuple[Vertices, Faces]:
    """The same surface with `count` vertices, if it has fewer."""
    return split_long_edges(vertices, faces, 0, count)


def even_spacing(vertices: Vertices, faces: Faces, count: int) -> float:
    """The edge length of equilateral triangles that cover the surface with `count` vertices."""
    return float(np.sqrt(face_areas(vertices, faces).sum() / (count * np.sqrt(3) / 2)))


def denoise(vertices: Vertices, faces: Faces) -> Vertices:
    """Taubin passes for as long as they remove much area, as only noise lets them."""
    low, high = unique_edges(faces, len(vertices)).T
    links = sparse.csr_array((np.ones(2 * len(low)), (np.r_[low, high], np.r_[high, low])))
    mean = links / links.sum(axis=1)[:, None]
    for _ in range(10):
        smoother = vertices
        for step in (0.6, -0.62):
            smoother = smoother + step * (mean @ smoother - smoother)
        if (
            face_areas(smoother, faces).sum()
            > (1 - _NOISY_LOSS) * face_areas(vertices, faces).sum()
        ):
            break
        vertices = smoother
    return vertices
