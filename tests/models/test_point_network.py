import jax
import numpy as np
import pytest
from bodies import REST
from scipy.spatial.transform import Rotation
from scipy.special import softmax

import jaxmorph as jm
from jaxmorph.models.points.network import PointNetwork, _attend

rng = np.random.default_rng(0)
NETWORK = PointNetwork(16, 2, 2, "float32")
POINTS, NORMALS = rng.normal(size=(2, 40, 3)).astype(np.float32)
NORMALS /= np.linalg.norm(NORMALS, axis=1, keepdims=True)
PARAMS = jax.tree.map(
    lambda leaf: rng.normal(0, 0.3, leaf.shape).astype(np.float32),
    jax.eval_shape(NETWORK.init, jax.random.key(0), POINTS, NORMALS, True),
)
places = jax.jit(lambda *given: NETWORK.apply(PARAMS, *given).places)


@pytest.mark.parametrize("outward", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_turns_units_and_order_change_nothing(seed, outward):
    turn, order = Rotation.random(rng=seed).as_matrix(), np.random.default_rng(seed).permutation(40)
    moved = places(30 * POINTS[order] @ turn + 5, NORMALS[order] @ turn, outward)
    np.testing.assert_allclose(moved, places(POINTS, NORMALS, outward)[:, order], atol=2e-3)


def test_left_differs_from_right():
    mirrored = places(POINTS * [-1, 1, 1], NORMALS * [-1, 1, 1], True)
    assert np.abs(mirrored - places(POINTS, NORMALS, True)).mean() > 0.01


def test_the_signs_of_a_clouds_normals_do_not_matter():
    signs = rng.choice([-1.0, 1.0], (40, 1))
    np.testing.assert_allclose(
        places(POINTS, signs * NORMALS, False), places(POINTS, NORMALS, False)
    )


def test_attention_is_the_softmax_mean():
    queries, keys, values = rng.normal(size=(3, 2, 5, 9))
    values[:, -1] = 1
    expected = values[:, :-1] @ softmax(keys.mT @ queries, axis=1)
    np.testing.assert_allclose(jax.jit(_attend)(queries, keys, values), expected, atol=1e-5)


def test_the_bundled_features_find_each_vertex_on_a_turned_part():
    model, turn = jm.load_model("points"), Rotation.from_rotvec([1, 2, 3]).as_matrix()
    upper = REST.vertices[REST.vertices[:, 1] > -0.1]
    x, y = (jm.prepare(shape, model, size=3072) for shape in (upper @ turn, REST))
    found = REST.vertices[jm.correspond(model, x, y).source_to_target[x.mask]]
    assert np.median(np.linalg.norm(found - upper, axis=1)) < 0.03
