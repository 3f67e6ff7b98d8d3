"""A collection's central shape, and its mean build."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from jaxtyping import Float
from scipy.spatial.distance import pdist

from jaxmorph.deform.bending import Bender
from jaxmorph.deform.lifting import Follower
from jaxmorph.geometry.cleaning import scrambled
from jaxmorph.geometry.clouds import surface_samples
from jaxmorph.geometry.mesh import Vertices, lengths, vertex_areas, vertex_normals
from jaxmorph.io.shape import Shape, present
from jaxmorph.preparation.copies import has_area
from jaxmorph.preparation.prepared import PreparedShape

_SAMPLES, _QUANTILES = 400, np.linspace(0.02, 0.98, 25)
# So many of the most central shapes are examined, and a share of rim counts this much against one.
SHORTLIST, _RIM_COST = 6, 5.0
_HOLD = 1e-6


def signature(shape: Shape) -> Float[np.ndarray, " c"]:
    """The spread of distances between points, which no turn or scale changes; then 1 for a mesh."""
    if is_mesh := has_area(shape):
        points = surface_samples(shape.vertices, shape.faces, _SAMPLES)
    else:
        points = shape.vertices[present(shape.vertices)]
        points = points[scrambled(points)[:_SAMPLES]]
    spans = np.quantile(np.r_[pdist(points), 0], _QUANTILES)
    return np.r_[spans / (spans.mean() or 1), is_mesh]


def eccentricities(signatures: Float[np.ndarray, "shapes c"]) -> Float[np.ndarray, " shapes"]:
    """A cloud has no faces to give, so it is a template only where there is no mesh."""
    spans, is_mesh = signatures[:, :-1], signatures[:, -1]
    return np.abs(spans - np.median(spans, axis=0)).mean(axis=1) + 1e3 * (1 - is_mesh)


def incompleteness(shape: PreparedShape) -> float:
    return _RIM_COST * float(shape.work.areas @ shape.work.rim)


def in_mean_build(template: PreparedShape, fits: Iterable[Vertices]) -> PreparedShape:
    """The template in its own pose, with the mean of the fits' edges, each turned back to it.

    A mean of positions would shrink every limb that the shapes hold in different ways.
    """
    work = template.work
    bender, (tails, heads) = Bender(work), work.links.T
    rest = work.vertices[tails] - work.vertices[heads]
    total, count = np.zeros_like(rest), 0
    for fit in fits:
        fit = fit - fit.mean(axis=0)
        fit /= np.median(lengths(fit[tails] - fit[heads]) / (lengths(rest) + 1e-12))
        turns = bender.smooth_turns(fit)
        total += np.einsum("eji,ej->ei", turns[tails] + turns[heads], fit[tails] - fit[heads])
        count += 1
    vertices = bender.with_edges(total / count, work.vertices, _HOLD * bender.pull)
    rotations = bender.rotations(vertices)
    points = Follower(work, template.points).follow(vertices, rotations)
    if work.is_mesh:
        areas = vertex_areas(vertices, work.faces)
        work = replace(
            work, normals=vertex_normals(vertices, work.faces), areas=areas / areas.sum()
        )
    return template.reshaped(replace(work, vertices=vertices), points)
