"""`Atlas`, and its folder."""

import csv
import io
import os
import warnings
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxmorph.atlas.model import ShapeModel
from jaxmorph.errors import InputError
from jaxmorph.io.atomic import PathLike, check_output
from jaxmorph.io.formats.npy import npz_fields
from jaxmorph.io.read import ShapeWarning
from jaxmorph.io.shape import Shape
from jaxmorph.io.validate import Malformed
from jaxmorph.io.write import note_left_out, output_file, save_arrays, save_shape
from jaxmorph.io.writers import left_out
from jaxmorph.progress import track
from jaxmorph.report.collections import AtlasReport
from jaxmorph.viz.page import notebook_frame, save_page
from jaxmorph.viz.panels import AnimationPanel

FORMAT_VERSION = 1
_MODES_SHOWN = 8


def earlier_files(folder: PathLike) -> list[Path]:
    """Refuse a folder that holds anything but an earlier atlas, and list that one's shapes."""
    path = check_output(f"{os.fspath(folder)}/", suffixes=("",))
    if not (path.exists() and any(not entry.name.startswith(".") for entry in path.iterdir())):
        return []
    try:
        with npz_fields(path / "model.npz") as fields:
            fields["atlas_version"]()
            names = {str(name) for name in fields["names"]()}
    except (OSError, KeyError, Malformed):
        raise InputError(
            f"{folder}: holds files but no earlier atlas; choose a new or empty folder"
        ) from None
    return [
        f for f in (*path.glob("shapes/*.ply"), *path.glob("landmarks/*.csv")) if f.stem in names
    ]


def _save_table(path: Path, rows: list[list[Any]]) -> None:
    """A spreadsheet would run a name that begins as a formula does."""
    text = io.StringIO()
    plain = (
        [f"'{c}" if isinstance(c, str) and c.startswith(tuple("=+-@\t\r")) else c for c in row]
        for row in rows
    )
    csv.writer(text, lineterminator="\n").writerows(plain)
    with output_file(path) as file:
        file.write(text.getvalue().encode(errors="replace"))


@dataclass(frozen=True, eq=False, repr=False)
class Atlas:
    """The template's vertices and landmarks on each shape, in that shape's own frame and units.

    A shape that is not `used` failed. Its rows hold the best try, and it is not in the `model`.
    """

    names: list[str]
    vertices: Float[np.ndarray, "shapes n 3"]
    landmarks: Float[np.ndarray, "shapes k 3"] | None
    used: Bool[np.ndarray, " shapes"]
    expected_errors: Float[np.ndarray, " shapes"]
    model: ShapeModel
    template: Shape
    report: AtlasReport

    @property
    def faces(self) -> Int[np.ndarray, "f 3"]:
        return self.template.faces

    @property
    def mean(self) -> Shape:
        return replace(self.template, vertices=self.model.mean)

    def shape(self, name: str) -> Shape:
        return replace(self.template, vertices=self.vertices[self.names.index(name)])

    def save(self, folder: PathLike) -> None:
        """Write the atlas into a new folder, or in place of an earlier one."""
        path, stale = Path(folder), set(earlier_files(folder))
        for name in self.names:
            for file in path / "shapes" / f"{name}.ply", path / "landmarks" / f"{name}.csv":
                if file.exists() and file not in stale:
                    raise InputError(
                        f"{file}: is not from the earlier atlas, so it stays; choose another folder"
                    )
        for file in stale:
            file.unlink()
        # This comes first, since it marks the folder and its files as ours.
        facts: dict[str, Any] = {
            "names": self.names,
            "used": self.used,
            "expected_errors": self.expected_errors,
        }
        save_arrays(
            path / "model.npz",
            atlas_version=FORMAT_VERSION,
            faces=self.faces,
            **facts,
            **self.model._asdict(),
        )
        # PLY holds no rig, and one line says so for all the files.
        bare = replace(
            self.template, extras=self.template.extras and replace(self.template.extras, rig=None)
        )
        with warnings.catch_warnings(action="ignore", category=ShapeWarning):
            save_shape(path / "mean.ply", replace(bare, vertices=self.model.mean))
            for k in track(np.flatnonzero(self.used), "Writing"):
                save_shape(
                    path / "shapes" / f"{self.names[k]}.ply",
                    replace(bare, vertices=self.vertices[k]),
                )
                if self.landmarks is not None:
                    rows = [list("xyz"), *self.landmarks[k].tolist()]
                    _save_table(path / "landmarks" / f"{self.names[k]}.csv", rows)
        note_left_out(path / "shapes", left_out(self.template, ".ply"))
        modes = [f"mode_{k + 1}" for k in range(len(self.model.variances))]
        table = np.c_[self.expected_errors, self.model.sizes, self.model.scores][self.used].tolist()
        rows = [
            [name, *row] for name, row in zip(compress(self.names, self.used), table, strict=True)
        ]
        _save_table(path / "scores.csv", [["name", "expected_error", "size", *modes], *rows])
        save_page(path / "index.html", [self.panel()])

    def panel(self) -> AnimationPanel:
        mean, modes, variances, *_ = self.model
        shown = variances[:_MODES_SHOWN]
        frames = np.r_[mean[None], mean + 3 * np.sqrt(shown)[:, None, None] * modes[:_MODES_SHOWN]]
        names = [f"Mode {k + 1} ({v / variances.sum():.0%})" for k, v in enumerate(shown)]
        note = (
            f"The mean of {self.used.sum()} shapes. Sliders run from −3 to +3 standard deviations"
        )
        return AnimationPanel(self.mean, frames, "Atlas", note, self.report, modes=names)

    def _repr_html_(self) -> str:
        return notebook_frame([self.panel()])

    def __repr__(self) -> str:
        count, failed = len(self.names), len(self.report.failed)
        return f"Atlas({self.template!r} on {count} shapes, {failed} left out)"
