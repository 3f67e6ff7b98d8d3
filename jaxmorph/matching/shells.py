"""Smooth Shells (Eisenberger et al. 2020): refine a map from coarse to fine."""

import jax
import numpy as np
from jaxtyping import Float
from scipy import linalg

from jaxmorph.geometry.buckets import bucket
from jaxmorph.geometry.laplacian import eigenpairs
from jaxmorph.geometry.mesh import Faces, Vertices, vertex_normals
from jaxmorph.geometry.threads import on_both, single_threaded_blas
from jaxmorph.geometry.working import WorkingCopy
from jaxmorph.matching.pair import Map
from jaxmorph.ops.nearest import nearest_indices

# The paper starts at 6, from no map at all. So coarse a start throws a good first map away.
_LEVELS = np.geomspace(24, 500, 20).round().astype(int)
_NORMAL_SHARE, _SPECTRAL_SHARE = 0.04, 0.25
# Vertices rematched at each level: enough to fit that level's coefficients.
_SAMPLES_PER_EIGENPAIR = 4

_nearest = jax.jit(nearest_indices)


def _match(queries: Float[np.ndarray, "n d"], points: Float[np.ndarray, "m d"]) -> Map:
    """Nearest neighbours, padded so that all levels share a few compiled programs."""
    width, size = max(64, 1 << (queries.shape[1] - 1).bit_length()), bucket(len(points))

    def padded(array: np.ndarray, rows: int) -> np.ndarray:
        return np.pad(
            array.astype(np.float32), ((0, rows - len(array)), (0, width - array.shape[1]))
        )

    keys, mask = jax.device_put((padded(points, size), np.arange(size) < len(points)))
    blocks = [
        _nearest(padded(queries[k : k + 1024], 1024), keys, mask)
        for k in range(0, len(queries), 1024)
    ]
    return np.concatenate(blocks)[: len(queries)]


def _embedding(shell: Vertices, faces: Faces, spectral: np.ndarray) -> np.ndarray:
    size = np.linalg.norm(shell)
    normals = vertex_normals(shell, faces)
    shares = ((normals, _NORMAL_SHARE), (spectral, _SPECTRAL_SHARE))
    return np.hstack(
        [shell, *(part * share * size / np.linalg.norm(part) for part, share in shares)]
    )


@single_threaded_blas()
def smooth_shells(
    source: WorkingCopy, target: WorkingCopy, forward: Map, backward: Map
) -> tuple[Map, Map]:
    """Refine maps between two working copies.

    The source's shell plus a displacement in the same k eigenfunctions is any shape in their
    span, so one least-squares fit gives both the deformed shell and the functional map.
    """
    ours, theirs = on_both(
        lambda side: eigenpairs(side.vertices, side.faces, int(_LEVELS[-1])), source, target
    )
    coefficients = theirs["vectors"].T @ (theirs["mass"][:, None] * target.vertices).astype(
        np.float32
    )
    rng = np.random.default_rng(0)
    rows, columns = np.arange(len(forward)), np.arange(len(backward))
    for level, k in enumerate(_LEVELS):
        basis, target_basis = ours["vectors"][:, :k], theirs["vectors"][:, :k]
        given = basis[np.r_[rows, backward]]
        weighted = given * np.r_[ours["mass"][rows], theirs["mass"][columns]][:, None]
        gram = weighted.T @ given + 1e-4 * np.eye(k, dtype=np.float32)
        wanted = weighted.T @ target_basis[np.r_[forward, columns]]
        moved = basis @ linalg.cho_solve(linalg.cho_factor(gram), wanted)
        here = _embedding(moved @ coefficients[:k], source.faces, moved)
        there = _embedding(target_basis @ coefficients[:k], target.faces, target_basis)
        count = 1024 * -(-_SAMPLES_PER_EIGENPAIR * k // 1024)
        last = level == len(_LEVELS) - 1
        rows, columns = (
            np.arange(len(e)) if last else rng.permutation(len(e))[:count] for e in (here, there)
        )
        forward, backward = _match(here[rows], there), _match(there[columns], here)
    return forward, backward
