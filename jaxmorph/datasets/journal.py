"""Finished work on the members of a collection, kept so that a killed run can resume."""

import json
import shutil
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import jax
import numpy as np

from jaxmorph.geometry.cache import Arrays, cached, digest_of
from jaxmorph.models.store import Model


class Journal:
    """Entries hold for one set of `settings`. Without a folder, nothing is kept."""

    def __init__(self, folder: Path | None, model: Model | None, *settings: object) -> None:
        weights = digest_of("weights", dict(enumerate(map(np.asarray, jax.tree.leaves(model)))))
        self._folder = folder
        self._settings = json.dumps([version("jaxmorph"), weights, *settings], default=repr)

    def once(
        self, name: str, inputs: list[str | np.ndarray], compute: Callable[[], Arrays]
    ) -> Arrays:
        if self._folder is None:
            return compute()
        return cached(name, list(map(np.asarray, [self._settings, *inputs])), compute, self._folder)

    def discard(self) -> None:
        if self._folder is not None:
            shutil.rmtree(self._folder, ignore_errors=True)
