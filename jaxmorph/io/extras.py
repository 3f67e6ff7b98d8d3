"""What a file holds besides positions and triangles."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int, Num, UInt8

from jaxmorph.io.materials import Material
from jaxmorph.io.rig import Rig

# The names under which PLY files keep a vertex's UVs.
UV_NAMES = (("s", "t"), ("u", "v"), ("texture_u", "texture_v"), ("texture_s", "texture_t"))


class Polygons(NamedTuple):
    """Each polygon's vertices, end to end, and the places among them of each triangle's corners."""

    corners: Int[np.ndarray, " corners"]
    sizes: Int[np.ndarray, " polygons"]
    triangles: Int[np.ndarray, "f 3"]

    @staticmethod
    def of(faces: Int[np.ndarray, "f 3"]) -> "Polygons":
        return Polygons(faces.ravel(), np.full(len(faces), 3), np.arange(faces.size).reshape(-1, 3))

    @property
    def faces(self) -> Int[np.ndarray, "f 3"]:
        return self.corners[self.triangles]

    @property
    def of_corner(self) -> Int[np.ndarray, " corners"]:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @property
    def of_face(self) -> Int[np.ndarray, " f"]:
        return np.repeat(np.arange(len(self.sizes)), self.sizes - 2)


@dataclass(frozen=True, eq=False, repr=False)
class Extras:
    """UVs and a mesh's normals belong to corners, and materials and groups to polygons.

    `rest` are the positions that the normals and the rig were made for; a writer fits them to
    the shape's own. In UVs, v points up. `material_of` is −1 for a polygon without one.
    Groups that `are_objects` are separate things in a scene. `header` holds what only its own
    format takes back, and `unread` names what the file held and no format gets.
    """

    rest: Float[np.ndarray, "n 3"]
    polygons: Polygons
    uvs: Float[np.ndarray, "sets corners 2"] | None = None
    normals: Float[np.ndarray, "corners_or_n 3"] | None = None
    materials: list[Material] = field(default_factory=list)
    material_of: Int[np.ndarray, " polygons"] | None = None
    groups: list[str] = field(default_factory=list)
    group_of: Int[np.ndarray, " polygons"] | None = None
    are_objects: bool = False
    alpha: UInt8[np.ndarray, " n"] | None = None
    properties: dict[str, Num[np.ndarray, "n *c"]] = field(default_factory=dict)
    face_properties: dict[str, Num[np.ndarray, "polygons *c"]] = field(default_factory=dict)
    rig: Rig | None = None
    header: dict[str, Any] = field(default_factory=dict)
    unread: tuple[str, ...] = ()

    @staticmethod
    def of_points(points: Float[np.ndarray, "n 3"]) -> "Extras":
        return Extras(points, Polygons.of(np.empty((0, 3), np.int64)))

    @property
    def labels(self) -> dict[str, Num[np.ndarray, "n *c"]]:
        """The properties, less those that `uvs` repeats."""
        repeated = {name for pair in UV_NAMES for name in pair} if self.uvs is not None else ()
        return {name: values for name, values in self.properties.items() if name not in repeated}

    @property
    def material_numbers(self) -> Int[np.ndarray, " polygons"]:
        none = np.full(len(self.polygons.sizes), -1)
        return none if self.material_of is None else self.material_of

    @property
    def group_numbers(self) -> Int[np.ndarray, " polygons"]:
        return np.zeros(len(self.polygons.sizes), int) if self.group_of is None else self.group_of

    def colour_uvs(self) -> Float[np.ndarray, "corners 2"] | None:
        """The one set of UVs, for formats that have no more: that of each base colour texture."""
        if self.uvs is None:
            return None
        uvs, numbers = self.uvs[0].copy(), self.material_numbers[self.polygons.of_corner]
        for number, material in enumerate(self.materials):
            if material.base is not None and material.base.info:
                uvs[numbers == number] = material.base.placed(self.uvs[:, numbers == number])
        return uvs

    def contents(self) -> list[str]:
        """A name for each kind of thing here, as the writers' lists have them."""
        rig, roles = self.rig or Rig(), {role for m in self.materials for role in m.textures}
        plain = all(m.base and not (m.gltf or m.mtl) for m in self.materials)
        kinds = {
            "polygons": (self.polygons.sizes > 3).any(),
            "UVs": self.uvs is not None,
            "further UV sets": self.uvs is not None and len(self.uvs) > 1,
            "materials": not plain,
            "textures": any(material.base for material in self.materials),
            "groups": len(self.groups) > 1,
            "alpha": self.alpha is not None and (self.alpha < 255).any(),
            "vertex properties": self.labels,
            "face properties": self.face_properties,
            "the skeleton": rig.skeleton,
            "blend shapes": rig.blend_shapes,
            "animations": rig.clips,
        }
        maps = sorted(roles - {"baseColorTexture", "diffuseTexture"})
        return [name for name, held in kinds.items() if held] + maps + list(self.header)

    def __repr__(self) -> str:
        return f"Extras({', '.join(self.contents())})"
