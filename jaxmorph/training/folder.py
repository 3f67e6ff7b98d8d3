"""A run folder: what it was started with, who may write to it, and its metrics log."""

import hashlib
import json
import math
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from flax.traverse_util import flatten_dict

from jaxmorph.datasets.benchmarks import training_files
from jaxmorph.errors import InputError
from jaxmorph.io.atomic import atomic_path
from jaxmorph.io.read import shape_files
from jaxmorph.settings import as_plain
from jaxmorph.training.checkpoints import FORMAT_VERSION, check_version
from jaxmorph.training.config import TrainConfig
from jaxmorph.training.devices import on_first_process

# Settings that may change between the pieces of a run. The data is compared by content.
_FREE = {"data", "steps", "batch", "minutes", "save_every_seconds"}
_FREE |= {"resident_gigabytes", "steps_per_dispatch"}


@dataclass(frozen=True)
class Record:
    """The contents of run.json. `files` holds the name and SHA-256 of each training file.

    The defaults of `steps`, `batches` and `architecture` depend on the hardware, so they are
    settled when the run starts.
    """

    config: dict[str, Any]
    steps: int
    batches: list[int]
    files: dict[str, str]
    architecture: dict[str, Any]
    format_version: int = FORMAT_VERSION


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.checkpoints = self.path / "checkpoints"
        self.weights = self.path / "weights.safetensors"
        self._record = self.path / "run.json"
        self._metrics = self.path / "metrics.jsonl"
        self._lock = self.path / ".lock"

    def earlier_record(self) -> Record | None:
        """The record of a run that has saved something. Refuses a folder that is not a run."""
        if not self.path.exists():
            return None
        if not self.path.is_dir():
            raise InputError(f"{self.path}: is a file, and a run needs a folder")
        if not self._record.exists():
            if any(not entry.name.startswith(".") for entry in self.path.iterdir()):
                raise InputError(
                    f"{self.path}: holds other files and is not a training run (it has no "
                    "run.json). Name a new or empty folder."
                )
            return None
        try:
            stored = json.loads(self._record.read_bytes())
            check_version(self._record, stored["format_version"])
            record = Record(**stored)
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
            raise InputError(f"{self._record}: damaged, or not from jaxmorph ({error})") from error
        if any(entry.name.isdigit() for entry in self.checkpoints.glob("*")):
            return record
        if self.weights.exists():
            raise InputError(
                f"{self.path}: has weights but no checkpoints, so it cannot be resumed. "
                "Train into a new folder."
            )
        return None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other trainers out. The system frees the lock if this one is killed."""

        def acquire() -> None:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                held.enter_context(FileLock(self._lock, timeout=0))
            except Timeout as error:
                raise InputError(f"{self.path}: another process is training here") from error

        with ExitStack() as held:
            on_first_process(acquire)
            yield

    def create(self, record: Record) -> None:
        """Write the record before all else, so that whatever a kill leaves is known as a run."""
        if self.earlier_record() is not None:
            raise InputError(f"{self.path}: another process has trained here in the meantime")
        self._write(record)

    def begin(self, record: Record, step: int) -> None:
        """Store the record, and drop the log's lines for steps that will be done again."""
        for scratch in self.path.glob(".jaxmorph-*"):  # Left by a kill inside `atomic_path`.
            shutil.rmtree(scratch, ignore_errors=True)
        self._write(record)
        with self._metrics.open("a+b") as log:
            log.seek(0)
            kept = sum(len(line) for _, line in zip(range(step), log, strict=False))
            log.truncate(kept)

    def _write(self, record: Record) -> None:
        with atomic_path(self._record) as temporary:
            temporary.write_text(json.dumps(asdict(record), indent=2) + "\n")

    def log(self, rows: Sequence[Mapping[str, Any]]) -> None:
        """Append one line for each step. JSON has no NaN, so such values become null."""
        with self._metrics.open("a") as log:
            for row in rows:
                bad = [k for k, v in row.items() if isinstance(v, float) and not math.isfinite(v)]
                log.write(json.dumps({**row, **dict.fromkeys(bad)}) + "\n")


def stored_config(config: TrainConfig) -> dict[str, Any]:
    """The config as JSON values, without the other method's recipe."""
    settings = as_plain(config) | {"data": str(config.data.resolve())}
    del settings["dispvox" if config.method == "neuromorph" else "neuromorph"]
    return settings


def file_digests(data: Path) -> dict[str, str]:
    if not data.exists():
        raise InputError(f"{data}: no such file or folder")
    digests = {}
    for path in training_files(data) if data.is_dir() else [data]:
        with path.open("rb") as file:
            name = path.relative_to(data).as_posix() if data.is_dir() else path.name
            digests[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return digests


def check_same_run(path: Path, record: Record, config: TrainConfig, files: dict[str, str]) -> None:
    """Refuse to continue a run with other settings or other data, naming the differences."""
    before, now = (flatten_dict(c, sep=".") for c in (record.config, stored_config(config)))
    differences = [
        f"{name} was {before[name]} and is now {value}"
        for name, value in now.items()
        if name in before and name not in _FREE and before[name] != value
    ]
    if config.batch is not None and set(record.batches) != {config.batch}:
        differences.append(f"batch was {max(record.batches)} and is now {config.batch}")
    old, new = record.files, files
    if config.data.is_dir():
        # Runs from 0.1.0 also list a benchmark's held-out shapes.
        every = {path.relative_to(config.data).as_posix() for path in shape_files(config.data)}
        old = {name: digest for name, digest in old.items() if name in new or name not in every}
    if list(new.values()) != list(old.values()):
        changes = [f"{name} is gone" for name in old if name not in new]
        changes += [f"{name} is new" for name in new if name not in old]
        changes += [f"{name} has changed" for name in new if old.get(name, new[name]) != new[name]]
        more = f" and {len(changes) - 3} more" if len(changes) > 3 else ""
        differences.append(f"in {config.data}, {', '.join(changes[:3])}{more}")
    if differences:
        raise InputError(
            f"{path}: cannot resume, because {'; '.join(differences)}. "
            "Undo that, or train into a new folder."
        )
