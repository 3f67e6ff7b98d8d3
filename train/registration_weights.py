"""Train the bundled DispVoxNets weights, on generated shapes only.

    python train/make_shapes.py SHAPES
    python train/registration_weights.py SHAPES/registered WORK
    python train/bundle.py WORK/round1 dispvox

WORK receives the prepared sequences and the runs, which resume if interrupted.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from jaxmorph.datasets.sequences import Registered, load_registered, thin_plate
from jaxmorph.geometry.mesh import unit_area_frame
from jaxmorph.io.write import save_arrays
from jaxmorph.models.dispvox.config import (
    Augmentation,
    RegistrationArchitecture,
    RegistrationRecipe,
)
from jaxmorph.progress import show_progress
from jaxmorph.training.config import TrainConfig
from jaxmorph.training.run import train

BATCH = 32
AUGMENTATION = Augmentation(
    spoiled=0.12, jitter=0.02, bend=0.3, misalign=0.6, yaw=0.4, any_turn=0.3
)
RECIPE = RegistrationRecipe(
    RegistrationArchitecture(grid=64, precision="bfloat16"), AUGMENTATION, first_share=0.7048
)
# Steps and recipe. The second round fine-tunes the first, with wider turns between the clouds.
ROUNDS = (
    (7968, RECIPE),
    (
        4160,
        replace(
            RECIPE,
            augmentation=replace(AUGMENTATION, misalign=0.8),
            first_share=0.65,
            learning_rate=2e-3,
        ),
    ),
)


def write_sequences(registered: Path, folder: Path) -> None:
    """The shapes and some sheets, centred and of unit area."""
    # Seed 0 is the benchmark's plate.
    plates = [thin_plate(200, seed, side=40) for seed in range(1, 9)]
    sheets = [Registered(f"sheet{k}", plate.shapes[::8]) for k, plate in enumerate(plates)]
    for group in load_registered(registered) + sheets:
        faces = group.shapes[0].faces
        frames = [unit_area_frame(s.vertices, faces).normalise(s.vertices) for s in group.shapes]
        path = folder / f"{Path(group.name).stem}.npz"
        save_arrays(path, vertices=np.array(frames, np.float32), faces=faces)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("registered", type=Path)
    parser.add_argument("work", type=Path)
    args = parser.parse_args()
    data = args.work / "sequences"
    with show_progress():
        if not (args.work / "round0").exists():
            write_sequences(args.registered, data)
        previous = None
        for index, (steps, recipe) in enumerate(ROUNDS):
            recipe = replace(recipe, start_from=previous)
            previous = str(args.work / f"round{index}")
            train(TrainConfig(data, "dispvox", steps, BATCH, index, dispvox=recipe), previous)


if __name__ == "__main__":
    main()
