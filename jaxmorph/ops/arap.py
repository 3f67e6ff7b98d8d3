"""The as-rigid-as-possible energy."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxmorph.ops.batching import vary_alike
from jaxmorph.ops.linalg import transform
from jaxmorph.ops.rotations import nearest_rotation
from jaxmorph.ops.segments import Edges, rows, segment_sum, spokes

Points = Float[Array, "n 3"]
Rotations = Float[Array, "n 3 3"]


def fit_rotations(rest: Points, deformed: Points, edges: Edges) -> Rotations:
    """The rotation at each vertex that best carries its edges from `rest` to `deformed`."""

    def products(part: slice) -> Float[Array, "k 9"]:
        after, before = spokes(deformed, edges, part), spokes(rest, edges, part)
        return (after[:, :, None] * before[:, None, :]).reshape(-1, 9)

    return nearest_rotation(segment_sum(products, edges).reshape(-1, 3, 3))


def arap_gradient(rest: Points, deformed: Points, rotations: Rotations, edges: Edges) -> Points:
    """The energy's gradient in `deformed`: Σⱼ (Rᵢ + Rⱼ)(xⱼ − xᵢ) − 2 (yⱼ − yᵢ)."""

    def forces(part: slice) -> Float[Array, "k 3"]:
        both = rows(rotations, edges.sources(part)) + rows(rotations, edges.target[part])
        return transform(both, spokes(rest, edges, part)) - 2 * spokes(deformed, edges, part)

    return segment_sum(forces, edges)


def arap_energy(rest: Points, deformed: Points, edges: Edges) -> Float[Array, ""]:
    """½ min over Rᵢ of Σ |Rᵢ(xⱼ − xᵢ) − (yⱼ − yᵢ)|², over directed edges i → j.

    The rotations are optimal, so holding them fixed leaves the gradient exact.
    """
    return _energy(*vary_alike((rest, deformed, edges)))


@jax.custom_vjp
def _energy(rest: Points, deformed: Points, edges: Edges) -> Array:
    return _forward(rest, deformed, edges)[0]


def _forward(rest: Points, deformed: Points, edges: Edges) -> tuple[Array, tuple]:
    rotations = fit_rotations(rest, deformed, edges)

    def squares(part: slice) -> Float[Array, "k 3"]:
        turned = transform(rows(rotations, edges.sources(part)), spokes(rest, edges, part))
        return (turned - spokes(deformed, edges, part)) ** 2

    return 0.5 * jnp.sum(segment_sum(squares, edges)), (rest, deformed, rotations, edges)


def _backward(saved: tuple, cotangent: Array) -> tuple[Points, Points, None]:
    rest, deformed, rotations, edges = saved
    on_rest = arap_gradient(deformed, rest, rotations.mT, edges)
    return cotangent * on_rest, cotangent * arap_gradient(rest, deformed, rotations, edges), None


_energy.defvjp(_forward, _backward)
