"""What a reader finds in a file, before validation, and what a writer is given."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Num, UInt8

from jaxmorph.io.extras import Extras
from jaxmorph.io.shape import Shape

# A row with more numbers than this is not a point with its normal, colour and the like.
WIDEST_POINT = 16
# Stores contents beside an output, under a name with the given ending, and returns that name.
Beside = Callable[[str, bytes], str]


class Stored(NamedTuple):
    vertices: Num[np.ndarray, "n 3"]
    faces: Num[np.ndarray, "f corners"] | None = None
    colours: Num[np.ndarray, "n channels"] | None = None
    extras: Extras | None = None

    @staticmethod
    def of(extras: Extras, colours: np.ndarray | None = None) -> "Stored":
        """A plain mesh or cloud carries no extras."""
        plain = not (extras.contents() or extras.unread or extras.groups or extras.properties)
        kept = None if plain and extras.normals is None else extras
        return Stored(extras.rest, extras.polygons.faces, colours, kept)


def with_alpha(shape: Shape, extras: Extras) -> UInt8[np.ndarray, "n 4"] | None:
    if shape.colours is None:
        return None
    opaque = np.full(len(shape.colours), 255, np.uint8)
    return np.c_[shape.colours, opaque if extras.alpha is None else extras.alpha]
