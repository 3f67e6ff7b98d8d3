"""Devices and hosts: joining a cluster, laying out a batch, and acting once for all."""

import math
import os
from collections.abc import Callable, Sequence

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

from jaxmorph import progress
from jaxmorph.errors import InputError

DeviceMesh = Mesh | AbstractMesh


def join_cluster() -> None:
    """Start `jax.distributed` if the environment asks for it. Call before any use of a device."""
    if jax.distributed.is_initialized():
        return
    if {"JAXMORPH_CLUSTER", "JAX_COORDINATOR_ADDRESS"} & os.environ.keys():
        # That service takes SIGTERM for itself, and the trainer has its own way to stop.
        jax.config.update("jax_enable_preemption_service", False)
    if os.environ.get("JAXMORPH_CLUSTER") == "auto":
        jax.distributed.initialize()
    elif "JAX_COORDINATOR_ADDRESS" in os.environ:
        try:
            count, index = int(os.environ["JAX_NUM_PROCESSES"]), int(os.environ["JAX_PROCESS_ID"])
        except (KeyError, ValueError) as error:
            raise InputError(
                "with JAX_COORDINATOR_ADDRESS, set JAX_NUM_PROCESSES and JAX_PROCESS_ID to whole "
                "numbers, or set JAXMORPH_CLUSTER=auto"
            ) from error
        jax.distributed.initialize(
            num_processes=count, process_id=index, cluster_detection_method="deactivate"
        )


def device_mesh_for(batches: Sequence[int]) -> Mesh:
    """All devices, with as many along "batch" as divide every batch. Spare rows repeat the work."""
    devices = sorted(jax.devices(), key=lambda device: (device.process_index, device.id))
    width = math.gcd(len(devices), *batches)
    return Mesh(np.reshape(np.array(devices), (-1, width)), ("spare", "batch"))


def replicated(device_mesh: DeviceMesh) -> NamedSharding:
    return NamedSharding(device_mesh, PartitionSpec())


def by_pair(device_mesh: DeviceMesh) -> NamedSharding:
    return NamedSharding(device_mesh, PartitionSpec("batch"))


def replicate(tree: PyTree, device_mesh: Mesh) -> PyTree:
    """Put host arrays, which every process holds alike, on every device."""
    sharding = replicated(device_mesh)
    return jax.tree.map(
        lambda x: jax.make_array_from_process_local_data(sharding, np.asarray(x), np.shape(x)), tree
    )


def largest_over_processes(*values: int) -> list[int]:
    if jax.process_count() == 1:
        return list(values)
    return multihost_utils.process_allgather(np.array(values, np.int32)).max(axis=0).tolist()


def on_first_process(action: Callable[[], object]) -> None:
    """Act on process 0 while the others wait. If it fails there it fails everywhere."""
    failed = False
    try:
        if jax.process_index() == 0:
            action()
    except Exception:
        failed = True
        raise
    finally:
        (failed_somewhere,) = largest_over_processes(failed)
    if failed_somewhere:
        raise InputError("process 0 stopped the run; its message gives the cause")


def say(message: str) -> None:
    if (console := progress.console()) is not None:
        console.print(message)
