"""The mean and the principal modes of shapes that share their vertices."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from jaxmorph.geometry.mesh import Vertices
from jaxmorph.geometry.rigid import best_turns

Stack = Float[np.ndarray, "shapes n 3"]
_PROCRUSTES_ROUNDS = 4
# Modes with less of the first one's variance are rounding.
_NEGLIGIBLE = 1e-10


class ShapeModel(NamedTuple):
    """Shape k is about `mean + scores[k] @ modes`, once turned, shifted and scaled from `sizes[k]`.

    Modes have unit length, and the scores' variances are `variances`. A size is the RMS radius in
    the shape's own units, and the mean has their median. A shape that is left out has NaN.
    """

    mean: Vertices
    modes: Float[np.ndarray, "modes n 3"]
    variances: Float[np.ndarray, " modes"]
    scores: Float[np.ndarray, "shapes modes"]
    sizes: Float[np.ndarray, " shapes"]


def shape_model(
    shapes: Stack,
    used: Bool[np.ndarray, " shapes"],
    template: Vertices,
    weights: Float[np.ndarray, " n"],
) -> ShapeModel:
    """Generalised Procrustes analysis, then principal components. The mean faces as `template`.

    `weights` are the vertices' areas, so that a finely meshed part has no more say in the fit.
    """
    weights = weights / weights.sum()

    def standard(points: Vertices) -> tuple[Vertices, float]:
        centred = points - weights @ points
        size = float(np.sqrt(weights @ np.sum(centred**2, axis=1)))
        return centred / size, size

    mean, sizes = standard(template)[0], np.full(len(shapes), np.nan)
    aligned = shapes[used]
    if not len(aligned):
        return ShapeModel(template, aligned, sizes[:0], np.empty((len(shapes), 0)), sizes)
    for row, index in enumerate(np.flatnonzero(used)):
        aligned[row], sizes[index] = standard(aligned[row])
    for _ in range(_PROCRUSTES_ROUNDS):
        for shape in aligned:
            shape[:] = shape @ best_turns(shape, mean, weights).T
        mean = aligned.mean(axis=0)
    size = np.nanmedian(sizes)
    aligned -= mean
    offsets = aligned.reshape(len(aligned), -1)
    # There are far fewer shapes than coordinates.
    squares, mixes = np.linalg.eigh(offsets @ offsets.T)
    kept = np.flatnonzero(squares > _NEGLIGIBLE * max(squares[-1], 1e-3))[::-1]
    squares, mixes = squares[kept], mixes[:, kept]
    mixes *= np.sign(mixes[np.abs(mixes).argmax(axis=0), np.arange(len(kept))])
    modes = (mixes / np.sqrt(squares)).T @ offsets
    scores = np.full((len(shapes), len(kept)), np.nan)
    scores[used] = size * mixes * np.sqrt(squares)
    variances = size**2 * squares / max(len(aligned) - 1, 1)
    return ShapeModel(size * mean, modes.reshape(-1, *mean.shape), variances, scores, sizes)
