"""A body that bows, frame by frame, whose true path is known."""

import numpy as np
import pytest
import trimesh
from bodies import REST
from scipy.spatial.transform import Rotation

import jaxmorph as jm
from jaxmorph.cli import main
from jaxmorph.datasets.sequences import thin_plate
from jaxmorph.geometry.mesh import area_vectors
from jaxmorph.tracking.tracker import Tracker


def bowed(share):
    angles = share * np.clip(5 * REST.vertices[:, 1:2], 0, 0.8)
    return 1000 * Rotation.from_rotvec(angles * [1, 0, 0]).apply(REST.vertices) + 5e5


def scan(vertices, seed, faces=REST.faces):
    mesh = trimesh.Trimesh(vertices, faces, process=False)
    return np.array(trimesh.sample.sample_surface(mesh, 3000 + 400 * seed, seed=seed)[0])


TRUTH = np.array([bowed(share) for share in np.linspace(0, 1, 5)])


def errors(found, truth=TRUTH):
    return np.linalg.norm(found - truth, axis=2).mean(axis=1) / 1000


def test_one_camera_is_enough():
    fronts = [REST.faces[area_vectors(frame, REST.faces)[:, 2] > 0] for frame in TRUTH]
    result = jm.track_shapes(REST, [scan(TRUTH[k], k, front) for k, front in enumerate(fronts)])
    assert errors(result.vertices).max() < 0.03 and not result.report.problems


def test_a_jump_and_bad_frames_are_survived_and_named():
    truth = TRUTH.copy()
    truth[3:] = (truth[3:] - 5e5) * [-1, 1, -1] + 5e5 + [900, 0, 0]
    frames = [scan(frame, k) for k, frame in enumerate(truth)]
    frames[1] = 300 * np.array(trimesh.creation.icosphere(4).vertices) + 5e5
    result = jm.track_shapes(REST, [*frames, frames[4][:3]])
    assert errors(result.vertices[:5], truth).max() < 0.025
    assert (
        result.report.lost == ("shape_001", "shape_005") and "shape_003" in result.report.recovered
    )
    assert result.report.problems and "shape_003" in str(result.report)


def test_a_sheet_is_followed_without_descriptors(tmp_path):
    plate = thin_plate(5, side=40).shapes
    truth = np.array([shape.vertices for shape in plate])
    np.savez_compressed(tmp_path / "take.npz", vertices=truth[:, ::-1])
    result = jm.track_shapes(plate[0], tmp_path / "take.npz")
    assert np.linalg.norm(result.vertices - truth, axis=2).mean() < 0.006


def test_a_killed_run_resumes_without_redoing_frames(in_tmp_path, monkeypatch, check_gltf, capsys):
    jm.save_shape("template.ply", REST)
    for k, frame in enumerate(TRUTH):
        jm.save_shape(f"take/f{9 + k}.ply", (frame, REST.faces) if k % 2 else scan(frame, k))
    advance, calls = Tracker.advance, []

    def counted(*arguments):
        calls.append(arguments[2].name)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return advance(*arguments)

    monkeypatch.setattr(Tracker, "advance", counted)
    command = ["track", "template.ply", "take", "-o", "out.glb", "--fps", "2"]
    assert (main(command), main(command)) == (130, 0)
    assert [name[-6:-4] for name in calls[3:]] == ["12", "12", "13"]
    seen = check_gltf("out.glb", 0, 0.5, 1, 1.5)
    assert seen["issues"] == [] and errors(np.array(seen["poses"]), TRUTH[:4]).max() < 0.015
    assert {path.name for path in in_tmp_path.iterdir()} == {"template.ply", "take", "out.glb"}

    for name in "take/f10.ply", "take/f13.ply":
        (in_tmp_path / name).write_text("cut")
    assert main(command) == 1 and len(calls) == 6
    said = capsys.readouterr().err
    assert "f10.ply: is not" in said and "f13.ply: is not" in said


@pytest.mark.parametrize("arrays", [{"vertices": TRUTH[0]}, {"points": TRUTH}])
def test_an_npz_that_is_no_sequence_is_refused(tmp_path, arrays):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(jm.InputError, match="a.npz: .*vertices"):
        jm.track_shapes(REST, tmp_path / "a.npz")
