"""Shapes whose true correspondence is known: sequences, registered folders and a thin plate."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float

from jaxmorph.datasets.benchmarks import quietly_loaded, training_files
from jaxmorph.errors import InputError
from jaxmorph.geometry.mesh import face_areas
from jaxmorph.io.atomic import PathLike
from jaxmorph.io.formats.npy import npz_fields
from jaxmorph.io.indices import Indices, read_indices
from jaxmorph.io.read import shape_files
from jaxmorph.io.shape import Shape
from jaxmorph.io.validate import Malformed, validated_frames
from jaxmorph.progress import track


@dataclass(frozen=True, eq=False)
class Registered:
    """Vertex `rows[i][k]` of `shapes[i]` is the same material point for every i.

    Without `rows`, the shapes are frames of one surface, and vertex k is that point.
    """

    name: str
    shapes: list[Shape]
    rows: list[Indices] | None = None

    def tracks(self, index: int) -> Float[np.ndarray, "k 3"]:
        vertices = self.shapes[index].vertices
        return vertices if self.rows is None else vertices[self.rows[index]]

    def split(self) -> tuple[Indices, Indices]:
        """Training and test shapes.

        A labelled set tests on its last fifth, as FAUST does. A sequence tests on its fourth and
        eighth tenths; the frames beside them are near copies, and go to neither side.
        """
        count = len(self.shapes)
        if count < 10:
            raise InputError(f"{self.name}: holding frames out needs 10 or more, not {count}")
        order = np.arange(count)
        if self.rows is not None:
            return order[: 4 * count // 5], order[4 * count // 5 :]
        test = order[np.isin(10 * order // count, (3, 7))]
        return order[np.abs(order[:, None] - test).min(axis=1) > max(count // 100, 1)], test


def load_registered(
    data: PathLike, files_in: Callable[[Path], list[Path]] = shape_files
) -> list[Registered]:
    """The groups of corresponding shapes in an `.npz` sequence or in a folder.

    A folder holds sequences, each a group, or shape files, a group for each subfolder. Where
    `.vts` files label the shapes, all form one group, centred and scaled to unit area. Sequences
    that `.vts` files label form a group for each subfolder.
    """
    path = Path(data)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_file():
        sequence = _read_sequence(path)
        if sequence is None:
            raise InputError(f"{path}: expected an .npz with `vertices` of shape frames x n x 3")
        return [_same_order(path, sequence.shapes)]
    labels = {file.stem: file for file in path.rglob("*.vts")}
    groups: list[Registered] = []
    folders, families = defaultdict(list), defaultdict(list)
    for file in track(files_in(path), "Reading shapes"):
        sequence = _read_sequence(file)
        if sequence and file.stem in labels:
            families[file.parent].append((sequence.shapes, labels[file.stem]))
        elif sequence:
            groups.append(_same_order(file, sequence.shapes))
        else:
            folders[path if labels else file.parent].append(quietly_loaded(file))
    for folder, shapes in folders.items():
        if labels:
            families[folder] += [([_unit_area(shape)], _vts(shape, labels)) for shape in shapes]
        else:
            groups.append(_same_order(folder, shapes))
    return groups + [_labelled(folder, members) for folder, members in families.items()]


def holds_registered_meshes(folder: Path) -> bool:
    """Whether the meshes to train on have `.vts` labels, or share their faces within subfolders."""
    files = training_files(folder)
    if {file.stem for file in files} <= {file.stem for file in folder.rglob("*.vts")}:
        return True
    first: dict[Path, Shape] = {}
    for file in files:
        sequence = _read_sequence(file)
        shape = sequence.shapes[0] if sequence else quietly_loaded(file)
        model = shape if sequence else first.setdefault(file.parent, shape)
        if not (shape.is_mesh and np.array_equal(shape.faces, model.faces)):
            return False
    return all(sum(file.parent == parent for file in files) > 1 for parent in first)


def _read_sequence(path: Path) -> Registered | None:
    if path.suffix.lower() != ".npz":
        return None
    try:
        with npz_fields(path) as fields:
            frames, faces = (
                fields[name]() if name in fields else None for name in ("vertices", "faces")
            )
    except (OSError, Malformed) as error:
        raise InputError(f"{path}: {error}") from error
    if frames is None or frames.ndim != 3:
        return None
    frames, first = validated_frames(frames, faces, str(path))
    shapes = [Shape(frame, first.faces, f"{path}, frame {i}") for i, frame in enumerate(frames)]
    return Registered(str(path), shapes)


def _same_order(path: Path, shapes: list[Shape]) -> Registered:
    if len(shapes) < 2:
        raise InputError(f"{path}: needs 2 or more corresponding shapes, but holds {len(shapes)}")
    first = shapes[0]
    for shape in shapes:
        if len(shape.vertices) != len(first.vertices) or not np.array_equal(
            shape.faces, first.faces
        ):
            raise InputError(
                f"{shape.name}: its vertex count or faces differ from those of {first.name}. "
                "This method learns from known correspondence: give shapes that share their "
                "vertex order, or a .vts file for each"
            )
    return Registered(str(path), shapes)


def _vts(shape: Shape, labels: dict[str, Path]) -> Path:
    if Path(shape.name).stem not in labels:
        raise InputError(f"{shape.name}: has no .vts file, though other shapes here do")
    return labels[Path(shape.name).stem]


def _unit_area(shape: Shape) -> Shape:
    vertices = shape.vertices - shape.vertices.mean(axis=0)
    scale = np.sqrt(face_areas(vertices, shape.faces).sum()) or 1.0
    return Shape(vertices / scale, shape.faces, shape.name)


def _labelled(path: Path, members: list[tuple[list[Shape], Path]]) -> Registered:
    """Each member is some frames of one surface, and the file that labels them."""
    rows: list[Indices] = []
    for frames, file in members:
        rows += [read_indices(file, len(frames[0].vertices), first=1)] * len(frames)
        if len(rows[-1]) != len(rows[0]):
            raise InputError(f"{file}: has {len(rows[-1])} rows, but others have {len(rows[0])}")
    return Registered(str(path), [shape for frames, _ in members for shape in frames], rows)


def thin_plate(frames: int = 300, seed: int = 0, side: int = 64) -> Registered:
    """A sheet that bends without stretching, about a direction that wanders over time."""
    rng = np.random.default_rng(seed)
    width, height = rng.uniform(0.6, 1), rng.uniform(0.5, 0.8)
    u, v = np.mgrid[-0.5 : 0.5 : side * 1j, -0.5 : 0.5 : side * 1j].reshape(2, -1)
    flat = np.stack([width * u, height * v], axis=1)
    corner = np.arange(side * side).reshape(side, side)[:-1, :-1].reshape(-1, 1)
    faces = (corner + [0, side, 1, side, side + 1, 1]).reshape(-1, 3)
    rates, phases = rng.uniform(0.05, 0.25, (2, 5, 1)), rng.uniform(0, 2 * np.pi, (2, 5, 1))
    controls = np.sin(rates * np.arange(frames) + phases).mean(axis=0).T
    arc = np.linspace(-0.7, 0.7, 701)
    modes = np.stack([np.ones_like(arc) / 4, 2.5 * arc, np.cos(5 * arc) - 1, np.sin(7 * arc) / 2])
    shapes = []
    for frame, (heading, *amounts) in enumerate(controls):
        # Integrating a unit tangent keeps every length: the sheet is a generalised cylinder.
        tangents = np.exp(1j * (amounts @ modes))
        curve = np.r_[0, np.cumsum((tangents[1:] + tangents[:-1]) / 2 * np.diff(arc))]
        across = np.array([np.cos(2 * heading), np.sin(2 * heading)])
        along = flat @ across
        bent = np.interp(along, arc, curve - curve[len(arc) // 2])
        vertices = np.c_[flat + (bent.real - along)[:, None] * across, bent.imag]
        shapes.append(Shape(vertices / np.hypot(width, height), faces, f"plate, frame {frame}"))
    return Registered("thin plate", shapes)
