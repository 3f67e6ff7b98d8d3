"""Time and peak memory of the `track` and `atlas` commands against the number of files.

    python eval/collections_scaling.py BODY [--frames 100 1000] [--shapes 20 200]

Frames are 5,000 points of BODY as it sways, and shapes are BODY in other poses and builds. A short
run compiles the programs first.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from jaxmorph.io.read import load_shape
from jaxmorph.io.shape import Shape
from jaxmorph.io.write import save_shape

POINTS = 5000


def swayed(body: Shape, phase: float) -> np.ndarray:
    centred = body.vertices - body.vertices.mean(axis=0)
    heights = centred[:, 1:2] / np.ptp(centred[:, 1])
    return Rotation.from_rotvec(heights * np.sin(phase * np.array([1, 0.7, 0.4]))).apply(centred)


def write_inputs(command: str, body: Shape, count: int, folder: Path) -> None:
    rng = np.random.default_rng(count)
    for k in range(count):
        if command == "track":
            mesh = trimesh.Trimesh(swayed(body, k / 8), body.faces, process=False)
            shape = Shape(np.array(trimesh.sample.sample_surface(mesh, POINTS, seed=k)[0]))
        else:
            shape = Shape(swayed(body, rng.uniform(0, 100)) * rng.uniform(0.9, 1.1, 3), body.faces)
        save_shape(folder / f"{k}.ply", shape)


def measure(command: str, body: Path, count: int) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "in")
        write_inputs(command, load_shape(body), count, folder)
        given = [body, folder, "-o", "take.glb"] if command == "track" else [folder, "-o", "atlas"]
        start = time.perf_counter()
        child = subprocess.Popen(
            [sys.executable, "-m", "jaxmorph", command, *given],
            cwd=scratch,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
    cells = f"{seconds:.0f} | {seconds / count:.2f} | {usage.ru_maxrss / 1e6:.2f}"
    return f"| {command} | {count:,} | {cells} | {os.waitstatus_to_exitcode(status)} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("body", type=lambda text: Path(text).resolve())
    parser.add_argument("--frames", type=int, nargs="*", default=[100, 1000])
    parser.add_argument("--shapes", type=int, nargs="*", default=[20, 200])
    args = parser.parse_args()
    print(
        "| Command | Files | Seconds | For each | Peak GB | Exit status |\n|---" + "|--:" * 5 + "|"
    )
    for command, counts in ("track", args.frames), ("atlas", args.shapes):
        if counts:
            measure(command, args.body, 3)
        for count in counts:
            print(measure(command, args.body, count), flush=True)


if __name__ == "__main__":
    main()
