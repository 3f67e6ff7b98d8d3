import numpy as np
import optax
import pytest

from jaxmorph.training.config import TrainConfig
from jaxmorph.training.plan import plan
from jaxmorph.training.task import Phase


def planned(stages, shares, steps):
    phases = [Phase(*item, None, None, 1, 0.01) for item in zip(stages, shares, strict=True)]
    return plan(phases, [1] * len(phases), steps)


def test_steps_follow_the_shares():
    stretches = planned("aabc", [0.5, 0.25, 0, 0.25], 100)
    assert [stretch.steps for stretch in stretches] == [range(50), range(50, 75), range(75, 100)]
    assert [len(stretch.stage_steps) for stretch in stretches] == [75, 75, 25]


def test_every_step_is_planned_once_and_every_stage_gets_one():
    rng = np.random.default_rng(0)
    for steps in rng.integers(1, 30, 300).tolist():
        stages = sorted(rng.choice(list("abcd"), rng.integers(1, 7)))
        stretches = planned(stages, rng.random(len(stages)) ** 4, steps)
        assert [step for stretch in stretches for step in stretch.steps] == list(range(steps))
        assert {stretch.phase.stage for stretch in stretches} == set(sorted(set(stages))[:steps])


def test_each_stage_warms_up_and_decays():
    config = TrainConfig(".")
    for stretch in planned("ab", [1, 1], 400):
        rates = [stretch.learning_rate(config, s, stretch.steps.start) for s in stretch.steps]
        cosine = optax.cosine_decay_schedule(0.01, 200)(np.arange(200))
        np.testing.assert_allclose(rates, cosine * np.minimum(1, np.arange(1, 201) / 10), atol=1e-8)


@pytest.mark.parametrize(("override", "expected"), [(None, 0.01), (1e-4, 1e-4)])
def test_constant_rate(override, expected):
    config = TrainConfig(".", schedule="constant", learning_rate=override)
    (stretch,) = planned("a", [1], 50)
    assert {stretch.learning_rate(config, step, 0) for step in stretch.steps} == {expected}
