"""The training task of the point encoder: registered meshes in, damaged afresh at every step."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import igl
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxmorph.datasets.benchmarks import training_files
from jaxmorph.datasets.sequences import Registered, load_registered
from jaxmorph.geometry.buckets import pad
from jaxmorph.geometry.decimate import decimate
from jaxmorph.geometry.geodesics import geodesic_distances, nearest_seeds
from jaxmorph.geometry.laplacian import eigenpairs
from jaxmorph.geometry.mesh import Faces, unit_area_frame, vertex_normals
from jaxmorph.geometry.repair import orient_outward
from jaxmorph.io.shape import Shape
from jaxmorph.models.config import MatchRecipe
from jaxmorph.models.model import MatchModel, init_model
from jaxmorph.models.points.damage import LabelledMesh
from jaxmorph.models.points.losses import placement_loss
from jaxmorph.models.points.network import ANCHORS, BASIS
from jaxmorph.models.store import bundled_model, with_bundled_interpolator
from jaxmorph.ops.sampling import farthest_points
from jaxmorph.preparation.copies import require_mesh, work_on
from jaxmorph.progress import track
from jaxmorph.training.task import Examples, Metrics, Phase, Task

# Larger meshes are decimated: the network sees only a few hundred of their points.
_MOST_VERTICES = 6144
# A scanner sees no surface that has another within this much of √area in front of it.
_NARROWEST_GAP = 0.006
# Peak rates. Trained weights need only small steps, and forget less with them.
_FRESH_RATE, _TUNING_RATE = 4e-3, 2e-3
# Shares of the steps, and of the points. Coarse steps are cheaper, and teach a new network as much.
_COARSE_TO_FINE = ((0.4, 0.5), (0.25, 0.75), (0.35, 1.0))
_BLOCK_SETTINGS = ("width", "point_blocks")


class Template(NamedTuple):
    """A family's first shape. `places[k]` is the vertex at which the family's point k lies."""

    places: Int[np.ndarray, " k"]
    to_anchors: Float[np.ndarray, "n anchors"]
    basis: Float[np.ndarray, "anchors basis"]


class Topology(NamedTuple):
    """What the frames of one surface share: the vertices kept, their faces and their labels."""

    kept: Int[np.ndarray, " n"]
    faces: Faces
    labels: Int[np.ndarray, " n"]


def _rows(family: Registered, index: int) -> Int[np.ndarray, " k"]:
    return family.rows[index] if family.rows else np.arange(len(family.shapes[0].vertices))


def _template(family: Registered) -> Template:
    work = work_on(require_mesh(family.shapes[0], "training the point encoder"))
    # Normals keep the two sides of a thin part apart.
    points = jnp.asarray(work.vertices + 0.02 * work.normals, jnp.float32)
    everywhere, start = jnp.ones(len(points), bool), jnp.zeros(1, int)
    anchors = np.asarray(farthest_points(points, everywhere, start, ANCHORS))[0]
    return Template(
        work.ties.nearest[_rows(family, 0)],
        geodesic_distances(work.vertices, work.faces, anchors).T,
        eigenpairs(work.vertices, work.faces, BASIS)["vectors"][anchors],
    )


def _topology(shape: Shape, rows: np.ndarray, places: np.ndarray) -> Topology:
    """A vertex without a label takes that of the nearest along the surface, or has no faces."""
    require_mesh(shape, "training the point encoder")
    nearest = nearest_seeds(shape.vertices, shape.faces, rows)
    faces = shape.faces[(nearest[shape.faces] >= 0).all(axis=1)]
    vertices, faces, kept = decimate(shape.vertices, faces, _MOST_VERTICES)
    return Topology(kept, orient_outward(vertices, faces), places[nearest[kept]])


def _examples(families: list[Registered], templates: list[Template]) -> Examples:
    items: list[tuple[Shape, Topology, int]] = []
    first_label = 0
    for number, (family, template) in enumerate(zip(families, templates, strict=True)):
        for index, shape in enumerate(track(family.shapes, "Labelling the shapes")):
            if not index or (family.rows and family.rows[index] is not family.rows[index - 1]):
                topology = _topology(shape, _rows(family, index), first_label + template.places)
            items.append((shape, topology, number))
        first_label += len(template.to_anchors)
    size = max(len(topology.kept) for _, topology, _ in items)
    face_count = max(len(topology.faces) for _, topology, _ in items)

    def load(index: int) -> LabelledMesh:
        shape, (kept, faces, labels), family = items[index]
        vertices = shape.vertices[kept]
        vertices = unit_area_frame(vertices, faces).normalise(vertices)
        probes = vertices + _NARROWEST_GAP * vertex_normals(vertices, faces)
        hidden = igl.fast_winding_number(vertices, faces, probes) > 0.6
        fields: Any = (
            pad(vertices.astype(np.float16), size),
            pad(faces.astype(np.min_scalar_type(size)), face_count),
            pad(labels.astype(np.min_scalar_type(first_label)), size),
            pad(hidden, size),
            np.int32(family),
        )
        return LabelledMesh(*fields)

    def draw(rng: np.random.Generator, count: int) -> Int[np.ndarray, "count 2"]:
        return rng.integers(len(items), size=(count, 2))

    return Examples(len(items), load, draw, lambda index: items[index][0].name)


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


def _first_model(recipe: MatchRecipe, templates: list[Template], key: PRNGKeyArray) -> MatchModel:
    """The bundled blocks where they fit, under new heads for these families."""
    model = init_model(key, replace(recipe.model, families=len(templates)))
    encoder = model.params["encoder"] | {"basis": np.stack([t.basis for t in templates])}
    if recipe.start == "bundled":
        bundled = jax.device_get(bundled_model("points"))
        if all(getattr(bundled.config, k) == getattr(model.config, k) for k in _BLOCK_SETTINGS):
            known = bundled.params["encoder"]
            encoder |= {name: known[name] for name in known.keys() - {"places", "family", "basis"}}
    return with_bundled_interpolator(replace(model, params=model.params | {"encoder": encoder}))


def build_task(data: Path, recipe: MatchRecipe) -> Task:
    """Supervised training on registered meshes. Each group of them is a family."""
    families = load_registered(data, training_files)
    templates = [_template(family) for family in families]
    to_anchors: Any = np.concatenate([t.to_anchors for t in templates], dtype=np.float16)
    on_cpu, fresh = jax.default_backend() == "cpu", recipe.start == "random"
    examples = _examples(families, templates)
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
    return Task(partial(_first_model, recipe, templates), phases, 800 if on_cpu else 4000)
