"""Lines of numbers, as the text formats hold them."""

import re
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from jaxtyping import Int, Num

from jaxmorph.io.validate import Malformed

_ROWS_PER_WRITE = 65_536


class Rows(NamedTuple):
    """Rows of any lengths, end to end."""

    values: Num[np.ndarray, " total"]
    lengths: Int[np.ndarray, " rows"]

    @property
    def starts(self) -> Int[np.ndarray, " rows"]:
        return np.cumsum(self.lengths) - self.lengths

    def columns(self, first: int, stop: int) -> Num[np.ndarray, "rows columns"]:
        """Columns that every row has."""
        if len(self.lengths) and self.lengths.min() == self.lengths.max():
            return self.values.reshape(len(self.lengths), -1)[:, first:stop]
        return self.values[self.starts[:, None] + np.arange(first, stop)]


def runs(
    starts: Int[np.ndarray, " rows"], lengths: Int[np.ndarray, " rows"], step: int = 1
) -> Int[np.ndarray, " total"]:
    """`start, start + step, ...`, `length` of them for each row, end to end."""
    offsets = starts - step * (np.cumsum(lengths) - lengths)
    return np.repeat(offsets, lengths) + step * np.arange(lengths.sum())


def read_text(path: Path) -> str:
    text = path.read_text(encoding="utf-8-sig", errors="replace").rstrip("\0\x1a")
    if "\0" in text[:4096]:
        raise Malformed("is binary data or UTF-16 text; this format must be saved as UTF-8 text")
    return text


def without_comments(text: str) -> str:
    return re.sub("#.*", "", text) if "#" in text else text


def filled_lines(text: str) -> list[str]:
    return list(filter(str.strip, text.split("\n")))


def quoted(text: str) -> str:
    """A piece of a file, short and printable enough for a message."""
    return repr(text.strip()[:60])


def parse_rows(lines: list[str], what: str, likely: type = np.float64) -> Rows:
    """The numbers on each line; `what` names a line in messages. `likely` is tried first."""
    if lines and lines[0].strip():
        with suppress(ValueError):
            table: np.ndarray = np.loadtxt(lines, likely, comments=None, ndmin=2)
            if len(table) == len(lines):
                return Rows(table.ravel(), np.full(len(table), table.shape[1]))
    lengths = np.fromiter((len(line.split()) for line in lines), np.int64, len(lines))
    # Exporters that follow the system's locale write decimal commas.
    words = " ".join(lines).replace(",", ".").split()
    try:
        return Rows(np.fromiter(map(float, words), np.float64, len(words)), lengths)
    except ValueError:
        bad = next(index for index, word in enumerate(words) if not is_number(word))
    row = int(np.searchsorted(np.cumsum(lengths), bad, side="right"))
    raise Malformed(
        f"{what} {row} (counting from 0) holds something other than finite numbers: "
        f"{quoted(lines[row])}"
    )


def is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True


def require_lengths(rows: Rows, needed: Int[np.ndarray, " rows"] | int, what: str) -> None:
    short = rows.lengths < needed
    if short.any():
        row = short.argmax()
        cause = "; the file seems truncated" if row == len(short) - 1 else ""
        raise Malformed(f"{what} {row} (counting from 0) has too few numbers{cause}")


def whole_numbers(values: Num[np.ndarray, " n"], what: str) -> Int[np.ndarray, " n"]:
    if values.dtype.kind == "f":
        wrong = (values != np.rint(values)) | (np.abs(values) > 2**53)
        if wrong.any():
            raise Malformed(f"{what} must be whole numbers, but one is {values[wrong][0]}")
    return values.astype(np.int64, copy=False)


def write_rows(file: BinaryIO, row_format: str, *tables: Num[np.ndarray, "rows _"] | None) -> None:
    """Write the tables side by side. `%r` gives the shortest text that reads back exactly."""
    present = [table for table in tables if table is not None]
    for start in range(0, len(present[0]), _ROWS_PER_WRITE):
        block = np.hstack([table[start : start + _ROWS_PER_WRITE] for table in present])
        file.write((row_format * len(block) % tuple(block.ravel().tolist())).encode())


def write_polygons(
    file: BinaryIO,
    start: str,
    corner_format: str,
    corners: Num[np.ndarray, "corners c"],
    sizes: Int[np.ndarray, " polygons"],
) -> None:
    """A line for each polygon: `start`, with its size in place of any `{}`, then its corners."""
    formats = {size: start.format(size) + corner_format * size + "\n" for size in np.unique(sizes)}
    ends = np.r_[0, np.cumsum(sizes)]
    for first in range(0, len(sizes), _ROWS_PER_WRITE):
        block = sizes[first : first + _ROWS_PER_WRITE].tolist()
        numbers = corners[ends[first] : ends[first + len(block)]].ravel().tolist()
        file.write(("".join(map(formats.__getitem__, block)) % tuple(numbers)).encode())
