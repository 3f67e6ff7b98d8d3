"""OBJ, OFF, PLY and STL as other programs write them."""

import struct

import numpy as np
import pytest

from jaxmorph.errors import InputError
from jaxmorph.io.read import load_shape

pytestmark = pytest.mark.filterwarnings("ignore::jaxmorph.io.read.ShapeWarning")
VERTICES = [[0, 0, 0], [1.5, 0, 0], [1.5, 1, 0], [0, 1, 0]]
FACES = [[0, 1, 2], [0, 2, 3]]
ROWS = "0 0 0\n1.5 0 0\n1.5 1 0\n0 1 0\n"
OBJ = "".join(f"v {row}\n" for row in ROWS.splitlines())
XYZ = "element vertex 4\nproperty float x\nproperty float y\nproperty float z\n"
CORNERS = "property list uchar int vertex_indices\n"


def ply(kind, header, body):
    body = body.encode() if isinstance(body, str) else body
    return f"ply\nformat {kind} 1.0\n{header}end_header\n".encode() + body


def packed(order):
    return np.array(VERTICES, f"{order}f4").tobytes()


def stl(header, count=2):
    facets = (struct.pack("<12fH", 0, 0, 1, *np.take(VERTICES, f, 0).ravel(), 0) for f in FACES)
    return header.ljust(80) + struct.pack("<I", count) + b"".join(facets)


ASCII_STL = "".join(
    "SOLID part\nFACET NORMAL 0 0 1\nOUTER LOOP\n"
    + "".join(f"  VERTEX {ROWS.splitlines()[corner]}\n" for corner in face)
    + "ENDLOOP\nENDFACET\nENDSOLID part\n"
    for face in FACES
)
GOOD = {
    "negative.obj": "v 0 0 0\nv 1.5 0 0\nv 1.5 1 0\nf -3 -2 -1\nv 0 1 0\nf -4/1 -2/1 -1/1\n",
    "continued.obj": "# from C:\\scans\\\n" + OBJ + "f 1 2 \\\n 3 4 # quad\nl 1 2\nvp 1 1",
    "old_mac.obj": (OBJ + "f 1 2 3 4\n").replace("\n", "\r"),
    "decimal_comma.obj": OBJ.replace(".", ",") + "f 1 2 3 4\n",
    "weights.obj": OBJ.replace("\n", " 1\n", 1) + "f 1 2 3\n\tf 1 3 4\n",
    "latin1.obj": f"o mod\xe8le\n{OBJ}f 1 2 3 4\n".encode("latin-1"),
    "face_colours.off": f"OFF\n4 2 5\n{ROWS}3 0 1 2 0.5 0.5 0.5\n3 0 2 3\n",
    "normals.off": "NOFF 4 1\n" + ROWS.replace("\n", " 0 0 1\n") + "4 0 1 2 3",
    "no_keyword.off": f"4 1 0\n{ROWS}4 0 1 2 3\n",
    "big_endian.ply": ply(
        "binary_big_endian", XYZ + "element face 2\n" + CORNERS,
        packed(">") + struct.pack(">B3iB3i", 3, 0, 1, 2, 3, 0, 2, 3),
    ),
    "unequal_lists.ply": ply(
        "binary_big_endian",
        "element face 2\nproperty short flag\nproperty list int double uv\n"
        "property list uint8 uint16 vertex_index\nproperty uchar red\n" + XYZ,
        struct.pack(">hiB3HB", 7, 0, 3, 0, 1, 2, 9)
        + struct.pack(">hi2dB3HB", 7, 2, 0.5, 0.5, 3, 0, 2, 3, 9) + packed(">"),
    ),
    "crlf_header.ply": ply(
        "binary_little_endian", XYZ + "element face 1\n" + CORNERS + "element edge 0\n", b""
    ).replace(b"\n", b"\r\n") + packed("<") + struct.pack("<B4i", 4, 0, 1, 2, 3),
    "reordered.ply": ply(
        "ascii",
        "comment end_header\nelement vertex 4\nproperty float z\nproperty float y\n"
        f"property float x\nelement face 1\nproperty int id\n{CORNERS}"
        "element camera 1\nproperty float focal\n",
        "0 0 0\n0 0 1.5\n0 1 1.5\n0 1 0\n9 4 0 1 2 3\n35.5\n",
    ),
    "strips.ply": ply(
        "ascii", XYZ + "element tristrips 1\nproperty list int int vertex_indices\n",
        ROWS + "7 0 1 2 -1 0 2 3\n",
    ),
    "binary_called_solid.stl": stl(b"solid part"),
    "two_solids.stl": ASCII_STL,
}  # fmt: skip
BAD = {
    "word.obj": (OBJ.replace("1.5 1", "1.5 1.#QNAN"), "vertex 2 "),
    "short_vertex.obj": (OBJ + "v 1 2", "vertex 4 .* truncated"),
    "bare_vertex.obj": ("v 0 0 0\nv\nv 1 1 1\n", "vertex 1 .* too few"),
    "too_far_back.obj": (OBJ + "f -1 -2 -5\n", "out of range"),
    "fraction.obj": (OBJ + "f 1 2 3.5\n", "whole numbers"),
    "utf16.obj": (OBJ.encode("utf-16"), "UTF-16"),
    "page.obj": ("\n<!DOCTYPE html>\n<html>", "web page"),
    "blank.off": (" \n\n", "empty"),
    "cut.off": (f"OFF\n4 2 0\n{ROWS}3 0 1 2\n", "truncated"),
    "cut_in_line.off": (f"OFF\n4 2 0\n{ROWS}3 0 1 2\n3 0 2", "truncated"),
    "surplus.off": (f"OFF\n3 0 0\n{ROWS}", "surplus"),
    "huge.off": (f"OFF\n10000001 0 0\n{ROWS}", "10,000,001 vertices, more than the limit"),
    "really_obj.ply": (OBJ, "not a PLY file"),
    "cut_header.ply": ("ply\nformat ascii 1.0\nelement ver", "truncated"),
    "doubles_called_floats.ply": (ply("binary_little_endian", XYZ, packed("<") * 2), "damaged"),
    "cut_called_solid.stl": (stl(b"solid part")[:-9], "truncated"),
    "zero_count.stl": (stl(b"", count=0), "promises 0 triangles"),
    "cut_ascii.stl": (ASCII_STL[:-14], "truncated"),
    "model.fbx": ("Kaydara", "Blender"),
}


def load(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return load_shape(path)


@pytest.mark.parametrize("name", GOOD)
def test_variant_gives_the_same_square(tmp_path, name):
    shape = load(tmp_path / name, GOOD[name])
    assert (shape.vertices.tolist(), shape.faces.tolist()) == (VERTICES, FACES)


@pytest.mark.parametrize("name", BAD)
def test_fault_is_named(tmp_path, name):
    content, cause = BAD[name]
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        load(tmp_path / name, content)


@pytest.mark.parametrize("corners", [4, 5, 8, 31])
@pytest.mark.parametrize("turning", [1, -1])
def test_concave_polygons_are_covered_exactly_once(tmp_path, corners, turning):
    rng = np.random.default_rng(corners)
    angles = turning * 2 * np.pi * (np.arange(corners) + rng.uniform(0, 0.9, (20, corners)))
    rings = rng.uniform(0.1, 1, (20, corners)) * np.exp(1j * angles / corners)
    lines = [f"v {point.imag} 3 {point.real}" for point in rings.ravel()]
    lines += ["f " + " ".join(map(str, row + 1)) for row in np.arange(rings.size).reshape(20, -1)]
    a, b, c = rings.ravel()[load(tmp_path / "a.obj", "\n".join(lines)).faces.T]
    areas = turning * ((b - a).conj() * (c - a)).imag
    shoelace = turning * (rings.conj() * np.roll(rings, -1, axis=1)).imag.sum(axis=1)
    assert areas.min() > 0
    np.testing.assert_allclose(areas.reshape(20, -1).sum(axis=1), shoelace)
