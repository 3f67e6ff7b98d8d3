"""The paper's network: EdgeConv blocks with global pooling."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxmorph.models.initialisers import HALVED, LECUN
from jaxmorph.models.surface import Surface
from jaxmorph.ops.batching import vary_alike
from jaxmorph.ops.edgeconv import edge_conv
from jaxmorph.ops.edges import Edges
from jaxmorph.ops.nearest import column_argmax, column_max

# Tensor cores need rows of a multiple of 16 bytes.
_ALIGNMENT = 8

# Brings the coordinates of a unit-area shape to about the size of its normals.
LENGTH_GAIN = 4.0

Weights = dict[str, Array]


class EdgeBlockWeights(nn.Module):
    """The weights of maxⱼ (relu(z W₁) W₂ + z W_shortcut) on z = (xᵢ, pooled, xⱼ − xᵢ).

    `centre`, `difference`, `pooled` and `bias` hold the columns of W₁, then of the shortcut.
    The first block sees only the raw input, so it has zeros in place of the other rows.
    """

    width: int
    first: bool

    @nn.compact
    def __call__(self, raw_channels: int) -> Weights:
        width, absent = self.width, self.width * self.first
        shape = (width + raw_channels - absent, 2 * width)
        weights = {
            name: jnp.pad(self.param(name, HALVED, shape), ((absent, 0), (0, 0)))
            for name in ("centre", "difference")
        }
        weights["kernel"] = self.param("kernel", HALVED, (width, width))
        weights["bias"] = self.param("bias", nn.initializers.zeros, (2 * width,))
        weights["pooled"] = jnp.zeros((width, 2 * width), weights["bias"].dtype)
        if not self.first:
            weights["pooled"] = self.param("pooled", nn.initializers.zeros, (width, 2 * width))
        return weights


def _stack(blocks: list[Weights], padding: int, dtype: str) -> Weights:
    """All blocks' weights as `edge_conv` takes them, with the later blocks' outputs halved."""
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *blocks)
    count, width = stacked["kernel"].shape[:2]
    gains = np.ones((count, 1, 2 * width), np.float32)
    gains[1:, :, width:] = 0.5
    parts = (stacked["centre"] - stacked["difference"], stacked["difference"])
    terms = jnp.stack([(gains * w).reshape(count, -1, 2, width) for w in parts], axis=3)
    terms = jnp.pad(terms.reshape(count, -1, 4 * width), ((0, 0), (0, padding), (0, 0)))
    return {
        "terms": terms.astype(dtype),
        "kernel": (gains[..., width:] * stacked["kernel"]).astype(dtype),
        "bias": gains[:, 0] * stacked["bias"],
        "pooled": gains * stacked["pooled"],
    }


@jax.custom_jvp
def _pool(x: Float[Array, "n c"], floor: Float[Array, "n 1"]) -> Float[Array, " c"]:
    """The maximum of each column of x + floor."""
    return column_max(x + floor).astype(x.dtype)


@_pool.defjvp
def _pool_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    """By index, so that the backward pass keeps only c numbers."""
    x, floor = primals
    winners = column_argmax(x + floor)[1][None]
    value, tangent = (jnp.take_along_axis(a, winners, 0, mode="clip")[0] for a in (x, tangents[0]))
    return value, tangent


class EdgeNetwork(nn.Module):
    """Residual blocks, each given the raw input again and the maximum over all vertices."""

    width: int
    blocks: int
    outputs: int
    dtype: str
    output_scale: float = 1.0
    reverse_only: bool = False

    @nn.compact
    def __call__(
        self, raw: Float[Array, "n c"], mask: Bool[Array, " n"], edges: Edges
    ) -> Float[Array, "n outputs"]:
        count, channels = raw.shape
        padding = -channels % _ALIGNMENT
        raw = jnp.pad(raw.astype(self.dtype), ((0, 0), (0, padding)))
        floor = jnp.where(mask, 0, -jnp.inf)[:, None]
        blocks = [
            EdgeBlockWeights(self.width, index == 0, name=f"block_{index}")(channels)
            for index in range(self.blocks)
        ]

        def block(x: Array, weights: Weights) -> tuple[Array, None]:
            pooled = _pool(x, floor)
            bias = weights["bias"] + jnp.sum(pooled[:, None] * weights["pooled"], axis=0)
            inputs = jnp.concatenate([x, raw], axis=1)
            arguments = inputs, weights["terms"], bias, weights["kernel"], edges
            return x + edge_conv(*arguments, reverse_only=self.reverse_only), None

        # A scan compiles one block instead of each.
        start = jnp.zeros_like(raw, shape=(count, self.width))
        x, _ = jax.lax.scan(block, *vary_alike((start, _stack(blocks, padding, self.dtype))))
        head = nn.Dense(self.outputs, kernel_init=LECUN, name="head")
        return self.output_scale * head(x.astype(jnp.float32))


class EdgeEncoder(nn.Module):
    """The paper's feature network, on positions and normals."""

    width: int
    blocks: int
    dtype: str
    reverse_only: bool = False

    @nn.compact
    def __call__(self, x: Surface) -> Float[Array, "n width"]:
        network = EdgeNetwork(
            self.width, self.blocks, self.width, self.dtype, reverse_only=self.reverse_only
        )
        nn.share_scope(self, network)
        raw = jnp.concatenate([LENGTH_GAIN * x.vertices, x.normals], axis=1)
        return network(raw, x.mask, x.edges)
