"""`correspond_shapes`: two shapes in, a map for every vertex out."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from jaxmorph.deform.warp import Affine, transform
from jaxmorph.errors import InputError
from jaxmorph.geometry.threads import on_both
from jaxmorph.io.atomic import PathLike
from jaxmorph.io.indices import as_map
from jaxmorph.io.landmarks import LandmarksLike, as_landmarks
from jaxmorph.io.read import ShapeLike, as_shape
from jaxmorph.io.shape import Shape
from jaxmorph.matching.candidates import moved_map
from jaxmorph.matching.choice import best_match
from jaxmorph.matching.fitting import Fitted, fitted
from jaxmorph.matching.given import as_descriptors, map_from_descriptors, map_from_indices
from jaxmorph.matching.lifting import Landing, landings_of, lifted_match, placement_of
from jaxmorph.matching.options import MatchOptions
from jaxmorph.matching.pair import FirstMap, Pair
from jaxmorph.matching.result import ShapeMatch
from jaxmorph.matching.rigid import exact_copy, into_frame
from jaxmorph.models.store import Model, as_model
from jaxmorph.preparation.copies import require_mesh
from jaxmorph.preparation.prepared import PreparedShape
from jaxmorph.progress import stage

Features = tuple[ArrayLike, ArrayLike]


class Solved(NamedTuple):
    """A match, with what a morph builds on."""

    match: ShapeMatch
    fit: Fitted
    placement: Affine
    landings: tuple[Landing, Landing]

    def reversed(self, options: MatchOptions) -> ShapeMatch | None:
        """The match from the target to the source, if this one has done its work already."""
        if options.refine != "align" or (fit := self.fit.reversed()) is None:
            return None
        return lifted_match(fit, placement_of(fit, options.placement), *self.landings[::-1])


def _after_shells(result: Fitted) -> Fitted:
    from jaxmorph.matching.shells import smooth_shells

    pair, first = result.pair, result.first
    with stage("Smooth Shells"):
        forward, backward = smooth_shells(*pair.copies, first.forward, first.backward)
    return fitted(pair, replace(first, forward=forward, backward=backward))


def _unaligned(result: Fitted) -> Fitted:
    """The first map itself. The fit only judges it: its drift adds to the expected error."""
    (ours, theirs), first = result.pair.copies, result.first
    return replace(
        result,
        there=replace(result.there, places=theirs.vertices[first.forward]),
        back=replace(result.back, places=ours.vertices[first.backward]),
        expected_error=result.expected_error
        + ours.areas @ (result.there.evidence.held * result.there.evidence.drift) / 2,
    )


def copied(pair: Pair) -> tuple[FirstMap, np.ndarray] | None:
    """If one shape is the other, turned or renumbered: that first map, and every vertex's twin."""
    source, target = (side.shape for side in pair.sides)
    if len(source.vertices) != len(target.vertices) or not all(s.usable.all() for s in pair.sides):
        return None
    tree = KDTree(target.vertices, balanced_tree=False)
    if (motion := exact_copy(source.vertices, tree)) is None:
        return None
    moved, rows = transform(motion, source.vertices), np.arange(len(source.vertices))
    gaps, twins = tree.query(moved)
    # Of several vertices in one place, a vertex keeps its own number.
    twins = np.where(
        np.linalg.norm(moved - target.vertices, axis=1) <= gaps * (1 + 1e-9), rows, twins
    )
    ours, theirs = (into_frame(work.frame) for work in pair.copies)
    return moved_map(pair, "copy", theirs @ motion @ np.linalg.inv(ours)), np.c_[rows, twins]


def solve(
    source: Shape | PreparedShape,
    target: Shape | PreparedShape,
    model: Model | None,
    landmarks: LandmarksLike | None,
    options: MatchOptions,
    features: Features | None = None,
    initial: PathLike | ArrayLike | None = None,
) -> Solved:
    """Match working copies of two shapes, and lift the result to the shapes themselves."""
    ours, theirs = (s.shape if isinstance(s, PreparedShape) else s for s in (source, target))
    shapes = ours, theirs
    if features is not None and initial is not None:
        raise InputError("give features or initial, not both: each replaces the first map")
    known = as_landmarks(landmarks, *shapes)
    descriptors = None if features is None else as_descriptors(features, *shapes)
    indices = None if initial is None else as_map(initial, *shapes)
    if options.refine in ("shells", "both"):
        for shape in shapes:
            require_mesh(shape, "Smooth Shells")
    with stage("Preparing the shapes"):
        sides = on_both(
            lambda s: s if isinstance(s, PreparedShape) else PreparedShape(s), source, target
        )
    pair = Pair(*sides, known)

    if descriptors is not None:
        result = fitted(pair, map_from_descriptors(pair, descriptors))
    elif indices is not None:
        result = fitted(pair, map_from_indices(pair, indices))
        if options.refine == "none":
            known = np.r_[np.c_[np.arange(len(indices)), indices][indices >= 0], known]
    elif model is None and options.method == "auto" and not len(known) and (copy := copied(pair)):
        result, known = fitted(pair, copy[0]), copy[1]
    else:
        result = best_match(pair, model, options)
    if options.refine in ("shells", "both"):
        result = _after_shells(result)
    if options.refine in ("shells", "none"):
        result = _unaligned(result)
    placement = placement_of(result, options.placement)
    with stage("Carrying the map to every vertex"):
        landings = landings_of(result, known)
        return Solved(lifted_match(result, placement, *landings), result, placement, landings)


def correspond_shapes(
    source: ShapeLike,
    target: ShapeLike,
    *,
    weights: PathLike | Model | None = None,
    landmarks: LandmarksLike | None = None,
    options: MatchOptions = MatchOptions(),
    features: Features | None = None,
    initial: PathLike | ArrayLike | None = None,
) -> ShapeMatch:
    """Find which point of `target` matches each vertex of `source`, and the reverse.

    Args:
        source: A mesh or cloud, whole or partial, in any units and orientation: a file, a `Shape`,
            a trimesh object, (vertices, faces) or points.
        target: The same.
        weights: A weights file, a run folder, a bundled name or a model, to use alone.
            By default the bundled models compete.
        landmarks: Rows of a source and a target vertex known to match, or of the x, y and z of
            each; or a text file of such rows; or two files with the points of one shape each.
        options: What is done around the network.
        features: Your own descriptors in place of ours: a row for each vertex of each shape.
        initial: Your own first map in place of ours: a target vertex for each source vertex, or
            −1 where unknown. It may be a file that `correspond` could have written.
    """
    shapes = as_shape(source, name="source", gaps=True), as_shape(target, name="target", gaps=True)
    model = None if weights is None else as_model(weights)
    return solve(*shapes, model, landmarks, options, features, initial).match
