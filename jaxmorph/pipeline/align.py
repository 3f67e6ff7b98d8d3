"""Alignment in space: bend the source onto the target, starting from a map."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.spatial import KDTree

from jaxmorph.geometry.closest import closest_points
from jaxmorph.geometry.mesh import Vertices, vertex_normals
from jaxmorph.geometry.working import Proxy
from jaxmorph.pipeline.bending import Bender
from jaxmorph.pipeline.guess import Map
from jaxmorph.pipeline.landmarks import Landmarks
from jaxmorph.pipeline.surfaces import on_both

# Chosen on FAUST_r's training shapes. Lengths are in units of √area.
_STIFFNESSES = (2, 1, 0.3, 0.1)
_REMATCHES, _ROUNDS_PER_MATCH = 5, 2
_NORMAL_LENGTH = 0.03
# Against a pull of 1 along the normal: the pull along the surface, and back to the first map.
_SLIDING_PULL, _MAP_PULL = 0.1, 0.03
_LANDMARK_PULL = 30.0
# Two estimates further apart than this may lie on different limbs, and are not averaged.
_AGREEMENT = 0.05
# Local-global steps undershoot, since they hold the rotations and the tangent planes fixed.
_OVERRELAXATION = 1.5


class Alignment(NamedTuple):
    """The bent source, its vertices dropped onto the target, and the target's on the source."""

    bent: Vertices
    on_target: Vertices
    on_source: Vertices


def _oriented(points: Vertices, normals: Vertices) -> Float[np.ndarray, "n 6"]:
    return np.hstack([points, _NORMAL_LENGTH * normals])


def _mostly_normal(offsets: Vertices, normals: Vertices) -> Vertices:
    along = np.einsum("ij,ij->i", offsets, normals)[:, None] * normals
    return along + _SLIDING_PULL * (offsets - along)


def _bend_onto(
    bender: Bender, source: Proxy, target: Proxy, forward: Map, backward: Map, pins: Landmarks
) -> Alignment:
    """ARAP under a falling stiffness, pulled to the nearest points in position and normal."""
    n, there = len(source.vertices), _oriented(target.vertices, target.normals)
    tree = KDTree(there)

    def rematch(bent: Vertices) -> tuple[Map, Map]:
        here = _oriented(bent, vertex_normals(bent, source.faces))
        return tree.query(here)[1], KDTree(here, balanced_tree=False).query(there)[1]

    def both_ways(ours: Vertices, theirs: Vertices, owners: Map) -> Vertices:
        """The mean, by area, of a vertex's own pull and those of the target vertices it owns."""
        sums = np.stack([np.bincount(owners, target.areas * axis, n) for axis in theirs.T], axis=1)
        totals = source.areas + np.bincount(owners, target.areas, n) + 1e-12
        return ((source.areas + 1e-12)[:, None] * ours + sums) / totals[:, None]

    goals = both_ways(target.vertices[forward], target.vertices, backward)
    pinned, pull = pins[:, 0], bender.pull.copy()
    goals[pinned], pull[pinned] = target.vertices[pins[:, 1]], _LANDMARK_PULL
    bent = bender.settle(goals, _STIFFNESSES[0], pull, rounds=4)
    for stiffness in _STIFFNESSES:
        solve = bender.solver(stiffness, pull)
        for _ in range(_REMATCHES):
            forward, backward = rematch(bent)
            for _ in range(_ROUNDS_PER_MATCH):
                offsets = _MAP_PULL * (goals - bent) + both_ways(
                    _mostly_normal(target.vertices[forward] - bent, target.normals[forward]),
                    _mostly_normal(target.vertices - bent[backward], target.normals),
                    backward,
                )
                offsets[pinned] = goals[pinned] - bent[pinned]
                forces = pull[:, None] * offsets - stiffness * bender.gradient(bent)
                bent = bent + _OVERRELAXATION * solve(forces)
    forward, backward = rematch(bent)
    landed = closest_points(bent, forward, target.vertices, target.faces)
    returned = closest_points(target.vertices, backward, bent, source.faces)
    on_target = landed.matrix(target.faces, len(there)) @ target.vertices
    return Alignment(bent, on_target, returned.matrix(source.faces, n) @ source.vertices)


def align(
    benders: tuple[Bender, Bender],
    source: Proxy,
    target: Proxy,
    maps: tuple[Map, Map],
    pins: Landmarks,
) -> Alignment:
    """Bend each shape onto the other, and average the two estimates of each map."""
    there, back = on_both(
        lambda arguments: _bend_onto(*arguments),
        (benders[0], source, target, maps[0], maps[1], pins),
        (benders[1], target, source, maps[1], maps[0], pins[:, ::-1]),
    )

    def mean(own: Vertices, other: Vertices) -> Vertices:
        agree = np.linalg.norm(own - other, axis=1, keepdims=True) < _AGREEMENT
        return np.where(agree, (own + other) / 2, own)

    return Alignment(
        there.bent, mean(there.on_target, back.on_source), mean(back.on_target, there.on_source)
    )
