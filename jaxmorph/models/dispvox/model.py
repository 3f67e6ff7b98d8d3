"""The DispVoxNets model: two voxel networks and their settings."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal

import flax.struct
import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, Float, PRNGKeyArray

from jaxmorph.models.dispvox.config import RegistrationArchitecture
from jaxmorph.models.dispvox.network import VoxelNetwork
from jaxmorph.ops.convolution import Volume

Stage = Literal["displacement", "refinement"]
# Both see two occupancies. The refinement also sees how far the template has moved.
INPUT_CHANNELS: dict[Stage, int] = {"displacement": 2, "refinement": 5}


def _network(config: RegistrationArchitecture, stage: Stage) -> VoxelNetwork:
    return VoxelNetwork(getattr(config, f"{stage}_widths"), jnp.dtype(config.precision))


@flax.struct.dataclass
class RegistrationModel:
    """`params` holds the "displacement" and "refinement" networks."""

    params: dict[str, Any]
    config: RegistrationArchitecture = flax.struct.field(pytree_node=False)

    @property
    def grid(self) -> int:
        assert self.config.grid is not None, "init_model settles the grid"
        return self.config.grid

    def field(self, stage: Stage, grids: Volume) -> Float[Array, "q q q 3"]:
        """One network's displacements, in units of the cube's side."""
        return _apply(_network(self.config, stage), self.params[stage], grids)


# Jitted so that programs which share a network trace it once.
@partial(jax.jit, static_argnums=0)
def _apply(network: VoxelNetwork, params: dict[str, Any], grids: Volume) -> Any:
    return network.apply({"params": params}, grids)


def _param_shapes(config: RegistrationArchitecture, stage: Stage) -> Any:
    side = 2 ** len(getattr(config, f"{stage}_widths"))
    grids = jax.ShapeDtypeStruct((side, side, side, INPUT_CHANNELS[stage]), jnp.float32)
    return jax.eval_shape(_network(config, stage).init, jax.random.key(0), grids)["params"]


@partial(jax.jit, static_argnums=1)
def _init_params(key: PRNGKeyArray, config: RegistrationArchitecture) -> dict[str, Any]:
    """LeCun-normal kernels from one draw: a draw for each takes ten times as long to compile."""
    shapes = flatten_dict({stage: _param_shapes(config, stage) for stage in INPUT_CHANNELS})
    noise = jax.random.normal(key, (sum(leaf.size for leaf in shapes.values()),))
    params, used = {}, 0
    for path, leaf in shapes.items():
        # Zero heads make a new model move nothing.
        scale = 0 if leaf.ndim == 1 or "head" in path else leaf.shape[0] ** -0.5
        params[path] = scale * noise[used : used + leaf.size].reshape(leaf.shape)
        used += leaf.size
    return unflatten_dict(params)


def init_model(
    key: PRNGKeyArray, config: RegistrationArchitecture | None = None
) -> RegistrationModel:
    """An untrained model, which moves nothing."""
    config = config or RegistrationArchitecture()
    if config.grid is None:
        config = replace(config, grid=32 if jax.default_backend() == "cpu" else 64)
    return RegistrationModel(_init_params(key, config), config)
