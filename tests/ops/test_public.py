"""The public operations on plain arrays."""

import jax
import numpy as np
import pytest
from ops.graphs import neighbours, wheel
from scipy.spatial.distance import cdist

from jaxmorph import ops

VERTICES, FACES = wheel(12)
COUNT = len(VERTICES)
BENT = VERTICES + 0.1 * np.sin(3 * VERTICES[:, ::-1])


def test_faces_serve_as_edges_even_when_traced():
    expected = float(ops.arap_energy(VERTICES, BENT, ops.build_edges(FACES, COUNT)))
    assert expected > 1e-3
    for energy in ops.arap_energy, jax.jit(ops.arap_energy):
        assert energy(VERTICES, BENT, FACES) == pytest.approx(expected, rel=1e-5)


def test_the_forward_derivative_of_arap_matches_finite_differences():
    step = np.random.default_rng(0).normal(size=BENT.shape).astype(np.float32)
    energy = jax.jit(lambda t: ops.arap_energy(VERTICES + t * step, BENT - t * step, FACES))
    assert jax.jacfwd(energy)(0.0) == pytest.approx(
        float(energy(1e-3) - energy(-1e-3)) / 2e-3, rel=0.01
    )


def test_segment_reductions_take_a_row_for_each_edge():
    edges, rings = ops.build_edges(FACES, COUNT), neighbours(FACES, COUNT)
    for reduce, plain in (ops.segment_max, np.max), (ops.segment_mean, np.mean):
        expected = [plain(VERTICES[ring], axis=0) for ring in rings]
        np.testing.assert_allclose(reduce(VERTICES[edges.target], edges), expected, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_farthest_points_are_the_greedy_choice(seed):
    points = np.random.default_rng(seed).normal(size=(128, 3))
    chosen = [seed]
    for _ in range(19):
        chosen.append(cdist(points[:100], points[chosen]).min(axis=1).argmax())
    found = ops.farthest_points(points, np.arange(128) < 100, np.array([seed]), 20)
    np.testing.assert_array_equal(found[0], chosen)


def test_a_point_map_survives_the_way_through_a_functional_map():
    rng = np.random.default_rng(0)
    basis, order = np.linalg.qr(rng.normal(size=(30, 12))).Q, rng.permutation(30)
    source, target = (ops.Spectrum(np.arange(12.0), b, b, None) for b in (basis[order], basis))
    functional_map = ops.to_functional_map(source, target, order)
    assert ops.orthogonality_loss(functional_map) < 1e-9
    assert ops.bijectivity_loss(functional_map, 2 * functional_map.T) == pytest.approx(24, rel=1e-4)
    np.testing.assert_array_equal(ops.to_point_map(source, target, functional_map), order)


@pytest.mark.parametrize(
    "call",
    [
        lambda: ops.arap_energy(VERTICES, BENT[1:], FACES),
        lambda: ops.arap_energy(VERTICES, BENT, ops.build_edges(FACES, COUNT + 1)),
        lambda: ops.edge_conv(VERTICES, np.ones((3, 8)), np.ones(3), np.ones((2, 2)), FACES),
        lambda: ops.segment_sum(VERTICES, ops.build_edges(FACES)),
        lambda: ops.scatter(np.ones(COUNT), VERTICES, 8),
        lambda: ops.sample(np.ones((4, 4, 5, 1)), VERTICES),
        lambda: ops.convolve(np.ones((4, 4, 4, 2)), np.ones((3, 3, 3, 1, 1))),
        lambda: ops.geodesic_loss(np.ones((3, 4)), np.ones((4, 4)), np.ones((3, 3))),
        lambda: ops.registration_loss(VERTICES, VERTICES[:1]),
        lambda: ops.nearest_rotation(np.ones((3, 4))),
    ],
)
def test_wrong_shapes_are_refused(call):
    with pytest.raises(AssertionError, match="Chex"):
        call()


def test_faces_out_of_range_are_refused():
    with pytest.raises(ValueError, match="from 0 to 4"):
        ops.build_edges(FACES, 5)
