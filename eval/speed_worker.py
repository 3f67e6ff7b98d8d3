"""The processes of eval/speed.py: one for each side of each row, and one for the machine."""

import json
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from speed_rows import ROWS, Row


class Worker:
    """A process that prepares, says so, and answers each turn with one line of JSON."""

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
                [sys.executable, __file__, json.dumps(job)],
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
        return self.answer(time.time() + limit)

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
    for budget in sys.stdin:
        print(json.dumps(measure(float(budget))), file=answers, flush=True)


def take_turns(sides: dict[str, Worker], turns: int, budget: float, limit: float) -> dict[str, Any]:
    """Each side's first answer, with its best times: a shared machine slows down in spells."""
    results = {side: worker.measure(budget, limit) for side, worker in sides.items()}
    for _ in range(turns - 1):
        for side, worker in sides.items():
            kept = results[side]
            again = {} if "error" in kept else worker.measure(budget, limit)
            for name, variant in again.get("variants", {}).items():
                best = kept["variants"][name]
                best["seconds"] = min(best["seconds"], variant["seconds"])
            for name, rate in again.get("rates", {}).items():
                kept["rates"][name] = max(kept["rates"][name], rate)
    return results


if __name__ == "__main__":
    work(json.loads(sys.argv[1]))
