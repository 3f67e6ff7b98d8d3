from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from jaxmorph.deform.warp import BLOCK, NodeWarp, Warp, affine, load_warp, save_warp
from jaxmorph.errors import InputError
from jaxmorph.models.dispvox.cloud import Cube
from jaxmorph.models.dispvox.register import VoxelWarp

rng = np.random.default_rng(0)
NODES, POINTS = rng.random((12, 3)), rng.random((BLOCK + 5, 3))
TURN = Rotation.from_rotvec([0, 0, np.pi / 2]).as_matrix()
RIGID = NodeWarp(NODES, NODES @ TURN.T + 1, np.tile(TURN, (12, 1, 1)))
FIELDS = rng.normal(0, 0.05, (3, 4, 4, 4, 3)).astype(np.float32)
VOXELS = VoxelWarp(Cube(np.zeros(3), np.ones(3), np.float32(1.5)), FIELDS[0], FIELDS[1:], "nearest")


def test_nodes_that_move_as_one_move_all_space_so():
    np.testing.assert_allclose(RIGID(9 * POINTS), 9 * POINTS @ TURN.T + 1, atol=1e-9)


def test_the_node_warp_is_continuous():
    warp = NodeWarp(NODES, NODES + 0.05 * NODES[::-1], RIGID.maps)
    path = warp(np.linspace([0.0, 0, 0], [1, 1, 1], 20_000))
    assert np.abs(np.diff(path, axis=0)).max() < 2e-3


@pytest.mark.parametrize("bend", [None, RIGID, VOXELS], ids=["rigid", "nodes", "voxels"])
def test_a_saved_warp_moves_points_as_before(tmp_path, bend):
    warp = Warp(affine(TURN, 0.5), bend, affine(2 * np.eye(3), 1e6))
    save_warp(tmp_path / "warp.npz", warp)
    np.testing.assert_array_equal(load_warp(tmp_path / "warp.npz")(POINTS), warp(POINTS))


def test_the_pure_warp_can_be_saved_too(tmp_path):
    save_warp(tmp_path / "warp.npz", VOXELS)
    loaded = load_warp(tmp_path / "warp.npz")
    np.testing.assert_allclose(loaded(POINTS[:50]), VOXELS(POINTS[:50]), atol=1e-6)


def test_version_1_still_loads():
    """The file holds `RIGID`, followed by a doubling."""
    warp = load_warp(Path(__file__).with_name("warp_v1.npz"))
    np.testing.assert_allclose(warp([[1.0, 2, 3]]), [[-2, 4, 8]])


def test_other_files_are_refused_with_the_cause(tmp_path):
    path = tmp_path / "warp.npz"
    with pytest.raises(InputError, match="no such file"):
        load_warp(path)
    for arrays, cause in ({"warp_version": 2}, "version 2, newer"), ({"vertices": NODES}, "not a"):
        np.savez(path, **arrays)
        with pytest.raises(InputError, match=cause):
            load_warp(path)
