"""Score `track` and `atlas` against known correspondence.

    python eval/collections_accuracy.py track SEQUENCE.npz [--camera] [--icp STIFFNESS]
    PYTHONPATH=train python eval/collections_accuracy.py generate TAKE.npz [--seed 0]
    python eval/collections_accuracy.py faust FAUST_r [--split train]
    python eval/collections_accuracy.py landmarks FOLDER

FOLDER has `shapes/NAME.*` and `landmarks/NAME.csv`, and its first shape is the template.
Non-rigid ICP needs the `peers` extra.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import igl
import numpy as np
import trimesh
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation, Slerp

import jaxmorph as jm
from jaxmorph.datasets.benchmarks import faust_pairs
from jaxmorph.datasets.sequences import load_registered
from jaxmorph.deform.lifting import locate
from jaxmorph.evaluation.matching import score_maps
from jaxmorph.geometry.closest import Ties
from jaxmorph.geometry.mesh import area_vectors, face_areas
from jaxmorph.io.read import shape_files
from jaxmorph.viz.raster import draw_triangles

POINTS = 5000


def scans(frames: list[jm.Shape], camera: bool) -> Iterator[np.ndarray]:
    """Each frame sampled on its own: all over, or as a depth camera sees its broad side."""
    rng, size = np.random.default_rng(0), 400
    axes = (
        [2, 1, 0]
        if np.ptp(frames[0].vertices[:, 2]) > 1.5 * np.ptp(frames[0].vertices[:, 0])
        else [0, 1, 2]
    )
    for frame in frames:
        if not camera:
            yield trimesh.sample.sample_surface(
                frame.to_trimesh(), POINTS, seed=rng.integers(1 << 30)
            )[0]
            continue
        low, scale = frame.vertices.min(axis=0), size / np.ptp(frame.vertices, axis=0).max()
        seen = draw_triangles((scale * (frame.vertices - low))[:, axes], frame.faces, size, size)
        points = (
            np.c_[seen.pixels % size, seen.pixels // size, seen.nearness][:, axes] / scale + low
        )
        yield rng.permutation(points)[:POINTS]


def generate(path: Path, seed: int) -> None:
    """A take to choose settings on: a body for an odd seed, and an animal for an even one."""
    from rigged_figures import animal_cases, body_cases

    rng = np.random.default_rng(seed)
    case, _, poses = next(body_cases(rng) if seed % 2 else animal_cases(rng, (4000, 4000)))
    keys, still = [{}, *poses[:3]], Rotation.identity()
    paths = {
        bone: Slerp(range(len(keys)), Rotation.concatenate([key.get(bone, still) for key in keys]))
        for bone in case.figure.bones
    }
    times = np.linspace(0, len(keys) - 1, 30 if seed % 2 else 16)
    frames = [case.figure.posed({bone: turn(t) for bone, turn in paths.items()}) for t in times]
    np.savez(path, vertices=frames, faces=case.figure.faces)


def icp_track(template: jm.Shape, clouds: list[np.ndarray], stiffness: float) -> np.ndarray:
    from registration_peers import non_rigid_icp

    from jaxmorph.evaluation.registration import Trial

    frames = [template.vertices]
    for cloud in clouds:
        last = frames[-1]
        trial = Trial(last, cloud, last, last, jm.Shape(last, template.faces))
        frames.append(non_rigid_icp(trial, stiffness, rigid_first=False, reach=0.05))
    return np.array(frames[1:])


def score_track(path: Path, camera: bool, stiffnesses: list[float]) -> None:
    frames = load_registered(path)[0].shapes
    truth, clouds = np.array([frame.vertices for frame in frames]), list(scans(frames, camera))
    diagonal = np.median(np.linalg.norm(np.ptp(truth, axis=1), axis=1))
    areas = igl.massmatrix(frames[0].vertices, frames[0].faces).diagonal()

    def show(name: str, found: np.ndarray, start: float) -> None:
        seconds = (time.perf_counter() - start) / len(frames)
        gaps = 100 * np.linalg.norm(found - truth, axis=2) / diagonal
        by_area = np.average(gaps.mean(axis=0), weights=areas)
        print(
            f"{name}: mean {gaps.mean():.2f} ({by_area:.2f} by area), "
            f"worst frame {gaps.mean(axis=1).max():.2f}, {seconds:.3f} s a frame"
        )

    jm.track_shapes(frames[0], clouds[:2])
    start = time.perf_counter()
    result = jm.track_shapes(frames[0], clouds)
    show("jaxmorph", result.vertices, start)
    print(result.report)
    for stiffness in stiffnesses:
        start = time.perf_counter()
        show(
            f"non-rigid ICP, stiffness {stiffness}", icp_track(frames[0], clouds, stiffness), start
        )


def folds(atlas: jm.Atlas, shapes: list[jm.Shape]) -> str:
    """Faces against the surface under them, and faces with under a hundredth of their area."""
    flipped, collapsed = [], []
    rest = face_areas(atlas.template.vertices, atlas.faces)
    for vertices, shape in zip(atlas.vertices, shapes, strict=True):
        under = locate(vertices[atlas.faces].mean(axis=1), shape.vertices, shape.faces)[0]
        facing = (
            area_vectors(vertices, atlas.faces) * area_vectors(shape.vertices, shape.faces)[under]
        )
        flipped.append(np.mean(facing.sum(axis=1) < 0))
        areas = face_areas(vertices, atlas.faces)
        collapsed.append(np.sum(areas / areas.sum() < 0.01 * rest / rest.sum()))
    return f"{np.mean(flipped):.3%} flipped, {max(flipped):.3%} at most; {sum(collapsed)} collapsed"


def score_faust(path: Path, split: str) -> None:
    pairs = faust_pairs(path, split)
    shapes = dict(list({pair.source.name: pair.source.shape for pair in pairs}.items())[:20])
    pairs = [pair for pair in pairs if {pair.source.name, pair.target.name} <= set(shapes)]
    start = time.perf_counter()
    atlas = jm.atlas_shapes(list(shapes.values()))
    print(f"{atlas.report}\n{(time.perf_counter() - start) / len(shapes):.2f} s a shape")
    laid, ties, maps = dict(zip(shapes, atlas.vertices, strict=True)), {}, {}
    for name, shape in shapes.items():
        faces, weights, _ = locate(shape.vertices, laid[name], atlas.faces)
        ties[name] = Ties(atlas.faces[faces], weights)
    for pair in pairs:
        places = ties[pair.source.name].blend(laid[pair.target.name])
        maps[pair.name] = KDTree(pair.target.shape.vertices).query(places)[1]
    print(score_maps(pairs, [{"map": maps[pair.name]} for pair in pairs], None))
    print(folds(atlas, list(shapes.values())))


def score_landmarks(folder: Path) -> None:
    files = shape_files(folder / "shapes")
    truth = np.array(
        [jm.load_shape(folder / "landmarks" / f"{f.stem}.csv").vertices for f in files]
    )
    atlas = jm.atlas_shapes(files, template=files[0], landmarks=truth[0])
    errors = np.linalg.norm(atlas.landmarks - truth, axis=2).mean(axis=1)[1:]
    print(f"{atlas.report}\nlandmarks: mean {errors.mean():.3f}, worst shape {errors.max():.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=("track", "generate", "faust", "landmarks"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("data", type=Path)
    parser.add_argument("--camera", action="store_true")
    parser.add_argument("--icp", type=float, nargs="*", default=[], help="stiffnesses to try")
    parser.add_argument("--split", choices=("test", "train"), default="test")
    args = parser.parse_args()
    if args.action == "track":
        score_track(args.data, args.camera, args.icp)
    elif args.action == "generate":
        generate(args.data, args.seed)
    elif args.action == "faust":
        score_faust(args.data, args.split)
    else:
        score_landmarks(args.data)


if __name__ == "__main__":
    main()
