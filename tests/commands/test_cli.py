import os
import signal
import subprocess
import sys
import zlib

import numpy as np
import pytest
from bodies import BOWED, POSED, REST, TRUTH, map_error
from PIL import Image

import jaxmorph as jm
from jaxmorph.cli import main


@pytest.fixture(autouse=True)
def files(in_tmp_path):
    jm.save_shape("a.obj", REST)
    jm.save_shape("b.ply", POSED)
    jm.save_shape("cloud.xyz", jm.Shape(POSED.vertices))


def test_correspond_writes_a_line_for_each_vertex(capsys):
    assert main(["correspond", "a.obj", "b.ply", "-o", "map.txt"]) == 0
    assert map_error(np.loadtxt("map.txt", int)) < 0.012
    assert "coverage" in capsys.readouterr().out


def test_the_other_forms_of_a_map_agree():
    for output in ("map.npz", "laid.ply"):
        assert main(["correspond", "a.obj", "b.ply", "--refine", "none", "-o", output]) == 0
    stored, laid = np.load("map.npz"), jm.load_shape("laid.ply")
    corners = POSED.vertices[POSED.faces[stored["faces"]]]
    np.testing.assert_allclose(
        np.einsum("nk,nkd->nd", stored["barycentric"], corners), laid.vertices
    )
    np.testing.assert_array_equal(laid.faces, REST.faces)


def test_interpolate_writes_each_form(in_tmp_path):
    for output in ("m.npz", "frames", "m.gif", "m.glb"):
        assert main(f"interpolate a.obj b.ply --frames 3 --refine none -o {output}".split()) == 0
    vertices = np.load("m.npz")["vertices"]
    np.testing.assert_array_equal(vertices[0], REST.vertices)
    np.testing.assert_allclose(
        jm.load_shape("frames/frame_002.ply").vertices, vertices[2], atol=1e-6
    )
    np.testing.assert_allclose(jm.load_shape("m.glb").vertices, vertices[0], atol=1e-6)
    assert Image.open("m.gif").n_frames >= 3


def test_register_writes_the_points_and_the_warp():
    assert main(["register", "a.obj", "cloud.xyz", "-o", "moved.npz", "--warp", "warp.npz"]) == 0
    moved = np.load("moved.npz")["vertices"]
    assert np.linalg.norm(moved - BOWED, axis=1).mean() < 0.03
    np.testing.assert_allclose(jm.load_warp("warp.npz")(REST.vertices), moved, atol=1e-6)


def test_the_demo_says_where_its_page_is(in_tmp_path, capsys):
    assert main(["demo"]) == 0
    page = in_tmp_path / "jaxmorph-demo" / "index.html"
    assert str(page) in capsys.readouterr().out and page.stat().st_size > 500_000
    assert main(["demo"]) == 0


@pytest.mark.parametrize("name", ["index.html", "morph.png"])
def test_the_demo_leaves_a_users_own_files(in_tmp_path, name):
    (in_tmp_path / name).write_text("mine")
    assert main(["demo", "-o", "."]) == 1 and (in_tmp_path / name).read_text() == "mine"


def test_sigterm_while_writing_leaves_nothing_behind(in_tmp_path, monkeypatch):
    before = set(in_tmp_path.iterdir())
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit, match="143"):
        main(["register", "a.obj", "a.obj", "-o", "out.ply"])
    assert set(in_tmp_path.iterdir()) == before


def test_a_damaged_compiled_program_is_replaced(in_tmp_path):
    code = (
        "import jaxmorph.cli as c, jaxmorph as jm\n"
        "def work(**_): import jax; print(jax.jit(jax.numpy.square)(3.0)); raise SystemExit\n"
        "jm.demo = work; c.main(['demo'])"
    )
    environment = {
        k: v for k, v in os.environ.items() if not k.startswith(("JAX_COMP", "JAX_PERS"))
    }
    environment["JAXMORPH_CACHE"] = "cache"

    def run():
        done = subprocess.run(
            [sys.executable, "-c", code], env=environment, capture_output=True, text=True
        )
        assert (done.stdout, done.stderr) == ("9.0\n", "")

    run()
    (entry,) = in_tmp_path.glob("cache/compiled-*/jit_square*-cache")
    entry.write_bytes(entry.read_bytes()[:99])
    run()
    assert len(zlib.decompress(entry.read_bytes())) > 99


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("correspond cloud.xyz b.ply --method spectral -o map.txt", ["cloud.xyz", "needs a mesh"]),
        ("register cloud.xyz b.ply -o m.stl --warp w.npz", ["m.stl", "point cloud"]),
        ("transfer a.obj b.ply -o m.glb", ["a.obj", "no texture"]),
        ("track a.obj nowhere -o m.glb", ["nowhere"]),
        ("atlas . -o . ", ["replace the input"]),
        ("correspond a.obj missing.ply -o map.txt", ["missing.ply"]),
        ("correspond a.obj b.ply -o b.ply", ["replace the input"]),
        ("interpolate a.obj b.ply -o m.mp4", ["m.mp4", ".gif"]),
        ("interpolate a.obj b.ply -o .", ["holds the input"]),
        ("register a.obj b.ply -o x.npz --warp x.npz", ["different files"]),
        ("register a.obj b.ply -o x.ply --weights a.obj", ["a.obj", "safetensors"]),
        ("evaluate faust --data nowhere", ["nowhere"]),
    ],
)
def test_bad_input_gets_a_message_and_changes_nothing(in_tmp_path, capsys, command, words):
    before = {path: path.read_bytes() for path in in_tmp_path.iterdir()}
    assert main(command.split()) == 1
    error = capsys.readouterr().err
    assert all(word in error for word in words)
    assert {path: path.read_bytes() for path in in_tmp_path.iterdir()} == before


def test_importing_and_help_load_nothing_heavy():
    code = "import sys, jaxmorph.cli as c; c._parser(); print({'jax', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_every_public_name_loads():
    assert all(getattr(jm, name) is not None for name in jm.__all__)


@pytest.mark.parametrize("tables", [["pairs.txt"], ["ours.csv", "theirs.csv"]])
def test_landmarks_come_in_one_file_or_in_two(tables):
    np.savetxt("pairs.txt", [[7, TRUTH[7]]], "%d")
    jm.save_shape("ours.csv", REST.vertices[[7]])
    jm.save_shape("theirs.csv", BOWED[[7]])
    options = [word for file in tables for word in ("--landmarks", file)]
    assert main(["correspond", *options, "a.obj", "b.ply", "-o", "map.txt"]) == 0
    assert np.loadtxt("map.txt", int)[7] == TRUTH[7]
