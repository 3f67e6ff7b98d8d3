"""`Registration`: what a whole registration gives."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxmorph.deform.warp import Affine, Warp, transform
from jaxmorph.geometry.cells import Points
from jaxmorph.io.atomic import PathLike, check_output
from jaxmorph.io.shape import Shape, filled
from jaxmorph.io.write import SHAPE_SUFFIXES, note_left_out, save_arrays, save_shape
from jaxmorph.io.writers import left_out
from jaxmorph.report.report import Report
from jaxmorph.viz.page import notebook_frame, save_page
from jaxmorph.viz.panels import RegistrationPanel

if TYPE_CHECKING:
    import trimesh

REGISTRATION_SUFFIXES = (*SHAPE_SUFFIXES, ".html")


@dataclass(frozen=True, eq=False, repr=False)
class Registration:
    """The template's points, in their order, moved into the reference's frame and units.

    `template_to_reference` is the nearest reference point of each, and `residuals` the distance
    to it. `matched` is false for points that the reference does not show. `warp` moves any other
    points of the template, and `start` is the turn, shift and scale that came before any bending.
    """

    vertices: Points
    template_to_reference: Int[np.ndarray, " n"]
    residuals: Float[np.ndarray, " n"]
    warp: Warp
    start: Affine
    report: Report
    template: Shape
    reference: Shape
    matched: Bool[np.ndarray, " n"]

    @property
    def moved(self) -> Shape:
        return replace(self.template, vertices=self.vertices)

    def to_trimesh(self) -> "trimesh.Trimesh | trimesh.PointCloud":
        return self.moved.to_trimesh()

    def save(self, path: PathLike) -> None:
        """Write the moved template as a shape file, all arrays (.npz) or the viewer (.html)."""
        inputs = self.template.name, self.reference.name
        suffix = check_output(path, inputs, REGISTRATION_SUFFIXES).suffix.lower()
        if suffix == ".html":
            save_page(path, [self.panel()])
        elif suffix == ".npz":
            faces = {"faces": self.template.faces} if self.template.is_mesh else {}
            names = ("vertices", "template_to_reference", "residuals", "matched")
            save_arrays(path, **{name: getattr(self, name) for name in names}, **faces)
            note_left_out(path, left_out(self.template, None))
        else:
            save_shape(path, self.moved)

    def panel(self) -> RegistrationPanel:
        """Shows the template after the rigid start, since the files may lie far apart."""
        placed = replace(
            self.template, vertices=transform(self.start, filled(self.template.vertices))
        )
        residuals = np.where(self.matched, self.residuals, np.nan)
        return RegistrationPanel(placed, self.reference, self.vertices, residuals, self.report)

    def _repr_html_(self) -> str:
        return notebook_frame([self.panel()])

    def __repr__(self) -> str:
        return f"Registration({self.template!r} onto {self.reference!r}: {self.report.summary})"
