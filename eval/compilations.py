"""Count the programs compiled while morphing meshes of many sizes.

python eval/compilations.py
"""

from collections import Counter

import jax
import numpy as np
from scaling_features import resized

from jaxmorph.io.read import load_shape
from jaxmorph.models.store import ASSETS
from jaxmorph.morphing.shapes import interpolate_shapes

PAIRS = 24


def main() -> None:
    compiled: Counter[str] = Counter()

    def count(event: str, _: float, fun_name: str = "", **__: object) -> None:
        if event.endswith("backend_compile_duration"):
            compiled[fun_name] += 1

    jax.monitoring.register_event_duration_secs_listener(count)
    pair = [load_shape(ASSETS / "demo" / f"{end}.ply") for end in ("source", "target")]
    sizes = np.random.default_rng(0).permutation(np.geomspace(500, 50_000, 2 * PAIRS).astype(int))
    compiling = 0
    for both in sizes.reshape(-1, 2):
        before = compiled.total()
        interpolate_shapes(*map(resized, pair, both), frames=3)
        compiling += compiled.total() > before
    print(f"{compiling} of {PAIRS} pairs compiled something: {dict(compiled)}")


if __name__ == "__main__":
    main()
