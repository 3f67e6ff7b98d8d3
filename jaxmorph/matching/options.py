"""Options of `correspond_shapes` and `interpolate_shapes`."""

from dataclasses import dataclass
from typing import Literal

from jaxmorph.settings import Settings

DEFAULT_FRAMES = 17
End = Literal["pose", "surface"]
Method = Literal["auto", "points", "spectral", "rigid", "dispvox"]


@dataclass(frozen=True)
class MatchOptions(Settings):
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
        method: Try only this source of a first map. auto tries the likeliest first and keeps the
            best; given weights, it uses those alone.
    """

    refine: Literal["align", "shells", "both", "none"] = "align"
    fit: Literal["auto", "always", "never"] = "auto"
    fit_steps: int = 24
    polish: bool = True
    placement: Literal["auto", "keep", "align"] = "auto"
    method: Method = "auto"

    def check(self) -> None:
        self.require_positive("fit_steps")
