"""Laplacian eigenpairs and tangent gradients."""

import numpy as np
import robust_laplacian
from jaxtyping import Float
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, SuperLU, eigsh, splu

from jaxmorph.geometry.cache import Arrays, cached
from jaxmorph.geometry.mesh import (
    Faces,
    Vertices,
    area_vectors,
    incidence,
    unit_rows,
    vertex_normals,
)


def factorise(matrix: sparse.sparray) -> SuperLU:
    """Factors of a sparse, symmetric, positive definite matrix."""
    options = {"SymmetricMode": True}
    return splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)


def eigenpairs(vertices: Vertices, faces: Faces, count: int) -> Arrays:
    """The lowest `values` and `vectors` of the cotangent Laplacian, and the vertex `mass`.

    The mesh must have unit area, more than `count` vertices, and none unused.
    """

    def compute() -> Arrays:
        stiffness, masses = robust_laplacian.mesh_laplacian(vertices, faces, 1e-4)
        mass = masses.diagonal()
        root, shift = np.sqrt(mass), 20.0
        solve = factorise(stiffness + shift * masses).solve
        inverse = LinearOperator(stiffness.shape, lambda x: root * solve(root * x), dtype=float)
        start = np.random.default_rng(0).standard_normal(len(mass))
        values, vectors = eigsh(inverse, count, v0=start, tol=1e-7)
        return {
            "values": np.maximum(1 / values[::-1] - shift, 0).astype(np.float32),
            "vectors": (vectors[:, ::-1] / root[:, None]).astype(np.float32),
            "mass": mass.astype(np.float32),
        }

    return cached(f"eigenpairs1-{count}", [vertices, faces], compute)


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
    gather, starts = incidence(faces, n), np.arange(0, faces.size + 1, 3)
    areas = np.maximum(gather @ np.linalg.norm(vectors, axis=1), 1e-12)
    along_axes = [
        gather @ sparse.csr_array((slopes[..., k].ravel(), faces.ravel(), starts), (len(faces), n))
        for k in range(3)
    ]
    normals = vertex_normals(vertices, faces)
    first = unit_rows(np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)]))
    operators = [
        sum(sparse.diags_array(tangent[:, k] / areas) @ along_axes[k] for k in range(3))
        for tangent in (first, np.cross(normals, first))
    ]
    return np.stack([operator.astype(functions.dtype) @ functions for operator in operators])
