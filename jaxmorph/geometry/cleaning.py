"""An even sample of a cloud's surface, without strays and noise, whatever its order and density.

The thresholds were chosen on generated shapes with added noise, outliers and crowded parts.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.spatial import KDTree

from jaxmorph.geometry.cells import Points, first_in_cells
from jaxmorph.geometry.repair import connected_parts

_NEIGHBOURS = 12
# For each point wanted, so many are thinned evenly to so many, which are examined one by one.
_THINNED, _EXAMINED = 48, 2
# Points further from the middle than this many times the radius that holds most are strays.
_STRAY_RADII, _BULK = 5, 0.8
# Of a neighbourhood's variance, the share across its plane beyond which it fills a volume.
_ROUGH = 0.06
# Reaches, against that of the surface or of the neighbours, which mark a point as sparse or lone.
_SPARSE, _LONE = 1.7, 3
# Parts whose reach is this many times below the usual are thinned, on a grid of this fineness.
_CROWDED, _CELLS_IN_REACH = 1.4, 3
# A small cluster further than this many radii from the large ones is no part of the shape.
_ISLAND_GAP = 0.4


class Patches(NamedTuple):
    """Each point's neighbours, the furthest's distance, and their principal axes, least first."""

    neighbours: Int[np.ndarray, "n k"]
    reach: Float[np.ndarray, " n"]
    spreads: Float[np.ndarray, "n 3"]
    axes: Float[np.ndarray, "n 3 3"]
    rough: Bool[np.ndarray, " n"]


def neighbours_of(
    points: Points, count: int
) -> tuple[Float[np.ndarray, "n k"], Int[np.ndarray, "n k"]]:
    """The distances to each point's nearest, itself included, and which they are."""
    ranks = range(1, min(count, len(points)) + 1)
    return KDTree(points, balanced_tree=False).query(points, ranks)


def principal_axes(
    groups: Float[np.ndarray, "n k 3"],
) -> tuple[Float[np.ndarray, "n 3"], Float[np.ndarray, "n 3 3"]]:
    around = groups - np.einsum("nkd->nd", groups)[:, None] / groups.shape[1]
    return np.linalg.eigh(around.mT @ around)


def patches_of(points: Points) -> Patches:
    distances, neighbours = neighbours_of(points, _NEIGHBOURS)
    spreads, axes = principal_axes(points[neighbours])
    rough = spreads[:, 0] > _ROUGH * spreads.sum(axis=1)
    return Patches(neighbours, distances[:, -1], spreads, axes, rough)


def scrambled(points: Points) -> Int[np.ndarray, " distinct"]:
    """The distinct points, in an order that looks random but depends only on their values."""
    mixed = np.zeros(len(points), np.uint64)
    for column in (points + 0.0).T.view(np.uint64):
        mixed = (mixed ^ column ^ (column >> 32)) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ (mixed >> 29)) * np.uint64(0xBF58476D1CE4E5B9)
    return np.unique(mixed, return_index=True)[1]


def spread_out(points: Points, count: int) -> Int[np.ndarray, " kept"]:
    """At most `count` points: the first in each cell of a grid that has about so many filled."""
    kept = np.arange(len(points))
    if len(points) <= count:
        return kept
    cell = np.ptp(points, axis=0).max() / np.sqrt(count)
    for _ in range(5):
        kept = first_in_cells(points, cell)
        if count <= len(kept) < 1.1 * count:
            break
        cell *= (len(kept) / (1.05 * count)) ** 0.6
    return kept[:count]


def _radii(points: Points, sample: Points) -> Float[np.ndarray, " n"]:
    """Distances from the middle of `sample`, in units of the radius that holds its bulk."""
    middle = np.median(sample, axis=0)
    bulk = np.quantile(np.linalg.norm(sample - middle, axis=1), _BULK, method="higher")
    return np.linalg.norm(points - middle, axis=1) / (bulk or 1)


def _surface_points(patches: Patches) -> Bool[np.ndarray, " n"]:
    """Those on a sheet, however sparse: noise lies flat only by chance, and not with all around."""
    reach, around = patches.reach, patches.neighbours
    return (patches.rough[around].mean(axis=1) < 0.2) & (reach < 2 * reach[around].min(axis=1))


def _evened(points: Points) -> tuple[Int[np.ndarray, " kept"], Patches]:
    """Thin crowded parts to the spacing that most of the surface's area has."""
    patches = patches_of(points)
    reach = np.sort(patches.reach[_surface_points(patches)])
    kept = np.arange(len(points))
    if len(reach) > 2 * _NEIGHBOURS:
        areas = np.cumsum(reach**2)
        usual = reach[np.searchsorted(areas, areas[-1] / 2)]
        if usual > _CROWDED * np.quantile(patches.reach, 0.25):
            kept = first_in_cells(points, usual / _CELLS_IN_REACH)
            patches = patches_of(points[kept])
    return kept, patches


def _without_noise(points: Points, patches: Patches) -> Bool[np.ndarray, " n"]:
    """Noise is sparse and fills a volume; a sparse part of a surface is still flat."""
    neighbours, reach, *_, rough = patches
    sparse = reach > _SPARSE * np.quantile(reach, 0.25)
    # Noise can lie flat by chance, and a limb can curve tightly, so the neighbours vote.
    noise = sparse & ((sparse & rough)[neighbours].mean(axis=1) > 0.5)
    lone = reach > _LONE * np.quantile(reach[neighbours], 0.2, axis=1, method="lower")
    kept = ~(noise | lone)
    rows, columns = np.nonzero(kept[:, None] & kept[neighbours])
    labels = connected_parts(np.c_[rows, neighbours[rows, columns]], len(points))
    sizes = np.bincount(labels, kept)[labels]
    main = kept & (sizes >= np.quantile(sizes[kept], 0.3, method="lower"))
    small = np.flatnonzero(kept & ~main)
    gaps, _ = KDTree(points[main]).query(points[small], eps=0.2)
    # A cluster goes whole, and only if all of it is far: a hand may lie beyond a hidden elbow.
    near = labels[small[gaps < _ISLAND_GAP * np.linalg.norm(points[main].std(axis=0))]]
    return main | (kept & np.isin(labels, near))


def clean_sample(points: Points, count: int) -> Int[np.ndarray, " kept"]:
    """At most `count` of the points, in an order that depends only on their values."""
    kept = scrambled(points)[: _THINNED * count]
    sample = points[kept[: _EXAMINED * count]]
    if _radii(points[kept], sample).max() > _STRAY_RADII:
        # A crowded part would pass for the bulk, so the bulk is measured on an even sample.
        sample = sample[_radii(sample, sample) < _STRAY_RADII**3]
        kept = kept[_radii(points[kept], sample[_evened(sample)[0]]) <= _STRAY_RADII]
    kept = kept[first_in_cells(points[kept], 1e-4 * np.ptp(points[kept], axis=0).max() or 1)]
    kept = kept[spread_out(points[kept], _EXAMINED * count)]
    even, patches = _evened(points[kept])
    kept = kept[even][_without_noise(points[kept[even]], patches)]
    return kept[spread_out(points[kept], count)]
