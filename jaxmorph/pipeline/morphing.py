"""`interpolate_shapes`: two meshes in, the source moving into the target's pose out."""

from dataclasses import dataclass, replace

import jax
import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from jaxmorph.errors import InputError
from jaxmorph.geometry.buckets import bucket, pad
from jaxmorph.geometry.mesh import Vertices
from jaxmorph.geometry.working import coarse_copy
from jaxmorph.io.atomic import PathLike
from jaxmorph.io.read import ShapeLike, as_shape
from jaxmorph.io.shape import Shape
from jaxmorph.neuromorph.model import MatchModel, displace
from jaxmorph.pipeline.bending import Bender
from jaxmorph.pipeline.config import DEFAULT_FRAMES, MatchOptions
from jaxmorph.pipeline.lifting import Follower
from jaxmorph.pipeline.matching import ShapeMatch, Solved, solve
from jaxmorph.pipeline.models import Model, resolve_model
from jaxmorph.pipeline.report import Report, report_on
from jaxmorph.pipeline.surfaces import surface_of
from jaxmorph.progress import stage

# 12 GB of float64 coordinates.
_MOST_POSITIONS = 500_000_000
# The end shape is stiffer than the alignment: it takes the target's pose and keeps its own build.
_END_STIFFNESS, _END_ROUNDS = 5.0, 8
_POLISH_ROUNDS = 6
# ARAP leaves a frame's position free. This slight pull holds it where the network put it.
_HOLD = 1e-3

_displace = jax.jit(displace)


@dataclass(frozen=True, eq=False)
class Morph:
    """Frames at equal times, in the source's frame and units; the first is the source exactly.

    `target` is the target as the morph meets it: in that frame, at the source's surface area.
    """

    vertices: Float[np.ndarray, "frames n 3"]
    faces: Int[np.ndarray, "f 3"]
    target: Shape
    match: ShapeMatch
    report: Report


def _learned_path(
    model: MatchModel, solved: Solved, end: Vertices, times: np.ndarray
) -> np.ndarray:
    """The interpolator's frames on a coarse copy, carried to the working copy."""
    work = solved.work
    coarse = coarse_copy(work, model.config.vertices)
    count, size = len(coarse.vertices), bucket(max(model.config.vertices, len(coarse.vertices)))
    # The network was trained on centred pairs.
    shift = work.areas @ end
    goals = coarse.samples.matrix(work.faces, len(end)) @ end - shift
    x, padded = jax.device_put(
        (surface_of(coarse.vertices, coarse.faces, size), pad(goals.astype(np.float32), size))
    )
    bender, follower = Bender(coarse.vertices, coarse.faces, size), Follower(coarse, work.vertices)
    frames = [np.asarray(_displace(model, x, padded, np.float32(t)))[:count] for t in times]
    path = np.stack([follower.follow(frame, bender.rotations(frame)) for frame in frames])
    return path + times[:, None, None] * shift


def _polished(solved: Solved, path: np.ndarray, end: Vertices, times: np.ndarray) -> np.ndarray:
    """Pin a path to `end`, and make each frame as rigid as it can be against both ends."""
    bender = solved.bender
    hold = _HOLD * bender.pull
    step = bender.solver(1, hold)
    path = path + times[:, None, None] * (end - path[-1])
    for frame, t in zip(path[:-1], times[:-1], strict=True):
        for _ in range(_POLISH_ROUNDS):
            frame -= step((1 - t) * bender.gradient(frame) + t * bender.gradient(frame, end))
    return path


def interpolate_shapes(
    source: ShapeLike,
    target: ShapeLike,
    *,
    frames: int = DEFAULT_FRAMES,
    weights: PathLike | Model | None = None,
    landmarks: PathLike | ArrayLike | None = None,
    options: MatchOptions = MatchOptions(),
) -> Morph:
    """Move `source` into the pose of `target`, in `frames` frames with both ends counted.

    The other arguments are those of `correspond_shapes`.
    """
    source = as_shape(source, name="source")
    most = _MOST_POSITIONS // max(len(source.vertices), 8192)
    if not 2 <= frames <= most:
        raise InputError(f"frames must be from 2 to {most:,} for {source.name}, not {frames}")
    model = resolve_model(weights, MatchModel)
    solved = solve(source, target, model, landmarks, options)
    work, times = solved.work, np.linspace(0, 1, frames)[1:]
    with stage("Interpolating (compiled on first use)"):
        end = solved.bent
        if options.polish:
            end = solved.bender.settle(end, _END_STIFFNESS, solved.bender.pull, _END_ROUNDS)
        path = _learned_path(model, solved, end, times)
        if options.polish:
            path = _polished(solved, path, end, times)
    with stage("Moving every vertex"):
        follower = Follower(work, work.frame.normalise(source.vertices))
        vertices = np.empty((frames, *source.vertices.shape))
        vertices[0] = source.vertices
        for index, frame in enumerate(path, 1):
            vertices[index] = work.frame.restore(
                follower.follow(frame, solved.bender.rotations(frame))
            )
    report = report_on(work.vertices, path[-1], solved.placed, work.faces)
    problems = tuple(dict.fromkeys(report.problems + solved.match.report.problems))
    report = replace(report, mirrored=solved.match.report.mirrored, problems=problems)
    return Morph(vertices, source.faces, solved.match.placed_target, solved.match, report)
