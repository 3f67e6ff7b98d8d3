"""The working copy of any shape, and what a shape must have to get one."""

import numpy as np
from jaxtyping import Bool

from jaxmorph.errors import InputError
from jaxmorph.geometry.clouds import cloud_copy
from jaxmorph.geometry.mesh import face_areas
from jaxmorph.geometry.working import WorkingCopy, working_copy
from jaxmorph.io.shape import Shape, filled


def require_extent(shape: Shape) -> Shape:
    """Refuse a shape that is a single place."""
    if (filled(shape.vertices) == filled(shape.vertices)[0]).all():
        raise InputError(f"{shape.name}: all its points are identical, so it has no shape")
    return shape


def has_area(shape: Shape) -> bool:
    if not shape.is_mesh:
        return False
    extent = np.ptp(shape.vertices[shape.faces[:, 0]], axis=0).max()
    return bool(face_areas(shape.vertices, shape.faces).sum() > 1e-12 * extent**2)


def require_mesh(shape: Shape, needer: str) -> Shape:
    """Refuse what has no surface."""
    if not shape.is_mesh:
        raise InputError(f"{shape.name}: has no faces, and {needer} needs a mesh")
    if not has_area(shape):
        raise InputError(f"{shape.name}: its faces have no area")
    return shape


def work_on(shape: Shape, usable: Bool[np.ndarray, " n"] | None = None) -> WorkingCopy:
    """The copy of a mesh or cloud, or of its `usable` vertices. The others are tied to it too."""
    if not require_extent(shape).is_mesh:
        return cloud_copy(filled(shape.vertices), slice(None) if usable is None else usable)
    faces = require_mesh(shape, "this").faces
    return working_copy(shape.vertices, faces if usable is None else faces[usable[faces].all(1)])
