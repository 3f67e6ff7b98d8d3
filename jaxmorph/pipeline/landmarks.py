"""Pairs of vertices that the user knows to match."""

from pathlib import Path

import numpy as np
from jaxtyping import Int
from numpy.typing import ArrayLike

from jaxmorph.errors import InputError
from jaxmorph.io.atomic import PathLike
from jaxmorph.io.shape import Shape

Landmarks = Int[np.ndarray, "k 2"]


def _read(path: Path) -> list[list[float]]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: cannot be read as UTF-8 text ({error})") from error
    rows: list[list[float]] = []
    for number, line in enumerate(lines, 1):
        cells = line.partition("#")[0].translate(str.maketrans(',;"', "   ")).split()
        is_heading = not rows and not any(cell.lstrip("-")[:1].isdigit() for cell in cells[:1])
        if not cells or is_heading:
            continue
        try:
            source, target = map(float, cells)
        except ValueError:
            raise InputError(
                f"{path}: line {number} should hold a source and a target vertex, not {line!r}"
            ) from None
        rows.append([source, target])
    return rows


def as_landmarks(given: PathLike | ArrayLike | None, source: Shape, target: Shape) -> Landmarks:
    """Checked (source vertex, target vertex) rows, counted from 0, from an array or a text file."""
    if given is None:
        return np.empty((0, 2), np.int64)
    name = str(given) if isinstance(given, str | Path) else "landmarks"
    pairs = np.array(_read(Path(name)) if isinstance(given, str | Path) else given, float, ndmin=2)
    if pairs.shape[1:] != (2,) or not len(pairs) or np.any(pairs != np.round(pairs)):
        raise InputError(f"{name}: expected rows of two whole numbers: source and target vertex")
    for column, shape in zip(pairs.T, (source, target), strict=True):
        wrong = column[(column < 0) | (column >= len(shape.vertices))]
        if len(wrong):
            raise InputError(
                f"{name}: vertex {wrong[0]:.0f} is out of range; {shape.name} has "
                f"{len(shape.vertices)} vertices, counted from 0"
            )
    return pairs.astype(np.int64)
