"""Both methods on two bundled bodies."""

from pathlib import Path
from typing import NamedTuple

from jaxmorph.commands.pairs import morph_panel, registration_panel, save_morph_picture
from jaxmorph.io.atomic import PathLike, check_output
from jaxmorph.io.read import load_shape
from jaxmorph.io.shape import Shape
from jaxmorph.io.write import save_shape
from jaxmorph.pipeline.models import ASSETS
from jaxmorph.pipeline.morphing import Morph, interpolate_shapes
from jaxmorph.pipeline.registration import Registration, register_shapes
from jaxmorph.viz.page import save_page


class Demo(NamedTuple):
    page: Path
    morph: Morph
    registration: Registration


def demo(output: PathLike = "jaxmorph-demo") -> Demo:
    """Write `index.html` and `morph.png` into a folder, with the two shapes to try commands on."""
    page = check_output(Path(output, "index.html"), suffixes=(".html",))
    shapes = {name: load_shape(ASSETS / "demo" / name) for name in ("source.ply", "target.ply")}
    source, target = (Shape(shape.vertices, shape.faces, name) for name, shape in shapes.items())
    morph = interpolate_shapes(source, target)
    registration = register_shapes(
        *(Shape(shape.vertices, name=shape.name) for shape in (source, target))
    )
    save_page(page, [morph_panel(morph), registration_panel(registration)])
    save_morph_picture(page.with_name("morph.png"), morph)
    for name, shape in shapes.items():
        # A file of that name may be the user's own.
        if not page.with_name(name).exists():
            save_shape(page.with_name(name), shape)
    return Demo(page.resolve(), morph, registration)
