"""The three pair commands. Each checks its output first, and returns its result."""

from pathlib import Path

from numpy.typing import ArrayLike

from jaxmorph.deform.warp import save_warp
from jaxmorph.errors import InputError
from jaxmorph.io.animated_glb import check_frame_count
from jaxmorph.io.atomic import PathLike, check_output, names_folder
from jaxmorph.io.read import ShapeLike, as_shape
from jaxmorph.io.weights import WEIGHTS_NAME
from jaxmorph.io.write import check_holds, check_mesh_folder
from jaxmorph.matching.options import DEFAULT_FRAMES, MatchOptions
from jaxmorph.matching.result import MATCH_SUFFIXES, ShapeMatch
from jaxmorph.matching.shapes import Features, correspond_shapes
from jaxmorph.models.store import Model
from jaxmorph.morphing.result import MORPH_SUFFIXES, Morph
from jaxmorph.morphing.shapes import interpolate_shapes
from jaxmorph.registration.options import RegisterOptions
from jaxmorph.registration.result import REGISTRATION_SUFFIXES, Registration
from jaxmorph.registration.shapes import register_shapes


def _inputs(*given: object) -> list[object]:
    """The files among the arguments, with the weights inside a run folder."""
    folders = [Path(path) for path in given if isinstance(path, str | Path) and Path(path).is_dir()]
    return [*given, *(folder / WEIGHTS_NAME for folder in folders)]


def correspond_files(
    source: ShapeLike,
    target: ShapeLike,
    output: PathLike,
    *,
    weights: PathLike | Model | None = None,
    landmarks: PathLike | ArrayLike | None = None,
    options: MatchOptions = MatchOptions(),
    features: Features | None = None,
    initial: PathLike | ArrayLike | None = None,
) -> ShapeMatch:
    """`correspond_shapes`, then `ShapeMatch.save`."""
    check_output(output, _inputs(source, target, weights, landmarks, initial), MATCH_SUFFIXES)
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
    target: ShapeLike,
    output: PathLike,
    *,
    frames: int = DEFAULT_FRAMES,
    weights: PathLike | Model | None = None,
    landmarks: PathLike | ArrayLike | None = None,
    options: MatchOptions = MatchOptions(),
    features: Features | None = None,
    initial: PathLike | ArrayLike | None = None,
) -> Morph:
    """`interpolate_shapes`, then `Morph.save`."""
    check_output(output, _inputs(source, target, weights, landmarks, initial), MORPH_SUFFIXES)
    if names_folder(output):
        check_mesh_folder(output)
    elif Path(output).suffix.lower() == ".glb":
        check_frame_count(output, frames)
    source = check_holds(output, as_shape(source, name="source", gaps=True))
    morph = interpolate_shapes(
        source,
        target,
        frames=frames,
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
    landmarks: PathLike | ArrayLike | None = None,
    options: RegisterOptions = RegisterOptions(),
) -> Registration:
    """`register_shapes`, then `Registration.save`. `warp` saves the warp too."""
    inputs = _inputs(template, reference, weights, landmarks)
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
