"""Models to and from weights files."""

import dataclasses
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np

from jaxmorph.errors import InputError
from jaxmorph.io.atomic import PathLike
from jaxmorph.io.weights import WEIGHTS_NAME, read_weights, write_weights
from jaxmorph.models import model as neuromorph
from jaxmorph.models.config import MatchArchitecture
from jaxmorph.models.dispvox import model as dispvox
from jaxmorph.models.dispvox.config import RegistrationArchitecture
from jaxmorph.models.encoder import Encoder
from jaxmorph.settings import as_plain

Model = neuromorph.MatchModel | dispvox.RegistrationModel
Kind = TypeVar("Kind", neuromorph.MatchModel, dispvox.RegistrationModel)
ASSETS = Path(__file__).parents[1] / "assets"
BUNDLED = ("neuromorph", "points", "dispvox")
_CLASSES: dict[str, tuple[Any, Any]] = {
    "neuromorph": (neuromorph.MatchModel, MatchArchitecture),
    "dispvox": (dispvox.RegistrationModel, RegistrationArchitecture),
}


def _kind(model_class: type) -> str:
    return next(name for name, classes in _CLASSES.items() if classes[0] is model_class)


def init_model(
    config: MatchArchitecture | RegistrationArchitecture | None = None, *, seed: int = 0
) -> Model:
    """An untrained model of the given architecture (default: the spectral matching model)."""
    if isinstance(config, RegistrationArchitecture):
        return dispvox.init_model(jax.random.key(seed), config)
    return neuromorph.init_model(jax.random.key(seed), config or MatchArchitecture())


def save_model(path: PathLike, model: Model) -> None:
    """Write a weights file. Of your own encoder it holds the parameters and the name, no code."""
    write_weights(path, _kind(type(model)), as_plain(model.config), model.params)


def _param_shapes(config: MatchArchitecture | RegistrationArchitecture) -> Any:
    return jax.tree.map(np.shape, jax.eval_shape(lambda: init_model(config)).params)


def load_model(weights: PathLike = "neuromorph", *, encoder: Encoder | None = None) -> Model:
    """The model in a weights file or run folder, or "neuromorph", "points" or "dispvox".

    A model that was saved with your own Flax module needs that module again, as `encoder`.
    """
    bundled = isinstance(weights, str) and weights in BUNDLED
    kind, config, params = read_weights(ASSETS / f"{weights}.safetensors" if bundled else weights)
    stored = config.get("encoder")
    if isinstance(stored, dict) != (encoder is not None):
        raise InputError(
            f"{weights}: has the encoder {stored}. Give load_model(..., encoder=module) exactly "
            "when the model was saved with your own Flax module"
        )
    try:
        model_class, architecture = _CLASSES[kind]
        settings = architecture(**(config if encoder is None else config | {"encoder": encoder}))
    except (KeyError, TypeError, InputError) as error:
        raise InputError(f"{weights}: holds a model unknown to this jaxmorph ({error})") from error
    # A file has no entry for an encoder without parameters.
    params = params if encoder is None else {"encoder": {}} | params
    if not bundled and jax.tree.map(np.shape, params) != _param_shapes(settings):
        raise InputError(f"{weights}: is damaged: its arrays do not fit its architecture")
    params = jax.tree.map(lambda array: array.astype(np.float32), params)
    return model_class(jax.device_put(params), settings)


@cache
def bundled_model(name: str) -> Any:
    return load_model(name)


def as_model(weights: PathLike | Model) -> Model:
    """The model that a host-level call's `weights` argument means. A path wins over a name."""
    if isinstance(weights, Model):
        return weights
    if isinstance(weights, str) and weights in BUNDLED and not _holds_weights(Path(weights)):
        return bundled_model(weights)
    return load_model(Path(weights))


def _holds_weights(path: Path) -> bool:
    return path.is_file() or (path / WEIGHTS_NAME).is_file()


def resolve_model(weights: PathLike | Model | None, model_class: type[Kind]) -> Kind:
    """`as_model`, where only one kind will do. None means the bundled model of that kind."""
    wanted = _kind(model_class)
    model = bundled_model(wanted) if weights is None else as_model(weights)
    if not isinstance(model, model_class):
        name = "weights" if model is weights else weights
        raise InputError(f"{name}: holds a {_kind(type(model))} model, but this needs {wanted}")
    return model


def with_bundled_interpolator(model: neuromorph.MatchModel) -> neuromorph.MatchModel:
    """For a run that trains only its encoder. An interpolator of another size is left as it is."""
    bundled = bundled_model("neuromorph")
    if (bundled.config.width, bundled.config.blocks) != (model.config.width, model.config.blocks):
        return model
    interpolator = jax.device_get(bundled.params["interpolator"])
    return dataclasses.replace(model, params=model.params | {"interpolator": interpolator})
