import numpy as np
import pytest
import scipy.io
import trimesh

from jaxmorph.errors import InputError
from jaxmorph.io.read import load_shape

SPHERE = trimesh.creation.icosphere(1)
V, F = np.array(SPHERE.vertices), np.array(SPHERE.faces)
PICKLED = np.array([{"a": 1}], object)


def load(path, content):
    if path.suffix == ".npy":
        np.save(path, content)
    elif path.suffix == ".npz":
        np.savez(path, **content)
    else:
        scipy.io.savemat(path, content)
    return load_shape(path)


GOOD = {
    "on_its_side.npy": V.T,
    "batch_of_one.npy": V[None],
    "big_endian.npy": V.astype(">f8"),
    "records.npy": np.rec.fromarrays([V[:, 2], V[:, 0], V[:, 1]], names="z,x,y"),
    "geometric.npz": {"pos": V, "face": F.T},
    "unnamed.npz": {"arr_0": V, "arr_1": F},
    "beside_a_pickle.npz": {"verts": V, "faces": F.astype(np.uint16), "notes": PICKLED},
    "top_level.mat": {"VERT": V.T, "TRIV": F.T + 1.0},
    "from_python.mat": {"vertices": V, "faces": F},
    "nested.mat": {"data": {"name": "ball", "shape": {"V": V, "F": F + 1}}},
}
BAD = {
    "objects.npy": (PICKLED, "pickled"),
    "column.npy": (V[:, :1], r"\(42, 1\)"),
    "distances.npy": (V @ V.T, r"\(42, 42\)"),
    "morph.npz": ({"vertices": np.stack([V, V]), "faces": F}, "sequence of 2 shapes"),
    "other.npz": ({"evals": V, "mass": V, "area": 1}, "it holds: evals, mass, area"),
    "one_based.npz": ({"V": V, "F": F + 1}, "out of range .* count from 1"),
    "pair.mat": ({"X": {"vert": V}, "Y": {"vert": V}}, r"several shapes \(X, Y\)"),
    "labels.mat": ({"points": np.arange(9), "verts": np.arange(9)}, r"shape \(n, 3\)"),
}


@pytest.mark.parametrize("name", GOOD)
def test_variant_gives_the_same_shape(tmp_path, name):
    shape = load(tmp_path / name, GOOD[name])
    np.testing.assert_array_equal(shape.vertices, V)
    np.testing.assert_array_equal(shape.faces, F[:0] if name.endswith(".npy") else F)


@pytest.mark.parametrize("name", BAD)
def test_fault_is_named(tmp_path, name):
    content, cause = BAD[name]
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        load(tmp_path / name, content)


def test_matlab_hdf5_file_says_how_to_save_it(tmp_path):
    (tmp_path / "a.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM" + bytes(400))
    with pytest.raises(InputError, match="v7.3.*'-v7'"):
        load_shape(tmp_path / "a.mat")


@pytest.mark.parametrize(("rows", "cause"), [(100, "truncated"), (2_000_000_000, "limit")])
def test_header_that_promises_too_much_is_refused(tmp_path, rows, cause):
    with open(tmp_path / "a.npy", "wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (rows, 3)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match=cause):
        load_shape(tmp_path / "a.npy")
