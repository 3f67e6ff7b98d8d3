"""Tiny folders laid out like the benchmarks. Every shape is one ellipsoid, renumbered."""

import numpy as np
import trimesh
from scipy.io import savemat

BALL = trimesh.creation.icosphere(1)
POINTS, FACES = np.array(BALL.vertices) * (1, 2, 3), np.array(BALL.faces)


def write_mesh(path, seed):
    """Returns where each vertex of the ellipsoid went."""
    rows = np.random.default_rng(seed).permutation(len(POINTS))
    path.parent.mkdir(parents=True, exist_ok=True)
    trimesh.Trimesh(POINTS[np.argsort(rows)], rows[FACES], process=False).export(path)
    return rows


def remeshed_set(root, names):
    (root / "corres").mkdir(parents=True)
    for seed, name in enumerate(names):
        rows = write_mesh(root / "off" / f"{name}.off", seed)
        np.savetxt(root / "corres" / f"{name}.vts", rows + 1, "%d")
    return root


def faust(folder):
    return remeshed_set(folder / "FAUST_r", [f"tr_reg_{k:03}" for k in range(100)])


def smal(folder):
    root = remeshed_set(folder / "SMAL_r", ["cow", "dog.1", "fox", "lion", "wolf"])
    (root / "train.txt").write_bytes(b"\xef\xbb\xbfcow\r\nlion \r\nwolf\r\n\r\n")
    (root / "test.txt").write_text("dog.1\nfox")
    return root


def shrec20(folder):
    root, truth = folder / "SHREC20" / "SHREC20b_lores", folder / "SHREC20" / "SHREC20b_lores_gts"
    truth.mkdir(parents=True)
    marks = {"bear": [1, 2, 5, 7], "cow": [7, 2, 9], "pig": [9, 1, 2]}
    for seed, (name, labels) in enumerate(marks.items()):
        rows = write_mesh(root / "models" / f"{name}.obj", seed)
        stored = {
            "points": np.uint8(labels)[:, None],
            "verts": np.uint16(rows[labels] + 1)[:, None],
        }
        savemat(truth / f"{name}.mat", stored)
    (root / "test-sets").mkdir()
    (root / "test-sets" / "test-set0.txt").write_text("bear,cow\r\npig,cow")
    (root / "test-sets" / "test-set1.txt").write_text("cow,pig")
    return root.parent


def true_map(pair):
    gaps = pair.source.shape.vertices[:, None] - pair.target.shape.vertices
    return np.linalg.norm(gaps, axis=2).argmin(axis=1)
