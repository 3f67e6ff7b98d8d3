"""`track_shapes`: a template and the frames of a take in, the template in every frame out."""

import hashlib
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from jaxmorph.datasets.collection import Member, Shapes, digest, members_of
from jaxmorph.datasets.journal import Journal
from jaxmorph.errors import InputError
from jaxmorph.geometry.cache import Arrays
from jaxmorph.geometry.threads import single_threaded_blas
from jaxmorph.geometry.working import WorkingCopy
from jaxmorph.io.animations import save_animation
from jaxmorph.io.atomic import PathLike, check_output
from jaxmorph.io.read import ShapeLike, as_shape
from jaxmorph.io.shape import Shape, present
from jaxmorph.io.validate import MAX_POSITIONS
from jaxmorph.matching.options import MatchOptions
from jaxmorph.models.store import Model, as_model
from jaxmorph.preparation.prepared import PreparedShape
from jaxmorph.progress import stage, track
from jaxmorph.report.collections import TrackReport
from jaxmorph.tracking.tracker import LOST, RECOVERED, Tracker, frame_copy
from jaxmorph.viz.page import notebook_frame, save_page
from jaxmorph.viz.panels import AnimationPanel

TRACK_SUFFIXES = (".glb", ".html", ".npz", "")
FRAMES_A_SECOND = 24.0


@dataclass(frozen=True, eq=False, repr=False)
class Track:
    """The template in each frame's own coordinates. A lost frame is a blend of those around it."""

    vertices: Float[np.ndarray, "frames n 3"]
    template: Shape
    names: list[str]
    report: TrackReport

    @property
    def faces(self) -> Int[np.ndarray, "f 3"]:
        return self.template.faces

    def frame(self, index: int) -> Shape:
        return replace(self.template, vertices=self.vertices[index])

    def save(self, path: PathLike, fps: float = FRAMES_A_SECOND) -> None:
        """Write one animation: a .glb, the viewer (.html), an .npz or a folder of meshes."""
        if check_output(path, [self.template.name], TRACK_SUFFIXES).suffix.lower() == ".html":
            save_page(path, [self.panel(fps)])
        else:
            with stage("Writing the animation"):
                save_animation(path, self.template, self.vertices, None, self._seconds(fps))

    def _seconds(self, fps: float) -> float:
        return max(len(self.names) - 1, 1) / check_fps(fps)

    def panel(self, fps: float = FRAMES_A_SECOND) -> AnimationPanel:
        note, seconds = Path(self.template.name).name, self._seconds(fps)
        return AnimationPanel(
            self.template, self.vertices, "Track", note, self.report, seconds, self.names
        )

    def _repr_html_(self) -> str:
        return notebook_frame([self.panel()])

    def __repr__(self) -> str:
        count, lost = len(self.names), len(self.report.lost)
        return f"Track({self.template!r} through {count} frames, {lost} lost)"


def check_fps(fps: float) -> float:
    if not 1e-3 <= fps <= 1e4:
        raise InputError(f"fps must be from 0.001 to 10,000, not {fps}")
    return fps


def _read(member: Member) -> tuple[Shape, WorkingCopy | None]:
    shape = member.load()
    return shape, frame_copy(shape)


def _fill_lost(vertices: np.ndarray, known: Int[np.ndarray, " k"]) -> None:
    for index in np.setdiff1d(np.arange(len(vertices)), known):
        at = np.interp(index, known, np.arange(len(known)))
        before, after = vertices[known[[int(at), int(np.ceil(at))]]]
        vertices[index] = before + at % 1 * (after - before)


def tracked(template: Shape, members: list[Member], model: Model | None, journal: Journal) -> Track:
    if len(members) > (most := MAX_POSITIONS // len(template.vertices)):
        raise InputError(f"{template.name}: at most {most:,} frames of it fit in one track")
    with stage("Preparing the template"):
        tracker = Tracker(PreparedShape(template).settled(), model, MatchOptions())
    vertices = np.repeat(template.vertices[None], len(members), axis=0)
    statuses, chain, state = np.empty(len(members), int), digest(template), None
    # The next frame is read and cleaned while this one is fitted.
    with ThreadPoolExecutor(1) as pool, single_threaded_blas():
        ahead: dict[int, Future] = {}

        def advance(index: int, state: Arrays | None) -> Arrays:
            for k in range(index, min(index + 2, len(members))):
                ahead[k] = ahead.get(k) or pool.submit(_read, members[k])
            return tracker.advance(state, *ahead.pop(index).result())

        for index, member in enumerate(track(members, "Tracking")):
            # A frame's result depends on all before it.
            chain = hashlib.sha256((chain + member.digest).encode()).hexdigest()
            state = journal.once("frame", [chain], partial(advance, index, state))
            statuses[index] = state["status"]
            if statuses[index] != LOST:
                np.copyto(
                    vertices[index],
                    tracker.vertices(state),
                    where=present(template.vertices)[:, None],
                )
    if len(known := np.flatnonzero(statuses != LOST)):
        _fill_lost(vertices, known)
    names = [member.name for member in members]
    recovered, lost = (
        tuple(names[k] for k in np.flatnonzero(statuses == s)) for s in (RECOVERED, LOST)
    )
    return Track(vertices, template, names, TrackReport(len(names), recovered, lost))


def track_shapes(
    template: ShapeLike, frames: Shapes, *, weights: PathLike | Model | None = None
) -> Track:
    """Move `template` through a take.

    Args:
        template: A mesh or cloud of the subject, in any pose, units and orientation.
        frames: A folder, an .npz sequence or a list: meshes or clouds in one frame of coordinates,
            whole or from one camera, each with any number of points in any order.
        weights: A weights file, a run folder, a bundled name or a model, for the whole matches.
    """
    model = None if weights is None else as_model(weights)
    shape = as_shape(template, name="template", gaps=True)
    return tracked(shape, members_of(frames), model, Journal(None, model))
