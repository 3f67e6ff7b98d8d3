import numpy as np
import pytest

from jaxmorph.dispvox.register import FULL_CLOUD
from jaxmorph.errors import InputError
from jaxmorph.io.shape import Shape
from jaxmorph.pipeline.clouds import prepare_cloud, working_copy

rng = np.random.default_rng(0)
SPHERE = rng.normal(size=(30_000, 3))
SPHERE /= np.linalg.norm(SPHERE, axis=1, keepdims=True)


@pytest.mark.parametrize(
    "extra",
    [
        rng.uniform(-10, 10, (3000, 3)),
        1e9 * rng.normal(size=(200, 3)),
        [3.5, 0, 0] + 0.2 * SPHERE[:300],
        np.zeros((9000, 3)),
        SPHERE[:3000] + 1e-13,
    ],
    ids=["wide noise", "far strays", "a cluster", "zeros for missing readings", "near duplicates"],
)
def test_the_working_copy_holds_the_surface_alone(extra):
    copy = working_copy(Shape(np.r_[SPHERE[:3000], extra]))
    points = copy.centre + copy.radius * copy.surface.points
    assert 2900 < len(points) < 3050
    assert copy.radius == pytest.approx(1, rel=0.02)
    assert np.linalg.norm(points, axis=1).max() < 1.6


def test_a_crowded_part_is_thinned_and_the_rest_kept():
    crowded = SPHERE[(SPHERE[:, 0] > 0.7) | (np.arange(len(SPHERE)) < 4000)]
    copy = working_copy(Shape(crowded))
    assert len(copy.surface.points) <= FULL_CLOUD
    assert np.linalg.norm(copy.centre) < 0.6 * crowded[:, 0].mean()


def test_large_faces_are_filled_with_points():
    square = Shape(
        np.array([[0.0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]]), np.array([[0, 1, 2], [0, 2, 3]])
    )
    copy = working_copy(square)
    assert copy.radius == pytest.approx(6**-0.5, rel=0.02)
    np.testing.assert_allclose(np.abs(copy.surface.normals[:, 2]), 1)


def test_prepare_cloud_pads_and_masks():
    cloud = prepare_cloud(SPHERE[:100])
    assert cloud.points.shape == (128, 3) and cloud.mask.sum() == 100
    with pytest.raises(InputError, match="exceed size=50"):
        prepare_cloud(SPHERE[:100], size=50)
