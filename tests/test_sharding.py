import os
import socket
import subprocess
import sys

import numpy as np

from jaxmorph.sharding import job_pool, run_jobs

SCRIPT = """
import sys, threading
import jax, numpy as np
from jaxmorph.errors import InputError
from jaxmorph.sharding import job_pool, run_jobs

address, host = sys.argv[1], int(sys.argv[2])
jax.distributed.initialize(
    address, 2, host, coordinator_bind_address=address, cluster_detection_method="deactivate"
)
both_threads = threading.Barrier(2, timeout=60)

def work(k):
    both_threads.wait()
    (device,) = jax.jit(lambda x: x + 1)(np.ones(1)).devices()
    return {"value": np.full(k, 1 / 3), "device": np.array(device.id)}

with job_pool(None) as pool:
    results = run_jobs(work, range(8), pool, "")
    assert [r["value"].tolist() for r in results] == [[1 / 3] * k for k in range(8)]
    assert {int(r["device"]) for r in results} == {device.id for device in jax.devices()}
    assert run_jobs(lambda k: {"k": np.array(k)}, [7], pool, "") == [{"k": 7}]
    try:
        run_jobs(lambda k: {"k": np.array(1 / k)}, [1, 0], pool, "")
    except (InputError, ZeroDivisionError) as error:
        print(type(error).__name__)
"""


def test_two_hosts_of_two_devices_share_the_jobs_and_their_failures():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    env = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2", "XLA_FLAGS": ""}
    command = [sys.executable, "-c", SCRIPT, address]
    hosts = [
        subprocess.Popen([*command, k], env=env, stdout=subprocess.PIPE, text=True) for k in "01"
    ]
    try:
        printed = [host.communicate(timeout=180)[0].split()[-1:] for host in hosts]
    finally:
        for host in hosts:
            host.kill()
    assert printed == [["InputError"], ["ZeroDivisionError"]]


def test_workers_have_one_thread_and_leave_the_environment_alone():
    before = dict(os.environ)
    with job_pool(2) as pool:
        assert pool.submit(os.getenv, "OPENBLAS_NUM_THREADS").result() == "1"
        results = run_jobs(dict, [{"k": np.array(k)} for k in range(5)], pool, "")
    assert [result["k"] for result in results] == list(range(5))
    assert dict(os.environ) == before
