"""One offline HTML page that shows morphs and registrations in 3D."""

import base64
import html
import io
import json
from collections.abc import Sequence
from importlib import resources
from string import Template
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxmorph.io.atomic import PathLike
from jaxmorph.io.corners import split
from jaxmorph.io.extras import Extras, Polygons
from jaxmorph.io.materials import Texture
from jaxmorph.io.write import output_file
from jaxmorph.report.report import size_of
from jaxmorph.viz.panels import Layer, Panel
from jaxmorph.viz.view import choose_view

# Browsers cannot hold a string of 512 MB, and crawl well before that.
_MOST_MOVING_VERTICES, _FEWEST_FRAMES = 12_000_000, 3
# WebGL 2 promises textures of this side.
_LARGEST_TEXTURE = 2048
_NOTEBOOK_HEIGHT = 760
_SCRIPTS = ("layers", "stage", "gestures", "panels")
_UNPAINTED = np.array([200, 200, 205], np.uint8)


def save_page(path: PathLike, panels: Sequence[Panel]) -> None:
    """Write the panels, one under another, as a page that needs no network."""
    page = _page(panels)
    with output_file(path) as file:
        file.write(page.encode())


def notebook_frame(panels: Sequence[Panel]) -> str:
    """The page in a frame of its own, whose scripts cannot reach the notebook."""
    style = f"width: 100%; height: {_NOTEBOOK_HEIGHT}px; border: 0"
    content = html.escape(_page(panels))
    return (
        f'<div><iframe sandbox="allow-scripts" style="{style}" srcdoc="{content}"></iframe></div>'
    )


def _page(panels: Sequence[Panel]) -> str:
    images: dict[bytes, tuple[int, str]] = {}
    described = [_described(panel, images) for panel in panels]
    assets = resources.files("jaxmorph") / "assets" / "viewer"
    return Template((assets / "page.html").read_text("utf-8")).substitute(
        # Without a "<", no file name can end the script element.
        panels=json.dumps(described).replace("<", "\\u003c"),
        images=json.dumps([address for _, address in images.values()]),
        licence=(assets / "three.LICENSE").read_text("utf-8"),
        three=(assets / "three.min.js").read_text("utf-8"),
        viewer="\n".join((assets / f"{part}.js").read_text("utf-8") for part in _SCRIPTS),
    )


def _described(panel: Panel, images: dict[bytes, tuple[int, str]]) -> dict[str, Any]:
    """What the scripts draw: the views in one frame, in which they fill about the unit ball."""
    views = panel.views()
    layers = [layer for view in views for layer in view.layers]
    point_sets = [f for layer in layers for f in layer.frames[:: len(layer.frames) // 32 + 1]]
    up, rotation = choose_view(point_sets)
    sample = np.concatenate([points[:: len(points) // 5000 + 1] for points in point_sets])
    is_stray = np.linalg.norm(sample - np.median(sample, axis=0), axis=1) > 1.5 * size_of(sample)
    turned = sample[~is_stray] @ rotation.T
    low, high = turned.min(axis=0), turned.max(axis=0)
    centre, scale = (low + high) / 2 @ rotation, (high - low).max() / 2 or 1
    half_width, half_height, _ = np.maximum((high - low) / 2 / scale, 0.1)
    keys = panel.keys()
    if not any(_has_colours(layer) for layer in layers):
        del keys["Own colours"]
    anchor = np.median(layers[0].anchors, axis=0), size_of(layers[0].anchors) / 2
    return {
        "title": panel.title,
        "report": str(panel.report or ""),
        "problems": list(getattr(panel.report, "problems", ())),
        "seconds": getattr(panel, "seconds", 2.0),
        "labels": list(getattr(panel, "labels", ())),
        "modes": list(getattr(panel, "modes", ())),
        "loops": bool(getattr(panel, "labels", ())),
        "keys": {name: key._asdict() for name, key in keys.items()},
        "up": up,
        "eye": rotation[2].tolist(),
        "halfWidth": half_width,
        "halfHeight": half_height,
        "views": [
            view._asdict()
            | {"layers": [_packed(layer, (centre, scale), anchor, images) for layer in view.layers]}
            for view in views
        ],
    }


def _has_colours(layer: Layer) -> bool:
    extras = layer.shape.extras
    painted = extras is not None and any(m.base or min(m.colour) < 1 for m in extras.materials)
    return painted or layer.shape.colours is not None


def _quantised(frames: np.ndarray, centre: Float[np.ndarray, " 3"], scale: float) -> dict[str, Any]:
    """16-bit multiples of `step`; strays far out of view are pulled in."""
    reach = max(np.abs(frame - centre).max() for frame in frames) / scale
    most = np.iinfo(np.int16).max
    step = np.clip(reach, 1, 8) / most
    positions = np.empty(frames.shape, "<i2")
    for packed, frame in zip(positions, frames, strict=True):
        packed[:] = np.rint((frame - centre) / (scale * step)).clip(-most, most)
    return {"frames": len(frames), "step": step, "values": _base64(positions, "<i2")}


def _image_number(texture: Texture, images: dict[bytes, tuple[int, str]]) -> int:
    from PIL import Image

    if texture.image not in images:
        content, kind = texture.image, "png" if texture.suffix == ".png" else "jpeg"
        if max((image := Image.open(io.BytesIO(content))).size) > _LARGEST_TEXTURE:
            image.thumbnail((_LARGEST_TEXTURE,) * 2)
            image.save(smaller := io.BytesIO(), kind)
            content = smaller.getvalue()
        address = f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
        images[texture.image] = len(images), address
    return images[texture.image][0]


def _packed(
    layer: Layer, frame: tuple, anchor: tuple, images: dict[bytes, tuple[int, str]]
) -> dict[str, Any]:
    """Vertices are split at seams, and faces are in runs of one material."""
    shape, count = layer.shape, len(layer.shape.vertices)
    extras = shape.extras or Extras(shape.vertices, Polygons.of(shape.faces))
    uvs = extras.colour_uvs() if any(material.base for material in extras.materials) else None
    vertex, corner, faces = split(extras, uvs)
    numbers = extras.material_numbers[extras.polygons.of_face]
    kinds, counts = np.unique(numbers, return_counts=True)
    # Colours that blend from frame to frame take the place of the materials.
    blending = "Own colours" in layer.colours
    materials = [None if k < 0 or blending else extras.materials[k] for k in kinds]
    own = _UNPAINTED if shape.colours is None and not _has_colours(layer) else shape.colours
    colours = {"Own colours": np.full(3, 255) if own is None else own} | layer.colours
    total = len(layer.frames)
    most = min(total, max(_MOST_MOVING_VERTICES // count, _FEWEST_FRAMES))
    kept = np.linspace(0, total - 1, most).round().astype(int)
    return {
        "positions": _quantised(layer.frames[kept], *frame),
        "anchors": _quantised(layer.anchors[None], *anchor),
        "copies": _base64(vertex[count:], "<u4"),
        "matched": _base64(layer.matched, "u1"),
        "faces": _base64(faces[np.argsort(numbers, kind="stable")], "<u4"),
        "uvs": uvs is not None and _base64(uvs[corner], "<f4"),
        "runs": [
            {
                "faces": int(faces_in_run),
                "colour": list(material.colour[:3]) if material else [1, 1, 1],
                "image": _image_number(material.base, images)
                if material and material.base
                else None,
            }
            for material, faces_in_run in zip(materials, counts, strict=True)
        ],
        "colours": {
            name: _base64(
                rgb[kept] if np.ndim(rgb) == 3 else np.broadcast_to(rgb, (count, 3)), "u1"
            )
            for name, rgb in colours.items()
        },
        "overlay": layer.overlay,
    }


def _base64(array: np.ndarray, dtype: str) -> str:
    return base64.b64encode(np.ascontiguousarray(array, dtype).tobytes()).decode()
