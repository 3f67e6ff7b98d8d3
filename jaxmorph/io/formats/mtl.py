"""Wavefront MTL: the materials of an OBJ file."""

import re
from contextlib import suppress
from os.path import isfile
from pathlib import Path

import numpy as np

from jaxmorph.io.formats import text
from jaxmorph.io.formats.stored import Beside
from jaxmorph.io.materials import BASE_COLOUR, Material, Texture, image_beside

_ROLES = {"map_kd": BASE_COLOUR, "map_ke": "emissiveTexture", "norm": "normalTexture"}
# Blender reads a normal map only as map_Bump.
_KEYWORDS = {BASE_COLOUR: "map_Kd", "emissiveTexture": "map_Ke", "normalTexture": "map_Bump"}
_MAP = re.compile(
    r"(map_\w+|bump|norm|disp|decal|refl)\s+"
    r"((?:-(?:(?:o|s|t|mm)(?:\s+[-+]?[.\d][-+.\de]*){1,3}|\w+\s+\S+)\s+)*)(.+)",
    re.IGNORECASE,
)
_LARGEST_FILE = 1 << 26


def holds(role: str) -> bool:
    return role in _KEYWORDS or _MAP.match(f"{role} file") is not None


def _numbers(words: str, count: int) -> list[float]:
    """One number stands for all."""
    found = [float(word.replace(",", ".")) for word in words.split()[:count]]
    return np.broadcast_to(np.nan_to_num(found), count).clip(0, 1).tolist()


def _texture(options: str, image: bytes) -> Texture:
    """Its scale and offset, as glTF has them: there v points down."""
    (across, up), (left, bottom) = (
        np.array(found.groups(), float) if found else np.full(2, default)
        for found, default in (
            (re.search(rf"-{name}\s+(-?\d*\.?\d+)\s+(-?\d*\.?\d+)", options), default)
            for name, default in (("s", 1.0), ("o", 0.0))
        )
    )
    change = {"scale": [across, up], "offset": [left, 1 - up - bottom]}
    plain = change == {"scale": [1, 1], "offset": [0, 0]}
    info = {} if plain else {"extensions": {"KHR_texture_transform": change}}
    # Writers give the UVs with the change applied.
    return Texture(image, info, options=re.sub(r"-[so](\s+[-+]?[.\d][-+.\de]*)+\s+", "", options))


def _material(name: str, lines: list[str], path: Path, missing: list[str]) -> Material:
    colour, textures, kept = [1.0] * 4, {}, []
    for line in lines:
        if found := _MAP.match(line):
            if image := image_beside(path, found[3]):
                textures[_ROLES.get(found[1].lower(), found[1])] = _texture(found[2], image)
            else:
                missing.append(f"the unreadable texture {text.quoted(found[3])}")
            continue
        kept.append(line)
        with suppress(ValueError):
            keyword, rest = line.split(None, 1)
            if keyword == "Kd":
                colour[:3] = _numbers(rest, 3)
            elif keyword == "d":
                colour[3:] = _numbers(rest, 1)
    # Exporters leave any Kd beside a texture, and viewers show the texture alone.
    colour[:3] = [1.0] * 3 if BASE_COLOUR in textures else colour[:3]
    return Material(name, tuple(colour), textures, mtl=tuple(kept))


def read(obj: Path, libraries: list[str]) -> tuple[dict[str, Material], list[str]]:
    """The materials by name, and a phrase for each file that could not be read."""
    materials, missing = {}, []
    for listed in libraries:
        # One line may name several files, or one with blanks in its name.
        names = [name.replace("\\", "/").strip('"') for name in (listed, *listed.split())]
        paths = [obj.parent / part for name in names for part in (name, name.split("/")[-1])]
        found = [p for p in dict.fromkeys(paths) if p.suffix.lower() == ".mtl" and isfile(p)]
        if not found:
            missing.append(f"the missing {text.quoted(listed)}")
        for path in found:
            with open(path, encoding="utf-8-sig", errors="replace") as file:
                content = "\n" + re.sub(r"(?m)^\s*#.*", "", file.read(_LARGEST_FILE))
            for block in re.split(r"\n[ \t]*newmtl[ \t]+", content)[1:]:
                name, *lines = (line.strip() for line in block.split("\n"))
                materials[name] = _material(name, list(filter(None, lines)), path, missing)
    return materials, missing


def written(materials: list[Material], names: list[str], beside: Beside) -> bytes:
    lines = []
    for material, name in zip(materials, names, strict=True):
        *rgb, alpha = material.colour
        own = ["Kd {:.6g} {:.6g} {:.6g}".format(*rgb), f"d {alpha:.6g}"]
        lines += [f"newmtl {name}", *(material.mtl or own)]
        for role, texture in material.textures.items():
            role = BASE_COLOUR if texture is material.base else role
            if holds(role):
                file = beside(texture.suffix, texture.image)
                lines.append(f"{_KEYWORDS.get(role, role)} {texture.options}{file}")
        lines.append("")
    return "\n".join(lines).encode()
