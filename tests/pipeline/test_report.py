import numpy as np
import pytest
from bodies import BOWED, REST

from jaxmorph.pipeline.report import report_on

TORN = np.where(BOWED[:, :1] > 0.05, BOWED + [0, 0.3, 0], BOWED)


@pytest.mark.parametrize("faces", [REST.faces, None], ids=["mesh", "cloud"])
@pytest.mark.parametrize(
    ("after", "problem"),
    [
        (REST.vertices, "did not move"),
        (0.05 * BOWED, "collapsed"),
        (TORN, "tore"),
        (BOWED * np.nan, "finite"),
    ],
)
def test_failures_are_named(after, problem, faces):
    report = report_on(REST.vertices, after, BOWED, faces)
    assert any(problem in found for found in report.problems) and "FAILED" in str(report)


def test_a_true_result_passes_and_a_reflection_is_noticed():
    report = report_on(REST.vertices, BOWED, BOWED, REST.faces)
    assert (report.distance_after, report.coverage, report.problems) == (0, 1, ())
    assert report.distance_before > 0.02 and not report.mirrored
    assert report_on(REST.vertices, BOWED * [-1, 1, 1], BOWED, REST.faces).mirrored
