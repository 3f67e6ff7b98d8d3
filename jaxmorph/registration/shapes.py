"""Register two clouds of any size, units and orientation."""

import numpy as np
from scipy.spatial import KDTree

from jaxmorph.deform.warp import Affine, NodeWarp, Warp, transform
from jaxmorph.geometry.cells import query_by_cell
from jaxmorph.geometry.clouds import surface_samples
from jaxmorph.geometry.threads import on_both
from jaxmorph.io.atomic import PathLike
from jaxmorph.io.landmarks import LandmarksLike, as_landmarks
from jaxmorph.io.read import ShapeLike, as_shape
from jaxmorph.io.shape import Shape, filled, present
from jaxmorph.matching.candidates import voxel_maps
from jaxmorph.matching.choice import best_match, best_of
from jaxmorph.matching.fitting import Fitted
from jaxmorph.matching.lifting import matched_vertices, report_of
from jaxmorph.matching.options import MatchOptions
from jaxmorph.matching.pair import Pair
from jaxmorph.matching.rigid import Icp, exact_copy, into_frame, similarity
from jaxmorph.models.dispvox.model import RegistrationModel
from jaxmorph.models.store import Model, as_model, resolve_model
from jaxmorph.preparation.copies import has_area, require_extent
from jaxmorph.preparation.prepared import PreparedShape
from jaxmorph.progress import stage
from jaxmorph.registration.options import RegisterOptions
from jaxmorph.registration.result import Registration
from jaxmorph.report.report import Report

# Decimating a larger mesh would take most of the call, so it is sampled as a cloud instead.
_MOST_MESH_VERTICES, _SURFACE_SAMPLES = 50_000, 30_000


def _prepared(shape: Shape) -> PreparedShape:
    """Its first vertices are the shape's own."""
    if not has_area(shape):
        return PreparedShape(Shape(shape.vertices, name=shape.name))
    if len(shape.vertices) <= _MOST_MESH_VERTICES:
        return PreparedShape(shape)
    # Large faces have no vertices inside them.
    points = np.r_[shape.vertices, surface_samples(shape.vertices, shape.faces, _SURFACE_SAMPLES)]
    return PreparedShape(
        Shape(points, name=shape.name), np.arange(len(points)) >= len(shape.vertices)
    )


def _best_fit(pair: Pair, weights: PathLike | Model | None, options: RegisterOptions) -> Fitted:
    if options.rigid_start and options.polish:
        model = None if weights is None else as_model(weights)
        return best_match(pair, model, MatchOptions(method=options.method))
    voxels = resolve_model(weights, RegistrationModel)
    return best_of(pair, voxel_maps(pair, voxels, search=options.rigid_start))


def _unbent(result: Fitted, motion: str) -> Affine:
    """The similarity or rigid motion nearest to the fit, settled on the surfaces themselves."""
    (ours, theirs), moved = result.pair.copies, result.there
    scale = ours.frame.scale / theirs.frame.scale if motion == "rigid" else None
    # Neither kind of motion includes a reflection.
    start = similarity(
        ours.vertices, moved.bent, ours.areas * moved.evidence.held + 1e-12, scale=scale
    )
    icp = Icp(ours, theirs)
    return icp.settled(icp.refined(start, scale), rescale=scale is None)


def _warp(result: Fitted, options: RegisterOptions) -> tuple[Affine, Warp]:
    """The rigid start and the whole warp, between the working copies."""
    source, moved, first = result.pair.source.work, result.there, result.first
    if options.motion != "bending":
        motion = _unbent(result, options.motion)
        return motion, Warp(motion, None, np.eye(4))
    start = first.start
    if start is None:
        start = similarity(
            source.vertices, moved.bent, source.areas * moved.evidence.held + 1e-12, result.mirrored
        )
    if first.warp is not None and not options.polish:
        return start, first.warp
    return start, Warp(np.eye(4), NodeWarp(source.vertices, moved.bent, moved.maps), np.eye(4))


def _copy(template: Shape, reference: Shape, options: RegisterOptions) -> Affine | None:
    """The motion that makes the template the reference exactly, if the options allow it."""
    if not options.rigid_start or len(template.vertices) != len(reference.vertices):
        return None
    motion = exact_copy(
        filled(template.vertices), KDTree(filled(reference.vertices), balanced_tree=False)
    )
    if motion is not None and options.motion == "rigid":
        return motion if np.isclose(np.linalg.det(motion[:3, :3]), 1, rtol=1e-6) else None
    return motion


def register_shapes(
    template: ShapeLike,
    reference: ShapeLike,
    *,
    weights: PathLike | Model | None = None,
    landmarks: LandmarksLike | None = None,
    options: RegisterOptions = RegisterOptions(),
) -> Registration:
    """Move `template` onto `reference`. Either may be partial.

    Args:
        template: A file, a `Shape`, a trimesh object, (vertices, faces) or an array of points.
        reference: The same.
        weights: A weights file, a run folder, a bundled name or a model, to use alone.
            By default the bundled models compete.
        landmarks: Points known to match, as `correspond_shapes` takes them.
        options: What is done around the networks.
    """
    template = require_extent(as_shape(template, name="template", gaps=True))
    reference = require_extent(as_shape(reference, name="reference", gaps=True))
    weights = None if weights is None else as_model(weights)
    known = as_landmarks(landmarks, template, reference)
    if not len(known) and (start := _copy(template, reference, options)) is not None:
        warp, matched = Warp(start, None, np.eye(4)), present(template.vertices)
        report = Report(0, 0, 1, 0, mirrored=False, method="copy")
    else:
        with stage("Preparing the shapes"):
            pair = Pair(*on_both(_prepared, template, reference), known)
        result = _best_fit(pair, weights, options)
        (ours, theirs), (start, warp) = result.pair.copies, _warp(result, options)
        after = result.there.bent if isinstance(warp.bend, NodeWarp) else warp(ours.vertices)
        report = report_of(result, transform(start, ours.vertices), after, theirs.vertices)
        inward, outward = into_frame(ours.frame), np.linalg.inv(into_frame(theirs.frame))
        start, warp = (
            outward @ start @ inward,
            Warp(warp.before @ inward, warp.bend, outward @ warp.after),
        )
        matched = _matched(result, len(template.vertices))
    with stage("Moving every point"):
        vertices = warp(template)
        rows = np.flatnonzero(present(reference.vertices))
        tree = KDTree(reference.vertices[rows], balanced_tree=False)
        residuals, nearest = query_by_cell(tree, filled(vertices))
        residuals[~present(vertices)], nearest = np.nan, rows[nearest]
    return Registration(
        vertices, nearest, residuals, warp, start, report, template, reference, matched
    )


def _matched(result: Fitted, count: int) -> np.ndarray:
    source = result.pair.source
    if len(source.shape.vertices) == count:
        return matched_vertices(source, result.there)
    return (source.work.lifting @ result.there.evidence.matched > 0.5)[:count]
