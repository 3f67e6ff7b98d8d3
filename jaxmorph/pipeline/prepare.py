"""`prepare`: from a shape on the host to the input of a pure function."""

from dataclasses import replace

import jax

from jaxmorph.dispvox.cloud import Cloud
from jaxmorph.dispvox.model import RegistrationModel
from jaxmorph.errors import InputError
from jaxmorph.geometry.repair import orient_outward
from jaxmorph.geometry.working import coarse_copy
from jaxmorph.io.read import ShapeLike, as_shape
from jaxmorph.neuromorph.config import MatchArchitecture
from jaxmorph.neuromorph.model import MatchModel
from jaxmorph.neuromorph.surface import Surface
from jaxmorph.pipeline.clouds import prepare_cloud
from jaxmorph.pipeline.surfaces import (
    READOUT_EIGENPAIRS,
    surface_of,
    with_geodesics,
    with_spectrum,
    work_on,
)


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
        vertices: Decimate a mesh to this many vertices first; rows are then the coarse mesh's.
        size: Rows after padding, so that shapes can be stacked. The default is a size bucket.
        geodesics: Add the n × n distances that the paper's loss needs.
    """
    shape = as_shape(shape)
    if size is not None and size < (vertices or len(shape.vertices)):
        raise InputError(f"{shape.name}: has more vertices than size={size}")
    if isinstance(model, RegistrationModel) or (model is None and not shape.is_mesh):
        return prepare_cloud(shape.vertices, size)
    config = MatchArchitecture() if model is None else model.config
    work = work_on(shape)
    if vertices is None:
        points, samples = work.frame.normalise(shape.vertices), work.ties
        faces = orient_outward(points, shape.faces)
    else:
        coarse = coarse_copy(work, vertices)
        points, faces, samples = coarse.vertices, coarse.faces, coarse.samples
    x = surface_of(points, faces, size)
    if config.encoder == "spectral":
        x = with_spectrum(x, work, READOUT_EIGENPAIRS, config.eigenpairs, samples)
    if geodesics:
        x = with_geodesics(x, points, faces)
    centre, scale = (jax.numpy.asarray(part, "float32") for part in work.frame)
    return jax.device_put(replace(x, centre=centre, scale=scale))
