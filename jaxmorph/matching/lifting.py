"""From a fit between working copies to a `ShapeMatch` on every vertex of the two files."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.spatial import KDTree

from jaxmorph.deform.lifting import Follower, locate
from jaxmorph.deform.unfolding import Ground, unfolded
from jaxmorph.deform.warp import Affine, affine, transform
from jaxmorph.geometry.cells import Points, query_by_cell
from jaxmorph.geometry.mesh import lengths
from jaxmorph.geometry.rigid import angle_of, turn_between
from jaxmorph.geometry.threads import on_both
from jaxmorph.io.shape import Shape
from jaxmorph.matching.align import MIRROR
from jaxmorph.matching.fitting import Fitted, Moved
from jaxmorph.matching.heading import SAME_HEADING
from jaxmorph.matching.result import ShapeMatch
from jaxmorph.preparation.prepared import PreparedShape
from jaxmorph.report.report import Report, report_on

Placement = Literal["auto", "keep", "align"]
# People differ in size by less than this factor, and units of length by more.
_SAME_UNITS = 1.5
# A point this much of √area from its cloud's surface is a stray, and has no partner.
_STRAY = 0.04


class Landing(NamedTuple):
    """Where each vertex of one file lies on the other."""

    faces: Int[np.ndarray, " n"]
    barycentric: Float[np.ndarray, "n 3"]
    nearest: Int[np.ndarray, " n"]
    matched: Bool[np.ndarray, " n"]


def placement_of(result: Fitted, choice: Placement, own_size: bool = False) -> Affine:
    """What puts the target's working copy beside the source's, at the source's size.

    No bending gives a reflection, so under a mirrored match this mirrors the target.
    With `own_size`, a target that stays where it lies is not resized either.
    """
    (ours, theirs), moved = result.pair.copies, result.there
    resized = np.eye(3) * (MIRROR if result.mirrored else 1) / moved.scale
    bent, weights = moved.bent @ resized, ours.areas * moved.evidence.held + 1e-12
    turn = turn_between(bent, ours.vertices, weights)
    shift = ours.frame.normalise(theirs.frame.centre)
    kept = affine(
        resized * (moved.scale * theirs.frame.scale / ours.frame.scale) ** own_size, shift
    )
    if choice == "keep":
        return kept
    if choice == "align" or angle_of(turn) > SAME_HEADING:
        return affine(turn @ resized, np.average(ours.vertices - bent @ turn.T, 0, weights))
    offset = np.average(ours.vertices - bent, 0, weights)
    units = abs(np.log(moved.scale * theirs.frame.scale / ours.frame.scale))
    shared = units < np.log(_SAME_UNITS) and np.linalg.norm(shift - offset) < 1
    return kept if shared else affine(resized, offset)


def matched_vertices(shape: PreparedShape, moved: Moved) -> Bool[np.ndarray, " n"]:
    work = shape.work
    matched = shape.usable & (work.lifting @ moved.evidence.matched > 0.5)
    if work.is_mesh:
        return matched
    return matched & (lengths(shape.points - work.lifting @ work.vertices) < _STRAY)


def on_target(result: Fitted, passes: int = 1) -> Points:
    """Every source vertex on the target, without folds, in its working copy's coordinates.

    What the target does not show, and small loose parts, just follow. Unlike shapes fold deeply,
    and need several `passes` of mending.
    """
    (source, target), moved, work = result.pair.sides, result.there, result.pair.source.work
    seen = np.asarray(moved.evidence.matched) | (not target.work.rim.any())
    follower, places = (
        Follower(work, source.points),
        np.where(seen[:, None], moved.places, moved.bent),
    )
    guess = follower.follow(places, moved.maps)
    bent = follower.follow(moved.bent, moved.maps)
    if not (source.shape.is_mesh and target.shape.is_mesh):
        # A cloud has no surface to mend folds along, so a mesh takes the smoother of the two.
        return bent if source.shape.is_mesh else guess
    movable = source.usable & (work.lifting @ seen > 0.5)
    movable = movable if work.parts is None else movable & (work.parts < 0)
    ground = Ground(
        target.points, target.shape.faces[target.usable[target.shape.faces].all(axis=1)]
    )
    return unfolded(source.points, source.shape.faces, guess, bent, movable, ground, passes)


def _landing(points: Points, target: PreparedShape) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`points` are in the coordinates of the target's working copy."""
    vertices, faces = target.points, target.shape.faces
    if len(faces):
        usable = np.flatnonzero(target.usable[faces].all(axis=1))
        found, weights, nearest = locate(points, vertices, faces[usable])
        return usable[found], weights, nearest
    usable = np.flatnonzero(target.usable)
    nearest = usable[query_by_cell(KDTree(vertices[usable], balanced_tree=False), points)[1]]
    weights = np.tile([1.0, 0, 0], (len(points), 1))
    return np.full(len(points), -1), weights, nearest


def _lifted(
    source: PreparedShape, target: PreparedShape, moved: Moved, known: np.ndarray
) -> Landing:
    """`known` holds rows of a source and a target vertex that are partners exactly."""
    points = Follower(source.work, source.points).follow(moved.places, moved.maps)
    points[known[:, 0]] = target.points[known[:, 1]]
    faces, weights, nearest = _landing(points, target)
    matched = matched_vertices(source, moved)
    nearest[known[:, 0]], matched[known[:, 0]] = known[:, 1], True
    return Landing(faces, weights, nearest, matched)


def report_of(result: Fitted, before: Points, after: Points, target: Points) -> Report:
    """Judge a move of the source's working copy. `target` is the other copy, in its coordinates."""
    seen = np.asarray(result.there.evidence.matched), np.asarray(result.back.evidence.matched)
    report = report_on(before, after, target, result.pair.source.work.links, *seen)
    matched = float(result.pair.source.work.areas @ seen[0])
    return report.of_match(result.first.method, matched, result.expected_error, result.mirrored)


def placed_target(result: Fitted, placement: Affine) -> Shape:
    """The target's file in the frame of the source's."""
    source, target = result.pair.sides
    placed = transform(placement, target.work.frame.normalise(target.shape.vertices))
    faces = target.shape.faces[:, ::-1] if result.mirrored else target.shape.faces
    return replace(target.shape, vertices=source.work.frame.restore(placed), faces=faces)


def landings_of(result: Fitted, known: Int[np.ndarray, "k 2"]) -> tuple[Landing, Landing]:
    source, target = result.pair.sides
    return on_both(
        lambda arguments: _lifted(*arguments),
        (source, target, result.there, known),
        (target, source, result.back, known[:, ::-1]),
    )


def lifted_match(result: Fitted, placement: Affine, ours: Landing, theirs: Landing) -> ShapeMatch:
    source, target = result.pair.sides
    moved = (transform(placement, p) for p in (result.there.bent, target.work.vertices))
    return ShapeMatch(
        ours.nearest,
        theirs.nearest,
        ours.faces,
        ours.barycentric,
        np.clip(source.work.lifting @ np.asarray(result.there.evidence.confidence), 0, 1)
        * source.usable,
        report_of(result, source.work.vertices, *moved),
        source.shape,
        target.shape,
        placed_target(result, placement),
        ours.matched,
        theirs.matched,
        theirs.faces,
        theirs.barycentric,
    )
