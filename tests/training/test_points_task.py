"""Training the point encoder on registered meshes."""

import json
from dataclasses import replace

import igl
import jax
import numpy as np
import pytest
from bodies import BOWED, POSED, REST, TRUTH

import jaxmorph as jm
from jaxmorph.models.points.damage import scanned
from jaxmorph.training.config import settled
from jaxmorph.training.points import build_task

TINY = jm.MatchArchitecture("points", width=16, point_blocks=1, points=64)


@pytest.fixture(scope="module")
def registered(tmp_path_factory):
    folder = tmp_path_factory.mktemp("registered")
    for name, vertices in ("rest", REST.vertices), ("bowed", BOWED):
        jm.save_shape(folder / f"{name}.ply", (vertices, REST.faces))
    return folder


@pytest.fixture
def labelled(tmp_path):
    for name, shape, rows in ("a", REST, np.arange(len(TRUTH))), ("b", POSED, TRUTH):
        jm.save_shape(tmp_path / f"{name}.ply", shape)
        np.savetxt(tmp_path / f"{name}.vts", rows[::2] + 1, "%d")
    return tmp_path


def test_the_method_suits_the_folder_but_a_resumed_run_keeps_its_own(registered, labelled):
    def encoder(config, earlier=None):
        return settled(config, earlier).neuromorph.model.encoder

    assert encoder(jm.TrainConfig(registered)) == encoder(jm.TrainConfig(labelled)) == "points"
    assert encoder(jm.TrainConfig(registered, "neuromorph")) == "spectral"
    earlier = {"method": "neuromorph", "neuromorph": {"model": {"encoder": "spectral"}}}
    assert encoder(jm.TrainConfig(registered), earlier) == "spectral"
    (labelled / "b.vts").unlink()
    assert encoder(jm.TrainConfig(labelled)) == "spectral"
    with pytest.raises(jm.InputError, match="b.ply: has no .vts"):
        build_task(labelled, jm.MatchRecipe(TINY))


def test_labels_agree_between_differently_numbered_meshes(labelled):
    load = build_task(labelled, jm.MatchRecipe(TINY)).phases[0].examples.load
    np.testing.assert_array_equal(load(1).labels[TRUTH][::2], load(0).labels[::2])


def test_scans_lie_on_the_shape_with_its_labels_and_come_in_every_kind(registered):
    phase = build_task(registered, jm.MatchRecipe(TINY)).phases[0]
    mesh, table = phase.examples.load(1), phase.loss.keywords["to_anchors"]
    keys = jax.random.split(jax.random.key(0), 100)
    scans = jax.device_get(jax.jit(jax.vmap(lambda key: scanned(mesh, table, key, 64)))(keys))
    on_body = ~scans.clutter
    _, face, _ = igl.point_mesh_squared_distance(
        np.float64(scans.points[on_body]), REST.vertices, REST.faces
    )
    nearest = table[mesh.labels[REST.faces[face, 0]]]
    assert np.median(np.abs(nearest - scans.distances[on_body]).max(axis=1)) < 0.05
    covered = (scans.distances.min(axis=1) < 0.12).mean(axis=1)
    assert covered.min() < 0.3 and covered.max() > 0.95
    assert 0 < scans.clutter.any(axis=1).sum() < 20 and 5 < (~scans.outward).sum() < 45


def test_training_lowers_the_loss_and_gives_usable_weights(registered, tmp_path):
    config = jm.TrainConfig(registered, steps=250, learning_rate=0.01, batch=1)
    jm.train(replace(config, neuromorph=jm.MatchRecipe(TINY)), tmp_path)
    lines = (tmp_path / "metrics.jsonl").read_text().splitlines()
    losses = [json.loads(line)["place"] for line in lines]
    assert np.mean(losses[-30:]) < np.mean(losses[:5]) - 0.4
    assert jm.load_model(tmp_path).config == TINY


def test_a_new_family_starts_from_the_bundled_blocks_and_interpolator(registered):
    recipe = jm.MatchRecipe(jm.MatchArchitecture("points"))
    model, bundled = build_task(registered, recipe).init(jax.random.key(0)), jm.load_model("points")
    for found, known in zip(
        *(jax.tree.leaves(m.params["encoder"]["block_3"]) for m in (model, bundled)), strict=True
    ):
        np.testing.assert_array_equal(found, known)
    assert model.config.families == 1 and np.any(model.params["interpolator"]["head"]["bias"])
