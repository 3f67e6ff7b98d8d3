import json
from types import SimpleNamespace

import benchmark_folders as folders
import numpy as np
import pytest
import trimesh
from bodies import POSED, REST, TRUTH, map_error
from PIL import Image
from scipy.spatial.transform import Rotation

import jaxmorph as jm
from jaxmorph.datasets.benchmarks import Labelled, Pair
from jaxmorph.errors import InputError
from jaxmorph.evaluation import interpolation, matching
from jaxmorph.evaluation.metrics import geodesic_error
from jaxmorph.evaluation.pairs import benchmark_pairs
from jaxmorph.evaluation.run import evaluate
from jaxmorph.matching.options import MatchOptions
from jaxmorph.models.config import MatchArchitecture
from jaxmorph.models.model import MatchModel
from jaxmorph.report.report import Report


def write_maps(folder, pairs, make=folders.true_map):
    folder.mkdir(exist_ok=True)
    for pair in pairs:
        np.savetxt(folder / f"{pair.name}.txt", make(pair), "%d")
    return folder


def twisted(points, amount):
    return Rotation.from_rotvec(amount * points[:, 2:] * (0, 0, 1)).apply(points)


@pytest.fixture
def sequence(tmp_path):
    frames = [twisted(folders.POINTS, 0.1 * k) for k in range(6)]
    np.savez(tmp_path / "twist.npz", vertices=frames, faces=folders.FACES)
    return tmp_path / "twist.npz"


def test_one_wrong_map_is_the_worst_pair_and_is_recorded(tmp_path):
    data = folders.shrec20(tmp_path)
    pairs = benchmark_pairs("shrec20", data)
    maps = write_maps(tmp_path / "maps", pairs)
    write_maps(maps, pairs[1:2], lambda pair: np.zeros(42))
    wrong = 100 * geodesic_error(pairs[1].target.shape, 0, pairs[1].truth()[1]).mean()

    result = evaluate("shrec20", data, maps=maps, seed=3, output=tmp_path / "out")
    record = json.loads((tmp_path / "out" / "shrec20.json").read_text())
    errors = {group: row["error"] for group, row in record["summary"].items()}
    assert errors == pytest.approx({"all": wrong / 3, "test-set0": wrong / 2, "test-set1": 0})
    assert wrong > 0 and record["summary"]["all"]["worst_pair"] == "pig__cow"
    assert record["settings"]["seed"] == 3 and len(record["pairs"]) == 3
    assert record["curves"][0]["shares"]["test-set1"][0] == 1
    assert f"{wrong / 3:.3f}" in str(result)
    assert np.ptp(Image.open(tmp_path / "out" / "shrec20.png")) > 0


def test_the_model_gets_each_pair_the_right_way_round(tmp_path, monkeypatch):
    options = []

    def nearest(source, target, model, landmarks, chosen):
        options.append(chosen)
        gaps = np.linalg.norm(source.shape.vertices[:, None] - target.shape.vertices, axis=2)
        sure, report = np.ones(len(gaps)), Report(0, 0, 1, 0, False)
        found = {"source_to_target": gaps.argmin(axis=1), "matched": sure > 0, "confidence": sure}
        return SimpleNamespace(
            match=SimpleNamespace(**found, report=report), reversed=lambda _: None
        )

    monkeypatch.setattr("jaxmorph.evaluation.matching.solve", nearest)
    data, model = folders.smal(tmp_path), MatchModel({}, MatchArchitecture())
    summary = evaluate("smal", data, weights=model, split="train").summary
    assert options == [MatchOptions()] * 9 and summary["all"]["error"] == 0
    assert summary["without self-pairs"]["pairs"] == 6
    assert evaluate("smal", data, weights=model, move_target=True).summary["all"]["error"] > 10


def test_a_pair_and_its_reverse_share_one_fit(monkeypatch):
    rows, options, fits = np.arange(len(TRUTH)), MatchOptions(), []
    rest, posed = Labelled("rest", REST, rows, rows), Labelled("posed", POSED, TRUTH, rows)
    (alone,) = matching.match_pairs([Pair(posed, rest)], None, options, None)
    solve = matching.solve
    monkeypatch.setattr(matching, "solve", lambda *given: fits.append(0) or solve(*given))
    there, back = matching.match_pairs([Pair(rest, posed), Pair(posed, rest)], None, options, None)
    assert len(fits) == 1 and map_error(there["map"]) < 0.01
    assert np.mean(back["map"] == alone["map"]) > 0.99
    np.testing.assert_allclose(back["confidence"], alone["confidence"], atol=0.02)


def test_a_seed_fixes_the_pairs_and_the_numbering(sequence):
    first, again, other = (
        benchmark_pairs("sequence", sequence, pairs=4, seed=k) for k in (0, 0, 1)
    )
    assert [p.name for p in first] == [p.name for p in again] != [p.name for p in other]
    np.testing.assert_array_equal(first[0].truth(), again[0].truth())
    assert np.not_equal(*first[0].truth()).mean() > 0.8


def test_the_true_motion_beats_the_straight_line(sequence):
    pair = benchmark_pairs("sequence-interpolation", sequence)[0]
    start = pair.source.shape.vertices
    frames = np.array([twisted(start, t) for t in np.linspace(0, 0.4, interpolation.FRAMES)])
    scores = interpolation.score_morph(pair, frames, pair.target.shape.vertices)
    summary = interpolation.summarise_morphs([pair], [scores]).summary["all"]
    assert summary["jaxmorph"]["to_truth"] == pytest.approx(0, abs=1e-9)
    assert summary["straight line"]["to_truth"] > 0.1
    assert summary["last frame"] == pytest.approx({"distance": 0, "chamfer": 0}, abs=1e-9)
    assert summary["first frame"]["distance"] > 1


@pytest.mark.parametrize(
    ("lines", "message"),
    [(None, "no such file"), (np.zeros(41), "41 lines"), (np.arange(1, 43), "0 to 41")],
)
def test_a_bad_map_is_named(tmp_path, lines, message):
    data = folders.smal(tmp_path)
    maps = write_maps(tmp_path / "maps", benchmark_pairs("smal", data))
    (maps / "fox__dog.1.txt").unlink()
    if lines is not None:
        np.savetxt(maps / "fox__dog.1.txt", lines)
    with pytest.raises(InputError, match=f"fox__dog.1.txt.*{message}"):
        evaluate("smal", data, maps=maps)


@pytest.mark.parametrize(
    ("benchmark", "settings", "message"),
    [
        ("fuast", {}, "one of faust"),
        ("faust", {"split": "val"}, "one of test, train"),
        ("faust", {"pairs": 0}, "pairs must be"),
        ("faust", {"maps": "a", "weights": "b"}, "weights: not used"),
        ("faust-interpolation", {"maps": "a"}, "maps: not used"),
        ("registration", {"workers": 2}, "workers: not used"),
        ("shrec20", {"split": "train"}, "only a test split"),
    ],
)
def test_settings_that_cannot_apply_are_refused(tmp_path, benchmark, settings, message):
    with pytest.raises(InputError, match=message):
        evaluate(benchmark, tmp_path, **settings)


def test_a_labelled_folder_with_maps_in_memory_gives_error_and_overlap(tmp_path):
    sphere = trimesh.creation.icosphere(2)
    count = len(sphere.vertices)
    for name in "a__1", "b":
        jm.save_shape(tmp_path / "shapes" / f"{name}.ply", sphere)
    truth = np.where(np.arange(count) < 100, np.arange(count), -1)
    (tmp_path / "pairs").mkdir()
    np.savetxt(tmp_path / "pairs" / "a__1__b.txt", np.c_[np.arange(count), truth], "%d")
    claimed = np.where(np.arange(count) < 125, np.arange(count), -1)
    claimed[0] = 3
    summary = jm.evaluate("folder", tmp_path, maps={"a__1__b": claimed}).summary["all"]
    assert summary["error"] == pytest.approx(jm.geodesic_error(sphere, [3], [0])[0])
    assert summary["distance"] == pytest.approx(
        np.linalg.norm(np.subtract(*sphere.vertices[[0, 3]])) / 100
    )
    assert summary["overlap"] == 0.8
    with pytest.raises(jm.InputError, match="a__1__b"):
        jm.evaluate("folder", tmp_path, maps={})
    (tmp_path / "pairs" / "a__1__b.txt").unlink()
    with pytest.raises(jm.InputError, match="has no labels"):
        jm.evaluate("folder", tmp_path)
    for name in "a__1", "b":
        np.savetxt(tmp_path / f"{name}.vts", np.arange(1, 50), "%d")
    maps = dict.fromkeys(["a__1__b", "b__a__1"], np.arange(count))
    assert jm.evaluate("folder", tmp_path, maps=maps).summary["all"]["pairs"] == 2
