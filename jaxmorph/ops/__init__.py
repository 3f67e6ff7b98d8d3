"""Building blocks on plain arrays. All but `build_edges` are pure, for jit, vmap and grad."""

from jaxmorph.ops.arap import arap_energy, fit_rotations
from jaxmorph.ops.convolution import convolve
from jaxmorph.ops.correspondence import geodesic_loss, similarities, soft_correspondence
from jaxmorph.ops.distances import displacement_loss, projection_loss, registration_loss
from jaxmorph.ops.edgeconv import edge_conv
from jaxmorph.ops.edges import Edges, build_edges
from jaxmorph.ops.nearest import nearest_indices
from jaxmorph.ops.normals import vertex_normals
from jaxmorph.ops.rotations import nearest_rotation, rigid_fit
from jaxmorph.ops.sampling import farthest_points
from jaxmorph.ops.segments import segment_max, segment_mean, segment_sum
from jaxmorph.ops.spectral import (
    Spectrum,
    bijectivity_loss,
    fit_functional_map,
    orthogonality_loss,
    resolvent_penalty,
    to_functional_map,
    to_point_map,
    wave_kernel_signatures,
)
from jaxmorph.ops.voxels import sample, scatter, scatter_mean

__all__ = [
    "Edges",
    "Spectrum",
    "arap_energy",
    "bijectivity_loss",
    "build_edges",
    "convolve",
    "displacement_loss",
    "edge_conv",
    "farthest_points",
    "fit_functional_map",
    "fit_rotations",
    "geodesic_loss",
    "nearest_indices",
    "nearest_rotation",
    "orthogonality_loss",
    "projection_loss",
    "registration_loss",
    "resolvent_penalty",
    "rigid_fit",
    "sample",
    "scatter",
    "scatter_mean",
    "segment_max",
    "segment_mean",
    "segment_sum",
    "similarities",
    "soft_correspondence",
    "to_functional_map",
    "to_point_map",
    "vertex_normals",
    "wave_kernel_signatures",
]
