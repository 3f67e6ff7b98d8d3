"""Wavefront OBJ. UVs and normals belong to corners, so seams never renumber vertices."""

import re
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
from jaxtyping import Int

from jaxmorph.io.extras import Extras
from jaxmorph.io.formats import mtl, text
from jaxmorph.io.formats.polygons import triangulate
from jaxmorph.io.formats.stored import Beside, Stored
from jaxmorph.io.materials import Material
from jaxmorph.io.moved import distinct_rows
from jaxmorph.io.shape import Shape
from jaxmorph.io.validate import Malformed, check_counts

# Stands for the UV or normal of a corner that has none.
_ABSENT = np.iinfo(np.int32).max
# Joins the names of an object and of a group within it.
_WITHIN = " > "


def _lines(content: str, keyword: str) -> list[str]:
    return re.findall(rf"\n[ \t]*{keyword}(?!\S)(.*)", content)


def _corners(lines: list[str], slashes: bool) -> tuple[Int[np.ndarray, "corners c"], np.ndarray]:
    """Each corner's vertex and, if any has them, its UV and normal; and each face's size."""
    if not (slashes and lines):
        indices, sizes = text.parse_rows(lines, "face", np.int64)
        return indices[:, None], sizes
    joined = "\n".join(lines).replace("//", f"/{_ABSENT}/")
    width = lines[0].split()[0].count("/") + 1 if lines[0].strip() else 1
    indices, sizes = text.parse_rows(joined.replace("/", " ").split("\n"), "face", np.int64)
    if width * joined.count("/") != (width - 1) * len(indices) or (sizes % width).any():
        words = (
            [f"{w.rstrip('/')}/{_ABSENT}/{_ABSENT}" for w in line.split()]
            for line in joined.split("\n")
        )
        whole = [" ".join(" ".join(word.split("/")[:3]) for word in line) for line in words]
        (indices, sizes), width = text.parse_rows(whole, "face", np.int64), 3
    return indices.reshape(-1, width), sizes // width


def _from_zero(indices: np.ndarray, sizes: np.ndarray, content: str, keyword: str) -> np.ndarray:
    """A negative index counts back from those listed so far."""
    if (indices < 0).any():
        is_face = np.array(re.findall(rf"\n[ \t]*({keyword}|f)(?!\S)", content)) == "f"
        listed = np.repeat(np.cumsum(~is_face)[is_face], sizes)
        indices = np.where(indices < 0, indices + listed + 1, indices)
    return indices - 1


def _per_corner(
    content: str, keyword: str, width: int, indices: np.ndarray, sizes: np.ndarray
) -> np.ndarray | None:
    """UVs or normals. A corner that names none, or one that is not there, gets zeros."""
    rows = text.parse_rows(_lines(content, keyword), f"{keyword} line")
    indices = _from_zero(text.whole_numbers(indices, "indices"), sizes, content, keyword)
    known = (indices >= 0) & (indices < len(rows.lengths))
    if not known.any() or rows.lengths.min() < width:
        return None
    return np.nan_to_num(rows.columns(0, width))[indices * known] * known[:, None]


def _runs(content: str, keywords: str) -> tuple[list[str], Int[np.ndarray, " polygons"]]:
    """The names that such lines give, and the one in force at each face; −1 before the first."""
    first, *rest = re.split(rf"\n[ \t]*({keywords})(?!\S)(.*)", content)
    names: dict[str, int] = {}
    numbers, counts, owner = [-1], [len(_lines(first, "f"))], ""
    for keyword, name, block in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        name = name.strip()
        owner = name if keyword == "o" else owner
        name = f"{owner}{_WITHIN}{name}" if keyword == "g" and owner else name
        if count := len(_lines(block, "f")):
            numbers.append(names.setdefault(name, len(names)))
            counts.append(count)
    return list(names), np.repeat(numbers, counts)


def _with_names(extras: Extras, content: str, path: Path) -> Extras:
    if re.search(r"\n[ \t]*[og](?!\S)", content):
        groups, group_of = _runs(content, "o|g")
        if (group_of < 0).any():
            groups, group_of = ["default", *groups], group_of + 1
        objects = bool(re.search(r"\n[ \t]*o(?!\S)", content))
        extras = replace(extras, groups=groups, group_of=group_of, are_objects=objects)
    if "usemtl" in content:
        names, material_of = _runs(content, "usemtl")
        known, missing = mtl.read(path, [line.strip() for line in _lines(content, "mtllib")])
        materials = [known.get(name) or Material(name) for name in names]
        extras = replace(extras, materials=materials, material_of=material_of)
        extras = replace(extras, unread=extras.unread + tuple(missing))
    return extras


def read(path: Path) -> Stored:
    content = "\n" + text.read_text(path)
    check_counts(vertices=content.count("\nv ") + content.count("\nv\t"))
    if "#" in content:
        # Exporters put # inside names, as in "Material #25".
        content = re.sub(r"(\n[ \t]*(?:usemtl|mtllib|o|g)[ \t].*)|#.*", r"\1", content)
    if "\\" in content:
        content = re.sub(r"\\[ \t]*\n(?=[ \t]*[-+.\d])", " ", content)

    rows = text.parse_rows(_lines(content, "v"), "vertex")
    if not len(rows.lengths):
        raise Malformed("has no 'v' lines, so it is empty or not an OBJ file")
    text.require_lengths(rows, 3, "vertex")
    vertices, width = rows.columns(0, 3), min(rows.lengths.min(), 7)
    colours = rows.columns(3, width) if width >= 6 else None

    corners, sizes = _corners(_lines(content, "f"), "/" in content)
    if (corners[:, 0] == 0).any():
        raise Malformed("a face uses index 0, which is out of range: OBJ counts from 1")
    indices = _from_zero(corners[:, 0], sizes, content, "v")
    extras = Extras(vertices, triangulate(text.Rows(indices, sizes), vertices))
    if (
        corners.shape[1] > 1
        and (uvs := _per_corner(content, "vt", 2, corners[:, 1], sizes)) is not None
    ):
        extras = replace(extras, uvs=uvs[None])
    if corners.shape[1] > 2:
        extras = replace(extras, normals=_per_corner(content, "vn", 3, corners[:, 2], sizes))
    if not len(sizes):
        normals = text.parse_rows(_lines(content, "vn"), "vn line")
        if len(normals.lengths) == len(vertices) and normals.lengths.min() >= 3:
            extras = replace(extras, normals=normals.columns(0, 3))
    if "\nl " in content:
        extras = replace(extras, unread=("lines",))
    return Stored.of(_with_names(extras, content, path) if len(sizes) else extras, colours)


def _one_line(names: list[str]) -> list[str]:
    """Distinct names without line breaks."""
    plain = [" ".join(name.replace("\\", "/").split()) or "unnamed" for name in names]
    return [f"{name}.{k}" if name in plain[:k] else name for k, name in enumerate(plain)]


def _write_faces(file: BinaryIO, extras: Extras, form: str, corners: np.ndarray) -> None:
    sizes, ends = extras.polygons.sizes, np.r_[0, np.cumsum(extras.polygons.sizes)]
    materials = [*_one_line([material.name for material in extras.materials]), "none"]
    groups, owner = _one_line(extras.groups), None
    labels = np.c_[extras.group_numbers, extras.material_numbers]
    changes = np.diff(labels, axis=0, prepend=[[-1, -1]]) != 0
    starts = np.flatnonzero(changes.any(axis=1))
    for start, stop in zip(starts, [*starts[1:], len(sizes)], strict=False):
        (group, material), lines = labels[start], []
        if groups and changes[start, 0]:
            outer, within, inner = groups[group].partition(_WITHIN)
            keyword = "o" if within or extras.are_objects else "g"
            lines += [f"{keyword} {outer}\n"] * (outer != owner or not within)
            lines, owner = lines + [f"g {inner}\n"] * bool(within), outer
        lines += [f"usemtl {materials[material]}\n"] * bool(changes[start, 1] or material >= 0)
        file.write("".join(lines).encode())
        text.write_polygons(file, "f", form, corners[ends[start] : ends[stop]], sizes[start:stop])


def write(file: BinaryIO, shape: Shape, extras: Extras, beside: Beside) -> None:
    if extras.materials:
        names = _one_line([material.name for material in extras.materials])
        library = beside(".mtl", mtl.written(extras.materials, names, beside))
        file.write(f"mtllib {library}\n".encode())
    if shape.colours is None:
        text.write_rows(file, "v %r %r %r\n", shape.vertices)
    else:
        text.write_rows(file, "v %r %r %r %.4f %.4f %.4f\n", shape.vertices, shape.colours / 255)
    if not shape.is_mesh:
        if extras.normals is not None:
            text.write_rows(file, "vn %.6g %.6g %.6g\n", extras.normals)
        return
    columns, form = [extras.polygons.corners], " %d"
    for line, values in (
        ("vt %.9g %.9g\n", extras.colour_uvs()),
        ("vn %.6g %.6g %.6g\n", extras.normals),
    ):
        form += "/" if values is None else "/%d"
        if values is not None:
            first, numbers = distinct_rows(values)
            text.write_rows(file, line, values[first])
            columns.append(numbers)
    _write_faces(file, extras, form.rstrip("/"), np.column_stack(columns) + 1)
