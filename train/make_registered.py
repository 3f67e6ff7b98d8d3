"""Generate the registered shapes that the bundled point encoder trains on. Needs `recipes`.

    python train/make_registered.py OUT [--seed 0] [--share 1.0] [--only bodies animals ...]

    OUT/FAMILY/NAME.npz    `vertices` (frames x n x 3) and `faces`: Y up, facing +Z
    OUT/FAMILY/NAME.vts    row k is the same point throughout a family; counted from 1

A family's first file is its template. Another seed gives other shapes, to hold out.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

import igl
import numpy as np
from anatomy import capsules_of
from breeds import COMMON_BUILD, free_pose, random_breed
from creatures import Species, smoothed
from human_poses import left_fingers, palm_axes
from humans import Mesh, Skin, left_hand, scans
from make_shapes import nearest_facing_alike, people, uniform
from physiques import APE, CHUBBY, any_pose, random_sizes, reproportioned
from skinning import turn

from jaxmorph.io.write import save_arrays
from jaxmorph.progress import show_progress, track

Random = np.random.Generator
# Frames, their faces, and the vertex that each of the family's points lies at.
Sequence = tuple[list[np.ndarray], np.ndarray, np.ndarray]
VERTICES = 4000
# The trainer draws shapes evenly, so these are also the families' shares of its steps.
FRAMES = {"bodies": 7200, "animals": 7200, "hands": 600, "heads": 600}
_POSES_EACH, _INDIVIDUALS_IN_A_BREED = 4, 8


def bodies(rng: Random, count: int) -> Iterator[Sequence]:
    """With fingers, and with the mittens that a scanner makes of them."""
    average = people().average
    surfaces = [uniform(scan, VERTICES) for scan in scans(average, (0, 0.026))]
    for surface in surfaces:
        skin, frames = Skin.tie(*surface, average), [surface[0]]
        for _ in track(range(count // _POSES_EACH // len(surfaces)), "Posing bodies"):
            kind = rng.choice(("adult", "any age", "chubby", "ape"), p=(0.42, 0.26, 0.14, 0.18))
            person = people().random(rng, youngest=0.67 if kind in ("adult", "ape") else 0.03)
            spread = 0.04 if kind == "adult" else 0.11
            sizes = random_sizes(rng, {"chubby": CHUBBY, "ape": APE}.get(kind), spread)
            figure = reproportioned(skin.on(person), sizes)
            stoops = rng.uniform(0, 45, _POSES_EACH) * (kind == "ape")
            frames += [figure.posed(any_pose(figure, rng, stoop)) for stoop in stoops]
        yield frames, surface[1], nearest_facing_alike(surfaces[0], np.arange(VERTICES), surface)


def animals(rng: Random, count: int) -> Iterator[Sequence]:
    """Each breed has a surface of its own, labelled by carrying the common build's onto it."""
    common = Species(COMMON_BUILD, spacing=0.02)
    template = uniform((common.vertices, common.faces), VERTICES)
    marks = Skin.tie(*template, common.individual(rng, spread=0)).blend
    yield [template[0]], template[1], np.arange(VERTICES)
    for _ in track(range(max(1, count // _POSES_EACH // _INDIVIDUALS_IN_A_BREED)), "Breeding"):
        breed = Species(random_breed(rng), spacing=0.02)
        vertices, faces = uniform((breed.vertices, breed.faces), VERTICES)
        skin = Skin.tie(vertices, faces, breed.individual(rng, spread=0))
        carried = marks @ common.carried_to(capsules_of(breed.build)), template[1]
        rows = nearest_facing_alike(carried, np.arange(VERTICES), (vertices, faces))
        frames = []
        for _ in range(_INDIVIDUALS_IN_A_BREED):
            figure = skin.on(breed.individual(rng))
            frames += [figure.posed(free_pose(figure, rng)) for _ in range(_POSES_EACH)]
        yield frames, faces, rows


def _one_surface(surface: Mesh, count: int, draw: Callable[[Skin], np.ndarray]) -> Sequence:
    skin = Skin.tie(*surface, people().average)
    frames = [draw(skin) for _ in track(range(count), "Posing")]
    return frames, surface[1], np.arange(len(surface[0]))


def hands(rng: Random, count: int) -> Iterator[Sequence]:
    """Left hands, then their mirror images."""
    average = people().average

    def draw(skin: Skin) -> np.ndarray:
        hand = reproportioned(skin.on(people().random(rng, 0.3)), random_sizes(rng, None, 0.08))
        turns = left_fingers(hand, rng, rng.uniform(-0.1, 0.8), 0.35)
        return hand.posed(turns) @ palm_axes(average).T

    frames, faces, rows = _one_surface(uniform(left_hand(average), VERTICES), count // 2, draw)
    yield frames, faces, rows
    yield [frame * (-1, 1, 1) for frame in frames], faces[:, ::-1], rows


def heads(rng: Random, count: int) -> Iterator[Sequence]:
    """Head and neck, open below."""
    average = people().average
    vertices, faces = next(scans(average, (0,)))
    above = vertices[:, 1] > average.joint("neck01")[1] - 0.02 - 0.3 * vertices[:, 2]
    head = igl.remove_unreferenced(vertices, faces[above[faces].all(axis=1)])[:2]
    vertices, faces = uniform(head, VERTICES * 7 // 8)

    def draw(skin: Skin) -> np.ndarray:
        nod = turn(*rng.normal(0, (4, 7, 3)))
        posed = skin.on(people().random_face(rng)).posed({"neck03": nod, "head": nod})
        return smoothed(posed, faces, rng.integers(3))

    yield _one_surface((vertices, faces), count, draw)


FAMILIES = {"bodies": bodies, "animals": animals, "hands": hands, "heads": heads}


def write_family(name: str, folder: Path, seed: int, share: float) -> None:
    rng = np.random.default_rng([seed, list(FAMILIES).index(name)])
    (folder / name).mkdir(parents=True, exist_ok=True)
    for k, (frames, faces, rows) in enumerate(FAMILIES[name](rng, round(share * FRAMES[name]))):
        path = folder / name / f"{name}_{k:03}.npz"
        centred = [frame - frame.mean(axis=0) for frame in frames]
        save_arrays(path, vertices=np.array(centred, np.float16), faces=faces.astype(np.int32))
        np.savetxt(path.with_suffix(".vts"), rows + 1, "%d")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("output", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--share", type=float, default=1.0, help="scales the number of shapes")
    parser.add_argument("--only", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    args = parser.parse_args()
    with show_progress():
        for name in args.only:
            write_family(name, args.output, args.seed, args.share)


if __name__ == "__main__":
    main()
