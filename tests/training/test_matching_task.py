import json

import chex
import jax
import numpy as np
import pytest
from bodies import BOWED, POSED, REST, map_error
from scipy.spatial import KDTree

import jaxmorph as jm
from jaxmorph.cli import main
from jaxmorph.training import matching
from jaxmorph.training.matching import build_task


@pytest.fixture
def shapes(tmp_path):
    for name, shape in {"a/0": REST, "a/1": POSED, "b/0": REST, "b/1": POSED}.items():
        jm.save_shape(tmp_path / "shapes" / f"{name}.ply", shape)
    return tmp_path / "shapes"


def test_pairs_are_different_shapes_of_one_folder(shapes):
    examples = build_task(shapes, jm.MatchRecipe(pair_within_folders=True)).phases[0].examples
    drawn = examples.draw(np.random.default_rng(0), 400)
    assert set(drawn.ravel()) == set(range(examples.size))
    assert {tuple(pair) for pair in drawn // 4} == {(0, 1), (1, 0), (2, 3), (3, 2)}


def test_the_default_starts_from_the_bundled_weights(shapes):
    model = build_task(shapes, jm.MatchRecipe()).init(jax.random.key(0))
    chex.assert_trees_all_equal(model, jm.load_model())


def test_a_cloud_in_the_folder_is_named_before_training(shapes):
    jm.save_shape(shapes / "scan.ply", jm.Shape(REST.vertices))
    with pytest.raises(jm.InputError, match="scan.ply"):
        build_task(shapes, jm.MatchRecipe())


def test_the_papers_model_learns_from_the_command_line(shapes, tmp_path):
    model = {"encoder": "edge", "width": 16, "blocks": 1, "vertices": 128}
    recipe = {
        "model": model,
        "redraws": 1,
        "geodesic_share": 0,
        "time_steps": [1],
        "time_shares": [1],
    }
    config = {"data": str(shapes), "learning_rate": 0.01, "batch": 1, "neuromorph": recipe}
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    run = tmp_path / "run"
    assert main(["train", str(tmp_path / "config.yaml"), "-o", str(run), "--steps", "150"]) == 0
    losses = [json.loads(line)["loss"] for line in (run / "metrics.jsonl").read_text().splitlines()]
    assert np.mean(losses[-20:]) < np.mean(losses[:5]) / 2
    assert jm.load_model(run).config.encoder == "edge"


def test_phases_go_from_coarse_to_fine(shapes, monkeypatch):
    monkeypatch.setattr(matching, "agreeing_turns", lambda _, count: [np.eye(3)] * count)
    schedule = {"time_steps": (1, 1), "time_shares": (1, 1), "vertex_shares": (0.5, 1)}
    recipe = jm.MatchRecipe(jm.MatchArchitecture("edge", vertices=256), **schedule)
    sizes = [phase.examples.load(0).mask.sum() for phase in build_task(shapes, recipe).phases]
    assert sizes == [128, 128, 256]


def test_labels_teach_the_true_map(tmp_path):
    np.savez(tmp_path / "poses.npz", vertices=[REST.vertices, BOWED], faces=REST.faces)
    sizes = jm.MatchArchitecture("edge", width=16, blocks=1, vertices=128, sharpness=30)
    recipe = jm.MatchRecipe(sizes, redraws=2, turn_degrees=0, interpolator_share=0, labels=True)
    config = jm.TrainConfig(
        tmp_path / "poses.npz", steps=200, batch=1, learning_rate=0.02, neuromorph=recipe
    )
    model = jm.train(config, tmp_path / "run")
    x, y = (jm.prepare(shape, model, vertices=128) for shape in (REST, POSED))
    found = np.asarray(y.origin[jm.correspond(model, x, y).source_to_target])
    nearest = KDTree(POSED.vertices).query(REST.vertices[x.origin])[1]
    assert map_error(found, x.origin) < 0.6 * map_error(nearest, x.origin)
