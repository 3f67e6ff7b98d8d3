"""The rows of eval/speed.py: their work, their inputs, and how a call is timed."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Row:
    """`size` counts vertices or points; T is `time_steps` and Q is `grid`.

    A row that is `alone` has the machine to itself while it compiles.
    """

    name: str
    method: str
    training: bool
    size: int
    time_steps: int = 1
    stage: str | None = None
    grid: int = 64
    accelerator_batch: int | None = None
    alone: bool = False

    @property
    def flat_out(self) -> bool:
        """Throughput at any cost in compile time."""
        return self.accelerator_batch is not None

    @property
    def compared(self) -> bool:
        """The other rows run only on an accelerator, in one precision and without the peer."""
        return not (self.flat_out or self.alone)

    @property
    def geodesic(self) -> bool:
        """The paper's schedule has the geodesic loss only at T = 1."""
        return self.time_steps == 1

    def batch(self, on_cpu: bool) -> int:
        if on_cpu or not self.training:
            return 1
        return self.accelerator_batch or (32 if self.method == "dispvox" else 16)


# The point encoder describes a shape from so many samplings, and a step trains on as many.
SAMPLINGS = 4
ROWS = [
    *(
        Row(f"neuromorph-{work}-{size}-T{steps}", "neuromorph", work == "train", size, steps)
        for work, size, steps in product(("train", "infer"), (1024, 2000), (1, 8))
    ),
    Row("neuromorph-first-step", "neuromorph", True, 1024, 1, alone=True),
    Row("neuromorph-batch256", "neuromorph", True, 1024, 1, accelerator_batch=256),
    Row("points-train", "points", True, 384),
    Row("points-infer", "points", False, 384),
    Row("dispvox-train-displacement", "dispvox", True, 4096, stage="displacement"),
    Row("dispvox-train-refinement", "dispvox", True, 4096, stage="refinement"),
    Row("dispvox-infer", "dispvox", False, 4096),
]


def inputs(row: Row) -> tuple[Any, Any, Any]:
    """A model with random weights, and two generated bodies or one's points and normals."""
    import jax

    from jaxmorph.io.read import load_shape
    from jaxmorph.models.config import MatchArchitecture
    from jaxmorph.models.dispvox.config import RegistrationArchitecture
    from jaxmorph.models.store import ASSETS, init_model
    from jaxmorph.preparation.inputs import prepare

    rng = np.random.default_rng(0)

    def noise(like: Any) -> np.ndarray:
        fan_in = like.shape[-2] if like.ndim > 1 else 100
        return (0.5 * rng.normal(size=like.shape) / np.sqrt(fan_in)).astype(np.float32)

    config = {
        "neuromorph": MatchArchitecture("edge"),
        "points": MatchArchitecture("points"),
        "dispvox": RegistrationArchitecture(grid=row.grid),
    }[row.method]
    model = jax.tree.map(noise, jax.eval_shape(lambda: init_model(config)))
    shapes = [load_shape(ASSETS / "demo" / f"{name}.ply") for name in ("source", "target")]
    if row.method == "points":
        x = jax.device_get(prepare(shapes[0], model))
        chosen = rng.choice(int(x.mask.sum()), (SAMPLINGS, row.size))
        return model, x.vertices[chosen], x.normals[chosen]
    if row.method == "neuromorph":
        pair = [prepare(shape, model, vertices=row.size, geodesics=True) for shape in shapes]
        return model, *jax.device_get(pair)
    corners = shapes[0].vertices[rng.choice(shapes[0].faces, row.size)]
    points = np.einsum("nk,nkd->nd", rng.dirichlet(np.ones(3), row.size), corners)
    bent = points + 0.05 * np.ptp(points) * np.sin(6 * points[:, [1, 2, 0]] / np.ptp(points))
    return model, points.astype(np.float32), bent.astype(np.float32)


def summary(row: Row, output: Any, source: Any) -> list[float]:
    """What the two sides must agree on: the loss, or how far the first points end up moving."""
    if row.training:
        return [float(output)]
    if row.method == "points":
        return np.ravel(output)[:300].tolist()
    output, start = np.asarray(output), np.asarray(getattr(source, "vertices", source))
    return (output.reshape(-1, *output.shape[-2:])[-1, :100] - start[:100]).ravel().tolist()


def seconds_per_call(call: Callable[[], object], budget: float) -> float:
    """The median of at least three calls, after one to warm up. `call` waits for its result."""
    call()
    times: list[float] = []
    while len(times) < 3 or sum(times) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)
