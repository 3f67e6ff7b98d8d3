"""Plain, symmetric, partial and crowded shapes, each with its known answer."""

from pathlib import Path

import numpy as np
import pytest

import jaxmorph as jm

PAIRS = sorted((Path(__file__).parents[1] / "data" / "awkward" / "pairs").glob("*.npz"))


@pytest.mark.parametrize("path", PAIRS, ids=lambda path: path.stem)
def test_the_result_is_right_and_says_so(path):
    pair = dict(np.load(path))
    if len(pair["source_faces"]):
        source, target = ((pair[side], pair[f"{side}_faces"]) for side in ("source", "target"))
        result = jm.correspond_shapes(source, target)
        moved = pair["target"][result.source_to_target]
    else:
        result = jm.register_shapes(pair["source"], pair["target"])
        moved = result.vertices
    known = np.isfinite(pair["truth"][:, 0])
    truth = pair["truth"][known]
    error = np.linalg.norm(moved[known] - truth, axis=1).mean()
    assert error < 0.015 * np.linalg.norm(np.ptp(truth, axis=0))
    assert not result.report.mirrored and not result.report.problems
    assert result.report.distance_after < 0.02
