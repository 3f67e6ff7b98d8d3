"""The working copy of a point cloud: normals, areas, links and a rim from neighbours alone."""

from dataclasses import replace
from functools import partial

import numpy as np
from jaxtyping import Bool, Int
from scipy import sparse
from scipy.spatial import KDTree

from jaxmorph.geometry.cells import Points, cell_order
from jaxmorph.geometry.cleaning import (
    clean_sample,
    neighbours_of,
    principal_axes,
    scrambled,
    spread_out,
)
from jaxmorph.geometry.closest import Ties
from jaxmorph.geometry.laplacian import factorise
from jaxmorph.geometry.mesh import Faces, Frame, face_areas, lengths, unique_edges, unit_rows
from jaxmorph.geometry.repair import connected_parts
from jaxmorph.geometry.working import WorkingCopy

MOST_POINTS = 4096
_LINKS, _PLANE_POINTS, _RIM_POINTS, _TIES = 5, 9, 20, 4
# A straight rim's neighbours have their mean 0.42 of their reach away; inside, chance gives 0.15.
_RIM_OFFSET = 0.3
# A normal's own bulge, against each of its links. Less lets one sign spread further.
_OWN_SAY = 1e-3
# Ratios of variances, below which a cloud is flat, and a neighbourhood a curve.
_FLAT, _THIN = 1e-9, 0.15
# A curve has no area to be measured by. √area is 1.7 or more RMS radii for a tube, 2.9 for a body.
_LEAST_RADII, _CURVE_RADII = 1.5, 4.0


def surface_samples(vertices: Points, faces: Faces, count: int) -> Points:
    """Points spread over a mesh by area, whatever the order of its vertices and faces."""
    faces = faces[scrambled(vertices[faces].sum(axis=1))]
    total = np.cumsum(face_areas(vertices, faces))
    rng = np.random.default_rng(0)
    chosen = faces[np.searchsorted(total, (rng.permutation(count) + 0.5) / count * total[-1])]
    return Ties(chosen, rng.dirichlet(np.ones(3), count)).blend(vertices)


def _joined(points: Points, links: Int[np.ndarray, "e 2"]) -> Int[np.ndarray, "e 2"]:
    """With further links from each separate piece to what lies nearest, until there is one."""
    while (label := connected_parts(links, len(points))).any():
        inside = label == np.bincount(label).argmax()
        gaps, nearest = KDTree(points[inside]).query(points[~inside])
        order = np.argsort(gaps, kind="stable")
        feet = order[np.unique(label[~inside][order], return_index=True)[1]]
        feet = feet[gaps[feet] <= 2 * gaps.min()]
        links = np.r_[
            links, np.c_[np.flatnonzero(~inside)[feet], np.flatnonzero(inside)[nearest[feet]]]
        ]
    return links


def _oriented(
    points: Points, normals: Points, links: Int[np.ndarray, "e 2"], bulges: Points
) -> Points:
    """Normals whose signs agree along links, and with the way that the surface bulges.

    A neighbour's normal is first reflected across the plane between them (Xie et al. 2003), so
    that the two sides of a thin part come out opposite.
    """
    ours, theirs = normals[links.T]
    along = unit_rows(np.subtract(*points[links.T]))
    agreement = np.sum(
        ours * (theirs - 2 * np.sum(theirs * along, 1, keepdims=True) * along), axis=1
    )
    springs = sparse.coo_array((agreement**3, tuple(links.T)), (len(points),) * 2)
    springs += springs.T
    system = sparse.diags_array(abs(springs).sum(axis=1) + _OWN_SAY) - springs
    # The small term settles a flat sheet, which has no bulge.
    votes = np.sum((bulges + 1e-9 * normals[0]) * normals, axis=1)
    return np.where(factorise(system).solve(votes)[:, None] < 0, -normals, normals)


def ties_in_space(points: Points, frame: Frame, nodes: Points) -> Ties:
    """A node's weight reaches 0 as it leaves the nearest few, and 1 at the node itself."""
    order, ranks = cell_order(points), range(1, min(_TIES + 1, len(nodes)) + 1)
    found = KDTree(nodes).query(frame.normalise(points[order]), ranks, workers=-1)
    distances, near = (array[np.argsort(order)] for array in found)
    weights = np.square(1 / (distances[:, :-1] + 1e-9) - 1 / (distances[:, -1:] + 2e-9)) + 1e-30
    return Ties(near[:, :-1], weights / weights.sum(axis=1, keepdims=True))


def cloud_copy(
    points: Points, usable: Bool[np.ndarray, " n"] | slice = slice(None), count: int = MOST_POINTS
) -> WorkingCopy:
    """A cloud's `usable` points, cleaned and thinned. There must be two that differ."""
    chosen = points[usable]
    return of_points(chosen[clean_sample(chosen, count)], points)


def of_points(nodes: Points, points: Points) -> WorkingCopy:
    """The `nodes` as they are, standing in for `points`."""
    middle = nodes.mean(axis=0)
    nodes = nodes - middle
    distances, wide = neighbours_of(nodes, _RIM_POINTS)
    neighbours = wide[:, :_PLANE_POINTS]
    spreads, axes = principal_axes(nodes[neighbours])
    normals = axes[:, :, 0]
    bulges = nodes - nodes[wide].mean(axis=1)
    offsets = bulges - np.sum(bulges * normals, axis=1, keepdims=True) * normals
    rim = lengths(offsets) > _RIM_OFFSET * distances[:, -1]
    extents = np.linalg.eigvalsh(nodes.T @ nodes)
    if extents[0] < _FLAT * extents[2]:
        # In a plane, a shape is held by its outline, so that takes the place of a surface.
        curve = spreads[:, 1] < _THIN * spreads[:, 2]
        normals = np.where(curve[:, None], axes[:, :, 1], np.where(rim[:, None], offsets, normals))
        rim[:] = False
    # The disc out to the k-th neighbour holds k points' area.
    rank = min(_LINKS, len(nodes) - 1)
    areas = (np.pi * distances[:, rank] ** 2 / rank)[neighbours].mean(axis=1) + 1e-300
    centre = np.average(nodes, axis=0, weights=areas)
    scale, radius = np.sqrt(areas.sum()), np.linalg.norm(nodes.std(axis=0))
    scale = scale if scale > _LEAST_RADII * radius else _CURVE_RADII * radius
    vertices, frame = (nodes - centre) / scale, Frame(middle + centre, float(scale))

    tails, heads = np.repeat(np.arange(len(nodes)), rank), neighbours[:, 1 : rank + 1].ravel()
    links = _joined(vertices, unique_edges(np.c_[tails, heads], len(nodes)))
    normals = _oriented(vertices, unit_rows(normals), links, bulges / scale)
    faces, tie = np.empty((0, 3), np.int64), partial(ties_in_space, points, frame, vertices)
    return WorkingCopy(vertices, faces, normals, areas / areas.sum(), links, rim, frame, tie)


def thinned_copy(work: WorkingCopy, count: int) -> tuple[WorkingCopy, Ties]:
    """What `coarse_copy` is to a mesh."""
    kept = spread_out(work.vertices, count)
    coarse = of_points(work.vertices[kept], work.vertices)
    samples = Ties(kept[:, None], np.ones((len(kept), 1)))
    return replace(coarse, vertices=work.vertices[kept], frame=work.frame), samples
