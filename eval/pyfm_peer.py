"""pyFM (`pyfmaps`) with ZoomOut as a peer for matching. Needs the `peers` extra.

    python eval/pyfm_peer.py tune faust --data FAUST_r --split train --pairs 12
    python eval/pyfm_peer.py maps shrec20 --data SHREC20 -o MAPS [--workers 16]
    python eval/pyfm_peer.py time faust --data FAUST_r [--weights RUN] [--pairs 5]

`tune` changes one setting at a time, and keeps what lowers the error. `maps` writes pyFM's maps and
scores them, as `jaxmorph evaluate --maps MAPS` does. `time` runs both tools on the same pairs,
warm, from arrays to map: neither has seen a pair's meshes before.
"""

import argparse
import os
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
from pyFM.functional import FunctionalMapping
from pyFM.mesh import TriMesh
from pyFM.refine import mesh_zoomout_refine

import jaxmorph as jm
from jaxmorph.datasets.benchmarks import Labelled, Pair
from jaxmorph.evaluation.config import BENCHMARKS
from jaxmorph.evaluation.matching import map_file, score_maps
from jaxmorph.evaluation.pairs import benchmark_pairs
from jaxmorph.io.write import save_indices
from jaxmorph.progress import show_progress
from jaxmorph.sharding import Arrays, job_pool, run_jobs

# The best that `tune` found on FAUST_r's training pairs, and what it tries.
BEST = {
    "descriptors": "WKS",
    "size": 10,
    "w_lap": 1e-1,
    "w_dcomm": 0.0,
    "w_orient": 1.0,
    "step": 5,
}
CHOICES = {
    "w_orient": (0.0, 0.1, 1.0, 10.0),
    "size": (6, 10, 14, 20, 30),
    "w_dcomm": (0.0, 1e-1, 1.0),
    "w_lap": (1e-3, 1e-2, 1e-1, 1.0),
    "descriptors": ("WKS", "HKS"),
}
# ZoomOut's last size, and the points that it matches on the way, as in its paper's fast form.
LARGEST, SAMPLES = 100, 1000


def first_map(model: FunctionalMapping, settings: dict) -> np.ndarray:
    kind = settings["descriptors"]
    model.preprocess(
        n_descr=100, descr_type=kind, subsample_step=4, k_process=LARGEST, k_descr=LARGEST
    )
    weights = {name: value for name, value in settings.items() if name.startswith("w_")}
    model.fit(K=(settings["size"],) * 2, w_descr=1.0, **weights)
    return model.FM_12


def as_mesh(end: Labelled) -> TriMesh:
    return TriMesh(end.shape.vertices, end.shape.faces, area_normalize=True, center=True)


def zoomed_out(model: FunctionalMapping, settings: dict, largest: int, jobs: int) -> np.ndarray:
    rounds = (largest - settings["size"]) // settings["step"]
    first, meshes = first_map(model, settings), (model.mesh1, model.mesh2)
    refined = mesh_zoomout_refine(
        first, *meshes, nit=rounds, step=settings["step"], subsample=SAMPLES, n_jobs=jobs
    )
    return model.get_p2p(refined, n_jobs=jobs)


def pyfm_pair(pair: Pair, jobs: int = 1) -> Arrays:
    start = time.perf_counter()
    # pyFM's pointwise map runs from its second mesh to its first.
    model = FunctionalMapping(as_mesh(pair.target), as_mesh(pair.source))
    found = zoomed_out(model, BEST, LARGEST, jobs)
    return {"map": found, "seconds": np.array(time.perf_counter() - start)}


def tune(pairs: list[Pair]) -> None:
    """The first map decides between the symmetries, so a short ZoomOut is enough to judge it."""
    models = [FunctionalMapping(as_mesh(pair.target), as_mesh(pair.source)) for pair in pairs]

    @cache
    def error(items: tuple) -> float:
        maps = [{"map": zoomed_out(model, dict(items), 40, 1)} for model in models]
        found = score_maps(pairs, maps, None).summary["all"]["error"]
        print(f"{found:6.2f}  {dict(items)}", flush=True)
        return found

    best = BEST
    for name, values in CHOICES.items():
        best = min(
            (best | {name: value} for value in values), key=lambda s: error(tuple(s.items()))
        )
    print(f"Best: {best}")


def write_maps(pairs: list[Pair], folder: Path, workers: int | None) -> None:
    with job_pool(workers) as pool:
        results = run_jobs(partial(pyfm_pair, jobs=1 if workers else -1), pairs, pool, "pyFM")
        for pair, result in zip(pairs, results, strict=True):
            save_indices(map_file(folder, pair), result["map"])
        print(score_maps(pairs, results, pool))


def time_both(pairs: list[Pair], weights: Path | None) -> None:
    model = weights and jm.load_model(weights)

    def ours(pair: Pair) -> Arrays:
        with tempfile.TemporaryDirectory() as empty:
            os.environ["JAXMORPH_CACHE"] = empty
            start = time.perf_counter()
            match = jm.correspond_shapes(pair.source.shape, pair.target.shape, weights=model)
            return {"map": match.source_to_target, "seconds": np.array(time.perf_counter() - start)}

    tools = {"pyFM with ZoomOut": partial(pyfm_pair, jobs=-1), "jaxmorph": ours}
    pyfm_pair(pairs[0])
    results: dict[str, list[Arrays]] = {name: [] for name in tools}
    for pair in pairs:
        ours(pair)  # Compiles whatever this pair's sizes need.
        for name, tool in tools.items():
            results[name].append(tool(pair))
    seconds = [np.mean([r["seconds"] for r in found]) for found in results.values()]
    for (name, found), mean in zip(results.items(), seconds, strict=True):
        error = score_maps(pairs, found, None).summary["all"]["error"]
        print(f"{name:<18} {mean:6.2f} s a pair   geodesic error x 100: {error:.2f}")
    print(f"pyFM's time over jaxmorph's, on {len(pairs)} pairs: {seconds[0] / seconds[1]:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=("tune", "maps", "time"))
    parser.add_argument("benchmark", choices=BENCHMARKS[:6])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("-o", "--output", type=Path, default=Path("pyfm_maps"))
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--split", choices=("test", "train"), default="test")
    parser.add_argument("--pairs", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    count = args.pairs or (5 if args.action == "time" else None)
    pairs = benchmark_pairs(
        args.benchmark, args.data, split=args.split, pairs=count, seed=args.seed
    )
    if args.action == "tune":
        tune([pair for pair in pairs if pair.source is not pair.target])
    elif args.action == "time":
        time_both([pair for pair in pairs if pair.source is not pair.target], args.weights)
    else:
        with show_progress():
            write_maps(pairs, args.output, args.workers)


if __name__ == "__main__":
    main()
