"""Bake the donor's textures into the receiver's UVs, texel by texel, so that no seam smears."""

import os
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int, UInt8
from scipy.ndimage import distance_transform_edt

from jaxmorph.geometry.mesh import unit_rows
from jaxmorph.geometry.threads import single_threaded_blas
from jaxmorph.io.corners import base_colours
from jaxmorph.io.extras import Extras
from jaxmorph.io.materials import BASE_COLOUR, WHITE, Material, Texture, as_png, to_srgb
from jaxmorph.transfer.layout import Layout, in_texels, new_layout, own_layout
from jaxmorph.transfer.probes import Probe, Spots
from jaxmorph.viz.raster import draw_triangles

_SMALLEST, _LARGEST = 512, 4096
_TEXELS_AT_ONCE = 1 << 16
_NORMAL_MAPS = ("normalTexture", "clearcoatNormalTexture")
_CLAMPED = {"wrapS": 33071, "wrapT": 33071}
Pixels = UInt8[np.ndarray, "size size 4"]


def _sheet_size(donor: Extras) -> int:
    """As many texels as the donor's colours have."""
    bases = {m.base.image: m.base for m in donor.materials if m.base}.values()
    side = np.sqrt(sum(np.prod(base.pixels.shape[:2]) for base in bases) or 1)
    return int(np.clip(2 ** np.round(np.log2(side)), _SMALLEST, _LARGEST))


def _texel_spots(
    corners: Float[np.ndarray, "k 3 3"], texels: Float[np.ndarray, "k 2"]
) -> np.ndarray:
    """The weights of each texel in its triangle."""
    (x0, x1, x2), (y0, y1, y2) = (corners[..., :2] - texels[:, None]).T
    areas = np.c_[x1 * y2 - x2 * y1, x2 * y0 - x0 * y2, x0 * y1 - x1 * y0]
    total = areas.sum(axis=1, keepdims=True)
    return np.divide(areas, total, out=np.full_like(areas, 1 / 3), where=total != 0)


def _tangents(points: Float[np.ndarray, "k 3 3"], uvs: Float[np.ndarray, "k 3 2"]) -> np.ndarray:
    """The directions in which u and v grow, as rows."""
    (u1, u2), (v1, v2) = (uvs[:, 1:] - uvs[:, :1]).T
    adjugate = np.stack([np.c_[v2, -v1], np.c_[-u2, u1]], axis=1)
    sign = np.sign(u1 * v2 - u2 * v1)[:, None, None]
    return unit_rows(sign * adjugate @ (points[:, 1:] - points[:, :1]))


def _values(
    donor: Extras, role: str, spots: Spots, axes: Float[np.ndarray, "k 2 3"]
) -> Float[np.ndarray, "k 4"]:
    """One kind of texture at spots on the donor, where the receiver's u and v run along `axes`."""
    assert donor.uvs is not None
    triangles, numbers = donor.polygons.triangles, donor.material_numbers[donor.polygons.of_face]
    uvs, numbers = np.stack([spots.blend(uv, triangles) for uv in donor.uvs]), numbers[spots.faces]
    if role == BASE_COLOUR:
        linear = base_colours(donor, numbers, uvs)
        return np.c_[to_srgb(linear[:, :3]), linear[:, 3]]
    values = np.tile((0.5, 0.5, 1, 1) if role in _NORMAL_MAPS else WHITE, (len(numbers), 1))
    for number, material in enumerate(donor.materials):
        if (texture := material.textures.get(role)) is None:
            continue
        rows = np.flatnonzero(numbers == number)
        values[rows] = texture.sampled(texture.placed(uvs[:, rows]))
        if role in _NORMAL_MAPS:
            # A normal map leans along its own UVs, which run another way on the receiver.
            corners = triangles[spots.faces[rows]]
            points = donor.rest[donor.polygons.corners[corners]]
            theirs = _tangents(points, texture.placed(donor.uvs[:, corners]))
            leaning = axes[rows] @ theirs.mT @ (values[rows, :2, None] - 0.5)
            values[rows, :2] = leaning[..., 0] + 0.5
    return values


def _baked(
    donor: Extras,
    probe: Probe,
    uvs: np.ndarray,
    faces: Int[np.ndarray, " f"],
    roles: list[str],
    size: int,
) -> dict[str, Pixels]:
    """One sheet. `uvs` has the three corners of each of the receiver's triangles."""
    corners = in_texels(uvs, size)
    drawn = draw_triangles(
        corners[faces].reshape(-1, 3), np.arange(3 * len(faces)).reshape(-1, 3), size, size
    )
    owner = np.full(size * size, -1)
    # A triangle that covers no texel's centre still gets the texel that it lies in.
    owner[np.rint(corners[faces, :, :2].mean(axis=1)).clip(0, size - 1).astype(int) @ (1, size)] = (
        faces
    )
    owner[drawn.pixels] = faces[drawn.owners]
    landed = [
        probe.places(Spots(np.arange(len(uvs)), np.tile(row, (len(uvs), 1)))) for row in np.eye(3)
    ]
    axes = _tangents(np.stack(landed, axis=1), uvs)
    images = {role: np.zeros((size * size, 4), np.uint8) for role in roles}
    filled = np.flatnonzero(owner >= 0)

    def paint(texels: np.ndarray) -> None:
        weights = _texel_spots(corners[owner[texels]], np.c_[texels % size, texels // size]).clip(0)
        spots = probe.on_donor(Spots(owner[texels], weights / weights.sum(axis=1, keepdims=True)))
        for role, image in images.items():
            image[texels] = np.rint(
                255 * _values(donor, role, spots, axes[owner[texels]]).clip(0, 1)
            )

    parts = np.array_split(filled, len(filled) // max(_TEXELS_AT_ONCE, 8 * len(donor.rest)) + 1)
    with single_threaded_blas(), ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        list(pool.map(paint, parts))
    # Filtering reads beyond a chart, so each empty texel takes the nearest colour.
    rows, columns = distance_transform_edt(owner.reshape(size, size) < 0, None, False, True)
    return {role: image[rows * size + columns] for role, image in images.items()}


def _with_textures(material: Material, images: dict[str, bytes]) -> Material:
    """The colour is in the baked texture. Other settings stay."""
    textures = {}
    for role, old in {BASE_COLOUR: None, **material.textures}.items():
        info = {k: v for k, v in (old.info if old else {}).items() if k in ("scale", "strength")}
        image = images[BASE_COLOUR if role == "diffuseTexture" else role]
        textures[role] = Texture(image, info, _CLAMPED, old.options if old else "")
    lines = tuple(line for line in material.mtl if line.split()[0] != "Kd")
    gltf = deepcopy(material.gltf)
    see_through = material.colour[3] < 1 and not gltf
    return replace(
        material,
        colour=WHITE,
        textures=textures,
        mtl=lines and ("Kd 1 1 1", *lines),
        gltf={"alphaMode": "BLEND"} if see_through else gltf,
    )


def with_baked_textures(
    receiver: Extras, donor: Extras, probe: Probe, material_of: Int[np.ndarray, " polygons"]
) -> Extras:
    """`material_of` is the donor's material under each of the receiver's polygons."""
    size, polygons, kept = _sheet_size(donor), receiver.polygons, receiver.uvs
    layout: Layout | None = own_layout(receiver)
    if layout is None:
        # Projected charts fill only about a third of a sheet.
        size = min(2 * size, _LARGEST)
        layout = new_layout(receiver.rest, polygons, size)
        sets = [layout.uvs, *(() if kept is None else kept)]
    else:
        sets = [layout.uvs, *(() if kept is None else kept[1:])]
    roles = sorted(
        {BASE_COLOUR, *(r for m in donor.materials for r in m.textures)} - {"diffuseTexture"}
    )
    sheets = []
    for sheet in range(layout.sheets.max() + 1):
        faces = np.flatnonzero(layout.sheets[polygons.of_face] == sheet)
        images = _baked(donor, probe, layout.uvs[polygons.triangles], faces, roles, size)
        sheets.append({role: as_png(pixels) for role, pixels in images.items()})
    kinds, numbers = np.unique(np.c_[layout.sheets, material_of], axis=0, return_inverse=True)
    given = [*donor.materials, Material("plain")]
    return replace(
        receiver,
        uvs=np.array(sets),
        materials=[_with_textures(given[material], sheets[sheet]) for sheet, material in kinds],
        material_of=numbers,
        properties=receiver.labels,
    )
