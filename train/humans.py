"""Bodies and hands from anny (NAVER, Apache-2.0; MakeHuman assets, CC0), in metres."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import anny
import igl
import numpy as np
import torch
from creatures import smoothed, zero_surface
from human_poses import palm_axes
from scipy import ndimage, sparse
from skinning import Figure

Mesh = tuple[np.ndarray, np.ndarray]
Y_UP = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
LOCAL_CHANGES = (
    "measure-upperarm-length-incr",
    "measure-lowerarm-length-incr",
    "measure-upperleg-height-incr",
    "measure-lowerleg-height-incr",
    "measure-neck-height-incr",
    "measure-neck-circ-incr",
    "measure-shoulder-dist-incr",
    "measure-napetowaist-dist-incr",
    "measure-waist-circ-incr",
    "measure-hips-circ-incr",
    "measure-thigh-circ-incr",
    "measure-calf-circ-incr",
    "measure-upperarm-circ-incr",
    "torso-scale-depth-incr",
    "torso-scale-horiz-incr",
    "buttocks-volume-incr",
    "stomach-pregnant-incr",
    "head-scale-depth-incr",
    "head-scale-horiz-incr",
)
_FACIAL = re.compile(r"([lr]-)?(cheek|chin|ear|forehead|head|mouth|neck|nose)-")


class People:
    def __init__(self) -> None:
        self._model = model = anny.Anny(
            topology="notoes", local_changes="default", skinning_method="lbs"
        )
        self._weights = np.zeros((len(model.vertex_bone_weights), model.bone_count))
        rows = np.arange(len(self._weights))[:, None]
        cells = (rows, model.vertex_bone_indices.numpy())
        np.add.at(self._weights, cells, model.vertex_bone_weights.numpy())
        self.average = self.person({"age": 0.75})

    def person(self, phenotype: dict[str, float], changes: dict | None = None) -> Figure:
        model = self._model
        with torch.no_grad():
            output = model(phenotype_kwargs=phenotype, local_changes_kwargs=changes)
        return Figure(
            output["rest_vertices"][0].numpy() @ Y_UP,
            model.faces.numpy().astype(np.int64),
            tuple(model.bone_labels),
            np.array(model.bone_parents),
            output["rest_bone_heads"][0].numpy() @ Y_UP,
            self._weights,
        )

    def random(self, rng: np.random.Generator, youngest: float = 0.67) -> Figure:
        """Ages run from 0, a baby, through 0.67, a young adult, to 1."""
        phenotype = {
            "gender": rng.beta(0.4, 0.4),
            "age": rng.uniform(youngest, 0.95),
            "muscle": rng.uniform(0.1, 0.9),
            "weight": rng.uniform(0.25, 1),
            "height": rng.uniform(0.25, 0.6),
            "proportions": rng.uniform(0, 1),
        }
        # The model's own range of weight stops short of heavy people.
        bulk = rng.uniform(-0.1, 0.8) * phenotype["weight"]
        changes = {
            name: np.clip(rng.normal(bulk * ("circ" in name or "torso" in name), 0.25), -1, 1)
            for name in LOCAL_CHANGES
        }
        changes["stomach-pregnant-incr"] = max(0.0, bulk * rng.uniform(-0.3, 0.8))
        return self.person(phenotype, changes)

    def random_face(self, rng: np.random.Generator) -> Figure:
        phenotype = {name: rng.uniform(0.1, 0.95) for name in ("gender", "age", "muscle", "weight")}
        names = [name for name in self._model.local_change_labels if _FACIAL.match(name)]
        # A feature of the left side is drawn with that of the right.
        both = {name: name.removeprefix("l-").removeprefix("r-") for name in names}
        drawn = {feature: rng.normal(0, 0.35) for feature in dict.fromkeys(both.values())}
        return self.person(phenotype, {name: np.clip(drawn[both[name]], -1, 1) for name in names})


@dataclass(frozen=True)
class Skin:
    """Another surface, tied to the nearest points of a figure so that it fits every individual."""

    blend: sparse.csr_array
    offsets: np.ndarray
    faces: np.ndarray

    @staticmethod
    def tie(vertices: np.ndarray, faces: np.ndarray, figure: Figure) -> "Skin":
        _, face, nearest = igl.point_mesh_squared_distance(vertices, figure.vertices, figure.faces)
        corners = figure.faces[face]
        shares = igl.barycentric_coordinates(nearest, *(figure.vertices[c] for c in corners.T))
        cells = (np.repeat(np.arange(len(vertices)), 3), corners.ravel())
        blend = sparse.csr_array((shares.ravel(), cells), (len(vertices), len(figure.vertices)))
        return Skin(blend, vertices - nearest, faces)

    def on(self, figure: Figure) -> Figure:
        vertices = self.blend @ figure.vertices + self.offsets
        weights = self.blend @ figure.weights
        return replace(figure, vertices=vertices, faces=self.faces, weights=weights)


def scans(body: Figure, hand_gaps: Sequence[float], spacing: float = 0.004) -> Iterator[Mesh]:
    """The body as scanners see it: no cavities, and fingers merged across gaps up to a width."""
    low, high = body.vertices.min(axis=0) - 0.04, body.vertices.max(axis=0) + 0.04
    axes = [np.arange(a, b, spacing) for a, b in zip(low, high, strict=True)]
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)

    def distance(points: np.ndarray) -> np.ndarray:
        sign = igl.SIGNED_DISTANCE_TYPE_FAST_WINDING_NUMBER
        return igl.signed_distance(points.reshape(-1, 3), body.vertices, body.faces, sign)[0]

    def in_hands(points: np.ndarray) -> np.ndarray:
        return np.interp(np.abs(points[..., 0]), body.joint("wrist.L")[0] + [-0.07, -0.04], (0, 1))

    def swell(points: np.ndarray, gap: float) -> np.ndarray:
        in_head = np.interp(points[..., 1], body.joint("eye.L")[1] + [-0.14, -0.1], (0, 1))
        return gap / 2 * in_hands(points) + 0.006 * in_head

    # Exact distances matter only near the surface.
    coarse = grid[2::5, 2::5, 2::5]
    rough = distance(coarse).reshape(coarse.shape[:3])
    field = ndimage.affine_transform(
        rough, [0.2] * 3, -0.4, grid.shape[:3], order=1, mode="nearest"
    )
    near = (field > -0.01) & (field < 0.014 + swell(grid, max(hand_gaps)))
    field[near] = distance(grid[near])
    for gap in hand_gaps:
        vertices, faces = zero_surface(field - swell(grid, gap), grid)
        vertices = smoothed(vertices, faces, 6)
        for _ in range(4):
            normals = smoothed(igl.per_vertex_normals(vertices, faces), faces, 4)
            vertices = smoothed(vertices - 0.2 * swell(vertices, gap)[:, None] * normals, faces, 1)
        # Smoothing thinned the fingers.
        yield vertices + 0.002 * in_hands(vertices)[:, None] * normals, faces


def left_hand(body: Figure) -> Mesh:
    """Cut at the wrist, capped and subdivided."""
    wrist, along = body.joint("wrist.L"), palm_axes(body)[1]
    beyond = ((body.vertices - wrist) @ along > -0.02) & (body.vertices[:, 0] > wrist[0] - 0.08)
    faces = body.faces[beyond[body.faces].all(axis=1)]
    rim = igl.boundary_loop(faces)
    cap = np.c_[np.roll(rim, -1), rim, np.full(len(rim), len(body.vertices))]
    vertices = np.vstack([body.vertices, body.vertices[rim].mean(axis=0)])
    vertices, faces, _, _ = igl.remove_unreferenced(vertices, np.vstack([faces, cap]))
    return igl.loop(vertices, faces, 2)
