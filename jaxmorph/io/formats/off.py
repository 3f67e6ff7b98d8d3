"""Geomview's OFF, as text, with its normal, colour and texture variants."""

import re
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from jaxmorph.io.extras import Extras
from jaxmorph.io.formats import text
from jaxmorph.io.formats.polygons import triangulate
from jaxmorph.io.formats.stored import Beside, Stored, with_alpha
from jaxmorph.io.shape import Shape
from jaxmorph.io.validate import Malformed, check_counts

# The keyword is optional, and ModelNet puts no break between it and the counts.
_HEADER = re.compile(
    r"\s*(?:(?P<extras>[STCN]*)OFF)?\s*(?P<vertices>\d{1,18})\s+(?P<faces>\d{1,18})"
    r"(?:[ \t]+(?P<edges>\d{1,18}))?[ \t]*(?:\n|$)",
    re.IGNORECASE,
)


def read(path: Path) -> Stored:
    content = text.without_comments(text.read_text(path))
    header = _HEADER.match(content)
    if header is None:
        raise Malformed(f"must begin with 'OFF' and its counts, not {text.quoted(content[:200])}")
    vertex_count, face_count = int(header["vertices"]), int(header["faces"])
    check_counts(vertex_count, face_count)

    lines = text.filled_lines(content[header.end() :])
    if len(lines) < vertex_count:
        raise _miscounted(len(lines), vertex_count, face_count)
    rows = text.parse_rows(lines[:vertex_count], "vertex")
    text.require_lengths(rows, 3, "vertex")
    vertices = rows.columns(0, 3)
    extras = (header["extras"] or "").upper()
    red = 6 if "N" in extras else 3
    coloured = "C" in extras and (rows.lengths >= red + 3).all()

    faces = text.parse_rows(lines[vertex_count:], "face", np.int64)
    if len(faces.lengths) - face_count in (0, int(header["edges"] or 0)):
        lengths = faces.lengths[:face_count]
        faces = text.Rows(faces.values[: lengths.sum()], lengths)
    elif (faces := _rejoined(faces, face_count)) is None:  # type: ignore[assignment]
        raise _miscounted(len(lines), vertex_count, face_count)
    sizes = text.whole_numbers(faces.values[faces.starts], "corner counts").clip(0)
    text.require_lengths(faces, sizes + 1, "face")
    polygons = text.Rows(faces.values[text.runs(faces.starts + 1, sizes)], sizes)
    width = rows.lengths.min(initial=red + 6) - 2 * ("ST" in extras)
    colours = rows.columns(red, red + 3 + (width > red + 3)) if coloured else None
    found = Extras(vertices, triangulate(polygons, vertices))
    unread = ("face colours",) * bool((faces.lengths > sizes + 1).any())
    if "ST" in extras and len(sizes):
        ends = (rows.starts + rows.lengths).take(found.polygons.corners, mode="clip")
        found = replace(found, uvs=rows.values[ends[None, :, None] + [-2, -1]])
    return Stored.of(replace(found, unread=unread), colours)


def _miscounted(lines: int, vertices: int, faces: int) -> Malformed:
    return Malformed(
        f"{'is truncated' if lines < vertices + faces else 'has surplus lines'}: the header "
        f"promises {vertices:,} vertices and {faces:,} faces, but {lines:,} lines follow"
    )


def _rejoined(rows: text.Rows, count: int) -> text.Rows | None:
    """Faces that span or share lines, as the format allows, if the numbers make exactly `count`."""
    numbers, lengths, at = rows.values.tolist(), [], 0
    while at < len(numbers) and 0 < numbers[at] < len(numbers):
        lengths.append(int(numbers[at]) + 1)
        at += lengths[-1]
    return (
        text.Rows(rows.values, np.array(lengths))
        if (at, len(lengths)) == (len(numbers), count)
        else None
    )


def write(file: BinaryIO, shape: Shape, extras: Extras, _: Beside) -> None:
    keyword, colour = ("OFF", "") if shape.colours is None else ("COFF", " %d %d %d %d")
    corners, sizes, _triangles = extras.polygons
    file.write(f"{keyword}\n{len(shape.vertices)} {len(sizes)} 0\n".encode())
    text.write_rows(file, f"%r %r %r{colour}\n", shape.vertices, with_alpha(shape, extras))
    text.write_polygons(file, "{}", " %d", corners, sizes)
