"""Choosing the side from which to look at shapes."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from jaxtyping import Float

Axis = Literal["+x", "-x", "+y", "-y", "+z", "-z"]

_SAMPLE = 5000
_TURN, _TILT = np.radians(20), np.radians(10)


def choose_view(
    point_sets: Sequence[Float[np.ndarray, "_ 3"]], up: Axis | None = None
) -> tuple[Axis, Float[np.ndarray, "3 3"]]:
    """The up axis, and a rotation whose rows point right, up and towards the eye.

    Up is +y, or +z for shapes that are much taller that way. The eye looks at the broad side,
    from a little to the right and above.
    """
    samples = [points[:: len(points) // _SAMPLE + 1] for points in point_sets]
    offsets = np.concatenate([sample - np.median(sample, axis=0) for sample in samples])
    spread = np.quantile(np.abs(offsets), 0.9, axis=0)
    if up is None:
        up = "+z" if spread[2] > 2 * spread[1] else "+y"
    upward = np.eye(3)["xyz".index(up[1])] * (1 if up[0] == "+" else -1)

    # Shapes face +z where y is up (glTF), and -y where z is up (Blender).
    front = np.array([0.0, -1, 0] if up[1] == "z" else [0.0, 0, 1])
    right = np.cross(upward, front)
    level = offsets.clip(-2 * spread.max(), 2 * spread.max()) @ (right - 1j * front)
    heading = np.angle(np.sum(level**2)) / 2 + _TURN
    ahead = np.cos(heading) * front + np.sin(heading) * right
    eye = np.cos(_TILT) * ahead + np.sin(_TILT) * upward
    across = np.cross(upward, ahead)
    return up, np.stack([across, np.cross(eye, across), eye])
