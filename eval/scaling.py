"""Time and peak memory of every feature against the number of vertices, as a Markdown table.

    python eval/scaling.py [--only 'read-*' 'cli-*'] [--sizes 500 5000] [--shapes A B] [--weights W]

Each cell is a new process with empty caches, and reads "first / warm seconds, peak MB". The warm
time is the least of up to nine calls that reuse compiled code but no prepared mesh; for a command
it is that of a second process on new files.
Memory is the whole process's. "Growth" is the largest factor in warm time or memory for ten times
the vertices. `geodesics` starts from 16 vertices, and `eigenpairs` runs on the working copy.
`track` and `atlas` take four shapes.
"""

import argparse
import json
import math
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from fnmatch import fnmatch
from importlib.resources import files
from itertools import pairwise
from pathlib import Path

from scaling_features import FEATURES, Case, write_inputs

from jaxmorph.io.read import load_shape

COMMANDS = {
    "cli-correspond": "map.txt",
    "cli-interpolate": "morph.glb",
    "cli-register": "moved.ply",
    "cli-transfer": "dressed.glb",
}
Cell = tuple[float, float, float]


def seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def measure(name: str, inputs: Path, scratch: Path, args: argparse.Namespace) -> Cell:
    """Runs in the cell's own process."""
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
    os.environ["JAXMORPH_CACHE"] = str(scratch / "cache")
    times = []
    if name in COMMANDS:
        weights = ["--weights", args.weights] if args.weights and name != "cli-register" else []
        for prefix in ("", "new_"):
            pair = [inputs / f"{prefix}{end}.ply" for end in ("source", "target")]
            command = [Path(sys.executable).with_name("jaxmorph"), name.removeprefix("cli-"), *pair]
            command += ["-o", scratch / COMMANDS[name], *weights]
            times.append(seconds_of(lambda c=command: subprocess.run(c, check=True)))
    else:
        pair = [load_shape(inputs / f"{end}.ply") for end in ("source", "target")]
        call = FEATURES[name](Case(*pair, scratch, args.weights))
        while len(times) < 2 or (len(times) < 10 and sum(times[1:]) < 1.5):
            os.environ["JAXMORPH_CACHE"] = str(scratch / f"cache{len(times)}")
            times.append(seconds_of(call))
    usage = resource.getrusage(
        resource.RUSAGE_CHILDREN if name in COMMANDS else resource.RUSAGE_SELF
    )
    megabyte = 2**20 if sys.platform == "darwin" else 2**10
    return times[0], min(times[1:]), usage.ru_maxrss / megabyte


def in_new_process(*task: object) -> Cell | str:
    """This process stays small, since a child's peak memory starts from its parent's."""
    command = [sys.executable, __file__, *sys.argv[1:], "--task", *map(str, task)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        print(done.stderr[-1500:], file=sys.stderr)
        return f"failed ({done.returncode})"
    return json.loads(done.stdout.splitlines()[-1])


def row(name: str, sizes: list[int], cells: list[Cell | str]) -> str:
    measured = [
        (n, cell) for n, cell in zip(sizes, cells, strict=True) if not isinstance(cell, str)
    ]
    growths = [
        max(large[1] / small[1], large[2] / small[2]) ** (1 / math.log10(m / n))
        for (n, small), (m, large) in pairwise(measured)
    ]
    texts = [c if isinstance(c, str) else f"{c[0]:.3f} / {c[1]:.3f}, {c[2]:.0f}" for c in cells]
    return f"| {name} | {' | '.join(texts)} | {f'{max(growths):.1f}' if growths else ''} |"


def main() -> None:
    demo = [
        str(files("jaxmorph") / "assets" / "demo" / f"{end}.ply") for end in ("source", "target")
    ]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", default=["*"], help=" ".join([*FEATURES, *COMMANDS]))
    parser.add_argument("--sizes", nargs="+", type=int, default=[500, 5_000, 50_000, 500_000])
    parser.add_argument("--shapes", nargs=2, default=demo, help="two meshes to resize")
    parser.add_argument("--weights", help="matching weights; by default the bundled ones")
    parser.add_argument("--task", nargs="+", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.task:
        name, inputs = args.task[0], Path(args.task[1])
        with tempfile.TemporaryDirectory() as scratch:
            if name == "inputs":
                print(json.dumps(write_inputs(args.shapes, int(inputs.name), inputs)))
            else:
                print(json.dumps(measure(name, inputs, Path(scratch), args)))
        return

    names = [name for name in (*FEATURES, *COMMANDS) if any(fnmatch(name, p) for p in args.only)]
    if not names:
        parser.error("--only matches no feature; --help lists them")
    sizes = sorted(set(args.sizes))
    print(f"| Feature | {' | '.join(f'{size:,}' for size in sizes)} | Growth |")
    print("|---" * (len(sizes) + 2) + "|", flush=True)
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        inputs = [Path(folder, str(size)) for size in sizes]
        if any(in_new_process("inputs", place) for place in inputs):
            sys.exit("The input shapes could not be made.")
        for name in names:
            cells = [in_new_process(name, place) for place in inputs]
            failed |= any(isinstance(cell, str) for cell in cells)
            print(row(name, sizes, cells), flush=True)
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
