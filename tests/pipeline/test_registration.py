"""The whole call, with the bundled weights."""

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from jaxmorph.datasets.sequences import thin_plate
from jaxmorph.errors import InputError
from jaxmorph.io.read import load_shape
from jaxmorph.pipeline.models import ASSETS
from jaxmorph.pipeline.register_config import RegisterOptions
from jaxmorph.pipeline.registration import register_shapes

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
