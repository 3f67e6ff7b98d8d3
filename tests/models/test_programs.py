from typing import NamedTuple

import jax
import numpy as np
import pytest

from jaxmorph.models import programs


@programs.storable
class Both(NamedTuple):
    total: object
    product: object


@pytest.fixture
def traces(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXMORPH_CACHE", str(tmp_path))
    return []


def run_afresh(traces, a, b):
    """As a new process would, with nothing in memory."""

    def both(pair):
        traces.append(pair)
        return Both(pair["a"] + pair["b"], pair["a"] * pair["b"])

    found = programs.program(both)({"a": a, "b": b})
    np.testing.assert_array_equal([found.total, found.product], [a + b, a * b])
    return len(traces)


def test_a_trace_is_reused_until_the_types_or_the_code_change(traces, monkeypatch):
    assert run_afresh(traces, np.arange(3.0), 2.0) == run_afresh(traces, np.ones(3), 5.0) == 1
    assert run_afresh(traces, np.arange(4.0), 2.0) == 2
    with jax.default_matmul_precision("bfloat16"):
        assert run_afresh(traces, np.arange(4.0), 2.0) == 3
    monkeypatch.setattr(programs, "_code", lambda: "another release")
    assert run_afresh(traces, np.arange(4.0), 2.0) == 4


def test_a_damaged_trace_is_made_again(traces, tmp_path):
    run_afresh(traces, np.arange(3.0), 2.0)
    (entry,) = tmp_path.rglob("program*")
    entry.write_bytes(entry.read_bytes()[:-200])
    assert run_afresh(traces, np.arange(3.0), 2.0) == run_afresh(traces, np.ones(3), 2.0) == 2
