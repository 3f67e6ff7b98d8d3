"""How good a map or a morph is. NumPy in, NumPy out, in float64."""

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from jaxmorph.errors import InputError
from jaxmorph.geometry.cells import query_by_cell
from jaxmorph.geometry.geodesics import edge_distances
from jaxmorph.geometry.mesh import lengths, unique_edges, unit_area_frame
from jaxmorph.io.read import ShapeLike, as_shape
from jaxmorph.io.shape import Shape

_PART = 4096


def geodesic_error(
    target: ShapeLike, predicted: ArrayLike, truth: ArrayLike
) -> Float[np.ndarray, "*maps k"]:
    """The distance from each predicted vertex of `target` to the true one.

    Distances run along the edges of the target scaled to unit area. Papers report 100 times
    their mean. A prediction on another connected part than the truth counts as 1, which is
    about the length of a whole shape. Stacked maps onto one target share their searches.
    """
    shape = _mesh(target, "target")
    count = len(shape.vertices)
    ends, starts = _indices(predicted, count, "predicted"), _indices(truth, count, "truth")
    try:
        ends, starts = np.broadcast_arrays(ends, starts)
    except ValueError:
        raise InputError(f"predicted has shape {ends.shape}, but truth {starts.shape}") from None
    frame = unit_area_frame(shape.vertices, shape.faces)
    vertices = frame.normalise(shape.vertices)
    errors = edge_distances(vertices, shape.faces, starts.ravel(), ends.ravel())
    return np.where(np.isinf(errors), 1, errors).reshape(starts.shape)


def conformal_distortion(source: ShapeLike, deformed: ArrayLike) -> Float[np.ndarray, "*frames f"]:
    """trace(AᵀA) / det A for the 2 × 2 map A of each triangle; 2 means that angles are kept.

    A triangle that collapses scores infinity. One with no area in the source scores 2.
    """
    shape = _mesh(source, "source")
    frames = _frames(deformed, shape)
    found = np.empty((*frames.shape[:-2], len(shape.faces)))
    for part in _parts(len(shape.faces)):
        uu, uv, vv, area = _metric(shape.vertices, shape.faces[part])
        new_uu, new_uv, new_vv, new_area = _metric(frames, shape.faces[part])
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = (vv * new_uu - 2 * uv * new_uv + uu * new_vv) / (area * new_area)
        ratio = np.where(new_area > 0, np.maximum(ratio, 2), np.inf)
        found[..., part] = np.where(area > 0, ratio, 2.0)
    return found


def _parts(count: int) -> list[slice]:
    """Slices short enough for their temporary arrays to stay in the cache."""
    return [slice(first, first + _PART) for first in range(0, count, _PART)]


def _metric(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, ...]:
    """The Gram matrix of each triangle's edges u and v, and the root of its determinant."""
    a, b, c = (vertices.take(corners, axis=-2) for corners in faces.T)
    u, v = b - a, c - a
    uu, uv, vv = (np.einsum("...d,...d->...", *pair) for pair in ((u, u), (u, v), (v, v)))
    return uu, uv, vv, lengths(np.cross(u, v))


def edge_stretch(source: ShapeLike, deformed: ArrayLike) -> Float[np.ndarray, "*frames e"]:
    """|length / length in the source − 1| for each edge that has a length in the source."""
    shape = _mesh(source, "source")
    frames = _frames(deformed, shape)
    edges = unique_edges(shape.faces, len(shape.vertices))

    def spans(vertices: np.ndarray, ends: np.ndarray) -> np.ndarray:
        return lengths(vertices.take(ends[:, 0], axis=-2) - vertices.take(ends[:, 1], axis=-2))

    before = spans(shape.vertices, edges)
    edges, before = edges[before > 0], before[before > 0]
    found = np.empty((*frames.shape[:-2], len(edges)))
    for part in _parts(len(edges)):
        found[..., part] = np.abs(spans(frames, edges[part]) / before[part] - 1)
    return found


def chamfer_distance(first: ShapeLike, second: ShapeLike) -> float:
    """The mean squared distance to the other's nearest vertex, summed over both directions."""
    a, b = as_shape(first, "first").vertices, as_shape(second, "second").vertices
    return float(np.mean(nearest_distances(a, b) ** 2) + np.mean(nearest_distances(b, a) ** 2))


def nearest_distances(
    queries: Float[np.ndarray, "n 3"], points: Float[np.ndarray, "m 3"]
) -> Float[np.ndarray, " n"]:
    # Tight cells make SciPy's search slow for queries that lie far from a surface.
    tree = KDTree(points, leafsize=64, compact_nodes=False, balanced_tree=False)
    return query_by_cell(tree, queries)[0]


def cumulative_curve(values: ArrayLike, thresholds: ArrayLike) -> Float[np.ndarray, " t"]:
    """The share of the values that are at most each threshold."""
    ordered = np.sort(np.asarray(values), axis=None)
    if len(ordered) == 0:
        raise InputError("a cumulative curve needs at least one value")
    return np.searchsorted(ordered, np.asarray(thresholds), side="right") / len(ordered)


def _mesh(shape: ShapeLike, name: str) -> Shape:
    mesh = as_shape(shape, name)
    if not mesh.is_mesh:
        raise InputError(f"{mesh.name}: has no faces, and this metric needs a mesh")
    return mesh


def _indices(values: ArrayLike, count: int, name: str) -> np.ndarray:
    indices = np.asarray(values)
    if indices.dtype.kind not in "iu" or (indices < 0).any() or (indices >= count).any():
        raise InputError(f"{name}: expected vertices of the target, integers 0 to {count - 1}")
    return indices


def _frames(deformed: ArrayLike, source: Shape) -> np.ndarray:
    frames = np.asarray(deformed, np.float64, order="C")
    if frames.shape[-2:] != source.vertices.shape:
        raise InputError(
            f"deformed: has shape {frames.shape}, but {source.name} has "
            f"{len(source.vertices)} vertices"
        )
    if not np.isfinite(frames).all():
        raise InputError("deformed: holds coordinates that are not finite")
    return frames
