"""One label-free score for any map: the mean error that maps with its signs usually have.

It blends two linear regressions between logarithms, one with the point encoder's opinion and one
without. `eval/calibrate_verdict.py` fits them on generated shapes and damaged training shapes.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxmorph.geometry.working import WorkingCopy
from jaxmorph.report.evidence import Evidence

# An expected error beyond this much of √area is a failure.
FAILING_ERROR = 0.065
# The signs are drift, dissent, gap, tilt and strain, the smaller and larger unmatched shares, the
# shapes' detail and the discord. Below its floor, a sign is mostly noise.
_FLOORS = np.array([0.01, 0.003, 0.001, 0.02, 0.02, 0.05, 0.2, 0.005, 0.02])
# Slopes, then the intercept. A plain shape fits well in wrong ways too, so detail counts for one.
WITH_OPINION = np.array([0, 0, 0, 0.34, 0.16, 0.14, 0.02, -0.1, 0.66, -0.246])
WITHOUT_OPINION = np.array([0, 0.09, 0, 0.68, 0.64, 0, 0, -0.39, 0, -0.613])
# The encoder agrees with its own mistakes, so it never has the whole say.
_MOST_SAY = 0.7
_USUAL_VERTICES = 5000


class Opinion(NamedTuple):
    """The point encoder's. `discord` is the mean of 1 − cosine between partners' descriptors.

    `strangeness` is 0 for shapes of kinds that it knows, and 1 for others, on which it is silent.
    """

    discord: float
    strangeness: float


NO_OPINION = Opinion(0, 1)


def _detail(work: WorkingCopy) -> float:
    """How much the normals differ between neighbours, whatever the number of vertices."""
    cosines = np.einsum("ed,ed->e", *work.normals[work.links.T])
    return float(np.mean(1 - np.abs(cosines))) * len(work.vertices) / _USUAL_VERTICES


def signs_of(
    evidence: tuple[Evidence, Evidence], copies: tuple[WorkingCopy, WorkingCopy], opinion: Opinion
) -> Float[np.ndarray, " signs"]:
    """Their logarithms, and then 1."""
    weights = [work.areas * side.held for work, side in zip(copies, evidence, strict=True)]
    means = [
        np.array([side.drift, side.dissent, side.gap, side.tilt, side.strain])
        @ w
        / (w.sum() + 1e-9)
        for w, side in zip(weights, evidence, strict=True)
    ]
    unmatched = sorted(max(1 - w.sum(), 0) for w in weights)
    signs = np.r_[np.mean(means, axis=0), unmatched, min(map(_detail, copies)), opinion.discord]
    return np.r_[np.log(signs + _FLOORS), 1]


def expected_error(
    signs: Float[np.ndarray, " signs"],
    opinion: Opinion,
    slopes: tuple[np.ndarray, np.ndarray] = (WITH_OPINION, WITHOUT_OPINION),
) -> float:
    """In √area. A fit that is not finite has an infinite one."""
    say = _MOST_SAY * (1 - opinion.strangeness)
    return float(
        np.nan_to_num(np.exp(signs @ (say * slopes[0] + (1 - say) * slopes[1])), nan=np.inf)
    )
