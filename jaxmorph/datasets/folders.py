"""Any labelled folder: shapes, with a list of true pairs or a `.vts` file for each."""

from functools import cache
from itertools import permutations
from pathlib import Path

import numpy as np

from jaxmorph.datasets.benchmarks import Labelled, Pair, quietly_loaded, with_vts
from jaxmorph.errors import InputError
from jaxmorph.io.atomic import PathLike
from jaxmorph.io.landmarks import vertex_pairs
from jaxmorph.io.read import shape_files


def folder_pairs(folder: PathLike) -> list[Pair]:
    """The pairs in `pairs/SOURCE__TARGET.txt`, or else all ordered pairs of different shapes."""
    root = Path(folder)
    files: dict[str, Path] = {}
    for file in shape_files(root / "shapes" if (root / "shapes").is_dir() else root):
        if files.setdefault(file.stem, file) != file:
            raise InputError(f"{folder}: holds both {files[file.stem]} and {file}; keep one")
    nothing = np.empty(0, np.int64)

    @cache
    def unlabelled(name: str) -> Labelled:
        return Labelled(name, quietly_loaded(files[name]), nothing, nothing)

    pairs = []
    for listing in sorted(root.glob("pairs/[!.]*.txt")):
        # A name may itself hold two underscores.
        splits = [
            (a, listing.stem[len(a) + 2 :]) for a in files if listing.stem.startswith(f"{a}__")
        ]
        names = [split for split in splits if split[1] in files]
        if len(names) != 1:
            raise InputError(
                f"{listing}: its name must be SOURCE__TARGET, for two shapes in {folder}"
            )
        source, target = map(unlabelled, names[0])
        pairs.append(Pair(source, target, listed=vertex_pairs(listing, source.shape, target.shape)))
    if pairs:
        return pairs

    labels = {file.stem: file for file in root.rglob("*.vts")}
    if missing := [file for name, file in files.items() if name not in labels]:
        raise InputError(
            f"{missing[0]}: has no labels. The folder needs pairs/SOURCE__TARGET.txt files, or a "
            ".vts file for each shape"
        )
    shapes = with_vts((file, labels[name]) for name, file in files.items())
    return [Pair(source, target) for source, target in permutations(shapes, 2)]
