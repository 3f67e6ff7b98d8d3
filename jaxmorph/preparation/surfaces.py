"""Turn working copies into the `Surface` that the pure functions take."""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxmorph.errors import InputError
from jaxmorph.geometry.buckets import bucket, pad
from jaxmorph.geometry.cache import cached
from jaxmorph.geometry.closest import Ties
from jaxmorph.geometry.geodesics import geodesic_distances
from jaxmorph.geometry.laplacian import eigenpairs, tangent_gradients
from jaxmorph.geometry.working import WorkingCopy, coarse_copy
from jaxmorph.models.config import MatchArchitecture
from jaxmorph.models.model import traits_of
from jaxmorph.models.surface import Surface
from jaxmorph.ops.edges import build_edges
from jaxmorph.ops.spectral import Spectrum

READOUT_EIGENPAIRS = 200
# An n × n float32 matrix of this size takes 1 GB.
_MOST_GEODESIC_VERTICES = 16_384
# Rows for faces, for each vertex. A closed mesh has 2, and a few more for each handle and bridge.
_FACE_ROOM = 2.125


def shared_size(*copies: WorkingCopy) -> int:
    """One of a few sizes for both shapes of a pair: compiling takes far longer than running."""
    count = max(len(work.vertices) for work in copies)
    return bucket(max(count, 1024 if count <= 1024 else 4096))


def surface_of(work: WorkingCopy, size: int | None = None, spare: int | None = None) -> Surface:
    """NumPy arrays of `size` rows (default: its bucket). `spare` is `build_edges`'s."""
    count = len(work.vertices)
    size = size or bucket(count)
    room = int(_FACE_ROOM * size)
    floats = {
        "vertices": work.vertices,
        "normals": work.normals,
        "mass": work.areas / work.areas.sum(),
    }
    fields: dict[str, Any] = {name: pad(a.astype(np.float32), size) for name, a in floats.items()}
    fields |= {
        "mask": np.arange(size) < count,
        "centre": work.frame.centre.astype(np.float32),
        "scale": np.array(work.frame.scale, np.float32),
        "faces": pad(work.faces.astype(np.int32), room * max(1, -(-len(work.faces) // room))),
        "rim": pad(work.rim, size),
        "origin": pad(np.arange(count, dtype=np.int32), size),
        "outward": np.array(work.is_mesh),
    }
    return Surface(edges=build_edges(work.links, size, spare=spare), **fields)


def with_spectrum(
    x: Surface, work: WorkingCopy, count: int, gradient_count: int, samples: Ties | None = None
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
        sampling = samples.matrix(len(mass)).astype(np.float32)
        sampling.resize(size, len(mass))
        vectors, real = sampling @ vectors, len(samples.weights)
        # Projecting onto an eigenvector takes several samples, so small meshes drop the highest.
        vectors[:, max(gradient_count, real // 4) :] = 0
        gradients = gradients.take(pad(samples.nearest, size), axis=1)
        gradients[:, real:] = 0
        # Sampled eigenvectors are not orthonormal, so project by weighted least squares.
        dual = np.asarray(x.mass)[:, None] * vectors
        inverse = np.linalg.inv(vectors.T @ dual + 1e-3 * np.eye(vectors.shape[1]))
        dual = dual @ inverse.astype(np.float32)
    fields = pairs["values"], vectors, dual, gradients
    return replace(x, spectrum=Spectrum(*fields))  # type: ignore[arg-type]


def with_geodesics(x: Surface, work: WorkingCopy) -> Surface:
    """Add the distances between all pairs of vertices."""
    vertices, links = work.vertices, work.links
    if len(vertices) > _MOST_GEODESIC_VERTICES:
        raise InputError(
            f"geodesics=True takes at most {_MOST_GEODESIC_VERTICES:,} vertices, "
            f"not {len(vertices):,}: set vertices= to decimate first"
        )
    distances = cached(
        "geodesics1",
        [vertices, links],
        lambda: {"all": geodesic_distances(vertices, links).astype(np.float32)},
    )["all"]
    return replace(x, geodesics=np.pad(distances, (0, len(x.vertices) - len(vertices))))  # type: ignore[arg-type]


def coarse_surface(
    work: WorkingCopy, config: MatchArchitecture, vertices: int | None = None
) -> Surface:
    """A mesh as the model trains on it: closed and coarse, with all that its loss needs."""
    coarse, samples = coarse_copy(work.capped, vertices or config.vertices)
    x = surface_of(coarse, bucket(max(config.vertices, len(coarse.vertices))))
    traits = traits_of(config)
    if count := traits.eigenpairs:
        x = with_spectrum(x, work.capped, count, count, samples)
    return x if traits.eigenpairs and traits.invariant else with_geodesics(x, coarse)
