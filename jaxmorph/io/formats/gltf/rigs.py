"""glTF skins, morph targets and animations, to and from one `Rig`.

All skins, and all meshes that hang from an animated node, become one skin that is bound in the
pose which the file shows at rest.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from jaxmorph.geometry.mesh import unit_rows
from jaxmorph.io.formats.gltf.builder import Builder
from jaxmorph.io.formats.gltf.document import Document
from jaxmorph.io.materials import Json
from jaxmorph.io.rig import BlendShapes, Channel, Clip, Rig, Skeleton, as_weights, decomposed
from jaxmorph.io.validate import Malformed

_AT_REST = {"translation": (0, 0, 0), "rotation": (0, 0, 0, 1), "scale": (1, 1, 1)}
# 6 GB of offsets.
_MOST_OFFSETS = 500_000_000


class Binding(NamedTuple):
    """What moves one list of vertices: the nodes of its slots, and its morph targets."""

    node: int
    joints: Int[np.ndarray, "n slots"]
    shares: Float[np.ndarray, "n slots"]
    targets: list[Float[np.ndarray, "n 3"]]


def pose_of(node: Json) -> tuple[np.ndarray, ...]:
    if "matrix" in node:
        return decomposed(np.array(node["matrix"], float).reshape(4, 4).T)
    return tuple(np.array(node.get(name, rest), float) for name, rest in _AT_REST.items())


def default_weights(document: Document, node: int) -> list[float]:
    entry = document.json["nodes"][node]
    return entry.get("weights", document.json["meshes"][entry["mesh"]].get("weights", []))


def _skeleton(
    document: Document, parents: dict[int, int], bindings: list[Binding]
) -> tuple[Skeleton | None, dict[int, int]]:
    """Also the skeleton's number for each node of the file, or for the nearest above it."""
    nodes = document.json["nodes"]
    skins = {nodes[b.node]["skin"] for b in bindings if "skin" in nodes[b.node]}
    joints = {joint for skin in skins for joint in document.json["skins"][skin]["joints"]}
    channels = [c for clip in document.json.get("animations", []) for c in clip["channels"]]
    kept = joints | {c["target"].get("node") for c in channels if c["target"]["path"] in _AT_REST}
    if not (kept := kept & set(parents)):
        return None, {}
    for node in reversed(parents):
        kept |= {parents[node]} if node in kept else set()
    # Node −1, above the roots, is needed only to join several of them or to hold a still mesh.
    order, number = [node for node in (-1, *parents) if node in kept], {-1: 0}
    for node, parent in parents.items():
        number[node] = number[parent] if node not in kept else order.index(node)
    used = {number[j] for b in bindings for j in np.unique(b.joints[b.shares > 0]).tolist()}
    if 0 not in used and sum(parents[node] < 0 for node in order[1:]) == 1:
        order, number = order[1:], {node: k - 1 for node, k in number.items()}
        used = {k - 1 for k in used}
    entries = [nodes[node] if node >= 0 else {"name": "root"} for node in order]
    translations, rotations, scales = map(np.array, zip(*map(pose_of, entries), strict=True))
    skeleton = Skeleton(
        [str(entry.get("name", f"node_{k}")) for k, entry in enumerate(entries)],
        np.array([-1] + [number[parents[node]] for node in order[1:]]),
        translations,
        rotations,
        scales,
        np.array([node in joints or k in used for k, node in enumerate(order)]),
    )
    return skeleton, number


def _blend_shapes(
    document: Document, bindings: list[Binding]
) -> tuple[BlendShapes | None, dict[int, list[int]]]:
    """Also each node's targets among them. Targets of one name are one shape."""
    names: dict[str, int] = {}
    columns: dict[int, list[int]] = {}
    defaults: dict[int, float] = {}
    for node, count in {b.node: len(b.targets) for b in bindings if b.targets}.items():
        mesh = document.json["meshes"][document.json["nodes"][node]["mesh"]]
        given = (
            mesh["extras"].get("targetNames", []) if isinstance(mesh.get("extras"), dict) else []
        )
        if len(set(map(str, given))) != count:
            given = [f"shape_{len(names) + k}" for k in range(count)]
        columns[node] = [names.setdefault(str(name), len(names)) for name in given]
        defaults |= zip(columns[node], default_weights(document, node), strict=False)
    if not names:
        return None, {}
    ends = np.cumsum([0, *(len(b.joints) for b in bindings)])
    if len(names) * ends[-1] > _MOST_OFFSETS:
        raise Malformed(f"has {len(names):,} morph targets for {ends[-1]:,} vertices: too many")
    offsets = np.zeros((len(names), ends[-1], 3), np.float32)
    for binding, start in zip(bindings, ends, strict=False):
        for column, target in zip(columns.get(binding.node, ()), binding.targets, strict=False):
            offsets[column, start : start + len(target)] = target
    rest = np.array([defaults.get(k, 0) for k in range(len(names))], float)
    return BlendShapes(list(names), offsets, rest), columns


def _merged(channels: list[Channel], columns: dict[int, list[int]], rest: np.ndarray) -> Channel:
    """One channel for all blend shapes. Where the meshes' keys differ, it is linear between all."""
    first = channels[0]
    if all(np.array_equal(c.times, first.times) and c[-1] == first[-1] for c in channels):
        values = np.tile(rest, (len(first.values), 1))
        if first.interpolation == "CUBICSPLINE":
            values[0::3] = values[2::3] = 0
        for channel in channels:
            values[:, columns[channel.node]] = channel.values
        return first._replace(node=-1, values=values)
    times = np.unique(np.concatenate([channel.times for channel in channels]))
    values = np.tile(rest, (len(times), 1))
    for c in channels:
        keys = c.values[1::3] if c.interpolation == "CUBICSPLINE" else c.values
        values[:, columns[c.node]] = np.transpose([np.interp(times, c.times, k) for k in keys.T])
    return Channel(-1, "weights", times, values)


def read_rig(document: Document, parents: dict[int, int], bindings: list[Binding]) -> Rig | None:
    """`parents` lists the scene's nodes, each after its own."""
    skeleton, number = _skeleton(document, parents, bindings)
    shapes, columns = _blend_shapes(document, bindings)
    clips = []
    for index, animation in enumerate(document.json.get("animations", [])):
        moving, blending = [], []
        for entry in animation["channels"]:
            node, path = entry["target"].get("node"), entry["target"]["path"]
            sampler = animation["samplers"][entry["sampler"]]
            times, values = (document.accessor(sampler[end]) for end in ("input", "output"))
            kind = sampler.get("interpolation", "LINEAR")
            if path in _AT_REST and node in number:
                moving.append(Channel(number[node], path, times[:, 0], values.astype(float), kind))
            elif path == "weights" and node in columns:
                values = values.reshape(-1, len(columns[node]))
                blending.append(Channel(node, path, times[:, 0], values, kind))
        if blending and shapes:
            moving.append(_merged(blending, columns, shapes.defaults))
        if moving:
            clips.append(Clip(str(animation.get("name", f"animation_{index}")), moving))
    if skeleton is None:
        return shapes and Rig(None, None, shapes, clips)
    numbers = np.zeros(len(document.json["nodes"]), int)
    numbers[list(parents)] = [max(number[node], 0) for node in parents]
    parts = [as_weights(numbers[b.joints], b.shares, len(skeleton.names)) for b in bindings]
    return Rig(skeleton, sparse.vstack(parts, "csr"), shapes, clips)


def add_skeleton(builder: Builder, skeleton: Skeleton, centre: Float[np.ndarray, " 3"]) -> None:
    """As the first nodes and the first skin, for vertices that are stored less `centre`."""
    poses = zip(skeleton.translations, skeleton.rotations, skeleton.scales, strict=True)
    for node, (translation, rotation, scale) in enumerate(poses):
        parts = translation, rotation / np.linalg.norm(rotation), scale
        entry: Json = {name: part.tolist() for name, part in zip(_AT_REST, parts, strict=True)}
        if children := np.flatnonzero(skeleton.parents == node).tolist():
            entry["children"] = children
        builder.append("nodes", entry | {"name": skeleton.names[node]})
    world = skeleton.world()[skeleton.joints]
    inverses = np.tile(np.eye(4), (len(world), 1, 1))
    inverses[:, :3, :3] = np.linalg.pinv(world[:, :3, :3])
    inverses[:, :3, 3] = np.einsum("kij,kj->ki", inverses[:, :3, :3], centre - world[:, :3, 3])
    joints = np.flatnonzero(skeleton.joints).tolist()
    builder.append(
        "skins", {"joints": joints, "inverseBindMatrices": builder.accessor(inverses.mT)}
    )


def add_clips(builder: Builder, clips: list[Clip], mesh_nodes: list[int]) -> None:
    for name, channels in clips:
        samplers, targets = [], []
        for index, (node, path, times, values, interpolation) in enumerate(channels):
            if path == "rotation" and interpolation != "CUBICSPLINE":
                values = unit_rows(values)
            output = builder.accessor(values.ravel() if node < 0 else values)
            keys = {"input": builder.accessor(times), "output": output}
            samplers.append(keys | {"interpolation": interpolation})
            targets += [
                {"sampler": index, "target": {"node": moved, "path": path}}
                for moved in (mesh_nodes if node < 0 else [node])
            ]
        builder.append("animations", {"name": name, "samplers": samplers, "channels": targets})
