"""The writer of each format, and what that format can hold."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from jaxmorph.errors import InputError
from jaxmorph.io.atomic import PathLike
from jaxmorph.io.extras import Extras
from jaxmorph.io.formats import arrays, brains, las, mtl, obj, off, pcd, ply_writer, stl, table, vtk
from jaxmorph.io.formats.gltf import materials as gltf_materials
from jaxmorph.io.formats.gltf import write as gltf
from jaxmorph.io.formats.libraries import library
from jaxmorph.io.formats.stored import Beside
from jaxmorph.io.shape import Shape, filled, present
from jaxmorph.io.validate import Malformed


class Writer(NamedTuple):
    """`holds` has names from `Extras.contents`. `holds_map` answers for further textures."""

    write: Callable[[BinaryIO, Shape, Extras, Beside], None]
    holds: tuple[str, ...] = ()
    holds_map: Callable[[str], bool] = lambda _: False
    needs: str = "numpy"


_MESH, _POINTS = ("faces", "colours"), ("colours", "vertex properties")
_TEXTURED = (*_MESH, "UVs", "textures")
_TABLES = ("polygons", "alpha", "vertex properties", "face properties")
_RIG = ("the skeleton", "blend shapes", "animations")
_SCENE = (*_TEXTURED, *_RIG, "materials", "groups", "further UV sets", "alpha", "vertex properties")
WRITERS = {
    ".ply": Writer(ply_writer.write, (*_TEXTURED, *_TABLES)),
    ".obj": Writer(obj.write, (*_TEXTURED, "polygons", "materials", "groups"), mtl.holds),
    ".off": Writer(off.write, (*_MESH, "polygons", "alpha")),
    ".stl": Writer(stl.write, ("faces",)),
    ".glb": Writer(gltf.write, _SCENE, gltf_materials.holds),
    ".gltf": Writer(partial(gltf.write, binary=False), _SCENE, gltf_materials.holds),
    **{
        end: Writer(partial(table.write, suffix=end), ("colours",))
        for end in (".xyz", ".pts", ".txt", ".csv")
    },
    ".npy": Writer(arrays.write_npy),
    ".npz": Writer(arrays.write_npz, _MESH),
    ".pcd": Writer(pcd.write, _POINTS, needs="pypcd4"),
    **{
        end: Writer(
            partial(las.write, compress=end == ".laz"), (*_POINTS, las.HEADER), needs="laspy"
        )
        for end in (".las", ".laz")
    },
    **{
        end: Writer(
            partial(vtk.write, legacy=end == ".vtk"), (*_MESH, *_TABLES), needs="vtkmodules"
        )
        for end in (".vtk", ".vtp")
    },
    ".gii": Writer(
        brains.write_gifti, ("faces", "vertex properties", brains.GIFTI_HEADER), needs="nibabel"
    ),
    **dict.fromkeys(
        brains.FREESURFER_SUFFIXES,
        Writer(brains.write_freesurfer, ("faces", brains.FREESURFER_HEADER), needs="nibabel"),
    ),
}
_NO_CLOUDS = (".stl", *brains.FREESURFER_SUFFIXES)
_NO_GAPS = (".glb", ".gltf", ".las", ".laz")


def check_holds(path: PathLike, shape: Shape) -> Shape:
    """Refuse, before any work, a format that could not hold the shape."""
    suffix = Path(path).suffix.lower()
    if suffix in _NO_CLOUDS and not shape.is_mesh:
        raise InputError(f"{path}: {suffix} cannot hold a point cloud; use .ply or .xyz")
    if suffix in _NO_GAPS and not present(shape.vertices).all():
        raise InputError(f"{path}: cannot hold the missing points of {shape.name}; use .ply")
    try:
        library(WRITERS[suffix].needs if suffix in WRITERS else "numpy")
    except Malformed as fault:
        raise InputError(f"{path}: {fault}") from None
    return shape


def left_out(shape: Shape, suffix: str | None) -> list[str]:
    """What the shape has and the format cannot hold. None stands for positions and faces alone."""
    writer = Writer(stl.write, ("faces",)) if suffix is None else WRITERS[suffix]
    has = ["faces"] * shape.is_mesh + ["colours"] * (shape.colours is not None)
    if writer.needs == "nibabel":
        rounding = np.abs(filled(shape.vertices).astype(np.float32) - filled(shape.vertices)).max()
        has += ["the digits beyond float32"] * bool(
            rounding > 1e-5 * np.ptp(filled(shape.vertices), axis=0).max() > 0
        )
    holds, extras = set(writer.holds), shape.extras
    if extras is not None:
        has += [*extras.contents(), *extras.unread]
        if writer.needs == "vtkmodules" and vtk.holds_uvs(extras):
            holds.add("UVs")
    return [name for name in has if not (name in holds or writer.holds_map(name))]
