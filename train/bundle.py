"""Store a run's weights as bundled ones, in float16, which halves the file.

python train/bundle.py RUN NAME
"""

import argparse
from dataclasses import replace

import jax
import numpy as np

from jaxmorph.models.store import ASSETS, BUNDLED, load_model, save_model, with_bundled_interpolator


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("name", choices=BUNDLED)
    args = parser.parse_args()
    model = load_model(args.run)
    if args.name == "points":
        model = with_bundled_interpolator(model)
    params = jax.tree.map(lambda array: np.asarray(array, np.float16), model.params)
    # Computing in float32 is faster on a CPU.
    config = replace(model.config, precision="float32")
    save_model(ASSETS / f"{args.name}.safetensors", type(model)(params, config))


if __name__ == "__main__":
    main()
