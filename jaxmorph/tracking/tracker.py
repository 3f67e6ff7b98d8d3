"""A template's state from one frame to the next, and its recovery when it is lost."""

import jax
import numpy as np

from jaxmorph.deform.fit import Prior
from jaxmorph.deform.lifting import Follower
from jaxmorph.geometry.buckets import bucket, pad
from jaxmorph.geometry.cache import Arrays
from jaxmorph.geometry.cells import Points
from jaxmorph.geometry.clouds import cloud_copy, surface_samples, thinned_copy
from jaxmorph.geometry.mesh import lengths, unit_rows
from jaxmorph.geometry.working import WorkingCopy, coarse_copy
from jaxmorph.io.shape import Shape
from jaxmorph.matching.candidates import method_of
from jaxmorph.matching.choice import best_match
from jaxmorph.matching.descriptors import places_of, reading_of, strangeness_of
from jaxmorph.matching.options import MatchOptions
from jaxmorph.matching.pair import Pair
from jaxmorph.matching.sparse import FEWEST_POINTS
from jaxmorph.models.model import MatchModel
from jaxmorph.models.store import Model, bundled_model
from jaxmorph.preparation.copies import has_area
from jaxmorph.preparation.prepared import PreparedShape, measured
from jaxmorph.preparation.surfaces import shared_size, surface_of
from jaxmorph.report.verdict import FAILING_ERROR
from jaxmorph.tracking.step import Anchor, follow

FOLLOWED, RECOVERED, LOST = range(3)
_NODES, _FRAME_POINTS, _SPARE_EDGES = 2000, 2048, 2048
# The share of the last step that the next is expected to repeat.
_INERTIA = 0.5
# A frame is in doubt if it is this much less explained, or this many times as strained, as usual.
_MORE_ASTRAY, _MORE_STRAIN, _LEAST_STRAIN = 0.06, 1.8, 0.04
# A mean step of this much of √area is a jump, across which nearest points mean little.
_JUMP = 0.12
# The weight of each frame in what is usual.
_MEMORY = 0.2
# A whole match gives the scale, and one this near the files' own means that they share their units.
_SAME_UNITS = 0.06


def frame_copy(shape: Shape) -> WorkingCopy | None:
    """A light working copy, or None for a frame with next to nothing in it."""
    if has_area(shape):
        points = surface_samples(shape.vertices, shape.faces, 2 * _FRAME_POINTS)
    else:
        points = shape.vertices[measured(shape)]
    if len(points) < FEWEST_POINTS or not np.ptp(points, axis=0).any():
        return None
    return cloud_copy(points, count=_FRAME_POINTS)


class Tracker:
    """A state holds the coarse template in the frames' own coordinates, as plain arrays."""

    def __init__(self, template: PreparedShape, model: Model | None, options: MatchOptions) -> None:
        self.template, self._model, self._options = template, model, options
        work = template.work
        self._coarse, self._samples = (coarse_copy if work.is_mesh else thinned_copy)(work, _NODES)
        self._size = bucket(max(len(self._coarse.vertices), _NODES))
        self._x = jax.device_put(surface_of(self._coarse, self._size))
        self._followers = Follower(self._coarse, work.vertices), Follower(work, template.points)
        own = isinstance(model, MatchModel) and method_of(model) == "points"
        reader, size = model if own else bundled_model("points"), shared_size(work)
        self._anchor = None
        if isinstance(reader, MatchModel) and strangeness_of(template, reader, size) < 0.5:
            family = int(np.argmax(reading_of(template, reader, size).families))
            places = unit_rows(self._samples.blend(places_of(template, reader, size, family)))
            self._anchor = jax.device_put(Anchor(reader, self._padded(places), family))  # type: ignore[arg-type]

    def _padded(self, values: np.ndarray) -> jax.Array:
        return jax.device_put(pad(values.astype(np.float32), self._size))

    def _followed(self, state: Arrays, frame: WorkingCopy, expected: Points) -> Arrays:
        y = surface_of(frame, _FRAME_POINTS, _SPARE_EDGES)
        scale = jax.device_put(np.float32(state["scale"] / frame.frame.scale))
        prior = Prior(self._padded(frame.frame.normalise(expected)), scale)
        pose = jax.device_get(
            follow(self._x, y, prior, self._padded(state["rotations"]), self._anchor)
        )
        points = frame.frame.restore(pose.points[: len(expected)])
        return state | {
            "points": points,
            "rotations": pose.rotations[: len(expected)],
            "velocity": points - state["points"],
            "flaws": np.array([pose.astray, pose.strain]),
        }

    def _found(self, state: Arrays | None, shape: Shape, frame: WorkingCopy) -> Arrays | None:
        """By a whole match, which needs no earlier frame."""
        fit = best_match(Pair(self.template, PreparedShape(shape)), self._model, self._options)
        if fit.expected_error > FAILING_ERROR or (fit.mirrored and state is not None):
            return None
        ours, theirs = (work.frame for work in fit.pair.copies)
        points = theirs.restore(self._samples.blend(fit.there.bent))
        scale = fit.there.scale * theirs.scale
        scale = ours.scale if abs(np.log(scale / ours.scale)) < _SAME_UNITS else scale
        rotations = self._samples.blend(fit.there.maps) / fit.there.scale
        start = state or {"scale": np.array(scale)}
        found = self._followed(start | {"points": points, "rotations": rotations}, frame, points)
        return found | {"velocity": 0 * points}

    def advance(self, state: Arrays | None, shape: Shape, frame: WorkingCopy | None) -> Arrays:
        """The state after a frame, with its `status`. A lost frame leaves the pose as it was."""
        lost = (state or {}) | {"status": np.array(LOST)}
        if frame is None:
            return lost
        if state is None or "points" not in state:
            found = self._found(None, shape, frame)
            return (
                lost
                if found is None
                else found | {"usual": found["flaws"], "status": np.array(FOLLOWED)}
            )
        astray, strain = state["usual"]
        limits = astray + _MORE_ASTRAY, max(_MORE_STRAIN * strain, strain + _LEAST_STRAIN)
        new = self._followed(state, frame, state["points"] + _INERTIA * state["velocity"])
        status, step = FOLLOWED, lengths(new["velocity"]).mean() / state["scale"]
        if not ((new["flaws"] < limits).all() and step < _JUMP and state["status"] != LOST):
            found = self._found(state, shape, frame)
            fair = (new["flaws"] < limits).all()
            if found is None and not fair:
                return lost
            if (
                found is not None
                and not (new["flaws"] / limits).sum() < (found["flaws"] / limits).sum()
            ):
                new, status = found, RECOVERED
            elif not step < _JUMP:
                new, status = new | {"velocity": 0 * new["velocity"]}, RECOVERED
        usual = state["usual"] + _MEMORY * (new["flaws"] - state["usual"])
        return new | {"usual": usual, "status": np.array(status)}

    def vertices(self, state: Arrays) -> Points:
        """Every vertex of the template."""
        coarse, fine = self._followers
        maps = state["scale"] * state["rotations"].astype(float)
        return fine.follow(coarse.follow(state["points"], maps), coarse.turns(maps))
