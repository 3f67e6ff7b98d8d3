"""`jit` for the whole calls, with each trace kept on disk. Tracing takes longer than a match."""

from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar

import jax
import numpy as np
from jax import export

from jaxmorph.geometry.cache import Arrays, cached

Result = TypeVar("Result")
Record = TypeVar("Record", bound=type)


def storable(record: Record) -> Record:
    """Let programs return this named tuple."""
    name = f"{record.__module__}.{record.__qualname__}"
    export.register_namedtuple_serialization(record, serialized_name=name)
    return record


@cache
def _code() -> str:
    """What a trace depends on besides its arguments and JAX's settings."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    stamps = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return repr((stamps, [version(name) for name in ("jax", "jaxlib", "flax")]))


def _loaded(function: Callable[..., Any], tree: Any, types: tuple, device: Any) -> Callable:
    def flat(*leaves: Any) -> Any:
        return function(*tree.unflatten(leaves))

    def trace() -> Arrays:
        exported = export.export(jax.jit(flat), platforms=[_platform(device)])(*types)
        return {"program": np.frombuffer(exported.serialize(), np.uint8)}

    name = f"{function.__module__}.{function.__qualname__}"
    facts = name, tree, types, device.device_kind, _settings(), _code()
    stored = cached("program1", [np.frombuffer(repr(facts).encode(), np.uint8)], trace)
    exported = export.deserialize(bytearray(stored["program"]))

    def call(*leaves: Any) -> Any:
        return exported.call(*leaves)

    call.__name__ = function.__name__
    return jax.jit(call)


def _platform(device: Any) -> str:
    return export.default_export_platform() if device.platform == "gpu" else device.platform


def _settings() -> tuple:
    return jax.config.jax_enable_x64, jax.config.jax_default_matmul_precision  # type: ignore[attr-defined]


def program(function: Callable[..., Result]) -> Callable[..., Result]:
    """For calls from the host. The function must run none of the user's code, which may change."""
    loaded: dict[tuple, Callable] = {}
    lock = Lock()

    def run(*arguments: Any) -> Result:
        leaves, tree = jax.tree.flatten(arguments)
        types = tuple(jax.ShapeDtypeStruct(t.shape, t.dtype) for t in map(jax.typeof, leaves))
        device = jax.device_put(0).device
        with lock:
            if (key := (tree, types, device.platform, _settings())) not in loaded:
                loaded[key] = _loaded(function, tree, types, device)
        return loaded[key](*leaves)

    return run
