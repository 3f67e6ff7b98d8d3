import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

from jaxmorph.errors import InputError
from jaxmorph.io.read import MAX_FILE_BYTES, as_shape, load_shape, shape_files
from jaxmorph.io.shape import Shape

INPUTS = Path(__file__).parents[1] / "data" / "inputs"


def test_arrays_and_shapes_are_validated_without_warnings():
    with warnings.catch_warnings(action="error"):
        shape = as_shape((np.eye(3, dtype=np.float32), [[0, 1, 2]]), "source")
        assert as_shape(shape, "other").name == "source"
    assert (shape.vertices.dtype, shape.faces.dtype) == (np.float64, np.int64)
    assert not as_shape([[0, 0, 0], [1, 2, 3]]).is_mesh


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (np.empty((0, 3)), "empty"),
        (np.ones((5, 4)), r"shape \(n, 3\) or \(n, 2\), not \(5, 4\)"),
        ([[0, 0, 0], [1, 1]], "differ in length"),
        (np.eye(3) * 1j, "real numbers"),
        (None, "real numbers"),
        (Shape(np.array([[0, 0, np.inf]])), "vertex 0 .* not finite"),
        ((np.eye(3), [[1, 2, 3]]), "out of range .* count from 1"),
        ((np.eye(3), [[0, 1, -1]]), "out of range"),
        ((np.eye(3), [[0, 1, 1.5]]), "whole numbers"),
        (np.broadcast_to(0.0, (10_000_001, 3)), "limit of 10,000,000"),
    ],
)
def test_bad_arrays_are_refused_by_name(given, cause):
    with pytest.raises(InputError, match=f"^target: .*{cause}"):
        as_shape(given, "target")


def test_missing_and_oversized_files_are_refused(tmp_path):
    with pytest.raises(InputError, match="a.obj: no such file"):
        load_shape(tmp_path / "a.obj")
    with pytest.raises(InputError, match="is a folder"):
        load_shape(tmp_path)
    with open(tmp_path / "a.obj", "wb") as sparse_file:
        sparse_file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="more than the limit"):
        load_shape(tmp_path / "a.obj")


def found_among(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    return [path.relative_to(folder).as_posix() for path in shape_files(folder)]


def test_notes_labels_and_hidden_files_are_not_shapes(tmp_path):
    names = ["off/s10.off", "off/s2.OFF", "off/._s2.off", ".cache/x.ply", "train.txt", "gt/s2.mat"]
    (tmp_path / "loop").symlink_to(tmp_path)
    assert found_among(tmp_path, dict.fromkeys(names, "1 2 3\n")) == ["off/s2.OFF", "off/s10.off"]


def test_folder_of_tables_leaves_out_its_notes(tmp_path):
    notes = {"README.txt": "Scans\nof sizes\n1 2 3\n", "train.txt": "a\nb\n", "map.txt": "1\n0\n"}
    with pytest.raises(InputError, match="holds no shape files"):
        found_among(tmp_path, notes)
    assert found_among(tmp_path, {"a.txt": "1 2 3\n", "b.npy": ""}) == ["a.txt", "b.npy"]


def test_reading_a_mesh_imports_no_slow_library():
    script = (
        "import sys; from jaxmorph.io.read import load_shape\n"
        "for path in sys.argv[1:]: load_shape(path)\n"
        "print(sorted({'jax', 'trimesh', 'PIL', 'vtkmodules'} & set(sys.modules)))"
    )
    paths = [INPUTS / name for name in ("obj_plain.obj", "off_plain.off", "ply_ascii.ply")]
    assert subprocess.check_output([sys.executable, "-c", script, *paths], text=True) == "[]\n"
