"""A glTF document as it is put together, with its one buffer."""

import json
import struct
from typing import Any, BinaryIO
from urllib.parse import quote

import numpy as np

from jaxmorph.io.formats.gltf.document import COMPONENTS, WIDTHS
from jaxmorph.io.formats.stored import Beside
from jaxmorph.io.materials import Json
from jaxmorph.io.validate import Malformed

VERTEX_BUFFER, INDEX_BUFFER = 34962, 34963
_COMPONENT_CODES = {np.dtype(dtype): code for code, dtype in COMPONENTS.items()}
_TYPE_NAMES = {width: name for name, width in WIDTHS.items()}
_LARGEST_BUFFER = 2**32 - 2**24


class Builder:
    def __init__(self) -> None:
        self.json: Json = {"asset": {"version": "2.0", "generator": "jaxmorph"}, "scene": 0}
        self._chunks: list[Any] = []
        self._size = 0
        self._images: dict[bytes, int] = {}

    def append(self, kind: str, entry: Json) -> int:
        self.json.setdefault(kind, []).append(entry)
        return len(self.json[kind]) - 1

    def _view(self, data: memoryview | bytes, target: int | None = None) -> int:
        view = {"buffer": 0, "byteOffset": self._size, "byteLength": len(data)}
        self._chunks += [data, bytes(-len(data) % 4)]
        self._size += len(data) + -len(data) % 4
        if self._size > _LARGEST_BUFFER:
            raise Malformed("would exceed the 4 GB that a GLB file can hold; use fewer frames")
        return self.append("bufferViews", view | ({"target": target} if target else {}))

    def accessor(self, values: np.ndarray, dtype: str = "<f4", target: int | None = None) -> int:
        """Rows of a vertex buffer must take a multiple of four bytes."""
        rows = np.ascontiguousarray(values, dtype).reshape(len(values), -1)
        entry = {
            "bufferView": self._view(rows.data.cast("B"), target),
            "componentType": _COMPONENT_CODES[rows.dtype],
            "count": len(rows),
            "type": _TYPE_NAMES[rows.shape[1]],
            "min": [column.min().item() for column in rows.T],
            "max": [column.max().item() for column in rows.T],
        }
        return self.append("accessors", entry)

    def image(self, content: bytes, suffix: str) -> int:
        if content not in self._images:
            kind = "image/png" if suffix == ".png" else "image/jpeg"
            entry = {"bufferView": self._view(content), "mimeType": kind}
            self._images[content] = self.append("images", entry)
        return self._images[content]

    def write(self, file: BinaryIO, beside: Beside | None = None) -> None:
        """As one GLB or, given `beside`, as JSON with a side file."""
        buffer: Json = {"byteLength": self._size}
        if beside is not None:
            buffer["uri"] = quote(beside(".bin", b"".join(self._chunks)))
        description = json.dumps(self.json | {"buffers": [buffer]}, separators=(",", ":")).encode()
        if beside is not None:
            file.write(description)
            return
        description += b" " * (-len(description) % 4)
        file.write(struct.pack("<4sII", b"glTF", 2, 28 + len(description) + self._size))
        file.write(struct.pack("<I4s", len(description), b"JSON") + description)
        file.write(struct.pack("<I4s", self._size, b"BIN\0"))
        file.writelines(self._chunks)
