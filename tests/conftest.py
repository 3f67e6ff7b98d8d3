import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

# Set before JAX loads. Workers and subprocesses then share prepared shapes and compiled programs.
if "JAXMORPH_TEST_CACHE" not in os.environ:
    _SCRATCH = tempfile.TemporaryDirectory(prefix="jaxmorph-tests-")
    os.environ["JAXMORPH_TEST_CACHE"] = _SCRATCH.name
os.environ["JAXMORPH_CACHE"] = os.environ["JAXMORPH_TEST_CACHE"]
os.environ["JAX_COMPILATION_CACHE_DIR"] = os.path.join(os.environ["JAXMORPH_CACHE"], "compiled")
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def check_gltf():
    probe = ["node", "-e", "require.resolve('gltf-validator'); require.resolve('three')"]
    if not shutil.which("node") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("needs node, with the npm packages gltf-validator and three on NODE_PATH")
    script = Path(__file__).with_name("check_glb.cjs")
    return lambda *args: json.loads(subprocess.check_output(["node", script, *map(str, args)]))
