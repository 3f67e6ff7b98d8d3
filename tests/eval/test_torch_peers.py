"""The PyTorch peers in eval/ are a second implementation of the networks."""

from functools import partial
from pathlib import Path

import jax
import numpy as np
import pytest

pytest.importorskip("torch_geometric")


@pytest.mark.parametrize(
    ("method", "training", "settings"),
    [
        ("neuromorph", True, {}),
        ("neuromorph", False, {"time_steps": 2}),
        ("points", True, {}),
        ("points", False, {}),
        ("dispvox", True, {"stage": "displacement"}),
        ("dispvox", True, {"stage": "refinement"}),
        ("dispvox", False, {}),
    ],
)
def test_our_weights_give_our_outputs(monkeypatch, method, training, settings):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "eval")
    import speed_ours
    import speed_peer
    from speed_rows import Row, inputs, summary

    row = Row("tiny", method, training, 120, grid=16, **settings)
    model, x, y = inputs(row)
    loss = partial(speed_ours.phase_of(row).loss, key=None)
    ours = jax.jit(loss if training else partial(speed_ours.infer, row))(model, x, y)[0]
    expected = summary(row, ours, x)
    size = np.abs(expected).max()
    assert size > 1e-3
    for factored in (True, False)[: 1 + (method == "neuromorph")]:
        found = speed_peer.output(row, model, x, y, "cpu", factored)
        np.testing.assert_allclose(found, expected, atol=1e-3 * size)
