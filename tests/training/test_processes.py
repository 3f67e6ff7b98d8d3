"""Several devices, several hosts, and being killed."""

import os
import signal
import socket

import numpy as np
import pytest
from training import toy, toy_process


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_twenty_kills_change_nothing(tmp_path):
    result, _ = toy_process.finish(toy_process.start("kills", tmp_path))
    assert result["codes"] == [0, *[-signal.SIGKILL] * 20, 0]
    assert result["half_written"] >= 3
    killed, unbroken = tmp_path / "killed", tmp_path / "unbroken"
    assert not any(killed.glob(".jaxmorph-*"))
    weights = "weights.safetensors"
    assert (killed / weights).read_bytes() == (unbroken / weights).read_bytes()
    for name in "step", "loss", "learning_rate":
        assert toy.log(killed, name) == toy.log(unbroken, name)


@pytest.fixture(scope="module")
def eight(tmp_path_factory):
    folder = tmp_path_factory.mktemp("eight")
    toy.train(folder / "from one", minutes=1e-9)
    return folder, toy_process.finish(toy_process.start("eight_devices", folder, devices=8))[0]


@pytest.mark.parametrize("way", ["pmap", "shard_map", "in turn"])
def test_step_with_an_axis_name_agrees_with_one_device(eight, way):
    np.testing.assert_allclose(eight[1][way], eight[1]["single"], atol=1e-6)


def test_eight_devices_agree_with_one_and_resume_there(eight, tmp_path):
    folder, result = eight
    expected = toy.train(tmp_path, batch=16)
    np.testing.assert_allclose(result["whole run"], expected, atol=1e-5)
    assert not np.allclose(result["first piece"], expected, atol=1e-2)
    np.testing.assert_allclose(toy.train(folder / "from eight"), expected, atol=1e-5)


def test_a_run_from_one_device_keeps_its_batch_on_eight(eight, tmp_path):
    np.testing.assert_allclose(eight[1]["resumed"], toy.train(tmp_path), atol=1e-5)


def test_a_batch_that_does_not_divide_is_refused(eight):
    assert "12 pairs does not divide over 8 devices" in eight[1]["refusal"]
    assert not (eight[0] / "odd").exists()


def test_the_papers_model_takes_the_same_step_on_eight_devices(tmp_path):
    steps = toy_process.finish(toy_process.start("real_model", tmp_path, devices=8))[0]
    size = np.abs(steps["single"]).max()
    for way in "pmap", "shard_map":
        np.testing.assert_allclose(steps[way], steps["single"], atol=2e-3 * size)
    assert size > 1e-4


def cluster_of(count):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    cluster = dict.fromkeys(["JAX_COORDINATOR_ADDRESS", "JAX_COORDINATOR_BIND_ADDRESS"], address)
    return cluster | {"JAX_NUM_PROCESSES": str(count)}


def test_sigterm_before_the_first_step_ends_a_host(tmp_path):
    host = toy_process.start("early_sigterm", tmp_path, JAX_PROCESS_ID="0", **cluster_of(1))
    host.communicate(timeout=120)
    assert host.returncode == -signal.SIGTERM


def test_two_hosts_train_save_and_resume(tmp_path):
    cluster = cluster_of(2)
    hosts = [
        toy_process.start("two_hosts", tmp_path, JAX_PROCESS_ID=str(index), **cluster)
        for index in range(2)
    ]
    try:
        results, messages = zip(*map(toy_process.finish, hosts), strict=True)
    finally:
        for host in hosts:
            host.kill()
    expected = toy.train(tmp_path / "alone", batch=4, steps=40)
    first_pairs = toy.draw(np.random.default_rng([0, 0]), 4)
    for result, share in zip(results, np.split(first_pairs, 2), strict=True):
        assert result["loaded"] == np.unique(share).tolist()
        # Only host 1 was signalled, and both stop at the same step.
        assert (result["exit"], result["saved"]) == (128 + signal.SIGTERM, [16])
        np.testing.assert_allclose(result["weights"], expected, atol=1e-5)
    assert toy.log(tmp_path / "hosts", "step") == list(range(1, 41))
    assert "Resuming from step 16" in messages[0]
    assert "Resuming" not in messages[1] and "Compiling" not in messages[1]
