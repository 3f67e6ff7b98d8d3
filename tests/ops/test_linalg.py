import jax
import numpy as np

from jaxmorph.ops.linalg import matmul, transform, unit


def test_products_keep_float32_accuracy_whatever_the_default():
    a, b = np.random.default_rng(0).uniform(size=(2, 64, 64))
    with jax.default_matmul_precision("BF16_BF16_F32"):
        np.testing.assert_allclose(jax.jit(matmul)(a, b), a @ b, rtol=1e-5)


def test_unit_is_safe_at_zero():
    vectors = np.array([[3e-6, 0, -4e-6], [0, 0, 0]])
    np.testing.assert_allclose(jax.jit(unit)(vectors), [[0.6, 0, -0.8], [0, 0, 0]], atol=1e-6)
    assert np.isfinite(jax.jit(jax.jacrev(unit))(vectors)).all()


def test_transform_applies_each_matrix_to_its_vector():
    rng = np.random.default_rng(0)
    matrices, vectors = rng.normal(size=(7, 3, 3)), rng.normal(size=(7, 3))
    expected = np.einsum("nij,nj->ni", matrices, vectors)
    np.testing.assert_allclose(jax.jit(transform)(matrices, vectors), expected, atol=1e-5)
