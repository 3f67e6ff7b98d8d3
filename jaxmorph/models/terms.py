"""What a loss gives: its total, and its named terms."""

import jax.numpy as jnp
from jaxtyping import Array, Float

Terms = dict[str, Float[Array, ""]]
Loss = tuple[Float[Array, ""], Terms]


def total_of(terms: Terms) -> Loss:
    return sum(terms.values(), jnp.zeros(())), terms
