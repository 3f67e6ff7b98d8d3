"""Two prepared shapes, and a first map between their working copies."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial import KDTree

from jaxmorph.deform.warp import Affine, Warp
from jaxmorph.geometry.cells import Points
from jaxmorph.geometry.mesh import lengths
from jaxmorph.geometry.working import WorkingCopy
from jaxmorph.io.landmarks import Landmarks
from jaxmorph.preparation.prepared import PreparedShape
from jaxmorph.preparation.surfaces import shared_size

Map = Int[np.ndarray, " n"]


@dataclass(frozen=True, eq=False)
class FirstMap:
    """One method's maps both ways, before the fit.

    `heading` turns the source to the way that the method's networks know it. A method that moves
    the source through space also gives its `warp`, and the rigid `start` of that. `trained` says
    that the user gave the network that made the warp, so that it may know better than the fit.
    """

    method: str
    forward: Map
    backward: Map
    heading: Float[np.ndarray, "3 3"] = field(default_factory=lambda: np.eye(3))
    start: Affine | None = None
    warp: Warp | None = None
    trained: bool = False


@dataclass(frozen=True, eq=False)
class Pair:
    """`landmarks` are rows of the shapes' own vertices."""

    source: PreparedShape
    target: PreparedShape
    landmarks: Landmarks = field(default_factory=lambda: np.empty((0, 2), np.int64))

    @property
    def sides(self) -> tuple[PreparedShape, PreparedShape]:
        return self.source, self.target

    @property
    def copies(self) -> tuple[WorkingCopy, WorkingCopy]:
        return self.source.work, self.target.work

    @property
    def size(self) -> int:
        return shared_size(*self.copies)

    @cached_property
    def pins(self) -> Landmarks:
        """The landmarks, as vertices of the working copies."""
        if not len(self.landmarks):
            return self.landmarks
        ends = zip(self.copies, self.landmarks.T, strict=True)
        return np.stack([work.ties.nearest[vertices] for work, vertices in ends], axis=1)

    def nearest_maps(self, moved: Points) -> tuple[Map, Map]:
        """The maps between the target's working copy and the source's, once that is `moved`."""
        there = self.target.work.vertices
        return KDTree(there).query(moved, eps=0.05)[1], KDTree(moved).query(there, eps=0.05)[1]

    def round_trip(self, first: FirstMap) -> float:
        """How far a vertex lands from itself, in the mean, going there and back."""
        trips = zip(
            self.copies,
            (first.forward, first.backward),
            (first.backward, first.forward),
            strict=True,
        )
        return (
            sum(w.areas @ lengths(w.vertices[back[out]] - w.vertices) for w, out, back in trips) / 2
        )

    def landmark_miss(self, first: FirstMap) -> float:
        places, pins = self.target.work.vertices, self.pins
        return float(lengths(places[first.forward[pins[:, 0]]] - places[pins[:, 1]]).mean())
