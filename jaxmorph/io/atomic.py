"""Outputs that appear whole or not at all, and never in an input's place."""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from jaxmorph.errors import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def scratch_folder(output: PathLike, *, inside: bool = False) -> Iterator[Path]:
    """A hidden folder beside `output`, or inside it, removed with its contents afterwards."""
    try:
        resolved = Path(os.path.realpath(output))
        parent = resolved if inside else resolved.parent
        parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=".jaxmorph-", dir=parent))
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    except OSError as error:
        raise InputError(f"{output}: cannot be written: {error.strerror or error}") from error


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Give a temporary path of the same name, which becomes `path` if the block succeeds.

    Missing parent folders are made, a symbolic link is written through, and a file that is
    replaced keeps its permissions.
    """
    destination = Path(os.path.realpath(path))
    _refuse_special_file(path)
    with scratch_folder(path) as scratch:
        temporary = scratch / Path(path).name
        yield temporary
        with open(temporary, "rb+") as file:
            os.fsync(file.fileno())
        if destination.exists():
            shutil.copymode(destination, temporary)
        os.replace(temporary, destination)


def check_output(
    output: PathLike, inputs: Iterable[object] = (), suffixes: Collection[str] | None = None
) -> Path:
    """Refuse, before any work, an output that cannot be written or would replace an input.

    Inputs that are not paths are ignored. `suffixes` lists the endings allowed, such as
    `".npz"`; `""` among them allows a folder, and `None` allows any file or folder.
    """
    path = Path(output)
    if suffixes is not None:
        if "" in suffixes and names_folder(output):
            if path.is_file():
                raise InputError(f"{path}: is a file, where a folder is needed")
        elif path.suffix.lower() in suffixes:
            _refuse_special_file(path)
        else:
            choices = ", ".join(suffix or "nothing (a folder)" for suffix in suffixes)
            raise InputError(f"{path}: the output's name must end in one of: {choices}")

    resolved = Path(os.path.realpath(path))
    existing = next(place for place in (resolved, *resolved.parents) if os.path.exists(place))
    if existing == resolved:
        for given in inputs:
            if isinstance(given, str | os.PathLike):
                _refuse_overlap(path, Path(given))
    elif not existing.is_dir():
        raise InputError(f"{path}: cannot be written, because {existing} is not a folder")
    folder = existing if existing.is_dir() else existing.parent
    if not (os.access(folder, os.W_OK | os.X_OK) and os.access(existing, os.W_OK)):
        raise InputError(f"{path}: cannot be written: permission denied")
    return path


def names_folder(output: PathLike) -> bool:
    """Whether `output` is a folder already, has no suffix, or ends in a slash."""
    return os.path.isdir(output) or not Path(output).suffix or str(output).endswith(("/", os.sep))


def _refuse_special_file(path: PathLike) -> None:
    # Renaming onto a device or a pipe would replace it with an ordinary file.
    if os.path.exists(path) and not os.path.isfile(path):
        what = "a folder" if os.path.isdir(path) else "a device or pipe"
        raise InputError(f"{path}: is {what}, where a file is needed")


def _refuse_overlap(output: Path, given: Path) -> None:
    if not given.exists():
        return
    resolved = output.resolve()
    if resolved.samefile(given):
        raise InputError(f"{output}: the output would replace the input {given}")
    if any(resolved.samefile(parent) for parent in given.resolve().parents):
        raise InputError(f"{output}: the output folder holds the input {given}; choose another")
