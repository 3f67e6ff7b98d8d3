"""The fit steps aside for a placement that knows more than the surfaces show."""

import numpy as np
import pytest
import trimesh

from jaxmorph.deform.warp import NodeWarp, Warp
from jaxmorph.io.shape import Shape
from jaxmorph.matching.fitting import fitted
from jaxmorph.matching.pair import FirstMap, Pair
from jaxmorph.preparation.prepared import PreparedShape

BALL = trimesh.creation.icosphere(4)


@pytest.mark.parametrize("trained", [False, True])
def test_a_trained_warp_keeps_skin_that_slid(trained):
    points, faces = np.array(BALL.vertices), np.array(BALL.faces)
    slid = points + 0.12 * np.sin(3 * points[:, [1, 2, 0]])
    slid *= (1.2, 1, 0.8) / np.linalg.norm(slid, axis=1, keepdims=True)
    pair = Pair(
        PreparedShape(Shape(points * (1, 1.1, 0.9), faces)), PreparedShape(Shape(slid, faces))
    )
    nodes, truth = (work.vertices for work in pair.copies)
    # As a network's would, the warp misses a little in every direction.
    guess = truth + 0.003 * np.sin(20 * truth[:, [2, 0, 1]])
    warp = Warp(
        np.eye(4), NodeWarp(nodes, guess, np.tile(np.eye(3), (len(nodes), 1, 1))), np.eye(4)
    )
    result = fitted(
        pair, FirstMap("dispvox", *pair.nearest_maps(guess), warp=warp, trained=trained)
    )
    before, after = (np.linalg.norm(p - truth, axis=1).mean() for p in (guess, result.there.bent))
    assert after < 1.1 * before if trained else after > 2 * before
