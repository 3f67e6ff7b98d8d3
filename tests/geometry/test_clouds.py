import numpy as np
import pytest

from jaxmorph.geometry.clouds import MOST_POINTS, cloud_copy, surface_samples
from jaxmorph.geometry.repair import connected_parts

rng = np.random.default_rng(0)
SPHERE = rng.normal(size=(30_000, 3))
SPHERE /= np.linalg.norm(SPHERE, axis=1, keepdims=True)


@pytest.mark.parametrize(
    "extra",
    [
        rng.uniform(-10, 10, (3000, 3)),
        1e9 * rng.normal(size=(200, 3)),
        [3.5, 0, 0] + 0.2 * SPHERE[:300],
        np.zeros((9000, 3)),
        SPHERE[:3000] + 1e-13,
    ],
    ids=["wide noise", "far strays", "a cluster", "zeros for missing readings", "near duplicates"],
)
def test_the_working_copy_holds_the_surface_alone(extra):
    copy = cloud_copy(np.r_[SPHERE[:3000], extra])
    points = copy.frame.restore(copy.vertices)
    assert 2900 < len(points) < 3050
    assert copy.frame.scale**2 == pytest.approx(4 * np.pi, rel=0.08)
    assert np.linalg.norm(points, axis=1).max() < 1.6


@pytest.mark.parametrize("crowd", [3000, 150_000])
def test_a_crowded_part_is_thinned_and_the_rest_kept(crowd):
    cap = [1, 0, 0] + rng.uniform(-0.3, 0.3, (crowd, 3))
    copy = cloud_copy(np.r_[SPHERE[:3000], cap / np.linalg.norm(cap, axis=1, keepdims=True)])
    assert 1500 < len(copy.vertices) <= MOST_POINTS
    assert np.linalg.norm(copy.frame.centre) < 0.04
    assert np.mean(copy.frame.restore(copy.vertices)[:, 0] > 0.9) < 0.2


def test_normals_rim_and_links_of_two_pieces():
    points = SPHERE[np.abs(SPHERE[:, 2]) > 0.15]
    copy = cloud_copy(points)
    nodes = copy.frame.restore(copy.vertices)
    assert np.abs(np.sum(copy.normals * nodes, axis=1)).min() > 0.99
    assert copy.rim[np.abs(nodes[:, 2]) < 0.16].mean() > 0.8
    assert copy.rim[np.abs(nodes[:, 2]) > 0.3].mean() < 0.02
    assert not connected_parts(copy.links, len(nodes)).any()
    assert np.linalg.norm(copy.lifting @ nodes - points, axis=1).mean() < 0.02


def test_large_faces_are_filled_evenly():
    corners = np.array([[0.0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 3, 0]])
    points = surface_samples(corners, np.array([[0, 1, 2], [0, 2, 3]]), 4000)
    np.testing.assert_allclose(points.mean(axis=0), [5 / 12, 13 / 12, 0], atol=0.02)
