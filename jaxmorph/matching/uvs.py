"""Carry UVs through a match. They belong to corners: a blend across a seam would span the atlas."""

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from jaxmorph.deform.lifting import locate
from jaxmorph.errors import InputError
from jaxmorph.geometry.mesh import lengths
from jaxmorph.io.shape import Shape

# A corner lies across a seam if its UV is this many times further off than its distance explains.
_ACROSS = 1.0


def _corner_uvs(given: ArrayLike | None, shape: Shape) -> Float[np.ndarray, "f 3 2"]:
    if given is None:
        if shape.extras is None or (own := shape.extras.colour_uvs()) is None:
            raise InputError(f"{shape.name}: has no UVs")
        return own[shape.extras.polygons.triangles]
    uvs = np.asarray(given, float)
    if uvs.shape == (len(shape.vertices), 2):
        return uvs[shape.faces]
    if uvs.shape != (len(shape.faces), 3, 2):
        raise InputError(
            f"uvs must have shape ({len(shape.vertices)}, 2) or ({len(shape.faces)}, 3, 2) "
            f"for {shape.name}, not {uvs.shape}"
        )
    return uvs


def pulled_uvs(
    source: Shape,
    target: Shape,
    faces: Int[np.ndarray, " n"],
    barycentric: Float[np.ndarray, "n 3"],
    given: ArrayLike | None,
) -> Float[np.ndarray, "f 3 2"]:
    """A corner across a seam from its triangle's middle continues the UVs of that middle."""
    if not (source.is_mesh and target.is_mesh):
        raise InputError("UVs belong to the corners of faces, so both shapes must be meshes")
    uvs, triangles = _corner_uvs(given, target), target.vertices[target.faces]
    own, places = (
        np.einsum("nk,nkc->nc", barycentric, field[faces])[source.faces]
        for field in (uvs, triangles)
    )
    middles = places.mean(axis=1)
    under, weights, _ = locate(middles, target.vertices, target.faces)
    edges, steps = (field[under, 1:] - field[under, :1] for field in (triangles, uvs))
    slopes = np.linalg.pinv(edges) @ steps
    offsets = places - middles[:, None]
    continued = weights[:, None] @ uvs[under] + offsets @ slopes
    reach = np.linalg.norm(slopes, axis=(1, 2)) * lengths(offsets).max(axis=1)
    across = lengths(own - continued) > _ACROSS * reach[:, None]
    return np.where(across[..., None], continued, own)
