"""What a reader finds in a file, before validation."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Num

# A row with more numbers than this is not a point with its normal, colour and the like.
WIDEST_POINT = 16


class Stored(NamedTuple):
    vertices: Num[np.ndarray, "n 3"]
    faces: Num[np.ndarray, "f corners"] | None = None
    colours: Num[np.ndarray, "n channels"] | None = None
