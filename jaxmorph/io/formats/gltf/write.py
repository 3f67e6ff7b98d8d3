"""Writing glTF: a shape with its materials and rig, or an animation through morph targets."""

from collections import defaultdict
from dataclasses import replace
from typing import BinaryIO

import numpy as np
from jaxtyping import Float, Int

from jaxmorph.geometry.mesh import lengths, unit_rows
from jaxmorph.io.corners import Split, split
from jaxmorph.io.extras import Extras
from jaxmorph.io.formats.gltf.builder import INDEX_BUFFER, VERTEX_BUFFER, Builder
from jaxmorph.io.formats.gltf.document import POINTS, TRIANGLES
from jaxmorph.io.formats.gltf.materials import add_material
from jaxmorph.io.formats.gltf.rigs import add_clips, add_skeleton
from jaxmorph.io.formats.properties import scalar_columns
from jaxmorph.io.formats.stored import Beside
from jaxmorph.io.materials import WHITE, Json, Material, to_linear
from jaxmorph.io.moved import distinct_rows, normals_at
from jaxmorph.io.rig import Channel, Clip, Rig, as_slots, slots_needed
from jaxmorph.io.shape import Shape

# Viewers built on WebGL keep a mesh's targets in one array texture, which need have no more layers.
MOST_TARGETS = 256
_PLAIN = (0.6, 0.6, 0.65, 1)
Attributes = dict[str, np.ndarray]


def _normals(normals: np.ndarray, pieces: Split) -> Float[np.ndarray, "m 3"]:
    found = normals[pieces.corner] if len(pieces.faces) else normals
    return np.where(lengths(found)[:, None] > 1e-9, unit_rows(found), (0, 1, 0))


def _attributes(shape: Shape, extras: Extras, pieces: Split) -> Attributes:
    found: Attributes = {}
    if shape.colours is not None:
        linear = to_linear(shape.colours / 255)
        found["COLOR_0"] = linear if extras.alpha is None else np.c_[linear, extras.alpha / 255]
    found |= {f"_{n.upper()}": np.nan_to_num(v) for n, v in scalar_columns(extras.labels).items()}
    if (rig := extras.rig) and rig.skeleton is not None and rig.weights is not None:
        weights = rig.weights[:, np.flatnonzero(rig.skeleton.joints)]
        joints, shares = as_slots(weights, slots_needed(weights))
        for k in range(joints.shape[1] // 4):
            found[f"JOINTS_{k}"] = joints[:, 4 * k : 4 * k + 4]
            found[f"WEIGHTS_{k}"] = shares[:, 4 * k : 4 * k + 4]
    found = {name: values[pieces.vertex] for name, values in found.items()}
    if extras.normals is not None:
        found["NORMAL"] = _normals(extras.normals, pieces)
    for k, uvs in enumerate(() if extras.uvs is None else extras.uvs):
        found[f"TEXCOORD_{k}"] = uvs[pieces.corner] * (1, -1) + (0, 1)
    return found


def _objects(extras: Extras) -> Int[np.ndarray, " n"] | None:
    """Each vertex's group, if the groups' vertices follow one another. Then each can be a node."""
    if len(extras.groups) < 2:
        return None
    corners, groups = extras.polygons.corners, extras.group_numbers[extras.polygons.of_corner]
    owner = np.zeros(len(extras.rest), int)
    owner[corners] = groups
    owner = np.maximum.accumulate(owner)
    return owner if np.array_equal(owner[corners], groups) else None


def _add_mesh(
    builder: Builder,
    attributes: Attributes,
    targets: list[Attributes],
    rows: Int[np.ndarray, " k"],
    parts: list[tuple[Int[np.ndarray, "f 3"], Json]],
) -> Json:
    """The vertices in `rows`, and a primitive for each part's faces."""

    def stored(arrays: Attributes) -> Json:
        return {
            name: builder.accessor(
                values[rows], "<u2" if "JOINTS" in name else "<f4", VERTEX_BUFFER
            )
            for name, values in arrays.items()
        }

    shared: Json = {"attributes": stored(attributes)}
    shared |= {"targets": list(map(stored, targets))} if targets else {}
    numbers = np.zeros(len(attributes["POSITION"]), np.int64)
    numbers[rows] = np.arange(len(rows))
    primitives = []
    for faces, entry in parts:
        primitives.append(shared | entry | {"mode": TRIANGLES if len(faces) else POINTS})
        if len(faces):
            primitives[-1]["indices"] = builder.accessor(
                numbers[faces].ravel(), "<u4", INDEX_BUFFER
            )
    return {"primitives": primitives}


def _document(shape: Shape, extras: Extras, pieces: Split, targets: list[Attributes]) -> Builder:
    # Positions are float32, so the offset goes into a node's translation, a JSON double.
    centre = (shape.vertices.min(axis=0) + shape.vertices.max(axis=0)) / 2
    if np.abs(centre).max() < np.ptp(shape.vertices, axis=0).max():
        centre = np.zeros(3)
    builder, rig, base = Builder(), extras.rig or Rig(), shape.vertices - centre
    blending: Json = {}
    if (shapes := rig.blend_shapes) is not None:
        base = base - np.tensordot(shapes.defaults, shapes.offsets, 1)
        targets = [{"POSITION": offsets[pieces.vertex]} for offsets in shapes.offsets]
        blending = {"weights": shapes.defaults.tolist(), "extras": {"targetNames": shapes.names}}
    attributes = {"POSITION": base[pieces.vertex]} | _attributes(shape, extras, pieces)
    if rig.skeleton is not None:
        add_skeleton(builder, rig.skeleton, centre)

    plain = Material("plain", _PLAIN if shape.colours is None else WHITE)
    if extras.alpha is not None:
        plain = replace(
            plain, gltf={"alphaMode": "BLEND", "pbrMetallicRoughness": {"metallicFactor": 0}}
        )
    of_face, owner = extras.polygons.of_face, _objects(extras)
    labels = np.c_[extras.group_numbers[of_face], extras.material_numbers[of_face]]
    kinds = labels[distinct_rows(labels)[0]].tolist() if len(labels) else [[0, -1]]
    materials = {
        number: add_material(builder, [*extras.materials, plain][number], extras.uvs is not None)
        for number in dict.fromkeys(material for _, material in kinds)
    }
    order = np.argsort(distinct_rows(labels)[1], kind="stable")
    runs = np.split(
        pieces.faces[order], np.flatnonzero(np.diff(labels[order], axis=0).any(axis=1)) + 1
    )
    names, objects = extras.groups or ["shape"], defaultdict(list)
    for (group, material), faces in zip(kinds, runs, strict=True):
        notes = {"extras": {"group": names[group]}} if owner is None and len(names) > 1 else {}
        objects[0 if owner is None else group].append(
            (faces, notes | {"material": materials[material]})
        )
    nodes = []
    for group, parts in sorted(objects.items()):
        rows = (
            np.arange(len(pieces.vertex))
            if owner is None
            else np.flatnonzero(owner[pieces.vertex] == group)
        )
        mesh = _add_mesh(builder, attributes, targets, rows, parts) | blending
        node = {"name": names[group], "mesh": builder.append("meshes", mesh)}
        node |= {"translation": centre.tolist()} if rig.skeleton is None else {"skin": 0}
        nodes.append(builder.append("nodes", node))
    builder.append("scenes", {"nodes": [0] * (rig.skeleton is not None) + nodes})
    add_clips(builder, rig.clips, nodes)
    return builder


def _split(extras: Extras) -> Split:
    return split(extras, extras.normals, *(() if extras.uvs is None else extras.uvs))


def write(
    file: BinaryIO, shape: Shape, extras: Extras, beside: Beside, binary: bool = True
) -> None:
    _document(shape, extras, _split(extras), []).write(file, None if binary else beside)


def write_animation(
    file: BinaryIO,
    shape: Shape,
    extras: Extras,
    frames: Float[np.ndarray, "frames n 3"],
    colours: np.ndarray | None,
    seconds: float,
) -> float:
    """`shape`, moving through the `frames` that follow it, and their `colours`, at an even pace.

    Returns the furthest that any vertex is from its place, which is 0 for few frames.
    """
    pieces, targets = _split(extras), []
    for k, frame in enumerate(frames):
        target = {"POSITION": (frame - shape.vertices)[pieces.vertex]}
        if extras.normals is not None and (normals := normals_at(extras, frame)) is not None:
            target["NORMAL"] = _normals(normals, pieces) - _normals(extras.normals, pieces)
        if colours is not None and shape.colours is not None:
            change = to_linear(colours[k] / 255) - to_linear(shape.colours / 255)
            target["COLOR_0"] = change[pieces.vertex]
        targets.append({name: values.astype(np.float32) for name, values in target.items()})
    # Key k gives target k - 1 all the weight, so that neighbouring frames blend.
    weights, miss = np.eye(len(frames) + 1, len(frames), -1), 0.0
    if len(frames) > MOST_TARGETS:
        targets, mixes, miss = _principal(targets)
        weights = weights @ mixes
    keys = Channel(-1, "weights", np.linspace(0, seconds, len(frames) + 1), weights)
    rig = Rig(clips=[Clip("morph", [keys])] if len(frames) else [])
    _document(shape, replace(extras, rig=rig), pieces, targets).write(file)
    return miss


def _principal(targets: list[Attributes]) -> tuple[list[Attributes], np.ndarray, float]:
    """As many targets as viewers take, the mix of them for each frame, and the largest miss."""
    stacks = {
        name: np.array([t[name] for t in targets]).reshape(len(targets), -1) for name in targets[0]
    }
    offsets = stacks["POSITION"]
    mixes = np.linalg.eigh((offsets @ offsets.T).astype(float))[1][:, ::-1][
        :, :MOST_TARGETS
    ].astype(np.float32)
    fewer = {name: mixes.T @ stack for name, stack in stacks.items()}
    miss = float(np.abs(mixes @ fewer["POSITION"] - offsets).max())
    return (
        [
            {name: rows[k].reshape(-1, 3) for name, rows in fewer.items()}
            for k in range(MOST_TARGETS)
        ],
        mixes,
        miss,
    )
