"""Files that are easy to misread. Each holds the points of truth.npz."""

from pathlib import Path

import numpy as np
import pytest

import jaxmorph as jm
from jaxmorph.datasets.sequences import load_registered
from jaxmorph.io.landmarks import as_landmarks

FILES = Path(__file__).parents[1] / "data" / "awkward" / "files"
TRUE = jm.load_shape(FILES / "truth.npz")
V = TRUE.vertices
PAIRS = [[3, 12], [17, 30], [40, 5]]


def table(tmp_path, header, *columns, name="a.csv", delimiter=","):
    np.savetxt(
        tmp_path / name, np.column_stack(columns), "%.6f", delimiter, header=header, comments=""
    )
    return tmp_path / name


@pytest.mark.parametrize("name", ["time_first.csv", "centroids.csv", "row_names.txt"])
def test_named_columns_are_used(name):
    np.testing.assert_array_equal(jm.load_shape(FILES / name).vertices, V)


@pytest.mark.parametrize(
    "header",
    [
        "vx,vy,vz,X [mm],Y [mm],Z [mm]",
        "nx,ny,nz,marker_x,marker_y,marker_z",
        "id,t,area,e,north,up",
    ],
)
def test_other_columns_are_passed_over(tmp_path, header):
    np.testing.assert_allclose(jm.load_shape(table(tmp_path, header, V[::-1], V)).vertices, V)


@pytest.mark.parametrize("header", ["hip_x,hip_y,hip_z,knee_x,knee_y,knee_z", "a,b,c,d,e,f"])
def test_a_header_that_leaves_the_choice_open_is_refused(tmp_path, header):
    with pytest.raises(jm.InputError, match="name them x, y and z"):
        jm.load_shape(table(tmp_path, header, V, V))


@pytest.mark.parametrize(
    "name", ["faces_named_T.mat", "faces_across_lines.off", "mixed_line_ends.ply", "padded.stl"]
)
def test_meshes_keep_their_faces(name):
    shape = jm.load_shape(FILES / name)
    np.testing.assert_allclose(shape.vertices[shape.faces], V[TRUE.faces], atol=1e-5)


def test_faces_under_any_name_are_found_and_colours_are_not_taken_for_them(tmp_path):
    np.savez(tmp_path / "a.npz", vertices=V, elems=TRUE.faces, tint=np.full((42, 3), 7))
    np.testing.assert_array_equal(jm.load_shape(tmp_path / "a.npz").faces, TRUE.faces)


@pytest.mark.parametrize("name", ["depth_image.npy", "invalid_pixels.ply"])
def test_pixels_keep_their_rows(name):
    points = jm.load_shape(FILES / name).vertices
    assert len(points) == (56 if name.endswith("ply") else 42)
    np.testing.assert_allclose(points[np.isfinite(points[:, 0]) & points.any(axis=1)], V, atol=1e-5)


def test_a_sequence_is_not_taken_for_a_picture(tmp_path):
    np.save(tmp_path / "a.npy", V + 0.01 * np.arange(30)[:, None, None])
    with pytest.raises(jm.InputError, match="sequence"):
        jm.load_shape(tmp_path / "a.npy")


def test_two_columns_are_points_in_a_plane(tmp_path):
    np.save(tmp_path / "a.npy", V[:, :2])
    commas = table(tmp_path, "", V[:, :2], name="b.csv", delimiter=";")
    commas.write_text(commas.read_text().replace(".", ","))
    labelled = table(tmp_path, "id,y,x", np.arange(42), V[:, 1::-1])
    for path in tmp_path / "a.npy", commas, labelled:
        np.testing.assert_allclose(jm.load_shape(path).vertices, V * [1, 1, 0])


def test_a_row_of_totals_is_named_with_or_without_its_label(tmp_path):
    for path in FILES / "total_row.csv", table(tmp_path, "x,y,z", np.r_[V, [V.sum(axis=0)]]):
        with pytest.raises(jm.InputError, match="210.000"):
            jm.load_shape(path)


@pytest.mark.parametrize("name", ["claims_faces.glb", "claims_dtype.npy", "claims_sequence.npz"])
def test_a_header_that_claims_gigabytes_is_refused(name):
    with pytest.raises(jm.InputError, match="limit|too large"):
        (load_registered if "sequence" in name else jm.load_shape)(FILES / name)


@pytest.mark.parametrize("name", ["landmarks_target_first.csv", "landmarks_default_header.csv"])
def test_a_landmark_header_is_obeyed(name):
    assert as_landmarks(FILES / name, TRUE, TRUE).tolist() == PAIRS


@pytest.mark.parametrize(
    "text",
    [
        "3 12\n17\t30 # knee\n\n40,5\n",
        "\ufeffMy points\r\nname;target;source\r\nnose;12;3\r\nknee;30;17\r\ntoe;5;40\r\n",
        '"target" "source"\n"1" 12 3\n"2" 30 17\n"3" 5 40\n',
        "# target source\n1.2e+01 3\n30 17\n5 40\n",
    ],
)
def test_landmarks_as_people_save_them(tmp_path, text):
    (tmp_path / "a.txt").write_text(text, "utf-8")
    assert as_landmarks(tmp_path / "a.txt", TRUE, TRUE).tolist() == PAIRS


def test_landmarks_may_be_coordinates(tmp_path):
    ours, theirs = V[np.transpose(PAIRS)] + 0.01
    path = table(
        tmp_path, "target_z,target_y,target_x,source_x,source_y,source_z", theirs[:, ::-1], ours
    )
    for given in path, np.c_[ours, theirs], np.stack([ours, theirs], axis=1):
        assert as_landmarks(given, TRUE, TRUE).tolist() == PAIRS
    with pytest.raises(jm.InputError, match="own frame and units"):
        as_landmarks(np.c_[ours, 1000 * theirs], TRUE, TRUE)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("l3 12\n17 30\n", "line 1"),
        ("3 12\n17\n", "line 2"),
        ("3 12\nfoo bar\n", "line 2"),
        ("0,1\n3,12\n", "header"),
    ],
)
def test_a_landmark_row_is_never_dropped(tmp_path, text, message):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(jm.InputError, match=message):
        as_landmarks(tmp_path / "a.txt", TRUE, TRUE)
