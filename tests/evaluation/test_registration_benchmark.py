import json

import numpy as np
import pytest
from scipy.spatial import KDTree

from jaxmorph.datasets.sequences import Registered, thin_plate
from jaxmorph.evaluation.registration import benchmark_pairs, evaluate_registration, trials
from jaxmorph.models.dispvox.config import RegistrationArchitecture
from jaxmorph.models.store import init_model

PLATE = thin_plate(30, side=40)


def test_a_labelled_set_pairs_each_test_shape_with_the_seventh_after_it():
    group = Registered("bodies", PLATE.shapes[:1] * 100, [np.arange(3)] * 100)
    assert benchmark_pairs(group, 20, 0) == [(80 + p, 80 + (p + 7) % 20) for p in range(20)]


def test_defects_reach_only_the_named_cloud():
    clean, noisy, holed = (
        next(trials(PLATE, [(9, 21)], condition))
        for condition in ("clean", "noise on reference", "chunk on template")
    )
    assert len(noisy.reference) == 2 * len(clean.reference)
    np.testing.assert_array_equal(noisy.template, clean.template)
    np.testing.assert_array_equal(holed.reference, clean.reference)
    assert len(holed.probes) < len(clean.probes)
    assert KDTree(holed.template).query(holed.probes)[0].max() < 0.06


def test_the_results_hold_the_settings_and_true_errors(tmp_path):
    frames = np.array([shape.vertices for shape in PLATE.shapes])
    np.savez(tmp_path / "plate.npz", vertices=frames)
    output = tmp_path / "results"
    model = init_model(RegistrationArchitecture(4, (2,), (2,), refinements=0))
    evaluate_registration(
        tmp_path / "plate.npz", weights=model, output=output, pairs=2, defects=False, seed=3
    )
    results = json.loads((output / "registration.json").read_text())
    errors = {method: result["mean"] for method, result in results["errors"]["clean"].items()}
    gaps = [np.linalg.norm(frames[a] - frames[b], axis=1).mean() for a, b in results["pairs"]]
    assert errors["unregistered"] == pytest.approx(100 * np.mean(gaps))
    # An untrained model moves nothing, which leaves the polish to do the work.
    assert errors["networks"] == pytest.approx(errors["unregistered"], rel=1e-4)
    assert errors["default"] < errors["unregistered"]
    assert results["seed"] == 3 and (output / "registration.png").stat().st_size > 1000
