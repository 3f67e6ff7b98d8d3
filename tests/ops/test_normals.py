import igl
import jax
import numpy as np
from ops.graphs import wheel

from jaxmorph.ops.normals import vertex_normals


def test_normals_match_libigl_and_vanish_without_area():
    vertices, faces = wheel(spare=3)
    padded = np.concatenate([faces, np.zeros((4, 3), int)])

    def total(vertices):
        normals = vertex_normals(vertices, padded)
        return normals.sum(), normals

    gradient, normals = jax.device_get(jax.jit(jax.grad(total, has_aux=True))(vertices))
    expected = igl.per_vertex_normals(
        vertices[:-3], faces, igl.PER_VERTEX_NORMALS_WEIGHTING_TYPE_AREA
    )
    np.testing.assert_allclose(normals[:-3], expected, atol=1e-5)
    np.testing.assert_array_equal(normals[-3:], 0)
    assert np.isfinite(gradient).all()
