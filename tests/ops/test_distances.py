import jax
import numpy as np
import pytest
from scipy.spatial import KDTree

from jaxmorph.models.dispvox.cloud import Cloud
from jaxmorph.models.dispvox.defects import spoil
from jaxmorph.ops.distances import displacement_loss, projection_loss

rng = np.random.default_rng(0)
POINTS, OTHERS = rng.random((2, 400, 3), np.float32)
MASK = np.arange(400) < 300


def test_projection_loss_matches_a_kd_tree():
    expected = KDTree(OTHERS[:300]).query(POINTS[:300])[0].mean()
    loss = jax.jit(projection_loss)(POINTS, OTHERS, MASK, MASK)
    assert loss == pytest.approx(expected, rel=1e-4)


def test_projection_gradient_is_finite_on_arrival():
    gradient = jax.jit(jax.grad(lambda p: projection_loss(p, POINTS, MASK, MASK)))
    assert np.isfinite(gradient(POINTS)).all()


def test_displacement_loss_is_the_squared_miss_of_a_uniform_field():
    field = np.broadcast_to(np.float32([0.1, 0, 0]), (6, 6, 6, 3))
    loss = jax.jit(displacement_loss)(field, POINTS, POINTS + [0.1, 0.2, 0], MASK)
    assert loss == pytest.approx(0.04, rel=1e-2)


def test_defects_come_in_the_amounts_asked_for():
    cloud, remaining = jax.jit(spoil)(
        jax.random.key(0), Cloud(POINTS, MASK), POINTS, noise=0.5, outliers=0.1, chunk=0.2
    )
    assert cloud.mask[400:].sum() == 150 + 30
    np.testing.assert_array_equal(cloud.mask[:400], MASK & remaining)
    assert 0 < np.sum(~remaining) < 100
    assert np.ptp(cloud.points[400:430], axis=0).max() < 0.16 * 3**0.5
