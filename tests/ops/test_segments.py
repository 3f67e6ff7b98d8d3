import jax
import jax.numpy as jnp
import numpy as np
import pytest
from ops.graphs import neighbours, wheel

from jaxmorph.ops.edges import build_edges
from jaxmorph.ops.segments import segment_argmax, segment_sum, spokes

VERTICES, FACES = wheel()
EDGES = build_edges(FACES, len(VERTICES))


def leaving(vertex):
    return np.flatnonzero(EDGES.mask & (EDGES.source == vertex))


@pytest.mark.parametrize("seed", range(8))
def test_any_triangle_soup_lists_each_edge_once_each_way(seed):
    rng = np.random.default_rng(seed)
    faces = rng.integers(20, size=(rng.integers(1, 90), 3))
    edges = build_edges(faces, 24)
    listed = sorted(zip(edges.source[edges.mask], edges.target[edges.mask], strict=True))
    assert listed == [(i, j) for i, ring in enumerate(neighbours(faces, 24)) for j in ring]
    np.testing.assert_array_equal(edges.source[edges.reverse], edges.target)
    np.testing.assert_array_equal(edges.reverse[edges.reverse], np.arange(len(edges.mask)))


def test_sum_covers_every_edge_and_no_padding():
    values = np.random.default_rng(0).normal(size=(len(EDGES.mask), 4)).astype(np.float32)
    values[~EDGES.mask] = np.nan
    sums = jax.jit(lambda v: segment_sum(v.__getitem__, EDGES))(values)
    expected = [values[leaving(i)].sum(0, np.float64) for i in range(len(VERTICES))]
    np.testing.assert_allclose(sums, expected, atol=1e-5)


def test_bfloat16_sums_do_not_stall():
    edges = build_edges(wheel(600)[1], 601)
    ones = jnp.ones((len(edges.mask), 1), jnp.bfloat16)
    assert jax.jit(lambda v: segment_sum(v.__getitem__, edges))(ones)[0, 0] == 600


@pytest.mark.parametrize("levels", [1, 3, 1000])
def test_max_names_a_real_edge_that_attains_it_despite_ties(levels):
    values = -1.0 - np.random.default_rng(0).integers(levels, size=(len(EDGES.mask), 4))
    values[~EDGES.mask] = 5
    best, winners = jax.device_get(jax.jit(lambda v: segment_argmax(v.__getitem__, EDGES))(values))
    for i in range(len(VERTICES)):
        np.testing.assert_array_equal(best[i], values[leaving(i)].max(0))
        assert set(winners[i]) <= set(leaving(i))
    np.testing.assert_array_equal(np.take_along_axis(values, winners, 0), best)


def test_summed_spokes_are_the_graph_laplacian():
    sums = jax.jit(lambda v: segment_sum(lambda part: spokes(v, EDGES, part), EDGES))(VERTICES)
    rings = neighbours(FACES, len(VERTICES))
    expected = [np.sum(VERTICES[ring] - VERTICES[i], axis=0) for i, ring in enumerate(rings)]
    np.testing.assert_allclose(sums, expected, atol=1e-5)


def test_winners_beyond_sixteen_bits_keep_their_numbers():
    edges = build_edges(wheel(12_000)[1], 12_001)
    numbers = np.arange(len(edges.mask), dtype=np.float32)[:, None]
    best, winners = jax.device_get(jax.jit(lambda v: segment_argmax(v.__getitem__, edges))(numbers))
    assert best.max() > 1 << 16
    np.testing.assert_array_equal(winners, best)
