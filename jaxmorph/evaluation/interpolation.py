"""Interpolation benchmarks: the distortion along a morph, and how near the target it ends."""

from typing import Any

import numpy as np

from jaxmorph.datasets.benchmarks import Pair
from jaxmorph.evaluation.baselines import Frames, arap_interpolation, straight_line
from jaxmorph.evaluation.metrics import (
    conformal_distortion,
    cumulative_curve,
    edge_stretch,
    nearest_distances,
)
from jaxmorph.evaluation.pairs import FRAMES_APART, TrackedPair
from jaxmorph.evaluation.result import Curves, Evaluation, format_table
from jaxmorph.geometry.mesh import Vertices, unit_area_frame
from jaxmorph.geometry.rigid import best_turns
from jaxmorph.io.shape import Shape
from jaxmorph.sharding import Arrays

FRAMES = 2 * FRAMES_APART + 1
LARGE_MOTION = 0.15
# One collapsed triangle would otherwise make a mean infinite.
DISTORTION_CAP = 100.0
PATHS = ("jaxmorph", "straight line", "ARAP")
ENDS = ("first frame", "last frame")
DISTORTIONS, DISTANCES = np.linspace(2, 2.2, 101), np.linspace(0, 10, 101)
_HEADINGS = {
    "distortion": "distortion - 2",
    "stretch": "middle stretch",
    "to_truth": "to true frames x 100",
    "distance": "to target x 100",
    "chamfer": "Chamfer x 10,000",
}


def morph_pair(pair: Pair, **settings: Any) -> Arrays:
    """`settings` are those of `interpolate_shapes`."""
    from jaxmorph.morphing.shapes import interpolate_shapes

    morph = interpolate_shapes(pair.source.shape, pair.target.shape, frames=FRAMES, **settings)
    return score_morph(pair, morph.vertices, morph.target.vertices)


def score_morph(pair: Pair, frames: Frames, target: Vertices) -> Arrays:
    """Measures named `path/measure`, with the source at unit area. `target` is in its frame."""
    source = pair.source.shape
    unit = unit_area_frame(source.vertices, source.faces)
    frames, target = unit.normalise(frames), unit.normalise(target)
    start, times = Shape(frames[0], source.faces), np.linspace(0, 1, FRAMES)
    paths = (
        frames,
        straight_line(frames[0], frames[-1], times),
        arap_interpolation(frames[0], frames[-1], source.faces, times),
    )
    scores: dict[str, Any] = {"motion": _motion(pair)}
    for name, path in zip(PATHS, paths, strict=True):
        distortion = conformal_distortion(start, path[1:-1])
        scores[f"{name}/distortion"] = np.minimum(distortion, DISTORTION_CAP).mean() - 2
        scores[f"{name}/stretch"] = edge_stretch(start, path[FRAMES // 2]).mean()
        scores[f"{name}/curve"] = cumulative_curve(distortion, DISTORTIONS)
        if isinstance(pair, TrackedPair):
            true = unit.normalise(pair.between)
            gaps = [_gap_after_rigid_fit(*both) for both in zip(path[2:-1:2], true, strict=True)]
            scores[f"{name}/to_truth"] = 100 * np.mean(gaps)
    for name, end in zip(ENDS, frames[[0, -1]], strict=True):
        there, back = 100 * nearest_distances(end, target), 100 * nearest_distances(target, end)
        scores[f"{name}/distance"] = there.mean()
        scores[f"{name}/chamfer"] = np.mean(there**2) + np.mean(back**2)
        scores[f"{name}/curve"] = cumulative_curve(np.r_[there, back], DISTANCES)
    return {name: np.asarray(value) for name, value in scores.items()}


def _motion(pair: Pair) -> float:
    """How far true partners lie apart, at unit area and with rigid motion taken out."""
    ends = [
        unit_area_frame(shape.vertices, shape.faces).normalise(shape.vertices[rows])
        for shape, rows in zip((pair.source.shape, pair.target.shape), pair.truth(), strict=True)
    ]
    return _gap_after_rigid_fit(*ends)


def _gap_after_rigid_fit(a: Vertices, b: Vertices) -> float:
    a, b = a - a.mean(axis=0), b - b.mean(axis=0)
    return float(np.linalg.norm(b @ best_turns(b, a).T - a, axis=1).mean())


def summarise_morphs(pairs: list[Pair], scores: list[Arrays]) -> Evaluation:
    large = [score for score in scores if score["motion"] >= LARGE_MOTION]
    groups = {"all": scores} | ({"large motion": large} if large else {})
    means = {
        group: {key: np.mean([score[key] for score in members], axis=0) for key in scores[0]}
        for group, members in groups.items()
    }
    summary = {group: dict(pairs=len(groups[group]), **_nested(means[group])) for group in groups}
    records = [
        {"source": pair.source.name, "target": pair.target.name} | _nested(score)
        for pair, score in zip(pairs, scores, strict=True)
    ]
    tables, panels = [], []
    for names, measure, thresholds in (
        (PATHS, "conformal distortion", DISTORTIONS),
        (ENDS, "distance to the target × 100", DISTANCES),
    ):
        header = ["", "pairs", "", *(_HEADINGS[key] for key in summary["all"][names[0]])]
        rows = [[g, s["pairs"], n, *s[n].values()] for g, s in summary.items() for n in names]
        tables.append(format_table(header, rows))
        shares = {name: means["all"][f"{name}/curve"].tolist() for name in names}
        panels.append(Curves(measure, thresholds.tolist(), shares))
    return Evaluation(summary, records, panels, "\n\n".join(tables))


def _nested(score: Arrays) -> dict[str, Any]:
    nested: dict[str, Any] = {"motion": float(score["motion"])}
    for key, value in score.items():
        name, _, measure = key.partition("/")
        if measure in _HEADINGS:
            nested.setdefault(name, {})[measure] = float(value)
    return nested
