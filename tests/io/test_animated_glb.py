import numpy as np
import pytest
import trimesh

from jaxmorph.errors import InputError
from jaxmorph.io.animations import SECONDS, save_animated_glb
from jaxmorph.io.read import load_shape
from jaxmorph.io.validate import validated

SPHERE = trimesh.creation.icosphere(1)
FRAMES = 1e6 + np.array([SPHERE.vertices * (1, 1 + k**2 / 10, 1) + k / 7 for k in range(5)])
COLOURS = np.random.default_rng(0).integers(256, size=(42, 3))


@pytest.mark.parametrize(
    ("faces", "colours"), [(SPHERE.faces, COLOURS), (None, None)], ids=["mesh", "cloud"]
)
def test_morph_is_valid_and_plays_in_three_js(tmp_path, check_gltf, faces, colours):
    save_animated_glb(tmp_path / "a.glb", validated(FRAMES[0], faces, "a", colours), FRAMES)
    result = check_gltf(tmp_path / "a.glb", *(SECONDS * np.array([0, 0.5, 0.875])))
    assert result["issues"] == []
    expected = [FRAMES[0], FRAMES[2], (FRAMES[3] + FRAMES[4]) / 2]
    np.testing.assert_allclose(result["poses"], expected, rtol=0, atol=1e-5)


def test_morph_at_rest_is_its_first_frame(tmp_path):
    save_animated_glb(tmp_path / "a.glb", validated(FRAMES[0], SPHERE.faces, "a", COLOURS), FRAMES)
    shape = load_shape(tmp_path / "a.glb")
    np.testing.assert_allclose(shape.vertices, FRAMES[0], rtol=0, atol=1e-6)
    np.testing.assert_array_equal(shape.colours, COLOURS)


def test_non_finite_frame_is_refused(tmp_path):
    with pytest.raises(InputError, match="frame 1: .* not finite"):
        save_animated_glb(
            tmp_path / "a.glb", validated(FRAMES[0], None, "a"), [FRAMES[0], FRAMES[1] * np.nan]
        )
    assert not list(tmp_path.iterdir())


def test_a_long_animation_plays_with_no_more_targets_than_viewers_take(tmp_path, check_gltf):
    frames = np.array([SPHERE.vertices * (1, 2 + np.sin(k / 9), 1) + k / 99 for k in range(401)])
    save_animated_glb(tmp_path / "a.glb", validated(frames[0], SPHERE.faces, "a"), frames)
    result = check_gltf(tmp_path / "a.glb", SECONDS * 0.75)
    assert (
        result["issues"] == []
        and len(load_shape(tmp_path / "a.glb").extras.rig.blend_shapes.names) == 256
    )
    np.testing.assert_allclose(result["poses"][0], frames[300], atol=1e-4)
