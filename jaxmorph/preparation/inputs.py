"""`prepare`: from a shape on the host to the input of a pure function. `lift` leads back."""

from dataclasses import replace
from typing import overload

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, Shaped
from scipy.spatial import KDTree

from jaxmorph.errors import InputError
from jaxmorph.geometry.buckets import bucket, pad
from jaxmorph.geometry.cells import Points
from jaxmorph.geometry.cleaning import scrambled, spread_out
from jaxmorph.geometry.closest import Ties
from jaxmorph.geometry.clouds import of_points, ties_in_space
from jaxmorph.geometry.mesh import Frame
from jaxmorph.geometry.repair import orient_outward
from jaxmorph.geometry.working import WorkingCopy, coarsened, of_mesh, ties_along
from jaxmorph.io.read import ShapeLike, as_shape
from jaxmorph.io.shape import Shape
from jaxmorph.models.config import MatchArchitecture
from jaxmorph.models.dispvox.cloud import FAR, Cloud
from jaxmorph.models.dispvox.model import RegistrationModel
from jaxmorph.models.model import MatchModel, traits_of
from jaxmorph.models.surface import Surface
from jaxmorph.preparation.copies import require_extent, require_mesh, work_on
from jaxmorph.preparation.surfaces import (
    READOUT_EIGENPAIRS,
    surface_of,
    with_geodesics,
    with_spectrum,
)

# Room for edges beyond the sixth, for each row. Any surface without many handles needs less.
_SPARE_EDGES = 3


def padded_cloud(points: Points, size: int) -> Cloud:
    padded = pad(points.astype(np.float32), size)
    return Cloud(jnp.asarray(padded), jnp.asarray(np.arange(size) < len(points)))


def _thinned(points: Points, count: int | None) -> np.ndarray:
    """The rows to keep, in order."""
    if count is None or count >= len(points):
        return np.arange(len(points))
    order = scrambled(points)
    even = order[spread_out(points[order], count)]
    return np.sort(np.r_[even, order[~np.isin(order, even)]][:count])


def _cloud(shape: Shape, count: int | None, size: int | None) -> Cloud:
    points = shape.vertices[_thinned(shape.vertices, count)]
    middle = np.median(points, axis=0)
    far = np.abs(middle).max() > FAR * np.ptp(points, axis=0).max()
    # A centre that float32 holds exactly, so that the device can subtract one from another.
    centre = (far * middle).astype(np.float32)
    cloud = padded_cloud(points - centre, size or bucket(len(points)))
    return replace(cloud, centre=jnp.asarray(centre))


def _mesh(
    shape: Shape, count: int | None, work: WorkingCopy
) -> tuple[WorkingCopy, Ties, np.ndarray]:
    """The mesh to use, where its vertices lie on `work`, and the file's vertex behind each."""
    points = work.frame.normalise(shape.vertices)
    if count is None or count >= len(points):
        mesh = of_mesh(points, orient_outward(points, shape.faces), work.frame, work.ties)
        return mesh, work.ties, np.arange(len(points))
    mesh, samples = coarsened(shape.vertices, shape.faces, work, count)
    on_file = KDTree(np.c_[points, 0.01 * (work.lifting @ work.normals)], balanced_tree=False)
    # Normals keep the sides of a thin part, and parts that touch, apart.
    return mesh, samples, on_file.query(np.c_[mesh.vertices, 0.01 * mesh.normals])[1]


@overload
def prepare(
    shape: ShapeLike,
    model: MatchModel,
    *,
    vertices: int | None = ...,
    size: int | None = ...,
    geodesics: bool = ...,
) -> Surface: ...
@overload
def prepare(
    shape: ShapeLike,
    model: RegistrationModel,
    *,
    vertices: int | None = ...,
    size: int | None = ...,
) -> Cloud: ...
@overload
def prepare(
    shape: ShapeLike,
    model: MatchModel | RegistrationModel | None = ...,
    *,
    vertices: int | None = ...,
    size: int | None = ...,
    geodesics: bool = ...,
) -> Surface | Cloud: ...
def prepare(
    shape: ShapeLike,
    model: MatchModel | RegistrationModel | None = None,
    *,
    vertices: int | None = None,
    size: int | None = None,
    geodesics: bool = False,
) -> Surface | Cloud:
    """Normalise a shape, build what `model` needs, and pad it. Row i is the shape's vertex i.

    Args:
        shape: A path, a `Shape`, (vertices, faces) or an array of points.
        model: A matching model gives a `Surface` and a registration model a `Cloud`.
            Without one, meshes suit the default matching model and points give a `Cloud`.
        vertices: Decimate or thin to this many vertices first; rows are then the coarse shape's.
        size: Rows after padding, so that shapes can be stacked. The default is a size bucket.
        geodesics: Add the n × n distances that the paper's loss needs.
    """
    shape = require_extent(as_shape(shape))
    if vertices is not None and vertices < 4:
        raise InputError(f"vertices must be 4 or more, not {vertices}")
    if size is not None and size < min(vertices or np.inf, len(shape.vertices)):
        raise InputError(f"{shape.name}: has more vertices than size={size}")
    if isinstance(model, RegistrationModel) or (model is None and not shape.is_mesh):
        return _cloud(shape, vertices, size)
    traits = traits_of(MatchArchitecture() if model is None else model.config)
    if traits.eigenpairs:
        require_mesh(shape, 'an encoder that reads eigenpairs, unlike load_model("points"),')
    if shape.is_mesh:
        work = work_on(shape)
        copy, samples, origin = _mesh(shape, vertices, work)
    else:
        origin = _thinned(shape.vertices, vertices)
        copy = of_points(shape.vertices[origin], shape.vertices)
    if size is not None and size < len(copy.vertices):
        raise InputError(f"{shape.name}: has too many holes to decimate to size={size}")
    x = surface_of(copy, size, size and _SPARE_EDGES * size)
    if traits.eigenpairs:
        x = with_spectrum(x, work.capped, READOUT_EIGENPAIRS, traits.eigenpairs, samples)
    if geodesics:
        x = with_geodesics(x, copy)
    rows = jax.device_put(pad(origin.astype(np.int32), len(x.mask)))
    return jax.device_put(replace(x, origin=rows))


def lift(
    values: Shaped[ArrayLike, "n ..."], x: Surface, shape: ShapeLike
) -> Shaped[np.ndarray, "original ..."]:
    """Carry a value for each row of `x` to every vertex of the shape that it was prepared from.

    Floats blend, along the surface of a mesh; other values come from the nearest row.
    """
    shape, values, mask = as_shape(shape), np.asarray(values), np.asarray(x.mask)
    origin = np.asarray(x.origin)[mask]
    if values.shape[:1] != mask.shape or origin.max() >= len(shape.vertices):
        raise InputError(
            f"{shape.name}: lift needs the shape that x was prepared from, and values with "
            f"{len(mask)} rows; these have shape {values.shape}"
        )
    if len(origin) == len(shape.vertices):
        return values[mask]
    if shape.is_mesh:
        faces = np.asarray(x.faces)
        coarse = shape.vertices[origin], faces[faces.any(axis=1)]
        ties = ties_along((shape.vertices, shape.faces), coarse, origin)
    else:
        ties = ties_in_space(shape.vertices, Frame(np.zeros(3), 1.0), shape.vertices[origin])
    floats = jnp.issubdtype(values.dtype, jnp.inexact)
    return ties.blend(values).astype(values.dtype) if floats else values[ties.nearest]
