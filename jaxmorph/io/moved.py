"""Bring a shape's normals and rig up to date with its positions."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial import KDTree

from jaxmorph.geometry.mesh import Vertices, area_vectors, lengths, unit_rows, vertex_areas
from jaxmorph.geometry.rigid import best_turns
from jaxmorph.io.defects import first_copies
from jaxmorph.io.extras import Extras, Polygons
from jaxmorph.io.refit import Samples, refitted
from jaxmorph.io.shape import Shape, filled

# A cloud's turns are fitted at so many points, each to so many of the others.
_NODES, _NEIGHBOURS = 20_000, 12


def distinct_rows(*columns: np.ndarray) -> tuple[Int[np.ndarray, " k"], Int[np.ndarray, " rows"]]:
    """The first of each set of equal rows, in order, and each row's set."""
    first = first_copies(np.nan_to_num(np.column_stack(columns).astype(float)))
    is_first = first == np.arange(len(first))
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[first]


def _cloud_normals(extras: Extras, normals: Vertices, vertices: Vertices) -> Vertices:
    """Turned as the points around have."""
    rest, moved = filled(extras.rest), filled(vertices)
    nodes = np.arange(0, len(rest), len(rest) // _NODES + 1)
    tree = KDTree(rest[nodes])
    near = nodes[tree.query(tree.data, range(1, min(_NEIGHBOURS, tree.n) + 1))[1]]
    turns = best_turns(rest[near], moved[near] - moved[nodes, None])
    return np.einsum("nij,nj->ni", turns[tree.query(rest, eps=0.5, workers=-1)[1]], normals)


def normals_at(extras: Extras, vertices: Vertices) -> Float[np.ndarray, "rows 3"] | None:
    """New normals. Corners that shared one still do, so hard edges stay and seams do not show."""
    normals, polygons = extras.normals, extras.polygons
    if normals is None or np.array_equal(vertices, extras.rest, equal_nan=True):
        return normals
    if not len(polygons.sizes):
        return _cloud_normals(extras, normals, vertices)
    shared = distinct_rows(extras.rest[polygons.corners], normals.round(4))[1]
    owners, areas = shared[polygons.triangles].ravel(), area_vectors(vertices, polygons.faces)
    sums = np.stack([np.bincount(owners, np.repeat(axis, 3)) for axis in areas.T], axis=1)[shared]
    return np.where(lengths(sums)[:, None] > 0, unit_rows(sums), normals)


def current_extras(shape: Shape) -> Extras:
    """The shape's extras, or empty ones, for where its vertices lie now."""
    extras = shape.extras or Extras(shape.vertices, Polygons.of(shape.faces))
    if np.array_equal(shape.vertices, extras.rest, equal_nan=True):
        return extras
    rig = extras.rig
    if rig is not None:
        mass = vertex_areas(extras.rest, shape.faces)
        rig = refitted(
            rig, Samples(extras.rest, shape.vertices, mass + (not mass.any()), rig.weights)
        )
    return replace(extras, rest=shape.vertices, normals=normals_at(extras, shape.vertices), rig=rig)
