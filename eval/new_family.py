"""A kind of shape that the bundled weights never saw: a knobbly root, bent at random.

    python eval/new_family.py OUT
    jaxmorph evaluate folder --data OUT/test
    jaxmorph train OUT/train -o RUN --steps 200
    jaxmorph evaluate folder --data OUT/test --weights RUN

Each test pair is a cut and turned root onto a whole one. None of them is trained on.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from damaged_sets import Case, cut, lump_cases, remeshed, write_set
from scipy.spatial.transform import Rotation

from jaxmorph.io.shape import Shape
from jaxmorph.io.write import save_shape


def roots(rng: np.random.Generator) -> Iterator[Shape]:
    first = next(lump_cases(rng))[0]
    while True:
        waves = np.sin(first.vertices @ rng.normal(0, 0.9, (3, 4)) + rng.uniform(0, 7, 4))
        bent = first.vertices + waves @ rng.normal(0, 0.12, (4, 3))
        yield Shape(Rotation.random(rng=rng).apply(bent), first.faces)


def cases(shapes: Iterator[Shape]) -> Iterator[Case]:
    for source in shapes:
        rows = np.arange(len(source.vertices))
        yield source, next(shapes), rows, rows


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("output", type=Path)
    output, rng = parser.parse_args().output, np.random.default_rng(1)
    shapes = roots(rng)
    for index in range(60):
        save_shape(output / "train" / f"root_{index}.ply", next(shapes))
    write_set(output / "test", cases(shapes), (cut, remeshed), 12, rng)


if __name__ == "__main__":
    main()
