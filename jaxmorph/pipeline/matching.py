"""`correspond_shapes`: two meshes in, a map for every vertex out."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float, Int, Shaped
from numpy.typing import ArrayLike

from jaxmorph.errors import InputError
from jaxmorph.geometry.closest import SurfacePoints
from jaxmorph.geometry.mesh import Vertices
from jaxmorph.geometry.working import WorkingCopy
from jaxmorph.io.atomic import PathLike
from jaxmorph.io.read import ShapeLike, as_shape
from jaxmorph.io.shape import Shape
from jaxmorph.neuromorph.model import MatchModel
from jaxmorph.pipeline.align import Alignment, align
from jaxmorph.pipeline.bending import Bender
from jaxmorph.pipeline.config import MatchOptions
from jaxmorph.pipeline.edge_guess import edge_guess
from jaxmorph.pipeline.guess import DOUBTFUL, INCONSISTENT, Guess, Map, round_trip, spectral_guess
from jaxmorph.pipeline.heading import SAME_HEADING, turn_between
from jaxmorph.pipeline.landmarks import Landmarks, as_landmarks
from jaxmorph.pipeline.lifting import Follower, locate
from jaxmorph.pipeline.models import Model, resolve_model
from jaxmorph.pipeline.report import Report, report_on
from jaxmorph.pipeline.shells import smooth_shells
from jaxmorph.pipeline.surfaces import on_both, require_mesh, shared_size, work_on
from jaxmorph.progress import stage

_MIRROR = np.array([-1.0, 1.0, 1.0])


@dataclass(frozen=True, eq=False)
class ShapeMatch:
    """Maps between every vertex of two meshes, counted from 0 in file order.

    Source vertex i lands on the target's triangle `faces[i]`, at `barycentric[i]`. `confidence`
    is near 1 where the network's map leads back to the same spot, and near 0 where it does not.
    """

    source_to_target: Int[np.ndarray, " n"]
    target_to_source: Int[np.ndarray, " m"]
    faces: Int[np.ndarray, " n"]
    barycentric: Float[np.ndarray, "n 3"]
    confidence: Float[np.ndarray, " n"]
    report: Report
    source: Shape
    target: Shape
    placed_target: Shape

    def pull(self, values: ArrayLike) -> Shaped[np.ndarray, "n ..."]:
        """The target's per-vertex values on the source. Floats blend; labels and bytes do not."""
        array = _per_vertex(values, self.target)
        if not np.issubdtype(array.dtype, np.inexact):
            return array[self.source_to_target]
        corners = array[self.target.faces[self.faces]]
        return np.einsum("nk,nk...->n...", self.barycentric, corners).astype(array.dtype)

    def push(self, values: ArrayLike) -> Shaped[np.ndarray, "m ..."]:
        """The source's per-vertex values on the target, each from its matching vertex."""
        return _per_vertex(values, self.source)[self.target_to_source]

    def source_on_target(self) -> Shape:
        """The source's connectivity laid on the target, with the target's colours if it has any."""
        colours = (
            self.source.colours if self.target.colours is None else self.pull(self.target.colours)
        )
        return replace(self.source, vertices=self.pull(self.target.vertices), colours=colours)


def _per_vertex(values: ArrayLike, shape: Shape) -> np.ndarray:
    array = np.asarray(values)
    if array.shape[:1] != (len(shape.vertices),):
        raise InputError(
            f"values need one row for each of the {len(shape.vertices)} vertices of "
            f"{shape.name}, but have shape {array.shape}"
        )
    return array


@dataclass(frozen=True, eq=False)
class Solved:
    """A match, with what a morph builds on: `bent` is `work` lying on the placed target."""

    match: ShapeMatch
    work: WorkingCopy
    bender: Bender
    bent: Vertices
    placed: Vertices


def _placement(
    ours: WorkingCopy, theirs: WorkingCopy, bent: Vertices, choice: str
) -> tuple[np.ndarray, np.ndarray]:
    """The turn and shift that put the normalised target into the normalised source's frame."""
    turn = turn_between(bent, ours.vertices, ours.areas)
    shift = ours.frame.normalise(theirs.frame.centre)
    same_units = 0.67 < theirs.frame.scale / ours.frame.scale < 1.5
    if choice == "keep":
        return np.eye(3), shift
    if choice == "align" or turn.magnitude() > SAME_HEADING:
        return turn.as_matrix(), -turn.apply(ours.areas @ bent)
    return np.eye(3), shift * (same_units and np.linalg.norm(shift) < 1)


def _lift(
    bender: Bender,
    work: WorkingCopy,
    points: Vertices,
    landed: Vertices,
    other: Vertices,
    faces: np.ndarray,
) -> tuple[SurfacePoints, Map]:
    return locate(Follower(work, points).follow(landed, bender.rotations(landed)), other, faces)


def _refine(
    benders: tuple[Bender, Bender],
    ours: WorkingCopy,
    theirs: WorkingCopy,
    guess: Guess,
    pins: Landmarks,
    method: str,
) -> Alignment:
    maps = guess.forward, guess.backward
    if method in ("shells", "both"):
        with stage("Smooth Shells"):
            maps = smooth_shells(ours, theirs, *maps)
    if method in ("align", "both"):
        with stage("Aligning in space"):
            return align(benders, ours, theirs, maps, pins, guess.doubt > DOUBTFUL)
    mapped = theirs.vertices[maps[0]]
    # The report and the morph need a shape, and a map to vertices is too jagged for one.
    smoothed = benders[0].settle(mapped, 0.5, benders[0].pull, rounds=4)
    return Alignment(smoothed, mapped, ours.vertices[maps[1]])


def _mirror_image(work: WorkingCopy) -> WorkingCopy:
    ties = SurfacePoints(work.ties.faces, work.ties.weights[:, ::-1])
    return replace(work, vertices=work.vertices * _MIRROR, faces=work.faces[:, ::-1], ties=ties)


def solve(
    source: ShapeLike,
    target: ShapeLike,
    model: MatchModel,
    landmarks: PathLike | ArrayLike | None,
    options: MatchOptions,
) -> Solved:
    """Match working copies of two meshes, and lift the result to the meshes themselves."""
    source, target = as_shape(source, name="source"), as_shape(target, name="target")
    require_mesh(source)
    require_mesh(target)
    given = as_landmarks(landmarks, source, target)
    if model.config.encoder == "edge" and (len(given) or options.fit == "always"):
        raise InputError("landmarks and fit=always need weights with the spectral encoder")
    with stage("Preparing the meshes"):
        ours, theirs = on_both(work_on, source, target)
    here, there = ours.frame.normalise(source.vertices), theirs.frame.normalise(target.vertices)
    pins = np.stack(
        [w.ties.corners(w.faces)[k] for w, k in zip((ours, theirs), given.T, strict=True)], 1
    )

    if model.config.encoder == "edge":
        guess = edge_guess(model, ours, theirs)
    else:
        guess = spectral_guess(model, ours, theirs, pins, options)
    target_faces = target.faces
    if guess.mirrored:
        # No bending gives a reflection, so the source bends onto the target's mirror image.
        theirs, there, target_faces = _mirror_image(theirs), there * _MIRROR, target_faces[:, ::-1]
    size = shared_size(ours, theirs)
    bender, reverse = on_both(lambda side: Bender(side.vertices, side.faces, size), ours, theirs)
    refined = _refine((bender, reverse), ours, theirs, guess, pins, options.refine)

    with stage("Carrying the map to every vertex"):
        (landing, forward), (_, backward) = on_both(
            lambda arguments: _lift(*arguments),
            (bender, ours, here, refined.on_target, there, target.faces),
            (reverse, theirs, there, refined.on_source, here, source.faces),
        )
        _honour(given, landing, forward, backward, there, target.faces)
        turn, shift = _placement(ours, theirs, refined.bent, options.placement)
        bent, placed, there = (p @ turn.T + shift for p in (refined.bent, theirs.vertices, there))
        report = report_on(ours.vertices, bent, placed, ours.faces)
    if guess.doubt > INCONSISTENT:
        report = replace(
            report, problems=(*report.problems, "the two directions of the map disagree")
        )
    confidence = np.exp(-round_trip(ours, *guess[:2]) / 0.05)
    match = ShapeMatch(
        forward,
        backward,
        *landing,
        np.clip(ours.lifting @ confidence, 0, 1),
        replace(report, mirrored=report.mirrored != guess.mirrored),
        source,
        target,
        replace(target, vertices=ours.frame.restore(there), faces=target_faces),
    )
    return Solved(match, ours, bender, bent, placed)


def _honour(
    given: Landmarks,
    landing: SurfacePoints,
    forward: Map,
    backward: Map,
    vertices: Vertices,
    faces: np.ndarray,
) -> None:
    """Send each landmark exactly to its partner."""
    if len(given):
        sources, targets = given.T
        forward[sources], backward[targets] = targets, sources
        landing.faces[sources], landing.weights[sources] = locate(
            vertices[targets], vertices, faces
        )[0]


def correspond_shapes(
    source: ShapeLike,
    target: ShapeLike,
    *,
    weights: PathLike | Model | None = None,
    landmarks: PathLike | ArrayLike | None = None,
    options: MatchOptions = MatchOptions(),
) -> ShapeMatch:
    """Find which point of `target` matches each vertex of `source`, and the reverse.

    Args:
        source: A mesh file, a `Shape` or (vertices, faces), in any units and orientation.
        target: The same.
        weights: A weights file, a run folder or a model; by default the bundled weights.
        landmarks: Rows of (source vertex, target vertex) known to match, or a text file of them.
        options: What is done around the network.
    """
    return solve(source, target, resolve_model(weights, MatchModel), landmarks, options).match
