"""Fit the constants of `jaxmorph/report/verdict.py`: from a fit's signs to its expected error.

    python eval/calibrate_verdict.py SETS [--pairs N]

SETS comes from `eval/damaged_sets.py`. Every method's first map of every pair is fitted, as meshes
or as clouds, so that wrong results are as well represented as right ones.
"""

import argparse
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls
from scipy.spatial import KDTree

import jaxmorph as jm
from jaxmorph.datasets.benchmarks import Pair as LabelledPair
from jaxmorph.datasets.folders import folder_pairs
from jaxmorph.matching.candidates import first_maps
from jaxmorph.matching.fitting import Fitted, fitted
from jaxmorph.matching.pair import Pair
from jaxmorph.preparation.prepared import PreparedShape
from jaxmorph.progress import show_progress, track
from jaxmorph.report.verdict import FAILING_ERROR, NO_OPINION, expected_error, signs_of

# Errors are fitted within this range. Unlike things, which have no true map, count as its top.
RANGE = 0.004, 0.3
SCORED, DETAIL = 200, 7


class Trial(NamedTuple):
    name: str
    result: Fitted
    rows: np.ndarray
    errors: np.ndarray


def results_of(source: jm.Shape, target: jm.Shape, clouds: bool) -> Iterator[Fitted]:
    pair = Pair(*(PreparedShape(jm.Shape(s.vertices) if clouds else s) for s in (source, target)))
    options = jm.MatchOptions(fit="never")
    return (fitted(pair, first) for first in islice(first_maps(pair, None, options), 3))


def trials_of(name: str, case: LabelledPair, clouds: bool) -> Iterator[Trial]:
    rows = np.random.default_rng(0).permutation(np.column_stack(case.truth()))[:SCORED]
    for result in results_of(case.source.shape, case.target.shape, clouds):
        source, target = result.pair.sides
        found = KDTree(target.points).query(source.work.lifting[rows[:, 0]] @ result.there.places)[
            1
        ]
        yield Trial(name, result, rows, jm.geodesic_error(case.target.shape, found, rows[:, 1]))


def all_trials(sets: Path, count: int) -> list[Trial]:
    cases = {folder.name: folder_pairs(folder)[:count] for folder in sorted(sets.iterdir())}
    trials = []
    for name in track(list(cases), "Fitting"):
        for k, case in enumerate(cases[name]):
            trials += trials_of(f"{name} {k}", case, clouds=k % 3 == 2)
    kinds = [cases[name] for name in ("bodies", "animals", "hands", "lumps", "sheets")]
    for k, (ours, theirs) in enumerate(zip(kinds, kinds[2:] + kinds[:2], strict=True)):
        for result in results_of(ours[0].source.shape, theirs[0].target.shape, clouds=k % 2 == 1):
            trials.append(Trial(f"unlike {k}", result, np.empty((0, 2), int), np.array([RANGE[1]])))
    return trials


def regression(signs: np.ndarray, wanted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """No sign of trouble may count in a result's favour. Detail is the one sign that is none."""
    ways = np.where(np.arange(signs.shape[1] - 1) == DETAIL, -1, 1)
    middles, middle = np.average(signs[:, :-1], 0, weights), np.average(wanted, 0, weights)
    roots = np.sqrt(weights)
    slopes = (
        ways * nnls(roots[:, None] * ways * (signs[:, :-1] - middles), roots * (wanted - middle))[0]
    )
    return np.r_[slopes, middle - middles @ slopes]


def report(trials: list[Trial]) -> None:
    results = [trial.result for trial in trials]
    signs, blind = (
        np.array(
            [
                signs_of((r.there.evidence, r.back.evidence), r.pair.copies, opinion or r.opinion)
                for r in results
            ]
        )
        for opinion in (None, NO_OPINION)
    )
    errors = np.array([trial.errors.mean() for trial in trials])
    wanted, known = (
        np.log(errors.clip(*RANGE)),
        np.array([r.opinion.strangeness < 0.5 for r in results]),
    )
    slopes = (
        regression(signs, wanted, 1.0 * known),
        regression(blind, wanted, np.where(known, 0.4, 1)),
    )
    expected = np.array(
        [expected_error(s, r.opinion, slopes) for s, r in zip(signs, results, strict=True)]
    )
    print(
        *(
            f"{name}_OPINION = {s.round(3).tolist()}"
            for name, s in zip(("WITH", "WITHOUT"), slopes, strict=True)
        ),
        sep="\n",
    )
    for label, chosen in ("over 10", errors > 0.1), ("under 5", errors < 0.05):
        flagged = expected[chosen] > FAILING_ERROR
        print(f"Flagged {flagged.sum()} of {len(flagged)} results with error {label}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sets", type=Path)
    parser.add_argument("--pairs", type=int, default=8, help="of each set")
    args = parser.parse_args()
    with show_progress():
        report(all_trials(args.sets, args.pairs))


if __name__ == "__main__":
    main()
