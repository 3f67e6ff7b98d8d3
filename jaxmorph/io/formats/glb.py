"""Reading binary glTF 2.0: every mesh of the scene, placed as a viewer shows it at rest."""

import json
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from jaxmorph.io.formats.polygons import strip_triangles
from jaxmorph.io.formats.stored import Stored
from jaxmorph.io.validate import Malformed, check_counts

Json = dict[str, Any]
COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
POINTS, TRIANGLES, STRIP, FAN = 0, 4, 5, 6
_GEOMETRY_EXTENSIONS = ("draco", "meshopt")


def read(path: Path) -> Stored:
    try:
        return _Scene(path).merged()
    except Malformed:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, struct.error) as error:
        raise Malformed(f"is damaged: not valid glTF ({type(error).__name__}: {error})") from None


class _Scene:
    def __init__(self, path: Path) -> None:
        with open(path, "rb") as file:
            header = file.read(20)
            if not header.startswith(b"glTF"):
                raise Malformed("is not a GLB file: it does not begin with 'glTF'")
            version, size, json_size = struct.unpack_from("<3I", header.ljust(20, b"\0"), 4)
            if path.stat().st_size < max(size, 20):
                raise Malformed("is truncated: it ends before the length that its header promises")
            if version != 2:
                raise Malformed(f"is glTF version {version}; only version 2 can be read")
            self.json: Json = json.loads(file.read(json_size))
            self._refuse_extensions()
            self.world = self._world_matrices()
            check_counts(
                *(sum(map(count, self.world)) for count in (self._vertex_count, self._face_count))
            )
            self.binary = memoryview(file.read())[8:]

    def merged(self) -> Stored:
        """The meshes of the nodes, depth first. Each instance has its own vertices."""
        vertices, faces, colours, total = [], [np.empty((0, 3), np.int64)], [], 0
        for index in self.world:
            offsets: dict[int, tuple[int, int, bool]] = {}
            for primitive in self._primitives(index):
                # Primitives that differ only in material may share one list of vertices.
                position = primitive["attributes"]["POSITION"]
                if position not in offsets:
                    placed, mirrored = self._placed(index, primitive)
                    offsets[position] = total, len(placed), mirrored
                    vertices.append(placed)
                    colours.append(self._colours(primitive))
                    total += len(placed)
                offset, count, mirrored = offsets[position]
                triangles = self._triangles(primitive, count) + offset
                faces.append(triangles[:, ::-1] if mirrored else triangles)
        if not vertices:
            raise Malformed("is empty: its scene has no triangles or points")
        known = [colour for colour in colours if colour is not None]
        rgb = np.concatenate(known) if len(known) == len(colours) else None
        return Stored(np.concatenate(vertices), np.concatenate(faces), rgb)

    def _refuse_extensions(self) -> None:
        required = self.json.get("extensionsRequired", [])
        names = [name for name in required if any(part in name for part in _GEOMETRY_EXTENSIONS)]
        names += [name for name in self.json.get("extensionsUsed", []) if "gpu_instancing" in name]
        if names:
            raise Malformed(f"uses {names[0]}; export it without compression or GPU instancing")

    def _world_matrices(self) -> dict[int, Float[np.ndarray, "4 4"]]:
        nodes = self.json.setdefault("nodes", [])
        if not nodes:
            nodes += [{"mesh": index} for index in range(len(self.json.get("meshes", [])))]
        roots = self.json.get("scenes", [{}])[self.json.get("scene", 0)].get("nodes")
        if not roots:
            children = {child for node in nodes for child in node.get("children", [])}
            roots = [index for index in range(len(nodes)) if index not in children]
        world, pending = {}, [(root, np.eye(4)) for root in reversed(roots)]
        while pending:
            index, parent = pending.pop()
            if index in world:
                raise Malformed(f"is damaged: node {index} is in the scene twice")
            world[index] = parent @ _local_matrix(nodes[index])
            pending += [(child, world[index]) for child in nodes[index].get("children", [])[::-1]]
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

    def _placed(self, node_index: int, primitive: Json) -> tuple[Float[np.ndarray, "n 3"], bool]:
        """Vertices in the scene's frame, and whether getting there mirrored them."""
        node, attributes = self.json["nodes"][node_index], primitive["attributes"]
        points = self._accessor(attributes["POSITION"]).astype(np.float64)
        weights = node.get("weights", self.json["meshes"][node["mesh"]].get("weights", []))
        for weight, target in zip(weights, primitive.get("targets", []), strict=False):
            if weight and "POSITION" in target:
                points += weight * self._accessor(target["POSITION"])
        if "skin" not in node or "JOINTS_0" not in attributes:
            matrix = self.world[node_index]
            return points @ matrix[:3, :3].T + matrix[:3, 3], np.linalg.det(matrix) < 0

        # A skinned mesh follows its joints; the specification says to ignore its own node.
        skin = self.json["skins"][node["skin"]]
        joints = np.stack([self.world[joint] for joint in skin["joints"]])
        if "inverseBindMatrices" in skin:
            columns = self._accessor(skin["inverseBindMatrices"]).reshape(-1, 4, 4)
            joints = joints @ columns[: len(joints)].transpose(0, 2, 1)
        blend = np.zeros((len(points), 4, 4))
        for name in (name for name in attributes if name.startswith("JOINTS_")):
            shares = self._accessor(attributes[name.replace("JOINTS", "WEIGHTS")])
            for joint, share in zip(self._accessor(attributes[name]).T, shares.T, strict=True):
                blend += share[:, None, None] * joints[joint]
        placed = np.einsum("nij,nj->ni", blend[:, :3, :3], points) + blend[:, :3, 3]
        return placed / blend[:, 3, 3:], np.linalg.det(joints[0]) < 0

    def _triangles(self, primitive: Json, vertex_count: int) -> Int[np.ndarray, "f 3"]:
        mode = primitive.get("mode", TRIANGLES)
        if mode == POINTS:
            return np.empty((0, 3), np.int64)
        indices = np.arange(vertex_count)
        if "indices" in primitive:
            indices = self._accessor(primitive["indices"]).ravel().astype(np.int64)
        if indices.max() >= vertex_count:
            raise Malformed(
                f"a face uses vertex {indices.max()}, which is out of range for the "
                f"{vertex_count:,} vertices of its mesh"
            )
        if mode == FAN:
            return np.stack(np.broadcast_arrays(indices[0], indices[1:-1], indices[2:]), axis=1)
        return strip_triangles(indices) if mode == STRIP else indices.reshape(-1, 3)

    def _colours(self, primitive: Json) -> Float[np.ndarray, "n 3"] | None:
        """In sRGB, as other formats hold them; glTF's are linear."""
        if "COLOR_0" not in primitive["attributes"]:
            return None
        linear = self._accessor(primitive["attributes"]["COLOR_0"])[:, :3].clip(0, 1)
        return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)

    def _accessor(self, index: int) -> np.ndarray:
        accessor = self.json["accessors"][index]
        check_counts(faces=accessor["count"] // 3)
        dtype = np.dtype(COMPONENTS[accessor["componentType"]])
        shape = accessor["count"], WIDTHS[accessor["type"]]
        values = np.zeros(shape, dtype)
        if "bufferView" in accessor:
            values[:] = self._view(accessor, shape, dtype)
        if sparse := accessor.get("sparse"):
            index_type = np.dtype(COMPONENTS[sparse["indices"]["componentType"]])
            rows = self._view(sparse["indices"], (sparse["count"], 1), index_type)[:, 0]
            values[rows] = self._view(sparse["values"], (len(rows), shape[1]), dtype)
        if accessor.get("normalized"):
            return np.maximum(values / np.iinfo(dtype).max, -1)
        return values

    def _view(self, place: Json, shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
        view = self.json["bufferViews"][place["bufferView"]]
        if "uri" in self.json["buffers"][view["buffer"]]:
            raise Malformed("keeps its geometry outside its binary chunk; export one whole GLB")
        data = self.binary[view.get("byteOffset", 0) :][: view["byteLength"]]
        strides = view.get("byteStride") or shape[1] * dtype.itemsize, dtype.itemsize
        return np.ndarray(shape, dtype, data, place.get("byteOffset", 0), strides)


def _local_matrix(node: Json) -> Float[np.ndarray, "4 4"]:
    if "matrix" in node:
        return np.array(node["matrix"], np.float64).reshape(4, 4).T
    quaternion = np.array(node.get("rotation", [0, 0, 0, 1]), np.float64)
    x, y, z, w = quaternion / np.linalg.norm(quaternion)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    matrix = np.eye(4)
    matrix[:3, :3] = (np.eye(3) + 2 * w * cross + 2 * cross @ cross) * node.get("scale", 1)
    matrix[:3, 3] = node.get("translation", 0)
    return matrix
