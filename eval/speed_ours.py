"""Our side of a row in eval/speed.py: the trainer's own program, or the pure functions."""

import resource
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from speed_floor import count_work
from speed_rows import Row, inputs, seconds_per_call, summary

from jaxmorph.models.dispvox.losses import registration_loss
from jaxmorph.models.dispvox.register import register
from jaxmorph.models.functions import correspond, interpolate
from jaxmorph.models.neuromorph.losses import neuromorph_loss
from jaxmorph.models.points.network import PointNetwork
from jaxmorph.ops.batching import map_stacked
from jaxmorph.training.devices import replicate
from jaxmorph.training.dispatch import Rows, Schedule, fresh_state, training_program
from jaxmorph.training.task import Phase


def places(model: Any, points: Any, normals: Any, unroll: bool = False) -> Any:
    c, variables = model.config, {"params": model.params["encoder"]}
    network = PointNetwork(c.width, c.point_blocks, c.families, c.precision, unroll)
    return map_stacked(
        lambda one: network.apply(variables, *one, True).places[0], (points, normals)
    )


def point_loss(model: Any, points: Any, normals: Any, key: Any) -> Any:
    basis = jax.lax.stop_gradient(model.params["encoder"]["basis"][0])
    logs = jax.nn.log_softmax(places(model, points, normals, unroll=True) @ basis.T)
    return -(logs * np.eye(*logs.shape[1:])).sum(axis=2).mean(), {}


def phase_of(row: Row) -> Phase:
    def voxel_loss(model: Any, source: Any, target: Any, key: Any) -> Any:
        return registration_loss(model, source, target, target, stage=row.stage)

    mesh_loss = partial(neuromorph_loss, time_steps=row.time_steps, geodesic=row.geodesic)
    loss = {"neuromorph": mesh_loss, "points": point_loss, "dispvox": voxel_loss}[row.method]
    trains = "encoder" if row.method == "points" else row.stage
    return Phase(row.name, 1, None, loss, 1, 1e-4, trains=trains)


def infer(row: Row, model: Any, x: Any, y: Any) -> tuple[Any, ...]:
    if row.method == "dispvox":
        return (register(model, x, y)(x),)
    if row.method == "points":
        return (places(model, x, y),)
    times = np.arange(1, row.time_steps + 1) / row.time_steps
    return interpolate(model, x, y, times), correspond(model, x, y)


class Variant:
    """One precision of one row, compiled. Nothing runs on the device until `measure`."""

    def __init__(self, row: Row, precision: str, model: Any, x: Any, y: Any) -> None:
        on_cpu = jax.default_backend() == "cpu"
        self.row, self.source, self.batch = row, x, row.batch(on_cpu)
        self.steps = 8 if row.training and not on_cpu else 1
        self.device_mesh = jax.sharding.Mesh(jax.devices()[:1], "batch")
        model = replace(model, config=replace(model.config, precision=precision))
        self.arguments = model, x, y
        if row.training:
            table = jax.tree.map(lambda *pair: np.stack(pair), x, y)
            data = Rows(table, np.tile(np.int32([0, 1]), (self.steps, self.batch, 1)))
            rates = np.full(self.steps, 1e-4, np.float32)
            schedule = Schedule(np.uint32(0), np.int32(0), np.int32(self.steps), rates)
            self.arguments = fresh_state(model, phase_of(row), 1.0), data, schedule
        self.arguments = replicate(self.arguments, self.device_mesh)
        self.compile_seconds = self.compile()

    def program(self) -> Any:
        if self.row.training:
            return training_program(phase_of(self.row), 1.0, self.device_mesh)
        return jax.jit(partial(infer, self.row))

    def compile(self) -> float:
        start = time.perf_counter()
        self.traced = self.program().trace(*self.arguments)
        self.compiled = self.traced.lower().compile()
        return time.perf_counter() - start

    def work(self) -> dict[str, float]:
        """For one step. The trainer's loop has no fixed count, so its body is counted once."""
        if self.row.training or self.row.method != "neuromorph":
            return count_work(self.traced.jaxpr)
        # The frames alone: the compiler shares their features with the maps.
        return count_work(jax.make_jaxpr(lambda *a: infer(self.row, *a)[0])(*self.arguments))

    def call(self) -> Any:
        first, *rest = jax.block_until_ready(self.compiled(*self.arguments))
        if not self.row.training:
            return first
        self.arguments = first, *self.arguments[1:]
        return np.asarray(rest[0]["loss"])[0]

    def measure(self, budget: float) -> dict[str, Any]:
        start = time.perf_counter()
        output = summary(self.row, self.call(), self.source)
        first_call = time.perf_counter() - start
        seconds = seconds_per_call(self.call, budget) / self.steps
        if jax.default_backend() == "cpu":
            peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        else:
            memory = self.compiled.memory_analysis()
            peak = memory.argument_size_in_bytes + memory.temp_size_in_bytes
            peak += memory.output_size_in_bytes - memory.alias_size_in_bytes
        return {
            "seconds": seconds,
            "compile_seconds": self.compile_seconds,
            "first_call_seconds": max(first_call - (self.steps - 1) * seconds, seconds),
            "peak_bytes": peak,
            "output": output,
        }


def prepare(row: Row, precisions: list[str]) -> Callable[[float], dict[str, Any]]:
    """Compile, and return the function that measures."""
    model, x, y = inputs(row)
    variants = {precision: Variant(row, precision, model, x, y) for precision in precisions}
    work = {precision: variant.work() for precision, variant in variants.items()}
    first = variants[precisions[0]]
    jax.clear_caches()  # What is left is the cache on disk, as for a new process.
    cached_compile = first.compile()

    def measure(budget: float) -> dict[str, Any]:
        results = {name: v.measure(budget) | {"work": work[name]} for name, v in variants.items()}
        lead = results[precisions[0]]
        return {
            "variants": results,
            "batch": first.batch,
            "output": lead["output"],
            "first_step_cold": lead["compile_seconds"] + lead["first_call_seconds"],
            "first_step_cached": cached_compile + lead["first_call_seconds"],
        }

    return measure
