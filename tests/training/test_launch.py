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
