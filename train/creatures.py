"""Generated animals: one surface per species, reshaped into individuals and posed."""

import igl
import numpy as np
from anatomy import Build, Capsule, capsules_of
from jaxtyping import Float, Int
from scipy.spatial.transform import Rotation
from skinning import Figure, turn


class Species:
    """Individuals share their faces, so vertex k is the same point of every one."""

    def __init__(self, build: Build, spacing: float = 0.014) -> None:
        self.build = build
        self._capsules = capsules_of(build)
        vertices, self.faces = _surface(self._capsules, spacing)
        self.vertices = smoothed(vertices, self.faces, 4)
        distances = np.stack([_distance(self.vertices, c) for c in self._capsules], axis=1)
        nearness = np.exp((distances.min(axis=1, keepdims=True) - distances) / 0.008)
        nearness /= nearness.sum(axis=1, keepdims=True)
        # Spreading along the surface keeps one leg from pulling on its neighbour.
        self._weights = smoothed(nearness, self.faces, round(0.008 / spacing**2))

    def carried_to(self, capsules: list[Capsule]) -> Float[np.ndarray, "n 3"]:
        """The vertices on another build. It may have further parts, such as horns."""
        own = {capsule.bone for capsule in self._capsules}
        shared = [capsule for capsule in capsules if capsule.bone in own]
        vertices = np.zeros_like(self.vertices)
        for weight, old, new in zip(self._weights.T, self._capsules, shared, strict=True):
            near = weight > 0
            vertices[near] += weight[near, None] * _carried(self.vertices[near], old, new)
        return vertices

    def individual(self, rng: np.random.Generator, spread: float = 0.16) -> Figure:
        capsules = capsules_of(self.build.varied(rng, spread))
        first = {c.bone: c for c in reversed(capsules)}
        bones = tuple(dict.fromkeys(c.bone for c in capsules))
        parents = [first[bone].parent for bone in bones]
        return Figure(
            self.carried_to(capsules),
            self.faces,
            bones,
            np.array([bones.index(parent) if parent else -1 for parent in parents]),
            np.array([first[bone].start for bone in bones]),
            self._weights @ np.eye(len(bones))[[bones.index(c.bone) for c in capsules]],
        )


# The phase of each leg in the stride (fore left, fore right, hind left, hind right), and its swing.
_GAITS = (
    ((0, 0, 0, 0), 0.0),
    ((0.25, 0.75, 0, 0.5), 0.5),
    ((0, 0.5, 0.5, 0), 0.75),
    ((0.5, 0.62, 0, 0.12), 1.0),
    ((0.62, 0.5, 0.1, 0), 1.0),
)


def creature_pose(figure: Figure, rng: np.random.Generator) -> dict[str, Rotation]:
    """A moment of standing, walking, trotting or galloping, with spine, head and tail bent."""
    phases, swing = _GAITS[rng.integers(len(_GAITS))]
    legs = ("fore_left", "fore_right", "hind_left", "hind_right")
    turns = {}
    for leg, phase in zip(legs, 2 * np.pi * (rng.random() + np.array(phases)), strict=True):
        reach, lift = swing * np.sin(phase), swing * max(0.0, np.cos(phase)) ** 1.5
        if leg.startswith("fore"):
            angles = [-24 * reach + 5 * lift, -22 * reach - 45 * lift, 85 * lift, 40 * lift]
        else:
            angles = [-28 * reach - 18 * lift, -8 * reach + 30 * lift, -55 * lift, 50 * lift]
        outward = rng.uniform(-2, 8) * (1 if leg.endswith("left") else -1)
        for k, angle in enumerate(angles + rng.normal(0, 6, 4)):
            turns[f"{leg}{k}"] = turn(angle, 0, 0 if k else outward)

    for part, spread in (
        ("spine", (5, 7, 3)),
        ("neck", (10, 11, 4)),
        ("head", (8, 8, 5)),
        ("trunk", (14, 6, 10)),
        ("tail", (11, 14, 6)),
    ):
        shared = rng.normal(0, spread).clip(-2 * np.array(spread), 2 * np.array(spread))
        if part == "tail":
            shared[0] = abs(shared[0])  # Upwards, clear of the hind legs.
        for bone in figure.bones:
            if bone.startswith(part) and bone not in ("spine0", "head1"):
                turns[bone] = turn(*(shared + 0.4 * rng.normal(0, spread)))
    return turns


def smoothed(
    values: Float[np.ndarray, "n c"],
    faces: Int[np.ndarray, "f 3"],
    rounds: int,
) -> Float[np.ndarray, "n c"]:
    """Move each vertex's value halfway to its neighbours' mean, `rounds` times."""
    neighbours = igl.adjacency_matrix(faces).tocsr().astype(float)
    degree = np.asarray(neighbours.sum(axis=1))
    for _ in range(rounds):
        values = (values + neighbours @ values / degree) / 2
    return values


def _along(points: np.ndarray, capsule: Capsule) -> tuple[np.ndarray, np.ndarray]:
    """How far along the axis each point lies, from 0 to 1, and its unsquashed offset."""
    axis = (capsule.end - capsule.start) / capsule.squash
    offset = (points - capsule.start) / capsule.squash
    share = (offset @ axis / (axis @ axis)).clip(0, 1)
    return share, offset - share[..., None] * axis


def _distance(points: np.ndarray, capsule: Capsule) -> np.ndarray:
    share, offset = _along(points, capsule)
    return np.linalg.norm(offset, axis=-1) - np.interp(share, (0, 1), capsule.radii)


def _carried(points: np.ndarray, old: Capsule, new: Capsule) -> np.ndarray:
    share, offset = _along(points, old)
    growth = np.interp(share, (0, 1), new.radii) / np.interp(share, (0, 1), old.radii)
    rotation, _ = Rotation.align_vectors(new.end - new.start, old.end - old.start)
    offset = rotation.apply(offset * growth[:, None]) * new.squash
    return new.start + share[:, None] * (new.end - new.start) + offset


def _surface(capsules: list[Capsule], spacing: float) -> tuple[np.ndarray, np.ndarray]:
    """The capsules' smooth union."""
    boxes = []
    for c in capsules:
        margin = max(c.radii) + c.blend + 3 * spacing
        boxes.append((np.minimum(c.start, c.end) - margin, np.maximum(c.start, c.end) + margin))
    low, high = np.min(boxes, axis=(0, 1)), np.max(boxes, axis=(0, 1))
    axes = [np.arange(a, b, spacing) for a, b in zip(low, high, strict=True)]
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    field = np.ones(grid.shape[:3])
    for capsule, box in zip(capsules, boxes, strict=True):
        cells = tuple(map(slice, *((np.array(box) - low) / spacing).astype(int)))
        before, distance = field[cells], _distance(grid[cells], capsule)
        overlap = np.maximum(1 - np.abs(before - distance) / capsule.blend, 0)
        field[cells] = np.minimum(before, distance) - capsule.blend * overlap**2 / 4
    return zero_surface(field, grid)


def zero_surface(
    field: Float[np.ndarray, "x y z"], grid: Float[np.ndarray, "x y z 3"]
) -> tuple[Float[np.ndarray, "n 3"], Int[np.ndarray, "f 3"]]:
    """The largest piece of a field's zero set, wound outwards."""
    # libigl wants X to run fastest.
    points = grid.transpose(2, 1, 0, 3).reshape(-1, 3)
    vertices, faces, _ = igl.marching_cubes(field.T.ravel(), points, *field.shape)
    _, part = igl.facet_components(faces)
    vertices, faces, _, _ = igl.remove_unreferenced(
        vertices, faces[part == np.bincount(part).argmax()]
    )
    volume = np.linalg.det(vertices[faces]).sum()
    return vertices, np.ascontiguousarray(faces if volume > 0 else faces[:, ::-1], np.int64)
