"""Laplacian eigenpairs and tangent gradients."""

from collections.abc import Callable

import numpy as np
import robust_laplacian
from jaxtyping import Float
from scipy import linalg, sparse
from scipy.sparse.linalg import SuperLU, splu

from jaxmorph.errors import InputError
from jaxmorph.geometry.cache import Arrays, cached
from jaxmorph.geometry.mesh import (
    Faces,
    Vertices,
    area_vectors,
    unit_rows,
    vertex_areas,
    vertex_normals,
)
from jaxmorph.geometry.threads import single_threaded_blas

_BLOCK = 8
# About the fourth eigenvalue at unit area. It makes the system definite.
_SHIFT = 50.0
# Lanczos vectors for each eigenpair: what evenly meshed shapes need, and when to give up.
_USUAL_VECTORS, _MOST_VECTORS = 2.3, 6
# Against its eigenvalue. An eigenvalue's own error is about the square of this.
_RESIDUAL = 0.01


def factorise(matrix: sparse.sparray) -> SuperLU:
    """Factors of a sparse, symmetric, positive definite matrix."""
    options = {"SymmetricMode": True}
    return splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)


@single_threaded_blas()
def _top_eigenpairs(
    apply: Callable[[np.ndarray], np.ndarray], size: int, count: int
) -> tuple[Float[np.ndarray, " count"], Float[np.ndarray, "size count"]]:
    """Block Lanczos in float32, for an operator whose eigenvalues fall like 1 / k.

    ARPACK orthogonalises one float64 vector at a time, which is several times slower.
    """
    most = min(_MOST_VECTORS * count + 80, size) // _BLOCK * _BLOCK
    check = _BLOCK * int(_USUAL_VECTORS * count / _BLOCK + 9)
    basis, projected = np.empty((most, size), np.float32), np.zeros((most, most), np.float32)
    block = np.random.default_rng(0).standard_normal((_BLOCK, size), np.float32)
    for end in range(_BLOCK, most + 1, _BLOCK):
        new, recent = slice(end - _BLOCK, end), slice(max(0, end - 2 * _BLOCK), end)
        basis[new] = linalg.qr(block.T, mode="economic", check_finite=False)[0].T
        block = apply(basis[new])
        for against in (recent, slice(0, end)):
            overlap = block @ basis[against].T
            block -= overlap @ basis[against]
            projected[new, against] += overlap
        if end in (check, most):
            values, vectors = linalg.eigh(projected[:end, :end], driver="evd", check_finite=False)
            values, vectors = (
                values[::-1][:count],
                np.ascontiguousarray(vectors[:, ::-1][:, :count]),
            )
            # |A v − λ v| of each pair is what the next block holds of its last coefficients.
            residuals = np.linalg.norm(block.T @ vectors[new], axis=0)
            if (residuals <= _RESIDUAL * values).all():
                return values, basis[:end].T @ vectors
            check += _BLOCK * (count // (4 * _BLOCK) + 1)
    raise InputError("the mesh's eigenpairs did not converge; its triangles may be degenerate")


def eigenpairs(vertices: Vertices, faces: Faces, count: int) -> Arrays:
    """The lowest `values` and `vectors` of the cotangent Laplacian, and the vertex `mass`.

    The mesh must have unit area, no unused vertex, and over 3 · count + 80 vertices.
    """

    def compute() -> Arrays:
        stiffness, masses = robust_laplacian.mesh_laplacian(vertices, faces, 1e-4)
        mass = masses.diagonal().astype(np.float32)
        root, solve = np.sqrt(mass), factorise(stiffness + _SHIFT * masses).solve
        values, vectors = _top_eigenpairs(
            lambda rows: root * solve((root * rows).T).T.astype(np.float32), len(mass), count
        )
        values = np.maximum(1 / values - _SHIFT, 0)
        return {"values": values, "vectors": vectors / root[:, None], "mass": mass}

    return cached(f"eigenpairs2-{count}", [vertices, faces], compute)


def tangent_gradients(
    vertices: Vertices, faces: Faces, functions: Float[np.ndarray, "n k"]
) -> Float[np.ndarray, "2 n k"]:
    """Derivatives at each vertex along two tangents, right-handed about the normal."""
    n = len(vertices)
    vectors = area_vectors(vertices, faces)
    corners = vertices[faces]
    opposite = np.roll(corners, -2, axis=1) - np.roll(corners, -1, axis=1)
    # The gradient of each corner's hat function, times the face's area.
    slopes = np.cross(unit_rows(vectors)[:, None], opposite) / 2
    areas = np.maximum(3 * vertex_areas(vertices, faces), 1e-12)[:, None]
    places = np.repeat(faces, 3, axis=1).ravel(), np.tile(faces, 3).ravel()
    normals = vertex_normals(vertices, faces)
    first = unit_rows(np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)]))

    def along(tangent: Vertices) -> Float[np.ndarray, "n k"]:
        entries = ((tangent / areas)[faces] @ slopes.mT).astype(functions.dtype)
        return sparse.coo_array((entries.ravel(), places), (n, n)).tocsr() @ functions

    return np.stack([along(first), along(np.cross(normals, first))])
