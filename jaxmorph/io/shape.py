"""A mesh or point cloud on the host."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

if TYPE_CHECKING:
    import trimesh

    from jaxmorph.io.extras import Extras


@dataclass(frozen=True, eq=False, repr=False)
class Shape:
    """Vertices in file order, as float64, and triangles counted from 0 (none for points).

    In a cloud, a row of NaN is a point that the scanner missed. It keeps the later rows' numbers.
    `extras` is all else that its file held. It is kept for as long as only the positions change.
    """

    vertices: Float[np.ndarray, "n 3"]
    faces: Int[np.ndarray, "f 3"] = field(default_factory=lambda: np.empty((0, 3), np.int64))
    name: str = "shape"
    colours: UInt8[np.ndarray, "n 3"] | None = None
    extras: "Extras | None" = None

    @property
    def is_mesh(self) -> bool:
        return len(self.faces) > 0

    def to_trimesh(self) -> "trimesh.Trimesh | trimesh.PointCloud":
        """A copy with the same vertices in the same order, then any copies that seams need."""
        from jaxmorph.io.trimeshes import to_trimesh

        return to_trimesh(self)

    def __repr__(self) -> str:
        return f"Shape({self.name!r}, {len(self.vertices):,} vertices, {len(self.faces):,} faces)"


def present(points: Float[np.ndarray, "n 3"]) -> Bool[np.ndarray, " n"]:
    """The rows that are not a depth camera's invalid pixels."""
    return ~np.isnan(points[:, 0])


def filled(points: Float[np.ndarray, "*frames n 3"]) -> Float[np.ndarray, "*frames n 3"]:
    """With a copy of a real point in each row that has none, for work that needs every row."""
    missing = np.isnan(points[..., :1])
    if not missing.any():
        return points
    return np.where(
        missing, np.take_along_axis(points, missing.argmin(axis=-2)[..., None], -2), points
    )
