"""Distances along a surface, by Dijkstra."""

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from jaxmorph.geometry.mesh import Faces, Vertices, lengths, unique_edges


def _with_lengths(vertices: Vertices, links: sparse.coo_array) -> sparse.csr_array:
    spans = lengths(vertices.take(links.row, axis=0) - vertices.take(links.col, axis=0))
    # csgraph takes a zero for a missing edge.
    weights = np.maximum(spans, 1e-300)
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
    reached = np.isfinite(distances)
    return np.where(reached, distances, distances[reached].max())


def nearest_seeds(
    vertices: Vertices, faces: Faces, seeds: Int[np.ndarray, " s"], limit: float = np.inf
) -> Int[np.ndarray, " n"]:
    """For each vertex, the place in `seeds` of the nearest along the surface; −1 if none."""
    graph = edge_graph(vertices, faces)
    found = dijkstra(graph, indices=seeds, limit=limit, min_only=True, return_predecessors=True)[2]
    place = np.full(len(vertices) + 1, -1)
    place[seeds] = np.arange(len(seeds))
    return place[np.maximum(found, -1)]
