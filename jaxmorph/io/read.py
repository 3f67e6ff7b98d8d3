"""Shapes from files, folders and arrays."""

import os
from pathlib import Path

from numpy.typing import ArrayLike

from jaxmorph.io.atomic import PathLike
from jaxmorph.io.shape import Shape
from jaxmorph.io.validate import validated

ShapeLike = PathLike | Shape | tuple[ArrayLike, ArrayLike] | ArrayLike


def load_shape(path: PathLike) -> Shape:
    """Read a mesh or point cloud."""
    import numpy as np
    import trimesh

    if Path(path).suffix == ".npz":
        with np.load(path) as stored:
            return validated(stored["vertices"], stored.get("faces"), str(path))
    if Path(path).suffix == ".npy":
        return validated(np.load(path), None, str(path))
    mesh = trimesh.load(str(path), process=False, maintain_order=True)
    return validated(mesh.vertices, getattr(mesh, "faces", None), str(path))  # type: ignore


def as_shape(shape: ShapeLike, name: str = "shape") -> Shape:
    """A validated shape from a path, a `Shape`, `(vertices, faces)` or an array of points."""
    if isinstance(shape, str | os.PathLike):
        return load_shape(shape)
    if isinstance(shape, Shape):
        return validated(shape.vertices, shape.faces, shape.name, shape.colours)
    if isinstance(shape, tuple) and len(shape) == 2:
        return validated(shape[0], shape[1], name)
    return validated(shape, None, name)


def shape_files(folder: PathLike) -> list[Path]:
    """The shape files in and below a folder, sorted."""
    return sorted(p for p in Path(folder).rglob("*") if p.suffix in (".off", ".obj", ".ply"))
