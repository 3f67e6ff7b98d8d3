"""How well a moved shape fits its target, judged without labels."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Int
from scipy.spatial import KDTree

from jaxmorph.geometry.cells import Points
from jaxmorph.geometry.mesh import area_vectors

_SAMPLES, _TREE_POINTS = 3000, 50_000


@dataclass(frozen=True)
class Report:
    """Distances are means to the nearest target point, as fractions of the target's size.

    The size is four times the median distance from the centre, about a body's height.
    `coverage` is the share of the target that the result comes close to, and `stretch` the
    median relative change of edge length. A result with `problems` is not a success.
    """

    distance_before: float
    distance_after: float
    coverage: float
    stretch: float
    mirrored: bool
    problems: tuple[str, ...] = ()

    def __str__(self) -> str:
        lines = [
            f"distance to target  {self.distance_before:.2%} -> {self.distance_after:.2%}"
            " of its size",
            f"coverage            {self.coverage:.1%}",
            f"stretch             {self.stretch:.1%}",
            f"mirrored            {'yes' if self.mirrored else 'no'}",
        ]
        return "\n".join(lines + [f"FAILED: {problem}" for problem in self.problems])


def _some(count: int, most: int) -> Int[np.ndarray, " k"]:
    if count <= most:
        return np.arange(count)
    return np.random.default_rng(0).choice(count, most, replace=False)


def _size(points: Points) -> float:
    return 4 * float(np.median(np.linalg.norm(points - np.median(points, axis=0), axis=1))) + 1e-300


def _spacing(tree: KDTree) -> float:
    """The usual distance to the fourth neighbour, which duplicates hardly disturb."""
    gaps = tree.query(tree.data[_some(tree.n, 500)], [min(5, tree.n)])[0]
    return float(np.median(gaps))


def _is_mirrored(before: Points, after: Points, faces: Int[np.ndarray, "f 3"] | None) -> bool:
    before, after = ((p - p.mean(axis=0)) / _size(p) for p in (before, after))
    if faces is None:
        spread = np.linalg.eigvalsh(before.T @ before)
        return bool(spread[0] > 0.05 * spread[2] and np.linalg.det(after.T @ before) < 0)
    old, new = (np.sum(p[faces[:, 0]] * area_vectors(p, faces)) / 3 for p in (before, after))
    # A sheet encloses too little volume to have a handedness.
    return bool(abs(old) > 2e-3 and new / old < -0.2)


def report_on(
    before: Points, after: Points, target: Points, faces: Int[np.ndarray, "f 3"] | None = None
) -> Report:
    """Judge the move from `before` to `after`. Without faces, neighbours stand in for edges."""
    if not np.isfinite(after).all():
        return Report(np.nan, np.nan, 0, np.nan, False, ("the result is not finite",))
    kept = _some(len(before), _TREE_POINTS)
    goal, moved = KDTree(target[_some(len(target), _TREE_POINTS)]), KDTree(after[kept])
    size, probes = _size(goal.data), _some(len(before), _SAMPLES)
    # Far queries are slow to settle exactly, and a report needs no more than this.
    gaps = [goal.query(points[probes], eps=0.02)[0] for points in (before, after)]
    growth = _size(moved.data) / _size(before[kept])
    start = KDTree(before[kept])
    close = max(0.02 * size, _spacing(goal), min(growth, 2) * _spacing(start))
    covered = moved.query(goal.data[_some(goal.n, _SAMPLES)], distance_upper_bound=close)[0]
    coverage, on_target = float(np.isfinite(covered).mean()), np.mean(gaps[1] < close)

    if faces is None or not len(faces):
        faces, tails = None, kept[_some(len(kept), _SAMPLES)]
        heads = kept[start.query(before[tails], [min(4, start.n)])[1][:, 0]]
    else:
        tails, heads = faces[_some(len(faces), _TREE_POINTS), :2].T
    old, new = (np.linalg.norm(p[tails] - p[heads], axis=1) for p in (before, after))
    ratios = new[old > 0] / old[old > 0] if old.any() else np.ones(1)
    mirrored = _is_mirrored(before, after, faces)

    distances = [float(gap.mean()) / size for gap in gaps]
    collapsed = _size(moved.data) < 0.25 * size or np.mean(ratios < 0.1 * np.median(ratios)) > 0.15
    still = np.linalg.norm(after[probes] - before[probes], axis=1).mean() < 0.1 * gaps[0].mean()
    checks = {
        "the result did not move": still and on_target < 0.8,
        "the result collapsed": collapsed or not np.median(ratios),
        "the result tore": np.mean((new > 6 * np.median(ratios) * old) & (new > 2 * close)) > 0.005,
        "the result lies far from the target": on_target < 0.5 and coverage < 0.5,
        "the result covers little of the target": on_target >= 0.5 and coverage < 0.3,
    }
    problems = tuple(problem for problem, found in checks.items() if found)
    stretch = float(np.median(np.abs(ratios - 1)))
    return Report(distances[0], distances[1], coverage, stretch, mirrored, problems)
