import jax
import numpy as np
import pytest
from ops.graphs import assert_gradients, best_rotation
from scipy.spatial.transform import Rotation

from jaxmorph.ops.rotations import nearest_rotation, rigid_fit

COUNT = 500
LEFT, RIGHT = (Rotation.random(COUNT, seed).as_matrix() for seed in (0, 1))
COTANGENT = np.random.default_rng(2).normal(size=(COUNT, 3, 3))


@jax.jit
def with_gradient(m):
    rotation, pull_back = jax.vjp(nearest_rotation, m)
    return rotation, pull_back(COTANGENT.astype(np.float32))[0]


def with_singular_values(values):
    return LEFT * np.array(values, float) @ RIGHT


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_random_matrices_match_the_svd_at_any_scale(scale):
    m = np.random.default_rng(0).normal(size=(COUNT, 3, 3))
    np.testing.assert_allclose(with_gradient(scale * m)[0], best_rotation(m), atol=1e-4)


@pytest.mark.parametrize("values", [(1, 1, 1), (1, 1, 0), (3, 1, 0), (3, 2, -1), (1, 0.01, 0)])
def test_rest_flat_and_reflected_matrices_have_exact_gradients(values):
    m = with_singular_values(values)
    rotation, gradient = with_gradient(m)
    np.testing.assert_allclose(rotation, LEFT @ RIGHT, atol=1e-4)
    assert_gradients(lambda m: np.vdot(best_rotation(m), COTANGENT), [m], [gradient], rtol=5e-3)


@pytest.mark.parametrize("values", [(0, 0, 0), (1, 0, 0), (1, 1, -1), (2, 1, -1), (1, 1e-7, 0)])
def test_ambiguous_matrices_give_a_best_rotation_and_a_finite_gradient(values):
    m = with_singular_values(values)
    rotation, gradient = jax.device_get(with_gradient(m))
    np.testing.assert_allclose(rotation @ rotation.mT - np.eye(3), 0, atol=1e-5)
    np.testing.assert_allclose(np.linalg.det(rotation), 1, atol=1e-5)
    np.testing.assert_allclose(np.sum(rotation * m, (1, 2)), sum(values), atol=1e-5)
    assert np.isfinite(gradient).all()


def test_rigid_fit_recovers_a_motion_and_ignores_weightless_points():
    rng = np.random.default_rng(0)
    points, weights, shift = rng.normal(size=(30, 3)), rng.uniform(size=30), [1, -2, 3]
    goals = points @ LEFT[0].T + shift
    weights[:5], goals[:5] = 0, 100
    rotation, translation = jax.jit(rigid_fit)(points, goals, weights)
    np.testing.assert_allclose(rotation, LEFT[0], atol=1e-5)
    np.testing.assert_allclose(translation, shift, atol=1e-5)
