"""Options of `register_shapes`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RegisterOptions:
    """What surrounds the networks.

    Args:
        rigid_start: Search for the turn, shift and scale between the clouds. Without it they must
            share their units and face roughly the same way.
        polish: Finish with a robust, locally rigid fit to the reference.
    """

    rigid_start: bool = True
    polish: bool = True
