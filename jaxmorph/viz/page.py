"""One offline HTML page that shows morphs and registrations in 3D."""

import base64
import html
import json
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import PurePath
from string import Template
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int, UInt8
from numpy.typing import ArrayLike

from jaxmorph.errors import InputError
from jaxmorph.io.atomic import PathLike
from jaxmorph.io.read import ShapeLike, as_shape
from jaxmorph.io.validate import validated_frames
from jaxmorph.io.write import output_file
from jaxmorph.viz.colours import RESIDUAL_RAMP, UNMATCHED, residual_colours
from jaxmorph.viz.view import choose_view

_TEMPLATE_COLOUR, _REFERENCE_COLOUR = np.array([[235, 140, 60], [170, 175, 185]], np.uint8)
# Browsers cannot hold a string of 512 MB, and crawl well before that.
_MOST_MOVING_VERTICES = 12_000_000
_NOTEBOOK_HEIGHT = 680


@dataclass(frozen=True, eq=False)
class MatchPanel:
    """The source, any morph of it (frames × n × 3) and the target, each in its own colours."""

    source: ShapeLike
    target: ShapeLike
    frames: ArrayLike | None = None
    report_text: str = ""


@dataclass(frozen=True, eq=False)
class RegistrationPanel:
    """The template over the reference, before and after; `residuals` colour the moved points.

    A point whose residual is NaN has no partner, and is grey.
    """

    template: ShapeLike
    reference: ShapeLike
    moved: ArrayLike
    residuals: ArrayLike
    report_text: str = ""


class _Layer(NamedTuple):
    frames: Float[np.ndarray, "frames n 3"]
    faces: Int[np.ndarray, "f 3"]
    colours: UInt8[np.ndarray, "*n 3"]
    overlay: bool = False


class _View(NamedTuple):
    title: str
    note: str
    layers: list[_Layer]


Panel = MatchPanel | RegistrationPanel


def save_page(path: PathLike, panels: Sequence[Panel]) -> None:
    """Write the panels, one under another, as a page that needs no network."""
    page = _page(panels)
    with output_file(path) as file:
        file.write(page.encode())


def notebook_frame(panels: Sequence[Panel]) -> str:
    """The page in a frame of its own, whose scripts cannot reach the notebook."""
    style = f"width: 100%; height: {_NOTEBOOK_HEIGHT}px; border: 0"
    content = html.escape(_page(panels))
    return (
        f'<div><iframe sandbox="allow-scripts" style="{style}" srcdoc="{content}"></iframe></div>'
    )


def _page(panels: Sequence[Panel]) -> str:
    described = [
        _match(panel) if isinstance(panel, MatchPanel) else _registration(panel) for panel in panels
    ]
    assets = resources.files("jaxmorph") / "assets" / "viewer"
    return Template((assets / "page.html").read_text("utf-8")).substitute(
        # Without a "<", no file name can end the script element.
        panels=json.dumps(described).replace("<", "\\u003c"),
        licence=(assets / "three.LICENSE").read_text("utf-8"),
        three=(assets / "three.min.js").read_text("utf-8"),
        viewer=(assets / "viewer.js").read_text("utf-8"),
    )


def _match(panel: MatchPanel) -> dict[str, Any]:
    source, target = as_shape(panel.source, "source"), as_shape(panel.target, "target")
    target_points, remark = _beside(target.vertices, source.vertices)
    start, end = (
        _Layer(points[None], shape.faces, UNMATCHED if shape.colours is None else shape.colours)
        for points, shape in ((source.vertices, source), (target_points, target))
    )
    views = [
        _View("Source", PurePath(source.name).name, [start]),
        _View("Target", PurePath(target.name).name + remark, [end]),
    ]
    if panel.frames is None:
        return _described("Correspondence", views, panel.report_text)
    frames, count = validated_frames(panel.frames, source.faces, "frames")[0], len(source.vertices)
    if frames.shape[1] != count:
        raise InputError(f"frames: have {frames.shape[1]} vertices, but the source has {count}")
    kept = min(len(frames), max(_MOST_MOVING_VERTICES // count, 3))
    shown = frames[np.linspace(0, len(frames) - 1, kept).round().astype(int)]
    views.insert(1, _View("Morph", f"{kept} frames", [start._replace(frames=shown)]))
    return _described("Correspondence and morph", views, panel.report_text)


def _registration(panel: RegistrationPanel) -> dict[str, Any]:
    template = as_shape(panel.template, "template")
    reference = as_shape(panel.reference, "reference")
    moved, residuals = as_shape(panel.moved, "moved").vertices, np.asarray(panel.residuals)
    if moved.shape != template.vertices.shape or residuals.shape != moved.shape[:1]:
        raise InputError("moved and residuals: each must have one row for each template point")
    # A floor on the scale keeps a near-perfect fit from looking red.
    top = max(float(np.quantile(np.nan_to_num(residuals), 0.99)), 0.05 * _radius(moved)) or 1.0

    start, remark = _beside(template.vertices, reference.vertices)
    goal = _Layer(reference.vertices[None], reference.faces, _REFERENCE_COLOUR, overlay=True)
    before = _Layer(start[None], template.faces, _TEMPLATE_COLOUR)
    after = _Layer(moved[None], template.faces, residual_colours(residuals, top))
    first, second = PurePath(template.name).name, PurePath(reference.name).name
    views = [
        _View("Before", f"{first}{remark} over {second}", [before, goal]),
        _View("After", f"{first} moved onto {second}", [after, goal]),
    ]
    ramp = ", ".join(f"rgb({red} {green} {blue})" for red, green, blue in RESIDUAL_RAMP)
    legend = {"colours": ramp, "label": f"{top:.2g} or more"}
    return _described("Registration", views, panel.report_text) | {"legend": legend}


def _radius(points: Float[np.ndarray, "n 3"]) -> float:
    """The distance from the middle that most points lie within; outliers do not count."""
    return float(np.quantile(np.linalg.norm(points - np.median(points, axis=0), axis=1), 0.9))


def _beside(
    points: Float[np.ndarray, "n 3"], anchor: Float[np.ndarray, "m 3"]
) -> tuple[Float[np.ndarray, "n 3"], str]:
    """Bring points to `anchor` if one camera could not show both, and say so."""
    middle, anchor_middle = np.median(points, axis=0), np.median(anchor, axis=0)
    radius, anchor_radius = _radius(points) or 1, _radius(anchor) or 1
    is_near = np.linalg.norm(middle - anchor_middle) < 2 * anchor_radius
    if is_near and 0.5 < radius / anchor_radius < 2:
        return points, ""
    return (points - middle) * (anchor_radius / radius) + anchor_middle, " (centred and scaled)"


def _described(title: str, views: list[_View], report: str) -> dict[str, Any]:
    """What viewer.js draws: the views in one frame, in which they fill about the unit ball."""
    point_sets = [frame for view in views for layer in view.layers for frame in layer.frames]
    up, rotation = choose_view(point_sets)
    sample = np.concatenate([points[:: len(points) // 5000 + 1] for points in point_sets])
    is_stray = np.linalg.norm(sample - np.median(sample, axis=0), axis=1) > 3 * _radius(sample)
    turned = sample[~is_stray] @ rotation.T
    low, high = turned.min(axis=0), turned.max(axis=0)
    centre, scale = (low + high) / 2 @ rotation, (high - low).max() / 2 or 1
    half_width, half_height, _ = np.maximum((high - low) / 2 / scale, 0.1)
    return {
        "title": title,
        "report": str(report),
        "up": up,
        "eye": rotation[2].tolist(),
        "halfWidth": half_width,
        "halfHeight": half_height,
        "views": [
            view._asdict() | {"layers": [_packed(layer, centre, scale) for layer in view.layers]}
            for view in views
        ],
    }


def _packed(layer: _Layer, centre: Float[np.ndarray, " 3"], scale: float) -> dict[str, Any]:
    """Positions as 16-bit multiples of `step`; strays far out of view are pulled in."""
    reach = max(np.abs(frame - centre).max() for frame in layer.frames) / scale
    most = np.iinfo(np.int16).max
    step = np.clip(reach, 1, 8) / most
    positions = np.empty(layer.frames.shape, "<i2")
    for packed, frame in zip(positions, layer.frames, strict=True):
        packed[:] = np.rint((frame - centre) / (scale * step)).clip(-most, most)
    return {
        "frames": len(positions),
        "step": step,
        "positions": _base64(positions, "<i2"),
        "faces": _base64(layer.faces, "<u4"),
        "colours": _base64(np.broadcast_to(layer.colours, positions.shape[1:]), "u1"),
        "overlay": layer.overlay,
    }


def _base64(array: np.ndarray, dtype: str) -> str:
    return base64.b64encode(np.ascontiguousarray(array, dtype).data).decode()
