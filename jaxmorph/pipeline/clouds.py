"""Point clouds on the host: padding for the pure functions, and clean working copies."""

from dataclasses import dataclass
from functools import cached_property

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from jaxmorph.dispvox.cloud import Cloud
from jaxmorph.dispvox.register import FULL_CLOUD
from jaxmorph.errors import InputError
from jaxmorph.geometry.buckets import bucket, pad
from jaxmorph.geometry.cells import Points, first_in_cells
from jaxmorph.geometry.mesh import face_areas
from jaxmorph.io.read import ShapeLike, as_shape
from jaxmorph.io.shape import Shape

MOST_EXAMINED = 8192
NEIGHBOURS = 12


def require_extent(shape: Shape) -> Shape:
    """Refuse a shape that is a single place."""
    if (shape.vertices == shape.vertices[0]).all():
        raise InputError(
            f"{shape.name}: all its points are identical, so it has no shape to register"
        )
    return shape


def padded_cloud(points: Points, size: int) -> Cloud:
    return Cloud(
        jnp.asarray(pad(points.astype(np.float32), size)),
        jnp.asarray(np.arange(size) < len(points)),
    )


def prepare_cloud(points: ShapeLike, size: int | None = None) -> Cloud:
    """Validated points in their own units, padded to `size` or else to a size bucket."""
    shape = require_extent(as_shape(points, name="points"))
    if size is not None and size < len(shape.vertices):
        raise InputError(f"{shape.name}: its {len(shape.vertices)} points exceed size={size}")
    return padded_cloud(shape.vertices, size or bucket(len(shape.vertices)))


@dataclass(frozen=True, eq=False)
class Surface:
    """Evenly spread points in an arbitrary but fixed order, with normals of either sign."""

    points: Points
    normals: Points

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.points)

    @cached_property
    def spacing(self) -> float:
        return float(np.median(self.tree.query(self.points[:256], k=[2])[0]))

    def thinned(self, count: int) -> "Surface":
        kept = _spread_out(self.points, count)
        return Surface(self.points[kept], self.normals[kept])


@dataclass(frozen=True, eq=False)
class WorkingCopy:
    """A shape without its strays and noise, moved by `-centre` and shrunk by `radius`."""

    surface: Surface
    centre: Float[np.ndarray, "3"]
    radius: float


def working_copy(shape: Shape) -> WorkingCopy:
    """At most `FULL_CLOUD` points of the shape, whatever the order of its own."""
    points = shape.vertices[scrambled(shape.vertices)[:MOST_EXAMINED]]
    if shape.is_mesh:
        # Large faces have no vertices inside them.
        points = np.r_[points[: MOST_EXAMINED - FULL_CLOUD], _face_samples(shape, FULL_CLOUD)]
    origin = np.median(points, axis=0)
    distances = np.linalg.norm(points - origin, axis=1)
    bulk = np.quantile(distances, 0.8, method="higher")
    points = (points[distances <= 5 * bulk] - origin) / bulk
    surface = _without_noise(points[first_in_cells(points, 1e-4)]).thinned(FULL_CLOUD)
    centre = surface.points.mean(axis=0)
    radius = np.linalg.norm(surface.points.std(axis=0))
    unit = Surface((surface.points - centre) / radius, surface.normals)
    return WorkingCopy(unit, origin + bulk * centre, bulk * radius)


def scrambled(points: Points) -> Int[np.ndarray, " distinct"]:
    """The distinct points, in an order that looks random but depends only on their values."""
    mixed = np.zeros(len(points), np.uint64)
    for column in (points + 0.0).T.view(np.uint64):
        mixed = (mixed ^ column ^ (column >> 32)) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ (mixed >> 29)) * np.uint64(0xBF58476D1CE4E5B9)
    return np.unique(mixed, return_index=True)[1]


def _face_samples(shape: Shape, count: int) -> Points:
    faces = shape.faces[scrambled(shape.vertices[shape.faces].sum(axis=1))]
    total = np.cumsum(face_areas(shape.vertices, faces))
    if total[-1] == 0:
        return np.empty((0, 3))
    rng = np.random.default_rng(0)
    chosen = faces[np.searchsorted(total, (rng.permutation(count) + 0.5) / count * total[-1])]
    return np.einsum("nk,nkd->nd", rng.dirichlet(np.ones(3), count), shape.vertices[chosen])


def _without_noise(points: Points) -> Surface:
    """Noise is sparse and fills a volume; a sparse part of a surface is still flat."""
    distances, neighbours = KDTree(points).query(points, min(NEIGHBOURS, len(points)), workers=-1)
    around = points[neighbours]
    around -= around.mean(axis=1, keepdims=True)
    spreads, axes = np.linalg.eigh(around.transpose(0, 2, 1) @ around)
    reach = distances[:, -1]
    sparse = reach > 1.7 * np.quantile(reach, 0.25)
    noise = sparse & (spreads[:, 0] > 0.06 * spreads.sum(axis=1))
    # Noise can lie flat by chance, and a limb can curve tightly, so the neighbours vote.
    noise = sparse & (noise[neighbours].mean(axis=1) > 0.5)
    stray = reach > 3 * np.quantile(reach[neighbours], 0.2, axis=1, method="lower")
    kept = ~(noise | stray)
    kept &= ~_islands(points, neighbours, kept)
    return Surface(points[kept], axes[kept, :, 0])


def _islands(points: Points, neighbours: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Points of small clusters that lie well away from the large ones."""
    rows, columns = np.nonzero(kept[:, None] & kept[neighbours])
    links = (np.ones(len(rows)), (rows, neighbours[rows, columns]))
    _, labels = connected_components(coo_array(links, (len(points),) * 2), directed=False)
    sizes = np.bincount(labels, kept)[labels]
    main = kept & (sizes >= np.quantile(sizes[kept], 0.3, method="lower"))
    islands = kept & ~main
    if islands.any():
        gaps, _ = KDTree(points[main]).query(points[islands], eps=0.2)
        islands[islands] = gaps > 0.4 * np.linalg.norm(points[main].std(axis=0))
    return islands


def _spread_out(points: Points, count: int) -> Int[np.ndarray, " kept"]:
    """At most `count` points: the first in each cell of a grid that has about so many filled."""
    kept = np.arange(len(points))
    if len(points) <= count:
        return kept
    cell = np.ptp(points, axis=0).max() / np.sqrt(count)
    for _ in range(5):
        kept = first_in_cells(points, cell)
        if count <= len(kept) < 1.1 * count:
            break
        cell *= (len(kept) / (1.05 * count)) ** 0.6
    return kept[:count]
