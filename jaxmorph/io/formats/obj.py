"""Wavefront OBJ. Only `v` and `f` lines count, so seams and groups never renumber vertices."""

import re
from pathlib import Path
from typing import BinaryIO

import numpy as np

from jaxmorph.io.formats import text
from jaxmorph.io.formats.polygons import triangulate
from jaxmorph.io.formats.stored import Stored
from jaxmorph.io.shape import Shape
from jaxmorph.io.validate import Malformed, check_counts


def read(path: Path) -> Stored:
    content = "\n" + text.read_text(path)
    check_counts(vertices=content.count("\nv ") + content.count("\nv\t"))
    content = text.without_comments(content)
    if "\\" in content:
        content = re.sub(r"\\[ \t]*\n(?=[ \t]*[-+.\d])", " ", content)

    rows = text.parse_rows(re.findall(r"\n[ \t]*v(?!\S)(.*)", content), "vertex")
    if not len(rows.lengths):
        raise Malformed("has no 'v' lines, so it is empty or not an OBJ file")
    text.require_lengths(rows, 3, "vertex")
    vertices = rows.columns(0, 3)
    colours = rows.columns(3, 6) if rows.lengths.min() >= 6 else None

    lines = re.findall(r"\n[ \t]*f(?!\S)(.*)", content)
    if lines and "/" in content:
        lines = re.sub(r"/\S*", "", "\n".join(lines)).split("\n")
    indices, sizes = text.parse_rows(lines, "face", np.int64)
    if (indices == 0).any():
        raise Malformed("a face uses index 0, which is out of range: OBJ counts from 1")
    if (indices < 0).any():
        # A negative index counts back from the vertices listed so far.
        is_vertex = np.array(re.findall(r"\n[ \t]*([vf])(?!\S)", content)) == "v"
        listed = np.repeat(np.cumsum(is_vertex)[~is_vertex], sizes)
        indices = np.where(indices < 0, indices + listed + 1, indices)
    return Stored(vertices, triangulate(text.Rows(indices - 1, sizes), vertices), colours)


def write(file: BinaryIO, shape: Shape) -> None:
    if shape.colours is None:
        text.write_rows(file, "v %r %r %r\n", shape.vertices)
    else:
        text.write_rows(file, "v %r %r %r %.4f %.4f %.4f\n", shape.vertices, shape.colours / 255)
    text.write_rows(file, "f %d %d %d\n", shape.faces + 1)
