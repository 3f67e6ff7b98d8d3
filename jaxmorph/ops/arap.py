"""The as-rigid-as-possible energy. Edge weights, where given, are the same in both directions."""

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from jaxmorph.ops.edges import Edges, as_edges
from jaxmorph.ops.linalg import transform
from jaxmorph.ops.rotations import nearest_rotation
from jaxmorph.ops.segments import rows, segment_sum, spokes

Points = Float[Array, "n 3"]
Rotations = Float[Array, "n 3 3"]
Graph = Edges | Int[ArrayLike, "f 3"]
EdgeWeights = Float[Array, "e 1"] | None


def _checked(rest: Points, deformed: Points, graph: Graph) -> tuple[Points, Points, Edges]:
    chex.assert_shape([rest, deformed], (len(rest), 3))
    rest, deformed = (jnp.asarray(p, jnp.result_type(p, float)) for p in (rest, deformed))
    return rest, deformed, as_edges(graph, len(rest))


def covariances(
    rest: Points, deformed: Points, edges: Edges, weights: EdgeWeights = None
) -> Float[Array, "n 3 3"]:
    """Σⱼ wᵢⱼ (yⱼ − yᵢ)(xⱼ − xᵢ)ᵀ, for x at rest and y deformed."""

    def products(part: slice) -> Float[Array, "k 9"]:
        after, before = spokes(deformed, edges, part), spokes(rest, edges, part)
        after = after if weights is None else weights[part] * after
        return (after[:, :, None] * before[:, None, :]).reshape(-1, 9)

    return segment_sum(products, edges).reshape(-1, 3, 3)


def fit_rotations(rest: Points, deformed: Points, edges: Graph) -> Rotations:
    """The rotation at each vertex that best carries its edges from `rest` to `deformed`."""
    return nearest_rotation(covariances(*_checked(rest, deformed, edges)))


def arap_gradient(
    rest: Points, deformed: Points, rotations: Rotations, edges: Edges, weights: EdgeWeights = None
) -> Points:
    """The energy's gradient in `deformed`: Σⱼ wᵢⱼ ((Rᵢ + Rⱼ)(xⱼ − xᵢ) − 2 (yⱼ − yᵢ))."""

    def forces(part: slice) -> Float[Array, "k 3"]:
        both = rows(rotations, edges.sources(part)) + rows(rotations, edges.target[part])
        force = transform(both, spokes(rest, edges, part)) - 2 * spokes(deformed, edges, part)
        return force if weights is None else weights[part] * force

    return segment_sum(forces, edges)


def arap_energy(rest: Points, deformed: Points, edges: Graph) -> Float[Array, ""]:
    """½ min over Rᵢ of Σ |Rᵢ(xⱼ − xᵢ) − (yⱼ − yᵢ)|², over directed edges i → j.

    The rotations are optimal, so holding them fixed leaves the derivative exact.
    """
    return _energy(*_checked(rest, deformed, edges))


def _energy_at(rest: Points, deformed: Points, rotations: Rotations, edges: Edges) -> Array:
    def squares(part: slice) -> Float[Array, "k 3"]:
        turned = transform(rows(rotations, edges.sources(part)), spokes(rest, edges, part))
        return (turned - spokes(deformed, edges, part)) ** 2

    return 0.5 * jnp.sum(segment_sum(squares, edges))


@jax.custom_jvp
def _energy(rest: Points, deformed: Points, edges: Edges) -> Array:
    return _energy_at(rest, deformed, fit_rotations(rest, deformed, edges), edges)


@_energy.defjvp
def _energy_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """As products with the two gradients, which gather where autodiff would scatter."""
    rest, deformed, edges = primals
    rotations = fit_rotations(rest, deformed, edges)
    change = arap_gradient(deformed, rest, rotations.mT, edges) * tangents[0]
    change += arap_gradient(rest, deformed, rotations, edges) * tangents[1]
    return _energy_at(rest, deformed, rotations, edges), jnp.sum(change)
