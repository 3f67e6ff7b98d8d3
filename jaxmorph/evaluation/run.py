"""`evaluate`: one call for every benchmark."""

import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, get_args

import jax
from numpy.typing import ArrayLike

from jaxmorph.errors import InputError
from jaxmorph.evaluation.config import BENCHMARKS, DEFAULT_PAIRS, Benchmark, Split
from jaxmorph.evaluation.interpolation import morph_pair, summarise_morphs
from jaxmorph.evaluation.matching import given_map, match_pairs, score_maps
from jaxmorph.evaluation.pairs import benchmark_pairs
from jaxmorph.evaluation.result import Evaluation
from jaxmorph.io.atomic import PathLike, check_output
from jaxmorph.matching.options import MatchOptions
from jaxmorph.models.store import Model, as_model
from jaxmorph.progress import stage
from jaxmorph.settings import as_plain
from jaxmorph.sharding import job_pool, run_jobs

_DEFAULT_OPTIONS = MatchOptions()


def evaluate(
    benchmark: Benchmark,
    data: PathLike,
    *,
    output: PathLike | None = None,
    weights: PathLike | Model | None = None,
    maps: PathLike | Mapping[str, ArrayLike] | None = None,
    split: Split = "test",
    pairs: int | None = None,
    seed: int = 0,
    options: MatchOptions = _DEFAULT_OPTIONS,
    move_target: bool = False,
    workers: int | None = None,
) -> Evaluation:
    """Score jaxmorph, or another tool's maps, on a benchmark.

    Args:
        benchmark: Which protocol to follow.
        data: The data set's folder as unpacked, or an `.npz` sequence.
        output: A folder for `BENCHMARK.json` and the picture `BENCHMARK.png`.
        weights: A weights file, a run folder or a model; by default the bundled weights.
        maps: Score the files `SOURCE__TARGET.txt` in this folder, or arrays under those names,
            and run no model.
        split: Choose settings on "train", and report "test".
        pairs: Score this many pairs, drawn by `seed`. By default all of FAUST_r, SMAL_r,
            SHREC'20 or a folder for matching, and 20 otherwise.
        seed: Draws the pairs, the numbering of a sequence's vertices, and the targets' turns.
        options: The options of `correspond_shapes`.
        move_target: Turn each target at random, scale it by 1,000 and move it by 1e6.
        workers: Use this many processes of one CPU thread each, instead of the local devices.
    """
    chosen = {
        "maps": maps is not None,
        "options": options != _DEFAULT_OPTIONS,
        "split": split != "test",
        "move_target": move_target,
        "workers": workers is not None,
        "weights": weights is not None,
    }
    _check_choices(benchmark, split, {name for name in chosen if chosen[name]})
    for name, value, least in (("pairs", pairs, 1), ("workers", workers, 1), ("seed", seed, 0)):
        if value is not None and value < least:
            raise InputError(f"{name} must be {least} or more, not {value}")
    if benchmark == "registration":
        return _registration(data, weights, output, pairs or DEFAULT_PAIRS, seed)
    record = None if output is None else Path(output) / f"{benchmark}.json"
    if record is not None:
        check_output(record, [data, weights], [".json"])
        check_output(record.with_suffix(".png"), [data, weights], [".png"])

    drawn: dict[str, Any] = dict(split=split, pairs=pairs, seed=seed, move_target=move_target)
    with stage("Reading the benchmark"):
        cases = benchmark_pairs(benchmark, data, **drawn)
    settings = {"benchmark": benchmark, "data": os.fspath(data)} | drawn
    with job_pool(workers) as pool:
        if maps is not None:
            settings["maps"] = "in memory" if isinstance(maps, Mapping) else os.fspath(maps)
            result = score_maps(cases, [given_map(maps, pair) for pair in cases], pool)
        else:
            # Read once, so that a run which is still training is scored at one step throughout.
            model = None if weights is None else jax.device_get(as_model(weights))
            settings |= _describe(weights, model, options)
            if benchmark.endswith("-interpolation"):
                work = partial(morph_pair, weights=model, options=options)
                result = summarise_morphs(cases, run_jobs(work, cases, pool, "Interpolating"))
            else:
                result = score_maps(cases, match_pairs(cases, model, options, pool), pool)
    result = replace(result, settings=settings)
    if record is not None and jax.process_index() == 0:
        result.save(record)
    return result


def _check_choices(benchmark: str, split: str, chosen: set[str]) -> None:
    for name, value, known in (
        ("benchmark", benchmark, BENCHMARKS),
        ("split", split, get_args(Split)),
    ):
        if value not in known:
            raise InputError(f"{name} must be one of {', '.join(known)}, not {value!r}")
    if benchmark == "registration":
        unused, case = chosen - {"weights"}, benchmark
    elif benchmark.endswith("-interpolation"):
        unused, case = chosen & {"maps"}, benchmark
    else:
        unused, case = chosen & {"weights", "options"} if "maps" in chosen else set(), "given maps"
    if unused:
        raise InputError(f"{' and '.join(sorted(unused))}: not used when scoring {case}")


def _describe(weights: Any, model: Model | None, options: MatchOptions) -> dict[str, Any]:
    origin = os.fspath(weights) if isinstance(weights, str | os.PathLike) else "a model in memory"
    return {
        "weights": "bundled" if weights is None else origin,
        "model": model and as_plain(model.config),
        "options": asdict(options),
        "jaxmorph": version("jaxmorph"),
        "jax": jax.__version__,
    }


def _registration(
    data: PathLike, weights: Any, output: PathLike | None, pairs: int, seed: int
) -> Evaluation:
    from jaxmorph.evaluation.registration import error_table, evaluate_registration

    found = evaluate_registration(data, weights=weights, output=output, pairs=pairs, seed=seed)
    errors = found.pop("errors")
    records = [{"source": source, "target": target} for source, target in found.pop("pairs")]
    return Evaluation(errors, records, [], error_table(errors), found)
