"""A mesh or point cloud on the host."""

from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float, Int, UInt8


@dataclass(frozen=True, eq=False)
class Shape:
    """Vertices in file order, as float64, and triangles counted from 0 (none for points)."""

    vertices: Float[np.ndarray, "n 3"]
    faces: Int[np.ndarray, "f 3"] = field(default_factory=lambda: np.empty((0, 3), np.int64))
    name: str = "shape"
    colours: UInt8[np.ndarray, "n 3"] | None = None

    @property
    def is_mesh(self) -> bool:
        return len(self.faces) > 0
