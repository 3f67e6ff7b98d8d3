"""Materials and their textures, in glTF's terms."""

import io
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, UInt8

from jaxmorph.errors import InputError

Json = dict[str, Any]
Uvs = Float[np.ndarray, "*rows 2"]
BASE_COLOUR = "baseColorTexture"
WHITE = (1.0, 1.0, 1.0, 1.0)
_NEAREST, _CLAMPED, _MIRRORED = 9728, 33071, 33648
_SUFFIXES = {b"\x89PNG": ".png", b"\xff\xd8\xff": ".jpg"}


def to_linear(srgb: Float[np.ndarray, "*any"]) -> Float[np.ndarray, "*any"]:
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


def to_srgb(linear: Float[np.ndarray, "*any"]) -> Float[np.ndarray, "*any"]:
    linear = np.clip(linear, 0, 1)
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def as_png(pixels: UInt8[np.ndarray, "h w 4"]) -> bytes:
    from PIL import Image

    buffer = io.BytesIO()
    opaque = (pixels[..., 3] == 255).all()
    Image.fromarray(pixels[..., :3] if opaque else pixels).save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()


def checked_image(given: bytes | Path) -> bytes | None:
    """As PNG or JPEG, which every format takes. None for what is missing or is no picture.

    A file may name any path as its texture, and only pictures are to be copied into outputs.
    """
    from PIL import Image

    if isinstance(given, Path) and not given.is_file():
        return None
    try:
        # Pillow would hand PostScript to Ghostscript.
        formats = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "DDS", "PPM", "TGA")
        with Image.open(given if isinstance(given, Path) else io.BytesIO(given), "r", formats) as i:
            if i.format not in ("PNG", "JPEG"):
                return as_png(np.asarray(i.convert("RGBA")))
        return given.read_bytes() if isinstance(given, Path) else given
    except (OSError, ValueError, Image.DecompressionBombError):
        return None


def image_beside(file: Path, name: str) -> bytes | None:
    """Exporters write Windows separators, and paths that held only on their own machine."""
    path = Path(name.strip('"').replace("\\", "/").replace("\0", ""))
    try:
        return checked_image(file.parent / path) or checked_image(file.parent / path.name)
    except OSError:
        return None


@dataclass(frozen=True, eq=False, repr=False)
class Texture:
    """An encoded picture. `info` and `sampler` are glTF's, and `options` are those of an MTL."""

    image: bytes
    info: Json = field(default_factory=dict)
    sampler: Json = field(default_factory=dict)
    options: str = ""

    @property
    def suffix(self) -> str:
        return next(end for magic, end in _SUFFIXES.items() if self.image.startswith(magic))

    @cached_property
    def pixels(self) -> UInt8[np.ndarray, "h w 4"]:
        from PIL import Image

        try:
            return np.asarray(Image.open(io.BytesIO(self.image)).convert("RGBA"))
        except OSError as error:
            raise InputError(f"a texture is damaged: {error}") from error

    def placed(self, sets: Float[np.ndarray, "sets *rows 2"]) -> Uvs:
        """The UVs at which this texture is read, after KHR_texture_transform."""
        change = self.info.get("extensions", {}).get("KHR_texture_transform", {})
        chosen = change.get("texCoord", self.info.get("texCoord", 0))
        uvs = sets[min(chosen, len(sets) - 1)]
        if not change:
            return uvs
        (across, down), (left, top) = change.get("scale", (1, 1)), change.get("offset", (0, 0))
        spots = across * uvs[..., 0] + 1j * down * (1 - uvs[..., 1])
        spots = spots * np.exp(-1j * change.get("rotation", 0))
        return np.stack([spots.real + left, 1 - spots.imag - top], axis=-1)

    def sampled(self, uvs: Float[np.ndarray, "k 2"]) -> Float[np.ndarray, "k 4"]:
        """Bilinear RGBA from 0 to 1, unless the sampler asks for the nearest texel."""
        sides, pixels = [], self.pixels
        for along, size, wrap in zip((1 - uvs[:, 1], uvs[:, 0]), pixels.shape, "TS", strict=False):
            at = np.nan_to_num(along) * size - 0.5
            at = np.rint(at) if self.sampler.get("magFilter") == _NEAREST else at
            low = np.floor(at).astype(np.int64)
            ends = _wrapped(np.stack([low, low + 1]), size, self.sampler.get(f"wrap{wrap}"))
            sides.append((ends, (at - low).astype(np.float32)[:, None]))
        (rows, down), (columns, across) = sides
        flat = pixels.reshape(-1, 4)
        top, bottom = (
            (1 - across) * flat[row + columns[0]] + across * flat[row + columns[1]]
            for row in rows * pixels.shape[1]
        )
        return (top + down * (bottom - top)) / 255


def _wrapped(texels: np.ndarray, size: int, mode: int | None) -> np.ndarray:
    if mode == _CLAMPED:
        return texels.clip(0, size - 1)
    if mode == _MIRRORED:
        return np.minimum(texels % (2 * size), (-1 - texels) % (2 * size))
    return texels % size


@dataclass(frozen=True, eq=False)
class Material:
    """`colour` is linear RGBA. `textures` go by glTF's names, or else by an MTL's.

    `gltf` and `mtl` are the file's own description, which that format gets back.
    """

    name: str
    colour: tuple[float, ...] = WHITE
    textures: dict[str, Texture] = field(default_factory=dict)
    gltf: Json = field(default_factory=dict, repr=False)
    mtl: tuple[str, ...] = field(default=(), repr=False)

    @property
    def base(self) -> Texture | None:
        return self.textures.get(BASE_COLOUR) or self.textures.get("diffuseTexture")
