"""Fewer vertices for the same surface."""

import igl
import numpy as np
from jaxtyping import Int

from jaxmorph.geometry.cluster import cluster
from jaxmorph.geometry.mesh import Faces, Vertices
from jaxmorph.geometry.repair import make_manifold

_FEWEST_PATCHES = 16_000


def in_patches(
    vertices: Vertices, faces: Faces, count: int
) -> tuple[Vertices, Faces, Int[np.ndarray, " k"], Int[np.ndarray, " n"]]:
    """`cluster`, for a mesh too dense to collapse to `count` vertices edge by edge."""
    if len(vertices) > 1.5 * (patches := max(_FEWEST_PATCHES, 3 * count)):
        return cluster(vertices, faces, patches)
    return vertices, faces, np.arange(len(vertices)), np.arange(len(vertices))


def decimate(
    vertices: Vertices, faces: Faces, count: int
) -> tuple[Vertices, Faces, Int[np.ndarray, " k"]]:
    """About `count` vertices, and the input vertex that each descends from.

    Collapses by quadric error, which keeps thin parts and the eigenfunctions that live on them.
    """
    if len(vertices) <= count:
        return vertices, faces, np.arange(len(vertices))
    vertices, faces, origin, _ = in_patches(vertices, faces, count)
    vertices, faces, uncut = make_manifold(vertices, faces)
    origin = origin[uncut]
    # libigl stops at a face count, and boundaries leave fewer than two faces a vertex.
    wanted = 2 * count - 4
    while len(vertices) > count:
        wanted = min(wanted, len(faces) - (len(vertices) - count))
        coarse, coarse_faces, _, kept = igl.qslim(
            np.asfortranarray(vertices, np.float64), np.asfortranarray(faces, np.int32), wanted
        )
        if not 0 < len(coarse) < len(vertices):
            break
        vertices, faces, origin = coarse, coarse_faces, origin[kept]
    return np.ascontiguousarray(vertices), np.ascontiguousarray(faces, np.int64), origin
