"""The losses of the two training stages, for one pair."""

import flax.struct
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jaxmorph.dispvox.cloud import Cloud, as_cloud, cube_around
from jaxmorph.dispvox.config import RegistrationRecipe
from jaxmorph.dispvox.model import RegistrationModel, Stage
from jaxmorph.dispvox.register import (
    LOOKUPS,
    estimate_displacement,
    estimate_refinement,
    into_cube,
    occupancy,
)
from jaxmorph.ops.nearest import nearest_indices
from jaxmorph.ops.voxels import Grid, Points, sample, scatter_mean

Scalar = Float[Array, ""]


@flax.struct.dataclass
class Truth:
    """Points of the template, where they belong, and the reference without its defects."""

    anchors: Cloud
    partners: Points
    surface: Cloud


def _mean_distance(points: Cloud, others: Points) -> Scalar:
    # The small term keeps the gradient finite where a point has arrived.
    distances = jnp.sqrt(jnp.sum(jnp.square(points.points - others), axis=-1) + 1e-12)
    return jnp.sum(distances, where=points.mask) / jnp.maximum(jnp.sum(points.mask), 1)


def displacement_loss(field: Grid, anchors: Cloud, partners: Points) -> Scalar:
    """Mean squared difference from the true voxel displacements, in the unit cube.

    Empty voxels have no true displacement, so the mean is over those that hold an anchor.
    """
    true, counts = scatter_mean(partners - anchors.points, anchors.points, len(field), anchors.mask)
    weights = jnp.minimum(counts, 1)
    return jnp.sum(weights * jnp.square(field - true)) / jnp.maximum(jnp.sum(weights), 1)


def projection_loss(moved: Cloud, reference: Cloud) -> Scalar:
    """Mean distance from each moved point to its nearest reference point."""
    nearest = nearest_indices(moved.points, reference.points, reference.mask)
    return _mean_distance(moved, jnp.take(reference.points, nearest, axis=0))


def registration_loss(
    model: RegistrationModel,
    template: Cloud | ArrayLike,
    reference: Cloud | ArrayLike,
    truth: Truth | ArrayLike,
    *,
    stage: Stage = "displacement",
    recipe: RegistrationRecipe | None = None,
) -> tuple[Scalar, dict[str, Scalar]]:
    """One stage's loss and its terms, in units of the cube's side. The other stage is frozen.

    `truth` is where each template point belongs, or a `Truth` when the clouds have defects.
    """
    recipe = recipe or RegistrationRecipe()
    clouds = as_cloud(template, "template"), as_cloud(reference, "reference")
    if not isinstance(truth, Truth):
        truth = Truth(clouds[0], as_cloud(truth, "truth").points, clouds[1])
    cube = cube_around(*clouds)
    start, end = into_cube(cube, *clouds)
    anchors = Cloud(cube.from_template(truth.anchors.points), truth.anchors.mask)
    partners = cube.from_reference(truth.partners)
    goal = occupancy(end, model.grid)
    field = estimate_displacement(model, start, goal)

    def move(cloud: Cloud, step: Points) -> Cloud:
        return Cloud(cloud.points + step, cloud.mask)

    if stage == "displacement":
        voxels = displacement_loss(field, anchors, partners)
        partner = _mean_distance(move(anchors, sample(field, anchors.points)), partners)
        loss = recipe.displacement_weight * voxels + recipe.partner_weight * partner
        return loss, {"displacement": voxels, "partner": partner}

    field = jax.lax.stop_gradient(field)
    lookup = LOOKUPS[model.config.lookup]
    surface = Cloud(cube.from_reference(truth.surface.points), truth.surface.mask)
    moved = start.points + sample(field, start.points)
    anchors = move(anchors, sample(field, anchors.points))
    losses = []
    for _ in range(max(model.config.refinements, 1)):
        # Each pass learns to improve on what it is given.
        moved, anchors = jax.lax.stop_gradient((moved, anchors))
        field = estimate_refinement(model, start, moved, goal)
        moved += lookup(field, moved)
        anchors = move(anchors, lookup(field, anchors.points))
        projection, partner = projection_loss(anchors, surface), _mean_distance(anchors, partners)
        losses.append(recipe.projection_weight * projection + recipe.partner_weight * partner)
    return jnp.mean(jnp.stack(losses)), {"projection": projection, "partner": partner}
