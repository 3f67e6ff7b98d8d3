"""Size buckets, so that shapes of similar size share one compiled program."""

import numpy as np


def bucket(count: int) -> int:
    """The smallest of 128, 256, 384, 512, 768, 1024, 1536, ... that holds `count`.

    Scans and benchmarks cluster at 5,000 vertices, so 5,120 is a bucket too.
    """
    if 4096 < count <= 5120:
        return 5120
    step = max(128, 1 << max(0, (count - 1).bit_length() - 2))
    return max(1, -(-count // step)) * step


def pad(array: np.ndarray, size: int) -> np.ndarray:
    """Append rows of zeros up to `size`."""
    padded = np.zeros((size, *array.shape[1:]), array.dtype)
    padded[: len(array)] = array
    return padded
