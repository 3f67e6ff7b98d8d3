"""Matching and morphing with the bundled weights, against a known correspondence."""

import json
from dataclasses import replace
from pathlib import Path

import igl
import jax
import numpy as np
import pytest
import trimesh
from bodies import BOWED, POSED, REST, TRUTH, edge_lengths, map_error
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import jaxmorph as jm
from jaxmorph.geometry.decimate import decimate
from jaxmorph.matching.heading import agreeing_turns
from jaxmorph.preparation.prepared import PreparedShape

INPUTS = Path(__file__).parents[1] / "data" / "inputs"
CLOSE = 0.012
TURN = Rotation.from_rotvec([0.4, 2.5, -1.0])
N = len(REST.vertices)


@pytest.fixture(scope="module")
def morph():
    return jm.interpolate_shapes(REST, POSED, frames=3)


def test_the_map_is_right_both_ways(morph):
    match = morph.match
    assert map_error(match.source_to_target) < CLOSE
    assert (
        np.linalg.norm(REST.vertices[match.target_to_source][TRUTH] - REST.vertices, axis=1).mean()
        < CLOSE
    )
    assert np.linalg.norm(match.source_on_target().vertices - BOWED, axis=1).mean() < CLOSE
    assert match.confidence.mean() > 0.8 and not match.report.problems and not match.report.mirrored


def test_values_transfer_by_their_kind(morph):
    match, labels = morph.match, np.arange(N)
    np.testing.assert_array_equal(match.pull(labels), match.source_to_target)
    np.testing.assert_array_equal(match.push(labels), match.target_to_source)
    np.testing.assert_allclose(match.pull(np.ones((N, 2, 2))), 1)
    with pytest.raises(jm.InputError, match="one row for each"):
        match.pull(labels[1:])


def test_the_morph_starts_exactly_ends_on_the_target_and_keeps_lengths(morph):
    first, middle, last = morph.vertices
    np.testing.assert_array_equal(first, REST.vertices)
    assert np.linalg.norm(last - BOWED, axis=1).mean() < 0.02
    rest = edge_lengths(first, REST.faces)
    ours, straight = (
        np.abs(edge_lengths(frame, REST.faces) / rest - 1).mean()
        for frame in (middle, (first + last) / 2)
    )
    assert ours < 0.75 * straight


def test_units_offset_and_orientation_change_nothing(morph):
    source = replace(REST, vertices=1e-3 * REST.vertices - 50)
    target = replace(POSED, vertices=1e3 * TURN.apply(POSED.vertices) + 1e6)
    moved = jm.interpolate_shapes(source, target, frames=3)
    assert np.mean(moved.match.source_to_target == morph.match.source_to_target) > 0.97
    last = (moved.vertices[-1] + 50) * 1e3
    np.testing.assert_allclose(last.mean(axis=0), REST.vertices.mean(axis=0), atol=0.1)
    lengths = [edge_lengths(frame, REST.faces) for frame in (last, morph.vertices[-1])]
    np.testing.assert_allclose(*lengths, atol=2e-3)


def test_a_shape_matches_itself_and_stays_still():
    same = jm.interpolate_shapes(REST, REST, frames=3)
    assert np.mean(same.match.source_to_target == np.arange(N)) > 0.98
    np.testing.assert_allclose(same.vertices[1], REST.vertices, atol=0.01)
    assert not same.report.problems


@pytest.mark.parametrize(
    "options",
    [
        {"refine": "shells"},
        {"refine": "none"},
        {"fit": "always", "fit_steps": 2},
        {"fit": "always"},
    ],
)
def test_other_refinements(options):
    match = jm.correspond_shapes(REST, POSED, options=jm.MatchOptions(**options))
    assert map_error(match.source_to_target) < 2 * CLOSE and not match.report.problems


def test_seams_stay_closed_and_loose_parts_follow():
    # Every face has its own vertices, and a ball sits inside the head.
    ball = trimesh.creation.icosphere(1, 0.01)
    top = REST.vertices[:, 1].argmax()
    soup, eye = (
        REST.vertices[REST.faces].reshape(-1, 3),
        ball.vertices + REST.vertices[top] - [0, 0.03, 0],
    )
    faces = np.r_[np.arange(len(soup)).reshape(-1, 3), ball.faces + len(soup)]
    morph = jm.interpolate_shapes((np.r_[soup, eye], faces), POSED, frames=3)
    assert map_error(morph.match.source_to_target[: len(soup)], REST.faces.ravel()) < CLOSE
    welded = np.empty((N, 3))
    welded[REST.faces.ravel()] = morph.vertices[-1, : len(soup)]
    np.testing.assert_allclose(
        welded[REST.faces.ravel()], morph.vertices[-1, : len(soup)], atol=1e-9
    )
    moved = morph.vertices[-1, len(soup) :]
    assert np.linalg.norm(moved.mean(axis=0) - welded[top]) == pytest.approx(0.03, abs=0.005)
    np.testing.assert_allclose(
        edge_lengths(moved, ball.faces), edge_lengths(eye, ball.faces), rtol=0.02
    )


def _holes(vertices, faces):
    return vertices, faces[KDTree(vertices[::400]).query(vertices[faces].mean(axis=1))[0] > 0.012]


def _shirt(vertices, faces):
    heights = vertices[faces].mean(axis=1)[:, 1]
    outer = vertices + 0.004 * igl.per_vertex_normals(vertices, faces)
    return np.r_[vertices, outer], np.r_[faces, faces[(heights > 0.05) & (heights < 0.3)] + N]


@pytest.mark.parametrize(
    "spoil",
    [
        _holes,
        _shirt,
        lambda v, f: decimate(v, f, 500)[:2],
        lambda v, f: igl.upsample(v, f, 1),
        lambda v, f: (np.r_[v, v], np.r_[f, f[:, ::-1] + N]),
    ],
    ids=["holes", "shirt", "few polygons", "many polygons", "two-sided"],
)
def test_awkward_assets_match(spoil):
    vertices, faces = spoil(REST.vertices, REST.faces)
    match = jm.correspond_shapes((vertices, faces), POSED)
    assert map_error(match.source_to_target, KDTree(REST.vertices).query(vertices)[1]) < 2.5 * CLOSE


@pytest.mark.filterwarnings("ignore::jaxmorph.ShapeWarning")
@pytest.mark.parametrize(
    "name",
    [
        n
        for n in json.loads((INPUTS / "expected.json").read_text())["files"]
        if n.startswith("geo_") and n != "geo_unreferenced.off"
    ],
)
def test_defective_geometry_never_gives_nan(name):
    options = jm.MatchOptions(fit="never", refine="none")
    morph = jm.interpolate_shapes(
        INPUTS / name, INPUTS / "obj_plain.obj", frames=2, options=options
    )
    assert np.isfinite(morph.vertices).all() and np.isfinite(morph.match.barycentric).all()
    model = jm.load_model()
    x, y = (jm.prepare(INPUTS / file, model, size=512) for file in (name, "obj_plain.obj"))
    assert np.isfinite(jm.interpolate(model, x, y, 0.5)).all()


def test_landmarks_decide_left_and_right():
    ends = [
        REST.vertices[:, 0].argmax(),
        REST.vertices[:, 0].argmin(),
        REST.vertices[:, 1].argmax(),
    ]
    crossed = np.c_[ends, TRUTH[ends][[1, 0, 2]]]
    match = jm.correspond_shapes(
        REST, POSED, landmarks=crossed, options=jm.MatchOptions(fit="never")
    )
    np.testing.assert_array_equal(match.source_to_target[ends], crossed[:, 1])
    assert match.report.mirrored
    assert np.corrcoef(REST.vertices[:, 0], POSED.vertices[match.source_to_target, 0])[0, 1] < -0.9


def test_landmarks_undo_a_flip():
    # A mirror image matches with left and right exchanged, unless landmarks say otherwise.
    mirror = jm.Shape(POSED.vertices * [-1, 1, 1], POSED.faces[:, ::-1])
    ends = [REST.vertices[:, 0].argmax(), REST.vertices[:, 0].argmin()]
    match = jm.correspond_shapes(REST, mirror, landmarks=np.c_[ends, TRUTH[ends]])
    assert map_error(match.source_to_target) < CLOSE


def test_a_shape_that_faces_backwards_is_turned_to_agree():
    half_turn = Rotation.from_euler("y", 170, degrees=True)
    poses = [half_turn.apply(REST.vertices), REST.vertices, BOWED]
    turns = agreeing_turns(lambda index: PreparedShape(jm.Shape(poses[index], REST.faces)), 3)
    np.testing.assert_array_equal(turns[1:], [np.eye(3)] * 2)
    assert (Rotation.from_matrix(turns[0]) * half_turn).magnitude() < 0.1


def test_untrained_weights_are_not_a_success():
    sizes = {"width": 8, "blocks": 2, "vertices": 128}
    shapes = jax.eval_shape(lambda: jm.init_model(jm.MatchArchitecture("edge", **sizes)))
    model = jax.tree.map(lambda leaf: np.full(leaf.shape, 0.1, np.float32), shapes)
    assert jm.correspond_shapes(REST, POSED, weights=model).report.problems


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"source": REST.vertices, "weights": "neuromorph"}, "needs a mesh"),
        ({"target": (np.outer(np.arange(3.0), [1, 1, 1]), np.array([[0, 1, 2]]))}, "no area"),
        ({"landmarks": [[0, N]]}, "out of range"),
        ({"landmarks": [[0.5, 1]]}, "whole numbers"),
        ({"frames": 1}, "frames must be"),
        ({"weights": "dispvox.safetensors"}, "no such"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(jm.InputError, match=message):
        jm.interpolate_shapes(**{"source": REST, "target": POSED} | arguments)
