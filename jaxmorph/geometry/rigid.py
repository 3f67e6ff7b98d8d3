"""The rigid fit between corresponding points, on the host and in float64."""

import numpy as np
from jaxtyping import Float

from jaxmorph.geometry.cells import Points

Turn = Float[np.ndarray, "3 3"]
Stack = Float[np.ndarray, "*stack n 3"]


def nearest_turns(matrices: Float[np.ndarray, "*stack 3 3"]) -> Float[np.ndarray, "*stack 3 3"]:
    left, _, right = np.linalg.svd(matrices)
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[..., None]
    return left @ right


def best_turns(
    points: Stack, goals: Stack, weights: Float[np.ndarray, " n"] | None = None
) -> Float[np.ndarray, "*stack 3 3"]:
    """The rotations that best carry `points` to `goals`, each about its own centre."""
    centred = points - np.average(points, axis=-2, weights=weights, keepdims=True)
    return nearest_turns(goals.mT @ (centred if weights is None else weights[:, None] * centred))


def turn_between(points: Points, goals: Points, weights: Float[np.ndarray, " n"]) -> Turn:
    """`best_turns`, with far-flung limbs weighted down."""
    trust = weights
    for _ in range(4):
        turn = best_turns(points, goals, trust)
        misses = points @ turn.T - goals
        gaps = np.sum((misses - np.average(misses, axis=0, weights=trust)) ** 2, axis=1)
        trust = weights / (np.median(gaps) + gaps + 1e-12)
    return turn


def angle_of(turn: Turn) -> float:
    return float(np.arccos(np.clip((np.trace(turn) - 1) / 2, -1, 1)))
