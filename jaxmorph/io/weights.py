"""Weights files: safetensors, with the kind, config and format version in the metadata."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from jaxmorph.errors import InputError
from jaxmorph.io.atomic import PathLike, atomic_path

FORMAT_VERSION = 1
WEIGHTS_NAME = "weights.safetensors"


def write_weights(
    path: PathLike, kind: str, config: Mapping[str, Any], params: Mapping[str, Any]
) -> None:
    """Store nested `params`, named by their keys joined with "/", and a JSON-able `config`."""
    flat = flatten_dict(dict(params))
    if names := [key for path in flat for key in path if "/" in key]:
        raise ValueError(f"the parameter name {names[0]!r} holds a '/'")
    # safetensors writes the raw buffer, which scrambles a transposed array.
    arrays = {"/".join(path): np.asarray(value, order="C") for path, value in flat.items()}
    _refuse_non_finite(path, arrays)
    description = json.dumps(
        {"version": FORMAT_VERSION, "kind": kind, "config": dict(config)}, sort_keys=True
    )
    # One metadata entry: safetensors orders several at random, so equal weights would differ.
    content = safetensors.numpy.save(arrays, metadata={"jaxmorph": description})
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)


def read_weights(path: PathLike) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """The kind, config and nested params in a weights file or a run folder."""
    file = Path(path)
    if file.is_dir():
        file = file / WEIGHTS_NAME
        if not file.exists():
            raise InputError(f"{path}: the folder holds no {WEIGHTS_NAME}; is it a training run?")
    if not file.is_file():
        raise InputError(f"{file}: no such weights file")
    try:
        with safetensors.safe_open(file, framework="numpy") as stored:
            description = json.loads((stored.metadata() or {})["jaxmorph"])
            if description["version"] > FORMAT_VERSION:
                raise InputError(
                    f"{file}: has format version {description['version']}, newer than the "
                    f"version {FORMAT_VERSION} that this jaxmorph reads; upgrade jaxmorph"
                )
            kind, config = description["kind"], description["config"]
            arrays = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, OSError) as error:
        raise InputError(f"{file}: is damaged or not a safetensors file ({error})") from error
    except (KeyError, TypeError, json.JSONDecodeError) as error:
        raise InputError(f"{file}: is damaged or was not written by jaxmorph") from error
    _refuse_non_finite(file, arrays)
    return kind, config, unflatten_dict(arrays, sep="/")


def _refuse_non_finite(path: PathLike, arrays: Mapping[str, np.ndarray]) -> None:
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise InputError(f"{path}: {name} holds values that are not finite")
