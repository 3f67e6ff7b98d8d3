"""Writing shapes and arrays."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from jaxmorph.io.atomic import PathLike, atomic_path
from jaxmorph.io.read import ShapeLike, as_shape


def save_shape(path: PathLike, shape: ShapeLike, colours: ArrayLike | None = None) -> None:
    """Write a mesh or point cloud in the format that the suffix names."""
    import trimesh

    shape = as_shape(shape)
    if Path(path).suffix == ".npz":
        return save_arrays(path, vertices=shape.vertices, faces=shape.faces)
    with atomic_path(path) as temporary:
        trimesh.Trimesh(shape.vertices, shape.faces, process=False).export(temporary)


def save_arrays(path: PathLike, /, **arrays: ArrayLike) -> None:
    """Write named arrays as one `.npz`."""
    with atomic_path(path) as temporary, open(temporary, "wb") as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]


def save_indices(path: PathLike, indices: ArrayLike) -> None:
    """Write one integer a line."""
    with atomic_path(path) as temporary:
        np.savetxt(temporary, np.asarray(indices), fmt="%d")
