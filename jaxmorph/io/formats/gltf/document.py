"""A glTF file's JSON, and the arrays and pictures that it points to."""

import base64
import json
import struct
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import numpy as np

from jaxmorph.io.materials import Json, checked_image, image_beside
from jaxmorph.io.validate import Malformed, check_counts

COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
POINTS, TRIANGLES, STRIP, FAN = 0, 4, 5, 6
_GEOMETRY_EXTENSIONS = ("draco", "meshopt")


class Document:
    """Buffers are read when first needed, so that sizes can be checked before."""

    def __init__(self, path: Path) -> None:
        self.path, self._binary_start = path, 0
        self._buffer, self.image = cache(self._read_buffer), cache(self._read_image)
        with open(path, "rb") as file:
            header = file.read(20)
            if header.startswith(b"glTF"):
                version, size, json_size = struct.unpack_from("<3I", header.ljust(20, b"\0"), 4)
                if path.stat().st_size < max(size, 20):
                    raise Malformed("is truncated: it ends before the length that it promises")
                self._binary_start = 28 + json_size
                content = file.read(json_size)
            elif path.suffix.lower() == ".glb":
                raise Malformed("is not a GLB file: it does not begin with 'glTF'")
            else:
                version, content = 2, header + file.read()
        self.json: Json = json.loads(content) if version == 2 else {"asset": {"version": version}}
        if not (stated := str(self.json.get("asset", {}).get("version", 2))).startswith("2"):
            raise Malformed(f"is glTF version {stated}; only version 2 can be read")
        required = self.json.get("extensionsRequired", [])
        names = [name for name in required if any(part in name for part in _GEOMETRY_EXTENSIONS)]
        names += [name for name in self.json.get("extensionsUsed", []) if "gpu_instancing" in name]
        if names:
            raise Malformed(f"uses {names[0]}; export it without compression or GPU instancing")

    def _read_buffer(self, index: int) -> memoryview:
        buffer = self.json["buffers"][index]
        path, start, uri = self.path, self._binary_start, buffer.get("uri")
        if uri is not None:
            if uri.startswith("data:"):
                return memoryview(base64.b64decode(uri.partition(",")[2]))
            name = Path(unquote(uri).replace("\\", "/"))
            # Its bytes reach outputs, so a file may not point at just anything on the machine.
            if urlsplit(uri).scheme or name.is_absolute() or ".." in name.parts:
                raise Malformed(f"keeps its geometry outside its own folder, at {uri[:80]!r}")
            path, start = self.path.parent / name, 0
            if not path.is_file():
                raise Malformed(f"needs its side file {str(name)[:80]!r}, which is missing")
            if path.stat().st_size < buffer["byteLength"]:
                raise Malformed(f"its side file {str(name)[:80]!r} is truncated")
        with open(path, "rb") as file:
            file.seek(start)
            return memoryview(file.read(min(buffer["byteLength"], path.stat().st_size)))

    def _bytes(self, view: Json) -> memoryview:
        return self._buffer(view["buffer"])[view.get("byteOffset", 0) :][: view["byteLength"]]

    def _read_image(self, index: int) -> bytes | None:
        image = self.json["images"][index]
        if "bufferView" in image:
            return checked_image(bytes(self._bytes(self.json["bufferViews"][image["bufferView"]])))
        if image["uri"].startswith("data:"):
            return checked_image(base64.b64decode(image["uri"].partition(",")[2]))
        return image_beside(self.path, unquote(image["uri"]))

    def accessor(self, index: int) -> np.ndarray:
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
        strides = view.get("byteStride") or shape[1] * dtype.itemsize, dtype.itemsize
        return np.ndarray(shape, dtype, self._bytes(view), place.get("byteOffset", 0), strides)
