"""The losses of the two training stages, for one pair."""

import flax.struct
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jaxmorph.models.dispvox.cloud import Cloud, as_cloud, cube_around, in_one_frame
from jaxmorph.models.dispvox.config import RegistrationRecipe
from jaxmorph.models.dispvox.model import RegistrationModel, Stage
from jaxmorph.models.dispvox.register import (
    LOOKUPS,
    estimate_displacement,
    estimate_refinement,
    into_cube,
    occupancy,
)
from jaxmorph.ops.distances import displacement_loss, mean_distance, projection_loss
from jaxmorph.ops.voxels import Points, sample

Scalar = Float[Array, ""]


@flax.struct.dataclass
class Truth:
    """Points of the template, where they belong, and the reference without its defects."""

    anchors: Cloud
    partners: Points
    surface: Cloud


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
    reference = as_cloud(reference, "reference")
    clouds = in_one_frame(as_cloud(template, "template"), reference), reference
    if not isinstance(truth, Truth):
        given = as_cloud(truth, "truth")
        shift = jnp.subtract(given.centre, reference.centre)
        truth = Truth(clouds[0], given.points + shift, reference)
    cube = cube_around(*clouds)
    start, end = into_cube(cube, *clouds)
    anchors = Cloud(cube.from_template(truth.anchors.points), truth.anchors.mask)
    partners = cube.from_reference(truth.partners)
    goal = occupancy(end, model.grid)
    field = estimate_displacement(model, start, goal)

    def move(cloud: Cloud, step: Points) -> Cloud:
        return Cloud(cloud.points + step, cloud.mask)

    if stage == "displacement":
        voxels = displacement_loss(field, anchors.points, partners, anchors.mask)
        partner = mean_distance(
            anchors.points + sample(field, anchors.points), partners, anchors.mask
        )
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
        projection = projection_loss(anchors.points, surface.points, anchors.mask, surface.mask)
        partner = mean_distance(anchors.points, partners, anchors.mask)
        losses.append(recipe.projection_weight * projection + recipe.partner_weight * partner)
    return jnp.mean(jnp.stack(losses)), {"projection": projection, "partner": partner}
