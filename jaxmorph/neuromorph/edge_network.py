"""The paper's network: EdgeConv blocks with global pooling."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array, Bool, Float

from jaxmorph.ops.edgeconv import WINNERS, edge_conv
from jaxmorph.ops.segments import Edges

# Halves the variance, as five residual blocks add up.
_INIT = nn.initializers.variance_scaling(0.5, "fan_in", "normal")
_POOLED = "pooled_features"
# Repeating the rest of a block costs less than writing it to memory and reading it back.
_SAVED = jax.checkpoint_policies.save_only_these_names(WINNERS, _POOLED)
# Tensor cores need rows of a multiple of 16 bytes.
_ALIGNMENT = 8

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
            name: jnp.pad(self.param(name, _INIT, shape), ((absent, 0), (0, 0)))
            for name in ("centre", "difference")
        }
        weights["kernel"] = self.param("kernel", _INIT, (width, width))
        weights["bias"] = self.param("bias", nn.initializers.zeros, (2 * width,))
        weights["pooled"] = jnp.zeros((width, 2 * width), weights["bias"].dtype)
        if not self.first:
            weights["pooled"] = self.param("pooled", nn.initializers.zeros, (width, 2 * width))
        return weights


def _stack(blocks: list[Weights], padding: int, dtype: str) -> Weights:
    """All blocks' weights, with W₁ and the shortcut each split into its xᵢ and xⱼ terms."""
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *blocks)
    difference = stacked.pop("difference")
    own, other = (jnp.split(w, 2, axis=2) for w in (stacked.pop("centre") - difference, difference))
    for name, *terms in zip(("hidden", "shortcut"), own, other, strict=True):
        joined = jnp.concatenate(terms, axis=2).astype(dtype)
        stacked[name] = jnp.pad(joined, ((0, 0), (0, padding), (0, 0)))
    gain = jnp.array([1] + [0.5] * (len(blocks) - 1), dtype)
    return {**stacked, "kernel": stacked["kernel"].astype(dtype), "gain": gain}


def _block(
    weights: Weights,
    x: Float[Array, "n width"],
    raw: Float[Array, "n c"],
    mask: Bool[Array, " n"],
    edges: Edges,
) -> Float[Array, "n width"]:
    pooled = checkpoint_name(jnp.max(jnp.where(mask[:, None], x, -jnp.inf), axis=0), _POOLED)
    biases = jnp.split((weights["bias"] + pooled @ weights["pooled"]).astype(x.dtype), 2)
    inputs = jnp.concatenate([x, raw], axis=1)
    centre, neighbour = jnp.split(inputs @ weights["hidden"], 2, axis=1)
    own, shortcut = jnp.split(inputs @ weights["shortcut"], 2, axis=1)
    best = edge_conv(centre + biases[0], neighbour, shortcut, weights["kernel"], edges)
    return x + weights["gain"] * (own + biases[1] + best)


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
        count, channels = raw.shape
        padding = -channels % _ALIGNMENT
        raw = jnp.pad(raw.astype(self.dtype), ((0, 0), (0, padding)))
        blocks = [
            EdgeBlockWeights(self.width, index == 0, name=f"block_{index}")(channels)
            for index in range(self.blocks)
        ]
        block = jax.checkpoint(_block, policy=_SAVED, prevent_cse=False)
        # A scan compiles one block instead of each.
        x, _ = jax.lax.scan(
            lambda x, weights: (block(weights, x, raw, mask, edges), None),
            jnp.zeros_like(raw, shape=(count, self.width)),
            _stack(blocks, padding, self.dtype),
        )
        head = nn.Dense(self.outputs, name="head")
        return self.output_scale * head(x.astype(jnp.float32))
