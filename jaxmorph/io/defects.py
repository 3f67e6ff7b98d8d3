"""Flaws that a mesh can be used with, but that its owner should hear about."""

import itertools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxmorph.io.shape import Shape

# A triangle this much longer than it is high is flat to the precision of float32 files.
_FLAT_ASPECT = 1e6
_FACES_PER_BLOCK = 16_384


class _Edges(NamedTuple):
    low: Int[np.ndarray, " e"]
    high: Int[np.ndarray, " e"]
    boundary: int
    non_manifold: int
    is_wound_consistently: bool


def describe_defects(shape: Shape, *, seams_expected: bool = False) -> list[str]:
    """A phrase for each kind of flaw. A seam counts as duplicate vertices, not as a boundary."""
    if not shape.is_mesh:
        return []
    count = len(shape.vertices)
    first = first_copies(shape.vertices)
    duplicates = np.count_nonzero(first != np.arange(count))
    edges = _edges(shape.faces)
    if duplicates and edges.boundary:
        edges = _edges(first[shape.faces])
    components = _count_components(edges.low, edges.high, count)
    flat_faces, volume = _flat_faces_and_volume(shape.vertices, shape.faces)
    unreferenced = np.count_nonzero(np.bincount(shape.faces.ravel(), minlength=count) == 0)

    counts = [
        (unreferenced, "unreferenced vertex", "unreferenced vertices"),
        (0 if seams_expected else duplicates, "duplicate vertex", "duplicate vertices"),
        (flat_faces, "zero-area face", "zero-area faces"),
        (components if components > 1 else 0, "component", "components"),
        (edges.boundary, "boundary edge", "boundary edges"),
        (edges.non_manifold, "non-manifold edge", "non-manifold edges"),
    ]
    phrases = [f"{n:,} {one if n == 1 else many}" for n, one, many in counts if n]
    if not edges.is_wound_consistently:
        phrases.append("inconsistent winding")
    elif volume < 0 and not edges.boundary:
        phrases.append("faces point inward")
    return phrases


def first_copies(points: Float[np.ndarray, "n 3"]) -> Int[np.ndarray, " n"]:
    """For each point, the index of the first one with the same coordinates."""
    # Sorting one hash is several times faster than sorting rows. Adding 0 turns -0 into 0.
    bits = (points + 0).view(f"u{points.itemsize}")
    for seed in itertools.count():
        hashes = np.full(len(bits), seed, np.uint64)
        for column in bits.T:
            hashes ^= column
            hashes ^= hashes >> 32
            hashes *= 0x9E3779B97F4A7C15
            hashes ^= hashes >> 29
        order = np.argsort(hashes)
        hashes = hashes[order]
        starts = np.flatnonzero(np.diff(hashes, prepend=hashes[:1] + 1))
        if len(starts) == len(points):
            return np.arange(len(points))
        first = np.empty_like(order)
        first[order] = np.minimum.reduceat(order, starts).repeat(np.diff(starts, append=len(order)))
        if (bits.take(first, axis=0) == bits).all():
            break
    return first


def _edges(faces: Int[np.ndarray, "f 3"]) -> _Edges:
    tails, heads = faces, np.roll(faces, -1, axis=1)
    if (tails == heads).any():
        has_three_corners = (tails != heads).all(axis=1)
        tails, heads = tails[has_three_corners], heads[has_three_corners]
    # One sort brings the uses of each edge together; the lowest bit keeps their direction.
    keys = np.minimum(tails, heads) << 32 | np.maximum(tails, heads) << 1 | (tails < heads)
    keys = np.sort(keys, axis=None)
    starts = np.flatnonzero(np.diff(keys >> 1, prepend=-1))
    uses = np.diff(starts, append=len(keys))
    unique, pairs = keys[starts], starts[uses == 2]
    return _Edges(
        low=unique >> 32,
        high=(unique & 0xFFFFFFFF) >> 1,
        boundary=int(np.count_nonzero(uses == 1)),
        non_manifold=int(np.count_nonzero(uses > 2)),
        is_wound_consistently=bool((keys[pairs] != keys[pairs + 1]).all()),
    )


def _flat_faces_and_volume(
    vertices: Float[np.ndarray, "n 3"], faces: Int[np.ndarray, "f 3"]
) -> tuple[int, float]:
    flat, volume = 0, 0.0
    for start in range(0, len(faces), _FACES_PER_BLOCK):
        a, b, c = vertices.take(faces[start : start + _FACES_PER_BLOCK].T, axis=0)
        ab, ac = b - a, c - a
        normals = np.cross(ab, ac)
        length = np.maximum(np.einsum("ij,ij->i", ab, ab), np.einsum("ij,ij->i", ac, ac))
        area = np.sqrt(np.einsum("ij,ij->i", normals, normals))
        flat += int(np.count_nonzero(area * _FLAT_ASPECT <= length))
        volume += np.einsum("ij,ij->", a - vertices[faces[0, 0]], normals) / 6
    return flat, volume


def _count_components(low: Int[np.ndarray, " e"], high: Int[np.ndarray, " e"], count: int) -> int:
    """Contract edges until none is left; importing SciPy's graphs takes longer than most reads."""
    used = np.zeros(count, bool)
    used[low] = used[high] = True
    parent = np.arange(count)
    while len(low):
        np.minimum.at(parent, high, low)
        while not np.array_equal(grandparent := parent[parent], parent):
            parent = grandparent
        low, high = parent[low], parent[high]
        apart = low != high
        low, high = low[apart], high[apart]
        low, high = np.minimum(low, high), np.maximum(low, high)
    return int(np.count_nonzero(used & (parent == np.arange(count))))
