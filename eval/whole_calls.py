"""Time the whole calls beside another checkout's, in turns, through the public interface alone.

    git worktree add ../release fdec9fb
    python eval/whole_calls.py ../release DATA [--only whole scan ...]

DATA holds FAUST_r, SMAL_r and FAUST_cuts. Every shape that is timed is new to the caches.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

WARM, COMMANDS = ("whole", "animals", "scan", "cloud", "large"), ("command", "command-scan")
ROWS = (*WARM, "faust", *COMMANDS)
LARGE, TIMED_PAIRS = 500_000, 5


def pairs_for(row: str, data: Path) -> list[tuple[Path, Path]]:
    bodies = sorted((data / "FAUST_r" / "off").iterdir())
    if row == "animals":
        animals = sorted((data / "SMAL_r" / "off").iterdir())
        return list(zip(animals[::4], animals[2::4], strict=False))
    if row.endswith("scan"):
        cuts = [f for f in sorted((data / "FAUST_cuts" / "shapes").iterdir()) if "part" in f.name]
        return list(zip(cuts, bodies[::3], strict=False))
    return list(zip(bodies[80:90], bodies[93:] + bodies[90:93], strict=True))


def seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def in_this_process(row: str, data: Path, scratch: Path) -> dict[str, float]:
    import jaxmorph as jm

    if row == "faust":
        return {"seconds": seconds_of(partial(jm.evaluate, "faust", data / "FAUST_r"))}
    pairs = pairs_for(row, data)[: TIMED_PAIRS + 1]
    if row == "large":
        pairs[1:] = [(scratch / "0.ply", scratch / "1.ply")]
    times = []
    for files in pairs:
        shapes = [jm.load_shape(file) for file in files]
        call = partial(jm.correspond_shapes, *shapes)
        if row == "cloud":
            call = partial(jm.register_shapes, *(shape.vertices for shape in shapes))
        times.append(seconds_of(call))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return {"seconds": statistics.median(times[1:]), "GB": peak}


def measure(row: str, checkout: Path, data: Path, scratch: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as cache:
        environment = {k: v for k, v in os.environ.items() if not k.startswith("JAX_")}
        environment |= {"PYTHONPATH": str(checkout), "JAXMORPH_CACHE": cache}
        run = partial(subprocess.run, env=environment, cwd=cache, capture_output=True, text=True)
        if row not in COMMANDS:
            done = run(
                [sys.executable, __file__, checkout, data, "--task", row, scratch], check=True
            )
            return json.loads(done.stdout.splitlines()[-1])
        command = [sys.executable, "-m", "jaxmorph", "correspond", "-o", "map.npz"]
        first, *rest = (seconds_of(partial(run, [*command, *p])) for p in pairs_for(row, data)[:4])
        if not Path(cache, "map.npz").exists():
            sys.exit(f"{checkout}: the command wrote nothing")
        return {"first seconds": first, "seconds": statistics.median(rest)}


def write_large(data: Path, scratch: Path) -> None:
    from scaling_features import resized

    import jaxmorph as jm

    for k, file in enumerate(pairs_for("large", data)[1]):
        jm.save_shape(scratch / f"{k}.ply", resized(jm.load_shape(file), LARGE))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("other", type=lambda text: Path(text).resolve())
    parser.add_argument("data", type=lambda text: Path(text).resolve())
    parser.add_argument("--only", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--task", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.task and args.task[0] == "inputs":
        return write_large(args.data, Path(args.task[1]))
    if args.task:
        return print(json.dumps(in_this_process(args.task[0], args.data, Path(args.task[1]))))
    print("| Work | | The other | This | Ratio |\n|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        if "large" in args.only:
            # In another process, since a child's peak memory starts from its parent's.
            task = [__file__, args.other, args.data, "--task", "inputs", scratch]
            subprocess.run([sys.executable, *task], check=True, capture_output=True)
        for row in args.only:
            checkouts = args.other, Path(__file__).resolve().parents[1]
            theirs, ours = (measure(row, c, args.data, Path(scratch)) for c in checkouts)
            for name, value in ours.items():
                cells = f"{theirs[name]:.2f} | {value:.2f} | {theirs[name] / value:.2f}"
                print(f"| {row} | {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
