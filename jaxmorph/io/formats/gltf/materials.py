"""glTF materials, to and from a document. Textures are found wherever extensions put them."""

from collections.abc import Iterator
from copy import deepcopy

from jaxmorph.io.formats.gltf.builder import Builder
from jaxmorph.io.formats.gltf.document import Document
from jaxmorph.io.materials import BASE_COLOUR, WHITE, Json, Material, Texture

_PBR, _OLD_PBR = "pbrMetallicRoughness", "KHR_materials_pbrSpecularGlossiness"
_MATTE = {"metallicFactor": 0, "roughnessFactor": 0.7}


def holds(role: str) -> bool:
    return role.endswith("Texture")


def _slots(entry: Json) -> Iterator[tuple[Json, str]]:
    """Each place that holds a texture."""
    for key, value in list(entry.items()):
        if isinstance(value, dict) and key != "extras":
            yield from [(entry, key)] if holds(key) else _slots(value)


def _extensions(entry: Json) -> Iterator[str]:
    yield from entry.get("extensions", {})
    for key, value in entry.items():
        if isinstance(value, dict) and key != "extras":
            yield from _extensions(value)


def read_material(document: Document, index: int, missing: list[str]) -> Material:
    entry, textures = document.json["materials"][index], {}
    for owner, role in _slots(entry):
        texture = document.json["textures"][owner[role]["index"]]
        sources = [
            e["source"] for e in (texture, *texture.get("extensions", {}).values()) if "source" in e
        ]
        if image := next(filter(None, map(document.image, sources)), None):
            sampler = document.json["samplers"][texture["sampler"]] if "sampler" in texture else {}
            info = {key: value for key, value in owner[role].items() if key != "index"}
            textures[role] = Texture(image, info, sampler)
        else:
            missing.append(f"the unreadable {role} of material {index}")
    older = entry.get("extensions", {}).get(_OLD_PBR, {}).get("diffuseFactor", WHITE)
    colour = tuple(map(float, entry.get(_PBR, {}).get("baseColorFactor", older)))
    name = str(entry.get("name", f"material_{index}"))
    return Material(name, (*colour, *WHITE)[:4], textures, {"name": name} | entry)


def add_material(builder: Builder, material: Material, has_uvs: bool) -> int:
    entry = deepcopy(material.gltf) or {_PBR: dict(_MATTE), "doubleSided": True}
    entry["name"], surface = material.name, entry.setdefault(_PBR, {})
    surface["baseColorFactor"] = list(material.colour)
    if older := entry.get("extensions", {}).get(_OLD_PBR):
        older["diffuseFactor"] = list(material.colour)
    if not material.gltf and material.colour[3] < 1:
        entry["alphaMode"] = "BLEND"
    owners = {role: owner for owner, role in _slots(entry)}
    for role, owner in owners.items():
        del owner[role]
    for role, texture in material.textures.items():
        if has_uvs and holds(role):
            record = {"source": builder.image(texture.image, texture.suffix)}
            if texture.sampler:
                record["sampler"] = builder.append("samplers", texture.sampler)
            usual = surface if role in (BASE_COLOUR, "metallicRoughnessTexture") else entry
            index = builder.append("textures", record)
            owners.get(role, usual)[role] = texture.info | {"index": index}
    if "emissiveTexture" in entry and not material.gltf:
        entry["emissiveFactor"] = [1, 1, 1]
    if used := {*builder.json.get("extensionsUsed", ()), *_extensions(entry)}:
        builder.json["extensionsUsed"] = sorted(used)
    return builder.append("materials", entry)
