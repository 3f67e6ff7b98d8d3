"""DispVoxNets beside CPD and non-rigid ICP, on the same pairs. Needs the `peers` extra.

    python eval/registration_tables.py DATA [DATA ...] --runs RUNS -o OUT

RUNS holds, for each set, a run folder or weights file of the same name, trained with `hold_out`.
The peers are tuned on training pairs. They are slow, so OUT keeps their results for next time.
"""

import argparse
import json
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from registration_peers import PEERS, SETTINGS, SPOILED_SETTINGS
from threadpoolctl import threadpool_limits

from jaxmorph.datasets.sequences import Registered, load_registered
from jaxmorph.evaluation.registration import (
    CONDITIONS,
    Trial,
    benchmark_pairs,
    evaluate_registration,
    partner_error,
    plot_errors,
    summary,
    trials,
)
from jaxmorph.io.atomic import atomic_path


def peer_error(peer: str, settings: dict, trial: Trial) -> float:
    with threadpool_limits(1):
        return partner_error(PEERS[peer](trial, **settings), trial.partners)


def peer_results(
    group: Registered, peer: str, args: argparse.Namespace, pool: ProcessPoolExecutor
) -> dict:
    """`{condition: result}`, with the settings that each used."""
    name = Path(group.name).stem
    file = args.output / f"{name}.{peer.replace(' ', '-')}.{args.pairs}.{args.seed}.json"
    done = json.loads(file.read_text()) if file.exists() else {}

    def run(choices: list[dict], condition: str, count: int, training: bool) -> list[dict]:
        pairs = benchmark_pairs(group, count, args.seed, training)
        cases = list(trials(group, pairs, condition, args.seed))
        jobs = [pool.map(partial(peer_error, peer, settings), cases) for settings in choices]
        return [summary(list(job)) | {"settings": s} for job, s in zip(jobs, choices, strict=True)]

    def best(choices: list[dict], condition: str, count: int) -> dict:
        errors = [result["mean"] for result in run(choices, condition, count, training=True)]
        return choices[np.nanargmin(errors)]

    for condition in args.conditions:
        # Non-rigid ICP only ever sees the clean template's mesh.
        if condition in done or (peer == "non-rigid ICP" and condition.endswith("template")):
            continue
        if condition == "clean":
            settings = best(SETTINGS[peer], condition, 4)
        else:
            settings = done["clean"]["settings"]
        if condition.startswith(("noise", "outliers")):
            settings = best([settings | change for change in SPOILED_SETTINGS[peer]], condition, 2)
        (done[condition],) = run([settings], condition, args.pairs, training=False)
        with atomic_path(file) as temporary:
            temporary.write_text(json.dumps(done))
    return done


def markdown(sets: dict[str, dict]) -> str:
    lines = [f"| Clouds | Method | {' | '.join(sets)} |", "|---" * (len(sets) + 2) + "|"]
    rows = dict.fromkeys((c, m) for errors in sets.values() for c in errors for m in errors[c])
    for condition, method in rows:
        results = [errors[condition].get(method) for errors in sets.values()]
        cells = [f"{r['mean']:.2f} ± {r['spread']:.2f}" if r else "" for r in results]
        lines.append(f"| {condition} | {method} | {' | '.join(cells)} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--runs", type=Path, help="without it, only the peers run")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--pairs", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--conditions", nargs="+", default=CONDITIONS, help="for the peers")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    args = parser.parse_args()

    groups = {data: load_registered(data)[0] for data in args.data}
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(args.workers, context) as pool, ThreadPoolExecutor(16) as threads:
        peers = {
            (data, peer): threads.submit(peer_results, groups[data], peer, args, pool)
            for data in args.data
            for peer in PEERS
        }
        results = {key: job.result() for key, job in peers.items()}
    if args.runs is None:
        return
    sets = {}
    for data in args.data:
        run = args.runs / data.stem
        weights = run if run.exists() else run.with_suffix(".safetensors")
        ours = evaluate_registration(
            data, weights=weights, output=args.output / data.stem, pairs=args.pairs, seed=args.seed
        )
        sets[data.stem] = ours["errors"]
        for peer in PEERS:
            for condition, result in results[data, peer].items():
                ours["errors"][condition][peer] = result
    plot_errors(args.output / "registration.png", sets)
    print(markdown(sets))


if __name__ == "__main__":
    main()
