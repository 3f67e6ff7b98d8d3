from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from ops.graphs import assert_gradients, neighbours, wheel

from jaxmorph.ops.edgeconv import edge_conv
from jaxmorph.ops.edges import build_edges

VERTICES, FACES = wheel()
COUNT, WIDTH = len(VERTICES), 8
EDGES, RINGS = build_edges(FACES, COUNT), neighbours(FACES, COUNT)
SHAPES = (COUNT, 5), (5, 4 * WIDTH), (2 * WIDTH,), (WIDTH, WIDTH), (COUNT, WIDTH)
*INPUTS, COTANGENT = map(np.random.default_rng(0).standard_normal, SHAPES)


def reference(x, weights, bias, kernel):
    (a, b, c, d), (inner, outer) = np.split(x @ weights, 4, axis=1), np.split(bias, 2)
    messages = (np.maximum(a[i] + b[j] + inner, 0) @ kernel + d[j] for i, j in enumerate(RINGS))
    return c + outer + [rows.max(0) for rows in messages]


@partial(jax.jit, static_argnames="reverse_only")
def with_gradients(inputs, cotangent, edges, reverse_only=True):
    with jax.default_matmul_precision("highest"):
        result, pull_back = jax.vjp(
            lambda *terms: edge_conv(*terms, edges, reverse_only=reverse_only), *inputs
        )
        return result, pull_back(cotangent)


@pytest.mark.parametrize("reverse_only", [False, True])
def test_values_and_gradients_at_high_valence_and_isolated_vertices(reverse_only):
    result, gradients = with_gradients(INPUTS, COTANGENT, EDGES, reverse_only)
    np.testing.assert_allclose(result, reference(*INPUTS), atol=1e-4)
    assert_gradients(lambda *a: np.vdot(reference(*a), COTANGENT), INPUTS, gradients)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_tied_neighbours_share_one_gradient(dtype):
    *inputs, cotangent = (np.ones(shape, dtype) for shape in SHAPES)
    inputs[0][1:8, 0] = 0  # The tip's maximum then lies beyond the dense slots.
    on_weights = np.asarray(with_gradients(inputs, cotangent, EDGES)[1][1], np.float64)
    expected = np.repeat([WIDTH * COUNT, WIDTH * COUNT, COUNT, COUNT], WIDTH)
    np.testing.assert_array_equal(on_weights[-1], expected)


def test_a_batch_of_different_graphs_matches_one_at_a_time():
    graphs = [EDGES, build_edges(wheel(9)[1] + 20, COUNT)]
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *graphs)
    batched = jax.vmap(with_gradients, (None, None, 0))(INPUTS, COTANGENT, stacked)
    for k, edges in enumerate(graphs):
        alone = with_gradients(INPUTS, COTANGENT, edges)
        for a, b in zip(jax.tree.leaves(batched), jax.tree.leaves(alone), strict=True):
            np.testing.assert_allclose(np.asarray(a)[k], b, atol=1e-3)
