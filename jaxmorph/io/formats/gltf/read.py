"""Reading glTF: every mesh of the scene, placed as a viewer shows it at rest."""

import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxmorph.geometry.mesh import unit_rows
from jaxmorph.io.extras import Extras, Polygons
from jaxmorph.io.formats.gltf.document import FAN, POINTS, STRIP, TRIANGLES, Document
from jaxmorph.io.formats.gltf.materials import read_material
from jaxmorph.io.formats.gltf.rigs import Binding, default_weights, pose_of, read_rig
from jaxmorph.io.formats.polygons import strip_triangles
from jaxmorph.io.formats.stored import Stored
from jaxmorph.io.materials import Json, to_srgb
from jaxmorph.io.rig import as_weights, composed
from jaxmorph.io.validate import Malformed, check_counts

_UNREAD = {"KHR_lights_punctual": "lights", "KHR_materials_variants": "material variants"}


class _Part(NamedTuple):
    """One list of vertices, in the scene's frame."""

    points: Float[np.ndarray, "n 3"]
    mirrored: Bool[np.ndarray, ""]
    attributes: dict[str, np.ndarray]
    binding: Binding


def read(path: Path) -> Stored:
    try:
        return _Scene(Document(path)).merged()
    except Malformed:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, struct.error) as error:
        raise Malformed(f"is damaged: not valid glTF ({type(error).__name__}: {error})") from None


def _joined(parts: list[_Part], name: str, absent: float = 0) -> np.ndarray | None:
    """An attribute of all vertices, if any has it."""
    found = [part.attributes[name] for part in parts if name in part.attributes]
    if not found:
        return None
    width, kind = found[0].shape[1], found[0].dtype
    return np.concatenate(
        [p.attributes.get(name, np.full((len(p.points), width), absent, kind)) for p in parts]
    )


class _Scene:
    def __init__(self, document: Document) -> None:
        self.document, self.json = document, document.json
        self.parents: dict[int, int] = {}
        self.world = self._world_matrices()
        counts = self._vertex_count, self._face_count
        check_counts(*(sum(map(count, self.world)) for count in counts))

    def merged(self) -> Stored:
        """The meshes of the nodes, depth first. Each instance has its own vertices."""
        parts: list[_Part] = []
        faces, total = [np.empty((0, 3), np.int64)], 0
        groups: dict[tuple[int, str], int] = {}
        materials: dict[int, int] = {}
        labels = [(0, 0)]
        for index in self.world:
            known: dict[int, tuple[int, _Part]] = {}
            for primitive in self._primitives(index):
                # Primitives that differ only in material may share one list of vertices.
                position = primitive["attributes"]["POSITION"]
                if position not in known:
                    parts.append(self._part(index, primitive))
                    known[position], total = (total, parts[-1]), total + len(parts[-1].points)
                offset, part = known[position]
                triangles = self._triangles(primitive, len(part.points)) + offset
                faces.append(triangles[:, ::-1] if part.mirrored else triangles)
                group = groups.setdefault((index, self._name(index, primitive)), len(groups))
                used = "material" in primitive and len(triangles)
                material = (
                    materials.setdefault(primitive["material"], len(materials)) if used else -1
                )
                labels.append((group, material))
        if not parts:
            raise Malformed("is empty: its scene has no triangles or points")
        group_of, material_of = np.repeat(labels, list(map(len, faces)), axis=0).T
        unread = self._unread()
        extras = Extras(
            np.concatenate([part.points for part in parts]),
            Polygons.of(np.concatenate(faces)),
            materials=[read_material(self.document, index, unread) for index in materials],
            material_of=material_of,
            groups=[name for _, name in groups] if len(group_of) else [],
            group_of=group_of,
            are_objects=True,
            rig=read_rig(self.document, self.parents, [part.binding for part in parts]),
        )
        return self._with_attributes(replace(extras, unread=tuple(unread)), parts)

    def _with_attributes(self, extras: Extras, parts: list[_Part]) -> Stored:
        names = sorted({name for part in parts for name in part.attributes})
        corners = extras.polygons.corners
        sets = [np.nan_to_num(_joined(parts, n)) for n in names if n.startswith("TEXCOORD_")]  # type: ignore[arg-type]
        if sets and len(corners):
            extras = replace(extras, uvs=np.array(sets, float)[:, corners] * (1, -1) + (0, 1))
        if (normals := _joined(parts, "NORMAL")) is not None:
            extras = replace(extras, normals=normals[corners] if len(corners) else normals)
        for name in names:
            if name.startswith("_") and (values := _joined(parts, name)) is not None:
                extras.properties[name[1:].lower()] = (
                    values[:, 0] if values.shape[1] == 1 else values
                )
        # Other formats hold colours in sRGB, and glTF's are linear.
        colours = _joined(parts, "COLOR_0", 1)
        if colours is not None:
            colours = np.c_[to_srgb(colours[:, :3]), colours[:, 3].clip(0, 1)]
        return Stored.of(extras, colours)

    def _unread(self) -> list[str]:
        names = [
            name for key, name in _UNREAD.items() if key in self.json.get("extensionsUsed", [])
        ]
        modes = {p.get("mode") for mesh in self.json["meshes"] for p in mesh["primitives"]}
        return names + ["cameras"] * ("cameras" in self.json) + ["lines"] * bool(modes & {1, 2, 3})

    def _name(self, node_index: int, primitive: Json) -> str:
        node, notes = self.json["nodes"][node_index], primitive.get("extras")
        name = node.get("name") or self.json["meshes"][node["mesh"]].get("name", "shape")
        return str(notes.get("group", name) if isinstance(notes, dict) else name)

    def _world_matrices(self) -> dict[int, Float[np.ndarray, "4 4"]]:
        nodes = self.json.setdefault("nodes", [])
        if not nodes:
            nodes += [{"mesh": index} for index in range(len(self.json.get("meshes", [])))]
        roots = self.json.get("scenes", [{}])[self.json.get("scene", 0)].get("nodes")
        if not roots:
            children = {child for node in nodes for child in node.get("children", [])}
            roots = [index for index in range(len(nodes)) if index not in children]
        world: dict[int, np.ndarray] = {}
        pending = [(root, -1) for root in reversed(roots)]
        while pending:
            index, parent = pending.pop()
            if index in world:
                raise Malformed(f"is damaged: node {index} is in the scene twice")
            node, self.parents[index] = nodes[index], parent
            local = (
                np.reshape(node["matrix"], (4, 4)).T
                if "matrix" in node
                else composed(*pose_of(node))
            )
            world[index] = world.get(parent, np.eye(4)) @ local
            pending += [(child, index) for child in node.get("children", [])[::-1]]
        return world

    def _primitives(self, node_index: int) -> Iterator[Json]:
        node = self.json["nodes"][node_index]
        for primitive in self.json["meshes"][node["mesh"]]["primitives"] if "mesh" in node else []:
            is_lines = primitive.get("mode", TRIANGLES) not in (POINTS, TRIANGLES, STRIP, FAN)
            if "POSITION" in primitive["attributes"] and not is_lines:
                yield primitive

    def _vertex_count(self, node_index: int) -> int:
        positions = {part["attributes"]["POSITION"] for part in self._primitives(node_index)}
        return sum(self.json["accessors"][position]["count"] for position in positions)

    def _face_count(self, node_index: int) -> int:
        total = 0
        for primitive in self._primitives(node_index):
            corners = primitive.get("indices", primitive["attributes"]["POSITION"])
            count = max(self.json["accessors"][corners]["count"], 0)
            total += {POINTS: 0, TRIANGLES: count // 3}.get(primitive.get("mode", TRIANGLES), count)
        return total

    def _binding(self, node_index: int, attributes: Json, count: int) -> tuple[Binding, np.ndarray]:
        """Also the matrices that place the vertices: one for each, or one for all."""
        node, accessor = self.json["nodes"][node_index], self.document.accessor
        if "skin" not in node or "JOINTS_0" not in attributes:
            held = Binding(node_index, np.full((count, 1), node_index), np.ones((count, 1)), [])
            return held, self.world[node_index][None]
        # A skinned mesh follows its joints; the specification says to ignore its own node.
        skin = self.json["skins"][node["skin"]]
        matrices = np.stack([self.world[joint] for joint in skin["joints"]])
        if "inverseBindMatrices" in skin:
            columns = accessor(skin["inverseBindMatrices"]).reshape(-1, 4, 4)
            matrices = matrices @ columns[: len(matrices)].mT
        sets = [name[len("JOINTS") :] for name in attributes if name.startswith("JOINTS_")]
        slots, shares = (
            np.hstack([accessor(attributes[kind + end]) for end in sets])
            for kind in ("JOINTS", "WEIGHTS")
        )
        shares, slots = shares.astype(float), slots * (shares > 0)
        shares[~shares.any(axis=1), 0] = 1
        shares /= shares.sum(axis=1, keepdims=True)
        blend = as_weights(slots, shares, len(matrices)) @ matrices.reshape(-1, 16)
        binding = Binding(node_index, np.array(skin["joints"])[slots], shares, [])
        return binding, blend.reshape(-1, 4, 4)

    def _part(self, node_index: int, primitive: Json) -> _Part:
        accessor, given = self.document.accessor, primitive["attributes"]
        points = accessor(given["POSITION"]).astype(np.float64)
        binding, matrices = self._binding(node_index, given, len(points))

        def turned(vectors: np.ndarray, by: np.ndarray = matrices[:, :3, :3]) -> np.ndarray:
            return vectors @ by[0].T if len(by) == 1 else np.einsum("nij,nj->ni", by, vectors)

        targets = [
            turned(accessor(target["POSITION"])) if "POSITION" in target else 0 * points
            for target in primitive.get("targets", [])
        ]
        points = turned(points) + matrices[:, :3, 3]
        for weight, target in zip(
            default_weights(self.document, node_index), targets, strict=False
        ):
            points += weight * target
        kept = ("NORMAL", "TEXCOORD_", "COLOR_0", "_")
        attributes = {name: accessor(at) for name, at in given.items() if name.startswith(kept)}
        if any(len(values) != len(points) for values in attributes.values()):
            raise Malformed("is damaged: the attributes of a mesh differ in length")
        a, b, c = matrices[:, :3, :3].transpose(2, 0, 1)
        cofactors = np.stack([np.cross(b, c), np.cross(c, a), np.cross(a, b)], axis=2)
        mirrored = np.linalg.det(matrices[0]) < 0
        if "NORMAL" in attributes:
            normals = turned(attributes["NORMAL"], -cofactors if mirrored else cofactors)
            attributes["NORMAL"] = unit_rows(np.nan_to_num(normals))
        if "COLOR_0" in attributes:
            attributes["COLOR_0"] = np.c_[attributes["COLOR_0"], np.ones(len(points))][:, :4]
        return _Part(points, mirrored, attributes, binding._replace(targets=targets))

    def _triangles(self, primitive: Json, vertex_count: int) -> Int[np.ndarray, "f 3"]:
        mode = primitive.get("mode", TRIANGLES)
        if mode == POINTS:
            return np.empty((0, 3), np.int64)
        indices = np.arange(vertex_count)
        if "indices" in primitive:
            indices = self.document.accessor(primitive["indices"]).ravel().astype(np.int64)
        if indices.max() >= vertex_count:
            raise Malformed(
                f"a face uses vertex {indices.max()}, which is out of range for the "
                f"{vertex_count:,} vertices of its mesh"
            )
        if mode == FAN:
            return np.stack(np.broadcast_arrays(indices[0], indices[1:-1], indices[2:]), axis=1)
        return strip_triangles(indices) if mode == STRIP else indices.reshape(-1, 3)
