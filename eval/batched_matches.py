"""Time the whole match of prepared shapes as one program, against the number of pairs in it.

python eval/batched_matches.py [--batches 1 4 ...]
"""

import argparse
import time
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from speed_rows import seconds_per_call

import jaxmorph as jm
from jaxmorph.models.store import ASSETS

SIZE = 5120


def whole_match(model: Any, x: Any, y: Any) -> Any:
    return jm.align(x, y, jm.correspond(model, x, y))


def main() -> None:
    usual = [1, 4] if jax.default_backend() == "cpu" else [1, 32, 256]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, nargs="+", default=usual)
    model = jm.load_model("points")
    files = (ASSETS / "demo" / f"{end}.ply" for end in ("source", "target"))
    pair = [jm.prepare(file, model, size=SIZE) for file in files]
    print(f"{jax.devices()[0].device_kind}\n| Pairs | Pairs/s | Compile, s |\n|--:|--:|--:|")
    for count in parser.parse_args().batches:
        batch = jax.tree.map(lambda leaf, n=count: jnp.stack([leaf] * n), pair)
        function = whole_match if count == 1 else jax.vmap(whole_match, (None, 0, 0))
        arguments, start = (model, *(pair if count == 1 else batch)), time.perf_counter()
        call = partial(jax.jit(function).lower(*arguments).compile(), *arguments)
        compiling = time.perf_counter() - start
        seconds = seconds_per_call(lambda call=call: jax.block_until_ready(call()), 2)
        print(f"| {count} | {count / seconds:.2f} | {compiling:.0f} |", flush=True)


if __name__ == "__main__":
    main()
