"""The training task of the matching model."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import jax
import numpy as np
from jaxtyping import Int, PRNGKeyArray

from jaxmorph.datasets.benchmarks import training_files
from jaxmorph.errors import InputError
from jaxmorph.geometry.buckets import bucket
from jaxmorph.io.read import ShapeWarning, load_shape
from jaxmorph.matching.heading import agreeing_turns
from jaxmorph.models.config import MatchRecipe
from jaxmorph.models.model import MatchModel, init_model, traits_of
from jaxmorph.models.neuromorph.augment import any_turn, turn_about, with_turns
from jaxmorph.models.neuromorph.losses import distortion_loss, interpolator_loss, neuromorph_loss
from jaxmorph.models.spectral.losses import spectral_loss
from jaxmorph.models.store import bundled_model, with_bundled_interpolator
from jaxmorph.models.surface import Surface
from jaxmorph.preparation.copies import require_mesh
from jaxmorph.preparation.prepared import PreparedShape
from jaxmorph.preparation.surfaces import coarse_surface
from jaxmorph.progress import track
from jaxmorph.training.task import Examples, PairLoss, Phase, Task


def draw_pairs(
    groups: Sequence[np.ndarray], redraws: int, rng: np.random.Generator, count: int
) -> Int[np.ndarray, "count 2"]:
    """Two different shapes of one group, each in one of its redraws."""
    members, sizes = np.concatenate(groups), np.array([len(group) for group in groups])
    group = rng.choice(len(groups), count, p=sizes / sizes.sum())
    first = rng.integers(sizes[group])
    second = (first + rng.integers(1, sizes[group])) % sizes[group]
    shapes = members[(np.cumsum(sizes) - sizes)[group, None] + np.stack([first, second], axis=1)]
    return shapes * redraws + rng.integers(redraws, size=(count, 2))


def redrawn_size(recipe: MatchRecipe, index: int) -> int:
    """A shape's redraws take a size from each equal slice of the range, counted from the top."""
    most, redraw = recipe.model.vertices, index % recipe.redraws
    place = (redraw + np.random.default_rng(index).random() * (redraw > 0)) / recipe.redraws
    return round(most - place * (most - (recipe.fewest_vertices or most * 3 // 4)))


def _groups(data: Path, files: list[Path], by_folder: bool) -> list[np.ndarray]:
    labels = np.array([str(file.parent if by_folder else data) for file in files])
    groups = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    for group in groups:
        if len(group) < 2:
            raise InputError(f"{labels[group[0]]}: holds one mesh, but training needs pairs")
    return groups


def _examples(data: Path, recipe: MatchRecipe) -> Callable[[float], Examples]:
    """The examples at any share of the recipe's vertices."""
    # Working copies mend these defects, and a line for each file would bury the progress.
    warnings.filterwarnings("ignore", category=ShapeWarning, module=__name__)
    files, redraws = training_files(data), recipe.redraws
    for file in track(files, "Checking the shapes"):
        require_mesh(load_shape(file), "training")
    groups = _groups(data, files, recipe.pair_within_folders)

    def prepared(shape: int) -> PreparedShape:
        return PreparedShape(load_shape(files[shape]))

    turns = None if traits_of(recipe.model).invariant else agreeing_turns(prepared, len(files))

    def load(share: float, index: int) -> Surface:
        config = replace(recipe.model, vertices=max(32, round(share * recipe.model.vertices)))
        shape, vertices = index // redraws, max(32, round(share * redrawn_size(recipe, index)))
        x = coarse_surface(prepared(shape).work, config, vertices)
        if len(x.vertices) > bucket(config.vertices):
            raise InputError(
                f"{files[shape]}: has too many holes to decimate to {vertices} vertices"
            )
        if turns is None:
            return x
        turn = turns[shape].T.astype(np.float32)
        return replace(x, vertices=x.vertices @ turn, normals=x.normals @ turn)

    draw = partial(draw_pairs, groups, redraws)

    def describe(index: int) -> str:
        return str(files[index // redraws])

    return cache(lambda share: Examples(len(files) * redraws, partial(load, share), draw, describe))


def _spectral_phases(recipe: MatchRecipe, examples: Examples, on_cpu: bool) -> tuple[Phase, ...]:
    share, batch, optimiser = recipe.interpolator_share, 1 if on_cpu else 8, recipe.optimiser
    matching = partial(spectral_loss, map_size=recipe.map_size, smoothness=recipe.smoothness)
    # The spectral encoder takes shapes as they lie, so the interpolator must too.
    moving = with_turns(interpolator_loss, any_turn)
    phases = (
        Phase("encoder", 1 - share, examples, matching, batch, 1e-3, optimiser, "encoder"),
        Phase("interpolator", share, examples, moving, batch, 1e-3, optimiser, "interpolator"),
    )
    return tuple(phase for phase in phases if phase.share)


def _paper_phases(
    recipe: MatchRecipe, examples: Callable[[float], Examples], on_cpu: bool
) -> tuple[Phase, ...]:
    turn = partial(turn_about, axis="xyz".index(recipe.up_axis), degrees=recipe.turn_degrees)
    rest = (1 - recipe.geodesic_share) / sum(recipe.time_shares)
    sizes = recipe.vertex_shares or (1.0,) * len(recipe.time_steps)
    schedule: list[tuple[float, float, PairLoss]] = [
        (recipe.geodesic_share, sizes[0], distortion_loss)
    ]
    for index, steps in enumerate(recipe.time_steps):
        loss = partial(neuromorph_loss, time_steps=steps, geodesic=index == 0)
        schedule.append((rest * recipe.time_shares[index], sizes[index], loss))
    settings = 2 if on_cpu else 32, 1e-3, recipe.optimiser
    return tuple(
        Phase("both", share, examples(size), with_turns(loss, turn), *settings, in_turn=on_cpu)
        for share, size, loss in schedule
        if share
    )


def first_model(recipe: MatchRecipe, key: PRNGKeyArray) -> MatchModel:
    """Starting from the bundled weights is quicker, and avoids learning a species back to front."""
    if recipe.start == "bundled":
        bundled, wanted = bundled_model("neuromorph"), recipe.model
        free = {name: getattr(wanted, name) for name in ("sharpness", "vertices", "precision")}
        if replace(bundled.config, **free) == wanted:
            return MatchModel(jax.device_get(bundled.params), wanted)
    model = init_model(key, recipe.model)
    return model if recipe.interpolator_share else with_bundled_interpolator(model)


def build_task(data: Path, recipe: MatchRecipe) -> Task:
    """Unsupervised training on the meshes in `data`, with batches that suit the hardware."""
    on_cpu, examples = jax.default_backend() == "cpu", _examples(data, recipe)
    init = partial(first_model, recipe)
    traits = traits_of(recipe.model)
    if traits.eigenpairs and traits.invariant:
        return Task(init, _spectral_phases(recipe, examples(1), on_cpu), 2000 if on_cpu else 4000)
    return Task(init, _paper_phases(recipe, examples, on_cpu), 4000 if on_cpu else 40_000)
