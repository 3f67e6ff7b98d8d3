"""The three pair commands. Each checks its output first, and returns its result."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from jaxmorph.errors import InputError
from jaxmorph.io.animated_glb import save_animated_glb
from jaxmorph.io.atomic import PathLike, check_output, names_folder
from jaxmorph.io.read import ShapeLike
from jaxmorph.io.shape import Shape
from jaxmorph.io.write import (
    SHAPE_SUFFIXES,
    check_mesh_folder,
    save_arrays,
    save_indices,
    save_mesh_folder,
    save_shape,
)
from jaxmorph.pipeline.config import DEFAULT_FRAMES, MatchOptions
from jaxmorph.pipeline.matching import ShapeMatch, correspond_shapes
from jaxmorph.pipeline.models import Model
from jaxmorph.pipeline.morphing import Morph, interpolate_shapes
from jaxmorph.pipeline.register_config import RegisterOptions
from jaxmorph.pipeline.registration import Registration, register_shapes
from jaxmorph.pipeline.warp import save_warp
from jaxmorph.progress import stage
from jaxmorph.viz.colours import position_colours
from jaxmorph.viz.page import MorphPanel, RegistrationPanel, save_page
from jaxmorph.viz.render import save_gif, save_picture

_MESH_SUFFIXES = (".ply", ".obj", ".off", ".glb", ".stl")


def _inputs(*given: object) -> list[object]:
    """The files among the arguments, with the weights inside a run folder."""
    folders = [Path(path) for path in given if isinstance(path, str | Path) and Path(path).is_dir()]
    return [*given, *(folder / "weights.safetensors" for folder in folders)]


def morph_panel(morph: Morph) -> MorphPanel:
    match = morph.match
    return MorphPanel(
        match.source, morph.target, morph.vertices, match.target_to_source, str(morph.report)
    )


def registration_panel(result: Registration) -> RegistrationPanel:
    """Shows the template after the rigid start, since the files may lie far apart."""
    placed = result.template.vertices @ result.start[:3, :3].T + result.start[:3, 3]
    template = replace(result.template, vertices=placed)
    return RegistrationPanel(
        template, result.reference, result.vertices, result.residuals, str(result.report)
    )


def save_morph_picture(path: PathLike, morph: Morph) -> None:
    """Up to five frames, then the target, coloured by the match."""
    colours = position_colours(morph.vertices[0])
    chosen = np.unique(np.linspace(0, len(morph.vertices) - 1, 5).round().astype(int))
    frames = [Shape(morph.vertices[k], morph.faces, colours=colours) for k in chosen]
    save_picture(
        path, [*frames, replace(morph.target, colours=colours[morph.match.target_to_source])]
    )


def correspond_files(
    source: ShapeLike,
    target: ShapeLike,
    output: PathLike,
    *,
    weights: PathLike | Model | None = None,
    landmarks: PathLike | ArrayLike | None = None,
    options: MatchOptions = MatchOptions(),
) -> ShapeMatch:
    """`correspond_shapes`, written to `output`: indices (.txt), all arrays (.npz), a picture
    (.png), or a mesh file of the source's connectivity laid on the target."""
    suffixes = (".txt", ".npz", ".png", *_MESH_SUFFIXES)
    suffix = check_output(
        output, _inputs(source, target, weights, landmarks), suffixes
    ).suffix.lower()
    match = correspond_shapes(source, target, weights=weights, landmarks=landmarks, options=options)
    if suffix == ".txt":
        save_indices(output, match.source_to_target)
    elif suffix == ".npz":
        names = ("source_to_target", "target_to_source", "faces", "barycentric", "confidence")
        save_arrays(output, **{name: getattr(match, name) for name in names})
    elif suffix == ".png":
        colours = position_colours(match.source.vertices)
        matched = replace(match.placed_target, colours=match.push(colours))
        save_picture(output, [replace(match.source, colours=colours), matched])
    else:
        save_shape(output, match.source_on_target())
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
) -> Morph:
    """`interpolate_shapes`, written to an .npz, .glb, .html, .gif, .png or a folder of meshes."""
    suffixes = (".npz", ".glb", ".html", ".gif", ".png", "")
    suffix = check_output(
        output, _inputs(source, target, weights, landmarks), suffixes
    ).suffix.lower()
    if names_folder(output):
        check_mesh_folder(output)
    morph = interpolate_shapes(
        source, target, frames=frames, weights=weights, landmarks=landmarks, options=options
    )
    colours = morph.match.source.colours
    with stage("Writing the morph"):
        if names_folder(output):
            save_mesh_folder(output, morph.vertices, morph.faces, colours)
        elif suffix == ".npz":
            save_arrays(output, vertices=morph.vertices, faces=morph.faces)
        elif suffix == ".glb":
            save_animated_glb(output, morph.vertices, morph.faces, colours)
        elif suffix == ".gif":
            save_gif(output, morph.vertices, morph.faces, colours)
        elif suffix == ".png":
            save_morph_picture(output, morph)
        else:
            save_page(output, [morph_panel(morph)])
    return morph


def register_files(
    template: ShapeLike,
    reference: ShapeLike,
    output: PathLike,
    *,
    warp: PathLike | None = None,
    weights: PathLike | Model | None = None,
    options: RegisterOptions = RegisterOptions(),
) -> Registration:
    """`register_shapes`, written to a shape file, an .npz or an .html. `warp` saves the warp."""
    inputs = _inputs(template, reference, weights)
    path = check_output(output, inputs, (*SHAPE_SUFFIXES, ".html"))
    if warp is not None and check_output(warp, inputs, (".npz",)).resolve() == path.resolve():
        raise InputError(f"{warp}: the warp and the moved points need different files")
    result = register_shapes(template, reference, weights=weights, options=options)
    if path.suffix.lower() == ".html":
        save_page(output, [registration_panel(result)])
    elif path.suffix.lower() == ".npz":
        faces = {"faces": result.template.faces} if result.template.is_mesh else {}
        names = ("vertices", "template_to_reference", "residuals")
        save_arrays(output, **{name: getattr(result, name) for name in names}, **faces)
    else:
        save_shape(output, replace(result.template, vertices=result.vertices))
    if warp is not None:
        save_warp(warp, result.warp)
    return result
