"""`atlas_shapes`: a collection in, one template on every shape and a shape model out."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from functools import partial
from pathlib import Path

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from jaxmorph.atlas import centre, passes
from jaxmorph.atlas.model import Stack, shape_model
from jaxmorph.atlas.result import Atlas
from jaxmorph.datasets.collection import Member, Shapes, digest, members_of
from jaxmorph.datasets.journal import Journal
from jaxmorph.deform.lifting import locate
from jaxmorph.errors import InputError
from jaxmorph.geometry.cache import Arrays
from jaxmorph.geometry.cells import Points
from jaxmorph.geometry.closest import Ties
from jaxmorph.geometry.mesh import vertex_areas
from jaxmorph.geometry.rigid import best_turns
from jaxmorph.io.atomic import PathLike
from jaxmorph.io.landmarks import nearest_vertices, points_on
from jaxmorph.io.read import ShapeLike, as_shape
from jaxmorph.io.shape import Shape, filled, present
from jaxmorph.io.validate import MAX_POSITIONS
from jaxmorph.models.store import Model, as_model
from jaxmorph.preparation.copies import require_extent
from jaxmorph.preparation.prepared import PreparedShape
from jaxmorph.progress import stage
from jaxmorph.report.collections import AtlasReport
from jaxmorph.report.verdict import FAILING_ERROR
from jaxmorph.sharding import job_pool, run_jobs

# A match is weak if it is expected to be this many times worse than the median one, and this bad.
_WEAK, _LEAST_WEAK, _NEIGHBOURS = 1.8, 0.025, 2
# A shape that shows less of the template has no say in the mean build.
_WHOLE = 0.9
# A landmark keeps its offset from the surface, turned as so many vertices around it are.
_AROUND = 24


def _central(members: list[Member], signatures: np.ndarray) -> tuple[PreparedShape, str]:
    costs = centre.eccentricities(signatures)
    shortlist = np.argsort(costs, kind="stable")[: centre.SHORTLIST]
    tried = ((PreparedShape(members[k].load()), k) for k in shortlist)
    best, index = min(tried, key=lambda entry: costs[entry[1]] + centre.incompleteness(entry[0]))
    return best, members[index].name


def _landmark_carrier(given: PathLike | ArrayLike, template: Shape) -> Callable[[Points], Points]:
    """From the template's vertices on a shape to its landmarks there."""
    if isinstance(given, str | os.PathLike):
        name, marks = os.fspath(given), points_on(given, template)[1]
    else:
        name, marks = "landmarks", as_shape(given, "landmarks", gaps=True).vertices
    nearest_vertices(marks[present(marks)], template, name)
    rest, points = filled(template.vertices), filled(marks)
    around = KDTree(rest).query(points, range(1, min(_AROUND, len(rest)) + 1))[1]
    ties = Ties(around[:, :1], np.ones((len(marks), 1)))
    if template.is_mesh:
        faces, weights, _ = locate(points, rest, template.faces)
        ties = Ties(template.faces[faces], weights)
    offsets, spreads = marks - ties.blend(rest), np.linalg.norm(rest[around].std(axis=1), axis=1)

    def carry(vertices: Points) -> Points:
        scales = np.linalg.norm(vertices[around].std(axis=1), axis=1) / spreads
        turned = np.einsum("kij,kj->ki", best_turns(rest[around], vertices[around]), offsets)
        return ties.blend(vertices) + scales[:, None] * turned

    return carry


class _Run:
    def __init__(
        self,
        template: PreparedShape,
        members: list[Member],
        model: Model | None,
        journal: Journal,
        pool: Executor | None,
    ) -> None:
        self.template, self.members, self.model = template.settled(), members, model
        self.journal, self.pool, self.key = journal, pool, digest(template.shape)

    def each(
        self,
        name: str,
        indices: Iterable[int],
        work: Callable[[int], Arrays],
        inputs: Callable[[int], list],
    ) -> list[Arrays]:
        """`inputs` are whatever a shape's result depends on besides the shape and the template."""

        def job(k: int) -> Arrays:
            given = [self.key, self.members[k].digest, *inputs(k)]
            return self.journal.once(name.split()[0].lower(), given, partial(work, k))

        return run_jobs(job, list(indices), self.pool, name)

    def matches(self) -> list[Arrays]:
        def work(k: int) -> Arrays:
            return passes.matched(self.template, self.members[k].load(), self.model)

        return self.each("Matching", range(len(self.members)), work, lambda _: [])

    def mend(self, found: list[Arrays], signatures: np.ndarray) -> list[int]:
        """Replace weak matches by better ones through well-matched shapes, and say which."""
        expected = np.array([record["expected"] for record in found])
        limit = np.clip(_WEAK * np.median(expected), _LEAST_WEAK, FAILING_ERROR)
        sound = [
            k
            for k in np.flatnonzero(expected <= limit).tolist()
            if found[k]["matched"] > _WHOLE and self.members[k].digest != self.key
        ]
        weak = np.flatnonzero(expected > limit).tolist() if sound else []

        def near(k: int) -> list[int]:
            gaps = np.abs(signatures[sound, :-1] - signatures[k, :-1]).sum(axis=1)
            return [sound[j] for j in np.argsort(gaps, kind="stable")[:_NEIGHBOURS]]

        def work(k: int) -> Arrays:
            neighbours = [(self.members[j].load(), found[j]) for j in near(k)]
            return passes.mended(self.template, self.members[k].load(), neighbours, self.model)

        tried = (
            self.each("Mending", weak, work, lambda k: [self.members[j].digest for j in near(k)])
            if weak
            else []
        )
        better = {
            k: new
            for k, new in zip(weak, tried, strict=True)
            if new["expected"] < min(expected[k], FAILING_ERROR)
        }
        for k, record in better.items():
            found[k] = record
        return list(better)

    def laid(self, found: list[Arrays], used: np.ndarray) -> Stack:
        whole = [
            r["bent"]
            for r, ok in zip(found, used, strict=True)
            if ok and r["matched"] > _WHOLE and not r["mirrored"]
        ]
        with stage("Finding the mean build"):
            mean = centre.in_mean_build(self.template, whole) if whole else self.template

        def work(k: int) -> Arrays:
            return passes.refined(mean, self.members[k].load(), found[k])

        results = self.each(
            "Refining", range(len(found)), work, lambda k: [mean.work.vertices, found[k]["places"]]
        )
        return np.array([result["vertices"] for result in results])


def atlas_of(
    shapes: Shapes,
    template: ShapeLike | None,
    landmarks: PathLike | ArrayLike | None,
    model: Model | None,
    journal: Journal,
    output: PathLike | None = None,
) -> Atlas:
    if landmarks is not None and template is None:
        raise InputError("landmarks are points on the template, so name that template too")
    given = None if template is None else as_shape(template, name="template", gaps=True)
    carry = None if given is None or landmarks is None else _landmark_carrier(landmarks, given)
    described: list[Float[np.ndarray, " c"]] = []
    members = members_of(
        shapes, (output, landmarks), lambda s: described.append(centre.signature(require_extent(s)))
    )
    signatures = np.array(described)
    with stage("Preparing the template"):
        prepared, name = (
            _central(members, signatures)
            if given is None
            else (PreparedShape(given), Path(given.name).name)
        )
    shape = prepared.shape
    if len(members) * len(shape.vertices) > MAX_POSITIONS:
        raise InputError(
            f"{shape.name}: is too fine for {len(members):,} shapes; give a coarser template"
        )
    with job_pool(None) as pool:
        run = _Run(prepared, members, model, journal, pool)
        found = run.matches()
        mended = run.mend(found, signatures)
        expected = np.array([record["expected"] for record in found])
        used = expected <= FAILING_ERROR
        vertices = run.laid(found, used)

    names = [member.name for member in members]
    failed = tuple(names[k] for k in np.flatnonzero(~used))
    report = AtlasReport(
        len(names), name, float(np.median(expected)), tuple(names[k] for k in mended), failed
    )
    rest = filled(shape.vertices)
    weights = vertex_areas(rest, shape.faces) if shape.is_mesh else prepared.usable.astype(float)
    # A left bone in a collection of right ones is modelled by its mirror image.
    signs = np.where([[record["mirrored"]] for record in found], (-1, 1, 1), 1)[:, None]
    modelled = shape_model(vertices * signs, used, rest, weights)
    marks = (
        None
        if carry is None
        else np.array([carry(v * s) * s for v, s in zip(vertices, signs, strict=True)])
    )
    return Atlas(names, vertices, marks, used, expected, modelled, shape, report)


def atlas_shapes(
    shapes: Shapes,
    *,
    template: ShapeLike | None = None,
    landmarks: PathLike | ArrayLike | None = None,
    weights: PathLike | Model | None = None,
) -> Atlas:
    """Put one template's faces on every shape, and model how the shapes vary.

    Args:
        shapes: A folder, an .npz sequence or a list: meshes or clouds, whole or partial.
        template: The shape whose vertices and faces all get. By default a central one of them.
        landmarks: Points on the template, to carry to every shape: an array, a table of x, y and
            z, or one of 3D Slicer's files.
        weights: A weights file, a run folder, a bundled name or a model, to use alone.
    """
    model = None if weights is None else as_model(weights)
    return atlas_of(shapes, template, landmarks, model, Journal(None, model))
