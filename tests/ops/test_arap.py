import jax
import numpy as np
import pytest
from ops.graphs import assert_gradients, best_rotation, neighbours, sheet, wheel
from scipy.spatial.transform import Rotation

from jaxmorph.ops.arap import arap_energy, fit_rotations
from jaxmorph.ops.edges import build_edges

COUNT = 25
MESHES = {"wheel": wheel(21), "sheet": sheet()}
TURN = Rotation.from_rotvec([0.3, -2, 1]).as_matrix()
with_gradients = jax.jit(jax.value_and_grad(arap_energy, (0, 1)))


def reference(rest, deformed, faces):
    total = 0
    for i, ring in enumerate(neighbours(faces, COUNT)):
        before, after = rest[ring] - rest[i], deformed[ring] - deformed[i]
        total += np.sum((before @ best_rotation(after.T @ before).T - after) ** 2) / 2
    return total


@pytest.mark.parametrize("mesh", MESHES)
@pytest.mark.parametrize("mirror", [1, -1])
def test_energy_and_gradients_of_a_deformation(mesh, mirror):
    rest, faces = MESHES[mesh]
    deformed = (rest + 0.05 * np.random.default_rng(0).normal(size=rest.shape)) @ TURN * mirror
    energy, gradients = with_gradients(rest, deformed, build_edges(faces, COUNT))
    assert energy == pytest.approx(reference(rest, deformed, faces), rel=1e-4)
    assert_gradients(lambda *a: reference(*a, faces), [rest, deformed], gradients)


@pytest.mark.parametrize("mesh", MESHES)
@pytest.mark.parametrize("turn", [np.eye(3), TURN])
def test_rigid_motion_costs_nothing(mesh, turn):
    rest, faces = MESHES[mesh]
    energy, gradients = with_gradients(rest, rest @ turn.T + 1, build_edges(faces, COUNT))
    assert energy < 1e-9
    np.testing.assert_allclose(gradients, 0, atol=1e-4)


def test_collapse_to_a_point_has_finite_gradients():
    rest, faces = MESHES["wheel"]
    energy, gradients = with_gradients(rest, 0 * rest, build_edges(faces, COUNT))
    assert energy == pytest.approx(reference(rest, 0 * rest, faces), rel=1e-5)
    assert np.isfinite(gradients).all()


def test_flat_patches_recover_the_turn():
    rest, faces = MESHES["sheet"]
    rotations = jax.jit(fit_rotations)(rest, rest @ TURN.T, build_edges(faces, COUNT))
    np.testing.assert_allclose(rotations - TURN, 0, atol=1e-5)
