import jax
import numpy as np
import pytest

from jaxmorph.ops.batching import map_stacked


@pytest.mark.parametrize("count", [1, 3])
def test_the_leading_axis_is_mapped(count):
    a, b = np.random.default_rng(0).normal(size=(2, count, 4))
    result = jax.jit(lambda pair: map_stacked(lambda p: {"dot": p[0] @ p[1]}, pair))((a, b))
    np.testing.assert_allclose(result["dot"], np.sum(a * b, axis=1), atol=1e-5)


@pytest.mark.parametrize(("platform", "loops"), [("cpu", True), ("cuda", False), ("tpu", False)])
def test_the_strategy_is_that_of_the_platform_lowered_for(platform, loops):
    function = jax.jit(lambda rows: map_stacked(lambda row: row @ row, rows))
    module = jax.export.export(function, platforms=[platform])(np.ones((3, 4))).mlir_module()
    assert ("stablehlo.while" in module) == loops
