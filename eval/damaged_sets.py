"""Damage training shapes as scanners do, to choose settings on. No test shape is read.

    python eval/damaged_sets.py OUT --faust FAUST_r --smal SMAL_r --generated REGISTERED
    jaxmorph evaluate folder --data OUT/body_cuts

REGISTERED comes from `train/make_registered.py --seed 1 --share 0.05`.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

import igl
import numpy as np
import trimesh
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from jaxmorph.datasets.benchmarks import Pair, faust_pairs, smal_pairs
from jaxmorph.datasets.sequences import thin_plate
from jaxmorph.geometry.decimate import decimate
from jaxmorph.geometry.geodesics import geodesic_distances
from jaxmorph.geometry.mesh import drop_unused, unit_area_frame, unit_rows, vertex_normals
from jaxmorph.io.shape import Shape
from jaxmorph.io.write import save_shape

Random = np.random.Generator
# From a unit-area mesh to a damaged one, and the new number of each old vertex, or −1.
Damage = Callable[[Shape, Random], tuple[Shape, np.ndarray]]
Case = tuple[Shape, Shape, np.ndarray, np.ndarray]


def keeping(shape: Shape, kept: np.ndarray) -> tuple[Shape, np.ndarray]:
    vertices, faces, used = drop_unused(shape.vertices, shape.faces[kept[shape.faces].all(axis=1)])
    numbers = np.full(len(kept), -1)
    numbers[used] = np.arange(len(used))
    return Shape(vertices, faces), numbers


def whole(shape: Shape, rng: Random) -> tuple[Shape, np.ndarray]:
    return shape, np.arange(len(shape.vertices))


def cut(shape: Shape, rng: Random) -> tuple[Shape, np.ndarray]:
    heights = shape.vertices @ rng.normal(size=3)
    return keeping(shape, heights < np.quantile(heights, rng.uniform(0.35, 0.75)))


def holed(shape: Shape, rng: Random) -> tuple[Shape, np.ndarray]:
    count, radius = ((4, 0.16), (13, 0.1))[rng.integers(2)]
    seeds = rng.integers(len(shape.vertices), size=count)
    return keeping(shape, geodesic_distances(shape.vertices, shape.faces, seeds).min(0) > radius)


def viewed(shape: Shape, rng: Random) -> tuple[Shape, np.ndarray]:
    view = unit_rows(rng.normal(size=3) * (1, 0.3, 1))
    rays = trimesh.Trimesh(shape.vertices, shape.faces, process=False).ray
    seen = vertex_normals(shape.vertices, shape.faces) @ view > 0
    starts = shape.vertices[seen] + 0.003 * view
    seen[seen] = ~rays.intersects_any(starts, np.tile(view, (len(starts), 1)))
    return keeping(shape, seen)


def limb(shape: Shape, rng: Random) -> tuple[Shape, np.ndarray]:
    tip = geodesic_distances(shape.vertices, shape.faces, rng.integers(999, size=1)).argmax()
    return keeping(shape, geodesic_distances(shape.vertices, shape.faces, [tip])[0] < 0.5)


def fused(shape: Shape, rng: Random) -> tuple[Shape, np.ndarray]:
    """The outer surface alone, as a volumetric scanner gives it."""
    low, high = shape.vertices.min(axis=0) - 0.03, shape.vertices.max(axis=0) + 0.03
    axes = [np.arange(a, b, 0.009) for a, b in zip(low, high, strict=True)]
    grid = np.stack(np.meshgrid(*axes[::-1], indexing="ij")[::-1], axis=-1).reshape(-1, 3)
    gaps = KDTree(shape.vertices).query(grid, distance_upper_bound=0.04)[0].clip(0, 0.04)
    near = gaps < 0.04
    gaps[near] = np.sqrt(
        igl.point_mesh_squared_distance(grid[near], shape.vertices, shape.faces)[0]
    )
    inside = igl.fast_winding_number(shape.vertices, shape.faces, grid) > 0.5
    field = np.where(inside, -gaps, gaps) - 0.003
    vertices, faces, _ = decimate(*igl.marching_cubes(field, grid, *map(len, axes))[:2], 6000)
    gaps, nearest = KDTree(vertices).query(shape.vertices)
    return Shape(vertices, faces), np.where(gaps < 0.012, nearest, -1)


def labelled_cases(pairs: list[Pair], rng: Random) -> Iterator[Case]:
    for k in rng.permutation(len(pairs)):
        if pairs[k].source is not pairs[k].target:
            yield pairs[k].source.shape, pairs[k].target.shape, *pairs[k].truth()


def _frame_cases(
    frames: np.ndarray, faces: np.ndarray, onto_first: bool, rng: Random
) -> Iterator[Case]:
    rows = np.arange(frames.shape[1])
    while True:
        a, b = 1 + rng.choice(len(frames) - 1, 2, replace=False)
        yield Shape(frames[a], faces), Shape(frames[0 if onto_first else b], faces), rows, rows


def generated_cases(folder: Path, family: str, rng: Random) -> Iterator[Case]:
    """Shapes of any build in any pose, onto the family's first."""
    with np.load(folder / family / f"{family}_000.npz") as stored:
        return _frame_cases(
            stored["vertices"].astype(float), stored["faces"].astype(np.int64), True, rng
        )


def sheet_cases(rng: Random) -> Iterator[Case]:
    # Seed 0 is the registration benchmark's plate.
    shapes = thin_plate(100, seed=20, side=50).shapes
    return _frame_cases(np.array([s.vertices for s in shapes]), shapes[0].faces, False, rng)


def lump_cases(rng: Random) -> Iterator[Case]:
    """Things of no known kind: a ball with random lumps, and a warped copy of it."""
    ball = trimesh.creation.icosphere(4)
    rows, faces = np.arange(len(ball.vertices)), np.array(ball.faces)
    while True:
        spots = unit_rows(rng.normal(size=(9, 3)))
        bumps = np.exp(rng.uniform(6, 30, 9) * (ball.vertices @ spots.T - 1))
        lump = (
            ball.vertices * (1 + bumps @ rng.uniform(-0.3, 1.2, (9, 1))) * rng.uniform(0.6, 1.4, 3)
        )
        waves = np.sin(lump @ rng.normal(0, 0.8, (3, 4)) + rng.uniform(0, 7, 4))
        warped = lump + waves @ rng.normal(0, rng.uniform(0.02, 0.12), (4, 3))
        turn = Rotation.random(rng=rng) if rng.random() < 0.5 else Rotation.identity()
        yield Shape(lump, faces), Shape(turn.apply(warped), faces), rows, rows


def remeshed(shape: Shape, rng: Random) -> tuple[Shape, np.ndarray]:
    vertices, faces, _ = decimate(shape.vertices, shape.faces, len(shape.vertices) * 9 // 10)
    return Shape(vertices, faces), KDTree(vertices).query(shape.vertices)[1]


def write_set(
    folder: Path, cases: Iterator[Case], damages: tuple[Damage, Damage], count: int, rng: Random
) -> None:
    written = 0
    while written < count:
        *shapes, here, there = next(cases)
        (source, ours), (target, theirs) = (
            damage(Shape(unit_area_frame(s.vertices, s.faces).normalise(s.vertices), s.faces), rng)
            for damage, s in zip(damages, shapes, strict=True)
        )
        rows = np.c_[ours[here], theirs[there]][ours[here] >= 0]
        if np.mean(rows[:, 1] >= 0) < 0.2:
            continue
        for name, shape in (("source", source), ("target", target)):
            save_shape(folder / "shapes" / f"{name}{written}.ply", shape)
        (folder / "pairs").mkdir(exist_ok=True)
        np.savetxt(folder / "pairs" / f"source{written}__target{written}.txt", rows, "%d")
        written += 1


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("output", type=Path)
    for name in ("--faust", "--smal", "--generated"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("--pairs", type=int, default=12, help="in each set")
    args, rng = parser.parse_args(), np.random.default_rng(0)
    bodies = labelled_cases(faust_pairs(args.faust, "train"), rng)
    animals = labelled_cases(smal_pairs(args.smal, "train"), rng)
    sets = {
        "bodies": (bodies, (whole, whole)),
        "body_cuts": (bodies, (cut, whole)),
        "body_views": (bodies, (viewed, whole)),
        "body_holes": (bodies, (holed, whole)),
        "body_limbs": (bodies, (limb, whole)),
        "body_parts": (bodies, (cut, cut)),
        "animals": (animals, (whole, whole)),
        "animal_parts": (animals, (cut, cut)),
        "fused": (generated_cases(args.generated, "bodies", rng), (fused, whole)),
        "hands": (generated_cases(args.generated, "hands", rng), (remeshed, whole)),
        "head_views": (generated_cases(args.generated, "heads", rng), (viewed, whole)),
        "sheets": (sheet_cases(rng), (whole, whole)),
        "lumps": (lump_cases(rng), (remeshed, whole)),
        "lump_cuts": (lump_cases(rng), (cut, whole)),
    }
    for name, (cases, damages) in sets.items():
        write_set(args.output / name, cases, damages, args.pairs, rng)


if __name__ == "__main__":
    main()
