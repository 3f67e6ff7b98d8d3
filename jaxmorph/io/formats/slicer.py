"""3D Slicer's landmark lists: .mrk.json and .fcsv."""

import csv
import json
import re
from pathlib import Path

import numpy as np
from jaxtyping import Float

from jaxmorph.io.formats import text
from jaxmorph.io.formats.stored import Stored
from jaxmorph.io.validate import Malformed

SUFFIXES = (".json", ".fcsv")
# Between right-anterior-superior axes and left-posterior-superior ones, either way.
RAS_TO_LPS = np.array([-1, -1, 1])
_USUAL_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
_PLACED = "2"


def _from_json(content: str) -> list[tuple[str, np.ndarray]]:
    return [
        (
            point.get("label", ""),
            np.array(point["position"], float) * (RAS_TO_LPS if in_ras else 1)
            if point.get("positionStatus", "defined") == "defined"
            else np.full(3, np.nan),
        )
        for markup in json.loads(content)["markups"]
        for in_ras in [markup.get("coordinateSystem") == "RAS"]
        for point in markup.get("controlPoints", [])
    ]


def _from_fcsv(content: str) -> list[tuple[str, np.ndarray]]:
    notes = {k.lower(): v for k, v in re.findall(r"(?m)^#\s*(\w+)\s*=\s*(.*\S)", content)}
    names = [name.strip() for name in notes.get("columns", _USUAL_COLUMNS).split(",")]
    # Before Slicer 4.11 the system had a number, and 0, the default, was RAS.
    signs = 1 if notes.get("coordinatesystem", "0").rstrip(",") in ("LPS", "1") else RAS_TO_LPS
    points = []
    for cells in csv.reader(
        line for line in content.split("\n") if line.strip(", ")[:1] not in "#"
    ):
        row = dict(zip(names, cells, strict=False))
        # Slicer 5 adds two columns that its header does not name; the first is the status.
        placed = len(cells) < len(names) + 2 or cells[len(names)] in (_PLACED, "")
        position = [float(row[axis]) if placed else np.nan for axis in "xyz"]
        points.append((row.get("label", ""), np.array(position) * signs))
    return points


def labelled_points(path: Path) -> tuple[list[str], Float[np.ndarray, "k 3"]]:
    """In LPS, as Slicer saves models. A landmark that was not placed is NaN."""
    content = text.read_text(path)
    try:
        found = (_from_json if path.suffix.lower() == ".json" else _from_fcsv)(content)
        return [label for label, _ in found], np.reshape([at for _, at in found], (len(found), 3))
    except (LookupError, TypeError, ValueError, AttributeError, csv.Error) as error:
        raise Malformed(f"is damaged, or not one of Slicer's landmark files ({error!r})") from None


def read(path: Path) -> Stored:
    return Stored(labelled_points(path)[1])
