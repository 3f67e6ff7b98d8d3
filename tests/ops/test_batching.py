import jax
import numpy as np
import pytest

from jaxmorph.ops.batching import map_stacked


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
@pytest.mark.parametrize("count", [1, 3])
def test_every_strategy_maps_the_leading_axis(monkeypatch, backend, count):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    a, b = np.random.default_rng(0).normal(size=(2, count, 4))
    result = jax.jit(lambda pair: map_stacked(lambda p: {"dot": p[0] @ p[1]}, pair))((a, b))
    np.testing.assert_allclose(result["dot"], np.sum(a * b, axis=1), atol=1e-5)
