"""Applying one function to several inputs, in the way that suits the device."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

Result = TypeVar("Result")


def map_stacked(
    function: Callable[[Any], Result], inputs: Any, at_once: int | None = None
) -> Result:
    """`vmap` on an accelerator, over at most `at_once` inputs at a time.

    A CPU takes one input at a time, which stays in its cache.
    """
    count, once = len(jax.tree.leaves(inputs)[0]), jax.jit(function)
    if count == 1:
        result = once(jax.tree.map(lambda leaf: leaf[0], inputs))
        return jax.tree.map(lambda leaf: leaf[None], result)
    together = partial(jax.lax.map, once, batch_size=at_once)
    return jax.lax.platform_dependent(
        inputs,
        cpu=partial(jax.lax.map, once),
        default=jax.vmap(once) if at_once is None or count <= at_once else together,
    )


def vary_alike(arrays: Result) -> Result:
    """Under `shard_map`, mark every array as varying between devices if one does.

    A scan's carry and a hand-written gradient need that. It compiles to nothing.
    """
    zero = sum(jnp.zeros_like(leaf, jnp.int8, shape=()) for leaf in jax.tree.leaves(arrays))
    return jax.tree.map(lambda leaf: leaf + jnp.asarray(zero, jnp.result_type(leaf)), arrays)
