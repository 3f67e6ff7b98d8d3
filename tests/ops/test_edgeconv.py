import jax
import jax.numpy as jnp
import numpy as np
import pytest
from ops.graphs import assert_gradients, neighbours, wheel

from jaxmorph.ops.edgeconv import edge_conv
from jaxmorph.ops.segments import build_edges

VERTICES, FACES = wheel()
COUNT, WIDTH = len(VERTICES), 8
EDGES, RINGS = build_edges(FACES, COUNT), neighbours(FACES, COUNT)
*INPUTS, COTANGENT = np.random.default_rng(0).normal(size=(4, COUNT, WIDTH))
INPUTS.append(np.random.default_rng(1).normal(size=(WIDTH, WIDTH)))


def reference(centre, neighbour, shortcut, kernel):
    return np.array(
        [
            (np.maximum(centre[i] + neighbour[ring], 0) @ kernel + shortcut[ring]).max(0)
            for i, ring in enumerate(RINGS)
        ]
    )


@jax.jit
def with_gradients(inputs, cotangent, edges):
    with jax.default_matmul_precision("highest"):
        result, pull_back = jax.vjp(lambda *terms: edge_conv(*terms, edges), *inputs)
        return result, pull_back(cotangent)


def test_values_and_gradients_at_high_valence_and_isolated_vertices():
    result, gradients = with_gradients(INPUTS, COTANGENT, EDGES)
    np.testing.assert_allclose(result, reference(*INPUTS), atol=1e-5)
    assert_gradients(lambda *a: np.vdot(reference(*a), COTANGENT), INPUTS, gradients)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_tied_neighbours_share_one_gradient(dtype):
    inputs = [np.ones(a.shape, dtype) for a in INPUTS]
    inputs[2][1:8] = 0  # The tip's maximum then lies beyond the dense slots.
    _, gradients = with_gradients(inputs, np.ones((COUNT, WIDTH), dtype), EDGES)
    on_centre, _, on_shortcut, on_kernel = (np.asarray(g, np.float64) for g in gradients)
    np.testing.assert_array_equal(on_centre, WIDTH)
    np.testing.assert_array_equal(on_shortcut.sum(0), COUNT)
    np.testing.assert_array_equal(on_kernel, 2 * COUNT)


def test_a_batch_of_different_graphs_matches_one_at_a_time():
    graphs = [EDGES, build_edges(wheel(9)[1] + 20, COUNT)]
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *graphs)
    batched = jax.vmap(with_gradients, (None, None, 0))(INPUTS, COTANGENT, stacked)
    for k, edges in enumerate(graphs):
        alone = with_gradients(INPUTS, COTANGENT, edges)
        for a, b in zip(jax.tree.leaves(batched), jax.tree.leaves(alone), strict=True):
            np.testing.assert_allclose(np.asarray(a)[k], b, atol=1e-4)
