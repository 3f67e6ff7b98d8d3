"""The training task of an encoder of whole meshes on registered ones, whose true maps are known."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxmorph.datasets.benchmarks import training_files
from jaxmorph.datasets.sequences import load_registered
from jaxmorph.errors import InputError
from jaxmorph.geometry.buckets import bucket, pad
from jaxmorph.geometry.closest import closest_points
from jaxmorph.geometry.decimate import decimate
from jaxmorph.geometry.geodesics import geodesic_distances
from jaxmorph.geometry.mesh import Frame
from jaxmorph.geometry.working import WorkingCopy, of_mesh
from jaxmorph.models.config import MatchRecipe
from jaxmorph.models.model import MatchModel, traits_of
from jaxmorph.models.neuromorph.augment import turn_about
from jaxmorph.models.neuromorph.losses import interpolator_loss, labelled_loss
from jaxmorph.models.surface import Surface
from jaxmorph.models.terms import Loss
from jaxmorph.preparation.surfaces import surface_of
from jaxmorph.training.families import Member, anchors_on, members_of, template_of, two_sided
from jaxmorph.training.matching import draw_pairs, first_model, redrawn_size
from jaxmorph.training.task import Examples, Phase, Task

_FAR_ANCHORS = 5


class Placed(NamedTuple):
    surface: Surface
    places: Float[Array, "n c"]


def _places(template: WorkingCopy) -> Float[np.ndarray, "n c"]:
    """Positions, and distances along the surface that keep touching limbs apart."""
    anchors = anchors_on(template, _FAR_ANCHORS)
    distances = geodesic_distances(template.vertices, template.links, anchors).T
    return np.c_[two_sided(template), distances / _FAR_ANCHORS]


def _examples(members: list[Member], places: np.ndarray, recipe: MatchRecipe) -> Examples:
    size, redraws = bucket(recipe.model.vertices), recipe.redraws

    def load(index: int) -> Placed:
        member, count = members[index // redraws], redrawn_size(recipe, index)
        fine = member.vertices()
        vertices, faces, origin = decimate(fine, member.faces, count)
        if len(vertices) > size:
            raise InputError(
                f"{member.shape.name}: has too many holes to decimate to {count} vertices"
            )
        samples = closest_points(vertices, origin, fine, member.faces)
        coarse = of_mesh(samples.blend(fine), faces, Frame(np.zeros(3), 1.0), samples)
        found = samples.blend(places[member.labels]).astype(np.float32)
        return Placed(surface_of(coarse, size), pad(found, size))  # type: ignore[arg-type]

    families = np.array([member.family for member in members])
    groups = [np.flatnonzero(families == family) for family in np.unique(families)]
    draw = partial(draw_pairs, groups, redraws)
    return Examples(len(members) * redraws, load, draw, lambda k: members[k // redraws].shape.name)


def build_task(data: Path, recipe: MatchRecipe) -> Task:
    """The shapes must all stand the same way up, and face the same way."""
    if traits_of(recipe.model).eigenpairs:
        raise InputError("labels cannot train an encoder that reads eigenpairs; use edge or points")
    families = load_registered(data, training_files)
    templates = [template_of(family) for family in families]
    places = np.concatenate([_places(template) for template in templates])
    examples = _examples(members_of(families, templates), places, recipe)
    turn = partial(turn_about, axis="xyz".index(recipe.up_axis), degrees=recipe.turn_degrees)

    def turned(x: Placed, y: Placed, key: PRNGKeyArray) -> list[Surface]:
        """Each by its own turn, since a pair never agrees exactly."""
        return [
            s.surface.turned(turn(k)) for s, k in zip((x, y), jax.random.split(key), strict=True)
        ]

    def matching(model: MatchModel, x: Placed, y: Placed, key: PRNGKeyArray) -> Loss:
        ours, theirs = turned(x, y, key)
        return labelled_loss(model, ours, theirs, x.places, y.places)

    def moving(model: MatchModel, x: Placed, y: Placed, key: PRNGKeyArray) -> Loss:
        turn_key, time_key = jax.random.split(key)
        ours, theirs = turned(x, y, turn_key)
        return interpolator_loss(model, ours, theirs, time_key)

    on_cpu, share = jax.default_backend() == "cpu", recipe.interpolator_share
    settings = 2 if on_cpu else 32, 3e-3, recipe.optimiser
    phases = (
        Phase("encoder", 1 - share, examples, matching, *settings, "encoder", on_cpu),
        Phase("interpolator", share, examples, moving, *settings, "interpolator", on_cpu),
    )
    return Task(partial(first_model, recipe), phases, 4000 if on_cpu else 20_000)
