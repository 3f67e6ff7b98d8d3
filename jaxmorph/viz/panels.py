"""What the viewer shows of each kind of result."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, UInt8

from jaxmorph.geometry.cells import Points
from jaxmorph.io.shape import Shape, filled
from jaxmorph.report.report import Report, size_of
from jaxmorph.viz.colours import RESIDUAL_RAMP, UNMATCHED, position_colours, residual_colours

_TEMPLATE_COLOUR, _REFERENCE_COLOUR = np.array([[235, 140, 60], [170, 175, 185]], np.uint8)
# The share of the shape's size at which a distance is fully red.
_FAR = 0.02
_GREY = "Dark grey has no partner."
Colours = UInt8[np.ndarray, "*rows 3"]


class Layer(NamedTuple):
    """A shape at some `frames`, with `colours` for each way of showing it.

    Points that are partners have the same `anchors`, in all layers of a panel.
    """

    shape: Shape
    frames: Float[np.ndarray, "frames n 3"]
    anchors: Points
    matched: Bool[np.ndarray, " n"]
    colours: dict[str, Colours]
    overlay: bool = False


class View(NamedTuple):
    title: str
    note: str
    layers: list[Layer]


class Key(NamedTuple):
    """What the colours of one way of showing mean: words, and perhaps a ramp between two labels."""

    text: str
    ramp: list[list[int]] | None = None
    ends: tuple[str, str] = ("", "")


class Partners(NamedTuple):
    """`on_source` is the spot on the source of each of the target's vertices."""

    on_source: Points
    matched: Bool[np.ndarray, " n"]
    target_matched: Bool[np.ndarray, " m"]
    confidence: Float[np.ndarray, " n"]
    target_confidence: Float[np.ndarray, " m"]


def _name(shape: Shape) -> str:
    return PurePath(shape.name).name


def _beside(points: Points, anchor: Points) -> tuple[Points, str]:
    """Bring points to `anchor` if one camera could not show both, and say so."""
    middle, anchor_middle = np.median(points, axis=0), np.median(anchor, axis=0)
    size, anchor_size = size_of(points), size_of(anchor)
    if np.linalg.norm(middle - anchor_middle) < anchor_size and 0.5 < size / anchor_size < 2:
        return points, ""
    return (points - middle) * (anchor_size / size) + anchor_middle, " (centred and scaled)"


@dataclass(frozen=True, eq=False)
class MatchPanel:
    """The source, any morph of it (frames × n × 3) and the target."""

    source: Shape
    target: Shape
    partners: Partners
    frames: Float[np.ndarray, "frames n 3"] | None = None
    frame_colours: Colours | None = None
    report: Report | None = None
    title: str = "Correspondence"
    names: tuple[str, str] = ("Source", "Target")

    def keys(self) -> dict[str, Key]:
        keys = {
            "Match": Key(f"Partners have one colour, from the place on the first shape. {_GREY}"),
            "Pattern": Key(f"A right match keeps the checks whole and in their places. {_GREY}"),
            "Confidence": Key(
                f"How sure the match is. {_GREY}", RESIDUAL_RAMP[::-1].tolist(), ("0", "1")
            ),
            "Own colours": Key("The textures and colours that the shapes have."),
        }
        return dict(reversed(keys.items())) if self.title == "Transfer" else keys

    def views(self) -> list[View]:
        here, found = filled(self.source.vertices), self.partners
        there, remark = _beside(filled(self.target.vertices), here)

        def layer(
            shape: Shape, points: Points, anchors: Points, seen: np.ndarray, sure: np.ndarray
        ) -> Layer:
            placed = np.where(seen[:, None], position_colours(anchors, here), UNMATCHED)
            sureness = residual_colours(np.where(seen, 1 - sure, np.nan), 1)
            return Layer(
                shape, points[None], anchors, seen, {"Match": placed, "Confidence": sureness}
            )

        start = layer(self.source, here, here, found.matched, found.confidence)
        end = layer(
            self.target, there, found.on_source, found.target_matched, found.target_confidence
        )
        views = [
            View(self.names[0], _name(self.source), [start]),
            View(self.names[1], _name(self.target) + remark, [end]),
        ]
        if self.frames is not None:
            blended = {} if self.frame_colours is None else {"Own colours": self.frame_colours}
            moving = start._replace(frames=filled(self.frames), colours=start.colours | blended)
            views.insert(1, View("Morph", f"{len(self.frames)} frames", [moving]))
        return views


@dataclass(frozen=True, eq=False)
class RegistrationPanel:
    """The template over the reference, before and after. A residual of NaN means no partner."""

    template: Shape
    reference: Shape
    moved: Points
    residuals: Float[np.ndarray, " n"]
    report: Report | None = None
    title: str = "Registration"

    @property
    def _far(self) -> float:
        """From the shape's size, since strays would stretch any scale from the residuals."""
        return _FAR * size_of(filled(self.moved))

    def keys(self) -> dict[str, Key]:
        ends = "0", f"{self._far:.2g} in the reference's units ({_FAR:.0%} of the size) or more"
        return {
            "Distance": Key(
                f"Distance to the reference, after. {_GREY}", RESIDUAL_RAMP.tolist(), ends
            ),
            "Pattern": Key("The template's checks, which show how it was bent."),
            "Own colours": Key("The textures and colours that the shapes have."),
        }

    def views(self) -> list[View]:
        there, moved, seen = (
            filled(self.reference.vertices),
            filled(self.moved),
            ~np.isnan(self.residuals),
        )
        start, remark = _beside(filled(self.template.vertices), there)
        none = np.zeros(len(there), bool)
        goal = Layer(
            self.reference, there[None], there, none, {"Distance": _REFERENCE_COLOUR}, True
        )
        before = Layer(self.template, start[None], start, seen, {"Distance": _TEMPLATE_COLOUR})
        distances = {"Distance": residual_colours(self.residuals, self._far)}
        first, second = _name(self.template), _name(self.reference)
        return [
            View(
                "Before",
                f"{first}{remark}, only turned, shifted and scaled to {second}",
                [before, goal],
            ),
            View(
                "After",
                f"{first} moved onto {second}",
                [before._replace(frames=moved[None], colours=distances), goal],
            ),
        ]


@dataclass(frozen=True, eq=False)
class AnimationPanel:
    """One shape moving through frames, which `labels` name.

    With `modes`, the frames are a mean, then each of those modes at three standard deviations.
    """

    shape: Shape
    frames: Float[np.ndarray, "frames n 3"]
    title: str
    note: str = ""
    report: object = None
    seconds: float = 2.0
    labels: Sequence[str] = ()
    modes: Sequence[str] = ()

    def keys(self) -> dict[str, Key]:
        keys = {
            "Match": Key("Each point keeps its colour."),
            "Pattern": Key("Each point keeps its check, so sliding shows."),
            "Own colours": Key("The textures and colours that the shape has."),
        }
        textured = self.shape.extras is not None and self.shape.extras.materials
        return dict(reversed(keys.items())) if textured else keys

    def views(self) -> list[View]:
        rest = filled(self.shape.vertices)
        seen, colours = np.ones(len(rest), bool), {"Match": position_colours(rest)}
        return [View(self.note, "", [Layer(self.shape, filled(self.frames), rest, seen, colours)])]


Panel = MatchPanel | RegistrationPanel | AnimationPanel
