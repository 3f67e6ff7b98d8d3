"""The pairs of each benchmark."""

from dataclasses import dataclass, replace
from functools import cache
from itertools import permutations
from typing import TypeVar

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from jaxmorph.datasets import benchmarks
from jaxmorph.datasets.benchmarks import Labelled, Pair
from jaxmorph.datasets.folders import folder_pairs
from jaxmorph.datasets.sequences import load_registered
from jaxmorph.errors import InputError
from jaxmorph.evaluation.config import DEFAULT_PAIRS, PUBLISHED, Benchmark, Split
from jaxmorph.io.atomic import PathLike

Item = TypeVar("Item")
FRAMES_APART = 4
_LOADERS = {
    "faust": benchmarks.faust_pairs,
    "smal": benchmarks.smal_pairs,
    "shrec20": benchmarks.shrec20_pairs,
}


@dataclass(frozen=True, eq=False, kw_only=True)
class TrackedPair(Pair):
    """Two frames of a sequence, with the frames between them in the source's vertex order."""

    between: Float[np.ndarray, "frames n 3"]


def benchmark_pairs(
    benchmark: Benchmark,
    data: PathLike,
    *,
    split: Split = "test",
    pairs: int | None = None,
    seed: int = 0,
    move_target: bool = False,
) -> list[Pair]:
    """The pairs that `evaluate` scores when given the same arguments."""
    name, _, morphing = benchmark.partition("-")
    count = DEFAULT_PAIRS if pairs is None and benchmark not in PUBLISHED else pairs
    if name not in _LOADERS and split != "test":
        raise InputError(f"{benchmark} has no {split} split")
    if name == "sequence":
        chosen = _sequence_pairs(data, count, seed, tracked=bool(morphing))
    else:
        if name in _LOADERS:
            every = _LOADERS[name](data, split)
        elif name == "folder":
            every = folder_pairs(data)
        else:
            every = benchmarks.generated_pairs(data, "hands" if name == "hands" else None)
        every = [pair for pair in every if not morphing or pair.source is not pair.target]
        chosen = _subset(every, count, seed)
    if not chosen:
        raise InputError(f"{data}: holds too few shapes to make a pair for {benchmark}")
    if not move_target:
        return chosen
    rng = np.random.default_rng(seed)

    @cache
    def moved(target: Labelled) -> Labelled:
        vertices = 1e3 * Rotation.random(rng=rng).apply(target.shape.vertices) + 1e6
        return replace(target, shape=replace(target.shape, vertices=vertices))

    return [replace(pair, target=moved(pair.target)) for pair in chosen]


def _subset(items: list[Item], count: int | None, seed: int) -> list[Item]:
    return [items[k] for k in np.sort(np.random.default_rng(seed).permutation(len(items))[:count])]


def _sequence_pairs(data: PathLike, count: int | None, seed: int, tracked: bool) -> list[Pair]:
    sequence, *others = load_registered(data)
    shapes = sequence.shapes
    if others or sequence.rows is not None:
        raise InputError(f"{data}: expected one sequence, whose frames share their vertex order")
    if not shapes[0].is_mesh:
        raise InputError(f"{data}: has no faces; score point clouds with `registration`")

    @cache
    def frame(k: int) -> Labelled:
        return benchmarks.renumbered(f"frame_{k:03}", shapes[k], np.random.default_rng([seed, k]))

    if not tracked:
        ends = _subset(list(permutations(range(len(shapes)), 2)), count, seed)
        return [Pair(frame(a), frame(b)) for a, b in ends]
    pairs: list[Pair] = []
    for start in _subset(list(range(len(shapes) - FRAMES_APART)), count, seed):
        source = frame(start)
        frames = np.array([shape.vertices for shape in shapes[start + 1 : start + FRAMES_APART]])
        between = np.repeat(source.shape.vertices[None], len(frames), axis=0)
        between[:, source.rows] = frames[:, source.labels]
        pairs.append(TrackedPair(source, frame(start + FRAMES_APART), between=between))
    return pairs
