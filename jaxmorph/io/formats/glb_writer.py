"""Writing binary glTF 2.0: one mesh, which may be animated through morph targets."""

import json
import struct
from typing import BinaryIO

import numpy as np
from jaxtyping import Float

from jaxmorph.io.formats.glb import COMPONENTS, POINTS, TRIANGLES, WIDTHS, Json
from jaxmorph.io.shape import Shape
from jaxmorph.io.validate import Malformed

_VERTEX_BUFFER, _INDEX_BUFFER = 34962, 34963
_COMPONENT_CODES = {np.dtype(dtype): code for code, dtype in COMPONENTS.items()}
_TYPE_NAMES = {width: name for name, width in WIDTHS.items()}
# Viewers built on WebGL keep a mesh's targets in one array texture, which need have no more layers.
MOST_TARGETS = 256
_LARGEST_BUFFER = 2**32 - 2**24


class _Buffer:
    """The binary chunk, with the views and accessors that describe it."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self.views: list[Json] = []
        self.accessors: list[Json] = []
        self.size = 0

    def add(self, values: np.ndarray, dtype: str, target: int | None = None) -> int:
        """Append rows of four-byte numbers and return their accessor's index."""
        rows = np.ascontiguousarray(values, dtype).reshape(len(values), -1)
        view = {"buffer": 0, "byteOffset": self.size, "byteLength": rows.nbytes}
        self.accessors.append(
            {
                "bufferView": len(self.views),
                "componentType": _COMPONENT_CODES[rows.dtype],
                "count": len(rows),
                "type": _TYPE_NAMES[rows.shape[1]],
                "min": [column.min().item() for column in rows.T],
                "max": [column.max().item() for column in rows.T],
            }
        )
        self.views.append(view | ({"target": target} if target else {}))
        self.arrays.append(rows)
        self.size += rows.nbytes
        if self.size > _LARGEST_BUFFER:
            raise Malformed("would exceed the 4 GB that a GLB file can hold; use fewer frames")
        return len(self.accessors) - 1


def write(
    file: BinaryIO,
    shape: Shape,
    later_frames: Float[np.ndarray, "frames n 3"] | None = None,
    seconds: float = 1.0,
) -> None:
    """Write `shape`, moving through `later_frames` at an even pace if there are any."""
    # Positions are float32, so the offset goes into the node's translation, a JSON double.
    centre = (shape.vertices.min(axis=0) + shape.vertices.max(axis=0)) / 2
    if np.abs(centre).max() < np.ptp(shape.vertices, axis=0).max():
        centre = np.zeros(3)
    buffer = _Buffer()
    attributes = {"POSITION": buffer.add(shape.vertices - centre, "<f4", _VERTEX_BUFFER)}
    surface: Json = {"metallicFactor": 0, "roughnessFactor": 0.7}
    if shape.colours is None:
        surface["baseColorFactor"] = [0.6, 0.6, 0.65, 1]
    else:
        srgb = shape.colours / 255
        linear = np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)
        attributes["COLOR_0"] = buffer.add(linear, "<f4", _VERTEX_BUFFER)
    primitive: Json = {"attributes": attributes, "material": 0, "mode": POINTS}
    if shape.is_mesh:
        primitive["mode"] = TRIANGLES
        primitive["indices"] = buffer.add(shape.faces.ravel(), "<u4", _INDEX_BUFFER)
    document: Json = {
        "asset": {"version": "2.0", "generator": "jaxmorph"},
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [{"name": "shape", "mesh": 0, "translation": centre.tolist()}],
        "meshes": [{"primitives": [primitive]}],
        "materials": [{"pbrMetallicRoughness": surface, "doubleSided": True}],
    }
    if later_frames is not None and len(later_frames):
        primitive["targets"] = [
            {"POSITION": buffer.add(frame - shape.vertices, "<f4", _VERTEX_BUFFER)}
            for frame in later_frames
        ]
        document["animations"] = [_animation(buffer, len(later_frames), seconds)]
    document["accessors"], document["bufferViews"] = buffer.accessors, buffer.views
    document["buffers"] = [{"byteLength": buffer.size}]

    description = json.dumps(document, separators=(",", ":")).encode()
    description += b" " * (-len(description) % 4)
    file.write(struct.pack("<4sII", b"glTF", 2, 28 + len(description) + buffer.size))
    file.write(struct.pack("<I4s", len(description), b"JSON") + description)
    file.write(struct.pack("<I4s", buffer.size, b"BIN\0"))
    for array in buffer.arrays:
        file.write(array.data)


def _animation(buffer: _Buffer, targets: int, seconds: float) -> Json:
    """Key k gives target k - 1 all the weight, so that neighbouring frames blend."""
    sampler = {
        "input": buffer.add(np.linspace(0, seconds, targets + 1), "<f4"),
        "output": buffer.add(np.eye(targets + 1, targets, k=-1).ravel(), "<f4"),
        "interpolation": "LINEAR",
    }
    channel = {"sampler": 0, "target": {"node": 0, "path": "weights"}}
    return {"name": "morph", "samplers": [sampler], "channels": [channel]}
