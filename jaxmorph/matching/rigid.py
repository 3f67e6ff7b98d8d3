"""Guesses at the turn, shift and scale between two clouds."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from jaxtyping import Float
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from jaxmorph.deform.warp import Affine, affine, transform
from jaxmorph.geometry.cells import Points
from jaxmorph.geometry.cleaning import scrambled
from jaxmorph.geometry.mesh import Frame, lengths, unit_rows
from jaxmorph.geometry.rigid import Turn, angle_of, best_turns
from jaxmorph.geometry.working import WorkingCopy
from jaxmorph.io.landmarks import Landmarks

PROBES, _ICP_PROBES, _ICP_ROUNDS, _SETTLING_ROUNDS = 128, 512, 12, 12
# The pull along the surface, against 1 across it. Between samples it is mostly their spacing.
_SLIDING, _DAMPING = 0.2, 3e-4
# Shapes within this much of √area of each other need no network to find their partners.
_NEAR = 0.03
HALF_TURNS = [np.diag([x, y, x * y]) for x, y in product((1.0, -1.0), repeat=2)]


def into_frame(frame: Frame) -> Affine:
    return affine(np.eye(3) / frame.scale, -frame.centre / frame.scale)


def as_placed(source: WorkingCopy, target: WorkingCopy) -> Affine:
    """From one working copy's coordinates to the other's, if their files share a frame."""
    scale = source.frame.scale / target.frame.scale
    return affine(scale * np.eye(3), target.frame.normalise(source.frame.centre))


def principal_axes(points: Points) -> Turn:
    """The rotation that lays the longest axis along Y and the shortest along Z."""
    _, axes = np.linalg.eigh(np.cov(points.T, bias=True))
    return np.stack([np.cross(axes[:, 2], axes[:, 0]), axes[:, 2], axes[:, 0]])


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


def promising_turns(template: Points, reference: Points) -> list[Turn]:
    """Up to four distinct rotations that fit clearly better than none, best first.

    They come from rigid ICP, started from each of the 24 ways to match the principal axes.
    Both clouds are centred, of equal radius, and in a random order.
    """
    first, second = principal_axes(template), principal_axes(reference)
    turns = second.T @ Rotation.create_group("O").as_matrix() @ first
    ours, theirs = template[:PROBES], reference[:PROBES]
    our_tree, their_tree = KDTree(template[:512]), KDTree(reference[:512])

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
        if all(angle_of(turn @ other.T) > 0.35 for other in kept):
            kept.append(turn)
    return kept[1:5]


def similarity(
    points: Points,
    goals: Points,
    weights: Float[np.ndarray, " n"],
    mirrored: bool = False,
    scale: float | None = None,
) -> Affine:
    """The turn, shift and, unless it is given, scale that best lay `points` on `goals`."""
    ours, theirs = (np.average(p, axis=0, weights=weights) for p in (points, goals))
    flip = np.diag([-1.0 if mirrored else 1.0, 1, 1])
    if scale is None:
        spreads = [weights @ np.sum(p**2, axis=1) for p in (goals - theirs, points - ours)]
        scale = np.sqrt(spreads[0] / spreads[1]) if all(spreads) else 1.0
    matrix = scale * best_turns(points @ flip, goals, weights) @ flip
    return affine(matrix, theirs - matrix @ ours)


class Icp:
    """Iterated closest points between samples of two working copies, whole or partial."""

    def __init__(self, source: WorkingCopy, target: WorkingCopy) -> None:
        self._copies = source, target
        self._trees = [KDTree(work.vertices) for work in self._copies]
        self.probes = [
            w.vertices[scrambled(w.vertices.round(6))[:_ICP_PROBES]] for w in self._copies
        ]

    def _partners(self, motion: Affine) -> list[tuple[Points, np.ndarray]]:
        """For each side's probes, the nearest spot on the other's tangent planes, and its gap."""
        found = []
        scale = np.cbrt(abs(np.linalg.det(motion[:3, :3])))
        ways = (motion, 1.0), (np.linalg.inv(motion), scale)
        for probes, work, tree, (way, unit) in zip(
            self.probes, self._copies[::-1], self._trees[::-1], ways, strict=True
        ):
            moved = transform(way, probes)
            distances, nearest = tree.query(moved, eps=0.1)
            offsets, normals = work.vertices[nearest] - moved, work.normals[nearest]
            across = np.sum(offsets * normals, axis=1, keepdims=True) * normals
            beside = distances < np.sqrt(work.areas[nearest])
            offsets = np.where(beside[:, None], across + _SLIDING * (offsets - across), offsets)
            found.append((moved + offsets, unit * lengths(offsets) / max(1, scale)))
        return found

    def gap(self, motion: Affine) -> float:
        """The mean distance of whichever shape lies more nearly on the other."""
        return min(gaps.mean() for _, gaps in self._partners(motion))

    def refined(
        self, motion: Affine, scale: float | None = None, rounds: int = _ICP_ROUNDS
    ) -> Affine:
        mirrored = np.linalg.det(motion[:3, :3]) < 0
        for _ in range(rounds):
            (goals, ahead), (points, back) = self._partners(motion)
            gaps = np.r_[ahead, back]
            weights = 1 / np.square(
                1 + np.square(gaps / (2 * min(np.median(ahead), np.median(back)) + 1e-6))
            )
            motion = similarity(
                np.r_[self.probes[0], points],
                np.r_[goals, self.probes[1]],
                weights,
                mirrored,
                scale,
            )
        return motion

    def settled(self, motion: Affine, rescale: bool = True) -> Affine:
        """Gauss-Newton on the gaps along the normals. Rounded shapes would take 200 rounds."""
        (source, target), (ours, theirs) = self._copies, self.probes
        for _ in range(_SETTLING_ROUNDS):
            ahead = self._trees[1].query(transform(motion, ours))[1]
            back = self._trees[0].query(transform(np.linalg.inv(motion), theirs))[1]
            points = transform(motion, np.r_[ours, source.vertices[back]])
            normals = np.r_[
                target.normals[ahead], unit_rows(source.normals[back] @ motion[:3, :3].T)
            ]
            offsets = np.r_[target.vertices[ahead], theirs] - points
            usual = min(map(np.median, np.split(lengths(offsets), [len(ours)]))) + 1e-9
            roots = 1 / (1 + (lengths(offsets) / (3 * usual)) ** 2)
            growth = rescale * np.einsum("nd,nd->n", points, normals)
            rows = roots[:, None] * np.c_[np.cross(points, normals), normals, growth]
            # The damping leaves alone what the surfaces do not settle, as a ball's turn.
            system = rows.T @ rows + _DAMPING * (roots @ roots) * np.eye(7)
            step = np.linalg.solve(
                system, rows.T @ (roots * np.einsum("nd,nd->n", offsets, normals))
            )
            turn = Rotation.from_rotvec(step[:3]).as_matrix()
            motion = affine(np.exp(step[6]) * turn, step[3:6]) @ motion
        return motion


def lie_near(source: WorkingCopy, target: WorkingCopy) -> bool:
    """Whether the files share a frame, and the shapes most of their surface."""
    return Icp(source, target).gap(as_placed(source, target)) < _NEAR


def rigid_starts(source: WorkingCopy, target: WorkingCopy, pins: Landmarks) -> Iterator[Affine]:
    """Motions that lay one working copy near the other: as the files lie, turned or mirrored."""
    if len(pins) >= 3:
        yield similarity(
            source.vertices[pins[:, 0]], target.vertices[pins[:, 1]], np.ones(len(pins))
        )
        return
    icp = Icp(source, target)
    placed = min(as_placed(source, target), np.eye(4), key=icp.gap)
    if (gap := icp.gap(placed)) < _NEAR:
        yield placed
    ours, theirs = (points / np.linalg.norm(points.std(axis=0)) for points in icp.probes)
    turned = []
    for flip in np.eye(3), np.diag([-1.0, 1, 1]):
        turns = [np.eye(3), *promising_turns(ours @ flip, theirs)]
        best = min((icp.refined(affine(turn @ flip)) for turn in turns), key=icp.gap)
        if icp.gap(best) < min(_NEAR, gap) / 2:
            gap, turned = icp.gap(best), [best]
    yield from map(icp.settled, turned)
