"""A depth-buffered rasteriser. Points are given as (column, row, nearness), in pixels."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

_TRIANGLES_PER_BLOCK = 8192
_POINTS_PER_BLOCK = 65_536


class Fragments(NamedTuple):
    """For each covered pixel, the nearest triangle or point."""

    pixels: Int[np.ndarray, " k"]
    owners: Int[np.ndarray, " k"]
    nearness: Float[np.ndarray, " k"]


class _DepthBuffer:
    """Depth in the high bits and the owner in the low ones, so one maximum settles both."""

    _STEPS_PER_PIXEL = 256
    _EMPTY = np.iinfo(np.int64).min

    def __init__(self, width: int, height: int) -> None:
        self.keys = np.full(width * height, self._EMPTY)

    def draw(self, pixels: np.ndarray, owners: np.ndarray, nearness: np.ndarray) -> None:
        depth = (nearness * self._STEPS_PER_PIXEL).astype(np.int64)
        np.maximum.at(self.keys, pixels, depth << 32 | owners)

    def fragments(self) -> Fragments:
        pixels = np.flatnonzero(self.keys != self._EMPTY)
        keys = self.keys[pixels]
        return Fragments(pixels, keys & 0xFFFFFFFF, (keys >> 32) / self._STEPS_PER_PIXEL)


def draw_triangles(
    points: Float[np.ndarray, "n 3"], faces: Int[np.ndarray, "f 3"], width: int, height: int
) -> Fragments:
    """Fill each triangle row by row, so the work follows the area covered."""
    buffer = _DepthBuffer(width, height)
    for start in range(0, len(faces), _TRIANGLES_PER_BLOCK):
        block = faces[start : start + _TRIANGLES_PER_BLOCK]
        downwards = np.take_along_axis(block, points[block, 1].argsort(axis=1), axis=1)
        corners = points[downwards.T]
        triangle, row = _whole_numbers_between(corners[0, :, 1], corners[2, :, 1], height)
        top, middle, bottom = corners.take(triangle, axis=1)
        is_upper = (row < middle[:, 1])[:, None]
        long = _crossing(top, bottom, row)
        short = _crossing(np.where(is_upper, top, middle), np.where(is_upper, middle, bottom), row)

        left, right = np.minimum(long[:, 0], short[:, 0]), np.maximum(long[:, 0], short[:, 0])
        span, column = _whole_numbers_between(left, right, width)
        along = (short - long)[span]
        nearness = long[span, 2] + (column - long[span, 0]) / along[:, 0] * along[:, 2]
        buffer.draw(row[span] * width + column, start + triangle[span], nearness)
    return buffer.fragments()


def draw_balls(
    points: Float[np.ndarray, "n 3"], radius: float, width: int, height: int
) -> Fragments:
    """Draw a ball about the pixel nearest to each point."""
    reach = int(radius)
    rows, columns = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
    inside = rows**2 + columns**2 <= radius**2
    rows, columns = rows[inside], columns[inside]
    bulge = np.sqrt(radius**2 - rows**2 - columns**2)

    centres = np.rint(points[:, :2]).astype(np.int64)
    visible = np.flatnonzero(((centres >= reach) & (centres + reach < (width, height))).all(axis=1))
    buffer = _DepthBuffer(width, height)
    for start in range(0, len(visible), _POINTS_PER_BLOCK):
        block = visible[start : start + _POINTS_PER_BLOCK]
        pixels = (centres[block] @ (1, width))[:, None] + rows * width + columns
        nearness = points[block, 2:] + bulge
        buffer.draw(pixels.ravel(), block.repeat(len(bulge)), nearness.ravel())
    return buffer.fragments()


def _whole_numbers_between(
    low: Float[np.ndarray, " n"], high: Float[np.ndarray, " n"], limit: int
) -> tuple[Int[np.ndarray, " k"], Int[np.ndarray, " k"]]:
    """Each (i, k) with low[i] <= k < high[i] and 0 <= k < limit."""
    first, stop = np.ceil([low, high]).clip(0, limit).astype(np.int64)
    counts = stop - first
    interval = np.arange(len(counts)).repeat(counts)
    return interval, np.arange(len(interval)) + (stop - np.cumsum(counts))[interval]


def _crossing(
    upper: Float[np.ndarray, "k 3"], lower: Float[np.ndarray, "k 3"], row: Int[np.ndarray, " k"]
) -> Float[np.ndarray, "k 3"]:
    edge = lower - upper
    return upper + ((row - upper[:, 1]) / edge[:, 1])[:, None] * edge
