"""The warp that `register_shapes` returns, and its file."""

from dataclasses import dataclass, fields
from pathlib import Path

import jax
import numpy as np
from jaxtyping import Float
from scipy.spatial import KDTree

from jaxmorph.errors import InputError
from jaxmorph.geometry.buckets import pad
from jaxmorph.geometry.cells import Points
from jaxmorph.io.atomic import PathLike, check_output
from jaxmorph.io.formats.npy import npz_fields
from jaxmorph.io.read import ShapeLike, as_shape
from jaxmorph.io.shape import filled
from jaxmorph.io.write import save_arrays
from jaxmorph.models.dispvox.cloud import Cube
from jaxmorph.models.dispvox.register import VoxelWarp

FORMAT_VERSION = 1
# Points are moved this many at a time, which bounds memory and compiles once.
BLOCK = 16_384
BLENDED_NODES = 6
Affine = Float[np.ndarray, "4 4"]


def affine(matrix: np.ndarray, shift: np.ndarray | float = 0.0) -> Affine:
    result = np.eye(4)
    result[:3, :3], result[:3, 3] = matrix, shift
    return result


def transform(matrix: Affine, points: Points) -> Points:
    return points @ matrix[:3, :3].T + matrix[:3, 3]


@dataclass(frozen=True, eq=False)
class NodeWarp:
    """Each node carries the space around it to `moved`, under its own linear map."""

    nodes: Points
    moved: Points
    maps: Float[np.ndarray, "n 3 3"]

    def __call__(self, points: Points) -> Points:
        count = min(BLENDED_NODES + 1, len(self.nodes))
        distances, near = KDTree(self.nodes).query(points, count, workers=-1)
        # A node's weight reaches 0 as it leaves the nearest few, so the warp is continuous.
        reach, near = distances[:, -1:], near[:, :-1]
        weights = np.square(1 - distances[:, :-1] / reach) + 1e-12
        offsets = points[:, None] - self.nodes[near]
        votes = self.moved[near] + np.einsum("nkij,nkj->nki", self.maps[near], offsets)

        def blend(weights: np.ndarray) -> Points:
            return np.einsum("nk,nki->ni", weights / weights.sum(axis=1, keepdims=True), votes)

        # Where touching parts separate, a point follows one of them and is not left between.
        dissent = np.sum(np.square(votes - blend(weights)[:, None]), axis=-1) / np.square(reach)
        return blend(weights / np.square(1 + dissent))


_KINDS = {VoxelWarp: "voxels", NodeWarp: "nodes", type(None): "rigid"}
_apply_voxels = jax.jit(VoxelWarp.__call__)


@dataclass(frozen=True, eq=False, repr=False)
class Warp:
    """A map of space from the template's frame to the reference's: `before`, `bend`, `after`.

    Call it on points, a shape or a file. It is meaningful on and near the template's surface.
    """

    before: Affine
    bend: VoxelWarp | NodeWarp | None
    after: Affine

    def __call__(self, points: ShapeLike) -> Points:
        given = as_shape(points, name="points", gaps=True).vertices
        moved = transform(self.before, filled(given))
        for start in range(0, len(moved), BLOCK):
            block = moved[start : start + BLOCK]
            if isinstance(self.bend, VoxelWarp):
                padded = pad(block.astype(np.float32), BLOCK)
                block[:] = np.asarray(_apply_voxels(self.bend, padded))[: len(block)]
            elif self.bend is not None:
                block[:] = self.bend(block)
        return np.where(np.isnan(given), np.nan, transform(self.after, moved))

    def inverse(self) -> "Warp":
        """The warp from the reference's frame to the template's, on and near the moved template."""
        bend = self.bend
        if isinstance(bend, NodeWarp):
            bend = NodeWarp(bend.moved, bend.nodes, np.linalg.pinv(bend.maps))
        elif bend is not None:
            raise InputError("a warp of voxels has no inverse; register with polish to get one")
        return Warp(np.linalg.inv(self.after), bend, np.linalg.inv(self.before))

    def save(self, path: PathLike) -> None:
        save_warp(path, self)

    def __repr__(self) -> str:
        return f"Warp({_KINDS[type(self.bend)]})"


def save_warp(path: PathLike, warp: Warp | VoxelWarp) -> None:
    """Write the warp of `register_shapes` or of `register` as an `.npz`."""
    check_output(path, suffixes=(".npz",))
    if isinstance(warp, VoxelWarp):
        warp = Warp(np.eye(4), warp, np.eye(4))
    if isinstance(warp.bend, VoxelWarp):
        ours, theirs = np.asarray(warp.bend.centres, float)
        before, after = (
            affine(np.eye(3), -ours) @ warp.before,
            warp.after @ affine(np.eye(3), theirs),
        )
        warp = Warp(before, warp.bend, after)
    arrays = {"warp_version": FORMAT_VERSION, "before": warp.before, "after": warp.after}
    if isinstance(warp.bend, VoxelWarp):
        arrays |= vars(warp.bend.cube) | {
            k: getattr(warp.bend, k) for k in ("displacement", "refinements", "lookup")
        }
    elif warp.bend is not None:
        arrays |= vars(warp.bend)
    save_arrays(path, kind=_KINDS[type(warp.bend)], **arrays)  # type: ignore[arg-type]


def load_warp(path: PathLike) -> Warp:
    """Read a warp that `save_warp` wrote."""
    try:
        with npz_fields(Path(path)) as stored:
            version = int(stored["warp_version"]())
            if version <= FORMAT_VERSION:
                return _warp_from({name: read() for name, read in stored.items()})
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except (OSError, ValueError, KeyError, TypeError, EOFError) as error:
        raise InputError(f"{path}: is damaged or not a jaxmorph warp ({error})") from error
    raise InputError(
        f"{path}: has format version {version}, newer than the version {FORMAT_VERSION} that "
        "this jaxmorph reads; upgrade jaxmorph"
    )


def _warp_from(arrays: dict[str, np.ndarray]) -> Warp:
    if not all(np.isfinite(array).all() for array in arrays.values() if array.dtype.kind == "f"):
        raise ValueError("it holds values that are not finite")
    kind = str(arrays["kind"])
    bend: VoxelWarp | NodeWarp | None = None
    if kind == "nodes":
        bend = NodeWarp(*(arrays[field.name] for field in fields(NodeWarp)))
    elif kind == "voxels":
        cube = Cube(*(jax.device_put(arrays[field.name]) for field in fields(Cube)))
        first, rest = jax.device_put((arrays["displacement"], arrays["refinements"]))
        bend = VoxelWarp(
            cube, first, rest, "nearest" if arrays["lookup"] == "nearest" else "trilinear"
        )
    elif kind != "rigid":
        raise ValueError(f"its kind is {kind!r}")
    return Warp(arrays["before"].reshape(4, 4), bend, arrays["after"].reshape(4, 4))
