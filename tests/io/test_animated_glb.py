import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import trimesh

from jaxmorph.errors import InputError
from jaxmorph.io.animated_glb import SECONDS, save_animated_glb
from jaxmorph.io.read import load_shape

SPHERE = trimesh.creation.icosphere(1)
FRAMES = 1e6 + np.array([SPHERE.vertices * (1, 1 + k**2 / 10, 1) + k / 7 for k in range(5)])
COLOURS = np.random.default_rng(0).integers(256, size=(42, 3))


@pytest.fixture(scope="module")
def check():
    probe = ["node", "-e", "require.resolve('gltf-validator'); require.resolve('three')"]
    if not shutil.which("node") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("needs node, with the npm packages gltf-validator and three on NODE_PATH")
    script = Path(__file__).with_name("check_glb.cjs")
    return lambda *args: json.loads(subprocess.check_output(["node", script, *map(str, args)]))


@pytest.mark.parametrize(
    ("faces", "colours"), [(SPHERE.faces, COLOURS), (None, None)], ids=["mesh", "cloud"]
)
def test_morph_is_valid_and_plays_in_three_js(tmp_path, check, faces, colours):
    save_animated_glb(tmp_path / "a.glb", FRAMES, faces, colours)
    result = check(tmp_path / "a.glb", *(SECONDS * np.array([0, 0.5, 0.875])))
    assert result["issues"] == []
    expected = [FRAMES[0], FRAMES[2], (FRAMES[3] + FRAMES[4]) / 2]
    np.testing.assert_allclose(result["poses"], expected, rtol=0, atol=1e-5)


def test_morph_at_rest_is_its_first_frame(tmp_path):
    save_animated_glb(tmp_path / "a.glb", FRAMES, SPHERE.faces, COLOURS)
    shape = load_shape(tmp_path / "a.glb")
    np.testing.assert_allclose(shape.vertices, FRAMES[0], rtol=0, atol=1e-6)
    np.testing.assert_array_equal(shape.colours, COLOURS)


def test_non_finite_frame_is_refused(tmp_path):
    with pytest.raises(InputError, match="frame 1: .* not finite"):
        save_animated_glb(tmp_path / "a.glb", [FRAMES[0], FRAMES[1] * np.nan], SPHERE.faces)
    assert not list(tmp_path.iterdir())
