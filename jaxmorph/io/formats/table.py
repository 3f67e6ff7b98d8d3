"""Point tables (XYZ, TXT, CSV, PTS), as scanners, spreadsheets and data frames save them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from jaxtyping import Float

from jaxmorph.io.formats import columns, text
from jaxmorph.io.formats.stored import WIDEST_POINT, Stored
from jaxmorph.io.shape import Shape
from jaxmorph.io.validate import MAX_VERTICES, Malformed, check_counts

# On a tie the earlier one wins; None stands for any run of blanks.
_DELIMITERS = (";", "|", "\t", ",", None)
_PADDING = ' \t\xa0,;|"'
_CELL_ERROR = r"#N/A|#[A-Z/0]+[!?]"
_MISSING = re.compile(rf"{_CELL_ERROR}|N/?A|null", re.IGNORECASE)
_COMMENT = re.compile(rf"\s*(?!{_CELL_ERROR})(#|//|%)")
_END_COMMENT = re.compile(rf"(?<=\d)[ \t]+(?!{_CELL_ERROR})#.*")
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
_SUMMARY = re.compile(
    r"\W*(grand |sub)?(totals?|sums?|means?|average|avg|median|min|max|std|stdev|sd)\W*",
    re.IGNORECASE,
)


class _Layout(NamedTuple):
    delimiter: str | None
    numeric: tuple[int, ...]  # The columns that hold numbers.


def read(path: Path) -> Stored:
    content = text.read_text(path).replace("\N{MINUS SIGN}", "-")
    if content.count("\n") - content.count("\n\n") > MAX_VERTICES + 1000:
        check_counts(vertices=content.count("\n"))
    content = _END_COMMENT.sub("", content) if "#" in content else content
    lines = [line for line in content.split("\n") if line.strip(_PADDING)]
    layout = _commonest_layout(lines)
    if layout is None:
        raise Malformed("has no rows of numbers (x, y and perhaps z)")
    first = _first_row(lines, layout)
    rows = lines[first:]
    if rows[0].startswith("v ") and "\nf " in content:
        raise Malformed("holds OBJ vertices and faces; its name must end in .obj")
    if re.search("#|%|//", content):
        rows = [row for row in rows if not _COMMENT.match(row)]
    counted = [line for line in lines[:first][-1:] if line.strip().isdecimal()]
    if counted and path.suffix.lower() == ".pts":
        rows = _counted_rows(counted + rows)

    fields = _fields(rows[0], layout.delimiter)
    names = _column_names(lines[:first], layout.delimiter, fields)
    table = _parse(rows, layout.delimiter, len(fields))
    if len(table) in (2, 3) and len(fields) > WIDEST_POINT and not names:
        return Stored(table.T)
    axes, channels = columns.named_axes(names), columns.named_colours(names)
    if axes and len(axes) == 2 and len(layout.numeric) == 3:
        # A third column beside x and y, such as a height or a depth, is z unless it is a label.
        axes += [k for k in layout.numeric if k not in axes and not columns.is_label(names[k])]
    if axes is None and names:
        axes = columns.other_named_columns(names, list(layout.numeric))
    if axes is None:
        axes, channels = columns.unnamed_columns(table, list(layout.numeric), path.suffix.lower())

    vertices = table[:, axes]
    _refuse_summary(rows[-8:], layout.delimiter, vertices)
    for row in np.flatnonzero(~np.isfinite(vertices).all(axis=1)):
        # A depth camera's invalid pixel is written out as such; an empty cell is a lost value.
        cells = _fields(rows[row], layout.delimiter) + [""] * len(fields)
        if np.isfinite(vertices[row]).any() or not all(_NUMBER.fullmatch(cells[k]) for k in axes):
            raise Malformed(
                f"point {row} (counting from 0) lacks a finite x, y or z: {text.quoted(rows[row])}"
            )
    return Stored(vertices, None, None if channels is None else table[:, channels])


def holds_points(path: Path) -> bool:
    """Whether a file starts like a table of points, rather than like notes or a list."""
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        lines = text.filled_lines(file.read(16_384))
    layout = _layout(lines)
    if layout is None:
        return False
    return 2 * sum(_numeric(line, layout.delimiter) == layout.numeric for line in lines) > len(
        lines
    )


def write(file: BinaryIO, shape: Shape, *_: object, suffix: str) -> None:
    formats, names = ["%r"] * 3, ["x", "y", "z"]
    if shape.colours is not None:
        # PTS has an intensity column before the colours.
        formats += ["0"] * (suffix == ".pts") + ["%d"] * 3
        names += ["red", "green", "blue"]
    header = {".csv": ",".join(names) + "\n", ".pts": f"{len(shape.vertices)}\n"}
    file.write(header.get(suffix, "").encode())
    row_format = ("," if suffix == ".csv" else " ").join(formats) + "\n"
    text.write_rows(file, row_format, shape.vertices, shape.colours)


def _split(lines: list[str], delimiter: str | None) -> Iterator[list[str]]:
    for line in lines:
        if delimiter and '"' in line:
            yield next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        else:
            yield line.replace('"', "").split(delimiter)


def _fields(line: str, delimiter: str | None) -> list[str]:
    return [field.strip() for field in next(_split([line], delimiter))]


def _numeric(line: str, delimiter: str | None) -> tuple[int, ...]:
    fields = _fields(line, delimiter)
    return tuple(column for column, field in enumerate(fields) if _NUMBER.fullmatch(field))


def _layout(lines: list[str], axes: int = 3) -> _Layout | None:
    """The delimiter and numeric columns that suit most of a sample of the lines."""
    votes = Counter(
        _Layout(delimiter, numeric)
        for line in reversed(lines[:: len(lines) // 50 + 1])
        for delimiter in _DELIMITERS
        if not _COMMENT.match(line) and len(numeric := _numeric(line, delimiter)) >= axes
    )
    # Rows with gaps vote apart, so choose the delimiter first.
    delimiter = max(
        _DELIMITERS, key=lambda d: sum(n for layout, n in votes.items() if layout.delimiter == d)
    )
    return next(
        (layout for layout, _ in votes.most_common() if layout.delimiter == delimiter), None
    )


def _commonest_layout(lines: list[str]) -> _Layout | None:
    """Two columns of decimal commas would pass for three or four numbers between commas."""
    flat, solid = _layout(lines, 2), _layout(lines)
    return (
        flat
        if flat
        and (solid is None or solid.delimiter == "," != flat.delimiter and len(flat.numeric) == 2)
        else solid
    )


def _first_row(lines: list[str], layout: _Layout) -> int:
    """Skip titles and headers. A damaged point is not skipped: that would renumber the rest."""
    for index, line in enumerate(lines):
        fields = _fields(line, layout.delimiter)
        numeric = set(_numeric(line, layout.delimiter))
        numeric |= {column for column, field in enumerate(fields) if _MISSING.fullmatch(field)}
        words = {column for column, field in enumerate(fields) if field} - numeric
        # pandas names unnamed columns 0, 1, 2.
        is_counting = [field for field in fields if field] == list(map(str, range(len(numeric))))
        if _COMMENT.match(line) or (is_counting and "." in lines[-1] and layout.delimiter):
            continue
        if len(numeric & set(layout.numeric)) >= 2 and not (
            layout.numeric[0] in words and len(fields) != len(_fields(lines[-1], layout.delimiter))
        ):
            return index
    raise Malformed("has no rows of numbers (x, y and perhaps z)")


def _counted_rows(lines: list[str]) -> list[str]:
    """The points of a PTS file, in which a count comes before each scan."""
    rows = [line for line in lines if not line.strip().isdecimal()]
    promised = sum(int(line) for line in lines if line.strip().isdecimal())
    if len(rows) < promised:
        raise Malformed(f"is truncated: it promises {promised:,} points but holds {len(rows):,}")
    return rows


def _column_names(titles: list[str], delimiter: str | None, row: list[str]) -> list[str]:
    """The lowest title line that names x and y and lines up with the fields of `row`.

    Failing that, the line above the points, if it has a word for each of their columns.
    """
    headers = []
    for title in reversed(titles):
        for separator in dict.fromkeys([delimiter, ",", None]):
            line = title.lstrip("#/% ").lower()
            names = _fields(re.sub(r"\s*(\(.*?\)|\[.*?\])", "", line), separator)
            # R gives the column of row names no heading, and quotes both.
            if len(names) == len(row) - 1 and title.startswith('"'):
                names = ["", *names]
            if not any(row[len(names) :] + names[len(row) :]):
                headers.append((title, (names + [""] * len(row))[: len(row)]))
            elif columns.names_axes(names) and columns.named_axes(names) not in ([0, 1], [0, 1, 2]):
                raise Malformed(
                    f"its header {text.quoted(title)} does not line up with its {len(row)} columns"
                )
    for _, names in headers:
        if columns.names_axes(names):
            return names
    for title, names in headers[:1]:
        numbered = all(re.fullmatch(r"(v|x|var|col|column)?[ _]?\d*", name) for name in names)
        worded = all(name for name, cell in zip(names[1:], row[1:], strict=True) if cell)
        if (
            delimiter
            and title is titles[-1]
            and worded
            and not numbered
            and not _COMMENT.match(title)
        ):
            return names
    return []


def _refuse_summary(
    rows: list[str], delimiter: str | None, points: Float[np.ndarray, "n axes"]
) -> None:
    """A spreadsheet's totals are no point. Dropping a row could lose a real one, so say so."""
    named = [row for row in rows if any(map(_SUMMARY.fullmatch, _fields(row, delimiter)))]
    rest, last = points[:-1], points[-1]
    if (
        len(rest) > 8
        and np.allclose(rest.sum(axis=0), last, rtol=1e-3)
        and (np.abs(last) > 3 * np.abs(rest).max(axis=0)).any()
    ):
        named.append(rows[-1])
    if named:
        raise Malformed(
            f"the row {text.quoted(named[0])} sums up the others and is no point; remove it"
        )


def _parse(rows: list[str], delimiter: str | None, width: int) -> Float[np.ndarray, "n width"]:
    """The rows as numbers, with NaN for any field that is not one."""
    with suppress(ValueError):
        return np.loadtxt(rows, delimiter=delimiter, comments=None, quotechar='"', ndmin=2)
    fields: list[str] = []
    for index, row in enumerate(_split(rows, delimiter)):
        if len(row) != width and (delimiter is None or any(row[width:])):
            raise Malformed(
                f"point {index} (counting from 0) has {len(row)} columns where the first has "
                f"{width}: {text.quoted(rows[index])}"
            )
        fields += row[:width] + [""] * (width - len(row))
    _refuse_thousands(fields)
    return np.fromiter(map(_number, fields), np.float64, len(fields)).reshape(-1, width)


def _refuse_thousands(fields: list[str]) -> None:
    """A comma in a number is a decimal comma, unless every one might separate thousands."""
    with_comma = (field for field in fields if "," in field and _NUMBER.fullmatch(field.strip()))
    example = None
    for example in with_comma:
        if not re.fullmatch(r"\s*[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?\s*", example):
            return
    if example:
        raise Malformed(
            f"the comma in {text.quoted(example)} may mark decimals or thousands; "
            "save with decimal points and no thousands separators"
        )


def _number(field: str) -> float:
    try:
        return float(field.replace(",", "."))
    except ValueError:
        return np.nan
