"""Write the benchmark sequences with every frame centred: a thin plate, and any others given.

python eval/registration_data.py OUT [SEQUENCE.npz ...] [--faces ict_faces.npz]
"""

import argparse
from pathlib import Path

import numpy as np

from jaxmorph.datasets.sequences import load_registered, thin_plate
from jaxmorph.io.atomic import check_output
from jaxmorph.io.write import save_arrays


def face_sequence(blendshapes: Path, frames: int = 400) -> tuple[np.ndarray, np.ndarray]:
    """A face whose identity drifts and whose expression changes; the neutral face comes first."""
    with np.load(blendshapes) as stored:
        shapes, faces, names = stored["vertices"].astype(float), stored["faces"], stored["names"]
    rng = np.random.default_rng(0)
    rates, phases = rng.uniform((0.03, 0), (0.3, 2 * np.pi), (3, len(shapes) - 1, 2)).T[..., None]
    waves = np.sin(rates * np.arange(frames) + phases).sum(axis=1).T / np.sqrt(1.5)
    is_identity = np.char.startswith(names[1:], "identity")
    weights = np.where(is_identity, waves, np.clip(waves - 0.8, 0, 1))
    return shapes[0] + np.tensordot(weights, shapes[1:] - shapes[0], 1), faces


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("sequences", type=Path, nargs="*")
    parser.add_argument("--faces", type=Path, help="ICT FaceKit shapes: vertices, faces, names")
    args = parser.parse_args()
    groups = {path.stem: load_registered(path)[0] for path in args.sequences}
    sequences = {
        name: (np.array([shape.vertices for shape in group.shapes]), group.shapes[0].faces)
        for name, group in (groups | {"thin_plate": thin_plate()}).items()
    }
    if args.faces:
        sequences["faces"] = face_sequence(args.faces)
    for name, (vertices, faces) in sequences.items():
        path = check_output(args.output / f"{name}.npz", [*args.sequences, args.faces])
        centred = vertices - vertices.mean(axis=1, keepdims=True)
        save_arrays(path, vertices=centred.astype(np.float32), faces=faces)


if __name__ == "__main__":
    main()
