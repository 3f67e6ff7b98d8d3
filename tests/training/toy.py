"""A task small enough to test the trainer's machinery many times over."""

import json

import jax
import jax.numpy as jnp
import numpy as np

from jaxmorph.io.atomic import atomic_path
from jaxmorph.training.config import TrainConfig
from jaxmorph.training.run import train_task
from jaxmorph.training.task import Examples, Phase, Task

SIZE = 24


def load(index):
    points = np.random.default_rng(index).normal(size=(5, 3)).astype(np.float32)
    return {"points": points, "index": np.int32(index)}


def draw(rng, count):
    return rng.integers(SIZE, size=(count, 2))


def init(key):
    return {"matrix": np.eye(3, dtype=np.float32), "offset": np.ones(3, np.float32)}


def loss(model, source, target, key):
    noisy = source["points"] + 0.1 * jax.random.uniform(key, (5, 3))
    fit = jnp.mean((noisy @ model["matrix"] + model["offset"] - target["points"]) ** 2)
    return fit, {"fit": fit}


def task(load=load, draw=draw, loss=loss, stages=("coarse", "fine")):
    examples = Examples(SIZE, load, draw, "shape-{}.ply".format)
    return Task(init, tuple(Phase(stage, 1, examples, loss, 2, 0.05) for stage in stages), 12)


def save_weights(path, model):
    with atomic_path(path) as temporary:
        temporary.write_bytes(flat(model).tobytes())


def flat(model):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(model)])


def train(output, toy=None, **settings):
    """Trains into `output`, and gives the parameters as one vector."""
    config = TrainConfig(**{"data": __file__, "method": "neuromorph"} | settings)
    return flat(train_task(lambda config: toy or task(), save_weights, config, output))


def log(output, name):
    return [json.loads(line)[name] for line in (output / "metrics.jsonl").read_text().splitlines()]
