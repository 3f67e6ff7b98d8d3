import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from training import toy

from jaxmorph.errors import InputError

STORED = Path(__file__).with_name("stored_run")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    return folder, toy.train(folder)


@pytest.fixture
def run(finished, tmp_path):
    """A run with checkpoints at steps 6 and 12."""
    return shutil.copytree(finished[0], tmp_path / "run")


def rewrite(folder, pattern, change):
    files = [path for path in folder.glob(pattern) if path.is_file()]
    assert files
    for path in files:
        path.write_bytes(change(path.read_bytes()))


DAMAGE = {
    "all files empty": ("**/*", lambda data: b""),
    "arrays cut short": ("arrays/**/d/*", lambda data: data[: len(data) // 2]),
    "arrays zeroed": ("arrays/**/d/*", lambda data: bytes(len(data))),
    "tree unreadable": ("arrays/_METADATA", lambda data: data[:40]),
    "position altered": (
        "header/metadata",
        lambda data: data.replace(b'"step": 12', b'"step": 11'),
    ),
}


@pytest.mark.parametrize("damage", [*DAMAGE, "arrays gone"])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(run, finished, damage):
    if damage in DAMAGE:
        rewrite(run / "checkpoints" / "12", *DAMAGE[damage])
    else:
        shutil.rmtree(run / "checkpoints" / "12" / "arrays")
    with pytest.warns(UserWarning, match="checkpoint 12 is damaged.*resuming from step 6"):
        np.testing.assert_array_equal(toy.train(run), finished[1])
    assert toy.log(run, "loss") == toy.log(finished[0], "loss")
    np.testing.assert_array_equal(toy.train(run), finished[1])


@pytest.mark.parametrize("loss", ["damaged", "deleted"])
def test_without_a_sound_checkpoint_the_weights_are_kept(run, finished, loss):
    if loss == "damaged":
        rewrite(run / "checkpoints", "*/header/metadata", lambda data: b"")
    else:
        shutil.rmtree(run / "checkpoints")
    with pytest.raises(InputError, match="Train into a new folder"):
        toy.train(run, steps=20)
    assert (run / "weights.safetensors").read_bytes() == finished[1].tobytes()


def test_a_full_disk_leaves_the_last_checkpoint(tmp_path, monkeypatch):
    resource = pytest.importorskip("resource")
    ballast = np.random.default_rng(0).random(100_000, np.float32)
    small = toy.init
    monkeypatch.setattr(toy, "init", lambda key: small(key) | {"ballast": ballast})
    expected = toy.train(tmp_path / "unbroken")
    first = toy.train(tmp_path / "run", minutes=1e-9)
    # A limit on file size makes the system refuse a write part-way, as a full disk does.
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill_disk_and_draw(rng, count):
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
        return toy.draw(rng, count)

    try:
        with pytest.raises(InputError, match="cannot save step 6.*too large"):
            toy.train(tmp_path / "run", toy.task(draw=fill_disk_and_draw))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (tmp_path / "run" / "weights.safetensors").read_bytes() == first.tobytes()
    np.testing.assert_array_equal(toy.train(tmp_path / "run"), expected)


def test_another_model_is_refused(run, monkeypatch):
    monkeypatch.setattr(toy, "init", lambda key: {"matrix": np.eye(4), "offset": np.ones(3)})
    with pytest.raises(InputError, match=r"model.matrix is \(3, 3\) there and \(4, 4\) here"):
        toy.train(run)


@pytest.mark.parametrize("name", ["run.json", "checkpoints/12/header/metadata"])
def test_a_newer_format_is_refused(run, name):
    (run / name).write_text(json.dumps({"format_version": 2}))
    with pytest.raises(InputError, match="format version 2 by a newer jaxmorph"):
        toy.train(run)


def test_a_stored_run_of_version_one_resumes(tmp_path, finished):
    """It holds the first step of the toy task, with an empty file as its data."""
    (tmp_path / "data").touch()
    run = shutil.copytree(STORED, tmp_path / "run")
    weights = toy.train(run, data=tmp_path / "data", method="dispvox")
    np.testing.assert_allclose(weights, finished[1], atol=1e-6)
    assert toy.log(run, "time")[0] == toy.log(STORED, "time")[0]
