"""All the work that belongs to one shape, done once however many pairs it is in."""

from collections.abc import Callable, Hashable
from copy import copy
from functools import cached_property
from typing import Any, TypeVar

import jax
import numpy as np
from jaxtyping import Bool

from jaxmorph.geometry.cells import Points
from jaxmorph.geometry.working import WorkingCopy
from jaxmorph.io.shape import Shape, filled, present
from jaxmorph.models.surface import Surface
from jaxmorph.preparation.copies import work_on
from jaxmorph.preparation.surfaces import surface_of

Result = TypeVar("Result")


def measured(shape: Shape) -> Bool[np.ndarray, " n"]:
    """Depth cameras write NaN or zeros where they saw nothing. One point may lie at the origin."""
    rows, zeros = present(shape.vertices), ~shape.vertices.any(axis=1)
    blank = not shape.is_mesh and 2 < zeros.sum() < rows.sum() - 2
    return rows & ~zeros if blank else rows


class PreparedShape:
    """A shape with its working copy. Vertices that are not `usable`, as a floor's, are left out."""

    def __init__(self, shape: Shape, usable: Bool[np.ndarray, " n"] | None = None) -> None:
        self.shape, self.usable = shape, measured(shape) if usable is None else usable
        self.work = work_on(shape, None if self.usable.all() else self.usable)
        self.may_have_floor = True
        self._results: dict[Hashable, tuple[Any, Any]] = {}

    @cached_property
    def points(self) -> Points:
        """Every vertex of the shape, in the working copy's coordinates."""
        return self.work.frame.normalise(filled(self.shape.vertices))

    def once(self, name: Hashable, model: Any, compute: Callable[[], Result]) -> Result:
        """`compute()`, or its earlier result under the same name for this very model."""
        key = name, id(model)
        if key not in self._results:
            # Holding the model keeps its id from being reused.
            self._results[key] = model, compute()
        return self._results[key][1]

    def settled(self) -> "PreparedShape":
        """The same shape, in which no later match looks for a floor: all share one working copy."""
        twin = copy(self)
        twin.may_have_floor = False
        return twin

    def reshaped(self, work: WorkingCopy, points: Points) -> "PreparedShape":
        """The same vertices in other places. Their descriptors still hold."""
        twin = self.settled()
        twin.work, twin.points = work, points
        twin._results = {key: kept for key, kept in self._results.items() if kept[0] is not None}
        return twin

    def surface(self, size: int) -> Surface:
        return jax.device_put(self.once(size, None, lambda: surface_of(self.work, size)))
