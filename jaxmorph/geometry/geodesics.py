"""Distances along a surface, by Dijkstra."""

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from jaxmorph.geometry.cells import cell_numbers
from jaxmorph.geometry.mesh import Faces, Vertices, lengths, unique_edges

# A search that stops early costs the square of its reach.
_REACHES = (0.01, 0.02, 0.04, 0.08, 0.16, 0.32, np.inf)
_VERTICES_IN_A_CELL, _DISTANCES_AT_ONCE = 1000, 1 << 22


def _with_lengths(vertices: Vertices, links: sparse.coo_array) -> sparse.csr_array:
    squares = sum((axis.take(links.row) - axis.take(links.col)) ** 2 for axis in vertices.T.copy())
    # csgraph takes a zero for a missing edge.
    weights = np.maximum(np.sqrt(squares), 1e-300)
    return sparse.csr_array((weights, (links.row, links.col)), shape=links.shape)


def edge_graph(vertices: Vertices, faces: Faces) -> sparse.csr_array:
    """The symmetric matrix of edge lengths."""
    n = len(vertices)
    low, high = unique_edges(faces, n).astype(np.int32).T
    links = sparse.coo_array((np.ones(len(low)), (low, high)), shape=(n, n))
    return _with_lengths(vertices, (links + links.T).tocoo())


def geodesic_distances(
    vertices: Vertices, faces: Faces, sources: Int[np.ndarray, " s"] | None = None
) -> Float[np.ndarray, "s n"]:
    """Distances from `sources` (default: all) to every vertex.

    Paths may cut across two-rings, which removes most of the zigzag of paths along edges.
    Vertices that cannot be reached count as the furthest that can.
    """
    links = edge_graph(vertices, faces).astype(bool)
    distances = dijkstra(_with_lengths(vertices, (links + links @ links).tocoo()), indices=sources)
    furthest = distances.max(where=np.isfinite(distances), initial=0)
    return np.minimum(distances, furthest, out=distances)


def nearest_seeds(
    vertices: Vertices, faces: Faces, seeds: Int[np.ndarray, " s"], limit: float = np.inf
) -> Int[np.ndarray, " n"]:
    """For each vertex, the place in `seeds` of the nearest along the surface; −1 if none."""
    graph = edge_graph(vertices, faces)
    found = dijkstra(graph, indices=seeds, limit=limit, min_only=True, return_predecessors=True)[2]
    place = np.full(len(vertices) + 1, -1)
    place[seeds] = np.arange(len(seeds))
    return place[np.maximum(found, -1)]


def edge_distances(
    vertices: Vertices, faces: Faces, starts: Int[np.ndarray, " k"], ends: Int[np.ndarray, " k"]
) -> Float[np.ndarray, " k"]:
    """Along the edges of a unit-area mesh, from each start to its end; infinite across parts.

    Each search sees only the piece of the mesh within its reach, so that short ones are cheap.
    """
    graph, tree = edge_graph(vertices, faces), KDTree(vertices, balanced_tree=False)
    straight = lengths(vertices[starts] - vertices[ends])
    found = np.where(starts == ends, 0, np.inf)
    for reach in _REACHES:
        open_pairs = np.flatnonzero(np.isinf(found) & (straight <= reach))
        if not len(open_pairs):
            continue
        side = max(reach, np.sqrt(_VERTICES_IN_A_CELL / len(vertices)))
        cells = cell_numbers(vertices[starts[open_pairs]], side)
        order = np.argsort(cells)
        for pairs in np.split(open_pairs[order], np.flatnonzero(np.diff(cells[order])) + 1):
            points = vertices[starts[pairs]]
            centre = points.mean(axis=0)
            radius = 1.001 * (lengths(points - centre).max() + reach)
            near = np.array(tree.query_ball_point(centre, radius, return_sorted=True))
            here, there = np.searchsorted(near, [starts[pairs], ends[pairs]])
            found[pairs] = _search(graph[near][:, near], here, there, reach)
    return found


def _search(
    graph: sparse.csr_array, starts: np.ndarray, ends: np.ndarray, reach: float
) -> np.ndarray:
    sources, source_of = np.unique(starts, return_inverse=True)
    distances = np.empty(len(starts))
    step = max(1, _DISTANCES_AT_ONCE // graph.shape[0])
    for first in range(0, len(sources), step):
        rows = dijkstra(graph, indices=sources[first : first + step], limit=reach)
        served = np.flatnonzero((source_of >= first) & (source_of < first + step))
        distances[served] = rows[source_of[served] - first, ends[served]]
    return distances
