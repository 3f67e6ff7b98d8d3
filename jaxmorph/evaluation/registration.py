"""Registration benchmarks: the mean distance to the true partner, on clean and spoiled clouds."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxmorph.datasets.sequences import Registered, load_registered
from jaxmorph.errors import InputError
from jaxmorph.geometry.buckets import bucket
from jaxmorph.geometry.cells import Points
from jaxmorph.io.atomic import PathLike, atomic_path, check_output
from jaxmorph.io.shape import Shape
from jaxmorph.models.dispvox.cloud import as_cloud
from jaxmorph.models.dispvox.defects import spoil
from jaxmorph.models.dispvox.model import RegistrationModel
from jaxmorph.models.dispvox.register import register
from jaxmorph.models.store import resolve_model
from jaxmorph.preparation.inputs import padded_cloud
from jaxmorph.progress import track
from jaxmorph.registration.shapes import register_shapes

FORMAT_VERSION = 1
CLOUD_POINTS = 4000
DEFECTS = {"noise": 1.0, "outliers": 0.2, "chunk": 0.15}
CONDITIONS = (
    "clean",
    *(f"{defect} on {side}" for defect in DEFECTS for side in ("template", "reference")),
)
NOISE_SWEEP = tuple(f"noise {share} on both" for share in (0.25, 0.5, 1.0))


@dataclass(frozen=True, eq=False)
class Trial:
    """Two clouds, and points of the template's surface whose true partners are known."""

    template: Points
    reference: Points
    probes: Points
    partners: Points
    source: Shape


# Returns the moved probes. A method must not read the partners.
Method = Callable[[Trial], Points]


def partner_error(moved: Points, partners: Points) -> float:
    """The mean distance between corresponding rows."""
    return float(np.linalg.norm(moved - partners, axis=-1).mean())


def benchmark_pairs(
    group: Registered, count: int, seed: int, training: bool = False
) -> list[tuple[int, int]]:
    """A labelled set pairs each test shape with the seventh after it; a sequence, at random."""
    shapes = group.split()[0 if training else 1].tolist()
    if group.rows is not None:
        step = min(7, len(shapes) - 1)
        return list(zip(shapes, shapes[step:] + shapes[:step], strict=True))[:count]
    pairs = [(a, b) for a in shapes for b in shapes if a != b]
    return [pairs[i] for i in np.random.default_rng(seed).permutation(len(pairs))[:count]]


def _defects(condition: str, side: str) -> dict[str, float]:
    if condition == "clean":
        return {}
    defect, *amount, _, where = condition.split()
    level = float(amount[0]) if amount else DEFECTS[defect]
    return {defect: level} if where in (side, "both") else {}


_spoil = jax.jit(spoil)


def trials(
    group: Registered, pairs: Sequence[tuple[int, int]], condition: str = "clean", seed: int = 0
) -> Iterator[Trial]:
    """Clouds that are each resampled and shuffled on their own, with the condition's defects."""

    def observe(index: int, side: str, rng: np.random.Generator) -> tuple[Points, np.ndarray]:
        points, tracks = rng.permutation(group.shapes[index].vertices), group.tracks(index)
        # Frames share their vertices, so some are left out; labelled shapes are already remeshed.
        if group.rows is None:
            points = points[: min(CLOUD_POINTS, 4 * len(points) // 5 + 1)]
        key, defects = jax.random.key(rng.integers(2**31)), _defects(condition, side)
        if not defects:
            return points, np.ones(len(tracks), bool)
        cloud, remaining = jax.device_get(_spoil(key, as_cloud(points, side), tracks, **defects))
        return cloud.points[cloud.mask].astype(float), remaining

    for first, second in pairs:
        rng = np.random.default_rng([seed, first, second])
        template, remaining = observe(first, "template", rng)
        reference, _ = observe(second, "reference", rng)
        probes, partners = group.tracks(first)[remaining], group.tracks(second)[remaining]
        yield Trial(template, reference, probes, partners, group.shapes[first])


@jax.jit
def _moved(model: RegistrationModel, template: Any, reference: Any, probes: Any) -> jax.Array:
    return register(model, template, reference)(probes)


def networks_alone(model: RegistrationModel, **settings: Any) -> Method:
    """The pure `register`, with some of the model's settings replaced."""
    model = replace(model, config=replace(model.config, **settings))

    def method(trial: Trial) -> Points:
        arrays = trial.template, trial.reference, trial.probes
        size = bucket(max(2 * CLOUD_POINTS, *map(len, arrays)))
        return np.asarray(_moved(model, *(padded_cloud(a, size) for a in arrays)))[
            : len(trial.probes)
        ]

    return method


def summary(pair_errors: Sequence[float]) -> dict[str, Any]:
    """Errors times 100: their mean, their standard deviation over pairs, and each pair's."""
    errors = 100 * np.array(pair_errors)
    return {"mean": errors.mean(), "spread": errors.std(), "pairs": errors.round(4).tolist()}


def score(method: Method, cases: Sequence[Trial]) -> dict[str, Any]:
    return summary([partner_error(method(trial), trial.partners) for trial in cases])


def evaluate_registration(
    data: PathLike,
    *,
    weights: PathLike | RegistrationModel | None = None,
    output: PathLike | None = None,
    pairs: int = 20,
    defects: bool = True,
    seed: int = 0,
) -> dict[str, Any]:
    """Score DispVoxNets on the held-out shapes of a sequence or a labelled folder.

    Args:
        data: An `.npz` sequence, a folder of registered shapes, or a folder with `.vts` files.
        weights: A weights file, a run folder or a model; by default the bundled weights.
        output: A folder for `registration.json` and `registration.png`.
        pairs: The most pairs to score.
        defects: Also score the networks under noise, outliers and a missing chunk.
        seed: Picks the pairs, their points and their defects.

    Returns:
        The settings, and `errors[condition][method]` as from `summary`.
    """
    if pairs < 1:
        raise InputError(f"pairs must be 1 or more, not {pairs}")
    if output is not None:
        check_output(Path(output) / "registration.json", [data, weights])
    model, groups = resolve_model(weights, RegistrationModel), load_registered(data)
    if len(groups) > 1:
        raise InputError(
            f"{data}: holds {len(groups)} sets of shapes; name one, as {groups[0].name}"
        )
    # The networks compute in float32, which a distant origin would defeat.
    origin = groups[0].shapes[0].vertices.mean(axis=0)
    group = replace(
        groups[0], shapes=[replace(s, vertices=s.vertices - origin) for s in groups[0].shapes]
    )
    chosen_weights = None if weights is None else model
    chosen = benchmark_pairs(group, pairs, seed)
    always: dict[str, Method] = {
        "unregistered": lambda t: t.probes,
        "networks": networks_alone(model),
    }
    on_clean: dict[str, Method] = {
        "first stage": networks_alone(model, refinements=0),
        "nearest voxel": networks_alone(model, lookup="nearest"),
        "default": lambda t: register_shapes(t.template, t.reference, weights=chosen_weights).warp(
            t.probes
        ),
    }
    errors = {}
    for condition in track(CONDITIONS + NOISE_SWEEP if defects else ("clean",), "Registering"):
        cases = list(trials(group, chosen, condition, seed))
        methods = always | on_clean if condition == "clean" else always
        errors[condition] = {name: score(method, cases) for name, method in methods.items()}
    results = {
        "version": FORMAT_VERSION,
        "data": Path(data).name,
        "weights": Path(weights).name if isinstance(weights, str | Path) else None,
        "model": asdict(model.config),
        "seed": seed,
        "pairs": chosen,
        "defects": DEFECTS,
        "errors": errors,
    }
    if output is not None:
        with atomic_path(Path(output) / "registration.json") as temporary:
            temporary.write_text(json.dumps(results, indent=1))
        plot_errors(Path(output) / "registration.png", {Path(data).stem: errors})
    return results


def error_table(errors: Mapping[str, Mapping[str, Any]]) -> str:
    """A line for each condition and method."""
    return "\n".join(
        f"{condition:<22} {method:<14} {result['mean']:7.2f} +- {result['spread']:.2f}"
        for condition, methods in errors.items()
        for method, result in methods.items()
    )


def plot_errors(path: PathLike, sets: Mapping[str, Mapping[str, Mapping[str, Any]]]) -> None:
    """A panel for each set's errors: conditions down the side, and a mark for each method."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(2.5 + 2.6 * max(len(sets), 2), 3.8), layout="constrained")
    panels = figure.subplots(1, len(sets), sharey=True, squeeze=False)[0]
    for panel, (name, errors) in zip(panels, sets.items(), strict=True):
        for method, marker in zip(errors["clean"], "xo^vDsP*", strict=False):
            shown = [condition for condition in errors if method in errors[condition]]
            means = [errors[condition][method]["mean"] for condition in shown]
            panel.plot(means, shown, marker, label=method, alpha=0.8)
        panel.set_title(name, parse_math=False)
        panel.set(xlim=(0, None), xlabel="error x 100")
        panel.grid(alpha=0.3)
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    with atomic_path(path) as temporary:
        figure.savefig(temporary, dpi=90)
