"""Points by the cell of a grid that holds them."""

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial import KDTree

Points = Float[np.ndarray, "n 3"]


def cell_numbers(points: Points, cell: float) -> Int[np.ndarray, " n"]:
    """Which cell of a grid holds each point, for up to a million cells a side."""
    return ((points - points.min(axis=0)) / cell).astype(np.int64) @ [1 << 40, 1 << 20, 1]


def first_in_cells(points: Points, cell: float) -> Int[np.ndarray, " kept"]:
    return np.sort(np.unique(cell_numbers(points, cell), return_index=True)[1])


def cell_order(points: Points) -> Int[np.ndarray, " n"]:
    """An order that keeps neighbours together, and so a search tree in the cache."""
    return np.argsort(cell_numbers(points, (np.ptp(points, axis=0).max() or 1) / 128))


def query_by_cell(
    tree: KDTree, points: Points
) -> tuple[Float[np.ndarray, " n"], Int[np.ndarray, " n"]]:
    """`tree.query`, which is several times faster in `cell_order` at a million points."""
    order = cell_order(points)
    distances, indices = np.empty(len(points)), np.empty(len(points), np.int64)
    distances[order], indices[order] = tree.query(points[order], workers=-1)
    return distances, indices
