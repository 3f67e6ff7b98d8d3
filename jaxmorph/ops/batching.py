"""Applying one function to several inputs, in the way that suits the device."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

Result = TypeVar("Result")


def map_stacked(function: Callable[[Any], Result], inputs: Any) -> Result:
    """`vmap` on an accelerator. A CPU takes one input at a time, which stays in its cache."""
    if jax.default_backend() != "cpu":
        return jax.vmap(function)(inputs)
    if len(jax.tree.leaves(inputs)[0]) == 1:
        result = function(jax.tree.map(lambda leaf: leaf[0], inputs))
        return jax.tree.map(lambda leaf: leaf[None], result)
    return jax.lax.map(function, inputs)


def map_pair(function: Callable[[Any], jax.Array], x: Any, y: Any) -> tuple[jax.Array, jax.Array]:
    """function(x) and function(y), compiled once if their shapes agree."""
    if jax.tree.map(jnp.shape, x) != jax.tree.map(jnp.shape, y):
        return function(x), function(y)
    results = map_stacked(function, jax.tree.map(lambda *leaves: jnp.stack(leaves), x, y))
    return results[0], results[1]
