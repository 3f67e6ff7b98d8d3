"""Fit a rig to another build, pose or size of its shape, so that its animations still play.

The thresholds were chosen on generated figures.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import sparse
from scipy.spatial.transform import Rotation

from jaxmorph.geometry.cells import Points
from jaxmorph.geometry.mesh import lengths
from jaxmorph.geometry.rigid import Turn, angle_of, best_turns, turn_between
from jaxmorph.io.rig import Channel, Clip, Rig, Skeleton, decomposed

Mass = Float[np.ndarray, " n"]
# A turn below the first angle comes from the build or the map, and one above the second from the
# pose: for the whole shape, and for a bone against its parent.
_WHOLE_TURN, _BONE_TURN = np.radians([6, 10]), np.radians([16, 28])
# A bone with less of the area is too small for a map to show its turn.
_LEAST_AREA = 0.004
# A joint follows the surface within about this many times its depth under it.
_REACH, _LEAST_REACH = 1.5, 0.03
_ROOT, _POSE = "placement", ("translations", "rotations", "scales")


class Samples(NamedTuple):
    """Points of the surface: where they lay, where they lie now, their area and their weights."""

    before: Points
    after: Points
    mass: Mass
    weights: sparse.csr_array | None


def _believed(turn: Turn, angles: np.ndarray) -> Turn:
    share = np.interp(angle_of(turn), angles, (0, 1))
    return Rotation.from_rotvec(share * Rotation.from_matrix(turn).as_rotvec()).as_matrix()


def _spread(points: Points, mass: Mass) -> float:
    return float(np.sqrt(mass @ lengths(points - np.average(points, 0, mass)) ** 2)) + 1e-300


def _placement(samples: Samples, mirrored: bool) -> np.ndarray:
    """The whole shape's turn, scale and shift. Scale is taken bone by bone, so pose has no say."""
    before, after, mass, weights = samples
    flip = np.diag([-1.0 if mirrored else 1.0, 1, 1])
    parts = [mass] if weights is None else [mass * w for w in _columns(weights) if mass @ w]
    before_size, after_size = (
        sum(np.sqrt(part.sum()) * _spread(points, part) for part in parts)
        for points in (before, after)
    )
    scale = after_size / before_size
    turn = _believed(turn_between(scale * before @ flip, after, mass), _WHOLE_TURN)
    matrix = np.eye(4)
    matrix[:3, :3] = scale * turn @ flip
    matrix[:3, 3] = np.average(after - before @ matrix[:3, :3].T, 0, mass)
    return matrix


def _columns(weights: sparse.csr_array) -> Iterator[Mass]:
    by_column = weights.tocsc()
    return (by_column[:, [k]].toarray()[:, 0] for k in range(weights.shape[1]))


def _bones(
    skeleton: Skeleton, weights: sparse.csr_array, before: Points, after: Points, mass: Mass
) -> tuple[Points, Float[np.ndarray, "nodes 3 3"]]:
    """Each node's new place, and the turn of its bone."""
    places, parents = skeleton.world()[:, :3, 3], skeleton.parents
    moved, turns = places.copy(), np.tile(np.eye(3), (len(places), 1, 1))
    by_column, size = weights.tocsc(), _spread(before, mass)
    # The nearest bone with skin on it, at or above each node.
    carrier = np.full(len(places) + 1, -1)
    for node, parent in enumerate(parents):
        own, above = by_column[:, [node]].toarray()[:, 0], carrier[parent]
        carrier[node] = node if mass @ own else above
        turn = turns[node] = turns[above] if above >= 0 else np.eye(3)
        if mass @ own > _LEAST_AREA:
            rows = np.flatnonzero(own)
            found = best_turns(before[rows], after[rows], (mass * own**2)[rows])
            turns[node] = _believed(found @ turn.T, _BONE_TURN) @ turn
        theirs = by_column[:, [above]].toarray()[:, 0] if above >= 0 else 0 * own
        rows = np.flatnonzero(mass * (own + theirs))
        if not len(rows):
            continue
        offsets = places[node] - before[rows]
        depth = np.quantile(lengths(offsets), 0.15, weights=mass[rows], method="inverted_cdf")
        reach = max(_REACH * depth, _LEAST_REACH * size)
        near = (mass * (own + theirs))[rows] * np.exp(-((lengths(offsets) / reach) ** 2))
        share = (own[rows] / (own + theirs)[rows])[:, None]
        votes = after[rows] + share * offsets @ turns[node].T + (1 - share) * offsets @ turn.T
        moved[node] = np.average(votes, 0, near)
    return moved, turns


def _rebuilt(skeleton: Skeleton, places: Points, turns: np.ndarray) -> Skeleton:
    """The nodes at new places, with their axes turned."""
    world = skeleton.world()
    world[:, :3, :3], world[:, :3, 3] = turns @ world[:, :3, :3], places
    translations, rotations = skeleton.translations.copy(), skeleton.rotations.copy()
    for node, parent in enumerate(skeleton.parents[1:], 1):
        local = np.linalg.pinv(world[parent]) @ world[node]
        translations[node] = local[:3, 3]
        if not np.array_equal(turns[node], turns[parent]):
            local[:3, :3] *= np.sign(skeleton.scales[node])
            rotations[node] = decomposed(local)[1]
    return replace(skeleton, translations=translations, rotations=rotations)


def _widened(weights: sparse.csr_array, skeleton: Skeleton) -> sparse.csr_array:
    """With an empty first column, if the skeleton has gained a root."""
    gained = sparse.csr_array((weights.shape[0], len(skeleton.names) - weights.shape[1]))
    return sparse.hstack([gained, weights], "csr")


def _under(
    placement: np.ndarray, skeleton: Skeleton, clips: list[Clip]
) -> tuple[Skeleton, list[Clip]]:
    """With a root that no animation moves, and that holds the placement."""
    moves_root = any(c.node == 0 for clip in clips for c in clip.channels)
    if skeleton.joints[0] or moves_root or skeleton.names[0] != _ROOT:
        skeleton = Skeleton(
            [_ROOT, *skeleton.names],
            np.r_[-1, skeleton.parents + 1],
            np.r_[[[0, 0, 0]], skeleton.translations],
            np.r_[[[0, 0, 0, 1]], skeleton.rotations],
            np.r_[[[1, 1, 1]], skeleton.scales],
            np.r_[False, skeleton.joints],
        )
        clips = [
            Clip(name, [c._replace(node=c.node + (c.node >= 0)) for c in channels])
            for name, channels in clips
        ]
    fields = {name: getattr(skeleton, name).copy() for name in _POSE}
    for array, row in zip(fields.values(), decomposed(placement @ skeleton.local(0)), strict=True):
        array[0] = row
    return replace(skeleton, **fields), clips


def _retargeted(clip: Clip, old: Skeleton, new: Skeleton) -> Clip:
    """Bones keep their new lengths, and take the turns that the clip gave the old ones."""
    channels = []
    for channel in clip.channels:
        if channel.path == "translation":
            values, cubic = channel.values.copy(), channel.interpolation == "CUBICSPLINE"
            # A spline's keys lie between its tangents.
            keys = values[1::3] if cubic else values
            keys += new.translations[channel.node] - old.translations[channel.node]
            channel = channel._replace(values=values)
        channels.append(channel)
    if any(channel.node >= 0 for channel in channels):
        turned = set(np.flatnonzero((old.rotations != new.rotations).any(axis=1)).tolist())
        for node in sorted(turned - {c.node for c in channels if c.path == "rotation"}):
            channels.append(Channel(node, "rotation", np.zeros(1), old.rotations[[node]], "STEP"))
    return Clip(clip.name, channels)


def refitted(rig: Rig, samples: Samples, mirrored: bool = False) -> Rig:
    """The rig for a surface that has changed as the `samples` have."""
    before, after, mass, weights = samples = samples._replace(
        mass=samples.mass / samples.mass.sum()
    )
    placement = _placement(samples, mirrored)
    maps = placement[None, :3, :3]
    if rig.skeleton is not None and rig.weights is not None and weights is not None:
        old, clips = _under(placement, rig.skeleton, rig.clips)
        placed = before @ placement[:3, :3].T + placement[:3, 3]
        places, turns = _bones(old, _widened(weights, old), placed, after, mass)
        new, own = _rebuilt(old, places, turns), _widened(rig.weights, old)
        maps = (own @ turns.reshape(-1, 9)).reshape(-1, 3, 3) @ placement[:3, :3]
        rig = Rig(new, own, rig.blend_shapes, [_retargeted(clip, old, new) for clip in clips])
    if (shapes := rig.blend_shapes) is not None:
        offsets = np.einsum("nij,snj->sni", maps.astype(np.float32), shapes.offsets)
        rig = replace(rig, blend_shapes=shapes._replace(offsets=offsets))
    return rig
