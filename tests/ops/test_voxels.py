import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from jaxmorph.ops.voxels import affinity, sample, sample_nearest, scatter, scatter_mean

SIZE = 5


@pytest.fixture
def case():
    """Points inside, in the outer half voxel and outside the cube; the last ten are masked."""
    rng = np.random.default_rng(0)
    points = rng.uniform(-0.15, 1.15, (60, 3))
    return (
        rng.normal(size=(SIZE, SIZE, SIZE, 2)),
        points,
        rng.normal(size=(60, 2)),
        np.arange(60) < 50,
    )


def scipy_sample(grid, points):
    places = (points * SIZE - 0.5).T
    return np.stack(
        [map_coordinates(g, places, order=1, mode="nearest") for g in np.moveaxis(grid, -1, 0)], 1
    )


def plain_product(grid, points, values, mask):
    table = affinity(points, SIZE, mask)
    return jnp.sum(grid.reshape(-1, 2)[table.voxels] * table.weights[..., None] * values[:, None])


PRODUCTS = {
    "sample": lambda grid, points, values, mask: jnp.sum(sample(grid, points, mask) * values),
    "scatter": lambda grid, points, values, mask: jnp.sum(
        scatter(values, points, SIZE, mask) * grid
    ),
}


def test_sample_matches_scipy(case):
    grid, points, _, mask = case
    expected = scipy_sample(grid, points) * mask[:, None]
    np.testing.assert_allclose(jax.jit(sample)(grid, points, mask), expected, atol=1e-5)


def test_scatter_is_the_adjoint_of_sample(case):
    first, second = (jax.jit(product)(*case) for product in PRODUCTS.values())
    np.testing.assert_allclose(first, second, rtol=1e-5)


@pytest.mark.parametrize("name", PRODUCTS)
def test_gradients_match_autodiff_and_finite_differences(case, name):
    grid, points, values, mask = case
    ours = jax.jit(jax.grad(PRODUCTS[name], (0, 1, 2)))(*case)
    for gradient, plain in zip(
        ours, jax.jit(jax.grad(plain_product, (0, 1, 2)))(*case), strict=True
    ):
        np.testing.assert_allclose(gradient, plain, atol=1e-4)

    def exact(grid, points, values):
        return np.sum(scipy_sample(grid, points) * values * mask[:, None])

    for index, gradient in enumerate(ours):
        direction = np.random.default_rng(index).normal(size=gradient.shape)
        ends = [
            [a + h * direction if i == index else a for i, a in enumerate(case[:3])]
            for h in (1e-6, -1e-6)
        ]
        slope = (exact(*ends[0]) - exact(*ends[1])) / 2e-6
        assert np.sum(np.asarray(gradient) * direction) == pytest.approx(slope, rel=1e-3)


def test_masked_points_may_hold_anything(case):
    grid, points, values, mask = case
    spoiled = [np.where(mask[:, None], array, np.nan) for array in (points, values)]
    function = jax.jit(jax.value_and_grad(PRODUCTS["scatter"], (0, 1, 2)))
    jax.tree.map(np.testing.assert_array_equal, function(grid, *spoiled, mask), function(*case))


def test_nearest_lookup_reads_the_voxel_around_a_point(case):
    grid = case[0].astype(np.float32)
    found = jax.jit(sample_nearest)(grid, np.array([[0.01, 0.39, 0.41], [-1, 2, 1.0]]))
    np.testing.assert_array_equal(found, [grid[0, 1, 2], grid[0, 4, 4]])


def test_scatter_mean_keeps_a_constant_and_counts_every_point(case):
    means, counts = jax.jit(scatter_mean, static_argnums=2)(np.full((60, 1), 3.0), case[1], SIZE)
    assert np.sum(counts) == pytest.approx(60)
    np.testing.assert_allclose(np.asarray(means)[np.asarray(counts) > 0.1], 3, rtol=2e-3)
