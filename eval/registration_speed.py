"""Time against point count, with peak memory, and the whole call beside pycpd.

python eval/registration_speed.py SEQUENCE.npz [--sizes 1000 ...] [--cpd 5000] [--plot FILE.png]
"""

import argparse
import resource
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax
import numpy as np
import trimesh

from jaxmorph.datasets.sequences import load_registered
from jaxmorph.evaluation.registration import Trial, partner_error
from jaxmorph.io.shape import Shape
from jaxmorph.models.dispvox.register import register
from jaxmorph.models.store import load_model
from jaxmorph.registration.shapes import register_shapes


def sampled_pair(source: Shape, target: Shape, count: int) -> Trial:
    """Two frames, each sampled on its own."""
    first, second = source.to_trimesh(), target.to_trimesh()
    template, faces = trimesh.sample.sample_surface(first, count, seed=0)
    weights = trimesh.triangles.points_to_barycentric(first.triangles[faces], template)
    partners = np.einsum("nk,nkd->nd", weights, second.triangles[faces])
    reference, _ = trimesh.sample.sample_surface(second, count, seed=1)
    unit = np.sqrt(first.area)
    template, reference, partners = (np.array(a) / unit for a in (template, reference, partners))
    return Trial(template, reference, template, partners, Shape(template))


def timed(call: Callable[[], np.ndarray], repeats: int) -> tuple[float, np.ndarray]:
    """The least time, which leaves out compilation when there are several."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = np.asarray(call())
        times.append(time.perf_counter() - start)
    return min(times), result


def plot(path: Path, sizes: list[int], seconds: dict[str, list[float]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5.5, 3.2), layout="constrained")
    panel = figure.subplots()
    for name, times in seconds.items():
        panel.loglog(sizes[: len(times)], times, "o-", label=name)
    panel.set(xlabel="points in each cloud", ylabel="seconds, warm")
    panel.grid(alpha=0.3)
    panel.legend()
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sequence", type=Path, help="its first and fifth frames are registered")
    parser.add_argument("--sizes", type=int, nargs="+", default=[500, 5000, 10**4, 10**5, 10**6])
    parser.add_argument("--cpd", type=int, default=5000, help="most points for pycpd; 0 for none")
    parser.add_argument("--weights")
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    model, frames = load_model(args.weights or "dispvox"), load_registered(args.sequence)[0].shapes
    networks = jax.jit(lambda model, p, q: register(model, p, q)(p))
    methods = {
        "register": lambda t: networks(model, t.template, t.reference),
        "register_shapes": lambda t: (
            register_shapes(t.template, t.reference, weights=args.weights).vertices
        ),
    }
    if args.cpd:
        from registration_peers import cpd

        methods["pycpd"] = partial(cpd, alpha=50, beta=1, points=args.cpd)
    seconds: dict[str, list[float]] = {name: [] for name in methods}
    print("| Points | Call | Seconds | Error × 100 | Peak GB so far |\n|---|---|---|---|---|")
    for count in sorted(args.sizes):
        trial = sampled_pair(frames[0], frames[4], count)
        for name, method in methods.items():
            if name == "pycpd" and count > args.cpd:
                continue
            repeats = 1 if name == "pycpd" else 2 if count > 50_000 else 4
            least, moved = timed(partial(method, trial), repeats)
            seconds[name].append(least)
            error = 100 * partner_error(moved, trial.partners)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
            print(f"| {count:,} | {name} | {least:.2f} | {error:.2f} | {peak:.1f} |", flush=True)
    if args.plot:
        plot(args.plot, sorted(args.sizes), seconds)


if __name__ == "__main__":
    main()
