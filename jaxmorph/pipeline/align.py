"""Alignment in space: bend the source onto the target, starting from a map."""

from itertools import pairwise
from typing import NamedTuple

import jax
import numpy as np
from scipy.spatial import KDTree

from jaxmorph.geometry.buckets import pad
from jaxmorph.geometry.closest import closest_points
from jaxmorph.geometry.mesh import Vertices, unique_edges, vertex_normals
from jaxmorph.geometry.working import Proxy
from jaxmorph.pipeline.bending import Bender
from jaxmorph.pipeline.elastic import NORMAL_LENGTH, Rounds, Sheet, bend, first_goals
from jaxmorph.pipeline.guess import Map
from jaxmorph.pipeline.landmarks import Landmarks
from jaxmorph.pipeline.surfaces import on_both

# Smooth the first map, make it locally rigid, then pull to nearest points as the stiffness falls.
_STIFFNESS = np.repeat(np.array([2, 1, 0.3, 0.1], np.float32), [14, 7, 7, 6])
_SMOOTHING, _SETTLING = 2, 6
_ROUNDS = Rounds(_STIFFNESS, *(np.arange(len(_STIFFNESS)) >= k for k in (_SMOOTHING, _SETTLING)))  # type: ignore[arg-type]
# Steps along the mesh can get stuck, so a search of the whole shape ends each span of rounds.
# From a poor map they get stuck more often.
_SPANS = (0, _SETTLING, 21, len(_STIFFNESS))
_SHORT_SPANS = (0, *range(_SETTLING, len(_STIFFNESS) + 1, 2))
_RING = 8
# Two estimates further apart than this may lie on different limbs, and are not averaged.
_AGREEMENT = 0.05


class Alignment(NamedTuple):
    """The bent source, its vertices dropped onto the target, and the target's on the source."""

    bent: Vertices
    on_target: Vertices
    on_source: Vertices


def _sheet(mesh: Proxy, bender: Bender) -> Sheet:
    size, links = bender.size, unique_edges(mesh.faces, len(mesh.vertices))
    links = np.r_[links, links[:, ::-1]]
    tails, heads = links[np.argsort(links[:, 0], kind="stable")].T
    rank = np.arange(len(tails)) - np.searchsorted(tails, np.arange(size))[tails]
    rings, kept = np.tile(np.arange(size, dtype=np.int32), (_RING, 1)), rank < _RING
    rings[rank[kept], tails[kept]] = heads[kept]
    floats = mesh.vertices, mesh.normals, mesh.areas
    fields = (
        *(pad(array.astype(np.float32), size) for array in floats),
        np.pad(bender.pull.astype(np.float32), (0, size - len(bender.pull)), constant_values=1),
        pad(mesh.faces.astype(np.int32), size * max(2, -(-len(mesh.faces) // size))),
        bender.edges,
        rings,
    )
    return Sheet(*jax.device_put(fields))


def _bend_onto(
    source: Proxy,
    target: Proxy,
    sheets: list[Sheet],
    maps: tuple[Map, Map],
    pins: Landmarks,
    doubtful: bool,
) -> Alignment:
    """ARAP under a falling stiffness, pulled to the nearest points in position and normal."""
    n, size = len(source.vertices), len(sheets[0].vertices)
    there = np.hstack([target.vertices, NORMAL_LENGTH * target.normals])
    tree = KDTree(there, balanced_tree=False)

    def padded(both: tuple[Map, Map]) -> tuple[Map, ...]:
        return tuple(pad(indices.astype(np.int32), size) for indices in both)

    goals, pinned = np.array(first_goals(*sheets, padded(maps))), np.zeros(size, bool)
    goals[pins[:, 0]], pinned[pins[:, 0]] = target.vertices[pins[:, 1]], True
    shapes = jax.device_put((goals, goals))
    for span in pairwise(_SHORT_SPANS if doubtful else _SPANS):
        shapes = bend(*sheets, goals, pinned, shapes, padded(maps), _ROUNDS, span)
        bent = np.asarray(shapes[0], float)[:n]
        here = np.hstack([bent, NORMAL_LENGTH * vertex_normals(bent, source.faces)])
        maps = tree.query(here)[1], KDTree(here, balanced_tree=False).query(there)[1]
    forward, backward = maps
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
    doubtful: bool,
) -> Alignment:
    """Bend each shape onto the other, and average the two estimates of each map."""
    sheets = on_both(lambda side: _sheet(*side), (source, benders[0]), (target, benders[1]))
    there, back = on_both(
        lambda arguments: _bend_onto(*arguments),
        (source, target, sheets, maps, pins, doubtful),
        (target, source, sheets[::-1], maps[::-1], pins[:, ::-1], doubtful),
    )

    def mean(own: Vertices, other: Vertices) -> Vertices:
        agree = np.linalg.norm(own - other, axis=1, keepdims=True) < _AGREEMENT
        return np.where(agree, (own + other) / 2, own)

    return Alignment(
        there.bent, mean(there.on_target, back.on_source), mean(back.on_target, there.on_source)
    )
