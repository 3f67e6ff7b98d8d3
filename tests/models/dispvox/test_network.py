import numpy as np
import pytest

from jaxmorph.errors import InputError
from jaxmorph.models.dispvox import network
from jaxmorph.models.dispvox.config import RegistrationArchitecture


def test_fold_gathers_blocks_and_unfold_undoes_it():
    volume = np.arange(4**3 * 2).reshape(4, 4, 4, 2)
    folded = network.fold(volume)
    np.testing.assert_array_equal(folded[1, 0, 1], volume[2:, :2, 2:].ravel())
    np.testing.assert_array_equal(network.unfold(folded), volume)


def test_a_grid_that_cannot_be_folded_is_refused():
    with pytest.raises(InputError, match="grid must be a multiple of 16"):
        RegistrationArchitecture(grid=40)
