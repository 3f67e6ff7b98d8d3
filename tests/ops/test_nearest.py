import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial import KDTree

from jaxmorph.ops.nearest import (
    column_argmax,
    map_blocks,
    nearest_both_ways,
    nearest_indices,
    row_argmax,
)


@pytest.mark.parametrize(
    "queries, points, dimension, offset",
    [(1, 1, 3, 0), (50, 77, 3, 1e4), (50, 128, 32, 0), (2101, 2048, 3, 0)],
)
def test_nearest_matches_a_kd_tree(queries, points, dimension, offset):
    rng = np.random.default_rng(0)
    a, b = (np.float32(rng.normal(size=(n, dimension)) + offset) for n in (queries, points))
    found = np.asarray(jax.jit(nearest_indices)(a, b))
    distances = np.linalg.norm(a - b[found], axis=1)
    np.testing.assert_allclose(distances, KDTree(b).query(a)[0], atol=1e-4)


@pytest.mark.parametrize("n, m, dimension", [(2, 2, 3), (77, 50, 32), (2101, 2048, 3)])
def test_both_ways_matches_two_kd_trees(n, m, dimension):
    rng = np.random.default_rng(0)
    a, b = (np.float32(rng.normal(size=(count, dimension)) + 100) for count in (n, m))
    a[-1] = b[-1] = np.nan
    forward, backward = jax.jit(nearest_both_ways)(a, b, np.arange(n) < n - 1, np.arange(m) < m - 1)
    for queries, points, found in ((a[:-1], b[:-1], forward[:-1]), (b[:-1], a[:-1], backward[:-1])):
        distances = np.linalg.norm(queries - points[np.asarray(found)], axis=1)
        np.testing.assert_allclose(distances, KDTree(points).query(queries)[0], atol=1e-3)


def test_masked_points_are_never_chosen():
    points = np.random.default_rng(0).normal(size=(64, 3))
    mask = np.arange(64) < 40
    found = jax.jit(nearest_indices)(points, np.where(mask[:, None], points, np.nan), mask)
    np.testing.assert_array_equal(found, KDTree(points[:40]).query(points)[1])


@pytest.mark.parametrize("columns", [100, 256])
def test_row_argmax_takes_the_first_of_equals(columns):
    scores = np.float32(np.random.default_rng(0).integers(90, size=(40, columns)))
    np.testing.assert_array_equal(jax.jit(row_argmax)(scores), scores.argmax(1))


@pytest.mark.parametrize("rows", [1, 33, 1500])
def test_column_argmax_takes_the_first_of_equals(rows):
    scores = np.float32(np.random.default_rng(0).integers(-90, 0, size=(rows, 40)))
    best, first = jax.jit(column_argmax)(scores)
    np.testing.assert_array_equal(best, scores.max(0))
    np.testing.assert_array_equal(first, scores.argmax(0))


def test_blocks_change_neither_values_nor_gradients():
    rows = np.random.default_rng(0).normal(size=(53, 2))

    def total(rows):
        sines = map_blocks(jnp.sin, rows, width=1 << 30)
        return sines.sum(), sines

    gradient, sines = jax.jit(jax.grad(total, has_aux=True))(rows)
    np.testing.assert_allclose(sines, np.sin(rows), atol=1e-6)
    np.testing.assert_allclose(gradient, np.cos(rows), atol=1e-6)


def test_large_searches_never_hold_all_distances():
    points = jax.ShapeDtypeStruct((50_000, 3), np.float32)
    compiled = jax.jit(nearest_indices).lower(points, points).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 100e6
