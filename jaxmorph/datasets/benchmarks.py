"""Matching benchmarks, read from their folders as users unpack them."""

import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
from jaxtyping import Int

from jaxmorph.errors import InputError
from jaxmorph.io.atomic import PathLike
from jaxmorph.io.read import ShapeWarning, load_shape, shape_files
from jaxmorph.io.shape import Shape

Indices = Int[np.ndarray, " k"]
FAUST_SPLITS = {
    "train": [f"tr_reg_{k:03}" for k in range(80)],
    "test": [f"tr_reg_{k:03}" for k in range(80, 100)],
}


@dataclass(frozen=True, eq=False)
class Labelled:
    """A mesh on which the point `labels[k]` lies at vertex `rows[k]`."""

    name: str
    shape: Shape
    rows: Indices
    labels: Indices


@dataclass(frozen=True, eq=False)
class Pair:
    """`group` is the test set or family that a pair is reported under, if there are several."""

    source: Labelled
    target: Labelled
    group: str = ""

    @property
    def name(self) -> str:
        return f"{self.source.name}__{self.target.name}"

    def truth(self) -> tuple[Indices, Indices]:
        """Source vertices, and the target vertices that they should match."""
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
            held_out |= {(parent, name) for name in _lines(root / "test.txt")}
    return [file for file in files if (file.parent, file.stem) not in held_out]


def faust_pairs(folder: PathLike, split: str = "test") -> list[Pair]:
    """Every ordered pair of the split, self-pairs included."""
    names = FAUST_SPLITS[split]
    root = _locate(folder, f"off/{names[0]}.off", "FAUST_r").parent.parent
    return _remeshed_pairs(root, names)


def smal_pairs(folder: PathLike, split: str = "test") -> list[Pair]:
    """Every ordered pair of the shapes in `train.txt` or `test.txt`, self-pairs included."""
    listing = _locate(folder, f"{split}.txt", "SMAL_r")
    return _remeshed_pairs(listing.parent, _lines(listing))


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
        for line in _lines(listing):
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
        shapes = _with_vts((file, labels / f"{file.stem}.vts") for file in files)
        pairs += [Pair(a, b, labels.name) for a, b in product(shapes, shapes) if a is not b]
    return pairs


def renumbered(name: str, shape: Shape, rng: np.random.Generator) -> Labelled:
    """A frame of a sequence in a random vertex order, which then gives nothing away."""
    rows = rng.permutation(len(shape.vertices))
    faces = rng.permutation(rows[shape.faces])
    moved = Shape(shape.vertices[np.argsort(rows)], faces, shape.name)
    used = np.unique(shape.faces)
    return Labelled(name, moved, rows[used], used)


def read_indices(path: Path, vertex_count: int, first: int) -> Indices:
    """One vertex a line, numbered from `first` in the file and from 0 in the result."""
    try:
        values = np.array(_lines(path), float)
    except ValueError:
        raise InputError(f"{path}: expected one vertex number on each line") from None
    return _checked(path, values, vertex_count, first)


def _checked(path: Path, values: np.ndarray, vertex_count: int, first: int) -> Indices:
    if len(values) == 0:
        raise InputError(f"{path}: holds no vertex numbers")
    last = vertex_count - 1 + first
    wrong = (values != np.round(values)) | (values < first) | (values > last)
    if wrong.any():
        raise InputError(
            f"{path}: holds {values[wrong][0]:g}, but its mesh's vertices are {first} to {last}"
        )
    return values.astype(np.int64) - first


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


def _lines(path: Path) -> list[str]:
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from error
    return re.findall(r"\S(?:.*\S)?", text)


def _mesh(path: Path) -> Shape:
    with warnings.catch_warnings(action="ignore", category=ShapeWarning):  # Holes are intended.
        shape = load_shape(path)
    if not shape.is_mesh:
        raise InputError(f"{path}: has no faces, and geodesic error needs a mesh")
    return shape


def _remeshed_pairs(root: Path, names: list[str]) -> list[Pair]:
    shapes = _with_vts((root / "off" / f"{n}.off", root / "corres" / f"{n}.vts") for n in names)
    return [Pair(source, target) for source, target in product(shapes, shapes)]


def _with_vts(files: Iterable[tuple[Path, Path]]) -> list[Labelled]:
    shapes: list[Labelled] = []
    for mesh, vts in files:
        shape = _mesh(mesh)
        rows = read_indices(vts, len(shape.vertices), first=1)
        if shapes and len(rows) != len(shapes[0].rows):
            raise InputError(
                f"{vts}: has {len(rows)} rows, but {shapes[0].name}.vts has {len(shapes[0].rows)}"
            )
        shapes.append(Labelled(mesh.stem, shape, rows, np.arange(len(rows))))
    return shapes


def _marked(mesh: Path, marks: Path) -> Labelled:
    from scipy.io import loadmat, matlab

    shape = _mesh(mesh)
    try:
        stored = loadmat(str(marks))
        labels, vertices = stored["points"].ravel(), stored["verts"].ravel()
    except (OSError, ValueError, KeyError, IndexError, matlab.MatReadError) as error:
        raise InputError(f"{marks}: cannot read `points` and `verts`: {error}") from error
    return Labelled(mesh.stem, shape, _checked(marks, vertices, len(shape.vertices), 1), labels)
