"""Bodies that differ in one known way, in frames and units of their own."""

import csv

import numpy as np
import pytest
import trimesh
from bodies import REST, part_of
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

import jaxmorph as jm
from jaxmorph.atlas import passes
from jaxmorph.atlas.model import shape_model
from jaxmorph.cli import main
from jaxmorph.geometry.mesh import face_areas

BOWS = {"a": 0.0, "b": 0.25, "=c": 0.5, "d": 0.75}
MARKS = [REST.vertices[:, 1].argmax(), 100, 900]


def body(name):
    k = list(BOWS).index(name)
    angles = BOWS[name] * np.clip(5 * REST.vertices[:, 1:2], 0, 0.8)
    bowed = Rotation.from_rotvec(angles * [1, 0, 0]).apply(REST.vertices)
    return 10 ** (k - 1) * Rotation.from_rotvec([k, 0.5, 0]).apply(bowed) + k, 10 ** (k - 1)


def test_the_model_agrees_with_an_svd():
    rng = np.random.default_rng(0)
    mean = rng.normal(size=(30, 3))
    shapes = mean + 0.01 * rng.normal(size=(6, 30, 3))
    moved = np.array([7 * Rotation.random(rng=rng).apply(shape) + 3 for shape in shapes])
    model = shape_model(moved, np.arange(6) > 0, mean, np.ones(30))
    rebuilt = model.mean + np.tensordot(model.scores[1:], model.modes, 1)
    for found, true in zip(rebuilt, moved[1:], strict=True):
        np.testing.assert_allclose(*(pdist(p) / pdist(p).mean() for p in (found, true)), atol=1e-9)
    singular = np.linalg.svd((rebuilt - rebuilt.mean(axis=0)).reshape(5, -1), compute_uv=False)
    np.testing.assert_allclose(model.variances, singular[:4] ** 2 / 4)
    assert np.isnan(model.scores[0]).all()


def test_the_command_writes_all_names_a_stranger_and_resumes(in_tmp_path, monkeypatch, capsys):
    jm.save_shape("in/a.obj", (body("a")[0], REST.faces))
    jm.save_shape("in/b.xyz", body("b")[0][::-1])
    jm.save_shape("in/=c.ply", part_of(body("=c")[0], REST.vertices[:, 1] > -0.35)[0])
    jm.save_shape("in/d.stl", (body("d")[0], REST.faces))
    jm.save_shape("in/stranger.ply", trimesh.creation.torus(1, 0.3, 70, 40))
    jm.save_shape("template.ply", REST)
    jm.save_shape("marks.csv", REST.vertices[MARKS])
    refined, calls = passes.refined, []

    def counted(*arguments):
        calls.append(arguments[1].name)
        if len(calls) == 2:
            monkeypatch.delattr(passes, "matched")
            raise KeyboardInterrupt
        return refined(*arguments)

    monkeypatch.setattr(passes, "refined", counted)
    command = [
        "atlas",
        "in",
        "-o",
        "in/out",
        "--template",
        "template.ply",
        "--landmarks",
        "marks.csv",
    ]
    assert (main(command), main(command), len(calls)) == (130, 3, 6)
    assert "left out            stranger" in capsys.readouterr().out

    out = in_tmp_path / "in" / "out"
    assert {file.stem for file in (out / "shapes").iterdir()} == set(BOWS)
    for name in BOWS:
        (truth, unit), laid = body(name), jm.load_shape(out / "shapes" / f"{name}.ply")
        np.testing.assert_array_equal(laid.faces, REST.faces)
        assert np.linalg.norm(laid.vertices - truth, axis=1).mean() < 0.015 * unit
        shares = (
            face_areas(laid.vertices, laid.faces) / unit**2 / face_areas(REST.vertices, REST.faces)
        )
        marks = np.loadtxt(out / "landmarks" / f"{name}.csv", delimiter=",", skiprows=1)
        assert (
            shares.min() > 0.005
            and np.linalg.norm(marks - truth[MARKS], axis=1).mean() < 0.025 * unit
        )
    rows = list(csv.DictReader((out / "scores.csv").read_text().splitlines()))
    assert [row["name"] for row in rows] == ["'=c", "a", "b", "d"]
    assert (
        abs(np.corrcoef([float(row["mode_1"]) for row in rows], [0.5, 0, 0.25, 0.75])[0, 1]) > 0.98
    )
    model = np.load(out / "model.npz")
    np.testing.assert_array_equal(model["mean"], jm.load_shape(out / "mean.ply").vertices)
    assert "Mode 1" in (out / "index.html").read_text("utf-8")
    assert not (out / ".jaxmorph-progress").exists()


def test_a_central_mesh_is_chosen_and_a_weak_match_is_mended(monkeypatch):
    matched = passes.matched

    def spoiled(template, shape, model):
        record = matched(template, shape, model)
        wrong = {"places": record["places"][::-1], "expected": np.array(0.3)}
        return record | wrong if shape.name == "d" else record

    monkeypatch.setattr(passes, "matched", spoiled)
    atlas = jm.atlas_shapes([jm.Shape(body(name)[0], REST.faces, name) for name in BOWS])
    assert atlas.report.template in ("b", "=c") and atlas.report.mended == ("d",)
    assert (
        np.linalg.norm(atlas.shape("d").vertices - body("d")[0], axis=1).mean()
        < 0.015 * body("d")[1]
    )


def test_a_folder_with_other_files_is_left_alone(in_tmp_path):
    (in_tmp_path / "out").mkdir()
    (in_tmp_path / "out" / "index.html").write_text("mine")
    with pytest.raises(jm.InputError, match="no earlier atlas"):
        jm.atlas_files([REST, REST], "out")
