import jax
import numpy as np
import pytest
from scipy.ndimage import correlate

from jaxmorph.ops import convolution


@pytest.mark.parametrize("side", [1, 2, 6, 8])
@pytest.mark.parametrize("convolve", [convolution.convolve, convolution._convolve_volume])
def test_convolution_and_its_gradient_match_scipy(convolve, side):
    rng = np.random.default_rng(0)
    volume, kernel = rng.normal(size=(side, side, side, 3)), rng.normal(size=(3, 3, 3, 3, 2))

    def reference(volume, kernel):
        channels = [
            sum(correlate(volume[..., i], kernel[..., i, o], mode="constant") for i in range(3))
            for o in range(2)
        ]
        return np.stack(channels, axis=-1)

    expected = reference(volume, kernel)
    with jax.default_matmul_precision("highest"):
        result, pull_back = jax.vjp(convolve, volume, kernel)
        on_volume, on_kernel = pull_back(expected.astype(np.float32))
    np.testing.assert_allclose(result, expected, atol=1e-4)
    u, v = rng.normal(size=volume.shape), rng.normal(size=kernel.shape)
    slope = np.sum(expected * (reference(u, kernel) + reference(volume, v)))
    assert np.sum(on_volume * u) + np.sum(on_kernel * v) == pytest.approx(slope, rel=1e-4)
