"""DispVoxNets as a pure function: two clouds in, a warp of space out."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jaxmorph.errors import InputError
from jaxmorph.models.dispvox.cloud import Cloud, Cube, as_cloud, cube_around, in_one_frame
from jaxmorph.models.dispvox.model import RegistrationModel
from jaxmorph.ops.voxels import Grid, Points, sample, sample_nearest, scatter, scatter_mean

# A larger cloud fills the grid as a random choice of this many of its points would.
FULL_CLOUD = 4096
LOOKUPS: dict[str, Callable[[Grid, Points], Points]] = {
    "trilinear": sample,
    "nearest": sample_nearest,
}


@flax.struct.dataclass
class VoxelWarp:
    """Call it on any points in the template's frame to move them into the reference's.

    The fields are in units of the cube's side, and act one after another. A prepared `Cloud`
    comes back about the reference's `centre`; `centres` holds the template's and that.
    """

    cube: Cube
    displacement: Float[Array, "q q q 3"]
    refinements: Float[Array, "passes q q q 3"]
    lookup: Literal["trilinear", "nearest"] = flax.struct.field(pytree_node=False)
    centres: Float[ArrayLike, "2 3"] = flax.struct.field(
        default_factory=lambda: np.zeros((2, 3), np.float32)
    )

    def __call__(self, points: Cloud | ArrayLike) -> Points:
        cloud, (ours, theirs) = as_cloud(points, "points"), jnp.asarray(self.centres)
        moved = self.cube.from_template(cloud.points + (cloud.centre - ours))
        moved += sample(self.displacement, moved)
        for field in self.refinements:
            moved += LOOKUPS[self.lookup](field, moved)
        moved = moved * self.cube.side + self.cube.reference_corner
        return moved if isinstance(points, Cloud) else moved + theirs


def _saturate(counts: Grid, cloud: Cloud) -> Grid:
    return -jnp.expm1(-counts * FULL_CLOUD / jnp.maximum(jnp.sum(cloud.mask), FULL_CLOUD))


def occupancy(cloud: Cloud, size: int) -> Float[Array, "q q q 1"]:
    """From 0 for an empty voxel towards 1; trilinear, so it keeps places within a voxel."""
    ones = jnp.ones((len(cloud.points), 1))
    return _saturate(scatter(ones, cloud.points, size, cloud.mask), cloud)


def into_cube(cube: Cube, template: Cloud, reference: Cloud) -> tuple[Cloud, Cloud]:
    """Both clouds in the unit cube, without the strays that lie outside it."""

    def crop(points: Points, cloud: Cloud) -> Cloud:
        return Cloud(points, cloud.mask & jnp.all((points >= 0) & (points <= 1), axis=-1))

    return (
        crop(cube.from_template(template.points), template),
        crop(cube.from_reference(reference.points), reference),
    )


def estimate_displacement(model: RegistrationModel, template: Cloud, goal: Grid) -> Grid:
    """The first stage's field; `goal` is the reference's occupancy."""
    grids = jnp.concatenate([occupancy(template, model.grid), goal], axis=-1)
    return model.field("displacement", 4 * grids)


def estimate_refinement(
    model: RegistrationModel, template: Cloud, moved: Points, goal: Grid
) -> Grid:
    """The second stage's field, for a template whose points have got as far as `moved`."""
    # The motion so far shows the network which neighbouring points belong together.
    motion, counts = scatter_mean(moved - template.points, moved, model.grid, template.mask)
    filled = _saturate(counts, template)
    grids = jnp.concatenate([filled, goal, 4 * filled * motion], axis=-1)
    return model.field("refinement", 4 * grids)


def first_stage(model: RegistrationModel, template: Cloud, reference: Cloud) -> VoxelWarp:
    cube = cube_around(template, reference)
    start, end = into_cube(cube, template, reference)
    field = estimate_displacement(model, start, occupancy(end, model.grid))
    return VoxelWarp(cube, field, jnp.zeros((0, *field.shape)), model.config.lookup)


def second_stage(
    model: RegistrationModel, warp: VoxelWarp, template: Cloud, reference: Cloud
) -> VoxelWarp:
    """The first stage's warp, with its refinements."""
    start, end = into_cube(warp.cube, template, reference)
    goal = occupancy(end, model.grid)

    def refine(moved: Points, _: None) -> tuple[Points, Grid]:
        field = estimate_refinement(model, start, moved, goal)
        return moved + LOOKUPS[warp.lookup](field, moved), field

    moved = start.points + sample(warp.displacement, start.points)
    _, refinements = jax.lax.scan(refine, moved, length=model.config.refinements)
    return VoxelWarp(warp.cube, warp.displacement, refinements, warp.lookup)


def register(
    model: RegistrationModel, template: Cloud | ArrayLike, reference: Cloud | ArrayLike
) -> VoxelWarp:
    """The warp that moves `template` onto `reference`, from the networks alone.

    The clouds may differ in size and order. They must share their units and face roughly the
    same way; `register_shapes` lifts both conditions and polishes the result.
    """
    if not isinstance(model, RegistrationModel):
        raise InputError(f"register needs a DispVoxNets model, not a {type(model).__name__}")
    end = as_cloud(reference, "reference")
    start = in_one_frame(as_cloud(template, "template"), end)
    warp = first_stage(model, start, end)
    warp = second_stage(model, warp, start, end) if model.config.refinements else warp
    return replace(warp, centres=jnp.stack([start.centre, end.centre]))
