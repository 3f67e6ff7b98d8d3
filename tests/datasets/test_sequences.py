import numpy as np
import pytest

from jaxmorph.datasets.sequences import load_registered, thin_plate
from jaxmorph.errors import InputError
from jaxmorph.geometry.mesh import face_areas, unique_edges
from jaxmorph.io.shape import Shape
from jaxmorph.io.write import save_shape

PLATE = thin_plate(20, side=16)
FRAMES, FACES = np.array([shape.vertices for shape in PLATE.shapes]), PLATE.shapes[0].faces


def test_the_plate_bends_without_stretching():
    ends = FRAMES[:, unique_edges(FACES, 256)]
    lengths = np.linalg.norm(ends[:, :, 0] - ends[:, :, 1], axis=-1)
    np.testing.assert_allclose(lengths / lengths[0], 1, atol=0.02)
    assert np.ptp(FRAMES[..., 2], axis=0).max() > 0.1


def test_test_frames_form_blocks_that_touch_no_training_frame():
    training, test = thin_plate(50, side=2).split()
    assert test.tolist() == [*range(15, 20), *range(35, 40)]
    assert set(range(50)) - {*training, *test} == {14, 20, 34, 40}


def test_a_folder_gives_a_group_for_each_sequence_and_subfolder(tmp_path):
    np.savez(tmp_path / "motion.npz", vertices=FRAMES)
    for index in range(3):
        save_shape(tmp_path / "frames" / f"{index}.npz", PLATE.shapes[index])
    sequence, folder = load_registered(tmp_path)
    assert (len(sequence.shapes), len(folder.shapes)) == (20, 3)
    np.testing.assert_array_equal(folder.tracks(2), sequence.tracks(2))


def test_vts_rows_undo_renumbering_and_shapes_get_unit_area(tmp_path):
    for index in range(2):
        rows = np.random.default_rng(index).permutation(256)
        vertices = (index + 2) * FRAMES[0][np.argsort(rows)]
        save_shape(tmp_path / "off" / f"{index}.off", Shape(vertices, rows[FACES]))
        np.savetxt(tmp_path / f"{index}.vts", rows + 1, "%d")
    (group,) = load_registered(tmp_path)
    np.testing.assert_allclose(group.tracks(0), group.tracks(1), atol=1e-9)
    assert face_areas(group.shapes[1].vertices, group.shapes[1].faces).sum() == pytest.approx(1)


def test_unregistered_shapes_are_refused_by_name(tmp_path):
    save_shape(tmp_path / "a.ply", FRAMES[0])
    save_shape(tmp_path / "b.ply", FRAMES[1][:-1])
    with pytest.raises(InputError, match=r"b\.ply: its vertex count"):
        load_registered(tmp_path)


def test_bad_sequences_are_refused_with_the_cause(tmp_path):
    path = tmp_path / "bad.npz"
    for frames, cause in (
        (np.where(np.arange(20)[:, None, None] == 4, np.nan, FRAMES), "frame 4.*not finite"),
        (FRAMES[0], "frames x n x 3"),
        (FRAMES[:1], "2 or more"),
    ):
        np.savez(path, vertices=frames)
        with pytest.raises(InputError, match=cause):
            load_registered(path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="damaged"):
        load_registered(path)
