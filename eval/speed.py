"""Time both methods beside tuned PyTorch versions, and beside the machine's floor.

    python eval/speed.py [--only train-1024 dispvox] [--json speed.json]

Each side of each row has its own process. They compile together (on a CPU, a row at a time) and
are then timed one by one, so compile times include some waiting; `--only` with a single row
gives clean ones. Each side's fastest variant is shown, and all go into the JSON. Peak memory is
the device's on a GPU and the whole process's on a CPU. Without PyTorch, only ours runs.
"""

import argparse
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from speed_rows import ROWS, Row


class Worker:
    """A process that prepares, says so, waits for its turn, and answers with one line of JSON."""

    def __init__(self, job: dict[str, Any], scratch: Path, row: Row | None = None) -> None:
        self.log = scratch / f"{job['side']}-{job.get('row')}.log"
        environment = {
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            "JAX_COMPILATION_CACHE_DIR": str(self.log.with_suffix("")),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            "JAXMORPH_CACHE": str(scratch / "shapes"),
            "OPENBLAS_NUM_THREADS": "1",
            "TORCHINDUCTOR_CACHE_DIR": str(self.log.with_suffix("")),
            "TORCHINDUCTOR_COMPILE_THREADS": "4" if row and row.training else "1",
        }
        if job.get("on_cpu"):  # As `jaxmorph train` has it, for both sides: freed memory is kept.
            environment |= {"MALLOC_MMAP_MAX_": "0", "MALLOC_ARENA_MAX": "1"}
            environment["MALLOC_TRIM_THRESHOLD_"] = str(2**31 - 1)
        if not (row and row.flat_out):  # As the CLI sets it.
            environment["XLA_FLAGS"] = "--xla_gpu_enable_triton_gemm=false"
        if job["side"] == "peer":
            environment["JAX_PLATFORMS"] = "cpu"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, __file__, "--worker", json.dumps(job)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=os.environ | environment,
                text=True,
                start_new_session=True,
            )

    def answer(self, deadline: float) -> dict[str, Any]:
        in_time = select.select([self.process.stdout], [], [], max(0, deadline - time.time()))[0]
        if in_time and (line := self.process.stdout.readline()):
            return json.loads(line)
        self.stop()
        return {
            "error": f"{'failed' if in_time else 'ran out of time'}: {self.log.read_text()[-1500:]}"
        }

    def measure(self, budget: float, limit: float) -> dict[str, Any]:
        with suppress(BrokenPipeError):
            print(budget, file=self.process.stdin, flush=True)
        result = self.answer(time.time() + limit)
        self.stop()
        return result

    def stop(self) -> None:
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)  # With its compiler's processes.
            self.process.wait()


def work(job: dict[str, Any]) -> None:
    # Libraries print too, so answers get the real stdout and all else goes to the log.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    row = next((row for row in ROWS if row.name == job.get("row")), None)
    if job["side"] == "ours":
        import speed_ours

        measure = speed_ours.prepare(row, job["precisions"])
    elif job["side"] == "peer":
        import speed_peer

        measure = speed_peer.prepare(row, job["precisions"], job["on_cpu"], job["compile_until"])
    else:
        import speed_floor

        measure = speed_floor.prepare()
    print("{}", file=answers, flush=True)
    print(json.dumps(measure(float(input()))), file=answers, flush=True)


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
    patience, limit, budget = (900, 900, 2.0) if on_cpu else (135, 30, 0.25)
    patience = patience if options.compile_seconds is None else options.compile_seconds
    report: dict[str, Any] = {"rows": {}}
    for wave in [[row] for row in rows if not row.flat_out] if on_cpu else [rows]:
        until = time.time() + patience
        jobs = {} if "machine" in report else {("machine", None): start("machine")}
        for row in wave:
            precisions = options.precisions[-1:] if row.flat_out else options.precisions
            job = {"precisions": precisions, "on_cpu": on_cpu}
            jobs["ours", row] = start("ours", row, **job)
            if with_peer and not row.flat_out:
                jobs["peer", row] = start("peer", row, **job, compile_until=until)
        latest = max(until, time.time() + 60) + limit
        results = {key: worker.answer(latest) for key, worker in jobs.items()}
        if ("machine", None) in jobs:
            machine = results["machine", None] or jobs["machine", None].measure(budget, limit)
            report["machine"] = machine | {"cores": os.cpu_count()}
            print(json.dumps(report["machine"]), flush=True)
        for row in wave:
            result = report["rows"][row.name] = {
                side: results[side, row] or jobs[side, row].measure(budget, limit)
                for side in ("ours", "peer")
                if (side, row) in jobs
            }
            compare(result, report["machine"].get("rates"))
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
        help="time allowed for torch.compile (135 on a GPU, 900 on a CPU); 0 leaves it out",
    )
    parser.add_argument("--worker", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        return work(options.worker)
    rows = [row for row in ROWS if any(part in row.name for part in options.only)]
    if not rows:
        parser.error(f"no such row; the rows are {', '.join(row.name for row in ROWS)}")
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as workers:
        run(rows, options, Path(scratch), workers)


if __name__ == "__main__":
    main()
