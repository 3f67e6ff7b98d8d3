import igl
import numpy as np
import trimesh
from bodies import REST

from jaxmorph.deform.lifting import locate
from jaxmorph.deform.unfolding import opened
from jaxmorph.geometry.closest import Ties
from jaxmorph.geometry.mesh import face_areas, lengths


def test_points_are_located_on_a_dense_mesh_as_libigl_has_it():
    ball, rng = trimesh.creation.icosphere(7), np.random.default_rng(0)
    vertices, faces = np.array(ball.vertices), np.array(ball.faces)
    points = rng.normal(size=(500, 3))
    points *= (rng.uniform(1, 1.01, 500) / lengths(points))[:, None]
    found, weights, nearest = locate(points, vertices, faces)
    expected = igl.point_mesh_squared_distance(points, vertices, faces)[2]
    np.testing.assert_allclose(Ties(faces[found], weights).blend(vertices), expected, atol=1e-4)
    assert lengths(vertices[nearest] - expected).max() < 0.007


def test_collapsed_faces_are_opened_and_others_stay():
    squashed, centre = REST.vertices.copy(), REST.vertices[500]
    near = lengths(squashed - centre) < 0.03
    squashed[near] = centre
    points = opened(REST.vertices, REST.faces, squashed, np.tile(np.eye(3), (len(near), 1, 1)))
    before, during, after = (face_areas(p, REST.faces) for p in (REST.vertices, squashed, points))
    assert (during == 0).sum() > 5 and (after / before).min() > 0.01
    moves = lengths(points - squashed)
    assert moves.max() < 0.015 and not moves[lengths(squashed - centre) > 0.08].any()
