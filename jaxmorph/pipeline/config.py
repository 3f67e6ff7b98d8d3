"""Options of `correspond_shapes` and `interpolate_shapes`."""

from dataclasses import dataclass, fields
from typing import Literal, get_args

from jaxmorph.errors import InputError

DEFAULT_FRAMES = 17


@dataclass(frozen=True)
class MatchOptions:
    """What is done around the networks.

    Args:
        refine: After the network: alignment in space, Smooth Shells, both, or none.
        fit: Tune the spectral encoder on the pair itself; auto does when its map scores badly.
            The tuned map is kept only if it scores better.
        fit_steps: Steps of that tuning.
        polish: End a morph on the aligned shape and make its frames locally rigid.
            Without it, the frames are the interpolator's own.
        placement: Where a morph ends: keep the target where it lies, or align it with the
            source. auto keeps it if both plausibly share one coordinate frame.
    """

    refine: Literal["align", "shells", "both", "none"] = "align"
    fit: Literal["auto", "always", "never"] = "auto"
    fit_steps: int = 24
    polish: bool = True
    placement: Literal["auto", "keep", "align"] = "auto"

    def __post_init__(self) -> None:
        for field in fields(self):
            allowed, value = get_args(field.type), getattr(self, field.name)
            if allowed and value not in allowed:
                raise InputError(f"{field.name} must be one of {', '.join(allowed)}, not {value!r}")
        if self.fit_steps < 1:
            raise InputError(f"fit_steps must be 1 or more, not {self.fit_steps}")
