import numpy as np
import pytest
import trimesh
from scipy.sparse.csgraph import floyd_warshall
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from jaxmorph.errors import InputError
from jaxmorph.evaluation import metrics
from jaxmorph.evaluation.baselines import arap_interpolation, straight_line
from jaxmorph.geometry import geodesics

BALL = trimesh.creation.icosphere(2)
V, F = BALL.vertices * (1, 2, 3), np.array(BALL.faces)
TRIANGLE = np.array([[0.0, 0, 0], [2, 0, 0], [0.7, 1, 0]]), np.array([[0, 1, 2]])


@pytest.mark.parametrize("cell", [2, 1000])
def test_geodesic_error_agrees_with_floyd_warshall_in_any_units(monkeypatch, cell):
    monkeypatch.setattr(geodesics, "_DISTANCES_AT_ONCE", 1000)
    monkeypatch.setattr(geodesics, "_VERTICES_IN_A_CELL", cell)
    mesh = trimesh.Trimesh(V, F, process=False)
    exact = floyd_warshall(cdist(V, V) * mesh.edges_sparse.toarray()) / np.sqrt(mesh.area)
    rng = np.random.default_rng(0)
    predicted, truth = rng.integers(len(V), size=(3, 200)), rng.integers(len(V), size=200)
    errors = metrics.geodesic_error((1e3 * V + 1e6, F), predicted, truth)
    np.testing.assert_allclose(errors, exact[predicted, truth], atol=1e-9)


def test_another_part_counts_as_one():
    twins = np.r_[V, V + 10], np.r_[F, F + len(V)]
    assert metrics.geodesic_error(twins, [0, len(V)], [0, 0]).tolist() == [0, 1]


@pytest.mark.parametrize("predicted", [[-1, 0], [0, len(V)], [0.5, 1], [0, 1, 2]])
def test_bad_indices_are_refused(predicted):
    with pytest.raises(InputError, match="predicted"):
        metrics.geodesic_error((V, F), predicted, [0, 1])


def test_conformal_distortion_of_known_maps():
    points = TRIANGLE[0]
    turned = Rotation.from_rotvec([1, 2, 3]).apply
    frames = [turned(5 * points), turned(points * (3, 1, 1)), points * (1, 0, 1)]
    distortion = metrics.conformal_distortion(TRIANGLE, frames)
    np.testing.assert_allclose(distortion[:, 0], [2, 3 + 1 / 3, np.inf])


def test_edge_stretch_counts_growing_and_shrinking():
    stretch = metrics.edge_stretch(TRIANGLE, [1.25 * TRIANGLE[0], 0.5 * TRIANGLE[0]])
    np.testing.assert_allclose(stretch, [[0.25] * 3, [0.5] * 3])


def test_chamfer_agrees_with_brute_force():
    other = np.random.default_rng(0).normal(size=(50, 3))
    squares = cdist(V, other, "sqeuclidean")
    expected = squares.min(axis=0).mean() + squares.min(axis=1).mean()
    assert metrics.chamfer_distance(V, other) == pytest.approx(expected)


def test_the_curve_includes_its_threshold():
    assert metrics.cumulative_curve([0, 1, 1, 3], [0, 1, 2, 3]).tolist() == [0.25, 0.75, 0.75, 1]


def test_arap_follows_a_turn_that_a_straight_line_shrinks():
    times = np.linspace(0, 1, 5)
    true = np.array([Rotation.from_rotvec([0, 2 * t, 0]).apply(V) + 4 * t for t in times])
    np.testing.assert_allclose(arap_interpolation(V, true[-1], F, times), true, atol=1e-5)
    assert metrics.edge_stretch((V, F), straight_line(V, true[-1], times)[2]).mean() > 0.2
