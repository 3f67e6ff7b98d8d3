"""`Morph`: what a whole interpolation gives."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float, Int

from jaxmorph.io.animated_glb import save_animated_glb
from jaxmorph.io.atomic import PathLike, check_output, names_folder
from jaxmorph.io.shape import Shape, filled
from jaxmorph.io.write import save_arrays, save_mesh_folder
from jaxmorph.matching.result import ShapeMatch
from jaxmorph.progress import stage
from jaxmorph.report.report import Report
from jaxmorph.viz.page import MatchPanel, notebook_frame, save_page
from jaxmorph.viz.render import save_gif, save_picture

if TYPE_CHECKING:
    import trimesh

MORPH_SUFFIXES = (".npz", ".glb", ".html", ".gif", ".png", "")
_PICTURED_FRAMES = 5


@dataclass(frozen=True, eq=False, repr=False)
class Morph:
    """Frames at equal times, in the source's frame and units; the first is the source exactly.

    `target` is the target as the morph meets it: in that frame, at the source's size.
    """

    vertices: Float[np.ndarray, "frames n 3"]
    faces: Int[np.ndarray, "f 3"]
    target: Shape
    match: ShapeMatch
    report: Report

    def to_trimesh(self) -> "list[trimesh.Trimesh | trimesh.PointCloud]":
        """One for each frame."""
        return [replace(self.match.source, vertices=frame).to_trimesh() for frame in self.vertices]

    def save(self, path: PathLike) -> None:
        """Write an .npz, .glb, .html, .gif, .png or a folder of meshes."""
        source = self.match.source
        suffix = check_output(path, [source.name, self.target.name], MORPH_SUFFIXES).suffix.lower()
        with stage("Writing the morph"):
            if names_folder(path):
                save_mesh_folder(path, self.vertices, self.faces, source.colours)
            elif suffix == ".npz":
                save_arrays(path, vertices=self.vertices, faces=self.faces)
            elif suffix == ".glb":
                save_animated_glb(path, self.vertices, self.faces, source.colours)
            elif suffix == ".gif":
                save_gif(path, filled(self.vertices), self.faces, source.colours)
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
        return MatchPanel(*self.match.coloured(), filled(self.vertices), str(self.report))

    def _repr_html_(self) -> str:
        return notebook_frame([self.panel()])

    def __repr__(self) -> str:
        return f"Morph({len(self.vertices)} frames of {self.match.source!r}: {self.report.summary})"
