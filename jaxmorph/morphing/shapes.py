"""`interpolate_shapes`: two shapes in, the source moving into the target's pose out."""

from dataclasses import replace

import jax
import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from jaxmorph.deform.lifting import Follower
from jaxmorph.deform.warp import transform
from jaxmorph.errors import InputError
from jaxmorph.geometry.buckets import bucket, pad
from jaxmorph.geometry.clouds import thinned_copy
from jaxmorph.geometry.mesh import Vertices, lengths
from jaxmorph.geometry.rigid import Turn
from jaxmorph.geometry.working import WorkingCopy, coarse_copy
from jaxmorph.io.atomic import PathLike
from jaxmorph.io.read import ShapeLike, as_shape
from jaxmorph.matching.lifting import report_of
from jaxmorph.matching.options import DEFAULT_FRAMES, MatchOptions
from jaxmorph.matching.shapes import Features, Solved, solve
from jaxmorph.models.model import MatchModel, displace, has_trained_interpolator
from jaxmorph.models.store import Model, as_model, bundled_model
from jaxmorph.morphing.bending import Bender
from jaxmorph.morphing.result import Morph
from jaxmorph.preparation.surfaces import surface_of
from jaxmorph.progress import stage

# 12 GB of float64 coordinates.
_MOST_POSITIONS = 500_000_000
# These were chosen on training shapes of FAUST_r and SMAL_r, and on four pairs of a horse.
# The end shape is stiffer than the alignment: it takes the target's pose and keeps its own build.
_END_STIFFNESS, _END_ROUNDS = 5.0, 8
# A map to vertices is too jagged for a shape, and needs this much smoothing.
_MAP_STIFFNESS = 0.5
_POLISH_ROUNDS = 6
# ARAP leaves a frame's position free. This slight pull holds it where the network put it.
_HOLD = 1e-3
# A link that the fit lengthens by more than this many times, and this much of √area, has torn.
_TORN_RATIO, _TORN_LENGTH = 3, 0.06

_displace = jax.jit(displace)


def _learned_path(
    model: MatchModel,
    work: WorkingCopy,
    heading: Turn,
    end: Vertices,
    times: Float[np.ndarray, " frames"],
) -> Float[np.ndarray, "frames n 3"]:
    """The interpolator's frames on a coarse copy, carried to the working copy."""
    coarse, samples = (coarse_copy if work.is_mesh else thinned_copy)(work, model.config.vertices)
    count, size = len(coarse.vertices), bucket(max(model.config.vertices, len(coarse.vertices)))
    # The network was trained on centred pairs, at its encoder's heading.
    shift = work.areas @ end
    goals = pad(((samples.blend(end) - shift) @ heading.T).astype(np.float32), size)
    turned = replace(
        coarse, vertices=coarse.vertices @ heading.T, normals=coarse.normals @ heading.T
    )
    x, padded = jax.device_put((surface_of(turned, size), goals))
    bender, follower = Bender(coarse), Follower(coarse, work.vertices)
    frames = [
        np.asarray(_displace(model, x, padded, np.float32(t)))[:count] @ heading for t in times
    ]
    path = np.stack([follower.follow(frame, bender.rotations(frame)) for frame in frames])
    return path + times[:, None, None] * shift


def _polished(bender: Bender, path: np.ndarray, end: Vertices, times: np.ndarray) -> np.ndarray:
    """Pin a path to `end`, and make each frame as rigid as it can be against both ends."""
    step = bender.solver(1, _HOLD * bender.pull)
    path = path + times[:, None, None] * (end - path[-1])
    for frame, t in zip(path[:-1], times[:-1], strict=True):
        for _ in range(_POLISH_ROUNDS):
            frame -= step((1 - t) * bender.gradient(frame) + t * bender.gradient(frame, end))
    return path


def _end_shape(solved: Solved, options: MatchOptions) -> tuple[Vertices, Bender]:
    """The source in the target's pose. Parts that were fused, and that the fit tore, stay apart."""
    work, moved = solved.fit.pair.source.work, solved.fit.there
    end = transform(solved.placement, moved.bent)
    before, after = (lengths(np.subtract(*points[work.links.T])) for points in (work.vertices, end))
    bender = Bender(work, work.links[after < np.maximum(_TORN_RATIO * before, _TORN_LENGTH)])
    pull = bender.pull * (moved.evidence.matched + _HOLD)
    if options.refine in ("none", "shells"):
        places = transform(solved.placement, moved.places)
        end = bender.settle(
            np.where(moved.evidence.matched[:, None], places, end),
            _MAP_STIFFNESS,
            pull,
            _END_ROUNDS,
        )
    return bender.settle(end, _END_STIFFNESS, pull, _END_ROUNDS) if options.polish else end, bender


def morph_of(solved: Solved, model: Model | None, frames: int, options: MatchOptions) -> Morph:
    if not (isinstance(model, MatchModel) and has_trained_interpolator(model)):
        model = bundled_model("neuromorph")
    match, source, times = solved.match, solved.fit.pair.source, np.linspace(0, 1, frames)[1:]
    work = source.work
    with stage("Interpolating (compiled on first use)"):
        end, bender = _end_shape(solved, options)
        path = _learned_path(model, work, solved.fit.first.heading, end, times)
        if options.polish:
            path = _polished(bender, path, end, times)
    with stage("Moving every vertex"):
        follower = Follower(work, source.points)
        vertices = np.repeat(match.source.vertices[None], frames, axis=0)
        for moved, frame in zip(vertices[1:], path, strict=True):
            # A floor stays where it is.
            placed = work.frame.restore(follower.follow(frame, bender.rotations(frame)))
            np.copyto(moved, placed, where=source.usable[:, None])
    target = transform(solved.placement, solved.fit.pair.target.work.vertices)
    report = report_of(solved.fit, work.vertices, path[-1], target)
    report = replace(report, problems=tuple(dict.fromkeys(report.problems + match.report.problems)))
    return Morph(vertices, match.source.faces, match.placed_target, match, report)


def interpolate_shapes(
    source: ShapeLike,
    target: ShapeLike,
    *,
    frames: int = DEFAULT_FRAMES,
    weights: PathLike | Model | None = None,
    landmarks: PathLike | ArrayLike | None = None,
    options: MatchOptions = MatchOptions(),
    features: Features | None = None,
    initial: PathLike | ArrayLike | None = None,
) -> Morph:
    """Move `source` into the pose of `target`, in `frames` frames with both ends counted.

    The other arguments are those of `correspond_shapes`. Where `weights` hold no trained
    interpolator, the bundled one serves.
    """
    source = as_shape(source, name="source", gaps=True)
    most = _MOST_POSITIONS // max(len(source.vertices), 8192)
    if not 2 <= frames <= most:
        raise InputError(f"frames must be from 2 to {most:,} for {source.name}, not {frames}")
    model = None if weights is None else as_model(weights)
    solved = solve(
        source,
        as_shape(target, name="target", gaps=True),
        model,
        landmarks,
        options,
        features,
        initial,
    )
    return morph_of(solved, model, frames, options)
