"""Memory and traffic of one training step on 8, 64 and 256 devices, from the compiled program.

    python train/pod_costs.py CONFIG|FOLDER [--data PATH] [--pairs N]

The trainer's own program is partitioned and compiled for simulated CPU devices, and never run.
"""

import argparse
import math
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import numpy as np
from jax.sharding import Mesh

from jaxmorph.training.config import as_config
from jaxmorph.training.dispatch import abstract_arguments, training_program
from jaxmorph.training.run import build_task

_COLLECTIVE = re.compile(
    r" = (.*?) (all-reduce|all-gather|all-to-all|reduce-scatter|collective-permute)(?:-start)?\("
)


def collective_bytes(program_text: str) -> Counter[str]:
    """The size of the results of each kind of collective operation."""
    sizes: Counter[str] = Counter()
    for result, kind in _COLLECTIVE.findall(program_text):
        for bits, shape in re.findall(r"[a-z]+(\d*)\[([\d,]*)\]", result):
            sizes[kind] += math.prod(map(int, re.findall(r"\d+", shape))) * int(bits or 8) // 8
    return sizes


def costs(compiled: Any, batches: Any, devices: int) -> list[float]:
    memory, traffic = compiled.memory_analysis(), collective_bytes(compiled.as_text())
    held = memory.argument_size_in_bytes + memory.temp_size_in_bytes
    held += memory.output_size_in_bytes - memory.alias_size_in_bytes
    fed = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(batches)) / devices
    reduced = traffic.pop("all-reduce", 0)
    # In a ring, each device sends all but its own share twice: to reduce it, then to gather it.
    return [held, fed, reduced, 2 * reduced * (devices - 1) / devices, traffic.total()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("config", help="what `jaxmorph train` takes")
    parser.add_argument("--data", type=Path, help="replaces the config's data")
    parser.add_argument("--pairs", type=int, help="on each device; by default as on an accelerator")
    parser.add_argument("--devices", type=int, nargs="+", default=[8, 64, 256])
    parser.add_argument("--phases", type=int, nargs="+", help="which phases, counted from 0")
    options = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", max(options.devices))
    config = as_config(options.config)
    task = build_task(replace(config, data=options.data or config.data))
    model = jax.eval_shape(task.init, jax.random.key(0))
    print("MB for each device and step\n")
    print("| Phase | Devices | Memory | From its host | All-reduced | Sent | Other collectives |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for index in options.phases or range(len(task.phases)):
        phase = task.phases[index]
        for devices in options.devices:
            device_mesh = Mesh(np.array(jax.devices()[:devices]), "batch")
            batch = (options.pairs or phase.batch) * devices
            arguments = abstract_arguments(model, phase, config.clip_norm, device_mesh, batch)
            program = training_program(phase, config.clip_norm, device_mesh)
            sizes = costs(program.lower(*arguments).compile(), arguments[1], devices)
            cells = [f"{index}: {phase.stage}", devices, *(f"{size / 1e6:,.2f}" for size in sizes)]
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    # Defaults and loops then take the form that they have on an accelerator.
    with mock.patch.object(jax, "default_backend", return_value="tpu"):
        main()
