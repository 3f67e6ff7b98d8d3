import jax
import numpy as np
import pytest
from scipy.ndimage import correlate

from jaxmorph.dispvox import network
from jaxmorph.dispvox.config import RegistrationArchitecture
from jaxmorph.errors import InputError


@pytest.mark.parametrize("convolve", [network.convolve, network._convolve_volume])
def test_convolution_matches_scipy(convolve):
    rng = np.random.default_rng(0)
    volume, kernel = rng.normal(size=(4, 4, 4, 3)), rng.normal(size=(3, 3, 3, 3, 2))
    expected = [
        sum(correlate(volume[..., i], kernel[..., i, o], mode="constant") for i in range(3))
        for o in range(2)
    ]
    with jax.default_matmul_precision("highest"):
        result = jax.jit(convolve)(volume, kernel)
    np.testing.assert_allclose(result, np.stack(expected, axis=-1), atol=1e-4)


def test_fold_gathers_blocks_and_unfold_undoes_it():
    volume = np.arange(4**3 * 2).reshape(4, 4, 4, 2)
    folded = network.fold(volume)
    np.testing.assert_array_equal(folded[1, 0, 1], volume[2:, :2, 2:].ravel())
    np.testing.assert_array_equal(network.unfold(folded), volume)


def test_a_grid_that_cannot_be_folded_is_refused():
    with pytest.raises(InputError, match="grid must be a multiple of 16"):
        RegistrationArchitecture(grid=40)
