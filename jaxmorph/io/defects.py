"""Flaws that a mesh can be used with, but that its owner should hear about."""

import itertools

import numpy as np
from jaxtyping import Float, Int

from jaxmorph.io.shape import Shape

# A triangle this much longer than it is high is flat to the precision of float32 files.
_FLAT_ASPECT = 1e6
_FACES_PER_BLOCK = 16_384


def describe_defects(shape: Shape, *, seams_expected: bool = False) -> list[str]:
    """A phrase for each kind of flaw. Edges and components are counted with seams closed."""
    if not shape.is_mesh:
        return []
    count = len(shape.vertices)
    first = first_copies(shape.vertices)
    duplicates = np.count_nonzero(first != np.arange(count))
    faces = first[shape.faces] if duplicates else shape.faces
    flat_faces, volume = _flat_faces_and_volume(shape.vertices, faces)

    tails, heads = faces.ravel(), faces[:, [1, 2, 0]].ravel()
    if flat_faces:
        has_three_corners = np.repeat((tails != heads).reshape(-1, 3).all(axis=1), 3)
        tails, heads = tails[has_three_corners], heads[has_three_corners]
    # One sort brings the uses of each edge together; the lowest bit keeps their direction.
    keys = np.minimum(tails, heads) << 32 | np.maximum(tails, heads) << 1 | (tails < heads)
    keys.sort()
    starts = np.flatnonzero(np.diff(keys >> 1, prepend=-1))
    uses = np.diff(starts, append=len(keys))
    pairs = starts[uses == 2]
    inconsistent = (keys[pairs] == keys[pairs + 1]).any()
    boundary = np.count_nonzero(uses == 1)
    edges = keys[starts]
    components = _count_components(edges >> 32, (edges & 0xFFFFFFFF) >> 1, count)

    unreferenced = np.count_nonzero(np.bincount(shape.faces.ravel(), minlength=count) == 0)
    counts = [
        (unreferenced, "unreferenced vertex", "unreferenced vertices"),
        (0 if seams_expected else duplicates, "duplicate vertex", "duplicate vertices"),
        (flat_faces, "zero-area face", "zero-area faces"),
        (components if components > 1 else 0, "component", "components"),
        (boundary, "boundary edge", "boundary edges"),
        (np.count_nonzero(uses > 2), "non-manifold edge", "non-manifold edges"),
    ]
    phrases = [f"{n:,} {one if n == 1 else many}" for n, one, many in counts if n]
    if inconsistent:
        phrases.append("inconsistent winding")
    elif volume < 0 and boundary == 0:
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
