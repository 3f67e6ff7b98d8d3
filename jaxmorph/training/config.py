"""The settings of a training run."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from jaxmorph.errors import InputError
from jaxmorph.models.config import MatchRecipe
from jaxmorph.models.dispvox.config import RegistrationRecipe
from jaxmorph.settings import Settings

Method = Literal["auto", "points", "neuromorph", "dispvox"]


@dataclass(frozen=True)
class TrainConfig(Settings):
    """What to train, on what, and for how long.

    Args:
        data: A folder of shapes or, for dispvox, an .npz sequence.
        method: points fits the point encoder to registered meshes; neuromorph trains a matching
            model without labels; dispvox registers clouds. auto takes points for a folder of
            registered meshes, dispvox for an .npz, and otherwise neuromorph.
        steps: Steps in total, those of earlier pieces included. It may be raised on resuming.
        batch: Pairs in a step, over all devices. The default suits the devices found.
        seed: Fixes the first weights, the order of the pairs and the augmentation.
        learning_rate: Replaces the peak rate of every stage.
        schedule: cosine warms up and decays in each stage; constant does neither.
        clip_norm: The largest gradient norm; null turns clipping off.
        minutes: Save and stop after this long. The same command then continues the run.
        save_every_seconds: Time between checkpoints.
        resident_gigabytes: A collection up to this size stays on the device, and a larger one
            streams. The default is a quarter of an accelerator's memory, or 4 on a CPU.
        steps_per_dispatch: Steps that one call runs on a resident collection. The default is
            32 on an accelerator and 1 on a CPU.
        neuromorph: The model and losses for that method, and for points.
        dispvox: The model and losses for that method.
    """

    data: Path
    method: Method = "auto"
    steps: int | None = None
    batch: int | None = None
    seed: int = 0
    learning_rate: float | None = None
    schedule: Literal["cosine", "constant"] = "cosine"
    clip_norm: float | None = 1.0
    minutes: float | None = None
    save_every_seconds: float = 120.0
    resident_gigabytes: float | None = None
    steps_per_dispatch: int | None = None
    neuromorph: MatchRecipe = field(default_factory=MatchRecipe)
    dispvox: RegistrationRecipe = field(default_factory=RegistrationRecipe)

    def check(self) -> None:
        object.__setattr__(self, "data", Path(self.data))
        self.require_positive("learning_rate", "clip_norm", "minutes")
        for name in "steps", "batch", "steps_per_dispatch":
            self.require_within(name, 1, 2**31 - 1)
        for name in "seed", "save_every_seconds", "resident_gigabytes":
            self.require_within(name, 0, 2**32 - 1)


def as_config(source: TrainConfig | str | Path, **overrides: Any) -> TrainConfig:
    """A config as it is, one read from YAML, or the defaults for a folder or a sequence."""
    if isinstance(source, TrainConfig):
        return replace(source, **overrides)
    path = Path(source)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_dir() or path.suffix.lower() == ".npz":
        return replace(TrainConfig(path), **overrides)
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"{path}: train needs a folder of shapes, a .yaml config or an .npz")
    return replace(_read_yaml(path, overrides.get("data")), **overrides)


def _read_yaml(path: Path, data: str | None) -> TrainConfig:
    from jsonargparse import ArgumentError, ArgumentParser

    parser = ArgumentParser(exit_on_error=False)
    parser.add_class_arguments(TrainConfig, default=None if data is None else {"data": str(data)})
    try:
        settings = parser.parse_string(path.read_text(encoding="utf-8-sig"))
        return TrainConfig(**vars(parser.instantiate(settings)))
    except (ArgumentError, OSError, ValueError) as error:
        raise InputError(f"{path}: {error}") from error


def settled(config: TrainConfig, earlier: dict[str, Any] | None = None) -> TrainConfig:
    """With its method as neuromorph or dispvox. `earlier` is the config of a run to resume."""
    method, recipe = config.method, config.neuromorph
    if method == "auto" and earlier is not None:
        encoder = earlier.get("neuromorph", {}).get("model", {}).get("encoder")
        method = "points" if encoder == "points" else earlier["method"]
    elif method == "auto":
        from jaxmorph.datasets.sequences import holds_registered_meshes

        if config.data.is_file() and not recipe.labels:
            method = "dispvox"
        elif recipe == MatchRecipe() and holds_registered_meshes(config.data):
            method = "points"
    if method == "points":
        if recipe.model.encoder not in ("spectral", "points"):
            raise InputError(f"method is points, but the model's encoder is {recipe.model.encoder}")
        recipe = replace(recipe, model=replace(recipe.model, encoder="points"))
    return replace(
        config, method="dispvox" if method == "dispvox" else "neuromorph", neuromorph=recipe
    )
