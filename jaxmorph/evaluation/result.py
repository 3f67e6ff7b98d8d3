"""What an evaluation returns, prints and writes."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from jaxmorph.io.atomic import atomic_path

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Curves:
    """For each label, the share of a measure's values that are at most each threshold."""

    measure: str
    thresholds: list[float]
    shares: dict[str, list[float]]


@dataclass(frozen=True, repr=False)
class Evaluation:
    """`summary[group]` holds the means over a group of pairs; `print` shows them as a table."""

    summary: dict[str, dict[str, Any]]
    pairs: list[dict[str, Any]]
    curves: list[Curves]
    table: str
    settings: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        return self.table

    def save(self, path: Path) -> None:
        """Write the JSON file, and beside it a picture of the curves."""
        record = {"version": FORMAT_VERSION, "settings": self.settings} | asdict(self)
        del record["table"]
        with atomic_path(path) as temporary:
            temporary.write_text(json.dumps(record, indent=1, default=str), encoding="utf-8")
        _plot(path.with_suffix(".png"), self.curves)


def format_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Text to the left, numbers to the right."""
    lines = [header] + [[f"{x:.3f}" if isinstance(x, float) else str(x) for x in r] for r in rows]
    columns = [
        [(str.ljust if isinstance(first, str) else str.rjust)(cell, max(map(len, c))) for cell in c]
        for first, c in zip(rows[0], zip(*lines, strict=True), strict=True)
    ]
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def _plot(path: Path, panels: Sequence[Curves]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.6 * len(panels), 3.6), layout="constrained")
    for axes, curves in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        for label, shares in curves.shares.items():
            axes.plot(curves.thresholds, shares, label=label.replace("$", r"\$"))
        axes.set(xlabel=curves.measure, ylabel="share at or below", ylim=(0, 1.01))
        axes.set_xlim(curves.thresholds[0], curves.thresholds[-1])
        axes.grid(alpha=0.3)
        axes.legend(loc="lower right")
    with atomic_path(path) as temporary:
        figure.savefig(temporary, dpi=100)
