import numpy as np
import pytest

from jaxmorph.viz.raster import draw_balls, draw_triangles


@pytest.mark.parametrize("seed", range(3))
def test_nearest_triangle_agrees_with_testing_every_pixel(seed):
    points = np.random.default_rng(seed).uniform(-10, 50, (30, 3))
    faces = np.arange(30).reshape(10, 3)
    row, column = np.divmod(np.arange(40 * 30), 40)
    corners = np.concatenate([points[faces][..., :2], np.ones((10, 3, 1))], axis=2)
    shares = np.stack([column, row, np.ones(1200)], axis=1) @ np.linalg.inv(corners)
    nearness = np.einsum("fpc,fc->fp", shares, points[faces, 2])
    nearness[(shares < 0).any(axis=2)] = -np.inf

    seen = draw_triangles(points, faces, 40, 30)
    np.testing.assert_array_equal(seen.pixels, np.flatnonzero(nearness.max(axis=0) > -np.inf))
    np.testing.assert_allclose(seen.nearness, nearness.max(axis=0)[seen.pixels], atol=0.01)
    np.testing.assert_allclose(seen.nearness, nearness[seen.owners, seen.pixels], atol=0.01)


def test_nearer_ball_hides_the_other():
    seen = draw_balls(np.array([[5.0, 5, 0], [5, 5, 9], [5, 5, 4], [90, 5, 0]]), 1, 10, 10)
    assert seen.pixels.tolist() == [45, 54, 55, 56, 65]
    assert set(seen.owners) == {1}
