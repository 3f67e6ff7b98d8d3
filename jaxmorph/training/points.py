"""The training task of the point encoder: registered meshes in, damaged afresh at every step."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import igl
import jax
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxmorph.datasets.benchmarks import training_files
from jaxmorph.datasets.sequences import load_registered
from jaxmorph.geometry.buckets import pad
from jaxmorph.geometry.geodesics import geodesic_distances
from jaxmorph.geometry.laplacian import eigenpairs
from jaxmorph.geometry.mesh import vertex_normals
from jaxmorph.geometry.working import WorkingCopy
from jaxmorph.models.config import MatchRecipe
from jaxmorph.models.model import MatchModel, init_model
from jaxmorph.models.points.damage import LabelledMesh
from jaxmorph.models.points.losses import placement_loss
from jaxmorph.models.points.network import ANCHORS, BASIS
from jaxmorph.models.store import bundled_model, with_bundled_interpolator
from jaxmorph.training.families import Member, anchors_on, members_of, template_of
from jaxmorph.training.task import Examples, Metrics, Phase, Task

# A scanner sees no surface that has another within this much of √area in front of it.
_NARROWEST_GAP = 0.006
# Peak rates. Trained weights need only small steps, and forget less with them.
_FRESH_RATE, _TUNING_RATE = 4e-3, 2e-3
# Shares of the steps, and of the points. Coarse steps are cheaper, and teach a new network as much.
_COARSE_TO_FINE = ((0.4, 0.5), (0.25, 0.75), (0.35, 1.0))
_BLOCK_SETTINGS = ("width", "point_blocks")


def _anchored(template: WorkingCopy) -> tuple[np.ndarray, np.ndarray]:
    """Each vertex's distances to the anchors, and the eigenfunctions at those."""
    anchors, mesh = anchors_on(template, ANCHORS), (template.vertices, template.faces)
    return geodesic_distances(*mesh, anchors).T, eigenpairs(*mesh, BASIS)["vectors"][anchors]


def _examples(members: list[Member], label_count: int) -> Examples:
    size = max(len(member.kept) for member in members)
    face_count = max(len(member.faces) for member in members)

    def load(index: int) -> LabelledMesh:
        member = members[index]
        vertices, faces = member.vertices(), member.faces
        probes = vertices + _NARROWEST_GAP * vertex_normals(vertices, faces)
        hidden = igl.fast_winding_number(vertices, faces, probes) > 0.6
        fields: Any = (
            pad(vertices.astype(np.float16), size),
            pad(faces.astype(np.min_scalar_type(size)), face_count),
            pad(member.labels.astype(np.min_scalar_type(label_count)), size),
            pad(hidden, size),
            np.int32(member.family),
        )
        return LabelledMesh(*fields)

    def draw(rng: np.random.Generator, count: int) -> Int[np.ndarray, "count 2"]:
        return rng.integers(len(members), size=(count, 2))

    return Examples(len(members), load, draw, lambda index: members[index].shape.name)


def _pair_loss(
    model: MatchModel,
    x: LabelledMesh,
    y: LabelledMesh,
    key: PRNGKeyArray,
    to_anchors: Array,
    points: int,
) -> tuple[Float[Array, ""], Metrics]:
    """The two shapes of a pair are independent examples."""
    one = jax.jit(partial(placement_loss, points=points))
    both = [
        one(model, *side, to_anchors) for side in zip((x, y), jax.random.split(key), strict=True)
    ]
    terms = jax.tree.map(lambda a, b: (a + b) / 2, *both)
    return terms["place"] + terms["family"], terms


def _first_model(recipe: MatchRecipe, bases: np.ndarray, key: PRNGKeyArray) -> MatchModel:
    """The bundled blocks where they fit, under new heads for these families."""
    model = init_model(key, replace(recipe.model, families=len(bases)))
    encoder = model.params["encoder"] | {"basis": bases}
    if recipe.start == "bundled":
        bundled = jax.device_get(bundled_model("points"))
        if all(getattr(bundled.config, k) == getattr(model.config, k) for k in _BLOCK_SETTINGS):
            known = bundled.params["encoder"]
            encoder |= {name: known[name] for name in known.keys() - {"places", "family", "basis"}}
    return with_bundled_interpolator(replace(model, params=model.params | {"encoder": encoder}))


def build_task(data: Path, recipe: MatchRecipe) -> Task:
    """Supervised training on registered meshes. Each group of them is a family."""
    families = load_registered(data, training_files)
    templates = [template_of(family) for family in families]
    distances, bases = zip(*map(_anchored, templates), strict=True)
    to_anchors: Any = np.concatenate(distances, dtype=np.float16)
    on_cpu, fresh = jax.default_backend() == "cpu", recipe.start == "random"
    examples = _examples(members_of(families, templates), len(to_anchors))
    phases = tuple(
        Phase(
            "encoder",
            share,
            examples,
            partial(_pair_loss, to_anchors=to_anchors, points=round(size * recipe.model.points)),
            batch=4 if on_cpu else 16,
            learning_rate=_FRESH_RATE if fresh else _TUNING_RATE,
            optimiser="muon",
            trains="encoder",
            in_turn=on_cpu,
        )
        for share, size in (_COARSE_TO_FINE if fresh else _COARSE_TO_FINE[-1:])
    )
    return Task(partial(_first_model, recipe, np.stack(bases)), phases, 800 if on_cpu else 4000)
