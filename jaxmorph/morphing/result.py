"""`Morph`: what a whole interpolation gives."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float, Int, UInt8

from jaxmorph.errors import InputError
from jaxmorph.io.animations import SECONDS, save_animation
from jaxmorph.io.atomic import PathLike, check_output, names_folder
from jaxmorph.io.corners import shown_colours
from jaxmorph.io.shape import Shape, filled
from jaxmorph.matching.result import ShapeMatch
from jaxmorph.morphing.motion import Motion
from jaxmorph.morphing.paths import OVERSHOOT
from jaxmorph.progress import stage
from jaxmorph.report.report import Report
from jaxmorph.viz.page import notebook_frame, save_page
from jaxmorph.viz.panels import MatchPanel
from jaxmorph.viz.render import save_gif, save_picture

if TYPE_CHECKING:
    import trimesh

MORPH_SUFFIXES = (".npz", ".glb", ".html", ".gif", ".png", "")
_PICTURED_FRAMES = 5


@dataclass(frozen=True, eq=False, repr=False)
class Morph:
    """Frames at equal times, in the source's frame and units; the first is the source exactly.

    `target` is the last target as the morph meets it, in that frame, and `match` is with that one.
    """

    vertices: Float[np.ndarray, "frames n 3"]
    faces: Int[np.ndarray, "f 3"]
    target: Shape
    match: ShapeMatch
    report: Report
    motion: Motion

    @cached_property
    def colours(self) -> UInt8[np.ndarray, "frames n 3"] | None:
        """Each frame's, where they blend into a target's."""
        frames = [self.motion.colours(t) for t in np.linspace(0, 1, len(self.vertices))]
        return None if frames[0] is None else np.array(frames)

    def at(self, t: float) -> Shape:
        """The source at any time, without matching again: 0 is its start and 1 its last target.

        It can go on beyond each end, by a quarter of the way between two targets.
        """
        beyond = OVERSHOOT / len(self.motion.legs)
        if not -beyond <= t <= 1 + beyond:
            raise InputError(f"t must be from {-beyond:g} to {1 + beyond:g}, not {t}")
        return self._frame(self.motion.vertices(float(t)), self.motion.colours(t))

    def _frame(self, vertices: np.ndarray, colours: np.ndarray | None) -> Shape:
        """Colours that blend take the place of the materials."""
        source = replace(self.match.source, vertices=vertices)
        if colours is None:
            return source
        extras = source.extras and replace(source.extras, materials=[], material_of=None)
        return replace(source, colours=colours, extras=extras)

    def _frames(self) -> list[Shape]:
        colours = [None] * len(self.vertices) if self.colours is None else self.colours
        return list(map(self._frame, self.vertices, colours))

    def to_trimesh(self) -> "list[trimesh.Trimesh | trimesh.PointCloud]":
        """One for each frame."""
        return [frame.to_trimesh() for frame in self._frames()]

    def save(self, path: PathLike) -> None:
        """Write an .npz, .glb, .html, .gif, .png or a folder of meshes."""
        source = self.match.source
        suffix = check_output(path, [source.name, self.target.name], MORPH_SUFFIXES).suffix.lower()
        with stage("Writing the morph"):
            if names_folder(path) or suffix in (".npz", ".glb"):
                seconds = SECONDS * len(self.motion.legs)
                save_animation(path, self._frames()[0], self.vertices, self.colours, seconds)
            elif suffix == ".gif":
                colours = shown_colours(source) if self.colours is None else self.colours
                save_gif(path, filled(self.vertices), self.faces, colours)
            elif suffix == ".png":
                save_picture(path, self.pictured())
            else:
                save_page(path, [self.panel()])

    def pictured(self) -> list[Shape]:
        """A few frames, then the target, coloured by the match."""
        source, target = self.match.coloured()
        chosen = np.unique(np.linspace(0, len(self.vertices) - 1, _PICTURED_FRAMES).round())
        return [*(replace(source, vertices=filled(self.vertices[int(k)])) for k in chosen), target]

    def panel(self) -> MatchPanel:
        target = replace(self.match.target, vertices=self.target.vertices)
        changes: dict[str, Any] = {
            "frames": self.vertices,
            "frame_colours": self.colours,
            "report": self.report,
        }
        return replace(
            self.match.panel(), target=target, title="Correspondence and morph", **changes
        )

    def _repr_html_(self) -> str:
        return notebook_frame([self.panel()])

    def __repr__(self) -> str:
        return f"Morph({len(self.vertices)} frames of {self.match.source!r}: {self.report.summary})"
