"""Turn shapes to face the same way, without labels, for the encoder that sees coordinates.

The turn comes from the bundled spectral model's map, which ignores orientation.
"""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from jaxmorph.geometry.cache import cached
from jaxmorph.geometry.mesh import Vertices
from jaxmorph.geometry.working import Proxy
from jaxmorph.neuromorph.model import MatchModel
from jaxmorph.pipeline.config import MatchOptions
from jaxmorph.pipeline.guess import spectral_guess
from jaxmorph.pipeline.models import resolve_model
from jaxmorph.progress import track

# Poses alone tilt a rigid fit by up to about this much, so smaller turns are left as they are.
SAME_HEADING = np.radians(55)


def turn_between(points: Vertices, goals: Vertices, weights: Float[np.ndarray, " n"]) -> Rotation:
    """The turn that best lays `points` on `goals`. Far-flung limbs are weighted down."""
    trust = weights
    for _ in range(4):
        a, b = (p - np.average(p, axis=0, weights=trust) for p in (points, goals))
        turn = Rotation.align_vectors(b, a, trust)[0]
        gaps = np.sum((turn.apply(a) - b) ** 2, axis=1)
        trust = weights / (np.median(gaps) + gaps + 1e-12)
    return turn


def turn_onto(shape: Proxy, reference: Proxy) -> Rotation:
    """The turn that makes `shape` face as `reference` does."""

    def compute() -> dict[str, np.ndarray]:
        model, none = resolve_model(None, MatchModel), np.empty((0, 2), int)
        guess = spectral_guess(model, shape, reference, none, MatchOptions(fit="never"))
        return {
            "turn": turn_between(
                shape.vertices, reference.vertices[guess.forward], shape.areas
            ).as_quat()
        }

    return Rotation.from_quat(
        cached("turn1", [shape.vertices, reference.vertices], compute)["turn"]
    )


def if_needed(turn: Rotation) -> Float[np.ndarray, "3 3"]:
    return turn.as_matrix() if turn.magnitude() > SAME_HEADING else np.eye(3)


def agreeing_turns(load: Callable[[int], Proxy], count: int) -> Float[np.ndarray, "count 3 3"]:
    """A turn for each shape that makes it face the way most already do."""
    reference = load(0)
    turns = Rotation.concatenate(
        [turn_onto(load(index), reference) for index in track(range(count), "Finding headings")]
    )
    usual = min(turns[:256], key=lambda turn: np.sum((turn.inv() * turns).magnitude()))
    return np.stack([if_needed(usual.inv() * turn) for turn in turns])
