"""One way to check settings: by their annotations, then by each class's own ranges."""

import json
import math
from dataclasses import fields, is_dataclass
from numbers import Integral, Real
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from jaxmorph.errors import InputError

_PLAIN: dict[Any, tuple[Any, str]] = {
    int: (Integral, "a whole number"),
    float: (Real, "a finite number"),
    bool: (bool, "true or false"),
    str: (str | Path, "text"),
    Path: (str | Path, "a path"),
    type(None): (type(None), "None"),
}


def _fits(value: Any, annotation: Any) -> bool:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return isinstance(value, str) and value in arguments
    if origin in (Union, UnionType):
        return any(_fits(value, option) for option in arguments)
    if origin is tuple:
        return isinstance(value, tuple) and all(_fits(item, arguments[0]) for item in value)
    if annotation is bool:
        return value in (True, False)
    accepted = _PLAIN.get(annotation, (annotation,))[0]
    return isinstance(value, accepted) and not (
        isinstance(value, Real) and not math.isfinite(value)
    )


def _described(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return f"one of {', '.join(arguments)}"
    if origin in (Union, UnionType):
        return " or ".join(map(_described, arguments))
    if origin is tuple:
        return f"a list, each {_described(arguments[0])}"
    return _PLAIN[annotation][1] if annotation in _PLAIN else f"of type {annotation.__name__}"


class Settings:
    """The base of every frozen dataclass of settings."""

    def __post_init__(self) -> None:
        for field in fields(self):  # type: ignore[arg-type]
            # YAML and JSON give lists, but settings are static arguments and must be hashable.
            if isinstance(value := getattr(self, field.name), list):
                object.__setattr__(self, field.name, value := tuple(value))
            self.require(field.name, _fits(value, field.type), _described(field.type))
        self.check()

    def check(self) -> None:
        """Whatever the annotations cannot say."""

    def require(self, name: str, holds: bool, what: str) -> None:
        if not holds:
            raise InputError(f"{name} must be {what}, not {getattr(self, name)!r}")

    def require_positive(self, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            least = min(value, default=0) if isinstance(value, tuple) else value
            self.require(name, value is None or least > 0, "above 0")

    def require_within(self, name: str, least: float, most: float = math.inf) -> None:
        value = getattr(self, name)
        what = f"{least} or more" if most == math.inf else f"from {least} to {most}"
        self.require(name, value is None or least <= value <= most, what)


def as_plain(value: Any) -> Any:
    """Settings as JSON values. A Flax module gives its name and those fields that are plain."""
    if isinstance(value, Settings):
        return {field.name: as_plain(getattr(value, field.name)) for field in fields(value)}  # type: ignore[arg-type]
    if is_dataclass(value):
        own = {k: v for k, v in vars(value).items() if isinstance(v, Real | str) and k != "name"}
        return {"module": type(value).__qualname__} | as_plain(own)
    return json.loads(json.dumps(value, default=lambda item: getattr(item, "item", item.__str__)()))
