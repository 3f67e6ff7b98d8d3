"""The settings of a training run."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from jaxmorph.dispvox.config import RegistrationRecipe
from jaxmorph.errors import InputError
from jaxmorph.neuromorph.config import MatchRecipe


@dataclass(frozen=True)
class TrainConfig:
    """What to train, on what, and for how long.

    Args:
        data: A folder of shapes or, for dispvox, an .npz sequence.
        method: neuromorph matches and interpolates meshes; dispvox registers point clouds.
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
        neuromorph: The model and losses for that method.
        dispvox: The model and losses for that method.
    """

    data: Path
    method: Literal["neuromorph", "dispvox"] = "neuromorph"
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

    def __post_init__(self) -> None:
        object.__setattr__(self, "data", Path(self.data))
        choices = {"method": ("neuromorph", "dispvox"), "schedule": ("cosine", "constant")}
        for name, allowed in choices.items():
            if (value := getattr(self, name)) not in allowed:
                raise InputError(f"{name} must be {' or '.join(allowed)}, not {value!r}")
        for name in "steps", "batch", "steps_per_dispatch":
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and 0 < value < 2**31):
                raise InputError(f"{name} must be a whole number above 0, not {value}")
        for name in "learning_rate", "clip_norm", "minutes":
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise InputError(f"{name} must be above 0, not {value}")
        for name in "seed", "save_every_seconds", "resident_gigabytes":
            if (value := getattr(self, name)) is not None and not 0 <= value < 2**32:
                raise InputError(f"{name} must be 0 or more and under 2^32, not {value}")


def as_config(source: TrainConfig | str | Path) -> TrainConfig:
    """A config as it is, one read from YAML, or the defaults for a folder or a sequence."""
    if isinstance(source, TrainConfig):
        return source
    path = Path(source)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_dir():
        return TrainConfig(path)
    if path.suffix.lower() == ".npz":
        return TrainConfig(path, method="dispvox")
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"{path}: train needs a folder of shapes, a .yaml config or an .npz")
    return _read_yaml(path)


def _read_yaml(path: Path) -> TrainConfig:
    from jsonargparse import ArgumentError, ArgumentParser

    parser = ArgumentParser(exit_on_error=False)
    parser.add_class_arguments(TrainConfig)
    try:
        settings = parser.parse_string(path.read_text(encoding="utf-8-sig"))
        return TrainConfig(**vars(parser.instantiate(settings)))
    except (ArgumentError, OSError, ValueError) as error:
        raise InputError(f"{path}: {error}") from error
