"""Registered meshes, with every vertex labelled by its place on its family's template."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from jaxmorph.datasets.sequences import Registered
from jaxmorph.geometry.decimate import decimate
from jaxmorph.geometry.geodesics import nearest_seeds
from jaxmorph.geometry.mesh import Faces, Vertices, unit_area_frame
from jaxmorph.geometry.repair import orient_outward
from jaxmorph.geometry.working import WorkingCopy
from jaxmorph.io.shape import Shape
from jaxmorph.ops.sampling import farthest_points
from jaxmorph.preparation.copies import require_mesh, work_on
from jaxmorph.progress import track

# Larger meshes are decimated: the networks see far fewer of their points.
_MOST_VERTICES = 6144


class Member(NamedTuple):
    """A shape, the vertices kept of it, their faces, and the template's vertex for each."""

    shape: Shape
    family: int
    kept: Int[np.ndarray, " n"]
    faces: Faces
    labels: Int[np.ndarray, " n"]

    def vertices(self) -> Vertices:
        """Centred, and of unit area."""
        vertices = self.shape.vertices[self.kept]
        return unit_area_frame(vertices, self.faces).normalise(vertices)


def template_of(family: Registered) -> WorkingCopy:
    return work_on(require_mesh(family.shapes[0], "training with labels"))


def two_sided(template: WorkingCopy) -> Vertices:
    """Normals keep the two sides of a thin part apart."""
    return template.vertices + 0.02 * template.normals


def anchors_on(template: WorkingCopy, count: int) -> Int[np.ndarray, " count"]:
    points = jnp.asarray(two_sided(template), jnp.float32)
    everywhere, start = jnp.ones(len(points), bool), jnp.zeros(1, int)
    return np.asarray(farthest_points(points, everywhere, start, count))[0]


def _rows(family: Registered, index: int) -> Int[np.ndarray, " k"]:
    return family.rows[index] if family.rows else np.arange(len(family.shapes[0].vertices))


def _labelled(shape: Shape, family: int, rows: np.ndarray, places: np.ndarray) -> Member:
    """A vertex without a label takes that of the nearest along the surface, or has no faces."""
    require_mesh(shape, "training with labels")
    nearest = nearest_seeds(shape.vertices, shape.faces, rows)
    faces = shape.faces[(nearest[shape.faces] >= 0).all(axis=1)]
    vertices, faces, kept = decimate(shape.vertices, faces, _MOST_VERTICES)
    return Member(shape, family, kept, orient_outward(vertices, faces), places[nearest[kept]])


def members_of(families: list[Registered], templates: list[WorkingCopy]) -> list[Member]:
    """Labels count through the vertices of all templates. Frames of one surface share theirs."""
    members: list[Member] = []
    first_label = 0
    for number, (family, template) in enumerate(zip(families, templates, strict=True)):
        places = first_label + template.ties.nearest[_rows(family, 0)]
        for index, shape in enumerate(track(family.shapes, "Labelling the shapes")):
            if not index or (family.rows and family.rows[index] is not family.rows[index - 1]):
                member = _labelled(shape, number, _rows(family, index), places)
            members.append(member._replace(shape=shape))
        first_label += len(template.vertices)
    return members
