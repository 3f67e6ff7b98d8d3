"""Generate the shapes that the bundled weights are trained on. Needs the `recipes` extra.

    python train/make_shapes.py OUT [--seed 0] [--share 1.0] [--only bodies horse ...]

All are watertight, wound outwards, Y up and facing +Z:

    OUT/registered/FAMILY.npz    `vertices` (frames x n x 3) and `faces`
    OUT/meshes/FAMILY/NAME.ply   each remeshed on its own
    OUT/truth/FAMILY/NAME.vts    row k is the same point throughout a family; counted from 1

Another seed gives other individuals and poses, to hold out. `--demo` writes the demo's two bodies.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import igl
import numpy as np
from anatomy import SPECIES
from creatures import Species, creature_pose, smoothed
from human_poses import body_pose, left_fingers, palm_axes
from humans import Mesh, People, Skin, left_hand, scans
from scipy.spatial import KDTree
from skinning import Figure

from jaxmorph.io.shape import Shape
from jaxmorph.io.write import save_arrays, save_shape
from jaxmorph.progress import show_progress, track

Random = np.random.Generator
# Registered frames and remeshed shapes of each family.
COUNTS = {"bodies": (1500, 160), "hands": (200, 30)} | dict.fromkeys(SPECIES, (60, 14))
TRUTH_ROWS = 2000
people = cache(People)


@dataclass(frozen=True)
class Family:
    average: Figure
    surfaces: list[Mesh]  # Dense versions of the average. The first is the most faithful.
    individual: Callable[[Random], Figure]
    pose: Callable[[Figure, Random], dict]
    axes: np.ndarray


def family_named(name: str) -> Family:
    if name in SPECIES:
        species = Species(SPECIES[name])
        average = species.individual(np.random.default_rng(0), spread=0)
        surface = uniform((average.vertices, average.faces), 12_000)
        return Family(average, [surface], species.individual, creature_pose, np.eye(3))
    average = people().average
    if name == "bodies":
        surfaces = [uniform(scan, 14_000) for scan in scans(average, (0, 0.026))]
        return Family(average, surfaces, people().random, body_pose, np.eye(3))

    def hand_pose(body: Figure, rng: Random) -> dict:
        return left_fingers(body, rng, rng.uniform(-0.1, 0.7), 0.35)

    surface = uniform(left_hand(average), 12_000)
    return Family(average, [surface], people().random, hand_pose, palm_axes(average))


def uniform(mesh: Mesh, count: int) -> Mesh:
    """Near-equal edges. Collapses shrink thin parts, so the vertices go back onto the surface."""
    vertices, faces = mesh
    coarse, coarse_faces, _, _ = igl.decimate(vertices, faces.astype(np.int32), 2 * count - 4)
    coarse_faces = np.ascontiguousarray(coarse_faces)
    for _ in range(2):
        coarse = (coarse + smoothed(coarse, coarse_faces, 1)) / 2
        coarse = igl.point_mesh_squared_distance(coarse, vertices, faces)[2]
    return coarse, coarse_faces


def adaptive(mesh: Mesh, count: int) -> Mesh:
    """Small faces where the surface curves."""
    return igl.qslim(mesh[0], mesh[1].astype(np.int32), 2 * count - 4)[:2]


def remeshed(mesh: Mesh, rng: Random) -> Mesh:
    """Mostly uniform; some adapted to curvature; some blurred, with the stubby ends of a scan."""
    (vertices, faces), count = mesh, rng.integers(3000, 5501)
    style = rng.choice(("uniform", "adaptive", "blurred"), p=(0.55, 0.2, 0.25))
    if style == "adaptive":
        return adaptive(mesh, count)
    if style == "blurred":
        for _ in range(rng.integers(2, 8)):
            # Adding back the blurred loss keeps the volume of limbs.
            blurred = smoothed(vertices, faces, 3)
            vertices = blurred + smoothed(vertices - blurred, faces, 3)
    return uniform((vertices, faces), count)


def poses(family: Family, coarse: Skin, rng: Random) -> Iterator[tuple[Figure, dict]]:
    """Individuals in poses in which distant parts at most touch."""
    while True:
        figure = family.individual(rng)
        probe = coarse.on(figure)
        edge = igl.avg_edge_length(probe.vertices, probe.faces)
        for _ in range(4):
            turns = family.pose(figure, rng)
            close = KDTree(probe.posed(turns)).query_pairs(0.6 * edge, output_type="ndarray")
            at_rest = np.linalg.norm(np.subtract(*probe.vertices[close.T]), axis=1)
            if (at_rest > 5 * edge).sum() <= 4:
                yield figure, turns
                break


def placed(figure: Figure, turns: dict, family: Family) -> np.ndarray:
    vertices = figure.posed(turns) @ family.axes.T
    return vertices - (vertices.min(axis=0) + vertices.max(axis=0)) / 2


def nearest_facing_alike(mesh: Mesh, rows: np.ndarray, other: Mesh) -> np.ndarray:
    """The vertices of `other` at some of `mesh`. Normals keep touching parts apart."""
    reach = igl.avg_edge_length(*other) / 2
    wanted, offered = (np.c_[m[0], reach * igl.per_vertex_normals(*m)] for m in (mesh, other))
    return KDTree(offered).query(wanted[rows])[1]


def write_family(name: str, folder: Path, seed: int, share: float) -> None:
    family = family_named(name)
    rng = np.random.default_rng([seed, list(COUNTS).index(name)])
    frame_count, mesh_count = (max(2, round(share * count)) for count in COUNTS[name])
    finest = family.surfaces[0]
    coarse = Skin.tie(*uniform(finest, 2000), family.average)
    skins = [Skin.tie(*surface, family.average) for surface in family.surfaces]
    marks = np.random.default_rng(0).choice(len(finest[0]), TRUTH_ROWS, replace=False)
    marks_on = [nearest_facing_alike(finest, marks, surface) for surface in family.surfaces]
    drawn = poses(family, coarse, rng)
    for part in ("registered", f"meshes/{name}", f"truth/{name}"):
        (folder / part).mkdir(parents=True, exist_ok=True)

    frames = []
    for _ in track(range(frame_count), f"Posing {name}"):
        figure, turns = next(drawn)
        frames.append(placed(coarse.on(figure), turns, family))
    path = folder / "registered" / f"{name}.npz"
    save_arrays(path, vertices=np.array(frames, np.float16), faces=coarse.faces.astype(np.int32))

    for k in track(range(mesh_count), f"Remeshing {name}"):
        figure, turns = next(drawn)
        kind = rng.integers(len(skins)) if rng.random() < 0.7 else 0
        dense = placed(skins[kind].on(figure), turns, family), skins[kind].faces
        mesh = remeshed(dense, rng)
        save_shape(folder / "meshes" / name / f"{name}_{k:03}.ply", Shape(*mesh))
        truth = nearest_facing_alike(dense, marks_on[kind], mesh) + 1
        np.savetxt(folder / "truth" / name / f"{name}_{k:03}.vts", truth, "%d")


def write_demo(folder: Path) -> None:
    family = family_named("bodies")
    skin = Skin.tie(*family.surfaces[0], family.average)
    rng = np.random.default_rng(5)
    slight = {"gender": 1.0, "age": 0.7, "muscle": 0.6, "weight": 0.5, "height": 0.45}
    sturdy = {"gender": 0.0, "age": 0.8, "muscle": 0.8, "weight": 0.9, "height": 0.45}
    folder.mkdir(parents=True, exist_ok=True)
    for name, build, stance, arms, count in (
        ("source", slight, "standing", ("apart", "apart"), 3000),
        ("target", sturdy, "knee up", ("hands up", "out"), 3100),
    ):
        figure = people().person(build)
        turns = body_pose(figure, rng, stance, arms, sway=0.5)
        dense = placed(skin.on(figure), turns, family), skin.faces
        save_shape(folder / f"{name}.ply", Shape(*adaptive(dense, count)))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("output", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--share", type=float, default=1.0, help="scales the number of shapes")
    parser.add_argument("--only", nargs="+", choices=COUNTS, default=list(COUNTS))
    parser.add_argument("--demo", action="store_true")
    args = parser.parse_args()
    with show_progress():
        if args.demo:
            write_demo(args.output)
        else:
            for name in args.only:
                write_family(name, args.output, args.seed, args.share)


if __name__ == "__main__":
    main()
