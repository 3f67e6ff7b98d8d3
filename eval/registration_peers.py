"""CPD (pycpd, probreg) and non-rigid ICP (trimesh) as benchmark methods, with settings to try."""

from collections.abc import Callable
from itertools import product

import numpy as np
import pycpd
import trimesh
from scipy.spatial import Delaunay, KDTree
from scipy.spatial.distance import cdist

from jaxmorph.evaluation.registration import Trial
from jaxmorph.geometry.decimate import decimate

# Both solve a system in the template's points, so they get a thousand and interpolate the rest.
PEER_POINTS = 1000


def _by_pycpd(
    template: np.ndarray, reference: np.ndarray, alpha: float, beta: float, w: float
) -> np.ndarray:
    fit = pycpd.DeformableRegistration(
        X=reference, Y=template, alpha=alpha, beta=beta, w=w, max_iterations=50, tolerance=1e-5
    )
    fit.register()
    return fit.W


def by_probreg(
    template: np.ndarray, reference: np.ndarray, alpha: float, beta: float, w: float
) -> np.ndarray:
    from probreg.cpd import registration_cpd

    # Its beta is the kernel's variance.
    fit = registration_cpd(template, reference, "nonrigid", w, 50, 1e-5, beta=beta**2, lmd=alpha)
    return fit.transformation.w


def cpd(
    trial: Trial, alpha: float, beta: float, w: float = 0.0, solve: Callable = _by_pycpd
) -> np.ndarray:
    """Coherent point drift. Its Gaussian kernel carries the motion to the probes."""
    size = np.linalg.norm(trial.source.vertices.std(axis=0))
    rng = np.random.default_rng(0)
    template = rng.permutation(trial.template)[:PEER_POINTS] / size
    reference = rng.permutation(trial.reference)[: 3 * PEER_POINTS // 2] / size
    kernel = np.exp(-cdist(trial.probes / size, template, "sqeuclidean") / (2 * beta**2))
    return trial.probes + size * kernel @ solve(template, reference, alpha, beta, w)


def non_rigid_icp(
    trial: Trial, stiffness: float, rigid_first: bool, reach: float = 0.4
) -> np.ndarray:
    """Amberg's method. It needs a mesh, so it gets the template's clean one."""
    vertices, faces = trial.source.vertices, trial.source.faces
    if not len(faces):
        faces = Delaunay(vertices @ np.linalg.eigh(np.cov(vertices.T))[1][:, 1:]).simplices
    vertices, faces, _ = decimate(vertices, faces.astype(np.int64), PEER_POINTS)
    mesh = trimesh.Trimesh(vertices, faces)
    mesh.update_faces(mesh.nondegenerate_faces())
    mesh = max(mesh.split(only_watertight=False, repair=False), key=lambda part: part.area)
    rest = np.array(mesh.vertices)
    rigid = np.eye(4)
    if rigid_first:
        rigid = trimesh.registration.icp(rest, trial.reference, reflection=False, scale=False)[0]
    moved = trimesh.registration.nricp_amberg(
        mesh.apply_transform(rigid),
        trimesh.PointCloud(trial.reference),
        steps=[[stiffness * share, 0, 0, 5] for share in (8, 4, 2, 1)],
        eps=1e-6,
        distance_threshold=reach,
        use_faces=False,
    )
    distances, near = KDTree(rest).query(trial.probes, 4)
    weights = 1 / (distances**2 + 1e-12)
    bend = np.einsum("nk,nki->ni", weights, (moved - trimesh.transform_points(rest, rigid))[near])
    return trimesh.transform_points(trial.probes, rigid) + bend / weights.sum(axis=1, keepdims=True)


PEERS = {"CPD": cpd, "non-rigid ICP": non_rigid_icp}
SETTINGS = {
    "CPD": [{"alpha": a, "beta": b} for a, b in product((3, 50, 1000, 30_000), (0.4, 1, 2.5))],
    "non-rigid ICP": [
        {"stiffness": s, "rigid_first": r}
        for s, r in product((0.003, 0.02, 0.15, 1), (False, True))
    ],
}
# Tried on top of the best settings for clean clouds.
SPOILED_SETTINGS = {
    "CPD": [{"w": w} for w in (0.0, 0.3, 0.8)],
    "non-rigid ICP": [{"reach": reach} for reach in (0.03, 0.1, 0.4)],
}
