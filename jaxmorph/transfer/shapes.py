"""`transfer_shapes`: the receiver's own shape, with the donor's texture, labels and rig."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Int
from numpy.typing import ArrayLike

from jaxmorph.errors import InputError
from jaxmorph.geometry.closest import Ties
from jaxmorph.geometry.mesh import face_areas
from jaxmorph.io.atomic import PathLike, check_output
from jaxmorph.io.corners import shown_colours
from jaxmorph.io.extras import Extras
from jaxmorph.io.landmarks import LandmarksLike, as_landmarks
from jaxmorph.io.moved import current_extras
from jaxmorph.io.read import ShapeLike, as_shape
from jaxmorph.io.refit import Samples, refitted
from jaxmorph.io.rig import Rig, as_slots, as_weights, slots_needed
from jaxmorph.io.shape import Shape, filled
from jaxmorph.io.write import SHAPE_SUFFIXES, save_shape
from jaxmorph.matching.options import MatchOptions
from jaxmorph.matching.result import ShapeMatch
from jaxmorph.matching.shapes import solve
from jaxmorph.models.store import Model, as_model
from jaxmorph.progress import stage
from jaxmorph.report.report import Report
from jaxmorph.transfer.baking import with_baked_textures
from jaxmorph.transfer.probes import Probe
from jaxmorph.viz.page import notebook_frame, save_page
from jaxmorph.viz.panels import MatchPanel

if TYPE_CHECKING:
    import trimesh

TRANSFER_SUFFIXES = (*SHAPE_SUFFIXES, ".html")
# Bones are fitted to so many points, however few vertices the receiver has.
_BONE_SAMPLES = 20_000


@dataclass(frozen=True, eq=False, repr=False)
class Transfer:
    """`shape` is the receiver with what it was given. `match` runs from it to the donor."""

    shape: Shape
    match: ShapeMatch

    @property
    def report(self) -> Report:
        return self.match.report

    def to_trimesh(self) -> "trimesh.Trimesh | trimesh.PointCloud":
        return self.shape.to_trimesh()

    def save(self, path: PathLike) -> None:
        """Write a shape file, or the viewer (.html). Only .glb and .gltf hold a rig."""
        inputs = self.match.source.name, self.match.target.name
        if check_output(path, inputs, TRANSFER_SUFFIXES).suffix.lower() == ".html":
            save_page(path, [self.panel()])
        else:
            save_shape(path, self.shape)

    def panel(self) -> MatchPanel:
        names = ("Receiver", "Donor")
        return replace(self.match.panel(), source=self.shape, title="Transfer", names=names)

    def _repr_html_(self) -> str:
        return notebook_frame([self.panel()])

    def __repr__(self) -> str:
        return f"Transfer({self.match.target!r} to {self.shape!r}: {self.report.summary})"


def _pulled(match: ShapeMatch, values: np.ndarray) -> np.ndarray:
    """Files often keep labels as floats, and whole numbers must not blend."""
    is_label = (values == np.rint(values)).all()
    return values[match.source_to_target] if is_label else match.pull(values)


def _blended_bytes(match: ShapeMatch, values: np.ndarray) -> np.ndarray:
    return np.rint(match.pull(values.astype(float))).astype(np.uint8)


def _polygons_under(receiver: Extras, donor: Extras, probe: Probe) -> Int[np.ndarray, " polygons"]:
    """The donor's polygon under the middle of each polygon's largest triangle."""
    of_face = receiver.polygons.of_face
    order = np.lexsort((face_areas(receiver.rest, receiver.polygons.faces), of_face))
    largest = order[np.cumsum(receiver.polygons.sizes - 2) - 1]
    return donor.polygons.of_face[probe.on_donor(probe.centres()).faces[largest]]


def _rig(rig: Rig, match: ShapeMatch, probe: Probe | None) -> Rig:
    donor, receiver, count = match.target, match.source, len(match.target.vertices)
    carried = rig.at(match.ties.matrix(count))
    if carried.weights is not None and rig.weights is not None:
        slots = as_slots(carried.weights, slots_needed(rig.weights))
        carried = replace(carried, weights=as_weights(*slots, rig.weights.shape[1]))
    if probe is None:
        ties, after, mass = match.ties, filled(receiver.vertices), match.matched + 1e-6
    else:
        samples = probe.samples(_BONE_SAMPLES)
        spots, after = probe.on_donor(samples), samples.blend(receiver.vertices, receiver.faces)
        ties = Ties(donor.faces[spots.faces], spots.weights)
        mass = samples.blend(match.matched.astype(float), receiver.faces) + 1e-6
    weights = None if rig.weights is None else ties.matrix(count) @ rig.weights
    before = ties.blend(filled(donor.vertices))
    return refitted(carried, Samples(before, after, mass, weights), match.report.mirrored)


def _dressed(match: ShapeMatch, probe: Probe | None) -> Shape:
    receiver, donor = match.source, match.target
    ours, theirs = current_extras(receiver), current_extras(donor)
    # A cloud cannot hold a texture, so it gets the colours that the texture shows.
    shown = donor.colours if probe else shown_colours(donor)
    colours = None if shown is None else _blended_bytes(match, shown)
    if shown is not None or theirs.materials:
        alpha = None if theirs.alpha is None else _blended_bytes(match, theirs.alpha)
        ours = replace(ours, alpha=alpha)
    else:
        colours = receiver.colours
    if probe is not None:
        under = _polygons_under(ours, theirs, probe)
        labels = {name: values[under] for name, values in theirs.face_properties.items()}
        ours = replace(ours, face_properties=ours.face_properties | labels)
        if len(theirs.groups) > 1 >= len(ours.groups):
            ours = replace(ours, groups=theirs.groups, group_of=theirs.group_numbers[under])
        if theirs.uvs is not None and any(material.textures for material in theirs.materials):
            ours = with_baked_textures(ours, theirs, probe, theirs.material_numbers[under])
        elif shown is not None or theirs.materials:
            ours = replace(
                ours, materials=theirs.materials, material_of=theirs.material_numbers[under]
            )
    labels = {name: _pulled(match, values) for name, values in theirs.labels.items()}
    ours = replace(ours, properties=ours.properties | labels, unread=ours.unread + theirs.unread)
    if theirs.rig is not None:
        ours = replace(ours, rig=_rig(theirs.rig, match, probe))
    return replace(receiver, colours=colours, extras=ours)


def transfer_shapes(
    donor: ShapeLike,
    receiver: ShapeLike,
    *,
    weights: PathLike | Model | None = None,
    landmarks: LandmarksLike | None = None,
    options: MatchOptions = MatchOptions(),
    initial: PathLike | ArrayLike | None = None,
) -> Transfer:
    """Give `receiver` the texture, materials, colours, labels and rig of `donor`.

    The receiver's vertices and polygons stay exactly as they are. The other arguments are those
    of `correspond_shapes`. `landmarks` name the donor's point first, and `initial` holds a donor
    vertex for each vertex of the receiver.
    """
    donor = as_shape(donor, name="donor", gaps=True)
    receiver = as_shape(receiver, name="receiver", gaps=True)
    has = set(donor.extras.contents() if donor.extras else ()) - {"polygons", "UVs"}
    if donor.colours is None and not has:
        missing = "".join(
            f"; it names {what}" for what in (donor.extras.unread if donor.extras else ())
        )
        raise InputError(
            f"{donor.name}: has no texture, materials, colours, labels or rig to give{missing}"
        )
    model = None if weights is None else as_model(weights)
    known = None if landmarks is None else as_landmarks(landmarks, donor, receiver)[:, ::-1]
    solved = solve(receiver, donor, model, known, options, None, initial)
    with stage("Transferring"):
        probe = Probe(solved) if donor.is_mesh and receiver.is_mesh else None
        return Transfer(_dressed(solved.match, probe), solved.match)
