"""How well a moved shape fits its target, judged without labels."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Int
from scipy.spatial import KDTree

from jaxmorph.geometry.cells import Points
from jaxmorph.geometry.mesh import lengths
from jaxmorph.report.verdict import FAILING_ERROR

# These catch only gross failures, and no sound result on training shapes comes near them.
# Within this share of the size, or the points' spacing, a point is on a shape.
_CLOSE = 0.02
_NEXT_TO_NOTHING, _COLLAPSED, _MOSTLY = 0.1, 0.25, 0.8


@dataclass(frozen=True)
class Report:
    """Distances are means to the nearest target point, as fractions of the target's size.

    The size is four times the median distance from the centre, about a body's height.
    `coverage` is the share of the target that the result comes close to, and `stretch` the
    median relative change of edge length. `method` gave the first map, `matched` is the share of
    the source that has a partner, and `expected_error` is the usual mean geodesic error, in √area,
    of results that look like this one. A result with `problems` is not a success.
    """

    distance_before: float
    distance_after: float
    coverage: float
    stretch: float
    mirrored: bool
    problems: tuple[str, ...] = ()
    method: str = ""
    matched: float = 1.0
    expected_error: float = 0.0

    def of_match(
        self, method: str, matched: float, expected_error: float, mirrored: bool
    ) -> "Report":
        wrong = ("the match is probably wrong",) * (not expected_error <= FAILING_ERROR)
        facts = {"method": method, "matched": matched, "expected_error": float(expected_error)}
        return replace(self, mirrored=mirrored, problems=self.problems + wrong, **facts)  # type: ignore[arg-type]

    @property
    def summary(self) -> str:
        verdict = "; ".join(f"FAILED: {problem}" for problem in self.problems) or "no problems"
        return f"by {self.method}, {self.matched:.0%} matched, {verdict}"

    def __str__(self) -> str:
        lines = [
            f"method              {self.method}",
            f"distance to target  {self.distance_before:.2%} -> {self.distance_after:.2%}"
            " of its size",
            f"matched             {self.matched:.1%}",
            f"coverage            {self.coverage:.1%}",
            f"stretch             {self.stretch:.1%}",
            f"mirrored            {'yes' if self.mirrored else 'no'}",
            f"expected error      {self.expected_error:.1%} of the root of the area",
        ]
        return "\n".join(lines + [f"FAILED: {problem}" for problem in self.problems])


def size_of(points: Points) -> float:
    return 4 * float(np.median(np.linalg.norm(points - np.median(points, axis=0), axis=1))) + 1e-300


def _spacing(tree: KDTree) -> float:
    """The usual distance to the fourth neighbour, which duplicates hardly disturb."""
    gaps = tree.query(tree.data[:: tree.n // 500 + 1], [min(5, tree.n)])[0]
    return float(np.median(gaps))


def report_on(
    before: Points,
    after: Points,
    target: Points,
    links: Int[np.ndarray, "e 2"],
    matched: Bool[np.ndarray, " n"],
    target_matched: Bool[np.ndarray, " m"],
) -> Report:
    """Measure a working copy's move from `before` to `after`, on the parts with partners."""
    if not np.isfinite(after).all():
        return Report(np.nan, np.nan, 0, np.nan, False, ("the result is not finite",))
    ours, theirs = (seen if seen.any() else ~seen for seen in (matched, target_matched))
    goal, moved, size = KDTree(target), KDTree(after), size_of(target[theirs])
    # Far queries are slow to settle exactly, and a report needs no more than this.
    gaps = [goal.query(points[ours], eps=0.02)[0] for points in (before, after)]
    close = max(_CLOSE * size, _spacing(goal), _spacing(KDTree(before)))
    covered = np.isfinite(moved.query(target, distance_upper_bound=close)[0])
    on_target, reached = np.mean(gaps[1] < close), covered[theirs].mean()
    old, new = (lengths(np.subtract(*points[links.T])) for points in (before, after))
    ratios = new[old > 0] / old[old > 0] if old.any() else np.ones(1)

    still = lengths(after - before)[ours].mean() < _NEXT_TO_NOTHING * gaps[0].mean()
    shrunk = np.mean(ratios <= _NEXT_TO_NOTHING * np.median(ratios))
    checks = {
        "the result did not move": still and on_target < _MOSTLY,
        "the result collapsed": size_of(after[ours]) < _COLLAPSED * size or shrunk > _COLLAPSED,
        "the result lies far from the target": on_target < 0.5 or reached < 0.5,
    }
    problems = tuple(problem for problem, found in checks.items() if found)
    before_gap, after_gap = (float(gap.mean()) / size for gap in gaps)
    stretch = float(np.median(np.abs(ratios - 1)))
    return Report(before_gap, after_gap, float(covered.mean()), stretch, False, problems)
