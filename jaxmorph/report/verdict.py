"""One label-free score for any map: the mean error that maps with its signs usually have.

It is a linear regression between logarithms. `eval/calibrate_verdict.py` fits its constants on
generated shapes and damaged training shapes.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxmorph.report.evidence import Evidence

# An expected error beyond this much of √area is a failure.
FAILING_ERROR = 0.07
# The signs are those of `Evidence`, the smaller and larger unmatched shares, and the two of
# `Opinion`. Below its floor, a sign is mostly noise.
_FLOORS = np.array([0.01, 0.003, 0.001, 0.02, 0.02, 0.05, 0.2, 0.02, 0.5])
_SLOPES = np.array([0.0, 0.4, 0.0, 0.0, 0.6, 0.03, 0.15, 0.5, 0.9])
_INTERCEPT = 1.9


class Opinion(NamedTuple):
    """The point encoder's. `discord` is the mean of 1 − cosine between partners' descriptors.

    `strangeness` is 0 for shapes of kinds that it knows, and 1 for others, on which it is silent.
    """

    discord: float
    strangeness: float


def signs_of(
    evidence: tuple[Evidence, Evidence], areas: tuple[np.ndarray, np.ndarray], opinion: Opinion
) -> Float[np.ndarray, " signs"]:
    weights = [area * side.held for area, side in zip(areas, evidence, strict=True)]
    means = [
        np.array(side[1:]) @ w / (w.sum() + 1e-9) for w, side in zip(weights, evidence, strict=True)
    ]
    unmatched = sorted(max(1 - w.sum(), 0) for w in weights)
    return np.log(np.r_[np.mean(means, axis=0), unmatched, opinion] + _FLOORS)


def expected_error(signs: Float[np.ndarray, " signs"]) -> float:
    """In √area. A fit that is not finite has an infinite one."""
    return float(np.nan_to_num(np.exp(signs @ _SLOPES + _INTERCEPT), nan=np.inf))
