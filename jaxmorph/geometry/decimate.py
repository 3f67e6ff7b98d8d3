"""Fewer vertices for the same surface."""

import igl
import numpy as np
from jaxtyping import Int

from jaxmorph.geometry.mesh import Faces, Vertices
from jaxmorph.geometry.repair import make_manifold


def decimate(
    vertices: Vertices, faces: Faces, count: int
) -> tuple[Vertices, Faces, Int[np.ndarray, " k"]]:
    """About `count` vertices, and the input vertex that each descends from.

    Collapses by quadric error, which keeps thin parts and the eigenfunctions that live on them.
    """
    if len(vertices) <= count:
        return vertices, faces, np.arange(len(vertices))
    vertices, faces, origin = make_manifold(vertices, faces)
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
