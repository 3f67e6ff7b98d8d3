"""Keep a fit from sliding a shape that was in the right place already.

Across a surface a fit is exact, but along it, it is a guess. An earlier placement that lay as
near the surface is the better guess: the shapes as they lie, or a network trained on their kind.
"""

import numpy as np
from jaxtyping import Float
from scipy.spatial import KDTree

from jaxmorph.geometry.cells import Points
from jaxmorph.geometry.geodesics import edge_graph
from jaxmorph.geometry.mesh import lengths
from jaxmorph.geometry.working import WorkingCopy
from jaxmorph.report.evidence import Evidence

# Chosen on a galloping horse and generated shapes; lengths are in √area. A placement is off along
# the surface by about this many times its distance from it, and a fit by this times its strain.
_ALONG_PER_ACROSS, _SLIDE_PER_STRAIN = 3.0, 0.15
# No fit is surer than a fraction of the points' spacing.
_LEAST_SLIDE = 0.004
# That distance is a mean over so many rings of neighbours, with this much of the whole shape's.
_RINGS, _WHOLE_SHARE = 20, 0.3
# A local gain below this share of the samples' own scatter is chance.
_CHANCE = 0.5
# From this far on, a placement is simply wrong.
_FAR = 0.04
# A fit this far from a placement, in the mean, is another match, and no blend of the two is one.
_NO_SLIDE = 0.12
# So many vertices show whether any weight can exceed this.
_PROBES, _NEGLIGIBLE = 400, 0.003


def restraint(
    work: WorkingCopy,
    other: WorkingCopy,
    earlier: Points,
    bent: Points,
    evidence: Evidence,
    trained: bool,
) -> Float[np.ndarray, "n 1"]:
    """The weight of `earlier` against `bent` at each vertex, by their variances.

    A `trained` network's placement errs alike in all directions.
    """
    tree, held = KDTree(other.vertices, balanced_tree=False), np.asarray(evidence.held)

    def squared_gaps(points: Points, rank: int = 1) -> Float[np.ndarray, " n"]:
        distances, nearest = (
            a[:, 0] for a in tree.query(points, [rank], distance_upper_bound=_FAR)
        )
        nearest = np.minimum(nearest, tree.n - 1)
        across = np.einsum("nd,nd->n", points - other.vertices[nearest], other.normals[nearest])
        # Beyond a rim, a point in the surface's plane is still not on it.
        beside = np.maximum(distances - np.sqrt(other.areas[nearest]), 0)
        return np.minimum(across**2 + beside**2, _FAR**2)

    weights, spread = work.areas * held + 1e-12, 1 if trained else _ALONG_PER_ACROSS**2
    strain = min(np.average(evidence.strain, weights=weights), 0.1)
    fit = (_SLIDE_PER_STRAIN * strain) ** 2 + _LEAST_SLIDE**2
    apart = np.average(lengths(bent - earlier), weights=weights) / _NO_SLIDE

    def share(variance: np.ndarray) -> np.ndarray:
        # Squared, so that a placement which is plainly wrong has no weight at all.
        return fit**2 / (fit**2 + (spread * variance) ** 2) / (1 + apart**4)

    def gains(some: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        # A fit can hug the samples more closely than the true surface does, as their own gaps show.
        noise = squared_gaps(other.vertices[tree.query(bent[some], eps=1)[1]], rank=2) / 2
        gained = squared_gaps(earlier[some]) - np.maximum(squared_gaps(bent[some]), noise)
        return gained, np.maximum(np.average(gained, weights=weights[some]), 0), noise.mean()

    if share(_WHOLE_SHARE * gains(slice(None, None, len(bent) // _PROBES + 1))[1]) < _NEGLIGIBLE:
        return np.zeros((len(bent), 1))
    gained, whole, noise = gains(slice(None))
    local, links = held * gained + (1 - held) * whole, edge_graph(work.vertices, work.links).sign()
    degrees = links.sum(axis=1) + 1
    for _ in range(_RINGS):
        local = (local + links @ local) / degrees
    return share(np.maximum(local - _CHANCE * noise, 0) + _WHOLE_SHARE * whole)[:, None]
