"""Applying one function to several inputs, in the way that suits the device."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

Result = TypeVar("Result")


def map_stacked(function: Callable[[Any], Result], inputs: Any) -> Result:
    """`vmap` on an accelerator. A CPU takes one input at a time, which stays in its cache."""
    if len(jax.tree.leaves(inputs)[0]) == 1:
        result = function(jax.tree.map(lambda leaf: leaf[0], inputs))
        return jax.tree.map(lambda leaf: leaf[None], result)
    if jax.default_backend() != "cpu":
        return jax.vmap(function)(inputs)
    return jax.lax.map(function, inputs)


def vary_alike(arrays: Result) -> Result:
    """Under `shard_map`, mark every array as varying between devices if one does.

    A scan's carry and a hand-written gradient need that. It compiles to nothing.
    """
    zero = sum(jnp.zeros_like(leaf, jnp.int8, shape=()) for leaf in jax.tree.leaves(arrays))
    return jax.tree.map(lambda leaf: leaf + jnp.asarray(zero, leaf.dtype), arrays)
