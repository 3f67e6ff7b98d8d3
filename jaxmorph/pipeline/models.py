"""Models to and from weights files."""

import dataclasses
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np

from jaxmorph.dispvox import model as dispvox
from jaxmorph.dispvox.config import RegistrationArchitecture
from jaxmorph.errors import InputError
from jaxmorph.io.atomic import PathLike
from jaxmorph.io.weights import read_weights, write_weights
from jaxmorph.neuromorph import model as neuromorph
from jaxmorph.neuromorph.config import MatchArchitecture

Model = neuromorph.MatchModel | dispvox.RegistrationModel
Kind = TypeVar("Kind", neuromorph.MatchModel, dispvox.RegistrationModel)
ASSETS = Path(__file__).parents[1] / "assets"
_CLASSES: dict[str, tuple[Any, Any]] = {
    "neuromorph": (neuromorph.MatchModel, MatchArchitecture),
    "dispvox": (dispvox.RegistrationModel, RegistrationArchitecture),
}


def _method(model_class: type) -> str:
    return next(name for name, classes in _CLASSES.items() if classes[0] is model_class)


def init_model(
    config: MatchArchitecture | RegistrationArchitecture | None = None, *, seed: int = 0
) -> Model:
    """An untrained model of the given architecture (default: the spectral matching model)."""
    if isinstance(config, RegistrationArchitecture):
        return dispvox.init_model(jax.random.key(seed), config)
    return neuromorph.init_model(jax.random.key(seed), config or MatchArchitecture())


def save_model(path: PathLike, model: Model) -> None:
    """Write a weights file."""
    write_weights(path, _method(type(model)), dataclasses.asdict(model.config), model.params)


def _param_shapes(config: MatchArchitecture | RegistrationArchitecture) -> Any:
    return jax.tree.map(np.shape, jax.eval_shape(lambda: init_model(config)).params)


def load_model(weights: PathLike = "neuromorph") -> Model:
    """The model in a weights file or run folder, or the bundled "neuromorph" or "dispvox"."""
    bundled = isinstance(weights, str) and weights in _CLASSES
    method, config, params = read_weights(ASSETS / f"{weights}.safetensors" if bundled else weights)
    try:
        model_class, architecture = _CLASSES[method]
        settings = architecture(**config)
    except (KeyError, TypeError) as error:
        raise InputError(f"{weights}: holds a model unknown to this jaxmorph ({error})") from error
    if not bundled and jax.tree.map(np.shape, params) != _param_shapes(settings):
        raise InputError(f"{weights}: is damaged: its arrays do not fit its architecture")
    params = jax.tree.map(lambda array: array.astype(np.float32), params)
    return model_class(jax.device_put(params), settings)


_bundled = cache(load_model)


def resolve_model(weights: PathLike | Model | None, model_class: type[Kind]) -> Kind:
    """The model that a host-level call's `weights` argument means."""
    wanted = _method(model_class)
    if weights is None:
        model = _bundled(wanted)
    else:
        model = weights if isinstance(weights, Model) else load_model(Path(weights))
    if not isinstance(model, model_class):
        name = "weights" if model is weights else weights
        raise InputError(f"{name}: holds a {_method(type(model))} model, but this needs {wanted}")
    return model
