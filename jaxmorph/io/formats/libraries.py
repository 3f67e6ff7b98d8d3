"""The libraries of the `formats` extra, which load only when a file needs one."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from jaxmorph.io.validate import Malformed


def library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise Malformed(
            f"this format needs {name.partition('.')[0].removesuffix('modules')}; in jaxmorph's "
            'folder, run pip install ".[formats]"'
        ) from None


@contextmanager
def reading(kind: str) -> Iterator[None]:
    """These libraries report damage with many kinds of exception."""
    try:
        yield
    except (Malformed, PermissionError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:160]
        raise Malformed(f"is truncated, damaged or not a {kind} file ({cause})") from None
