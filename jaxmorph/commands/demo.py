"""A morph between two bundled bodies, and one of them registered to a partial scan of the other."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from jaxmorph.errors import InputError
from jaxmorph.geometry.mesh import vertex_normals
from jaxmorph.io.atomic import PathLike, check_output
from jaxmorph.io.read import load_shape
from jaxmorph.io.shape import Shape
from jaxmorph.io.write import save_shape
from jaxmorph.models.store import ASSETS
from jaxmorph.morphing.result import Morph
from jaxmorph.morphing.shapes import interpolate_shapes
from jaxmorph.registration.result import Registration
from jaxmorph.registration.shapes import register_shapes
from jaxmorph.viz.colours import UNMATCHED, position_colours
from jaxmorph.viz.page import save_page
from jaxmorph.viz.render import save_picture


class Demo(NamedTuple):
    page: Path
    morph: Morph
    registration: Registration


def _scan_of(body: Shape) -> Shape:
    """The points that face a camera in front, without the lower legs."""
    heights = body.vertices[:, 1]
    seen = vertex_normals(body.vertices, body.faces)[:, 2] > 0
    above = heights > heights.min() + 0.25 * np.ptp(heights)
    return Shape(body.vertices[seen & above], name="scan.ply")


def _is_demo_page(page: Path) -> bool:
    """The demo's is the only page of ours that has both kinds of panel."""
    marks = b"<title>jaxmorph</title>", b'"Correspondence and morph"', b'"title": "Registration"'
    content = page.read_bytes() if page.exists() else b""
    return all(mark in content for mark in marks)


def demo(output: PathLike = "jaxmorph-demo") -> Demo:
    """Write `index.html` and `morph.png` into a folder, with three shapes to try commands on."""
    page = check_output(Path(output, "index.html"), suffixes=(".html",))
    picture = page.with_name("morph.png")
    if (page.exists() or picture.exists()) and not _is_demo_page(page):
        taken = page if page.exists() else picture
        raise InputError(
            f"{taken}: is not from an earlier demo, so it stays; choose another folder"
        )
    source, target = (
        replace(load_shape(ASSETS / "demo" / name), name=name)
        for name in ("source.ply", "target.ply")
    )
    scan = _scan_of(target)
    morph, registration = interpolate_shapes(source, target), register_shapes(source, scan)
    save_page(page, [morph.panel(), registration.panel()])
    colours = position_colours(source.vertices)
    seen = colours[KDTree(registration.vertices).query(scan.vertices)[1]]
    fitted = replace(
        registration.moved, colours=np.where(registration.matched[:, None], colours, UNMATCHED)
    )
    save_picture(picture, [*morph.pictured(), replace(scan, colours=seen), fitted])
    for shape in source, target, scan:
        # A file of that name may be the user's own.
        if not page.with_name(shape.name).exists():
            save_shape(page.with_name(shape.name), shape)
    return Demo(page.resolve(), morph, registration)
