"""A morph as one GLB file that glTF viewers play."""

from numpy.typing import ArrayLike

from jaxmorph.errors import InputError
from jaxmorph.io.atomic import PathLike
from jaxmorph.io.formats import glb_writer
from jaxmorph.io.validate import validated_frames
from jaxmorph.io.write import output_file

SECONDS = 2.0


def check_frame_count(path: PathLike, frames: int) -> None:
    if frames > glb_writer.MOST_TARGETS + 1:
        raise InputError(
            f"{path}: common viewers play at most {glb_writer.MOST_TARGETS + 1} frames of a GLB, "
            f"not {frames}. They blend between frames, so fewer will do; or write an .npz"
        )


def save_animated_glb(
    path: PathLike, frames: ArrayLike, faces: ArrayLike | None, colours: ArrayLike | None = None
) -> None:
    """Write the first of `frames` (frames × n × 3) as the mesh and the rest as morph targets."""
    positions, first = validated_frames(frames, faces, str(path), colours)
    check_frame_count(path, len(positions))
    with output_file(path) as file:
        glb_writer.write(file, first, positions[1:], SECONDS)
