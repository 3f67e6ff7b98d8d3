"""`ShapeMatch`: what a whole match gives."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped
from numpy.typing import ArrayLike

from jaxmorph.errors import InputError
from jaxmorph.geometry.closest import Ties
from jaxmorph.io.atomic import PathLike, check_output
from jaxmorph.io.rig import as_slots, as_weights
from jaxmorph.io.shape import Shape, filled
from jaxmorph.io.write import MESH_SUFFIXES, save_arrays, save_indices, save_shape
from jaxmorph.matching.uvs import pulled_uvs
from jaxmorph.report.report import Report
from jaxmorph.viz.colours import match_colours
from jaxmorph.viz.page import notebook_frame, save_page
from jaxmorph.viz.panels import MatchPanel, Partners
from jaxmorph.viz.render import save_picture

MATCH_SUFFIXES = (".txt", ".npz", ".png", ".html", *MESH_SUFFIXES)
_STORED = (
    "source_to_target faces barycentric matched confidence "
    "target_to_source target_faces target_barycentric target_matched"
)


@dataclass(frozen=True, eq=False, repr=False)
class ShapeMatch:
    """Maps between every vertex of two shapes, counted from 0 in file order.

    Source vertex i lands on the target's triangle `faces[i]`, at `barycentric[i]`; on a cloud,
    `faces` is −1. `matched` marks the vertices that have a partner; the others still hold a valid
    index. `confidence` runs from 0 to 1. The `target_` arrays are the same for the way back.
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
    target_faces: Int[np.ndarray, " m"]
    target_barycentric: Float[np.ndarray, "m 3"]

    @property
    def ties(self) -> Ties:
        """Each source vertex as a blend of the target's."""
        return _ties(self.target, self.source_to_target, self.faces, self.barycentric)

    def pull(self, values: ArrayLike) -> Shaped[np.ndarray, "n ..."]:
        """The target's per-vertex values on the source. Floats blend; labels and bytes do not.

        UVs and skin weights need `pull_uvs` and `pull_skin`.
        """
        return _carried(_per_vertex(values, self.target), self.ties, self.source_to_target)

    def push(self, values: ArrayLike) -> Shaped[np.ndarray, "m ..."]:
        """The source's per-vertex values on the target, as `pull` would carry them."""
        back = self.target_to_source
        ties = _ties(self.source, back, self.target_faces, self.target_barycentric)
        return _carried(_per_vertex(values, self.source), ties, back)

    def pull_uvs(self, uvs: ArrayLike | None = None) -> Float[np.ndarray, "f 3 2"]:
        """UVs for the corners of the source's triangles, each of which stays on one side of a seam.

        `uvs` are the target's, for each vertex or for each corner; by default its file's.
        """
        return pulled_uvs(self.source, self.target, self.faces, self.barycentric, uvs)

    def pull_skin(
        self, joints: ArrayLike, weights: ArrayLike
    ) -> tuple[Int[np.ndarray, "n slots"], Float[np.ndarray, "n slots"]]:
        """The target's joint numbers and their weights on the source, blended joint by joint."""
        slots, shares = (_per_vertex(values, self.target) for values in (joints, weights))
        if slots.ndim != 2 or slots.shape != shares.shape or slots.min() < 0:
            raise InputError("joints and weights need one shape, vertices × slots, and no -1")
        dense = as_weights(slots.astype(np.int64), shares, int(slots.max()) + 1)
        return as_slots(self.ties.matrix(len(slots)) @ dense, slots.shape[1])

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
        return replace(self.source, vertices=here, colours=ours, extras=None), replace(
            self.placed_target, vertices=there, colours=theirs, extras=None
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
        target = replace(self.target, vertices=self.placed_target.vertices)
        partners = Partners(
            self.push(filled(self.source.vertices)),
            self.matched,
            self.target_matched,
            self.confidence,
            self.push(self.confidence),
        )
        return MatchPanel(self.source, target, partners, report=self.report)

    def _repr_html_(self) -> str:
        return notebook_frame([self.panel()])

    def __repr__(self) -> str:
        return f"ShapeMatch({self.source!r} onto {self.target!r}: {self.report.summary})"


def _ties(onto: Shape, nearest: np.ndarray, faces: np.ndarray, weights: np.ndarray) -> Ties:
    if onto.is_mesh:
        return Ties(onto.faces[faces], weights)
    return Ties(nearest[:, None], np.ones((len(nearest), 1)))


def _carried(values: np.ndarray, ties: Ties, nearest: np.ndarray) -> np.ndarray:
    blends = np.issubdtype(values.dtype, np.inexact)
    return ties.blend(values).astype(values.dtype) if blends else values[nearest]


def _per_vertex(values: ArrayLike, shape: Shape) -> np.ndarray:
    array = np.asarray(values)
    if array.shape[:1] != (len(shape.vertices),):
        raise InputError(
            f"values need one row for each of the {len(shape.vertices)} vertices of "
            f"{shape.name}, but have shape {array.shape}"
        )
    return array
