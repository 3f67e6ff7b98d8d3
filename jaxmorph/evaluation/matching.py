"""Matching benchmarks: the mean geodesic error of each pair's map."""

import time
from collections import defaultdict
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import numpy as np

from jaxmorph.datasets.benchmarks import Indices, Labelled, Pair, read_indices
from jaxmorph.errors import InputError
from jaxmorph.evaluation.metrics import cumulative_curve, geodesic_error
from jaxmorph.evaluation.result import Curves, Evaluation, format_table
from jaxmorph.evaluation.sharding import Arrays, run_jobs
from jaxmorph.io.shape import Shape

THRESHOLDS = np.linspace(0, 25, 101)
# Scoring every vertex of a dense mesh would cost the square of their number.
_MOST_SCORED = 20_000


def match_pair(pair: Pair, **settings: Any) -> Arrays:
    """`settings` are those of `correspond_shapes`."""
    from jaxmorph.pipeline.matching import correspond_shapes

    start = time.perf_counter()
    match = correspond_shapes(pair.source.shape, pair.target.shape, **settings)
    return {"map": match.source_to_target, "seconds": np.array(time.perf_counter() - start)}


def map_file(folder: Path, pair: Pair) -> Path:
    return folder / f"{pair.name}.txt"


def read_map(folder: Path, pair: Pair) -> Arrays:
    """Another tool's map, in the format of `jaxmorph correspond`."""
    path, source = map_file(folder, pair), pair.source
    if not path.is_file():
        raise InputError(f"{path}: no such file; each pair needs a map named SOURCE__TARGET.txt")
    found = read_indices(path, len(pair.target.shape.vertices), first=0)
    if len(found) != len(source.shape.vertices):
        raise InputError(
            f"{path}: has {len(found)} lines, but needs one for each of the "
            f"{len(source.shape.vertices)} vertices of {source.name}"
        )
    return {"map": found}


def score_maps(pairs: list[Pair], results: list[Arrays], pool: Executor | None) -> Evaluation:
    """Each result holds its pair's `map`, and `seconds` if it was timed."""
    onto: dict[Labelled, list[int]] = defaultdict(list)
    for k, pair in enumerate(pairs):
        onto[pair.target].append(k)
    jobs = []
    for target, members in onto.items():
        truths = {k: _scored_points(pairs[k]) for k in members}
        predicted = [results[k]["map"][here] for k, (here, _) in truths.items()]
        jobs.append((target.shape, predicted, [there for _, there in truths.values()]))
    errors: dict[int, np.ndarray] = {}
    for members, found in zip(onto.values(), run_jobs(_score, jobs, pool, "Scoring"), strict=True):
        errors.update(zip(members, np.split(100 * found["errors"], found["cuts"]), strict=True))

    groups: dict[str, list[int]] = {"all": list(range(len(pairs)))}
    records: list[dict[str, Any]] = []
    for k, pair in enumerate(pairs):
        if pair.group:
            groups.setdefault(pair.group, []).append(k)
        names = {"source": pair.source.name, "target": pair.target.name, "group": pair.group}
        seconds = float(results[k]["seconds"]) if "seconds" in results[k] else None
        records.append(names | {"error": float(errors[k].mean()), "seconds": seconds})
    curves = np.array([cumulative_curve(errors[k], THRESHOLDS) for k in range(len(pairs))])
    shares = {group: curves[members].mean(axis=0).tolist() for group, members in groups.items()}

    distinct = [k for k, pair in enumerate(pairs) if pair.source.name != pair.target.name]
    if 0 < len(distinct) < len(pairs):
        groups["without self-pairs"] = distinct
    summary = {}
    for group, members in groups.items():
        means = [records[k]["error"] for k in members]
        summary[group] = {
            "pairs": len(members),
            "error": float(np.mean(means)),
            "median": float(np.median(means)),
            "worst": max(means),
            "worst_pair": pairs[members[int(np.argmax(means))]].name,
        }
    table = format_table(
        ["Geodesic error x 100", "pairs", "mean", "median", "worst", "worst pair"],
        [[group, *row.values()] for group, row in summary.items()],
    )
    panel = Curves("geodesic error × 100", THRESHOLDS.tolist(), shares)
    return Evaluation(summary, records, [panel], table)


def _scored_points(pair: Pair) -> tuple[Indices, Indices]:
    here, there = pair.truth()
    kept = np.sort(np.random.default_rng(0).permutation(len(here))[:_MOST_SCORED])
    return here[kept], there[kept]


def _score(job: tuple[Shape, list[Indices], list[Indices]]) -> Arrays:
    target, predicted, truth = job
    errors = geodesic_error(target, np.concatenate(predicted), np.concatenate(truth))
    return {"errors": errors, "cuts": np.cumsum([len(rows) for rows in truth])[:-1]}
