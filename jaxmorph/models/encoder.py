"""What the library asks of a feature network."""

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable


@runtime_checkable
class Encoder(Protocol):
    """Any `flax.linen.Module` whose call takes a `Surface` and gives a row for each of its rows.

    It may also have an attribute `traits`.
    """

    def lazy_init(self, rngs: Any, *args: Any) -> Any: ...

    def apply(self, variables: Any, *args: Any) -> Any: ...


@dataclass(frozen=True)
class Traits:
    """How an encoder is to be fed and read. The defaults describe the paper's.

    Args:
        eigenpairs: How many it reads from `Surface.spectrum`.
        invariant: No turn changes its features. Otherwise shapes are turned to agree first, and
            whole calls run it on coarse copies of the size that it trains on.
        scans: It needs no faces and no whole shape, so it is given shapes with their holes.
        goal_sharpening: The factor on `sharpness` for the Π that the interpolator follows.
    """

    eigenpairs: int = 0
    invariant: bool = False
    scans: bool = False
    goal_sharpening: float = 1.0
