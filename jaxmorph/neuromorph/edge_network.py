"""The paper's network: EdgeConv blocks with global pooling."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxmorph.ops.edgeconv import edge_conv
from jaxmorph.ops.segments import Edges

# Halves the variance, as five residual blocks add up.
_INIT = nn.initializers.variance_scaling(0.5, "fan_in", "normal", batch_axis=0)


class EdgeBlock(nn.Module):
    """maxⱼ (relu(z W₁) W₂ + z W_shortcut) on z = (xᵢ, pooled, xⱼ − xᵢ).

    Index 0 of `centre`, `difference`, `pooled` and `bias` is W₁, and index 1 the shortcut.
    """

    width: int

    @nn.compact
    def __call__(
        self, x: Float[Array, "n c"], pooled: Float[Array, " p"] | None, edges: Edges
    ) -> Float[Array, "n width"]:
        centre = self.param("centre", _INIT, (2, x.shape[1], self.width))
        difference = self.param("difference", _INIT, (2, x.shape[1], self.width))
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (self.width, self.width))
        bias = self.param("bias", nn.initializers.zeros, (2, self.width))
        if pooled is not None:
            bias += pooled @ self.param(
                "pooled", nn.initializers.zeros, (2, len(pooled), self.width)
            )
        own, other = (centre - difference).astype(x.dtype), difference.astype(x.dtype)
        bias = bias.astype(x.dtype)
        hidden, shortcut = (x @ own[k] + bias[k] for k in range(2))
        return shortcut + edge_conv(
            hidden, x @ other[0], x @ other[1], kernel.astype(x.dtype), edges
        )


class EdgeNetwork(nn.Module):
    """Residual blocks, each given the raw input again and the maximum over all vertices."""

    width: int
    blocks: int
    outputs: int
    dtype: str
    output_scale: float = 1.0

    @nn.compact
    def __call__(
        self, raw: Float[Array, "n c"], mask: Bool[Array, " n"], edges: Edges
    ) -> Float[Array, "n outputs"]:
        raw = raw.astype(self.dtype)
        x = EdgeBlock(self.width, name="block_0")(raw, None, edges)
        for index in range(1, self.blocks):
            pooled = jnp.max(jnp.where(mask[:, None], x, -jnp.inf), axis=0)
            block = EdgeBlock(self.width, name=f"block_{index}")
            x = x + 0.5 * block(jnp.concatenate([x, raw], axis=1), pooled, edges)
        head = nn.Dense(self.outputs, name="head")
        return self.output_scale * head(x.astype(jnp.float32))
