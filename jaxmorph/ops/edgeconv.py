"""EdgeConv, factored so that only one matrix product runs per edge."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxmorph.ops.segments import Edges, at_sources, at_targets, segment_max


def edge_conv(
    centre: Float[Array, "n c"],
    neighbour: Float[Array, "n c"],
    shortcut: Float[Array, "n c"],
    kernel: Float[Array, "c c"],
    edges: Edges,
) -> Float[Array, "n c"]:
    """maxⱼ relu(centreᵢ + neighbourⱼ) · kernel + shortcutⱼ, over the neighbours j of each i.

    A layer that is linear in (xᵢ, xⱼ − xᵢ) is a term in xᵢ plus a term in xⱼ. The caller
    computes those terms once per vertex.
    """
    hidden = at_sources(centre, edges) + at_targets(neighbour, edges)
    messages = jnp.where(hidden > 0, hidden, 0) @ kernel + at_targets(shortcut, edges)
    return segment_max(messages, edges)
