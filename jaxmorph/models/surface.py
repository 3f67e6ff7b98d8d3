"""A mesh as the pure functions take it."""

from dataclasses import replace

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from jaxmorph.ops.edges import Edges
from jaxmorph.ops.linalg import transform
from jaxmorph.ops.spectral import Spectrum


@struct.dataclass
class Surface:
    """A centred, unit-area mesh or cloud, padded to a size bucket. `prepare` builds one.

    `vertices * scale + centre` gives the file's coordinates, to float32 rounding.
    `rim` marks where the surface ends, and `origin` is the file's vertex behind each row.
    Rows of `faces` that are padding hold 0, and a cloud has only those. Its `edges` join
    neighbours, and its normals may not point `outward`.
    Only the spectral encoder needs `spectrum`, and only the geodesic loss `geodesics`.
    """

    vertices: Float[Array, "n 3"]
    normals: Float[Array, "n 3"]
    mass: Float[Array, " n"]
    mask: Bool[Array, " n"]
    edges: Edges
    centre: Float[Array, "3"]
    scale: Float[Array, ""]
    faces: Int[Array, "f 3"]
    rim: Bool[Array, " n"]
    origin: Int[Array, " n"]
    outward: Bool[Array, ""]
    spectrum: Spectrum | None = None
    geodesics: Float[Array, "n n"] | None = None

    def turned(self, rotation: Float[Array, "3 3"]) -> "Surface":
        """The same surface, rotated about its centre."""
        vertices, normals = (
            transform(rotation, jnp.asarray(v)) for v in (self.vertices, self.normals)
        )
        return replace(self, vertices=vertices, normals=normals)

    def require_spectrum(self) -> Spectrum:
        if self.spectrum is None:
            raise ValueError("This model needs eigenpairs: use prepare(shape, model).")
        return self.spectrum

    def require_geodesics(self) -> Float[Array, "n n"]:
        if self.geodesics is None:
            raise ValueError("The geodesic loss needs prepare(shape, model, geodesics=True).")
        return self.geodesics


def require_surfaces(*inputs: object) -> None:
    if not all(isinstance(x, Surface) for x in inputs):
        raise TypeError("Expected shapes from `prepare(shape, model)`, given a matching model.")
