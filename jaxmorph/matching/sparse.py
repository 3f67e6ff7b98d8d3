"""A cloud of too few points to show a surface: coherent point drift (Myronenko and Song 2010).

Lengths are in the clouds' RMS radius. The settings were chosen on generated bodies and lumps.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
from jaxtyping import Float
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from jaxmorph.deform.warp import Affine, NodeWarp, affine, transform
from jaxmorph.geometry.cells import Points
from jaxmorph.geometry.cleaning import spread_out
from jaxmorph.geometry.mesh import lengths
from jaxmorph.geometry.rigid import best_turns
from jaxmorph.geometry.working import WorkingCopy
from jaxmorph.io.landmarks import Landmarks
from jaxmorph.matching.fitting import Fitted, Moved
from jaxmorph.matching.pair import FirstMap, Pair
from jaxmorph.matching.rigid import Icp, as_placed, principal_axes, similarity
from jaxmorph.report.evidence import Evidence
from jaxmorph.report.verdict import NO_OPINION

# With fewer points than this, neighbours no longer give a normal.
FEWEST_POINTS = 200
_MOST_GOALS, _ROUNDS, _TURNS_KEPT, _NEIGHBOURS = 1000, 30, 3, 8
# The width of the motion's kernel, and its stiffness against a pull of 1.
_COHERENCE, _STIFFNESS = 1.4, 20.0
# The blur of the points falls from either of these: more reaches further, and slides more.
_FIRST_BLURS, _LAST_BLUR = (0.2, 0.35), 0.02
_LANDMARK_PULL = 100.0
# The verdict's signs need a surface. This, in √area, and the distance left stand in for them.
_ERROR_PER_STRAIN = 0.3


def is_sparse(pair: Pair) -> bool:
    return min(len(work.vertices) for work in pair.copies) < FEWEST_POINTS


def _drifted(
    points: Points, goals: Points, marks: np.ndarray, places: Points, first_blur: float
) -> Points:
    """Move `points` smoothly onto the more numerous `goals`, and `points[marks]` to `places`."""
    kernel = np.exp(-cdist(points, points, "sqeuclidean") / (2 * _COHERENCE**2))
    moved = points
    for blur in np.geomspace(first_blur, _LAST_BLUR, _ROUNDS):
        squared = cdist(moved, goals, "sqeuclidean")
        shares = np.exp(-(squared - squared.min(axis=1, keepdims=True)) / (2 * blur**2))
        # Points compete for each goal, and then each pulls equally: a few points are never even.
        for _ in range(2):
            shares /= shares.sum(axis=0) + 1e-2
            shares /= shares.sum(axis=1, keepdims=True)
        wanted, pull = shares @ goals, np.ones(len(points))
        wanted[marks], pull[marks] = places, _LANDMARK_PULL
        rigid = transform(similarity(points, wanted, pull, scale=1), points)
        system = kernel + np.diag(_STIFFNESS * blur**2 / pull / first_blur)
        moved = rigid + kernel @ np.linalg.solve(system, wanted - rigid)
    return moved


def _starts(few: WorkingCopy, many: WorkingCopy, pins: Landmarks) -> Iterator[Affine]:
    if len(pins) >= 3:
        yield similarity(few.vertices[pins[:, 0]], many.vertices[pins[:, 1]], np.ones(len(pins)))
        return
    (ours, radius), (theirs, their_radius) = (
        (w.vertices.mean(axis=0), np.linalg.norm(w.vertices.std(axis=0))) for w in (few, many)
    )
    placed, scale = as_placed(few, many), float(their_radius / radius)
    if abs(np.log(placed[0, 0] / scale)) < 0.25:
        scale = placed[0, 0]
        if np.linalg.norm(placed[:3, 3]) < their_radius:
            yield placed
    axes, their_axes = principal_axes(few.vertices), principal_axes(many.vertices)
    turns = their_axes.T @ Rotation.create_group("O").as_matrix() @ axes
    motions = [affine(scale * turn, theirs - scale * turn @ ours) for turn in (np.eye(3), *turns)]
    yield motions[0]
    icp = Icp(few, many)
    yield from sorted((icp.refined(m, scale, 4) for m in motions[1:]), key=icp.gap)[:_TURNS_KEPT]


def _local_maps(points: Points, moved: Points, scale: float) -> Float[np.ndarray, "n 3 3"]:
    near = KDTree(points).query(points, range(1, min(_NEIGHBOURS, len(points)) + 1))[1]
    return scale * best_turns(points[near], moved[near])


def _moved(work: WorkingCopy, other: WorkingCopy, bent: Points, maps: np.ndarray) -> Moved:
    scale = float(np.linalg.norm(maps[0, 0])) or 1.0
    gaps, nearest = KDTree(other.vertices).query(bent)
    before, after = (lengths(np.subtract(*p[work.links.T])) for p in (scale * work.vertices, bent))
    none, strain = 0 * gaps, np.abs(after - before).sum() / before.sum()
    # Between the other's few points, nothing can be said to be far.
    gaps = gaps * (len(bent) <= len(other.vertices))
    evidence = Evidence(none + 1, none, gaps, none, none, none + strain, gaps)
    return Moved(bent, bent, nearest, maps, scale, evidence)


def sparse_fits(pair: Pair) -> Iterator[Fitted]:
    """One from each likely start. The cloud with fewer points moves, and the other undoes that."""
    step = 1 if len(pair.source.work.vertices) <= len(pair.target.work.vertices) else -1
    (few, many), pins = pair.copies[::step], pair.pins[:, ::step]
    radius = np.linalg.norm(many.vertices.std(axis=0))
    goals = many.vertices[spread_out(many.vertices, _MOST_GOALS)] / radius
    for start, blur in product(_starts(few, many, pins), _FIRST_BLURS):
        placed, places = transform(start, few.vertices) / radius, many.vertices[pins[:, 1]] / radius
        bent = radius * _drifted(placed, goals, pins[:, 0], places, blur)
        maps = _local_maps(few.vertices, bent, float(np.linalg.norm(start[0, :3])))
        undone = NodeWarp(bent, few.vertices, np.linalg.inv(maps))
        their_maps = undone.maps[KDTree(bent).query(many.vertices)[1]]
        there, back = (
            _moved(few, many, bent, maps),
            _moved(many, few, undone(many.vertices), their_maps),
        )[::step]
        moved = (there, back)[::step][0].evidence
        expected = float(np.mean(moved.dissent + _ERROR_PER_STRAIN * moved.strain))
        first = FirstMap("sparse", there.nearest, back.nearest)
        yield Fitted(pair, first, there, back, False, NO_OPINION, expected)
