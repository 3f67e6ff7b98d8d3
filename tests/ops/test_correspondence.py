import jax
import numpy as np
import pytest
from ops.graphs import assert_gradients
from scipy.spatial.distance import cdist
from scipy.special import softmax

from jaxmorph.ops.correspondence import blend, geodesic_loss, similarities, soft_correspondence
from jaxmorph.ops.distances import registration_loss

RNG = np.random.default_rng(0)
SOURCE, TARGET = RNG.normal(size=(12, 5)), RNG.normal(size=(10, 5))
COTANGENT = RNG.normal(size=(12, 10))
SOURCE_MASK, TARGET_MASK = np.arange(12) < 9, np.arange(10) < 8


@pytest.mark.parametrize("axis, mask", [(1, TARGET_MASK), (0, SOURCE_MASK)])
def test_soft_maps_are_softmaxes_of_cosines_over_real_vertices(axis, mask):
    def reference(source, target):
        scores = 7 * (1 - cdist(source, target, "cosine"))
        return softmax(np.where(np.expand_dims(mask, 1 - axis), scores, -np.inf), axis)

    def weighted(source, target):
        soft = soft_correspondence(similarities(source, target, 7), mask, axis)
        return (soft * COTANGENT).sum(), soft

    gradients, soft = jax.jit(jax.grad(weighted, (0, 1), has_aux=True))(SOURCE, TARGET)
    np.testing.assert_allclose(soft, reference(SOURCE, TARGET), rtol=1e-4)
    assert_gradients(lambda *a: np.vdot(reference(*a), COTANGENT), [SOURCE, TARGET], gradients)


def test_zero_features_and_extreme_sharpness_have_finite_gradients():
    def weighted(source):
        scores = similarities(source, TARGET, 1e4)
        return (soft_correspondence(scores, TARGET_MASK) * COTANGENT).sum()

    assert np.isfinite(jax.jit(jax.grad(weighted))(SOURCE * SOURCE_MASK[:, None])).all()


def test_registration_loss_ignores_padding():
    points = np.where(SOURCE_MASK[:, None], SOURCE[:, :3], np.nan)
    expected = np.mean(np.sum((SOURCE[:9, :3] - SOURCE[:9, 2:]) ** 2, axis=1))
    assert jax.jit(registration_loss)(points, SOURCE[:, 2:], SOURCE_MASK) == pytest.approx(expected)


def test_geodesic_loss_and_all_its_gradients():
    def reference(soft, source, target):
        return np.mean((soft @ target @ soft.T - source)[:9, :9] ** 2)

    arguments = softmax(3 * COTANGENT, 1), cdist(SOURCE, SOURCE), cdist(TARGET, TARGET)
    loss, gradients = jax.jit(jax.value_and_grad(geodesic_loss, (0, 1, 2)))(*arguments, SOURCE_MASK)
    assert loss == pytest.approx(reference(*arguments), rel=1e-4)
    assert_gradients(reference, arguments, gradients)


@pytest.mark.parametrize("axis, points", [(1, TARGET[:, :3]), (0, SOURCE[:, :3])])
def test_blending_is_a_matrix_product_either_way(axis, points):
    def reference(soft, points):
        return np.sum(np.sin(np.tensordot(soft, points, (axis, 0))))

    total = jax.value_and_grad(lambda *a: jax.numpy.sin(blend(*a, axis=axis)).sum(), (0, 1))
    value, gradients = jax.jit(total)(COTANGENT, points)
    assert value == pytest.approx(reference(COTANGENT, points), abs=1e-4)
    assert_gradients(reference, [COTANGENT, points], gradients)
