"""Every vertex of the source, and its colour, at any time of a morph."""

from itertools import pairwise

import numpy as np
from jaxtyping import Float, UInt8

from jaxmorph.deform.lifting import Follower
from jaxmorph.geometry.mesh import Vertices
from jaxmorph.morphing.ends import Key
from jaxmorph.morphing.paths import Leg, Mover, leg_shares
from jaxmorph.preparation.prepared import PreparedShape


class Motion:
    """Time runs from 0 at the source to 1 at the last key. `colours` start with the source's."""

    def __init__(
        self,
        source: PreparedShape,
        mover: Mover,
        keys: list[Key],
        colours: list[Float[np.ndarray, "n 3"]] | None,
    ) -> None:
        self._source, self._bender, self._colours = source, mover.bender, colours
        self._follower = Follower(source.work, source.points)
        copies = [source.work.vertices, *(key.copy for key in keys)]
        self.legs = [Leg(mover, *ends) for ends in pairwise(copies)]
        self._details: list[Vertices | None] = [None]
        self._details += [
            self._detail(leg(1), key.vertices) for leg, key in zip(self.legs, keys, strict=True)
        ]

    def _detail(self, copy: Vertices, vertices: Vertices | None) -> Vertices | None:
        """What the vertices lack when they only follow, in the axes that they have at rest."""
        if vertices is None:
            return None
        rotations = self._bender.rotations(copy)
        lacking = vertices - self._follower.follow(copy, rotations)
        turns = self._follower.turns(rotations) + 1e-9 * np.eye(3)
        return np.linalg.solve(turns, lacking[..., None])[..., 0]

    def vertices(self, t: float) -> Vertices:
        source = self._source
        if t == 0:
            return source.shape.vertices.copy()
        shares = leg_shares(t, self.legs)
        copy = np.sum([weight * self.legs[leg](time) for leg, time, weight in shares], axis=0)
        rotations = self._bender.rotations(copy)
        points = self._follower.follow(copy, rotations)
        for leg, time, weight in shares:
            for share, detail in zip((1 - time, time), self._details[leg:], strict=False):
                if detail is not None and share:
                    turns = self._follower.turns(rotations) + 1e-9 * np.eye(3)
                    points += weight * share * np.einsum("nij,nj->ni", turns, detail)
        # A floor stays where it is.
        return np.where(
            source.usable[:, None], source.work.frame.restore(points), source.shape.vertices
        )

    def colours(self, t: float) -> UInt8[np.ndarray, "n 3"] | None:
        if self._colours is None:
            return None
        along = np.clip(t, 0, 1) * len(self.legs)
        leg = min(int(along), len(self.legs) - 1)
        first, last = self._colours[leg : leg + 2]
        return np.rint(first + (along - leg) * (last - first)).astype(np.uint8)
