import igl
import jax
import numpy as np
import pytest
import trimesh
from bodies import BOWED, REST

import jaxmorph as jm

DENSE = jm.Shape(*igl.upsample(REST.vertices, REST.faces, 1))
EDGE = jax.eval_shape(lambda: jm.init_model(jm.MatchArchitecture("edge")))
POINTS = jm.load_model("points")


def test_a_distant_cloud_keeps_its_points_and_registers_as_a_near_one(tmp_path):
    model, offset = jm.load_model("dispvox"), np.array([1e6, -3e6, 0.5])
    p, q = (jm.prepare(points + offset, model) for points in (REST.vertices, BOWED))
    assert len(np.unique(p.points[p.mask], axis=0)) == len(BOWED)
    np.testing.assert_allclose(
        np.float64(p.points[p.mask]) + np.float64(p.centre) - offset, REST.vertices, atol=1e-6
    )
    register = jax.jit(jm.register)
    near = register(model, *(jm.prepare(points, model) for points in (REST.vertices, BOWED)))
    warp, expected = register(model, p, q), near(REST.vertices)
    moved = np.float64(warp(p)[p.mask]) + np.float64(q.centre)
    np.testing.assert_allclose(moved - offset, expected, atol=2e-3)
    jm.save_warp(tmp_path / "warp.npz", warp)
    stored = jm.load_warp(tmp_path / "warp.npz")
    np.testing.assert_allclose(stored(REST.vertices + offset) - offset, expected, atol=2e-3)


@pytest.mark.parametrize("count", [500, 8000])
@pytest.mark.parametrize("cloud", [False, True])
def test_the_count_asked_for_is_given_and_leads_back(count, cloud):
    shape = DENSE.vertices if cloud else DENSE
    x = jm.prepare(shape, POINTS, vertices=count)
    assert x.mask.sum() == count
    lifted = jm.lift(x.vertices * x.scale + x.centre, x, shape)
    assert np.linalg.norm(lifted - DENSE.vertices, axis=1).mean() < 0.4 / count**0.5
    assert set(jm.lift(np.arange(len(x.mask)), x, shape)) <= set(range(count))


def test_a_cloud_for_registration_is_thinned_too():
    assert jm.prepare(DENSE.vertices, vertices=700, size=768).mask.sum() == 700


def test_a_surface_has_its_faces():
    x = jm.prepare(REST, EDGE)
    np.testing.assert_array_equal(x.faces[: len(REST.faces)], REST.faces)
    np.testing.assert_allclose(jm.vertex_normals(x.vertices, x.faces), x.normals, atol=2e-3)


def test_any_shapes_of_one_size_stack():
    # Splitting each face of a sphere at its middle gives every old vertex twelve edges.
    sphere = trimesh.creation.icosphere(2)
    middles = len(sphere.vertices) + np.arange(len(sphere.faces))
    fans = [np.c_[np.roll(sphere.faces, k, axis=1)[:, :2], middles] for k in range(3)]
    spiky = np.r_[sphere.vertices, sphere.triangles_center], np.concatenate(fans)
    shapes = [jm.prepare(shape, POINTS, size=512) for shape in (sphere, spiky, spiky[0])]
    assert len({str(jax.tree.map(np.shape, x)) for x in shapes}) == 1


def test_a_cloud_for_the_spectral_encoder_is_pointed_to_the_point_encoder():
    with pytest.raises(jm.InputError, match="points"):
        jm.prepare(REST.vertices, jm.load_model())
