"""The DispVoxNets task: the displacement network first, then the refinement network."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
import numpy as np
from jaxtyping import Float, Int, PRNGKeyArray

from jaxmorph.datasets.benchmarks import training_files
from jaxmorph.datasets.sequences import Registered, load_registered
from jaxmorph.errors import InputError
from jaxmorph.geometry.mesh import face_areas
from jaxmorph.io.read import shape_files
from jaxmorph.io.shape import Shape
from jaxmorph.models.dispvox.augment import Example, training_pair
from jaxmorph.models.dispvox.config import RegistrationRecipe
from jaxmorph.models.dispvox.losses import Scalar, registration_loss
from jaxmorph.models.dispvox.model import RegistrationModel, Stage, init_model
from jaxmorph.models.store import load_model, resolve_model
from jaxmorph.preparation.copies import require_extent
from jaxmorph.training.task import Examples, Metrics, Phase, Task

SAME_SHAPE_SHARE = 0.04


def _surface_samples(
    shape: Shape, count: int, rng: np.random.Generator, areas_of: Shape | None = None
) -> Float[np.ndarray, "count 3"] | None:
    """Uniform by area; None for a shape without any."""
    areas = face_areas((areas_of or shape).vertices, shape.faces) if shape.is_mesh else np.zeros(1)
    if not areas.any():
        return None
    corners = shape.vertices[shape.faces[rng.choice(len(areas), count, p=areas / areas.sum())]]
    return np.einsum("nk,nkd->nd", rng.dirichlet(np.ones(3), count), corners)


def example(group: Registered, index: int, count: int) -> Example:
    """One shape as fixed-size arrays, in a frame that its whole group shares."""
    shape, first = group.shapes[index], group.shapes[0]
    rng = np.random.default_rng(index + 1)
    distinct = min(len(shape.vertices), count)
    vertices = shape.vertices[np.resize(rng.permutation(len(shape.vertices)), count)]
    samples = _surface_samples(shape, count, rng)

    # One seed for the whole group picks the same material points on every shape.
    rng = np.random.default_rng(0)
    tracks = group.tracks(index)
    anchors = tracks[np.resize(rng.permutation(len(tracks)), count // 2)]
    if group.rows is None:
        # Vertices crowd where a mesh has detail, so most anchors are spread by area.
        spread = _surface_samples(shape, 3 * len(anchors) // 4, rng, areas_of=first)
        if spread is not None:
            anchors[: len(spread)] = spread

    centre, size = first.vertices.mean(axis=0), np.ptp(first.vertices, axis=0).max()
    arrays = vertices, vertices if samples is None else samples, anchors
    counts = np.array([distinct, distinct if samples is None else count], np.float32)
    vertices, samples, anchors = (((array - centre) / size).astype(np.float32) for array in arrays)
    return Example(vertices, samples, anchors, counts)  # type: ignore[arg-type]


def _examples(groups: list[Registered], recipe: RegistrationRecipe) -> Examples:
    members = [g.split()[0] if recipe.hold_out else range(len(g.shapes)) for g in groups]
    items = [(group, int(i)) for group, kept in zip(groups, members, strict=True) for i in kept]
    sizes = np.array([len(kept) for kept in members])
    starts, lengths = np.repeat(np.cumsum(sizes) - sizes, sizes), np.repeat(sizes, sizes)

    def draw(rng: np.random.Generator, count: int) -> Int[np.ndarray, "count 2"]:
        sources = rng.integers(len(items), size=count)
        targets = starts[sources] + rng.integers(lengths[sources])
        same = rng.random(count) < SAME_SHAPE_SHARE
        return np.stack([sources, np.where(same, sources, targets)], axis=1)

    names = [group.shapes[i].name for group, i in items]
    return Examples(
        len(items), lambda i: example(*items[i], recipe.points), draw, names.__getitem__
    )


def augmented_loss(
    model: RegistrationModel,
    source: Example,
    target: Example,
    key: PRNGKeyArray,
    *,
    stage: Stage,
    recipe: RegistrationRecipe,
) -> tuple[Scalar, Metrics]:
    pair = training_pair(key, source, target, recipe.augmentation)
    return registration_loss(model, *pair, stage=stage, recipe=recipe)


def _initialiser(recipe: RegistrationRecipe) -> Callable[[PRNGKeyArray], RegistrationModel]:
    if recipe.start_from is None:
        return partial(init_model, config=recipe.model)
    start = resolve_model(load_model(recipe.start_from), RegistrationModel)
    config = replace(recipe.model, grid=recipe.model.grid or start.grid)
    for name in ("displacement_widths", "refinement_widths"):
        if getattr(config, name) != getattr(start.config, name):
            widths = list(getattr(start.config, name))
            raise InputError(f"{recipe.start_from}: to start from it, set {name} to {widths}")
    return lambda key: RegistrationModel(start.params, config)


def build_task(data: Path, recipe: RegistrationRecipe) -> Task:
    """Train on an `.npz` sequence or on a folder of registered shapes."""
    # A benchmark's test shapes are never trained on, and `split` leaves them out by itself.
    groups = load_registered(data, shape_files if recipe.hold_out else training_files)
    for group in groups:
        for shape in group.shapes:
            require_extent(shape)
    examples = _examples(groups, recipe)
    on_cpu = jax.default_backend() == "cpu"
    shares: dict[Stage, float] = {"displacement": 1.0}
    if recipe.model.refinements:
        shares = {"displacement": recipe.first_share, "refinement": 1 - recipe.first_share}
    phases = tuple(
        Phase(
            stage=stage,
            share=share,
            examples=examples,
            loss=partial(augmented_loss, stage=stage, recipe=recipe),
            batch=4 if on_cpu else 32,
            learning_rate=recipe.learning_rate,
            optimiser=recipe.optimiser,
            trains=stage,
        )
        for stage, share in shares.items()
    )
    return Task(_initialiser(recipe), phases, 3000 if on_cpu else 10000)
