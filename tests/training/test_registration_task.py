from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest

from jaxmorph.datasets.sequences import thin_plate
from jaxmorph.errors import InputError
from jaxmorph.models.dispvox.augment import training_pair
from jaxmorph.models.dispvox.config import (
    Augmentation,
    RegistrationArchitecture,
    RegistrationRecipe,
)
from jaxmorph.models.dispvox.losses import registration_loss
from jaxmorph.models.store import load_model
from jaxmorph.training.registration import build_task

TINY = RegistrationArchitecture(8, (8,), (8,), refinements=1)
RECIPE = RegistrationRecipe(TINY, points=256)


@pytest.fixture(scope="module")
def sequence(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "plate.npz"
    shapes = thin_plate(20, side=12).shapes
    np.savez(path, vertices=[1e6 + 50 * shape.vertices for shape in shapes], faces=shapes[0].faces)
    return path


def test_held_out_frames_are_never_examples(sequence):
    examples = build_task(sequence, replace(RECIPE, hold_out=True)).phases[0].examples
    frames = [int(examples.describe(index).split()[-1]) for index in range(examples.size)]
    assert frames == [0, 1, 2, 3, 4, 9, 10, 11, 12, 17, 18, 19]


def test_pairs_stay_within_their_group(sequence, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.npz").write_bytes(sequence.read_bytes())
    pairs = build_task(tmp_path, RECIPE).phases[0].examples.draw(np.random.default_rng(0), 500)
    np.testing.assert_array_equal(pairs[:, 0] // 20, pairs[:, 1] // 20)
    assert len(np.unique(pairs[:, 1])) == 40


def test_augmentation_moves_the_truth_with_the_clouds(sequence):
    examples = build_task(sequence, RECIPE).phases[0].examples
    # With a shape's own vertices as its anchors, the truth must coincide with the clouds.
    shapes = [examples.load(index) for index in (0, 10)]
    shapes = [shape._replace(samples=shape.vertices, anchors=shape.vertices) for shape in shapes]
    settings = Augmentation(spoiled=1, misalign=0.5, any_turn=1)
    template, reference, truth = jax.jit(training_pair, static_argnums=3)(
        jax.random.key(0), *shapes, settings
    )
    np.testing.assert_allclose(template.points[:256], truth.anchors.points, atol=1e-6)
    np.testing.assert_allclose(reference.points[:256], truth.partners, atol=1e-6)
    assert not template.mask[:256].all() and template.mask[256:].any()


@pytest.mark.parametrize("index", [0, 1])
def test_each_stage_teaches_its_own_network_alone(sequence, index):
    task = build_task(sequence, RECIPE)
    phase, model = task.phases[index], task.init(jax.random.key(0))
    source, target = phase.examples.load(0), phase.examples.load(10)
    assert jax.eval_shape(phase.loss, model, source, target, jax.random.key(1))[0].shape == ()
    pair = source.anchors, target.samples, target.anchors
    loss_of = partial(registration_loss, stage=phase.trains)
    descend = jax.jit(jax.value_and_grad(loss_of, has_aux=True))
    losses = []
    for _ in range(15):
        (loss, _), gradient = descend(model, *pair)
        model = jax.tree.map(lambda p, g: np.asarray(p) - 0.005 * np.sign(g), model, gradient)
        losses.append(loss)
    assert losses[-1] < 0.8 * losses[0]
    frozen = gradient.params[task.phases[1 - index].trains]
    assert not any(np.any(leaf) for leaf in jax.tree.leaves(frozen))


def test_fine_tuning_starts_from_the_named_weights(sequence):
    model = build_task(sequence, RegistrationRecipe(start_from="dispvox")).init(jax.random.key(0))
    jax.tree.map(np.testing.assert_array_equal, model.params, load_model("dispvox").params)
    with pytest.raises(InputError, match="set displacement_widths"):
        build_task(sequence, replace(RECIPE, start_from="dispvox"))
