"""The commands on many shapes. Each keeps its finished work until the output is written."""

from pathlib import Path

import jax
from numpy.typing import ArrayLike

from jaxmorph.atlas.result import Atlas, earlier_files
from jaxmorph.atlas.shapes import atlas_of
from jaxmorph.commands.pairs import input_files
from jaxmorph.datasets.collection import Shapes, members_of
from jaxmorph.datasets.journal import Journal
from jaxmorph.io.animations import check_animation
from jaxmorph.io.atomic import PathLike, check_output
from jaxmorph.io.read import ShapeLike, as_shape
from jaxmorph.io.writers import check_holds
from jaxmorph.models.store import Model, as_model
from jaxmorph.tracking.shapes import FRAMES_A_SECOND, TRACK_SUFFIXES, Track, check_fps, tracked

_PROGRESS = ".jaxmorph-progress"


def track_files(
    template: ShapeLike,
    frames: Shapes,
    output: PathLike,
    *,
    fps: float = FRAMES_A_SECOND,
    weights: PathLike | Model | None = None,
) -> Track:
    """`track_shapes`, then `Track.save`. After a kill, the same call resumes."""
    path = check_output(output, input_files(template, frames, weights), TRACK_SUFFIXES).resolve()
    check_fps(fps)
    check_animation(output)
    shape = check_holds(output, as_shape(template, name="template", gaps=True))
    model = None if weights is None else as_model(weights)
    journal = Journal(path.with_name(f"{_PROGRESS}-{path.name}"), model)
    result = tracked(shape, members_of(frames, [output]), model, journal)
    result.save(output, fps)
    journal.discard()
    return result


def atlas_files(
    folder: Shapes,
    output: PathLike,
    *,
    template: ShapeLike | None = None,
    landmarks: PathLike | ArrayLike | None = None,
    weights: PathLike | Model | None = None,
) -> Atlas:
    """`atlas_shapes`, then `Atlas.save`. After a kill, the same call resumes.

    With several hosts, each makes the same call, and process 0 writes.
    """
    check_output(output, input_files(folder, template, landmarks, weights))
    earlier_files(output)
    model = None if weights is None else as_model(weights)
    journal = Journal(Path(output, _PROGRESS), model)
    result = atlas_of(folder, template, landmarks, model, journal, output)
    if jax.process_index() == 0:
        result.save(output)
        journal.discard()
    return result
