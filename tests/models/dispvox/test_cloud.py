import jax
import numpy as np
import pytest

from jaxmorph.errors import InputError
from jaxmorph.models.dispvox.cloud import MARGIN, as_cloud, cube_around

rng = np.random.default_rng(0)
SHEET = rng.uniform(0, 1, (3000, 3)) * [1, 0.5, 0]
cube_of = jax.jit(lambda p, q: cube_around(as_cloud(p, "p"), as_cloud(q, "q")))


@pytest.mark.parametrize("distance", [3, 30, 1e6])
def test_strays_do_not_shrink_the_shape_within_the_grid(distance):
    directions = np.random.default_rng(1).normal(size=(60, 3))
    strays = distance * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    assert cube_of(SHEET, np.r_[SHEET[60:], strays]).side == pytest.approx(MARGIN, rel=0.02)


def test_clouds_far_apart_are_each_centred():
    cube = cube_of(SHEET, SHEET + 7)
    np.testing.assert_allclose(cube.from_reference(SHEET + 7), cube.from_template(SHEET), atol=1e-5)


@pytest.mark.parametrize("shape", [(0, 3), (5, 2), (3,)])
def test_wrong_shapes_are_refused(shape):
    with pytest.raises(InputError, match="template: expected n x 3"):
        as_cloud(np.zeros(shape), "template")
