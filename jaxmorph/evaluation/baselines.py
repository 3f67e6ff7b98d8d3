"""Classical interpolations between two poses of one mesh, to compare with."""

import numpy as np
from jaxtyping import Float
from scipy import sparse
from scipy.spatial.transform import Rotation

from jaxmorph.geometry.laplacian import factorise
from jaxmorph.geometry.mesh import Faces, Vertices, area_vectors, face_areas, unit_rows

Times = Float[np.ndarray, " frames"]
Frames = Float[np.ndarray, "frames n 3"]


def straight_line(start: Vertices, end: Vertices, times: Times) -> Frames:
    return start + times[:, None, None] * (end - start)


def arap_interpolation(start: Vertices, end: Vertices, faces: Faces, times: Times) -> Frames:
    """As-rigid-as-possible interpolation (Alexa et al. 2000), with triangles as its elements.

    Each triangle's map is split into a turn and a stretch, which are blended apart. One linear
    solve then finds the vertices whose triangles follow those maps best.
    """
    areas = face_areas(start, faces)
    faces, areas = faces[areas > 1e-9 * areas.mean()], areas[areas > 1e-9 * areas.mean()]
    before = _edges_and_normal(start, faces)
    inverse = np.linalg.inv(before)
    maps = _edges_and_normal(end, faces) @ inverse
    u, _, vt = np.linalg.svd(maps)
    u[:, :, 2] *= np.sign(np.linalg.det(u @ vt))[:, None]
    turns, stretches = Rotation.from_matrix(u @ vt), (u @ vt).mT @ maps

    hats = np.concatenate([-inverse[:, :2].sum(axis=1, keepdims=True), inverse[:, :2]], axis=1)
    rows, columns = np.broadcast_arrays(np.arange(faces.size).reshape(-1, 1, 3), faces[:, :, None])
    cells = (rows.ravel(), columns.ravel())
    gradient = sparse.csr_array((hats.ravel(), cells), shape=(faces.size, len(start)))
    divergence = gradient.T @ sparse.diags_array(np.repeat(areas, 3))
    # A faint pull to the straight line places each connected part.
    pull = 1e-8
    solver = factorise(divergence @ gradient + pull * sparse.eye_array(len(start)))
    frames = straight_line(start, end, times)
    for frame, t in zip(frames, times, strict=True):
        turn = Rotation.from_rotvec(t * turns.as_rotvec()).as_matrix()
        wanted = turn @ ((1 - t) * np.eye(3) + t * stretches)
        frame += solver.solve(divergence @ (wanted.mT.reshape(-1, 3) - gradient @ frame))
    return frames


def _edges_and_normal(vertices: Vertices, faces: Faces) -> Float[np.ndarray, "f 3 3"]:
    a, b, c = vertices[faces.T]
    return np.stack([b - a, c - a, unit_rows(area_vectors(vertices, faces))], axis=2)
