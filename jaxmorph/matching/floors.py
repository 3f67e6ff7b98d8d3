"""Finding the floor or plinth that a shape stands on."""

import numpy as np
from jaxtyping import Bool

from jaxmorph.matching.descriptors import reading_of, strangeness_of
from jaxmorph.models.model import MatchModel
from jaxmorph.preparation.prepared import PreparedShape
from jaxmorph.preparation.surfaces import shared_size

# Shares of the area. Below the first is the network's noise; above the last, no shape is left.
_LEAST_SHARE, _MOST_SHARE = 0.03, 0.95
_PLANE_TRIALS, _LEAST_PLANE_SHARE = 64, 0.1
# In √area: how far a floor's points lie from its plane, and how far it reaches beyond the feet.
_THICKNESS, _MARGIN = 0.008, 0.03
_PARALLEL = 0.9


def _without(shape: PreparedShape, clutter: Bool[np.ndarray, " n"]) -> PreparedShape | None:
    if not _LEAST_SHARE < shape.work.areas @ clutter < _MOST_SHARE:
        return None
    return PreparedShape(shape.shape, shape.usable & (shape.work.lifting @ clutter < 0.5))


def _flat_base(shape: PreparedShape) -> Bool[np.ndarray, " n"]:
    """The largest plane, if the rest stands on one side of it and leaves most of it uncovered."""
    vertices, normals, areas = shape.work.vertices, shape.work.normals, shape.work.areas
    seeds = np.random.default_rng(0).choice(len(areas), _PLANE_TRIALS, p=areas / areas.sum())

    def on_plane(point: np.ndarray, up: np.ndarray) -> Bool[np.ndarray, " n"]:
        return (np.abs((vertices - point) @ up) < _THICKNESS) & (np.abs(normals @ up) > _PARALLEL)

    flat = max((on_plane(vertices[k], normals[k]) for k in seeds), key=areas.dot)
    for _ in range(3):
        if not _LEAST_PLANE_SHARE < areas @ flat < _MOST_SHARE:
            return np.zeros(len(areas), bool)
        centre = np.average(vertices[flat], axis=0, weights=areas[flat])
        up, *along = np.linalg.eigh(np.cov(vertices[flat].T))[1].T
        flat = on_plane(centre, up)
    heights = (vertices - centre) @ up
    heights *= np.sign(areas @ heights)
    # What lies under a plinth's top is its sides and its base.
    base = heights < _THICKNESS
    feet, top = (
        vertices[part] @ np.transpose(along) for part in (~base & (heights < 4 * _MARGIN), flat)
    )
    if not len(feet) or -heights.min() > heights.max() / 3:
        return np.zeros(len(areas), bool)
    beyond = ((top < feet.min(axis=0) - _MARGIN) | (top > feet.max(axis=0) + _MARGIN)).any(axis=1)
    return base & (areas[flat] @ beyond > 0.3 * areas[flat].sum())


def off_a_plane(shape: PreparedShape) -> PreparedShape:
    """The shape without what may be a floor, judged by its form alone; or else itself."""
    if not shape.may_have_floor:
        return shape
    return shape.once("off a plane", None, lambda: _without(shape, _flat_base(shape))) or shape


def off_its_floor(shape: PreparedShape, model: MatchModel, size: int) -> PreparedShape:
    """The shape without its floor, if the point encoder then knows what is left; or else itself."""

    def stripped() -> PreparedShape | None:
        clutter = np.asarray(reading_of(shape, model, size).clutter) > 0.5
        if shape.work.areas @ clutter < _LEAST_SHARE:
            return None
        # A plane has a sharper edge than the network's guess, so it goes first.
        plane = off_a_plane(shape)
        rest = _without(shape, clutter) if plane is shape else plane
        if rest is None:
            return None
        return (
            rest if strangeness_of(rest, model, max(size, shared_size(rest.work))) < 0.5 else None
        )

    return (shape.may_have_floor and shape.once("off its floor", model, stripped)) or shape
