"""Each file in tests/data/inputs gives the outcome that expected.json states."""

import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest

from jaxmorph.errors import InputError
from jaxmorph.io.read import ShapeWarning, load_shape

INPUTS = Path(__file__).parents[1] / "data" / "inputs"
EXPECTED = json.loads((INPUTS / "expected.json").read_text())
CASES = EXPECTED["files"]
TRUTH = dict(np.load(INPUTS / "truth.npz"))


def oriented(faces):
    return sorted(min((a, b, c), (b, c, a), (c, a, b)) for a, b, c in faces.tolist())


def directed_edges(faces):
    return {(a, b) for a, b in np.stack([faces, np.roll(faces, -1, 1)], 2).reshape(-1, 2).tolist()}


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name]["outcome"] != "error"])
def test_good_file_gives_its_shape_and_only_its_warning(name):
    case = CASES[name]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        shape = load_shape(INPUTS / name)
    said = [str(warning.message) for warning in caught]
    if "warns" in case:
        assert [warning.category for warning in caught] == [ShapeWarning]
        assert name in said[0] and case["warns"] in said[0]
    else:
        assert said == []

    vertices, faces = TRUTH[f"{case['truth']}:vertices"], TRUTH[f"{case['truth']}:faces"]
    assert shape.vertices.dtype == np.float64
    assert len(shape.vertices) == case.get("n_stored_vertices", case["n_vertices"])
    assert len(shape.faces) == case["n_faces"]
    order = np.arange(len(vertices))
    if case["outcome"] == "same-surface":
        order = np.linalg.norm(shape.vertices[:, None] - vertices, axis=2).argmin(axis=1)
    tolerance = case.get("atol", EXPECTED["default_atol"])
    np.testing.assert_allclose(shape.vertices, vertices[order], rtol=0, atol=tolerance)
    if case.get("any_diagonal"):
        # Only the diagonals of the 220 quads may differ, each in two directions.
        assert len(directed_edges(shape.faces) - directed_edges(faces)) <= 2 * 220
    elif case["kind"] == "mesh":
        assert oriented(order[shape.faces]) == oriented(faces)


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name]["outcome"] == "error"])
def test_bad_file_is_refused_with_its_name_and_cause(name):
    with pytest.raises(InputError) as refusal:
        load_shape(INPUTS / name)
    path, cause = str(refusal.value).split(": ", 1)
    assert path == str(INPUTS / name)
    assert any(word in cause.lower() for word in CASES[name]["message_any"])


@pytest.mark.parametrize("name", ["my model (2).obj", "modèle.obj", "模型.v2.OBJ"])
def test_any_file_name_loads(tmp_path, name):
    shutil.copy(INPUTS / "obj_model.v2.obj", tmp_path / name)
    assert load_shape(tmp_path / name).faces.shape == (480, 3)


@pytest.mark.parametrize(
    "name", ["obj_vertex_colours.obj", "off_coff.off", "xyz_colours.xyz", "pts_count_line.pts"]
)
def test_colours_are_kept(name):
    expected = np.loadtxt(INPUTS / "xyz_colours.xyz")[:, 3:]
    colours = load_shape(INPUTS / name).colours
    assert colours.dtype == np.uint8
    np.testing.assert_array_equal(colours, expected)


@pytest.mark.filterwarnings("ignore::jaxmorph.io.read.ShapeWarning")
@pytest.mark.parametrize("name", [name for name in CASES if CASES[name]["outcome"] == "same"])
def test_a_cut_or_corrupted_file_loads_or_is_refused_but_never_crashes(tmp_path, name):
    content = (INPUTS / name).read_bytes()
    rng = np.random.default_rng(0)
    for trial in range(8):
        damaged = bytearray(content)
        place = rng.integers(400 if trial < 4 else len(content))
        if trial % 2:
            del damaged[place:]
        else:
            damaged[place] = rng.integers(256)
        (tmp_path / name).write_bytes(damaged)
        try:
            assert np.isfinite(load_shape(tmp_path / name).vertices).all()
        except InputError as refusal:
            assert name in str(refusal)
