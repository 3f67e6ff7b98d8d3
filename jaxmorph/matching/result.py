"""`ShapeMatch`: what a whole match gives."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped
from numpy.typing import ArrayLike

from jaxmorph.errors import InputError
from jaxmorph.io.atomic import PathLike, check_output
from jaxmorph.io.shape import Shape, filled
from jaxmorph.io.write import MESH_SUFFIXES, save_arrays, save_indices, save_shape
from jaxmorph.report.report import Report
from jaxmorph.viz.colours import match_colours
from jaxmorph.viz.page import MatchPanel, notebook_frame, save_page
from jaxmorph.viz.render import save_picture

MATCH_SUFFIXES = (".txt", ".npz", ".png", ".html", *MESH_SUFFIXES)
_STORED = "source_to_target target_to_source faces barycentric confidence matched target_matched"


@dataclass(frozen=True, eq=False, repr=False)
class ShapeMatch:
    """Maps between every vertex of two shapes, counted from 0 in file order.

    Source vertex i lands on the target's triangle `faces[i]`, at `barycentric[i]`; on a cloud,
    `faces` is −1. `matched` and `target_matched` mark the vertices that have a partner. The others
    still hold a valid index. `confidence` runs from 0 to 1.
    """

    source_to_target: Int[np.ndarray, " n"]
    target_to_source: Int[np.ndarray, " m"]
    faces: Int[np.ndarray, " n"]
    barycentric: Float[np.ndarray, "n 3"]
    confidence: Float[np.ndarray, " n"]
    report: Report
    source: Shape
    target: Shape
    placed_target: Shape
    matched: Bool[np.ndarray, " n"]
    target_matched: Bool[np.ndarray, " m"]

    def pull(self, values: ArrayLike) -> Shaped[np.ndarray, "n ..."]:
        """The target's per-vertex values on the source. Floats blend; labels and bytes do not."""
        array = _per_vertex(values, self.target)
        if not (np.issubdtype(array.dtype, np.inexact) and self.target.is_mesh):
            return array[self.source_to_target]
        corners = array[self.target.faces[self.faces]]
        return np.einsum("nk,nk...->n...", self.barycentric, corners).astype(array.dtype)

    def push(self, values: ArrayLike) -> Shaped[np.ndarray, "m ..."]:
        """The source's per-vertex values on the target, each from its matching vertex."""
        return _per_vertex(values, self.source)[self.target_to_source]

    def source_on_target(self) -> Shape:
        """The source's connectivity laid on the target, with the target's colours if it has any."""
        colours = (
            self.source.colours if self.target.colours is None else self.pull(self.target.colours)
        )
        return replace(self.source, vertices=self.pull(self.target.vertices), colours=colours)

    def coloured(self) -> tuple[Shape, Shape]:
        """The source and the placed target, with partners in one colour and the unmatched grey."""
        here, there = filled(self.source.vertices), filled(self.placed_target.vertices)
        ours, theirs = match_colours(here, self.target_to_source, self.matched, self.target_matched)
        return replace(self.source, vertices=here, colours=ours), replace(
            self.placed_target, vertices=there, colours=theirs
        )

    def save(self, path: PathLike) -> None:
        """Write indices (.txt), all arrays (.npz), a picture (.png), the viewer (.html), or a mesh
        file of the source's connectivity laid on the target."""
        suffix = check_output(
            path, [self.source.name, self.target.name], MATCH_SUFFIXES
        ).suffix.lower()
        if suffix == ".txt":
            save_indices(path, self.source_to_target)
        elif suffix == ".npz":
            save_arrays(path, **{name: getattr(self, name) for name in _STORED.split()})
        elif suffix == ".png":
            save_picture(path, self.coloured())
        elif suffix == ".html":
            save_page(path, [self.panel()])
        else:
            save_shape(path, self.source_on_target())

    def panel(self) -> MatchPanel:
        return MatchPanel(*self.coloured(), None, str(self.report))

    def _repr_html_(self) -> str:
        return notebook_frame([self.panel()])

    def __repr__(self) -> str:
        return f"ShapeMatch({self.source!r} onto {self.target!r}: {self.report.summary})"


def _per_vertex(values: ArrayLike, shape: Shape) -> np.ndarray:
    array = np.asarray(values)
    if array.shape[:1] != (len(shape.vertices),):
        raise InputError(
            f"values need one row for each of the {len(shape.vertices)} vertices of "
            f"{shape.name}, but have shape {array.shape}"
        )
    return array
