"""VTK's legacy files and its XML surfaces (VTP), through VTK itself."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from jaxmorph.io.corners import split
from jaxmorph.io.extras import Extras, Polygons
from jaxmorph.io.formats.libraries import library
from jaxmorph.io.formats.polygons import strip_triangles, triangulate
from jaxmorph.io.formats.properties import Columns, vertex_normals_of, with_columns
from jaxmorph.io.formats.stored import Stored, with_alpha
from jaxmorph.io.formats.text import Rows
from jaxmorph.io.shape import Shape
from jaxmorph.io.validate import Malformed, check_counts

_COLOUR_NAMES = ("rgb", "rgba", "colors", "colours", "scalars", "vertexcolors")


def _as_numpy(array: Any) -> np.ndarray:
    return np.array(library("vtkmodules.util.numpy_support").vtk_to_numpy(array))


def _loaded(path: Path) -> Any:
    """VTK logs its errors and carries on, so its log is what tells of damage."""
    with open(path, "rb") as file:
        found = re.search(rb'(?:POINTS\s+|NumberOfPoints=")(\d+)', file.read(1 << 16))
    check_counts(vertices=int(found[1]) if found else 0)
    core = library("vtkmodules.vtkCommonCore")
    library("vtkmodules.vtkCommonDataModel")
    if path.suffix.lower() == ".vtp":
        reader = library("vtkmodules.vtkIOXML").vtkXMLPolyDataReader()
    else:
        reader = library("vtkmodules.vtkIOLegacy").vtkDataSetReader()
        for kind in "Scalars", "Vectors", "ColorScalars", "Fields":
            getattr(reader, f"ReadAll{kind}On")()
    log, usual = core.vtkStringOutputWindow(), core.vtkOutputWindow.GetInstance()
    core.vtkLogger.SetStderrVerbosity(core.vtkLogger.VERBOSITY_OFF)
    core.vtkOutputWindow.SetInstance(log)
    try:
        reader.SetFileName(str(path))
        reader.Update()
    finally:
        core.vtkOutputWindow.SetInstance(usual)
    if "error" in log.GetOutput().lower() or (data := reader.GetOutput()) is None:
        raise Malformed("is truncated, damaged or not a VTK file")
    if data.IsA("vtkImageData"):
        raise Malformed("holds a volume image; make a surface of it first, as 3D Slicer can")
    if not data.IsA("vtkPolyData"):
        surface = library("vtkmodules.vtkFiltersGeometry").vtkGeometryFilter()
        surface.MergingOff()
        surface.SetInputData(data)
        surface.Update()
        data = surface.GetOutput()
    return data


def _arrays(fields: Any, *skipped: Any) -> Columns:
    arrays = [fields.GetArray(k) for k in range(fields.GetNumberOfArrays())]
    kept = [a for a in arrays if a is not None and not any(a is other for other in skipped)]
    return {a.GetName() or "values": _as_numpy(a) for a in kept}


def _cells(cells: Any) -> Rows:
    corners, ends = _as_numpy(cells.GetConnectivityArray()), _as_numpy(cells.GetOffsetsArray())
    return Rows(corners.astype(np.int64), np.diff(ends).astype(np.int64))


def read(path: Path) -> Stored:
    data = _loaded(path)
    if not data.GetNumberOfPoints():
        raise Malformed("is empty: it has no points")
    points, fields = _as_numpy(data.GetPoints().GetData()), data.GetPointData()
    polygons, strips = triangulate(_cells(data.GetPolys()), points), _cells(data.GetStrips())
    if len(strips.values):
        triangles = strip_triangles(np.insert(strips.values, strips.starts, -1))
        polygons = Polygons.of(np.r_[polygons.faces, triangles])
    columns = _arrays(fields, fields.GetNormals(), fields.GetTCoords())
    of_cells = _arrays(data.GetCellData(), data.GetCellData().GetNormals())
    fits = data.GetNumberOfCells() == len(polygons.sizes)
    unread = ("lines",) * bool(data.GetNumberOfLines()) + ("cell data",) * bool(
        of_cells and not fits
    )
    extras = Extras(points, polygons, face_properties=of_cells if fits else {}, unread=unread)
    if fields.GetTCoords() is not None and len(polygons.sizes):
        uvs = _as_numpy(fields.GetTCoords()).take(polygons.corners, axis=0, mode="clip")
        extras = replace(extras, uvs=uvs[None, :, :2].astype(float))
    if fields.GetNormals() is not None:
        columns |= zip(("nx", "ny", "nz"), _as_numpy(fields.GetNormals()).T, strict=True)
    for name, values in list(columns.items()):
        if name.lower() in _COLOUR_NAMES and values.shape[1:] in ((3,), (4,)):
            columns |= zip(("red", "green", "blue", "alpha"), columns.pop(name).T, strict=False)
    return with_columns(extras, columns)


def holds_uvs(extras: Extras) -> bool:
    """VTK has one UV for each vertex, so no seams."""
    return len(split(extras, extras.colour_uvs()).vertex) == len(extras.rest)


def write(file: BinaryIO, shape: Shape, extras: Extras, _: object, legacy: bool) -> None:
    model, support = (
        library("vtkmodules.vtkCommonDataModel"),
        library("vtkmodules.util.numpy_support"),
    )

    def array(values: np.ndarray, name: str = "values") -> Any:
        native = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
        converted = support.numpy_to_vtk(native, deep=True)
        converted.SetName(name)
        return converted

    data, points = model.vtkPolyData(), library("vtkmodules.vtkCommonCore").vtkPoints()
    points.SetData(array(shape.vertices, "Points"))
    data.SetPoints(points)
    corners, sizes, _triangles = extras.polygons
    if not shape.is_mesh:
        corners, sizes = np.arange(len(shape.vertices)), np.ones(len(shape.vertices), np.int64)
    cells = model.vtkCellArray()
    ends = np.r_[0, np.cumsum(sizes)]
    cells.SetData(
        *(support.numpy_to_vtkIdTypeArray(a.astype(np.int64), True) for a in (ends, corners))
    )
    (data.SetPolys if shape.is_mesh else data.SetVerts)(cells)
    fields = data.GetPointData()
    for owner, columns in (fields, extras.labels), (data.GetCellData(), extras.face_properties):
        for name, values in columns.items():
            owner.AddArray(array(values, name))
    if (colours := with_alpha(shape, extras)) is not None:
        fields.SetScalars(array(colours, "RGBA"))
    if (normals := vertex_normals_of(extras)) is not None:
        fields.SetNormals(array(normals.astype(np.float32), "Normals"))
    if (uvs := extras.colour_uvs()) is not None and holds_uvs(extras):
        fields.SetTCoords(array(uvs[split(extras).corner].astype(np.float32), "TCoords"))
    if legacy:
        writer = library("vtkmodules.vtkIOLegacy").vtkPolyDataWriter()
        # Many readers know no later version.
        writer.SetFileVersion(42)
        writer.SetFileTypeToBinary()
    else:
        writer = library("vtkmodules.vtkIOXML").vtkXMLPolyDataWriter()
    writer.SetInputData(data)
    writer.SetFileName(file.name)
    if not writer.Write():
        raise Malformed("cannot be written by VTK; is the disk full?")
