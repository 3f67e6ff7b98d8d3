"""The matching model: a feature network and an interpolator."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from jaxmorph.neuromorph.config import MatchArchitecture
from jaxmorph.neuromorph.edge_network import EdgeNetwork
from jaxmorph.neuromorph.spectral_network import SpectralNetwork
from jaxmorph.neuromorph.surface import Surface
from jaxmorph.ops.segments import build_edges
from jaxmorph.ops.spectral import Spectrum

# Brings the coordinates of a unit-area shape to about the size of its normals.
_LENGTH_GAIN = 4.0


@struct.dataclass
class MatchModel:
    """Parameters, with the architecture as static data."""

    params: dict[str, Any]
    config: MatchArchitecture = struct.field(pytree_node=False)


def _encoder(c: MatchArchitecture) -> SpectralNetwork | EdgeNetwork:
    if c.encoder == "spectral":
        return SpectralNetwork(c.width, c.diffusion_blocks, c.features, c.eigenpairs, c.precision)
    return EdgeNetwork(c.width, c.blocks, c.width, c.precision)


def _encoder_inputs(config: MatchArchitecture, x: Surface) -> tuple[Any, ...]:
    if config.encoder == "spectral":
        return x.require_spectrum(), x.mass
    return jnp.concatenate([_LENGTH_GAIN * x.vertices, x.normals], axis=1), x.mask, x.edges


def _interpolator(c: MatchArchitecture) -> EdgeNetwork:
    return EdgeNetwork(c.width, c.blocks, 3, c.precision, output_scale=0.02)


# Jitted so that both shapes of a pair share one trace.
@jax.jit
def features(model: MatchModel, x: Surface) -> Float[Array, "n c"]:
    """A descriptor for each vertex."""
    variables = {"params": model.params["encoder"]}
    return jnp.asarray(_encoder(model.config).apply(variables, *_encoder_inputs(model.config, x)))


def displace(
    model: MatchModel, x: Surface, goals: Float[Array, "n 3"], t: Float[Array, ""]
) -> Float[Array, "n 3"]:
    """X + t V(X, goals − X, t): the source at time t on its way to the goals."""
    lengths = _LENGTH_GAIN * jnp.concatenate([x.vertices, goals - x.vertices], axis=1)
    raw = jnp.concatenate([lengths, jnp.full((len(goals), 1), t)], axis=1)
    variables = {"params": model.params["interpolator"]}
    velocity = _interpolator(model.config).apply(variables, raw, x.mask, x.edges)
    return x.vertices + t * jnp.where(x.mask[:, None], jnp.asarray(velocity), 0)


def init_model(key: PRNGKeyArray, config: MatchArchitecture) -> MatchModel:
    """A model with random parameters."""

    def example() -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        points, basis = jnp.zeros((3, 3)), jnp.ones((3, config.eigenpairs))
        row, edges = points[0], build_edges(np.array([[0, 1, 2]]), 3)
        spectrum = Spectrum(basis[0], basis, basis, jnp.stack([basis, basis]))
        x = Surface(points, points, row, row == 0, edges, row, row[0], spectrum)
        return _encoder_inputs(config, x), (jnp.zeros((3, 7)), x.mask, edges)

    networks = {"encoder": _encoder(config), "interpolator": _interpolator(config)}
    parts = zip(networks.items(), jax.random.split(key), jax.eval_shape(example), strict=True)
    # lazy_init compiles one small draw for each shape, rather than both networks.
    params = {name: net.lazy_init(k, *inputs)["params"] for (name, net), k, inputs in parts}
    return MatchModel(params, config)
