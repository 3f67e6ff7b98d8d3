import igl
import numpy as np
import pytest
import trimesh

from jaxmorph.geometry.cluster import cluster
from jaxmorph.geometry.decimate import decimate


def surface(name):
    ball = trimesh.creation.icosphere(5)
    if name == "thin ring":
        ring = trimesh.creation.torus(2, 0.01, major_sections=600, minor_sections=5)
        return ball + ring + trimesh.creation.icosphere(1, 0.01).apply_translation((3, 0, 0))
    if name == "holes":
        kept = (ball.triangles_center[:, 0] < 0.8) & (np.arange(len(ball.faces)) % 997 > 0)
        return ball.submesh([kept], append=True, repair=False)
    if name == "noisy":
        ball.vertices += np.random.default_rng(0).normal(0, 0.02, ball.vertices.shape)
    return ball


@pytest.mark.parametrize("count", [150, 1500])
@pytest.mark.parametrize("name", ["ball", "thin ring", "holes", "noisy"])
def test_clustering_keeps_the_topology(name, count):
    before = surface(name)
    vertices, faces, origin, _ = cluster(np.array(before.vertices), np.array(before.faces), count)
    after = trimesh.Trimesh(vertices, faces, process=False)
    assert len(vertices) < len(before.vertices) / 2
    assert igl.is_edge_manifold(faces)[0] and after.is_winding_consistent
    assert (after.euler_number, after.body_count) == (before.euler_number, before.body_count)
    assert len(igl.boundary_facets(faces)[0]) == len(igl.boundary_facets(before.faces)[0])
    reach = 2 * np.sqrt(before.area / count)
    assert np.linalg.norm(vertices - before.vertices[origin], axis=1).max() < reach


def test_large_flat_faces_keep_their_corners():
    box = trimesh.creation.box((1, 2, 3))
    vertices, faces, *_ = cluster(np.array(box.vertices), np.array(box.faces), 100)
    np.testing.assert_array_equal(vertices[faces], box.triangles)


def test_a_dense_mesh_decimates_onto_its_own_surface():
    ball = trimesh.creation.icosphere(6)
    vertices, faces, origin = decimate(np.array(ball.vertices), np.array(ball.faces), 1000)
    assert len(vertices) == 1000 and trimesh.Trimesh(vertices, faces, process=False).is_watertight
    np.testing.assert_allclose(np.linalg.norm(vertices, axis=1), 1, atol=0.004)
    assert np.linalg.norm(vertices - ball.vertices[origin], axis=1).max() < 0.2
