"""The spot on the donor for any point of the receiver, between its vertices too."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxmorph.deform.lifting import locate
from jaxmorph.geometry.cells import Points
from jaxmorph.geometry.closest import Ties
from jaxmorph.geometry.mesh import Faces, area_vectors, lengths
from jaxmorph.matching.shapes import Solved

# A coarse receiver's triangles are each cut into a grid, to make about so many in all.
_FINE_FACES, _MOST_CUTS = 24_000, 32


class Spots(NamedTuple):
    """Points on a mesh: a triangle, and the weights of its corners."""

    faces: Int[np.ndarray, " k"]
    weights: Float[np.ndarray, "k 3"]

    def blend(
        self, values: Float[np.ndarray, "rows c"], corners: Faces
    ) -> Float[np.ndarray, "k c"]:
        """`corners` names three rows of `values` for each triangle."""
        return Ties(corners[self.faces], self.weights).blend(values)


def _grid(cuts: int) -> Float[np.ndarray, "side*side 3"]:
    """The weights at the nodes of a square grid over two edges. Those past the third are unused."""
    b, c = np.mgrid[: cuts + 1, : cuts + 1].reshape(2, -1) / cuts
    return np.c_[1 - b - c, b, c]


class Probe:
    """The match runs from the receiver to the donor, and both are meshes."""

    def __init__(self, solved: Solved) -> None:
        match, (receiver, donor) = solved.match, solved.fit.pair.sides
        self._receiver, self._donor = receiver, donor
        self._usable = np.flatnonzero(donor.usable[donor.shape.faces].all(axis=1))
        faces, work = receiver.shape.faces, receiver.work
        self._cuts = int(np.clip(np.sqrt(_FINE_FACES / len(faces)), 1, _MOST_CUTS))
        landed = Spots(match.faces, match.barycentric).blend(donor.points, donor.shape.faces)
        # A large face's inside lands nowhere near the blend of its corners, so it follows the fit.
        weights = _grid(self._cuts)
        self._nodes = weights @ landed[faces]
        on_copy = receiver.usable if work.parts is None else receiver.usable & (work.parts < 0)
        if self._cuts > 1 and (inner := on_copy[faces].all(axis=1)).any():
            cells = np.ix_(inner, (weights[:, 0] > -1e-9) & (weights.max(axis=1) < 1))
            points = (weights @ receiver.points[faces])[cells]
            spots = Spots(*locate(points.reshape(-1, 3), work.vertices, work.faces)[:2])
            places = spots.blend(solved.fit.there.places, work.faces)
            self._nodes[cells] = places.reshape(points.shape)

    def places(self, spots: Spots) -> Points:
        """Near the donor's surface, in its working copy's coordinates."""
        along = self._cuts * spots.weights[:, 1:].clip(0, 1)
        cell = np.floor(along * (1 - 1e-9)).astype(int)
        (b, c), first = (along - cell).T, cell @ (self._cuts + 1, 1)
        upper = ((b + c > 1) & (cell.sum(axis=1) < self._cuts - 1))[:, None]
        steps = np.where(upper, (self._cuts + 2, 1, self._cuts + 1), (0, self._cuts + 1, 1))
        shares = np.where(upper, np.c_[b + c - 1, 1 - b, 1 - c], np.c_[1 - b - c, b, c])
        return np.einsum(
            "kc,kcd->kd", shares, self._nodes[spots.faces[:, None], first[:, None] + steps]
        )

    def on_donor(self, spots: Spots) -> Spots:
        faces = self._donor.shape.faces[self._usable]
        found, weights, _ = locate(self.places(spots), self._donor.points, faces)
        return Spots(self._usable[found], weights)

    def centres(self) -> Spots:
        count = len(self._receiver.shape.faces)
        return Spots(np.arange(count), np.full((count, 3), 1 / 3))

    def samples(self, count: int) -> Spots:
        """Spread over the receiver by area."""
        areas = np.cumsum(lengths(area_vectors(self._receiver.points, self._receiver.shape.faces)))
        faces = np.searchsorted(areas, (np.arange(count) + 0.5) / count * areas[-1])
        return Spots(faces, np.random.default_rng(0).dirichlet(np.ones(3), count))
