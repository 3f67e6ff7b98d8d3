"""Thin a dense mesh by merging patches of it, many times faster than collapsing edge by edge."""

import numpy as np
from jaxtyping import Bool, Int

from jaxmorph.geometry.cells import first_in_cells
from jaxmorph.geometry.geodesics import nearest_seeds
from jaxmorph.geometry.mesh import Faces, Vertices, edge_keys, face_areas, lengths

Owners = Int[np.ndarray, " n"]


def _unsafe(owners: Owners, edges: Int[np.ndarray, "2 e"], faces: Faces) -> Bool[np.ndarray, " n"]:
    """The patches whose merging would change the surface's topology.

    Each must be a disc, and meet each of its neighbours along a single arc.
    """
    n, (tails, heads) = len(owners), owners.take(edges)
    a, b, c = owners.take(faces.T)
    low, high = np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)
    sizes, inner = np.bincount(owners, minlength=n), tails == heads
    euler = (
        sizes - np.bincount(tails[inner], minlength=n) + np.bincount(a[low == high], minlength=n)
    )
    unsafe = (sizes > 1) & (euler != 1)

    crossing = (np.minimum(tails, heads) * n + np.maximum(tails, heads))[~inner]
    between = (low * n + high)[(low < high) & ((a == b) | (b == c) | (a == c))]
    # With every pair of neighbours listed once more, the two counts line up.
    pairs, edge_counts = np.unique(crossing, return_counts=True)
    face_counts = np.unique(np.r_[between, pairs], return_counts=True)[1] - 1
    first, second = np.divmod(pairs[edge_counts - face_counts != 1], n)
    cost = np.where(sizes > 1, sizes, n + 1)
    unsafe[np.where(cost[first] < cost[second], first, second)] = True
    return unsafe & (sizes > 1)


def _patches(vertices: Vertices, faces: Faces, count: int) -> Owners:
    """Each vertex's nearest seed along the surface, or −1 if that is far."""
    cell = 1.2 * np.sqrt(face_areas(vertices, faces).sum() / count)
    # The most central vertex of each cell: patches round even seeds are seldom unsafe.
    order = np.argsort(lengths((vertices - vertices.min(axis=0)) / cell % 1 - 0.5))
    seeds = order[first_in_cells(vertices[order], cell)]
    return nearest_seeds(vertices, faces, seeds, limit=1.25 * cell)


def cluster(
    vertices: Vertices, faces: Faces, count: int
) -> tuple[Vertices, Faces, Int[np.ndarray, " k"], Owners]:
    """Merge about `count` even patches. Also gives an old vertex for each new one, and the reverse.

    Rims, thin parts and parts that are already coarse keep their own vertices.
    """
    n, patch = len(vertices), _patches(vertices, faces, count)
    keys, uses = np.unique(edge_keys(faces, n), return_counts=True)
    edges, alone = np.stack(np.divmod(keys, n)), np.arange(n)
    patch[edges[:, uses != 2]] = -1
    # A patch goes by the number of one of its members, so that none clashes with a lone vertex.
    names = np.empty(n + 1, np.int64)
    names[patch] = alone
    owners = np.where(patch < 0, alone, names[patch])
    while (unsafe := _unsafe(owners, edges, faces)).any():
        owners = np.where(unsafe[owners], alone, owners)

    kept = owners == alone
    place = (np.cumsum(kept) - 1)[owners]
    centres = np.stack([np.bincount(place, axis) for axis in vertices.T], axis=1)
    merged = place[faces]
    distinct = (merged != np.roll(merged, 1, axis=1)).all(axis=1)
    return centres / np.bincount(place)[:, None], merged[distinct], np.flatnonzero(kept), place
