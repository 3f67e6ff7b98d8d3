"""The reports of a track and of an atlas, which name their frames and shapes."""

from collections.abc import Sequence
from dataclasses import dataclass


def _text(rows: dict[str, object], problems: Sequence[str]) -> str:
    lines = [
        f"{name:<20}{(', '.join(value) or 'none') if isinstance(value, tuple) else value}"
        for name, value in rows.items()
    ]
    return "\n".join(lines + [f"FAILED: {problem}" for problem in problems])


@dataclass(frozen=True)
class TrackReport:
    """`recovered` frames did not follow from the one before. `lost` ones could not be matched."""

    frames: int
    recovered: tuple[str, ...]
    lost: tuple[str, ...]

    @property
    def problems(self) -> tuple[str, ...]:
        return (f"{len(self.lost)} of {self.frames} frames could not be matched",) * bool(self.lost)

    def __str__(self) -> str:
        rows = {
            "frames": self.frames,
            "found afresh": self.recovered,
            "lost, and filled in": self.lost,
        }
        return _text(rows, self.problems)


@dataclass(frozen=True)
class AtlasReport:
    """`mended` shapes were matched through a neighbour. `failed` ones are not in the model."""

    shapes: int
    template: str
    expected_error: float
    mended: tuple[str, ...]
    failed: tuple[str, ...]

    @property
    def problems(self) -> tuple[str, ...]:
        return (f"{', '.join(self.failed)} could not be matched",) * bool(self.failed)

    def __str__(self) -> str:
        rows = {
            "shapes": self.shapes,
            "template": self.template,
            "expected error": f"{self.expected_error:.1%} of the root of the area, in the median",
            "mended": self.mended,
            "left out": self.failed,
        }
        return _text(rows, self.problems)
