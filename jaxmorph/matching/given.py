"""First maps from a user's own descriptors or map, which have a row for each vertex of a file."""

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from jaxmorph.deform.lifting import restrict
from jaxmorph.errors import InputError
from jaxmorph.io.shape import Shape, present
from jaxmorph.matching.descriptors import described_map
from jaxmorph.matching.pair import FirstMap, Map, Pair


def as_descriptors(
    given: tuple[ArrayLike, ArrayLike], source: Shape, target: Shape
) -> list[Float[np.ndarray, "n c"]]:
    try:
        ours, theirs = both = [np.asarray(rows, float) for rows in given]
    except (TypeError, ValueError):
        raise InputError("features: expected two arrays of numbers, (source's, target's)") from None
    for rows, shape in zip(both, (source, target), strict=True):
        if rows.ndim != 2 or len(rows) != len(shape.vertices) or not rows.size:
            raise InputError(
                f"features: need a row for each of the {len(shape.vertices)} vertices of "
                f"{shape.name}, but have shape {rows.shape}"
            )
        if not np.isfinite(rows[present(shape.vertices)]).all():
            raise InputError(f"features: those of {shape.name} hold values that are not finite")
    if ours.shape[1] != theirs.shape[1]:
        raise InputError(
            f"features: the source has {ours.shape[1]} channels, and the target {theirs.shape[1]}"
        )
    return both


def map_from_descriptors(pair: Pair, both: list[Float[np.ndarray, "n c"]]) -> FirstMap:
    """Each vertex goes to the nearest descriptor, by Euclidean distance."""
    ours, theirs = (
        restrict(side.work, rows, side.usable) for side, rows in zip(pair.sides, both, strict=True)
    )
    # One shift and scale for both keeps the distances, and brings them within float32's reach.
    centre, spread = theirs.mean(axis=0), np.linalg.norm(theirs.std(axis=0)) or 1
    scaled = (ours - centre) / spread, (theirs - centre) / spread
    return described_map(pair, "features", lambda _: scaled, may_mirror=False)[0]


def map_from_indices(pair: Pair, initial: Map) -> FirstMap:
    """A source vertex whose entry is −1 takes its place from its neighbours."""
    goals = pair.target.points[initial]
    return FirstMap(
        "initial",
        *pair.nearest_maps(restrict(pair.source.work, goals, (initial >= 0) & pair.source.usable)),
    )
