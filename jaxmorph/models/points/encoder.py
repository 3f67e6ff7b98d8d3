"""The point network on a whole `Surface`: several samplings, blended to every vertex."""

from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxmorph.models.encoder import Traits
from jaxmorph.models.points.network import ANCHORS, BASIS, PointNetwork
from jaxmorph.models.programs import storable
from jaxmorph.models.surface import Surface
from jaxmorph.ops.batching import map_stacked
from jaxmorph.ops.linalg import matmul, unit
from jaxmorph.ops.nearest import nearest_indices
from jaxmorph.ops.sampling import farthest_points
from jaxmorph.ops.segments import rows

# These were chosen on damaged training shapes of FAUST_r and SMAL_r.
# The blend's width, and the length of a normal, in spacings of one sampling.
_BLEND_WIDTH, _NORMAL_LENGTH = 0.45, 0.6
# Eigenfunction k of the template counts exp(−k / this) in a descriptor.
_SPECTRAL_REACH = 48.0
# Two shapes that seem to be of different families are still compared, in the likelier one.
_LEAST_FAMILY_SHARE = 1e-3
# A vertex blends so many samples for each sampling, which gives the blend of all to four digits.
_BLENDED_EACH = 12


@storable
class Reading(NamedTuple):
    """What the network makes of a shape. Each vertex blends the samples `near` it by `weights`.

    `sampled` holds, for each family, a unit descriptor of each sample's place on its template.
    `certainty` is 1 for a vertex placed at one anchor, and 0 for one that could be anywhere.
    """

    sampled: Float[Array, "families samples basis"]
    near: Int[Array, "k n"]
    weights: Float[Array, "k n"]
    families: Float[Array, " families"]
    clutter: Float[Array, " n"]
    certainty: Float[Array, " n"]

    def places(self, family: Array | int) -> Float[Array, "n basis"]:
        """A unit descriptor of each vertex's place in one family."""
        values = self.sampled[family]

        def add(total: Array, one: tuple[Array, Array]) -> tuple[Array, None]:
            return total + one[1][:, None] * rows(values, one[0]), None

        start = jnp.zeros_like(values, shape=(self.near.shape[1], BASIS))
        return unit(jax.lax.scan(add, start, (self.near, self.weights))[0])


class PointEncoder(nn.Module):
    width: int
    blocks: int
    families: int
    points: int
    dtype: str
    samplings: int = 4

    traits = Traits(invariant=True, scans=True, goal_sharpening=8)

    def __call__(self, x: Surface) -> Float[Array, "n families*basis"]:
        reading = self.read(x)
        places = map_stacked(reading.places, jnp.arange(self.families))
        weighted = jnp.sqrt(reading.families + _LEAST_FAMILY_SHARE)[:, None, None] * places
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
        near, weights = _blend(x, samples)
        families = jnp.sum(found[:, 2 : 2 + self.families], axis=0) + 1e-9
        sampled = found[:, 2 + self.families :].reshape(-1, self.families, BASIS).swapaxes(0, 1)
        clutter, certainty = (jnp.sum(weights * rows(found[:, k], near), axis=0) for k in (0, 1))
        return Reading(sampled, near, weights, families / families.sum(), clutter, certainty)


def _blend(x: Surface, samples: Array) -> tuple[Int[Array, "k n"], Float[Array, "k n"]]:
    """The samples near each vertex in position and, if it has a sign, in normal; and weights."""
    vertices = jnp.asarray(x.vertices)
    first = vertices[samples[0]]
    # The last sample lies as far from the others as any vertex does.
    spacing = jnp.sqrt(jnp.min(jnp.sum((first[:-1] - first[-1]) ** 2, axis=1)) + 1e-6)
    oriented = jnp.hstack([vertices / spacing, _NORMAL_LENGTH * x.outward * x.normals])
    oriented /= _BLEND_WIDTH
    keys, hubs = oriented[samples.ravel()], oriented[samples[0]]
    bias = -0.5 * jnp.sum(keys**2, axis=1)
    # Only the samples around a vertex's nearest in the first sampling have any weight.
    around = jax.lax.top_k(
        matmul(hubs, keys.T) + bias, min(_BLENDED_EACH * len(samples), len(keys))
    )[1]
    near = rows(around, nearest_indices(oriented, hubs)).T
    logits = sum(own * rows(axis, near) for own, axis in zip(oriented.T, keys.T, strict=True))
    return near, jax.nn.softmax(logits + rows(bias, near), axis=0)
