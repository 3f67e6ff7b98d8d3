import os

import numpy as np
import pytest
import trimesh

from jaxmorph.errors import InputError
from jaxmorph.io.read import load_shape
from jaxmorph.io.shape import Shape
from jaxmorph.io.write import (
    MESH_SUFFIXES,
    save_arrays,
    save_indices,
    save_mesh_folder,
    save_shape,
)
from jaxmorph.io.writers import WRITERS

SPHERE = trimesh.creation.icosphere(1)
FACES = np.array(SPHERE.faces)
VERTICES = np.array(SPHERE.vertices) * np.random.default_rng(0).uniform(0.9, 1.1, (42, 1))
COLOURS = np.random.default_rng(1).integers(256, size=(42, 3), dtype=np.uint8)
pytestmark = pytest.mark.filterwarnings("ignore:.*is written without")
PRECISE_SUFFIXES = [end for end, writer in WRITERS.items() if writer.needs != "nibabel"]
ROUNDED = (".glb", ".gltf", ".las", ".laz")


@pytest.mark.parametrize("suffix", PRECISE_SUFFIXES)
@pytest.mark.parametrize("colours", [None, COLOURS], ids=["plain", "coloured"])
def test_shape_far_from_the_origin_comes_back(tmp_path, suffix, colours):
    vertices = np.asfortranarray(VERTICES + 1e6)
    save_shape(tmp_path / f"a{suffix}", (vertices, FACES), colours)
    shape = load_shape(tmp_path / f"a{suffix}")
    if suffix == ".stl":
        np.testing.assert_array_equal(shape.vertices[shape.faces], vertices[FACES])
        return
    np.testing.assert_allclose(shape.vertices, vertices, rtol=0, atol=1e-7 * (suffix in ROUNDED))
    np.testing.assert_array_equal(shape.faces, FACES if suffix in MESH_SUFFIXES else FACES[:0])
    np.testing.assert_array_equal(shape.colours, None if suffix == ".npy" else colours)


@pytest.mark.parametrize("suffix", [".obj", ".off", ".ply", ".stl", ".glb"])
def test_trimesh_and_we_read_each_other(tmp_path, suffix):
    save_shape(tmp_path / f"ours{suffix}", Shape(VERTICES, FACES, colours=COLOURS))
    theirs = trimesh.load_mesh(tmp_path / f"ours{suffix}", process=False)
    np.testing.assert_allclose(theirs.triangles, VERTICES[FACES], atol=1e-6)
    trimesh.Trimesh(VERTICES, FACES, process=False).export(tmp_path / f"theirs{suffix}")
    ours = load_shape(tmp_path / f"theirs{suffix}")
    np.testing.assert_allclose(ours.vertices[ours.faces], VERTICES[FACES], atol=1e-6)


@pytest.mark.parametrize("suffix", sorted({*PRECISE_SUFFIXES, ".gii"} - {".stl"}))
@pytest.mark.parametrize("count", [1, 3, 42])
def test_cloud_comes_back(tmp_path, suffix, count):
    save_shape(tmp_path / f"a{suffix}", VERTICES[:count])
    cloud = load_shape(tmp_path / f"a{suffix}")
    assert not cloud.is_mesh
    np.testing.assert_allclose(cloud.vertices, VERTICES[:count], atol=1e-7)


@pytest.mark.parametrize(
    ("name", "points", "cause"),
    [("a.stl", VERTICES, "point cloud"), ("a.fbx", VERTICES, "must end in"),
     ("a.ply", VERTICES * np.nan, "not finite")],
)  # fmt: skip
def test_unwritable_shape_leaves_no_file(tmp_path, name, points, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        save_shape(tmp_path / name, points)
    assert not list(tmp_path.iterdir())


def test_indices_and_arrays_keep_their_names(tmp_path):
    save_indices(tmp_path / "map.txt", np.array([3, 0, 12], np.int32))
    assert (tmp_path / "map.txt").read_text() == "3\n0\n12\n"
    save_arrays(tmp_path / "MAP.NPZ", path=[1, 2])
    assert np.load(tmp_path / "MAP.NPZ")["path"].tolist() == [1, 2]


def frames(count):
    return [VERTICES + index for index in range(count)]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_shorter_morph_replaces_a_longer_one(tmp_path):
    save_mesh_folder(tmp_path / "out", Shape(VERTICES, FACES), frames(5))
    (tmp_path / "out" / ".DS_Store").write_text("kept")
    save_mesh_folder(tmp_path / "out", Shape(VERTICES, FACES), frames(2)[::-1])
    assert sorted(contents(tmp_path / "out")) == [".DS_Store", "frame_000.ply", "frame_001.ply"]
    np.testing.assert_array_equal(load_shape(tmp_path / "out/frame_000.ply").vertices, VERTICES + 1)
    assert os.listdir(tmp_path) == ["out"]


@pytest.mark.parametrize("name", ["scan.obj", "frame_000.ply", "frame_007.ply"])
def test_folder_with_other_files_is_left_alone(tmp_path, name):
    save_shape(tmp_path / name, (VERTICES, FACES))
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"holds {name}"):
        save_mesh_folder(tmp_path, Shape(VERTICES, FACES), frames(2))
    assert contents(tmp_path) == before


@pytest.mark.parametrize("failing_move", range(5))
def test_failure_part_way_leaves_the_earlier_morph(tmp_path, monkeypatch, failing_move):
    save_mesh_folder(tmp_path, Shape(VERTICES, FACES), frames(3))
    before, moves, replace = contents(tmp_path), iter(range(99)), os.replace

    def unreliable(source, destination):
        if next(moves) == failing_move:
            raise OSError(28, "No space left on device")
        replace(source, destination)

    monkeypatch.setattr(os, "replace", unreliable)
    with pytest.raises(InputError, match="No space left"):
        save_mesh_folder(tmp_path, Shape(VERTICES, FACES), frames(2)[::-1])
    assert contents(tmp_path) == before
