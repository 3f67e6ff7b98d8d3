"""PyTorch's side of a row in eval/speed.py. It gets TF32, cuDNN's search and CUDA graphs."""

import resource
import signal
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from speed_rows import Row, inputs, seconds_per_call, summary
from torch_dispvox import DispVoxNets
from torch_neuromorph import Block, Meshes, NeuroMorph
from torch_points import PointNetwork

from jaxmorph.models.dispvox.config import RegistrationRecipe


class OutOfTime(BaseException):
    """Not an Exception, which the compiler would catch."""


def build(
    row: Row, model: Any, x: Any, y: Any, batch: int, device: str, factored: bool = True
) -> tuple[torch.nn.Module, Callable[..., Any], tuple[Any, ...]]:
    """The module to train, the row's function, and its arguments but for `bfloat16`."""
    if row.method == "neuromorph":
        peer = NeuroMorph(model.params, model.config.sharpness, factored).to(device)
        pair = [Meshes.repeating(surface, batch, device) for surface in (x, y)]
        if row.training:
            return peer, peer.loss, (*pair, row.time_steps, row.geodesic)
        return peer, peer.infer, (*pair, row.time_steps)
    if row.method == "points":
        peer = PointNetwork(model.params["encoder"]).to(device)
        given = tuple(torch.tensor(part, device=device).repeat(batch, 1, 1) for part in (x, y))
        return peer, peer.loss if row.training else peer.infer, given
    peer = DispVoxNets(model.params, model.grid, model.config.refinements).to(device)
    pair = [torch.tensor(points, device=device).repeat(batch, 1, 1) for points in (x, y)]
    if row.training:
        return getattr(peer, row.stage), peer.loss, (*pair, row.stage, RegistrationRecipe())
    return peer, peer.infer, tuple(pair)


@torch.no_grad()
def output(row: Row, model: Any, x: Any, y: Any, device: str, factored: bool = True) -> list[float]:
    _, function, arguments = build(row, model, x, y, 1, device, factored)
    result = function(*arguments, False)
    return summary(row, (result if row.training else result[0]).cpu().numpy(), x)


def prepare(
    row: Row, precisions: list[str], on_cpu: bool, compile_until: float
) -> Callable[[float], dict[str, Any]]:
    """Return the function that measures: eager in each precision, and compiled in the last.

    Compiling is given up when the clock passes `compile_until`.
    """
    device = "cpu" if on_cpu else "cuda"
    model, x, y = inputs(row)
    report: dict[str, Any] = {
        "torch": torch.__version__,
        "output": output(row, model, x, y, device),
    }
    if not on_cpu:
        torch.set_float32_matmul_precision("high")
        torch.backends.cudnn.benchmark = True
    trained, eager, arguments = build(row, model, x, y, row.batch(on_cpu), device)
    optimizer = torch.optim.Adam(trained.parameters(), 1e-4, fused=True)
    steps = 2 if row.training and not on_cpu else 1

    def call(function: Callable[..., Any], bfloat16: bool) -> None:
        for _ in range(steps):
            with torch.set_grad_enabled(row.training):
                result = function(*arguments, bfloat16)
            if row.training:
                result.backward()
                torch.nn.utils.clip_grad_norm_(trained.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
        if not on_cpu:
            torch.cuda.synchronize()

    calls = {f"{name} eager": partial(call, eager, name == "bfloat16") for name in precisions}
    if row.method == "neuromorph":

        def set_factored(factored: bool) -> None:
            for block in (module for module in trained.modules() if isinstance(module, Block)):
                block.factored = factored

        def by_edge(bfloat16: bool) -> None:
            set_factored(False)
            call(eager, bfloat16)
            set_factored(True)

        calls[f"{precisions[-1]} eager by edge"] = partial(by_edge, precisions[-1] == "bfloat16")
    precision, compile_seconds = precisions[-1], 0.0
    if compile_until > time.time():
        mode = "default" if row.training or on_cpu else "reduce-overhead"
        function = torch.compile(eager, dynamic=False, mode=mode)
        compiled = partial(call, function, precision == "bfloat16")
        try:
            compile_seconds = _warm_up(compiled, compile_until)
            calls[f"{precision} compiled"] = compiled
        except (Exception, OutOfTime) as error:
            report["not_compiled"] = f"{type(error).__name__} {error}"[:300]
            optimizer.zero_grad()
    torch.cuda.empty_cache()

    def measure_variant(name: str, budget: float) -> dict[str, float]:
        if not on_cpu:
            calls[name]()  # cuDNN's search takes memory that a step does not.
            torch.cuda.reset_peak_memory_stats()
        seconds = seconds_per_call(calls[name], budget) / steps
        process_peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return {
            "seconds": seconds,
            "compile_seconds": compile_seconds if "compiled" in name else 0.0,
            "peak_bytes": process_peak if on_cpu else torch.cuda.max_memory_allocated(),
        }

    return lambda budget: report | {"variants": {n: measure_variant(n, budget) for n in calls}}


def _warm_up(call: Callable[[], None], until: float) -> float:
    def give_up(number: int, frame: object) -> None:
        raise OutOfTime

    start = time.time()
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(max(1, round(until - start)))
    try:
        for _ in range(2):  # CUDA graphs are recorded on the second call.
            call()
    finally:
        signal.alarm(0)
    return time.time() - start
