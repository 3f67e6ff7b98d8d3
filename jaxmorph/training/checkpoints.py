"""Orbax checkpoints that are checked when read, and that suit any number of devices."""

import hashlib
import json
import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp

from jaxmorph.errors import InputError
from jaxmorph.training.devices import on_first_process
from jaxmorph.training.dispatch import State

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Position:
    """Steps done, and the stage and step at which the optimiser state was started."""

    step: int = 0
    stage: str | None = None
    optimizer_start: int = 0


def check_version(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path}: written in format version {version} by a newer jaxmorph, and this one "
            f"reads version {FORMAT_VERSION}. Upgrade jaxmorph to continue the run."
        )


class Checkpoints:
    """The last three checkpoints in a folder. Every process makes the same calls."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        options = ocp.CheckpointManagerOptions(
            preservation_policy=ocp.checkpoint_managers.LatestN(3),
            cleanup_tmp_directories=True,
            enable_async_checkpointing=False,
            lightweight_initialize=True,  # Else one damaged checkpoint hides the good ones.
        )
        self._manager = ocp.CheckpointManager(folder.resolve(), options=options)

    def close(self) -> None:
        self._manager.close()

    def save(self, state: State, position: Position) -> None:
        """Write a state held on the host. A failure leaves the earlier checkpoints as they are."""
        arrays = _named_arrays(state)
        header = {
            "format_version": FORMAT_VERSION,
            "position": asdict(position),
            "sha256": _digest(arrays, position),
        }
        items = ocp.args.Composite(
            header=ocp.args.JsonSave(header), arrays=ocp.args.PyTreeSave(arrays)
        )
        try:
            self._manager.save(position.step, args=items, force=True)
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
            raise InputError(
                f"{self._folder}: cannot save step {position.step}: {_summary(error)}. Earlier "
                "checkpoints are intact; the same command continues from the last of them."
            ) from error

    def restore(self, like: Callable[[Position], State]) -> tuple[State, Position] | None:
        """The latest sound checkpoint, on the host. Damaged later ones are moved aside."""
        damaged: dict[int, str] = {}
        for step in sorted(self._manager.all_steps(), reverse=True):
            try:
                arrays, position = self._read(step)
            except InputError:
                raise
            except Exception as error:  # Damage comes out of Orbax as many kinds of error.
                damaged[step] = f"checkpoint {step} is damaged ({_summary(error)})"
                continue
            state = self._as_state(arrays, like(position))
            if damaged:
                on_first_process(lambda: self._set_aside(damaged, position.step))  # noqa: B023
                self._manager.reload()
            return state, position
        if damaged:
            raise InputError(
                f"{self._folder}: nothing to resume from: {'; '.join(damaged.values())}. "
                "Train into a new folder."
            )
        return None

    def _read(self, step: int) -> tuple[dict[str, np.ndarray], Position]:
        folder = self._folder / str(step)
        header = json.loads((folder / "header" / "metadata").read_bytes())
        check_version(folder, header["format_version"])
        items = ocp.args.Composite(arrays=ocp.args.PyTreeRestore())
        arrays = self._manager.restore(step, args=items)["arrays"]
        position = Position(**header["position"])
        if _digest(arrays, position) != header["sha256"]:
            raise ValueError("its checksum does not match")
        return arrays, position

    def _as_state(self, arrays: dict[str, np.ndarray], like: State) -> State:
        wanted = _named_arrays(like)
        for name in sorted(wanted.keys() | arrays.keys()):
            stored, needed = (
                np.shape(x[name]) if name in x else "absent" for x in (arrays, wanted)
            )
            if stored != needed:
                raise InputError(
                    f"{self._folder}: made for another model: {name} is {stored} there "
                    f"and {needed} here"
                )
        return jax.tree.unflatten(jax.tree.structure(like), [arrays[name] for name in wanted])

    def _set_aside(self, damaged: dict[int, str], sound_step: int) -> None:
        aside = self._folder.with_name("damaged")
        aside.mkdir(exist_ok=True)
        for step, cause in damaged.items():
            (self._folder / str(step)).rename(aside / f"{step}-{len(list(aside.iterdir()))}")
            message = f"{self._folder}: {cause}; resuming from step {sound_step}"
            warnings.warn(message, stacklevel=2)


def _named_arrays(state: State) -> dict[str, np.ndarray]:
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): np.asarray(leaf)
        for path, leaf in jax.tree.leaves_with_path(state)
    }


def _digest(arrays: dict[str, np.ndarray], position: Position) -> str:
    digest = hashlib.sha256(json.dumps(asdict(position), sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(name.encode() + np.asarray(arrays[name]).tobytes())
    return digest.hexdigest()


def _summary(error: BaseException) -> str:
    """The root cause, without the source locations that TensorStore appends in brackets."""
    while error.__cause__ is not None:
        error = error.__cause__
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return text.splitlines()[0].split(" [source locations")[0]
