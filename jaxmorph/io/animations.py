"""One shape moving through frames: as a GLB that viewers play, an .npz or a folder of meshes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from jaxmorph.io.atomic import PathLike, names_folder
from jaxmorph.io.formats.gltf.write import MOST_TARGETS, write_animation
from jaxmorph.io.moved import current_extras
from jaxmorph.io.shape import Shape
from jaxmorph.io.validate import validated_frames
from jaxmorph.io.write import (
    check_mesh_folder,
    note_left_out,
    output_file,
    save_arrays,
    save_mesh_folder,
)
from jaxmorph.io.writers import left_out

SECONDS = 2.0
# A share of the shape's size.
_VISIBLE = 1e-3


def check_animation(path: PathLike) -> None:
    """Refuse, before any work, a folder that holds other things."""
    if names_folder(path):
        check_mesh_folder(path)


def save_animated_glb(
    path: PathLike,
    shape: Shape,
    frames: ArrayLike,
    colours: np.ndarray | None = None,
    seconds: float = SECONDS,
) -> None:
    """Write `shape` at the first of `frames` (frames × n × 3), and the rest as morph targets."""
    positions = validated_frames(frames, shape.faces, str(path))[0]
    first = replace(
        shape, vertices=positions[0], extras=shape.extras and replace(shape.extras, rig=None)
    )
    later = None if colours is None else colours[1:]
    first = first if colours is None else replace(first, colours=colours[0])
    with output_file(path) as file:
        miss = write_animation(file, first, current_extras(first), positions[1:], later, seconds)
    rigged = shape.extras is not None and shape.extras.rig is not None
    lost = left_out(first, ".glb") + ["the rig, which the frames replace"] * rigged
    fine = f"motion of up to {miss:.2g}, since viewers take {MOST_TARGETS} morph targets"
    note_left_out(path, lost + [fine] * bool(miss > _VISIBLE * np.ptp(positions[0], axis=0).max()))


def save_animation(
    path: PathLike,
    shape: Shape,
    frames: np.ndarray,
    colours: np.ndarray | None = None,
    seconds: float = SECONDS,
) -> None:
    """`colours`, if given, has a row for each frame."""
    if names_folder(path):
        save_mesh_folder(path, shape, frames, colours)
    elif Path(path).suffix.lower() == ".glb":
        save_animated_glb(path, shape, frames, colours, seconds)
    else:
        painted = {} if colours is None else {"colours": colours}
        save_arrays(path, vertices=frames, faces=shape.faces, **painted)
        note_left_out(path, left_out(replace(shape, colours=None) if painted else shape, None))
