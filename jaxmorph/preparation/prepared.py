"""All the work that belongs to one shape, done once however many pairs it is in."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar

import jax
import numpy as np
from jaxtyping import Bool

from jaxmorph.geometry.cells import Points
from jaxmorph.io.shape import Shape, filled, present
from jaxmorph.models.surface import Surface
from jaxmorph.preparation.copies import work_on
from jaxmorph.preparation.surfaces import surface_of

Result = TypeVar("Result")


def _measured(shape: Shape) -> Bool[np.ndarray, " n"]:
    """Depth cameras write NaN or zeros where they saw nothing. One point may lie at the origin."""
    rows, zeros = present(shape.vertices), ~shape.vertices.any(axis=1)
    blank = not shape.is_mesh and 2 < zeros.sum() < rows.sum() - 2
    return rows & ~zeros if blank else rows


class PreparedShape:
    """A shape with its working copy. Vertices that are not `usable`, as a floor's, are left out."""

    def __init__(self, shape: Shape, usable: Bool[np.ndarray, " n"] | None = None) -> None:
        self.shape, self.usable = shape, _measured(shape) if usable is None else usable
        self.work = work_on(shape, None if self.usable.all() else self.usable)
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

    def surface(self, size: int) -> Surface:
        return jax.device_put(self.once(size, None, lambda: surface_of(self.work, size)))
