"""Time both methods beside tuned PyTorch versions, and beside the machine's floor.

    python eval/speed.py [--only train-1024 dispvox] [--json speed.json]

Each side of each row has its own process. They compile together (on a CPU, a row at a time) and
are then timed in turns, so compile times include some waiting; `--only` with a single row
gives clean ones. Each side's fastest variant is shown, and all go into the JSON. Peak memory is
the device's on a GPU and the whole process's on a CPU. Without PyTorch, only ours runs.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from speed_rows import ROWS, Row
from speed_worker import Worker, take_turns


def compare(result: dict[str, Any], rates: dict[str, float] | None) -> None:
    """Add each side's fastest variant, our floors, the ratio and the outputs' difference."""
    ours, peer = result["ours"], result.get("peer", {})
    for side in ours, peer:
        if variants := side.get("variants"):
            side["best"] = min(variants, key=lambda name: variants[name]["seconds"])  # noqa: B023
            side["seconds"] = variants[side["best"]]["seconds"]
    for variant in ours.get("variants", {}).values():
        del variant["output"]
        if rates:
            times = {kind: amount / rates[kind] for kind, amount in variant["work"].items()}
            variant["floor_seconds"] = max(times.pop("bytes"), sum(times.values()))
    mine, theirs = ours.pop("output", None), peer.pop("output", None)
    if mine and theirs:
        result["ratio"] = peer["seconds"] / ours["seconds"]
        gaps = [abs(a - b) for a, b in zip(mine, theirs, strict=True)]
        result["difference"] = max(gaps) / max(map(abs, mine))


def describe(row: Row, result: dict[str, Any], on_cpu: bool) -> str:
    def speed(seconds: float) -> str:
        if row.training:
            return f"{row.batch(on_cpu) / seconds:,.{2 if on_cpu else 0}f} pairs/s"
        return f"{1000 * seconds:,.2f} ms"

    lines = [row.name]
    if "ratio" in result:
        lines[0] += (
            f": {result['ratio']:.2f}x the peer; outputs differ by {result['difference']:.0e}"
        )
    for name, side in result.items():
        if name not in ("ours", "peer"):
            continue
        if "error" in side:
            lines.append(f"  {name} {side['error']}")
            continue
        best = side["variants"][side["best"]]
        parts = [f"{speed(best['seconds'])} in {side['best']}"]
        parts += [
            f"{speed(v['seconds'])} in {n}" for n, v in side["variants"].items() if v is not best
        ]
        parts += [f"compile {best['compile_seconds']:.0f} s", f"{best['peak_bytes'] / 1e9:.2f} GB"]
        if "floor_seconds" in best:
            parts.append(f"{best['seconds'] / best['floor_seconds']:.1f}x its floor")
        if name == "ours":
            cold, cached = side["first_step_cold"], side["first_step_cached"]
            parts.append(f"first step {cold:.1f} s cold and {cached:.1f} s cached")
        if "not_compiled" in side:
            parts.append(f"NOT COMPILED: {side['not_compiled']}")
        lines.append(f"  {name}: {'; '.join(parts)}")
    return "\n".join(lines)


def run(rows: list[Row], options: argparse.Namespace, scratch: Path, workers: ExitStack) -> None:
    def start(side: str, row: Row | None = None, **job: Any) -> Worker:
        worker = Worker({"side": side, "row": row and row.name} | job, scratch, row)
        workers.callback(worker.stop)
        return worker

    ask = [sys.executable, "-c", "import jax; print(jax.default_backend())"]
    unreserved = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    on_cpu = subprocess.check_output(ask, env=unreserved, text=True).split()[-1] == "cpu"
    with_peer = not options.no_peer and find_spec("torch") and find_spec("torch_geometric")
    patience, limit, budget, turns = (900, 900, 0.5, 5) if on_cpu else (240, 30, 0.25, 1)
    patience = patience if options.compile_seconds is None else options.compile_seconds
    report: dict[str, Any] = {"cores": os.cpu_count(), "rows": {}}
    machine = start("machine")
    waves = [[row] for row in rows if (row.compared if on_cpu else row.alone)]
    for wave in waves if on_cpu else [*waves, [row for row in rows if not row.alone]]:
        until, jobs = time.time() + patience, {}
        for row in wave:
            precisions = options.precisions if row.compared else options.precisions[-1:]
            job = {"precisions": precisions, "on_cpu": on_cpu}
            jobs["ours", row] = start("ours", row, **job)
            if with_peer and row.compared:
                jobs["peer", row] = start("peer", row, **job, compile_until=until)
        latest = max(until, time.time() + 60) + limit
        failures = {key: worker.answer(latest) for key, worker in jobs.items()}
        if not report["rows"] and (failure := machine.answer(latest)):
            sys.exit(f"The machine's rates could not be measured: {failure['error']}")
        for row in wave:
            names = [side for side in ("ours", "peer") if (side, row) in jobs]
            ready = {side: jobs[side, row] for side in names if not failures[side, row]}
            found = take_turns(ready | {"machine": machine}, turns, budget, limit)
            for worker in ready.values():
                worker.stop()
            result = {side: failures[side, row] or found[side] for side in names}
            compare(result, found["machine"].get("rates"))
            if not report["rows"]:
                print(json.dumps(found["machine"]), flush=True)
            report["rows"][row.name] = result | {"machine": found["machine"]}
            print(describe(row, result, on_cpu), flush=True)
            if options.json:
                options.json.write_text(json.dumps(report, indent=1) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the names of rows to run")
    parser.add_argument("--json", type=Path, help="where to write every figure")
    parser.add_argument("--no-peer", action="store_true", help="time ours alone")
    precisions = ["float32", "bfloat16"]
    parser.add_argument(
        "--precisions",
        nargs="+",
        default=precisions,
        choices=precisions,
        help="the peer compiles the last",
    )
    parser.add_argument(
        "--compile-seconds",
        type=float,
        help="time allowed for torch.compile (240 on a GPU, 900 on a CPU); 0 leaves it out",
    )
    options = parser.parse_args()
    rows = [row for row in ROWS if any(part in row.name for part in options.only)]
    if not rows:
        parser.error(f"no such row; the rows are {', '.join(row.name for row in ROWS)}")
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as workers:
        run(rows, options, Path(scratch), workers)


if __name__ == "__main__":
    main()
