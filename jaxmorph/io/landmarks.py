"""Pairs of points that the user knows to match, as vertex numbers or as coordinates."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from jaxmorph.errors import InputError
from jaxmorph.io.atomic import PathLike
from jaxmorph.io.formats import slicer, text
from jaxmorph.io.read import load_shape
from jaxmorph.io.shape import Shape, filled, present
from jaxmorph.io.validate import Malformed

Landmarks = Int[np.ndarray, "k 2"]
LandmarksLike = PathLike | tuple[PathLike, PathLike] | ArrayLike
_SIDES = (r"source|src|template|moving|from", r"target|tgt|reference|\bref|fixed|dst|\bto(\b|_)")
_LABEL = (
    r"|(point[ _]?|landmark[ _]?)?(id|name|label|index|number|no\.?|#)|landmark|point|unnamed: 0"
)
# A landmark further than this share of a shape's size from it is in another frame or unit.
_FURTHEST = 0.1
_FORMS = "a source and a target vertex, or the x, y and z of each"


def _cells(line: str) -> list[str]:
    delimiter = next((d for d in ";\t|," if d in line.strip(" ")), None)
    cells = [cell.strip().strip('"').strip() for cell in line.split(delimiter)]
    while cells and not cells[-1]:
        cells.pop()
    # Blanks may separate the numbers within each side.
    spaced = [cell.split() if all(map(_is_number, cell.split())) else [cell] for cell in cells]
    return [word for words in spaced for word in words or [""]]


def _is_number(cell: str) -> bool:
    return text.is_number(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))


def _columns(names: list[str], width: int, path: Path) -> list[int]:
    """The source's columns, then the target's, as the header has them."""
    # R gives the column of row names no heading.
    names = [""] * (width - len(names)) + [name.lower() for name in names]
    sides = [[k for k, name in enumerate(names) if re.search(side, name)] for side in _SIDES]
    if not any(sides):
        return [
            k
            for k, name in enumerate(names)
            if width % 2 == 0 or k or not re.fullmatch(_LABEL, name)
        ]
    if len(sides[0]) != len(sides[1]) or set(sides[0]) & set(sides[1]):
        raise InputError(
            f"{path}: its header must name as many columns for the source as for the target"
        )

    def axis(column: int) -> list[str]:
        return re.findall(r"(?<![a-z])[xyz](?![a-z])", names[column])

    return [column for side in sides for column in sorted(side, key=axis)]


def _read(path: Path) -> Float[np.ndarray, "k columns"]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: cannot be read as UTF-8 text ({error})") from error
    numbered = [(number, _cells(line.partition("#")[0])) for number, line in enumerate(lines, 1)]
    rows = [(number, cells) for number, cells in numbered if cells]
    # Only lines without any number are titles: a damaged row is never skipped.
    titles = next(
        (k for k, (_, cells) in enumerate(rows) if any(map(_is_number, cells))), len(rows)
    )
    names, rows = rows[titles - 1][1] if titles else [], rows[titles:]
    if not names and rows and rows[0][0] > 1:  # NumPy writes its header as a comment.
        names = _cells(lines[rows[0][0] - 2].lstrip("# "))
    counting = [str(k) for k in range(len(rows[0][1]))] if rows else []
    if len(rows) > 1 and rows[0][1] == ["", *counting[:-1]]:  # pandas, with its index.
        names, rows = rows[0][1], rows[1:]
    elif len(rows) > 1 and not titles and rows[0][1] == counting and "," in lines[rows[0][0] - 1]:
        if len(counting) == 2:
            raise InputError(
                f"{path}: its first line, 0,1, may be pandas' header or a pair of vertices; "
                "remove it, or put the header source,target above it"
            )
        rows = rows[1:]
    if not rows:
        raise InputError(f"{path}: has no rows of {_FORMS}")
    width = len(rows[0][1])
    if 0 <= width - len(names) <= 1 < len(names):
        columns = _columns(names, width, path)
    else:
        columns = list(range(width % 2 and not _is_number(rows[0][1][0]), width))
    for number, cells in rows:
        if len(cells) != width or not all(_is_number(cells[k]) for k in columns):
            raise InputError(
                f"{path}: line {number} should hold {_FORMS}, not {text.quoted(lines[number - 1])}"
            )
    plain = str.maketrans(",\N{MINUS SIGN}", ".-")
    return np.array([[float(cells[k].translate(plain)) for k in columns] for _, cells in rows])


def _vertices(
    numbers: Float[np.ndarray, " k"], shape: Shape, name: str, least: int = 0
) -> Int[np.ndarray, " k"]:
    if np.any(numbers != np.round(numbers)):
        raise InputError(f"{name}: rows of two must be whole numbers: source and target vertex")
    if len(wrong := numbers[(numbers < least) | (numbers >= len(shape.vertices))]):
        raise InputError(
            f"{name}: vertex {wrong[0]:.0f} is out of range; {shape.name} has "
            f"{len(shape.vertices)} vertices, counted from 0"
        )
    indices = numbers.astype(np.int64)
    if len(absent := indices[(indices >= 0) & ~present(shape.vertices[indices])]):
        raise InputError(f"{name}: point {absent[0]} of {shape.name} has no coordinates")
    return indices


def nearest_vertices(
    points: Float[np.ndarray, "k axes"], shape: Shape, name: str
) -> Int[np.ndarray, " k"]:
    rows = np.unique(shape.faces) if shape.is_mesh else np.flatnonzero(present(shape.vertices))
    vertices = shape.vertices[rows]
    if points.shape[1] == 2 and np.ptp(vertices[:, 2]):
        raise InputError(f"{name}: has x and y for each side, but {shape.name} is not flat; add z")
    gaps, nearest = KDTree(vertices[:, : points.shape[1]], balanced_tree=False).query(points)
    if gaps.max() > _FURTHEST * np.linalg.norm(np.ptp(vertices, axis=0)):
        raise InputError(
            f"{name}: landmark {gaps.argmax()} (counting from 0) lies {gaps.max():.3g} from "
            f"{shape.name}; give it in that file's own frame and units"
        )
    return rows[nearest]


def vertex_pairs(path: Path, source: Shape, target: Shape) -> Landmarks:
    """True (source vertex, target vertex) rows, in which −1 means that there is no partner."""
    rows = _read(path)
    if rows.shape[1] != 2 or not (rows[:, 1] >= 0).any():
        raise InputError(f"{path}: expected rows of a source vertex and its target vertex, or -1")
    return np.c_[
        _vertices(rows[:, 0], source, str(path)), _vertices(rows[:, 1], target, str(path), -1)
    ]


def points_on(path: PathLike, shape: Shape) -> tuple[list[str], Float[np.ndarray, "k 3"]]:
    """The labels and places of one shape's landmarks. Those that were not placed are NaN."""
    if Path(path).suffix.lower() not in slicer.SUFFIXES:
        points = load_shape(path).vertices
        return [""] * len(points), points
    try:
        labels, points = slicer.labelled_points(Path(path))
    except (Malformed, OSError) as error:
        raise InputError(f"{path}: {error}") from None
    if not present(points).any():
        raise InputError(f"{path}: holds no landmark that was placed")
    # Slicer saves models in LPS. Older versions and other programs use RAS, and few files say.
    tree = KDTree(filled(shape.vertices), balanced_tree=False)
    as_lps, as_ras = (tree.query(filled(points) * s)[0].mean() for s in (1, slicer.RAS_TO_LPS))
    return labels, points * slicer.RAS_TO_LPS if as_ras < as_lps / 2 else points


def _paired(paths: Sequence[PathLike], source: Shape, target: Shape) -> Landmarks:
    """By label where both files have the same ones, and otherwise by order."""
    if len(paths) != 2:
        raise InputError("landmarks: give one table of pairs, or one file for each shape")
    (names, ours), (their_names, theirs) = map(points_on, paths, (source, target))
    if len(ours) != len(theirs):
        raise InputError(f"{paths[0]}: has {len(ours)} landmarks, but {paths[1]} has {len(theirs)}")
    if len(set(names)) == len(names) and set(names) == set(their_names):
        theirs = theirs[[their_names.index(name) for name in names]]
    if not (placed := present(ours) & present(theirs)).any():
        raise InputError(f"{paths[0]}: shares no placed landmark with {paths[1]}")
    sides = zip((ours[placed], theirs[placed]), (source, target), map(str, paths), strict=True)
    return np.stack([nearest_vertices(*side) for side in sides], axis=1)


def as_landmarks(given: LandmarksLike | None, source: Shape, target: Shape) -> Landmarks:
    """Checked (source vertex, target vertex) rows, counted from 0, from an array or a text file.

    Two files hold the points of one shape each. Coordinates stand for the nearest vertex.
    """
    if given is None:
        return np.empty((0, 2), np.int64)
    if isinstance(given, list | tuple) and given and isinstance(given[0], str | os.PathLike):
        return (
            _paired(given, source, target) if given[1:] else as_landmarks(given[0], source, target)
        )
    if isinstance(given, str | os.PathLike):
        if Path(given).suffix.lower() in slicer.SUFFIXES:
            raise InputError(f"{given}: holds the landmarks of one shape; give a file for each")
        name, rows = os.fspath(given), _read(Path(given))
    else:
        try:
            name, rows = "landmarks", np.array(given, float, ndmin=2)
        except (TypeError, ValueError):
            raise InputError(f"landmarks: expected rows of {_FORMS}") from None
    rows = rows.reshape(len(rows), -1) if rows.size and rows.shape[1] == 2 else rows
    if rows.ndim != 2 or rows.shape[1] not in (2, 4, 6) or not np.isfinite(rows).all():
        raise InputError(f"{name}: expected rows of {_FORMS}, but the rows have shape {rows.shape}")
    sides = zip(np.split(rows, 2, axis=1), (source, target), strict=True)
    if rows.shape[1] == 2:
        return np.stack([_vertices(side[:, 0], shape, name) for side, shape in sides], axis=1)
    return np.stack([nearest_vertices(side, shape, name) for side, shape in sides], axis=1)
