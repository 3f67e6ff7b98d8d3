"""Options of `register_shapes`."""

from dataclasses import dataclass
from typing import Literal

from jaxmorph.matching.options import Method
from jaxmorph.settings import Settings


@dataclass(frozen=True)
class RegisterOptions(Settings):
    """What surrounds the networks.

    Args:
        rigid_start: Search for the turn, shift and scale between the clouds. Without it they must
            share their units and face roughly the same way.
        polish: Finish with a robust, locally rigid fit to the reference. Without either
            of these two, the first map is always that of DispVoxNets.
        method: Try only this source of a first map. auto tries the likeliest first and keeps the
            best; given weights, it uses those alone.
        motion: Bend the template; or only turn, shift and scale it; or only turn and shift it.
    """

    rigid_start: bool = True
    polish: bool = True
    method: Method = "auto"
    motion: Literal["bending", "similar", "rigid"] = "bending"

    def check(self) -> None:
        voxels_only = not (self.rigid_start and self.polish)
        allowed = not voxels_only or self.method in ("auto", "dispvox")
        self.require("method", allowed, "auto or dispvox without rigid_start or polish")
