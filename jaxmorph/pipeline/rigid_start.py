"""Guesses at the turn, shift and scale between two clouds."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from jaxtyping import Float
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from jaxmorph.pipeline.clouds import Points, Surface
from jaxmorph.pipeline.warp import Affine, affine, transform

Turn = Float[np.ndarray, "3 3"]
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


def angle_between(first: Turn, second: Turn) -> float:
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


def ranked_turns(template: Surface, reference: Surface) -> Iterator[tuple[Turn, float]]:
    """Distinct rotations with their misfit, best first: rigid ICP from the identity and from
    each of the 24 ways to match the principal axes."""
    first, second = principal_axes(template.points), principal_axes(reference.points)
    turns = np.r_[[np.eye(3)], second.T @ Rotation.create_group("O").as_matrix() @ first]
    ours, theirs = template.points[:128], reference.points[:128]
    trees = KDTree(template.points[:1024]), KDTree(reference.points[:1024])
    for survivors in (25, 12, 12, 8, 8, 8, 8, 8):
        ahead, to_reference = trees[1].query(ours @ turns.mT, eps=0.5)
        back, to_template = trees[0].query(theirs @ turns, eps=0.5)
        misfits = ahead.mean(axis=1) + back.mean(axis=1)
        order = np.argsort(misfits, kind="stable")[:survivors]
        points = np.concatenate(
            [np.tile(ours, (len(order), 1, 1)), trees[0].data[to_template[order]]], 1
        )
        goals = np.concatenate(
            [trees[1].data[to_reference[order]], np.tile(theirs, (len(order), 1, 1))], 1
        )
        turns, misfits = best_turns(points, goals), misfits[order]
    for index, turn in enumerate(turns):
        if all(angle_between(turn, earlier) > 0.5 for earlier in turns[:index]):
            yield turn, misfits[index]
