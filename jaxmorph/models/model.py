"""The matching model: a feature network and an interpolator."""

from collections.abc import Callable
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from jaxmorph.models.config import MatchArchitecture
from jaxmorph.models.encoder import Encoder, Traits
from jaxmorph.models.neuromorph.network import LENGTH_GAIN, EdgeEncoder, EdgeNetwork
from jaxmorph.models.points.encoder import PointEncoder
from jaxmorph.models.spectral.network import SpectralEncoder
from jaxmorph.models.surface import Surface, require_surfaces
from jaxmorph.ops.edges import build_edges
from jaxmorph.ops.spectral import Spectrum

_ENCODERS: dict[str, Callable[[MatchArchitecture, bool], Encoder]] = {
    "spectral": lambda c, _: SpectralEncoder(
        c.width, c.diffusion_blocks, c.features, c.eigenpairs, c.precision
    ),
    "points": lambda c, _: PointEncoder(c.width, c.point_blocks, c.families, c.points, c.precision),
    "edge": lambda c, reverse_only: EdgeEncoder(c.width, c.blocks, c.precision, reverse_only),
}
# Scales the interpolator's output, so that an untrained one hardly moves.
_FIRST_SPEED = 0.02
# A new model's parameters are drawn on a surface of this many rows.
_EXAMPLE_ROWS = 128


@struct.dataclass
class MatchModel:
    """Parameters, with the architecture as static data.

    `reverse_only` is `edge_conv`'s: the losses set it on their own copy of the model.
    """

    params: dict[str, Any]
    config: MatchArchitecture = struct.field(pytree_node=False)
    reverse_only: bool = struct.field(pytree_node=False, default=False)


def encoder_of(config: MatchArchitecture, reverse_only: bool = False) -> Encoder:
    encoder = config.encoder
    return _ENCODERS[encoder](config, reverse_only) if isinstance(encoder, str) else encoder


def traits_of(config: MatchArchitecture) -> Traits:
    return getattr(encoder_of(config), "traits", Traits())


def _interpolator(c: MatchArchitecture, reverse_only: bool = False) -> EdgeNetwork:
    return EdgeNetwork(c.width, c.blocks, 3, c.precision, _FIRST_SPEED, reverse_only)


# Jitted so that both shapes of a pair share one trace.
@jax.jit
def features(model: MatchModel, x: Surface) -> Float[Array, "n c"]:
    """The encoder's descriptor for each row of `x`. Matching compares their cosines."""
    require_surfaces(x)
    encoder = encoder_of(model.config, model.reverse_only)
    found = encoder.apply({"params": model.params.get("encoder", {})}, x)
    chex.assert_shape(found, (len(x.vertices), None), custom_message="the encoder's output")
    return found


def displace(
    model: MatchModel, x: Surface, goals: Float[Array, "n 3"], t: Float[Array, ""]
) -> Float[Array, "n 3"]:
    """X + t V(X, goals − X, t): the source at time t on its way to the goals."""
    lengths = LENGTH_GAIN * jnp.concatenate([x.vertices, goals - x.vertices], axis=1)
    raw = jnp.concatenate([lengths, jnp.full((len(goals), 1), t)], axis=1)
    variables = {"params": model.params["interpolator"]}
    velocity = _interpolator(model.config, model.reverse_only).apply(
        variables, raw, x.mask, x.edges
    )
    return x.vertices + t * jnp.where(x.mask[:, None], jnp.asarray(velocity), 0)


def has_trained_interpolator(model: MatchModel) -> bool:
    """Its last bias starts at zero, and the first step of training moves it."""
    return bool(np.asarray(model.params["interpolator"]["head"]["bias"]).any())


def init_model(key: PRNGKeyArray, config: MatchArchitecture) -> MatchModel:
    """A model with random parameters."""

    def example() -> Surface:
        n, k = _EXAMPLE_ROWS, traits_of(config).eigenpairs
        points, basis, faces = jnp.zeros((n, 3)), jnp.ones((n, k)), np.array([[0, 1, 2]])
        column, rows = points[:, 0], jnp.arange(n)
        spectrum = Spectrum(basis[0], basis, basis, jnp.stack([basis, basis])) if k else None
        fields = points, points, column, rows < 3, build_edges(faces, n), points[0], column[0]
        return Surface(*fields, jnp.asarray(faces), rows < 3, rows, jnp.asarray(True), spectrum)

    x, keys = jax.eval_shape(example), jax.random.split(key)
    raw = jax.ShapeDtypeStruct((_EXAMPLE_ROWS, 7), jnp.float32)
    # lazy_init compiles one small draw for each shape, rather than both networks.
    params = {
        "encoder": encoder_of(config).lazy_init(keys[0], x).get("params", {}),
        "interpolator": _interpolator(config).lazy_init(keys[1], raw, x.mask, x.edges)["params"],
    }
    return MatchModel(params, config)
