"""Matching benchmarks, read from their folders as users unpack them."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
from jaxtyping import Int

from jaxmorph.errors import InputError
from jaxmorph.io.atomic import PathLike
from jaxmorph.io.indices import Indices, checked_indices, read_indices, text_lines
from jaxmorph.io.read import ShapeWarning, as_shape, shape_files
from jaxmorph.io.shape import Shape

FAUST_SPLITS = {
    "train": [f"tr_reg_{k:03}" for k in range(80)],
    "test": [f"tr_reg_{k:03}" for k in range(80, 100)],
}


@dataclass(frozen=True, eq=False)
class Labelled:
    """A shape on which the point `labels[k]` lies at vertex `rows[k]`."""

    name: str
    shape: Shape
    rows: Indices
    labels: Indices


@dataclass(frozen=True, eq=False)
class Pair:
    """`group` is the test set or family that a pair is reported under, if there are several.

    Where the truth belongs to the pair and not to its shapes, `listed` holds rows of a source
    vertex and its target vertex, which is −1 if there is none.
    """

    source: Labelled
    target: Labelled
    group: str = ""
    listed: Int[np.ndarray, "k 2"] | None = None

    @property
    def name(self) -> str:
        return f"{self.source.name}__{self.target.name}"

    def truth(self) -> tuple[Indices, Indices]:
        """Source vertices, and the target vertices that they should match."""
        if self.listed is not None:
            return tuple(self.listed[self.listed[:, 1] >= 0].T)
        source, target = self.source, self.target
        _, here, there = np.intersect1d(source.labels, target.labels, return_indices=True)
        return source.rows[here], target.rows[there]


def training_files(folder: PathLike) -> list[Path]:
    """The shape files in and below a folder, without the test shapes of FAUST_r or SMAL_r."""
    files = shape_files(folder)
    held_out = set()
    for parent in {file.parent for file in files}:
        names = {file.stem for file in files if file.parent == parent}
        root = parent.resolve().parent
        if names.issuperset(FAUST_SPLITS["train"]):
            held_out |= {(parent, name) for name in FAUST_SPLITS["test"]}
        elif parent.resolve().name == "off" and all(
            (root / f"{split}.txt").is_file() for split in ("train", "test")
        ):
            held_out |= {(parent, name) for name in text_lines(root / "test.txt")}
    return [file for file in files if (file.parent, file.stem) not in held_out]


def faust_pairs(folder: PathLike, split: str = "test") -> list[Pair]:
    """Every ordered pair of the split, self-pairs included."""
    names = FAUST_SPLITS[split]
    root = _locate(folder, f"off/{names[0]}.off", "FAUST_r").parent.parent
    return _remeshed_pairs(root, names)


def smal_pairs(folder: PathLike, split: str = "test") -> list[Pair]:
    """Every ordered pair of the shapes in `train.txt` or `test.txt`, self-pairs included."""
    listing = _locate(folder, f"{split}.txt", "SMAL_r")
    return _remeshed_pairs(listing.parent, text_lines(listing))


def shrec20_pairs(folder: PathLike, split: str = "test") -> list[Pair]:
    """The listed pairs of SHREC'20's track on non-isometric deformation, grouped by test set."""
    if split != "test":
        raise InputError("SHREC'20 has only a test split")
    lists = _locate(folder, "test-sets/test-set0.txt", "SHREC'20").parent
    root = lists.parent.resolve()
    # The ground truth is an archive of its own, so it may lie beside the folder given.
    beside = root.with_name(f"{root.name}_gts")
    truth = beside if beside.is_dir() else _locate(folder, beside.name, "SHREC'20's ground truth")
    shapes: dict[str, Labelled] = {}
    pairs = []
    for listing in sorted(lists.glob("test-set*.txt")):
        for line in text_lines(listing):
            names = [name.strip() for name in line.split(",")]
            if len(names) != 2:
                raise InputError(f"{listing}: expected SOURCE,TARGET on each line, not {line!r}")
            for name in set(names) - set(shapes):
                shapes[name] = _marked(root / "models" / f"{name}.obj", truth / f"{name}.mat")
            pairs.append(Pair(shapes[names[0]], shapes[names[1]], listing.stem))
    return pairs


def generated_pairs(folder: PathLike, family: str | None = None) -> list[Pair]:
    """Ordered pairs of different shapes within each family that `train/make_shapes.py` wrote."""
    truth = _locate(folder, f"truth/{family}" if family else "truth", "generated shapes")
    pairs = []
    for labels in [truth] if family else sorted(truth.glob("[!.]*")):
        files = shape_files(labels.parent.parent / "meshes" / labels.name)
        shapes = with_vts((file, labels / f"{file.stem}.vts") for file in files)
        pairs += [Pair(a, b, labels.name) for a, b in product(shapes, shapes) if a is not b]
    return pairs


def renumbered(name: str, shape: Shape, rng: np.random.Generator) -> Labelled:
    """A frame of a sequence in a random vertex order, which then gives nothing away."""
    rows = rng.permutation(len(shape.vertices))
    faces = rng.permutation(rows[shape.faces])
    moved = Shape(shape.vertices[np.argsort(rows)], faces, shape.name)
    used = np.unique(shape.faces)
    return Labelled(name, moved, rows[used], used)


def _locate(folder: PathLike, inner: str, what: str) -> Path:
    """`inner` within the folder, or within up to two levels of outer folders."""
    if not Path(folder).is_dir():
        raise InputError(f"{folder}: no such folder; give the folder that {what} was unpacked to")
    for outer in ("", "*/", "*/*/"):
        found = sorted(Path(folder).glob(outer + inner))
        if len(found) > 1:
            raise InputError(f"{folder}: holds both {found[0]} and {found[1]}; name one data set")
        if found:
            return found[0]
    raise InputError(f"{folder}: does not hold {what}: found no {inner}")


def quietly_loaded(path: Path) -> Shape:
    """Holes in a data set are intended, and a line for each file would bury the progress."""
    with warnings.catch_warnings(action="ignore", category=ShapeWarning):
        return as_shape(path)


def _remeshed_pairs(root: Path, names: list[str]) -> list[Pair]:
    shapes = with_vts((root / "off" / f"{n}.off", root / "corres" / f"{n}.vts") for n in names)
    return [Pair(source, target) for source, target in product(shapes, shapes)]


def with_vts(files: Iterable[tuple[Path, Path]]) -> list[Labelled]:
    shapes: list[Labelled] = []
    for mesh, vts in files:
        shape = quietly_loaded(mesh)
        rows = read_indices(vts, len(shape.vertices), first=1)
        if shapes and len(rows) != len(shapes[0].rows):
            raise InputError(
                f"{vts}: has {len(rows)} rows, but {shapes[0].name}.vts has {len(shapes[0].rows)}"
            )
        shapes.append(Labelled(mesh.stem, shape, rows, np.arange(len(rows))))
    return shapes


def _marked(mesh: Path, marks: Path) -> Labelled:
    from scipy.io import loadmat, matlab

    shape = quietly_loaded(mesh)
    try:
        stored = loadmat(str(marks))
        labels, vertices = stored["points"].ravel(), stored["verts"].ravel()
    except (OSError, ValueError, KeyError, IndexError, matlab.MatReadError) as error:
        raise InputError(f"{marks}: cannot read `points` and `verts`: {error}") from error
    return Labelled(
        mesh.stem, shape, checked_indices(marks, vertices, len(shape.vertices), 1), labels
    )
