"""Turn host meshes into the `Surface` that the pure functions take."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, TypeVar

import jax
import numpy as np

from jaxmorph.errors import InputError
from jaxmorph.geometry.buckets import bucket, pad
from jaxmorph.geometry.cache import cached
from jaxmorph.geometry.closest import SurfacePoints
from jaxmorph.geometry.geodesics import geodesic_distances
from jaxmorph.geometry.laplacian import eigenpairs, tangent_gradients
from jaxmorph.geometry.mesh import Faces, Vertices, face_areas, vertex_areas, vertex_normals
from jaxmorph.geometry.threads import single_threaded_blas
from jaxmorph.geometry.working import Proxy, WorkingCopy, coarse_copy, working_copy
from jaxmorph.io.shape import Shape
from jaxmorph.neuromorph.config import MatchArchitecture
from jaxmorph.neuromorph.surface import Surface
from jaxmorph.ops.segments import build_edges
from jaxmorph.ops.spectral import Spectrum

Given = TypeVar("Given")
Made = TypeVar("Made")

READOUT_EIGENPAIRS = 200
# An n × n float32 matrix of this size takes 1 GB.
_MOST_GEODESIC_VERTICES = 16_384


def require_mesh(shape: Shape) -> None:
    """Refuse what has no surface to match."""
    if not shape.is_mesh:
        raise InputError(
            f"{shape.name}: has no faces, and matching needs a mesh. "
            "For point clouds, use `jaxmorph register` (in Python, `register_shapes`)."
        )
    extent = np.ptp(shape.vertices[shape.faces[:, 0]], axis=0).max()
    if face_areas(shape.vertices, shape.faces).sum() <= 1e-12 * extent**2:
        raise InputError(f"{shape.name}: its faces have no area")


def work_on(shape: Shape) -> WorkingCopy:
    require_mesh(shape)
    return working_copy(shape.vertices, shape.faces)


def on_both(function: Callable[[Given], Made], first: Given, second: Given) -> list[Made]:
    """Work on two shapes at once. A thread each beats BLAS's own threads on matrices this small."""
    device = jax.config.jax_default_device  # type: ignore[attr-defined]

    def on_callers_device(given: Given) -> Made:
        with jax.default_device(device):
            return function(given)

    with single_threaded_blas(), ThreadPoolExecutor(2) as pool:
        return list(pool.map(on_callers_device, (first, second)))


def shared_size(first: Proxy, second: Proxy) -> int:
    """One bucket for both halves the number of programs to compile."""
    return bucket(max(len(first.vertices), len(second.vertices)))


def _padded(array: np.ndarray, size: int) -> np.ndarray:
    return pad(array.astype(np.float32), size)


def surface_of(vertices: Vertices, faces: Faces, size: int | None = None) -> Surface:
    """A normalised, outward-wound mesh as NumPy arrays of `size` rows (default: its bucket)."""
    size = size or bucket(len(vertices))
    areas = vertex_areas(vertices, faces)
    fields: dict[str, Any] = {
        "vertices": _padded(vertices, size),
        "normals": _padded(vertex_normals(vertices, faces), size),
        "mass": _padded(areas / areas.sum(), size),
        "mask": np.arange(size) < len(vertices),
        "centre": np.zeros(3, np.float32),
        "scale": np.ones((), np.float32),
    }
    return Surface(edges=build_edges(faces, size), **fields)


def with_spectrum(
    x: Surface, work: Proxy, count: int, gradient_count: int, samples: SurfacePoints | None = None
) -> Surface:
    """Add the eigenpairs of `work`. `samples` places the vertices of `x` on it, if they differ."""
    size, pairs = len(x.vertices), eigenpairs(work.vertices, work.faces, max(count, gradient_count))
    vectors, mass = pairs["vectors"], pairs["mass"]
    gradients = tangent_gradients(work.vertices, work.faces, vectors[:, :gradient_count])
    if samples is None:
        vectors, dual = pad(vectors, size), pad(mass[:, None] * vectors, size)
        gradients = np.stack([pad(axis, size) for axis in gradients])
    else:
        # These arrays can take gigabytes, so each is made once, padded and in float32.
        sampling = samples.matrix(work.faces, len(mass)).astype(np.float32)
        sampling.resize(size, len(mass))
        vectors, real = sampling @ vectors, len(samples.faces)
        # Projecting onto an eigenvector takes several samples, so small meshes drop the highest.
        vectors[:, max(gradient_count, real // 4) :] = 0
        gradients = gradients.take(pad(samples.corners(work.faces), size), axis=1)
        gradients[:, real:] = 0
        # Sampled eigenvectors are not orthonormal, so project by weighted least squares.
        dual = np.asarray(x.mass)[:, None] * vectors
        inverse = np.linalg.inv(vectors.T @ dual + 1e-3 * np.eye(vectors.shape[1]))
        dual = dual @ inverse.astype(np.float32)
    fields = pairs["values"], vectors, dual, gradients
    return replace(x, spectrum=Spectrum(*fields))  # type: ignore[arg-type]


def with_geodesics(x: Surface, vertices: Vertices, faces: Faces) -> Surface:
    """Add the distances between all pairs of vertices."""
    if len(vertices) > _MOST_GEODESIC_VERTICES:
        raise InputError(
            f"geodesics=True takes at most {_MOST_GEODESIC_VERTICES:,} vertices, "
            f"not {len(vertices):,}: set vertices= to decimate first"
        )
    distances = cached(
        "geodesics1",
        [vertices, faces],
        lambda: {"all": geodesic_distances(vertices, faces).astype(np.float32)},
    )["all"]
    return replace(x, geodesics=np.pad(distances, (0, len(x.vertices) - len(vertices))))  # type: ignore[arg-type]


def coarse_surface(work: Proxy, config: MatchArchitecture, vertices: int | None = None) -> Surface:
    """A working copy as the model trains on it: coarse, with all that its loss needs."""
    coarse = coarse_copy(work, vertices or config.vertices)
    x = surface_of(
        coarse.vertices, coarse.faces, bucket(max(config.vertices, len(coarse.vertices)))
    )
    if config.encoder == "spectral":
        return with_spectrum(x, work, config.eigenpairs, config.eigenpairs, coarse.samples)
    return with_geodesics(x, coarse.vertices, coarse.faces)
