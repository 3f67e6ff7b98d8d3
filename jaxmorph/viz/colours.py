"""Colours that show where a vertex is, or how far off it is."""

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8
from numpy.typing import ArrayLike

# Blue through yellow to red, which readers with red-green colour blindness can also follow.
RESIDUAL_RAMP = np.array([[44, 98, 190], [110, 190, 220], [250, 220, 100], [210, 50, 40]])
# Darker than any position colour.
UNMATCHED = np.array([95, 95, 95], np.uint8)


def position_colours(
    vertices: ArrayLike, within: ArrayLike | None = None
) -> UInt8[np.ndarray, "n 3"]:
    """Red, green and blue from x, y and z, whatever the units and offset.

    Indexing them by a map paints the other shape, and a wrong match shows as a wrong colour.
    `within` is the shape whose extent the colours span; by default the vertices' own.
    """
    points = np.asarray(vertices if within is None else within, np.float64)
    middle = np.median(points, axis=0)
    offsets, spread = (
        np.asarray(vertices) - middle,
        np.quantile(np.abs(points - middle), 0.9, axis=0),
    )
    # The floor keeps the noise across a flat sheet from becoming a colour.
    spread = np.maximum(spread, 0.1 * spread.max() or 1)
    signed = np.tanh(1.5 * offsets / spread)
    # Less contrast in lightness: white vanishes into the page, and black hides the shading.
    signed -= 0.45 * signed.mean(axis=1, keepdims=True)
    return np.rint(150 + 91 * signed).astype(np.uint8)


def match_colours(
    source: Float[np.ndarray, "n 3"],
    target_to_source: Int[np.ndarray, " m"],
    matched: Bool[np.ndarray, " n"],
    target_matched: Bool[np.ndarray, " m"],
) -> tuple[UInt8[np.ndarray, "n 3"], UInt8[np.ndarray, "m 3"]]:
    """Partners in one colour on both shapes, and vertices without one in grey."""
    colours = position_colours(source)
    theirs = np.where(target_matched[:, None], colours[target_to_source], UNMATCHED)
    return np.where(matched[:, None], colours, UNMATCHED), theirs


def residual_colours(residuals: Float[np.ndarray, " n"], top: float) -> UInt8[np.ndarray, "n 3"]:
    """`RESIDUAL_RAMP` from 0 to `top`, and grey for NaN."""
    stops = np.linspace(0, top, len(RESIDUAL_RAMP))
    channels = [np.interp(residuals, stops, channel) for channel in RESIDUAL_RAMP.T]
    ramp = np.rint(np.stack(channels, axis=1))
    return np.where(np.isnan(ramp), UNMATCHED, ramp).astype(np.uint8)
