"""Which columns of a table hold the coordinates and the colours."""

import re
from collections import defaultdict

import numpy as np
from jaxtyping import Float

from jaxmorph.io.validate import Malformed

# What may stand beside an axis's letter in a plain name: "X (mm)", "pos_x", "x_coord".
_PLAIN = re.compile(r"((pos|position|point|coord|coordinate|vertex|location|[mcuµn]?m)s?)?")
# Triples that are directions or errors, and never places.
_NOT_PLACES = re.compile(
    r"[nvad]|(norm|nrm|vel|acc|dir|disp|delta|err|std|sigma|rot|scale|grad|force).*"
)
_CHANNELS = ("r|red", "g|green", "b|blue")
# Columns that are no coordinate, where the header does not say which are.
_OTHER = re.compile(
    r"|id|i|idx|index|no|n|number|label|name|t|time|timestamp|frame|area|volume|intensity"
    r"|unnamed: 0"
)


def _triples(names: list[str]) -> dict[str, dict[str, int]]:
    """Columns by what their names share, then by axis: "centroid_y" is ("centroid", "y")."""
    found: dict[str, dict[str, int]] = defaultdict(dict)
    for column, name in enumerate(names):
        # ParaView and scikit-image number the axes.
        if numbered := re.fullmatch(r"(points?|centroid|coords?|position)[ :_.-]?([012])", name):
            name = numbered[1] + "xyz"[int(numbered[2])]
        for letter in re.finditer("[xyz]", name):
            shared = re.sub(r"[\W_]", "", name[: letter.start()] + name[letter.end() :])
            found[shared].setdefault(letter[0], column)
    return {shared: axes for shared, axes in found.items() if {"x", "y"} <= set(axes)}


def is_label(name: str) -> bool:
    return bool(_OTHER.fullmatch(name))


def names_axes(names: list[str]) -> bool:
    return bool(_triples(names))


def named_axes(names: list[str]) -> list[int] | None:
    """The columns of x, y and any z."""
    places = {k: axes for k, axes in _triples(names).items() if not _NOT_PLACES.fullmatch(k)}
    places = {k: axes for k, axes in places.items() if "z" in axes} or places
    plain = [k for k in places if _PLAIN.fullmatch(k)]
    if len(plain or places) > 1:
        choices = " or ".join(names[places[k]["x"]] for k in plain or places)
        raise Malformed(f"its header leaves the coordinates open ({choices}); name them x, y and z")
    return next(
        ([axes[a] for a in sorted(axes)] for k, axes in places.items() if k in (plain or places)),
        None,
    )


def named_colours(names: list[str]) -> list[int] | None:
    columns = [[k for k, name in enumerate(names) if re.fullmatch(c, name)] for c in _CHANNELS]
    return [found[0] for found in columns] if all(columns) else None


def other_named_columns(names: list[str], numeric: list[int]) -> list[int]:
    """Under a header without x and y: the numeric columns, less those known to be other things."""
    known = {
        *(named_colours(names) or ()),
        *(k for axes in _triples(names).values() for k in axes.values()),
    }
    left = [k for k in numeric if k not in known and not is_label(names[k])]
    # Among three columns, a lone t or n may as well be a coordinate.
    if not 2 <= len(left) <= 3 or (
        len(left) == 2 and any(len(names[k]) == 1 for k in set(numeric) - set(left))
    ):
        listed = ", ".join(filter(None, names[:8]))
        raise Malformed(
            f"its header ({listed}) does not say which columns are the coordinates; "
            "name them x, y and z"
        )
    return left


def unnamed_columns(
    table: Float[np.ndarray, "n width"], columns: list[int], suffix: str
) -> tuple[list[int], list[int] | None]:
    """The first three numeric columns after any point numbers, and the colours that follow."""
    whole = (table == np.rint(table)).all(axis=0)
    first = table[:, columns[0]]
    if len(columns) > 3 and len(table) > 2 and whole[columns[0]]:
        labels_fractions = not whole[columns[1:4]].any() and len(np.unique(first)) == len(first)
        if labels_fractions or (np.diff(first) == 1).all():
            columns = columns[1:]
    rest = columns[4:] if suffix == ".pts" and len(columns) == 7 else columns[3:]
    if len(rest) in (3, 6) and whole[rest[:3]].all():
        values = table[:, rest[:3]]
        if values.min() >= 0 and 1 < values.max() <= 255:
            return columns[:3], rest[:3]
    return columns[:3], None
