"""The commands on a pair. Each checks its output first, and returns its result."""

from pathlib import Path

from numpy.typing import ArrayLike

from jaxmorph.deform.warp import save_warp
from jaxmorph.errors import InputError
from jaxmorph.io.animations import check_animation
from jaxmorph.io.atomic import PathLike, check_output
from jaxmorph.io.landmarks import LandmarksLike
from jaxmorph.io.read import ShapeLike, as_shape
from jaxmorph.io.weights import WEIGHTS_NAME
from jaxmorph.io.writers import check_holds
from jaxmorph.matching.options import End, MatchOptions
from jaxmorph.matching.result import MATCH_SUFFIXES, ShapeMatch
from jaxmorph.matching.shapes import Features, correspond_shapes
from jaxmorph.models.store import Model
from jaxmorph.morphing.result import MORPH_SUFFIXES, Morph
from jaxmorph.morphing.shapes import Targets, interpolate_shapes
from jaxmorph.registration.options import RegisterOptions
from jaxmorph.registration.result import REGISTRATION_SUFFIXES, Registration
from jaxmorph.registration.shapes import register_shapes
from jaxmorph.transfer.shapes import TRANSFER_SUFFIXES, Transfer, transfer_shapes


def input_files(*arguments: object) -> list[object]:
    """The files among the arguments, with the weights inside a run folder."""
    listed = [a if isinstance(a, list | tuple) else [a] for a in arguments]
    given = [item for items in listed for item in items]
    folders = [Path(path) for path in given if isinstance(path, str | Path) and Path(path).is_dir()]
    return [*given, *(folder / WEIGHTS_NAME for folder in folders)]


def correspond_files(
    source: ShapeLike,
    target: ShapeLike,
    output: PathLike,
    *,
    weights: PathLike | Model | None = None,
    landmarks: LandmarksLike | None = None,
    options: MatchOptions = MatchOptions(),
    features: Features | None = None,
    initial: PathLike | ArrayLike | None = None,
) -> ShapeMatch:
    """`correspond_shapes`, then `ShapeMatch.save`."""
    check_output(output, input_files(source, target, weights, landmarks, initial), MATCH_SUFFIXES)
    source = check_holds(output, as_shape(source, name="source", gaps=True))
    match = correspond_shapes(
        source,
        target,
        weights=weights,
        landmarks=landmarks,
        options=options,
        features=features,
        initial=initial,
    )
    match.save(output)
    return match


def interpolate_files(
    source: ShapeLike,
    target: Targets,
    output: PathLike,
    *,
    frames: int | None = None,
    end: End = "pose",
    weights: PathLike | Model | None = None,
    landmarks: LandmarksLike | None = None,
    options: MatchOptions = MatchOptions(),
    features: Features | None = None,
    initial: PathLike | ArrayLike | None = None,
) -> Morph:
    """`interpolate_shapes`, then `Morph.save`."""
    check_output(output, input_files(source, target, weights, landmarks, initial), MORPH_SUFFIXES)
    check_animation(output)
    source = check_holds(output, as_shape(source, name="source", gaps=True))
    morph = interpolate_shapes(
        source,
        target,
        frames=frames,
        end=end,
        weights=weights,
        landmarks=landmarks,
        options=options,
        features=features,
        initial=initial,
    )
    morph.save(output)
    return morph


def register_files(
    template: ShapeLike,
    reference: ShapeLike,
    output: PathLike,
    *,
    warp: PathLike | None = None,
    weights: PathLike | Model | None = None,
    landmarks: LandmarksLike | None = None,
    options: RegisterOptions = RegisterOptions(),
) -> Registration:
    """`register_shapes`, then `Registration.save`. `warp` saves the warp too."""
    inputs = input_files(template, reference, weights, landmarks)
    path = check_output(output, inputs, REGISTRATION_SUFFIXES)
    if warp is not None and check_output(warp, inputs, (".npz",)).resolve() == path.resolve():
        raise InputError(f"{warp}: the warp and the moved points need different files")
    template = check_holds(output, as_shape(template, name="template", gaps=True))
    result = register_shapes(
        template, reference, weights=weights, landmarks=landmarks, options=options
    )
    # The warp first: the points can be had from it again, but not it from them.
    if warp is not None:
        save_warp(warp, result.warp)
    result.save(output)
    return result


def transfer_files(
    donor: ShapeLike,
    receiver: ShapeLike,
    output: PathLike,
    *,
    weights: PathLike | Model | None = None,
    landmarks: LandmarksLike | None = None,
    options: MatchOptions = MatchOptions(),
    initial: PathLike | ArrayLike | None = None,
) -> Transfer:
    """`transfer_shapes`, then `Transfer.save`."""
    check_output(
        output, input_files(donor, receiver, weights, landmarks, initial), TRANSFER_SUFFIXES
    )
    receiver = check_holds(output, as_shape(receiver, name="receiver", gaps=True))
    result = transfer_shapes(
        donor, receiver, weights=weights, landmarks=landmarks, options=options, initial=initial
    )
    result.save(output)
    return result
