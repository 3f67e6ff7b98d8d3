"""Score `transfer` between generated figures of two builds, whose true poses and colours are known.

    PYTHONPATH=train python eval/rigged_figures.py [--pairs 6] [--seed 0] [-o FOLDER]

The bodies need the `recipes` extra. FOLDER gets each donor and result as a GLB.
"""

import argparse
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from anatomy import SPECIES
from creatures import Species, creature_pose
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from skinning import Figure

import jaxmorph as jm
from jaxmorph.geometry.closest import Ties
from jaxmorph.geometry.decimate import decimate
from jaxmorph.geometry.mesh import face_areas
from jaxmorph.io.corners import base_colours
from jaxmorph.io.extras import Extras, Polygons
from jaxmorph.io.materials import BASE_COLOUR, Material, Texture, as_png, to_srgb
from jaxmorph.io.rig import Channel, Clip, Rig, Skeleton, as_slots, as_weights
from jaxmorph.transfer.layout import in_texels, new_layout
from jaxmorph.viz.raster import draw_triangles

Pose = Mapping[str, Rotation]
PALETTE = np.array([[220, 40, 40], [40, 160, 60], [40, 70, 220], [240, 210, 60], [150, 60, 200]])
_SIZE = 512


class Case(NamedTuple):
    """A figure, with the place of each vertex on the build that all of its kind come from."""

    figure: Figure
    common: np.ndarray


def regions(places: np.ndarray, common: np.ndarray) -> np.ndarray:
    """Five regions, about the five points of the common build that lie furthest out."""
    tips = [common[common[:, 1].argmax()]]
    for _ in PALETTE[1:]:
        tips.append(common[KDTree(tips).query(common)[0].argmax()])
    return KDTree(tips).query(places)[1]


def rig_of(figure: Figure, poses: list[Pose]) -> Rig:
    """With one clip, whose key k is pose k."""
    count, parents = len(figure.bones), figure.parents
    offsets = figure.joints - np.where(parents[:, None] < 0, 0, figure.joints[parents])
    unturned, times = np.tile([0.0, 0, 0, 1], (count, 1)), np.arange(len(poses), dtype=float)
    skeleton = Skeleton(
        list(figure.bones), parents, offsets, unturned, np.ones((count, 3)), np.ones(count, bool)
    )
    channels = [
        Channel(
            k,
            "rotation",
            times,
            np.array([pose.get(bone, Rotation.identity()).as_quat() for pose in poses]),
        )
        for k, bone in enumerate(figure.bones)
    ]
    weights = as_weights(*as_slots(sparse.csr_array(figure.weights), 4), count)
    return Rig(skeleton, weights, None, [Clip("poses", channels)])


def posed(shape: jm.Shape, key: int) -> np.ndarray:
    """Linear blend skinning, as glTF has it, at one key of the first clip."""
    rig = shape.extras.rig
    rotations = rig.skeleton.rotations.copy()
    for channel in rig.clips[0].channels:
        rotations[channel.node] = channel.values[min(key, len(channel.values) - 1)]
    world = replace(rig.skeleton, rotations=rotations).world()
    blends = rig.weights @ (world @ np.linalg.inv(rig.skeleton.world())).reshape(-1, 16)
    return np.einsum(
        "nij,nj->ni", blends.reshape(-1, 4, 4), np.c_[shape.vertices, np.ones(len(blends))]
    )[:, :3]


def dressed(case: Case, poses: list[Pose], common: np.ndarray) -> jm.Shape:
    """Rigged, and textured on charts with many seams."""
    vertices, faces = case.figure.vertices, case.figure.faces
    polygons = Polygons.of(faces)
    uvs = new_layout(vertices, polygons, _SIZE).uvs
    texels = in_texels(uvs, _SIZE)
    drawn = draw_triangles(texels, polygons.triangles, _SIZE, _SIZE)
    painted = np.c_[drawn.pixels % _SIZE, drawn.pixels // _SIZE]
    corners = texels[polygons.triangles[drawn.owners]] + [0, 0, 1]
    weights = np.linalg.solve(corners.mT, np.c_[painted, np.ones(len(painted))][..., None])[..., 0]
    colours = PALETTE[regions(Ties(faces[drawn.owners], weights).blend(case.common), common)]
    nearest = KDTree(painted).query(np.mgrid[:_SIZE, :_SIZE][::-1].reshape(2, -1).T, eps=1)[1]
    pixels = np.c_[colours, np.full(len(colours), 255)][nearest].reshape(_SIZE, _SIZE, 4)
    skin = Material("skin", textures={BASE_COLOUR: Texture(as_png(pixels.astype(np.uint8)))})
    extras = Extras(vertices, polygons, uvs[None], None, [skin], np.zeros(len(faces), int))
    return jm.Shape(vertices, faces, "donor", None, replace(extras, rig=rig_of(case.figure, poses)))


def pose_error(result: jm.Shape, truth: Figure, poses: list[Pose]) -> float:
    """The mean distance from the true poses, in the worst of them, over the diagonal."""
    true = jm.Shape(
        truth.vertices, truth.faces, extras=replace(result.extras, rig=rig_of(truth, poses))
    )
    errors = [
        np.linalg.norm(posed(result, k) - posed(true, k), axis=1).mean() for k in range(len(poses))
    ]
    return max(errors) / np.linalg.norm(np.ptp(truth.vertices, axis=0))


def wrong_colour(result: jm.Shape, case: Case, common: np.ndarray) -> float:
    """The share of the area whose texture shows another region's colour."""
    rng, areas, extras = (
        np.random.default_rng(0),
        face_areas(result.vertices, result.faces),
        result.extras,
    )
    faces, weights = (
        rng.choice(len(areas), 20_000, p=areas / areas.sum()),
        rng.dirichlet([1] * 3, 20_000),
    )
    uvs = Ties(extras.polygons.triangles[faces], weights).blend(extras.uvs[0])
    shown = base_colours(extras, extras.material_numbers[extras.polygons.of_face[faces]], uvs[None])
    found = KDTree(PALETTE).query(255 * to_srgb(shown[:, :3]))[1]
    return np.mean(found != regions(Ties(result.faces[faces], weights).blend(case.common), common))


def remeshed(figure: Figure, common: np.ndarray, count: int) -> Case:
    vertices, faces, _ = decimate(figure.vertices, figure.faces, count)
    nearest = KDTree(figure.vertices).query(vertices)[1]
    places = common[nearest] + vertices - figure.vertices[nearest]
    return Case(
        replace(figure, vertices=vertices, faces=faces, weights=figure.weights[nearest]), places
    )


def animal_cases(
    rng: np.random.Generator, counts: tuple[int, int]
) -> Iterator[tuple[Case, Case, list[Pose]]]:
    while True:
        species = Species(SPECIES[rng.choice(sorted(SPECIES))], spacing=0.025)
        donor, receiver = (remeshed(species.individual(rng), species.vertices, n) for n in counts)
        yield donor, receiver, [creature_pose(donor.figure, rng) for _ in range(4)]


def body_cases(rng: np.random.Generator) -> Iterator[tuple[Case, Case, list[Pose]]]:
    from humans import Skin, scans
    from make_shapes import people, uniform
    from physiques import any_pose

    average = people().average
    surfaces = [uniform(next(scans(average, (0,))), count) for count in (4000, 4700)]
    skins = [Skin.tie(*surface, average) for surface in surfaces]
    while True:
        donor, receiver = (
            Case(skin.on(people().random(rng, youngest=0.67)), surface[0])
            for skin, surface in zip(skins, surfaces, strict=True)
        )
        yield donor, receiver, [any_pose(donor.figure, rng, 0) for _ in range(4)]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--pairs", type=int, default=6, help="of each kind")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-o", "--output", type=Path)
    args = parser.parse_args()
    rng = np.random.default_rng(args.seed)
    kinds = {
        "bodies": body_cases(rng),
        "animals": animal_cases(rng, (3500, 4500)),
        "animals of 400 vertices": animal_cases(rng, (400, 450)),
    }
    print("| Figures | Pose error, % of the diagonal: mean, worst | Wrong colour, % of the area |")
    for kind, cases in kinds.items():
        scores = []
        for k, (ours, theirs, poses) in zip(range(args.pairs), cases, strict=False):
            donor = dressed(ours, poses, ours.common)
            result = jm.transfer_shapes(donor, (theirs.figure.vertices, theirs.figure.faces)).shape
            scores.append(
                (
                    pose_error(result, theirs.figure, poses),
                    wrong_colour(result, theirs, ours.common),
                )
            )
            for name, shape in ({"donor": donor, "result": result} if args.output else {}).items():
                jm.save_shape(args.output / f"{kind.replace(' ', '_')}_{k}_{name}.glb", shape)
        cells = (f"{100 * np.mean(s):.2f}, {100 * max(s):.2f}" for s in zip(*scores, strict=True))
        print(f"| {kind} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
