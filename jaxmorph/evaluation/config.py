"""The names of the benchmarks."""

from typing import Literal, get_args

Benchmark = Literal[
    "faust",
    "smal",
    "shrec20",
    "folder",
    "sequence",
    "generated",
    "faust-interpolation",
    "smal-interpolation",
    "hands-interpolation",
    "sequence-interpolation",
    "registration",
]
Split = Literal["test", "train"]

BENCHMARKS: tuple[str, ...] = get_args(Benchmark)
# These fix their own pairs. The others draw `DEFAULT_PAIRS`.
PUBLISHED = ("faust", "smal", "shrec20", "folder")
DEFAULT_PAIRS = 20
