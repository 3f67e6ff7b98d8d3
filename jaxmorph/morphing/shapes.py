"""`interpolate_shapes`: two or more shapes in, the source moving through the others out."""

from dataclasses import replace
from numbers import Real
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from jaxmorph.deform.warp import transform
from jaxmorph.errors import InputError
from jaxmorph.io.atomic import PathLike
from jaxmorph.io.corners import shown_colours
from jaxmorph.io.landmarks import LandmarksLike
from jaxmorph.io.read import ShapeLike, as_shape
from jaxmorph.io.shape import Shape
from jaxmorph.io.validate import MAX_POSITIONS
from jaxmorph.matching.lifting import placed_target, report_of
from jaxmorph.matching.options import DEFAULT_FRAMES, End, MatchOptions
from jaxmorph.matching.shapes import Features, Solved, solve
from jaxmorph.models.model import MatchModel, has_trained_interpolator
from jaxmorph.models.store import Model, as_model, bundled_model
from jaxmorph.morphing.ends import Key, bender_for, key_of
from jaxmorph.morphing.motion import Motion
from jaxmorph.morphing.paths import Mover
from jaxmorph.morphing.result import Morph
from jaxmorph.progress import stage
from jaxmorph.report.report import Report

_UNPAINTED = 200.0
Targets = ShapeLike | list[ShapeLike]


def _as_targets(given: Targets) -> list[ShapeLike]:
    """A list is several shapes, unless it is rows of coordinates."""
    if not (isinstance(given, list) and given):
        return [given]  # type: ignore[list-item]
    is_row = isinstance(given[0], list | tuple | np.ndarray) and isinstance(given[0][0], Real)
    return [given] if is_row else given  # type: ignore[list-item]


def _colours(source: Shape, solved: list[Solved]) -> list[np.ndarray] | None:
    """The source's, then each key's. A target without any keeps the colours before it."""
    shown = [shown_colours(each.match.target) for each in solved]
    if all(theirs is None for theirs in shown):
        return None
    own = shown_colours(source)
    colours = [np.full(source.vertices.shape, _UNPAINTED) if own is None else own]
    for (match, *_), theirs in zip(solved, shown, strict=True):
        pulled = colours[-1] if theirs is None else match.pull(theirs)
        colours.append(np.where(match.matched[:, None], pulled, colours[-1]))
    return colours


def _report(solved: list[Solved], keys: list[Key]) -> Report:
    """The worst key's, with the problems of all."""
    reports, problems = [], []
    for (match, fit, *_), key in zip(solved, keys, strict=True):
        ours, theirs = fit.pair.copies
        reports.append(
            report_of(fit, ours.vertices, key.fitted, transform(key.placement, theirs.vertices))
        )
        name = f"{match.target.name}: " * (len(keys) > 1)
        problems += [name + problem for problem in reports[-1].problems + match.report.problems]
    worst = max(reports, key=lambda report: report.expected_error)
    return replace(worst, problems=tuple(dict.fromkeys(problems)))


def morph_of(
    solved: list[Solved], model: Model | None, frames: int, end: End, options: MatchOptions
) -> Morph:
    if not (isinstance(model, MatchModel) and has_trained_interpolator(model)):
        model = bundled_model("neuromorph")
    first, last = solved[0], solved[-1]
    source = first.fit.pair.source
    with stage("Interpolating (compiled on first use)"):
        bender = bender_for(first)
        keys = [key_of(each, bender, end, options) for each in solved]
        mover = Mover(model, source.work, bender, first.fit.first.heading, options.polish)
        colours = _colours(source.shape, solved) if end == "surface" else None
        motion = Motion(source, mover, keys, colours)
        vertices = np.empty((frames, *source.shape.vertices.shape))
        for frame, t in zip(vertices, np.linspace(0, 1, frames), strict=True):
            frame[:] = motion.vertices(t)
    target = placed_target(last.fit, keys[-1].placement)
    return Morph(vertices, source.shape.faces, target, last.match, _report(solved, keys), motion)


def interpolate_shapes(
    source: ShapeLike,
    target: Targets,
    *,
    frames: int | None = None,
    end: End = "pose",
    weights: PathLike | Model | None = None,
    landmarks: LandmarksLike | None = None,
    options: MatchOptions = MatchOptions(),
    features: Features | None = None,
    initial: PathLike | ArrayLike | None = None,
) -> Morph:
    """Move `source` to `target`, or smoothly through a list of them.

    `frames` counts both ends; by default there are 16 steps to each target. With `end="pose"` the
    source keeps its own build, and with "surface" it takes the target's surface and colours.
    The other arguments are those of `correspond_shapes`. Where `weights` hold no trained
    interpolator, the bundled one serves.
    """
    source, given = as_shape(source, name="source", gaps=True), _as_targets(target)
    frames = (DEFAULT_FRAMES - 1) * len(given) + 1 if frames is None else frames
    most = MAX_POSITIONS // max(len(source.vertices), 8192)
    if not len(given) < frames <= most:
        raise InputError(
            f"frames must be from {len(given) + 1} to {most:,} for {source.name}, not {frames}"
        )
    if end not in get_args(End):
        raise InputError(f"end must be pose or surface, not {end!r}")
    if given[1:] and any(value is not None for value in (landmarks, features, initial)):
        raise InputError("landmarks, features and initial describe one pair, so take one target")
    targets = [as_shape(shape, name="target", gaps=True) for shape in given]
    model = None if weights is None else as_model(weights)
    solved = [solve(source, targets[0], model, landmarks, options, features, initial)]
    prepared = solved[0].fit.pair.source.settled()
    solved += [solve(prepared, shape, model, None, options) for shape in targets[1:]]
    return morph_of(solved, model, frames, end, options)
