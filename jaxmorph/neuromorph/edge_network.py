"""The paper's network: EdgeConv blocks with global pooling."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxmorph.ops.edgeconv import edge_conv
from jaxmorph.ops.segments import Edges

# Halves the variance, as five residual blocks add up.
_INIT = nn.initializers.variance_scaling(0.5, "fan_in", "normal")


class EdgeBlock(nn.Module):
    """maxⱼ (relu(z W₁) W₂ + z W_shortcut) on z = (xᵢ, pooled, xⱼ − xᵢ).

    `centre`, `difference`, `pooled` and `bias` hold the columns of W₁, then of the shortcut.
    """

    width: int

    @nn.compact
    def __call__(
        self, x: Float[Array, "n c"], pooled: Float[Array, " p"] | None, edges: Edges
    ) -> Float[Array, "n width"]:
        width = self.width
        centre = self.param("centre", _INIT, (x.shape[1], 2 * width))
        difference = self.param("difference", _INIT, (x.shape[1], 2 * width))
        kernel = self.param("kernel", _INIT, (width, width)).astype(x.dtype)
        bias = self.param("bias", nn.initializers.zeros, (2 * width,))
        if pooled is not None:
            bias += pooled @ self.param("pooled", nn.initializers.zeros, (len(pooled), 2 * width))
        own, other, biases = (
            jnp.split(weights.astype(x.dtype), 2, axis=-1)
            for weights in (centre - difference, difference, bias)
        )
        hidden, shortcut = (x @ own[k] + biases[k] for k in range(2))
        return shortcut + edge_conv(hidden, x @ other[0], x @ other[1], kernel, edges)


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
