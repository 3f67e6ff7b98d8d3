"""Turn shapes to face the same way, without labels, for the encoder that sees coordinates.

The turn comes from the bundled spectral model's map, which ignores orientation.
"""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from jaxmorph.geometry.rigid import turn_between
from jaxmorph.matching.options import MatchOptions
from jaxmorph.matching.pair import Pair
from jaxmorph.matching.spectral import spectral_map
from jaxmorph.models.store import bundled_model
from jaxmorph.preparation.prepared import PreparedShape
from jaxmorph.progress import track

# Poses alone tilt a rigid fit by up to about this much, so smaller turns are left as they are.
SAME_HEADING = np.radians(55)


def turn_onto(shape: PreparedShape, reference: PreparedShape) -> Rotation:
    """The turn that makes `shape` face as `reference` does."""
    first = spectral_map(
        Pair(shape, reference), bundled_model("neuromorph"), MatchOptions(fit="never")
    )
    goals = reference.work.vertices[first.forward]
    return Rotation.from_matrix(turn_between(shape.work.vertices, goals, shape.work.areas))


def if_needed(turn: Rotation) -> Float[np.ndarray, "3 3"]:
    return turn.as_matrix() if turn.magnitude() > SAME_HEADING else np.eye(3)


def agreeing_turns(
    load: Callable[[int], PreparedShape], count: int
) -> Float[np.ndarray, "count 3 3"]:
    """A turn for each shape that makes it face the way most already do."""
    reference = load(0)
    turns = Rotation.concatenate(
        [turn_onto(load(index), reference) for index in track(range(count), "Finding headings")]
    )
    usual = min(turns[:256], key=lambda turn: np.sum((turn.inv() * turns).magnitude()))
    return np.stack([if_needed(usual.inv() * turn) for turn in turns])
