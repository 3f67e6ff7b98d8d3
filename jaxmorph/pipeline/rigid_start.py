"""Guesses at the turn, shift and scale between two clouds."""

from itertools import product

import numpy as np
from jaxtyping import Float
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from jaxmorph.pipeline.clouds import Points, Surface
from jaxmorph.pipeline.warp import Affine, affine, transform

Turn = Float[np.ndarray, "3 3"]
PROBES = 128
HALF_TURNS = [np.diag([x, y, x * y]) for x, y in product((1.0, -1.0), repeat=2)]


def principal_axes(points: Points) -> Turn:
    """The rotation that lays the longest axis along Y and the shortest along Z."""
    _, axes = np.linalg.eigh(np.cov(points.T))
    return np.stack([np.cross(axes[:, 2], axes[:, 0]), axes[:, 2], axes[:, 0]])


def best_turns(
    points: Float[np.ndarray, "... n 3"], goals: Float[np.ndarray, "... n 3"]
) -> np.ndarray:
    """The rotations that best carry centred `points` to `goals`."""
    left, _, right = np.linalg.svd(goals.mT @ (points - points.mean(axis=-2, keepdims=True)))
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[..., None]
    return left @ right


def _angle_between(first: Turn, second: Turn) -> float:
    return float(np.arccos(np.clip((np.sum(first * second) - 1) / 2, -1, 1)))


def exact_copy(template: Points, reference: KDTree) -> Affine | None:
    """The similarity that makes one cloud the other, point for point, if there is one."""
    if len(template) != reference.n:
        return None
    clouds = template, reference.data
    centres = [cloud.mean(axis=0) for cloud in clouds]
    radii = [np.linalg.norm(cloud.std(axis=0)) for cloud in clouds]
    first, second = map(principal_axes, clouds)
    turns = [second.T @ flip @ first for flip in HALF_TURNS]
    # Enough for a file's rounding, and far less than the spacing of the points.
    spacing = np.median(reference.query(reference.data[:: 1 + reference.n // 256], [2])[0])
    tolerance = max(min(0.1 * spacing, 1e-3 * radii[1]), 1e-6 * radii[1])
    for turn in [np.eye(3), *sorted(turns, key=lambda turn: -np.trace(turn))]:
        matrix = turn * radii[1] / radii[0]
        guess = affine(matrix, centres[1] - matrix @ centres[0])
        if all(
            np.isfinite(
                reference.query(transform(guess, part), distance_upper_bound=tolerance)[0]
            ).all()
            for part in (template[:32], template)
        ):
            return guess
    return None


def promising_turns(template: Surface, reference: Surface) -> list[Turn]:
    """Up to four distinct rotations that fit clearly better than none, best first.

    They come from rigid ICP, started from each of the 24 ways to match the principal axes.
    """
    first, second = principal_axes(template.points), principal_axes(reference.points)
    turns = second.T @ Rotation.create_group("O").as_matrix() @ first
    ours, theirs = template.points[:PROBES], reference.points[:PROBES]
    our_tree, their_tree = KDTree(template.points[:512]), KDTree(reference.points[:512])

    def match(turns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        ahead, goals = their_tree.query(ours @ turns.mT, eps=0.5)
        back, points = our_tree.query(theirs @ turns, eps=0.5)
        stack = (len(turns), 1, 1)
        return (
            ahead.mean(axis=1) + back.mean(axis=1),
            np.hstack([np.tile(ours, stack), our_tree.data[points]]),
            np.hstack([their_tree.data[goals], np.tile(theirs, stack)]),
        )

    for survivors in (16, 12, 8, 8, 8, 8):
        misfits, points, goals = match(turns)
        order = np.argsort(misfits, kind="stable")[:survivors]
        turns, misfits = best_turns(points[order], goals[order]), misfits[order]
    kept = [np.eye(3)]
    for turn in turns[misfits < 0.8 * match(np.eye(3)[None])[0]]:
        if all(_angle_between(turn, other) > 0.35 for other in kept):
            kept.append(turn)
    return kept[1:5]
