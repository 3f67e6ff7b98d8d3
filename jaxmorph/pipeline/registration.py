"""Register two clouds of any size, units and orientation."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial import KDTree

from jaxmorph.dispvox.model import RegistrationModel
from jaxmorph.geometry.cells import query_by_cell
from jaxmorph.io.atomic import PathLike
from jaxmorph.io.read import ShapeLike, as_shape
from jaxmorph.io.shape import Shape
from jaxmorph.pipeline.clouds import Points, require_extent, working_copy
from jaxmorph.pipeline.models import Model, resolve_model
from jaxmorph.pipeline.polish import Lattice, polish
from jaxmorph.pipeline.register_config import RegisterOptions
from jaxmorph.pipeline.register_search import Search
from jaxmorph.pipeline.report import Report, report_on
from jaxmorph.pipeline.rigid_start import exact_copy
from jaxmorph.pipeline.warp import Affine, Warp, affine, transform
from jaxmorph.progress import stage


@dataclass(frozen=True, eq=False)
class Registration:
    """The template's points, in their order, moved into the reference's frame and units.

    `template_to_reference` is the nearest reference point of each, and `residuals` the distance
    to it. `warp` moves any other points of the template, and `start` is the turn, shift and
    scale that came before any bending.
    """

    vertices: Points
    template_to_reference: Int[np.ndarray, " n"]
    residuals: Float[np.ndarray, " n"]
    warp: Warp
    start: Affine
    report: Report
    template: Shape
    reference: Shape


def register_shapes(
    template: ShapeLike,
    reference: ShapeLike,
    *,
    weights: PathLike | Model | None = None,
    options: RegisterOptions = RegisterOptions(),
) -> Registration:
    """Move `template` onto `reference`. Each is a file, a `Shape` or an array of points.

    `weights` is a weights file, a run folder or a model; by default the bundled weights.
    """
    template = require_extent(as_shape(template, name="template"))
    reference = require_extent(as_shape(reference, name="reference"))
    model = resolve_model(weights, RegistrationModel)
    with stage("Registering"):
        tree = KDTree(reference.vertices, balanced_tree=False)
        start = exact_copy(template.vertices, tree) if options.rigid_start else None
        if start is None:
            start, warp = _fit(model, template, reference, options)
        else:
            warp = Warp(start, None, np.eye(4))
    with stage("Moving every point"):
        vertices = warp(template)
        residuals, nearest = query_by_cell(tree, vertices)
        before = transform(start, template.vertices)
        report = report_on(
            before, vertices, reference.vertices, template.faces if template.is_mesh else None
        )
    return Registration(vertices, nearest, residuals, warp, start, report, template, reference)


def _fit(
    model: RegistrationModel, template: Shape, reference: Shape, options: RegisterOptions
) -> tuple[Affine, Warp]:
    ours, theirs = working_copy(template), working_copy(reference)
    into_unit = affine(np.eye(3) / ours.radius, -ours.centre / ours.radius)
    from_unit = affine(np.eye(3) * theirs.radius, theirs.centre)
    as_given = affine(
        np.eye(3) * ours.radius / theirs.radius, (ours.centre - theirs.centre) / theirs.radius
    )
    lattice = Lattice(ours.surface)
    search = Search(model, ours.surface, theirs.surface, lattice)
    first = (
        search.best_attempt(as_given)
        if options.rigid_start
        else search.attempt(as_given, np.eye(3))
    )
    attempt = search.refined(first)
    start = from_unit @ attempt.start @ into_unit
    if options.polish:
        return start, Warp(into_unit, polish(lattice, attempt.moved, theirs.surface), from_unit)
    warp = attempt.warp
    return start, Warp(warp.before @ into_unit, warp.bend, from_unit @ warp.after)
