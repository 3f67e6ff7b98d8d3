"""A skeleton with its skin weights, animations and blend shapes, in glTF's terms."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse
from scipy.spatial.transform import Rotation

Matrices = Float[np.ndarray, "nodes 4 4"]
_LEAST_WEIGHT = 1e-4


class Channel(NamedTuple):
    """Keys of a node's translation, rotation or scale, or of all blend shapes' `weights`."""

    node: int
    path: str
    times: Float[np.ndarray, " keys"]
    values: Float[np.ndarray, "rows c"]
    interpolation: str = "LINEAR"


class Clip(NamedTuple):
    name: str
    channels: list[Channel]


def composed(translation: np.ndarray, rotation: np.ndarray, scale: np.ndarray) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_quat(rotation).as_matrix() * scale
    matrix[:3, 3] = translation
    return matrix


def decomposed(matrix: Float[np.ndarray, "4 4"]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Translation, quaternion and scale. A reflection goes into the scale along x."""
    scale = np.linalg.norm(matrix[:3, :3], axis=0)
    scale[0] *= np.sign(np.linalg.det(matrix)) or 1
    axes = matrix[:3, :3] / scale if scale.all() else np.eye(3)
    return matrix[:3, 3], Rotation.from_matrix(axes).as_quat(), scale


@dataclass(frozen=True, eq=False)
class Skeleton:
    """Nodes in the pose that the shape has. Node 0 is the root, and parents precede children.

    `joints` marks the nodes that are bones, as against those that only hold them.
    """

    names: list[str]
    parents: Int[np.ndarray, " nodes"]
    translations: Float[np.ndarray, "nodes 3"]
    rotations: Float[np.ndarray, "nodes 4"]
    scales: Float[np.ndarray, "nodes 3"]
    joints: Bool[np.ndarray, " nodes"]

    def local(self, node: int) -> Float[np.ndarray, "4 4"]:
        return composed(self.translations[node], self.rotations[node], self.scales[node])

    def world(self) -> Matrices:
        matrices = np.empty((len(self.names), 4, 4))
        for node, parent in enumerate(self.parents):
            matrices[node] = (matrices[parent] if parent >= 0 else np.eye(4)) @ self.local(node)
        return matrices


class BlendShapes(NamedTuple):
    """`offsets` are in the shape's frame, and its vertices already have `defaults` of each."""

    names: list[str]
    offsets: Float[np.ndarray, "shapes n 3"]
    defaults: Float[np.ndarray, " shapes"]


@dataclass(frozen=True, eq=False, repr=False)
class Rig:
    """`weights` has a row for each vertex, which sums to 1, and a column for each node."""

    skeleton: Skeleton | None = None
    weights: sparse.csr_array | None = None
    blend_shapes: BlendShapes | None = None
    clips: list[Clip] = field(default_factory=list)

    def at(self, blend: sparse.csr_array) -> "Rig":
        """The rig of points that are blends of the vertices. Weights blend joint by joint."""
        weights, shapes = None if self.weights is None else blend @ self.weights, self.blend_shapes
        if shapes is not None:
            offsets = np.stack([blend @ shape for shape in shapes.offsets]).astype(np.float32)
            shapes = shapes._replace(offsets=offsets)
        return replace(self, weights=weights, blend_shapes=shapes)


def as_weights(
    joints: Int[np.ndarray, "n slots"], shares: Float[np.ndarray, "n slots"], count: int
) -> sparse.csr_array:
    """A column for each joint, from each vertex's few slots."""
    rows = np.repeat(np.arange(len(joints)), joints.shape[1])
    weights = sparse.csr_array((shares.ravel(), (rows, joints.ravel())), (len(joints), count))
    weights.eliminate_zeros()
    return weights


def as_slots(
    weights: sparse.csr_array, slots: int
) -> tuple[Int[np.ndarray, "n slots"], Float[np.ndarray, "n slots"]]:
    """Each vertex's heaviest joints, with shares that sum to 1. An empty slot holds joint 0."""
    entries = weights.tocoo()
    order = np.lexsort((-entries.data, entries.row))
    rows, columns, values = entries.row[order], entries.col[order], entries.data[order]
    rank = np.arange(len(rows)) - np.searchsorted(rows, rows)
    kept = (rank < slots) & ((values > _LEAST_WEIGHT) | (rank == 0))
    joints, shares = (np.zeros((weights.shape[0], slots), kind) for kind in (np.int64, float))
    joints[rows[kept], rank[kept]], shares[rows[kept], rank[kept]] = columns[kept], values[kept]
    shares[~shares.any(axis=1), 0] = 1
    return joints, shares / shares.sum(axis=1, keepdims=True)


def slots_needed(weights: sparse.csr_array) -> int:
    """Slots come in sets of four."""
    return 4 * max(1, -(-int((weights > _LEAST_WEIGHT).sum(axis=1).max()) // 4))
