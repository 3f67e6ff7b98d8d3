"""The default calls on the test sets: their errors, and how well the report tells them.

    python eval/scan_results.py DATA -o OUT [--workers N]

DATA holds FAUST_r, SMAL_r, SHREC20 and the labelled folders below. Sets already in OUT are kept.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

import numpy as np
import trimesh

import jaxmorph as jm
from jaxmorph.datasets.benchmarks import Pair
from jaxmorph.evaluation.matching import match_pairs, score_maps
from jaxmorph.evaluation.pairs import benchmark_pairs
from jaxmorph.io.atomic import atomic_path
from jaxmorph.sharding import Arrays, job_pool, run_jobs

SCANS = "FAUST_cuts FAUST_views PFAUST_M PFAUST_H TOPKIDS TOSCA_gorilla PARTIALSMAL mouse_skulls"
SETS = dict.fromkeys(SCANS.split(), "folder") | {
    "SHREC20": "shrec20",
    "SMAL_r": "smal",
    "FAUST_r": "faust",
}
WITHOUT_FACES = ("FAUST_cuts", "FAUST_views")


def registered(pair: Pair) -> Arrays:
    result = jm.register_shapes(pair.source.shape.vertices, pair.target.shape.vertices)
    report = result.report
    facts = {
        "flagged": bool(report.problems),
        "method": report.method,
        "expected": 100 * report.expected_error,
    }
    return {"map": result.template_to_reference} | {k: np.array(v) for k, v in facts.items()}


def unlike_pairs(data: Path) -> list[tuple[jm.Shape, jm.Shape]]:
    body, animal, skull = (
        benchmark_pairs(SETS[name], data / name, pairs=1)[0].source.shape
        for name in ("FAUST_r", "SMAL_r", "mouse_skulls")
    )
    plain = [
        trimesh.creation.icosphere(4),
        trimesh.creation.torus(1, 0.3, 90, 40),
        trimesh.creation.box(),
    ]
    things = [jm.Shape(np.array(mesh.vertices), np.array(mesh.faces)) for mesh in plain]
    things.append(jm.Shape(np.linspace(0, 1, 3000)[:, None] * [1.0, 2, 3]))
    pairs = [(shape, thing) for shape in (body, animal, skull) for thing in things]
    return [*pairs, (things[0], body), (things[1], animal), (body, skull), (skull, animal)]


def judged(pair: tuple[jm.Shape, jm.Shape]) -> Arrays:
    return {"flagged": np.array(bool(jm.correspond_shapes(*pair).report.problems))}


def records_of(name: str, data: Path, pool: object) -> list[dict]:
    if name == "unlike things":
        found = run_jobs(judged, unlike_pairs(data), pool, name)
        return [{"error": 100.0, "flagged": bool(each["flagged"])} for each in found]
    folder = name.removesuffix(" without faces")
    pairs = benchmark_pairs(SETS[folder], data / folder)
    if name == folder:
        return score_maps(pairs, match_pairs(pairs, None, jm.MatchOptions(), pool), pool).pairs
    return score_maps(pairs, run_jobs(registered, pairs, pool, name), pool).pairs


def row(name: str, records: list[dict]) -> str:
    def mean(key: str) -> np.ndarray | None:
        values = [record[key] for record in records if record.get(key) is not None]
        return np.mean(values, axis=0) if values else None

    halves, methods = mean("by_confidence"), Counter(r["method"] for r in records if "method" in r)
    numbers = [mean("error"), max(r["error"] for r in records), mean("distance"), mean("overlap")]
    numbers += [None if halves is None else halves[0] / halves[1], mean("flagged")]
    cells = [name, len(records), *("" if n is None else f"{n:.2f}" for n in numbers), dict(methods)]
    return "| " + " | ".join(map(str, cells)) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--workers", type=int)
    args, everything = parser.parse_args(), []
    args.output.mkdir(parents=True, exist_ok=True)
    print("| Set | Pairs | Mean | Worst | File units | IoU | Sure / unsure | Flagged | Methods |")
    with job_pool(args.workers) as pool:
        for name in [*SETS, *(f"{name} without faces" for name in WITHOUT_FACES), "unlike things"]:
            if not (file := args.output / f"{name}.json").exists():
                records = records_of(name, args.data, pool)
                with atomic_path(file) as temporary:
                    temporary.write_text(json.dumps(records))
            everything += (records := json.loads(file.read_text()))
            print(row(name, records), flush=True)
    errors, flagged = (np.array([r[key] for r in everything]) for key in ("error", "flagged"))
    for label, chosen in ("over 10", errors > 10), ("under 5", errors < 5):
        print(f"Flagged {flagged[chosen].sum()} of {chosen.sum()} results with error {label}")


if __name__ == "__main__":
    main()
