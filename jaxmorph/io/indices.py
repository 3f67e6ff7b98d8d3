"""Lists of vertex numbers, from text files or arrays."""

import os
import re
from pathlib import Path

import numpy as np
from jaxtyping import Int
from numpy.typing import ArrayLike

from jaxmorph.errors import InputError
from jaxmorph.io.atomic import PathLike
from jaxmorph.io.formats.npy import npz_fields
from jaxmorph.io.shape import Shape

Indices = Int[np.ndarray, " k"]


def text_lines(path: Path) -> list[str]:
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from error
    return re.findall(r"\S(?:.*\S)?", text)


def read_indices(path: Path, vertex_count: int, first: int) -> Indices:
    """One vertex a line, numbered from `first` in the file and from 0 in the result."""
    try:
        values = np.array(text_lines(path), float)
    except ValueError:
        raise InputError(f"{path}: expected one vertex number on each line") from None
    return checked_indices(path, values, vertex_count, first)


def checked_indices(path: PathLike, values: np.ndarray, vertex_count: int, first: int) -> Indices:
    if len(values) == 0:
        raise InputError(f"{path}: holds no vertex numbers")
    last = vertex_count - 1 + first
    wrong = (values != np.round(values)) | (values < first) | (values > last)
    if wrong.any():
        raise InputError(
            f"{path}: holds {values[wrong][0]:g}, but its mesh's vertices are {first} to {last}"
        )
    return values.astype(np.int64) - first


def _stored_map(path: Path) -> ArrayLike:
    if path.suffix.lower() != ".npz":
        return text_lines(path)
    try:
        with npz_fields(path) as fields:
            matched = fields["matched"]() if "matched" in fields else True
            return np.where(matched, fields["source_to_target"](), -1)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: cannot read `source_to_target`: {error}") from error


def as_map(
    given: PathLike | ArrayLike, source: Shape, target: Shape, name: str = "initial"
) -> Indices:
    """A target vertex, from 0, or −1 for each source vertex: an array, a .txt or an .npz."""
    if isinstance(given, str | os.PathLike):
        name, given = os.fspath(given), _stored_map(Path(given))
    try:
        values = np.array(given, float)
    except (TypeError, ValueError):
        raise InputError(f"{name}: expected one vertex number on each line") from None
    if values.shape != (len(source.vertices),):
        found = f"{len(values)} lines" if values.ndim == 1 else f"shape {values.shape}"
        raise InputError(
            f"{name}: has {found}, but needs one for each of the {len(source.vertices)} vertices "
            f"of {source.name}"
        )
    checked_indices(name, values[values != -1], len(target.vertices), first=0)
    return values.astype(np.int64)
