"""GIFTI and FreeSurfer surfaces, through NiBabel."""

import struct
import warnings
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from jaxmorph.io.extras import Extras, Polygons
from jaxmorph.io.formats.libraries import library, reading
from jaxmorph.io.formats.properties import scalar_columns, with_columns
from jaxmorph.io.formats.stored import Stored
from jaxmorph.io.shape import Shape
from jaxmorph.io.validate import Malformed, check_counts

GIFTI_HEADER, FREESURFER_HEADER = "GIFTI's metadata", "FreeSurfer's volume geometry"
FREESURFER_MAGIC = b"\xff\xff\xfe"
FREESURFER_SUFFIXES = (".pial", ".white", ".inflated", ".sphere", ".orig", ".smoothwm", ".surf")
_POINTS, _TRIANGLES = "NIFTI_INTENT_POINTSET", "NIFTI_INTENT_TRIANGLE"


def read_gifti(path: Path) -> Stored:
    if b"ExternalFileBinary" in (content := path.read_bytes()):
        raise Malformed("keeps its arrays in other files; save it with them inside")
    with reading("GIFTI"):
        image = library("nibabel").GiftiImage.from_bytes(content)
    found, triangles = (image.get_arrays_from_intent(intent) for intent in (_POINTS, _TRIANGLES))
    if not found:
        raise Malformed("holds values but no surface; give the .surf.gii file that they belong to")
    points = found[0].data
    faces = np.reshape(triangles[0].data if triangles else [], (-1, 3)).astype(np.int64)
    columns = {
        array.meta.get("Name", f"array_{k}"): array.data
        for k, array in enumerate(image.darrays)
        if array not in (*found, *triangles) and len(array.data) == len(points)
    }
    header = {GIFTI_HEADER: (image.meta, image.labeltable, found[0].meta, found[0].coordsys)}
    return with_columns(Extras(points, Polygons.of(faces), header=header), columns)


def write_gifti(file: BinaryIO, shape: Shape, extras: Extras, _: object) -> None:
    gifti = library("nibabel.gifti")
    meta, labels, own, frame = extras.header.get(GIFTI_HEADER, (None,) * 4)
    arrays = [gifti.GiftiDataArray(shape.vertices.astype("f4"), _POINTS, coordsys=frame, meta=own)]
    arrays += [gifti.GiftiDataArray(shape.faces.astype("i4"), _TRIANGLES)] * shape.is_mesh
    for name, values in scalar_columns(extras.labels).items():
        stored = values.astype("f4" if values.dtype.kind == "f" else "i4")
        arrays.append(gifti.GiftiDataArray(stored, meta={"Name": name}))
    file.write(gifti.GiftiImage(meta=meta, labeltable=labels, darrays=arrays).to_bytes())


def read_freesurfer(path: Path) -> Stored:
    with reading("FreeSurfer surface"), open(path, "rb") as file, warnings.catch_warnings():
        if file.read(3) != FREESURFER_MAGIC:
            raise ValueError("it is not a surface of triangles; mris_convert makes one")
        file.readline(), file.readline()
        check_counts(*struct.unpack(">2i", file.read(8)))
        # NiBabel warns of a file without volume geometry, which is optional.
        warnings.simplefilter("ignore")
        points, faces, volume = library("nibabel.freesurfer").read_geometry(path, True)
    extras = Extras(points, Polygons.of(faces.astype(np.int64)))
    return Stored.of(replace(extras, header={FREESURFER_HEADER: volume} if volume else {}))


def write_freesurfer(file: BinaryIO, shape: Shape, extras: Extras, _: object) -> None:
    write = library("nibabel.freesurfer").write_geometry
    volume = extras.header.get(FREESURFER_HEADER)
    write(file.name, shape.vertices, shape.faces, "created by jaxmorph", volume)
