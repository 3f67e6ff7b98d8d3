import numpy as np
import pytest
import trimesh
from scipy.sparse import coo_array, csgraph

from jaxmorph.io.defects import describe_defects, first_copies
from jaxmorph.io.shape import Shape


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_first_copies_agree_with_a_dictionary(dtype):
    rng = np.random.default_rng(0)
    points = (rng.integers(-3, 4, (500, 3)) * rng.choice([-1.0, 1.0], (500, 3))).astype(dtype)
    seen = {}
    expected = [seen.setdefault(tuple(point), index) for index, point in enumerate(points.tolist())]
    assert first_copies(points).tolist() == expected


@pytest.mark.parametrize("seed", range(5))
def test_counts_on_random_triangles_agree_with_scipy(seed):
    rng = np.random.default_rng(seed)
    faces = np.array([rng.choice(300, 3, replace=False) for _ in range(80)])
    edges = np.sort(np.stack([faces, np.roll(faces, 1, axis=1)], axis=2).reshape(-1, 2))
    _, labels = csgraph.connected_components(coo_array((np.ones(240), edges.T), (300, 300)))
    _, uses = np.unique(edges, axis=0, return_counts=True)
    said = describe_defects(Shape(rng.normal(size=(300, 3)), faces))
    assert f"{len(set(labels[faces.ravel()]))} components" in said
    assert f"{np.sum(uses == 1)} boundary edges" in said
    assert f"{300 - len(set(faces.ravel()))} unreferenced vertices" in said


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_verdict_ignores_units_and_seams(scale):
    sphere = trimesh.creation.icosphere(1)
    vertices, faces = np.array(sphere.vertices + 1e6) * scale, np.array(sphere.faces)
    assert describe_defects(Shape(vertices, faces)) == []
    loose = Shape(vertices[faces[:, ::-1]].reshape(-1, 3), np.arange(240).reshape(-1, 3))
    assert describe_defects(loose) == ["198 duplicate vertices", "faces point inward"]
