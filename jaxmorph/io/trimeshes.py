"""To and from trimesh's meshes and clouds, with their colours and their texture."""

import io
from typing import Any

import numpy as np

from jaxmorph.io.corners import shown_colours, split
from jaxmorph.io.extras import Extras, Polygons
from jaxmorph.io.materials import BASE_COLOUR, Material, Texture, as_png
from jaxmorph.io.shape import Shape
from jaxmorph.io.validate import validated


def from_trimesh(mesh: Any, name: str, gaps: bool) -> Shape:
    """Anything with `vertices` will do."""
    visual = getattr(mesh, "visual", None)
    kind = getattr(visual, "kind", None)
    colours = visual.vertex_colors if visual and kind == "vertex" else ()
    faces = getattr(mesh, "faces", None)
    shape = validated(mesh.vertices, faces, name, colours if len(colours) else None, gaps)
    if not (visual and kind == "texture" and shape.is_mesh and visual.uv is not None):
        return shape
    image = getattr(visual.material, BASE_COLOUR, None) or getattr(visual.material, "image", None)
    textures = {BASE_COLOUR: Texture(as_png(np.asarray(image.convert("RGBA"))))} if image else {}
    extras = Extras(
        shape.vertices,
        Polygons.of(shape.faces),
        uvs=np.asarray(visual.uv, float)[None, shape.faces.ravel()],
        materials=[Material(visual.material.name or "material", textures=textures)],
        material_of=np.zeros(len(shape.faces), int),
    )
    return Shape(shape.vertices, shape.faces, name, None, extras)


def to_trimesh(shape: Shape) -> Any:
    """trimesh gives a mesh one material, so several become vertex colours."""
    import trimesh
    from PIL import Image

    vertices, extras = shape.vertices.copy(), shape.extras
    if not shape.is_mesh:
        return trimesh.PointCloud(vertices, colors=shape.colours)
    if not (extras and len(extras.materials) == 1 and (texture := extras.materials[0].base)):
        shown = shown_colours(shape)
        colours = None if shown is None else np.rint(shown).astype(np.uint8)
        return trimesh.Trimesh(vertices, shape.faces.copy(), vertex_colors=colours, process=False)
    uvs = extras.colour_uvs()
    vertex, corner, faces = split(extras, uvs)
    image = Image.open(io.BytesIO(texture.image))
    visual = trimesh.visual.TextureVisuals(None if uvs is None else uvs[corner], image=image)
    return trimesh.Trimesh(vertices[vertex], faces, visual=visual, process=False)
