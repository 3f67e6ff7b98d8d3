"""The whole call, with the bundled weights."""

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from jaxmorph.datasets.sequences import thin_plate
from jaxmorph.errors import InputError
from jaxmorph.io.read import load_shape
from jaxmorph.models.store import ASSETS
from jaxmorph.registration.options import RegisterOptions
from jaxmorph.registration.shapes import register_shapes

BODY = load_shape(ASSETS / "demo" / "source.ply")
POINTS = BODY.vertices - BODY.vertices.mean(axis=0)
POINTS /= np.ptp(POINTS[:, 1])
TURN = Rotation.from_rotvec([1.0, 2.0, -0.5]).as_matrix()


def bowed(points):
    """The upper body bent forwards, by up to 50 degrees."""
    angles = np.clip(4 * points[:, 1:2], 0, 0.9) * [1, 0, 0]
    return Rotation.from_rotvec(angles).apply(points)


def error(moved, partners):
    return np.linalg.norm(moved - partners, axis=1).mean()


TRUTH = bowed(POINTS)
REFERENCE = np.random.default_rng(0).permutation(TRUTH)[:2500]
CLOSE = error(POINTS, TRUTH) / 4


@pytest.fixture(scope="module")
def result():
    return register_shapes(POINTS, REFERENCE)


def test_points_reach_their_true_partners(result):
    assert error(result.vertices, TRUTH) < CLOSE
    assert not result.report.problems
    residuals, nearest = KDTree(REFERENCE).query(result.vertices)
    np.testing.assert_array_equal(result.template_to_reference, nearest)
    np.testing.assert_allclose(result.residuals, residuals)


def test_the_warp_moves_points_that_it_was_not_fitted_on(result):
    centres = POINTS[BODY.faces].mean(axis=1)
    assert error(result.warp(centres), bowed(centres)) < CLOSE


def test_order_and_duplicates_change_nothing(result):
    order = np.random.default_rng(1).permutation(len(POINTS))
    other = register_shapes(POINTS[order], np.r_[REFERENCE[::-1], REFERENCE[:900]])
    np.testing.assert_allclose(other.vertices, result.vertices[order], atol=1e-9)


def test_the_networks_alone_work_in_any_units():
    options = RegisterOptions(rigid_start=False, polish=False)
    moved = register_shapes(1e6 + 1e-3 * POINTS, 1e6 + 1e-3 * REFERENCE, options=options).vertices
    assert error((moved - 1e6) / 1e-3, TRUTH) < CLOSE


@pytest.mark.parametrize("turn", [TURN, np.diag([-1, 1, -1])], ids=["turned", "backwards"])
def test_a_turned_scaled_and_distant_reference_is_found(turn):
    moved = register_shapes(POINTS, 1e6 + 1000 * REFERENCE @ turn).vertices
    assert error((moved - 1e6) @ turn.T / 1000, TRUTH) < CLOSE


@pytest.mark.parametrize("turn", [np.eye(3), TURN], ids=["shifted", "turned"])
def test_a_copy_comes_out_exact(turn):
    copy = 5 + 3 * POINTS @ turn
    np.testing.assert_allclose(register_shapes(POINTS, copy[::-1]).vertices, copy, atol=1e-8)


def test_noise_and_far_strays_are_ignored():
    rng = np.random.default_rng(2)
    noise = rng.uniform(TRUTH.min(axis=0), TRUTH.max(axis=0), (1500, 3))
    spoiled = np.r_[REFERENCE, noise, 1e4 * rng.normal(size=(20, 3))]
    moved = register_shapes(np.r_[POINTS, [[0, 50, 0]]], spoiled).vertices
    assert error(moved[:-1], TRUTH) < CLOSE


def test_a_flat_sheet_is_ordinary_input():
    bent = thin_plate(10, side=40).shapes[9].vertices
    grid = np.mgrid[-0.5:0.5:40j, -0.5:0.5:40j, 0:1].reshape(3, -1).T
    flat = grid * 39 * [*np.linalg.norm(bent[[40, 1]] - bent[0], axis=1), 0]
    assert error(register_shapes(flat, bent).vertices, bent) < error(flat, bent) / 2


@pytest.mark.parametrize("count", [2, 3, 9])
def test_a_few_points_on_a_line_give_a_finite_result(count):
    line = np.arange(count)[:, None] * [1.0, 0, 0]
    assert np.isfinite(register_shapes(line, np.r_[line, [[0, 1, 0]]]).vertices).all()


@pytest.mark.parametrize(
    ("points", "cause"),
    [(np.empty((0, 3)), "empty"), (POINTS * np.nan, "not finite"), (np.ones((9, 3)), "identical")],
)
def test_bad_clouds_are_refused(points, cause):
    with pytest.raises(InputError, match=f"reference: .*{cause}"):
        register_shapes(POINTS, points)


def test_the_inverse_warp_leads_back(result):
    assert error(result.warp.inverse()(result.vertices), POINTS) < 2e-3


@pytest.mark.parametrize(("motion", "scale"), [("rigid", 1), ("similar", 2.5)])
def test_a_turned_part_is_met_without_bending(motion, scale):
    truth = scale * POINTS @ TURN + 3
    result = register_shapes(
        POINTS, truth[POINTS[:, 1] > -0.2], options=RegisterOptions(motion=motion)
    )
    assert error(result.vertices, truth) < 2e-3 * scale and result.warp.bend is None
    assert np.linalg.det(result.start) == pytest.approx(
        scale**3, rel=1e-9 if motion == "rigid" else 0.01
    )


def test_rigid_motion_never_rescales_a_copy():
    start = register_shapes(POINTS, 1.1 * POINTS, options=RegisterOptions(motion="rigid")).start
    assert np.linalg.det(start) == pytest.approx(1)


def test_landmarks_settle_a_symmetric_shape():
    sheet = np.mgrid[-1:1:45j, -0.6:0.6:30j, 0:1].reshape(3, -1).T
    turned = sheet * [-1, -1, 1] + 0.1 * sheet[:, :1] ** 2 * [0, 0, 1]
    marks = [0, 29, 1349, 600]
    result = register_shapes(sheet, turned[::-1], landmarks=np.c_[sheet[marks], turned[marks]])
    assert error(result.vertices, turned) < 0.03


def test_a_template_of_a_few_dozen_points():
    few = np.random.default_rng(0).choice(len(POINTS), 48, replace=False)
    result = register_shapes(POINTS[few], REFERENCE)
    assert error(result.vertices, TRUTH[few]) < 2 * CLOSE


def test_a_cloud_that_fits_only_when_mirrored_is_reported_so():
    rng = np.random.default_rng(0)
    ball = rng.normal(size=(2, 3000, 3))
    ball /= np.linalg.norm(ball, axis=2, keepdims=True)
    spots, heights = ball[0, :6], np.linspace(0.3, 1.2, 6)
    lumpy = ball * (1 + np.exp(12 * (ball @ spots.T - 1)) @ heights)[..., None]
    result = register_shapes(lumpy[0], lumpy[1] * [-1, 1, 1] @ TURN)
    assert result.report.mirrored and error(result.vertices, lumpy[0] * [-1, 1, 1] @ TURN) < 0.05


@pytest.mark.parametrize("swap", [False, True])
def test_two_outlines_of_a_few_dozen_points_meet_point_for_point(swap):
    angles = np.linspace(0, 6.2, 40)
    outline = np.c_[np.cos(angles), 0.6 * np.sin(angles)] * (1 + 0.3 * np.sin(3 * angles))[:, None]
    warped = outline + 0.12 * np.sin(1.5 * outline[:, ::-1]) + [0.4, 0]
    template, truth = (warped, outline) if swap else (outline, warped)
    result = register_shapes(template, truth[::-1])
    assert error(result.vertices[:, :2], truth) < 0.02 and not result.report.problems
