"""train/launch.sh, with stand-ins for the cluster's tools that run the command here."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

TOOLS = {
    "srun": 'shift; exec "$@"',
    "gcloud": 'cd /; exec bash -c "${@: -1}"',
    "ssh": 'shift 2; cd /; exec bash -c "$*"',
    "jaxmorph": 'echo "$JAXMORPH_CLUSTER|$JAX_COORDINATOR_ADDRESS|$JAX_NUM_PROCESSES|'
    '$JAX_PROCESS_ID|$(basename "$PWD")|$#|$2"; exit 3',
}


@pytest.mark.skipif(shutil.which("bash") is None, reason="needs bash")
@pytest.mark.parametrize(
    ("cluster", "settings"),
    [("slurm", ["auto|||"]), ("tpu", ["auto|||"]), ("ssh", ["|a:9876|2|0", "|a:9876|2|1"])],
)
def test_each_host_gets_the_same_command(tmp_path, cluster, settings):
    folder = tmp_path / "my work"
    folder.mkdir()
    for name, body in TOOLS.items():
        (tmp_path / name).write_text(f"#!/usr/bin/env bash\n{body}\n")
        (tmp_path / name).chmod(0o755)
    environment = {"HOSTS": "me@a b", "TPU_NAME": "pod", "TPU_ZONE": "zone"}
    environment["PATH"] = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    data = "Ann's $shapes; v2"
    command = ["bash", Path(__file__).parents[2] / "train/launch.sh", cluster, data, "-o", "run"]
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert sorted(result.stdout.splitlines()) == [f"{s}|my work|4|{data}" for s in settings]
    assert result.returncode == 3


@pytest.mark.skipif(shutil.which("flock") is None, reason="needs flock")
def test_a_command_that_is_run_again_starts_no_second_trainer(tmp_path):
    tools = {
        "gcloud": 'bash -c "${@: -1}" & until [ -e started ]; do sleep 0.05; done; '
        'bash -c "${@: -1}"; touch done; wait',
        "jaxmorph": "echo training; [ -e started ] && exit; touch started; "
        "until [ -e done ]; do sleep 0.05; done",
    }
    for name, body in tools.items():
        (tmp_path / name).write_text(f"#!/usr/bin/env bash\n{body}\n")
        (tmp_path / name).chmod(0o755)
    environment = {"TPU_NAME": "pod", "TPU_ZONE": "zone", "TMPDIR": str(tmp_path)}
    environment["PATH"] = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    command = ["bash", Path(__file__).parents[2] / "train/launch.sh", "tpu", "shapes", "-o", "run"]
    result = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=60
    )
    assert result.stdout == "training\n" and "still training" in result.stderr
