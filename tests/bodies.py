"""A body in two poses whose true correspondence is known."""

import numpy as np
from scipy.spatial.transform import Rotation

from jaxmorph import Shape, load_shape
from jaxmorph.geometry.mesh import drop_unused, unit_area_frame
from jaxmorph.models.store import ASSETS

DEMO = ASSETS / "demo"
_body = load_shape(DEMO / "source.ply")
REST = Shape(unit_area_frame(_body.vertices, _body.faces).normalise(_body.vertices), _body.faces)


def _bow(points):
    """Everything above the hips leans forwards, by up to 45 degrees."""
    return Rotation.from_rotvec(np.clip(5 * points[:, 1:2], 0, 0.8) * [1, 0, 0]).apply(points)


BOWED = _bow(REST.vertices)
# TRUTH[i] is the vertex of POSED that is REST's vertex i.
TRUTH = np.random.default_rng(0).permutation(len(BOWED))
POSED = Shape(BOWED[np.argsort(TRUTH)], TRUTH[REST.faces])


def map_error(source_to_target, rows=slice(None)):
    """Mean distance to the true partner, where the body's area is 1."""
    return np.linalg.norm(POSED.vertices[source_to_target] - BOWED[rows], axis=1).mean()


def edge_lengths(vertices, faces):
    return np.linalg.norm(vertices[faces] - vertices[np.roll(faces, 1, axis=1)], axis=2)


def part_of(vertices, kept):
    """The faces of the body whose corners are all kept, and the old number of each vertex."""
    points, faces, rows = drop_unused(vertices, REST.faces[kept[REST.faces].all(axis=1)])
    return Shape(points, faces), rows
