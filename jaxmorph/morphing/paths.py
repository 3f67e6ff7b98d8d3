"""The way from one key shape of a working copy to the next, at any time."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import numpy as np

from jaxmorph.deform.bending import Bender
from jaxmorph.deform.lifting import Follower
from jaxmorph.geometry.buckets import bucket, pad
from jaxmorph.geometry.clouds import thinned_copy
from jaxmorph.geometry.mesh import Vertices
from jaxmorph.geometry.rigid import Turn
from jaxmorph.geometry.working import WorkingCopy, coarse_copy
from jaxmorph.models.model import MatchModel, displace
from jaxmorph.models.programs import program
from jaxmorph.preparation.surfaces import surface_of

# A leg can be followed this far beyond each end. Two legs blend over as much, around their key.
OVERSHOOT = 0.25
_POLISH_ROUNDS = 6
# ARAP leaves a frame's position free. This slight pull holds it where the network put it.
HOLD = 1e-3

_displace = program(displace)


class Mover:
    """The interpolator on a coarse copy, carried to the working copy."""

    def __init__(
        self, model: MatchModel, work: WorkingCopy, bender: Bender, heading: Turn, polish: bool
    ) -> None:
        self.model, self.work, self.bender, self.heading = model, work, bender, heading
        thin = coarse_copy if work.is_mesh else thinned_copy
        self.coarse, self.samples = thin(work, model.config.vertices)
        self.coarse_bender, self.follower = (
            Bender(self.coarse),
            Follower(self.coarse, work.vertices),
        )
        self.step = bender.solver(1, HOLD * bender.pull) if polish else None


class Leg:
    def __init__(self, mover: Mover, start: Vertices, end: Vertices) -> None:
        self._mover, self._ends = mover, (start, end)
        size = bucket(max(mover.model.config.vertices, len(mover.coarse.vertices)))
        # The network was trained on centred pairs, at its encoder's heading.
        self._shifts = [mover.work.areas @ points for points in self._ends]
        first, goals = (
            (mover.samples.blend(points) - shift) @ mover.heading.T
            for points, shift in zip(self._ends, self._shifts, strict=True)
        )
        x = surface_of(replace(mover.coarse, vertices=first), size)
        self._inputs = jax.device_put((x, pad(goals.astype(np.float32), size)))
        self._misses = [points - self._learned(t) for t, points in enumerate(self._ends)]

    def _learned(self, t: float) -> Vertices:
        mover, (first, last) = self._mover, self._shifts
        frame = np.asarray(_displace(mover.model, *self._inputs, np.float32(t)))
        frame = frame[: len(mover.coarse.vertices)] @ mover.heading
        moved = mover.follower.follow(frame, mover.coarse_bender.rotations(frame))
        return moved + (1 - t) * first + t * last

    def __call__(self, t: float) -> Vertices:
        """The polish pins the path to its end, and makes a frame rigid against both ends."""
        mover, (start, end) = self._mover, self._ends
        if t == 0 or (t == 1 and mover.step):
            return end if t else start
        inside = min(max(t, 0), 1)
        # The network knows no time beyond its ends, so there the way so far is reflected.
        frame = (
            self._learned(t)
            if t == inside
            else 2 * self._learned(inside) - self._learned(2 * inside - t)
        )
        frame += (1 - t) * self._misses[0]
        if mover.step:
            frame += t * self._misses[1]
            for _ in range(_POLISH_ROUNDS):
                gradient = mover.bender.gradient
                frame -= mover.step((1 - t) * gradient(frame, start) + t * gradient(frame, end))
        return frame


def leg_shares(t: float, legs: Sequence[object]) -> list[tuple[int, float, float]]:
    """Each leg that counts at time t, its own time, and its weight. The speed never jumps."""
    along = t * len(legs)
    key = round(along)
    if 0 < key < len(legs) and abs(along - key) < OVERSHOOT:
        share = 0.5 + 0.5 * np.sin(0.5 * np.pi * (along - key) / OVERSHOOT)
        return [(key - 1, along - key + 1, 1 - share), (key, along - key, share)]
    leg = min(max(int(np.floor(along)), 0), len(legs) - 1)
    return [(leg, along - leg, 1.0)]
