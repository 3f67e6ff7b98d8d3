"""Matching benchmarks: the mean geodesic error of each pair's map."""

import hashlib
import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxmorph.datasets.benchmarks import Labelled, Pair
from jaxmorph.errors import InputError
from jaxmorph.evaluation.metrics import cumulative_curve, geodesic_error
from jaxmorph.evaluation.result import Curves, Evaluation, format_table
from jaxmorph.geometry.clouds import cloud_copy
from jaxmorph.geometry.mesh import lengths
from jaxmorph.io.atomic import PathLike
from jaxmorph.io.indices import Indices, as_map
from jaxmorph.io.shape import Shape
from jaxmorph.matching.options import MatchOptions
from jaxmorph.matching.result import ShapeMatch
from jaxmorph.matching.shapes import solve
from jaxmorph.models.store import Model
from jaxmorph.preparation.prepared import PreparedShape
from jaxmorph.sharding import Arrays, run_jobs

THRESHOLDS = np.linspace(0, 25, 101)
# Scoring every vertex of a dense mesh would cost the square of their number.
_MOST_SCORED = 20_000
# Shapes with this many vertices in all stay prepared: 40 of the usual size.
_KEPT_VERTICES = 200_000
_FURTHER_COLUMNS = {"distance": "in file units", "overlap": "overlap IoU", "flagged": "flagged"}


_prepared: dict[bytes, PreparedShape] = {}


def _prepare(shape: Shape) -> PreparedShape:
    """A benchmark's shapes are each in many pairs. Workers get copies, so go by content."""
    key = hashlib.sha256(shape.vertices.tobytes() + shape.faces.tobytes()).digest()
    _prepared[key] = prepared = _prepared.pop(key, None) or PreparedShape(shape)
    for old in list(_prepared)[: -max(2, _KEPT_VERTICES // max(len(shape.vertices), 5000))]:
        _prepared.pop(old, None)
    return prepared


def _record(match: ShapeMatch, seconds: float) -> Arrays:
    return {
        "map": match.source_to_target,
        "matched": match.matched,
        "confidence": match.confidence,
        "method": np.array(match.report.method),
        "flagged": np.array(bool(match.report.problems)),
        "expected": np.array(100 * match.report.expected_error),
        "seconds": np.array(seconds),
    }


def _match_ways(job: tuple[Pair, int], model: Model | None, options: MatchOptions) -> Arrays:
    """A pair, and with 2 ways its reverse too. Names are prefixed with the way."""
    (pair, ways), start = job, time.perf_counter()
    sides = _prepare(pair.source.shape), _prepare(pair.target.shape)
    solved = solve(*sides, model, None, options)
    matches = [solved.match]
    if ways == 2:
        matches.append(solved.reversed(options) or solve(*sides[::-1], model, None, options).match)
    records = [_record(match, (time.perf_counter() - start) / ways) for match in matches]
    return {f"{way}{name}": a for way, record in enumerate(records) for name, a in record.items()}


def match_pairs(
    pairs: list[Pair], model: Model | None, options: MatchOptions, pool: Executor | None
) -> list[Arrays]:
    """A fit runs both ways, so a pair and its reverse are one job."""
    groups: dict[tuple[Labelled, Labelled], list[list[int]]] = defaultdict(list)
    jobs: list[list[int]] = []
    for k, pair in enumerate(pairs):
        if waiting := groups[pair.target, pair.source]:
            waiting.pop().append(k)
        else:
            jobs.append([k])
            groups[pair.source, pair.target].append(jobs[-1])
    work = partial(_match_ways, model=model, options=options)
    found = run_jobs(work, [(pairs[job[0]], len(job)) for job in jobs], pool, "Matching")
    results = {
        k: {name[1:]: a for name, a in arrays.items() if name[0] == str(way)}
        for job, arrays in zip(jobs, found, strict=True)
        for way, k in enumerate(job)
    }
    return [results[k] for k in range(len(pairs))]


def map_file(folder: Path, pair: Pair) -> Path:
    return folder / f"{pair.name}.txt"


def given_map(maps: PathLike | Mapping[str, ArrayLike], pair: Pair) -> Arrays:
    """Another tool's map, in the format of `jaxmorph correspond`, with −1 for "no partner"."""
    given: PathLike | ArrayLike
    if isinstance(maps, Mapping):
        if pair.name not in maps:
            raise InputError(
                f"maps: has no entry {pair.name!r}; each pair needs one named SOURCE__TARGET"
            )
        given = maps[pair.name]
    elif not (given := map_file(Path(maps), pair)).is_file():
        raise InputError(f"{given}: no such file; each pair needs a map named SOURCE__TARGET.txt")
    found = as_map(given, pair.source.shape, pair.target.shape, f"maps[{pair.name!r}]")
    return {"map": found, "matched": found >= 0}


def score_maps(pairs: list[Pair], results: list[Arrays], pool: Executor | None) -> Evaluation:
    """Each result holds its pair's `map`, and whatever else `match_pairs` gives that it has."""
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
        records.append(names | _measures(pair, results[k], errors[k]))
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
        for name in _FURTHER_COLUMNS:
            if values := [records[k][name] for k in members if name in records[k]]:
                summary[group][name] = float(np.mean(values))
    further = [name for name in _FURTHER_COLUMNS if name in summary["all"]]
    header = ["Geodesic error x 100", "pairs", "mean", "median", "worst", "worst pair"]
    table = format_table(
        header + [_FURTHER_COLUMNS[name] for name in further],
        [
            [group, *list(row.values())[:5], *(row.get(name, "") for name in further)]
            for group, row in summary.items()
        ],
    )
    if methods := Counter(record["method"] for record in records if "method" in record):
        table += "\nFirst maps: " + ", ".join(f"{n} by {name}" for name, n in methods.most_common())
    panel = Curves("geodesic error × 100", THRESHOLDS.tolist(), shares)
    return Evaluation(summary, records, [panel], table)


def _measures(pair: Pair, result: Arrays, errors: np.ndarray) -> dict[str, Any]:
    (here, there), vertices = _scored_points(pair), pair.target.shape.vertices
    found = result["map"][here]
    measures: dict[str, Any] = {"error": float(errors.mean()), "seconds": None}
    measures |= {
        name: result[name].item()
        for name in ("seconds", "method", "flagged", "expected")
        if name in result
    }
    if (found >= 0).all():
        measures["distance"] = float(lengths(vertices[found] - vertices[there]).mean())
    if "matched" in result and pair.listed is not None and (pair.listed[:, 1] < 0).any():
        claimed, true = result["matched"][pair.listed[:, 0]], pair.listed[:, 1] >= 0
        measures["overlap"] = float((claimed & true).sum() / (claimed | true).sum())
    if "confidence" in result and len(errors) > 1:
        order = np.argsort(-result["confidence"][here], kind="stable")
        measures["by_confidence"] = [
            float(half.mean()) for half in np.array_split(errors[order], 2)
        ]
    return measures


def _scored_points(pair: Pair) -> tuple[Indices, Indices]:
    here, there = pair.truth()
    kept = np.sort(np.random.default_rng(0).permutation(len(here))[:_MOST_SCORED])
    return here[kept], there[kept]


def _score(job: tuple[Shape, list[Indices], list[Indices]]) -> Arrays:
    target, predicted, truth = job
    found, true = np.concatenate(predicted), np.concatenate(truth)
    if target.is_mesh:
        errors = geodesic_error(target, np.maximum(found, 0), true)
    else:
        errors = (
            lengths(target.vertices[found] - target.vertices[true])
            / cloud_copy(target.vertices).frame.scale
        )
    # A point that has a partner but was given none counts as one on the wrong part does.
    return {
        "errors": np.where(found < 0, 1, errors),
        "cuts": np.cumsum([len(rows) for rows in truth])[:-1],
    }
