"""The point network on a whole `Surface`: several samplings, blended to every vertex."""

from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxmorph.models.encoder import Traits
from jaxmorph.models.points.network import ANCHORS, BASIS, PointNetwork
from jaxmorph.models.surface import Surface
from jaxmorph.ops.batching import map_stacked
from jaxmorph.ops.linalg import matmul, unit
from jaxmorph.ops.nearest import map_blocks
from jaxmorph.ops.sampling import farthest_points

# These were chosen on damaged training shapes of FAUST_r and SMAL_r.
# The blend's width, and the length of a normal, in spacings of one sampling.
_BLEND_WIDTH, _NORMAL_LENGTH = 0.45, 0.6
# Eigenfunction k of the template counts exp(−k / this) in a descriptor.
_SPECTRAL_REACH = 48.0
# Two shapes that seem to be of different families are still compared, in the likelier one.
_LEAST_FAMILY_SHARE = 1e-3


class Reading(NamedTuple):
    """What the network makes of a shape.

    `places` holds, for each family, a unit descriptor of each vertex's place on its template.
    `certainty` is 1 for a vertex placed at one anchor, and 0 for one that could be anywhere.
    """

    places: Float[Array, "families n basis"]
    families: Float[Array, " families"]
    clutter: Float[Array, " n"]
    certainty: Float[Array, " n"]


class PointEncoder(nn.Module):
    width: int
    blocks: int
    families: int
    points: int
    dtype: str
    samplings: int = 4

    traits = Traits(invariant=True, scans=True, goal_sharpening=8)

    def __call__(self, x: Surface) -> Float[Array, "n families*basis"]:
        places, families, *_ = self.read(x)
        weighted = jnp.sqrt(families + _LEAST_FAMILY_SHARE)[:, None, None] * places
        return weighted.swapaxes(0, 1).reshape(len(x.vertices), -1)

    @nn.compact
    def read(self, x: Surface) -> Reading:
        network = PointNetwork(self.width, self.blocks, self.families, self.dtype)
        if self.is_initializing():
            nn.share_scope(self, network)
            network(x.vertices, x.normals, x.outward)
        run: Any = partial(network.clone().apply, {"params": self.variables["params"]})
        vertices, normals = jnp.asarray(x.vertices), jnp.asarray(x.normals)
        # Starting from the extremes makes the samples independent of the vertices' order.
        outermost = jnp.argmax(jnp.sum(vertices**2, axis=1) * x.mask)
        starts = farthest_points(vertices, x.mask, outermost[None], self.samplings)[0]
        samples = farthest_points(vertices, x.mask, starts, self.points)

        def describe(chosen: Array) -> Float[Array, "points c"]:
            places, families, basis = run(vertices[chosen], normals[chosen], x.outward)
            logs, families = jax.nn.log_softmax(places @ basis.mT), jax.nn.softmax(families)
            entropies = -jnp.sum(jnp.exp(logs) * logs, axis=-1).T
            certainty = jnp.sum(families[:, :-1] * (1 - entropies / np.log(ANCHORS)), axis=1)
            spectral = jnp.exp(logs / 2) @ (basis * np.exp(-np.arange(BASIS) / _SPECTRAL_REACH))
            return jnp.column_stack([families[:, -1], certainty, families[:, :-1], *unit(spectral)])

        found = jnp.concatenate(map_stacked(describe, samples))
        blended = _blend(x, samples, found)
        families = jnp.sum(found[:, 2 : 2 + self.families], axis=0) + 1e-9
        places = blended[:, 2 + self.families :].reshape(-1, self.families, BASIS).swapaxes(0, 1)
        return Reading(unit(places), families / families.sum(), blended[:, 0], blended[:, 1])


def _blend(x: Surface, samples: Array, values: Float[Array, "samples c"]) -> Float[Array, "n c"]:
    """Each vertex's mean of the samples near it in position and, if it has a sign, in normal."""
    vertices = jnp.asarray(x.vertices)
    first = vertices[samples[0]]
    # The last sample lies as far from the others as any vertex does.
    spacing = jnp.sqrt(jnp.min(jnp.sum((first[:-1] - first[-1]) ** 2, axis=1)) + 1e-6)
    oriented = jnp.hstack([vertices / spacing, _NORMAL_LENGTH * x.outward * x.normals])
    oriented /= _BLEND_WIDTH
    keys = oriented[samples.ravel()]
    bias = -0.5 * jnp.sum(keys**2, axis=1)
    return map_blocks(
        lambda rows: jax.nn.softmax(matmul(rows, keys.T) + bias) @ values, oriented, len(keys)
    )
