import numpy as np
import pytest
from bodies import BOWED, REST

from jaxmorph.report.report import report_on

LINKS, ALL = REST.faces[:, :2], np.ones(len(BOWED), bool)


@pytest.mark.parametrize(
    ("after", "problem"),
    [
        (REST.vertices, "did not move"),
        (0.05 * BOWED, "collapsed"),
        (BOWED + [0, 0, 0.5], "far from"),
        (BOWED * np.nan, "finite"),
    ],
)
def test_failures_are_named(after, problem):
    report = report_on(REST.vertices, after, BOWED, LINKS, ALL, ALL)
    assert any(problem in found for found in report.problems) and "FAILED" in str(report)


def test_a_true_result_passes_even_onto_a_part():
    seen = BOWED[:, 1] > 0.1
    report = report_on(REST.vertices, BOWED, BOWED[seen], LINKS, seen, ALL[seen])
    assert (report.distance_after, report.coverage, report.problems) == (0, 1, ())
    assert report.distance_before > 0.02


@pytest.mark.parametrize(("error", "fails"), [(0.02, False), (0.2, True), (np.nan, True)])
def test_the_expected_error_gives_the_verdict(error, fails):
    report = report_on(REST.vertices, BOWED, BOWED, LINKS, ALL, ALL)
    assert bool(report.of_match("points", 1, error, False).problems) == fails
