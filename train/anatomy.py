"""Four-legged animals as tapered capsules on a skeleton: Y up, facing +Z, left side at +X."""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Build:
    """Proportions, with hip to shoulder as 1. Thicknesses are radii; angles are in degrees."""

    chest: float = 0.27
    belly: float = 0.265
    rump: float = 0.24
    width: float = 0.85
    leg_length: float = 1.08
    leg: float = 0.036
    thigh: float = 0.085
    cannon: float = 0.33  # The share of the leg that lies below wrist and hock.
    foot: float = 0.052
    toe: float = 0.05
    neck_length: float = 0.58
    neck: float = 0.115
    neck_rise: float = 45
    head_length: float = 0.38
    skull: float = 0.105
    muzzle: float = 0.058
    head_drop: float = 45
    ear_length: float = 0.12
    ear: float = 0.028
    ear_spread: float = 20
    tail_length: float = 0.65
    tail: float = 0.035
    tail_tip: float = 0.035
    tail_drop: float = 40
    hump: float = 0
    horn: float = 0
    trunk: float = 0
    jaw_gap: float = 0
    leg_width: float = 0.85  # Side to side, as a share of a leg's depth.
    leg_bend: float = 1  # Scales the zigzag of the joints.
    flesh: float = 1  # Scales the fillets where legs and neck meet the body.

    def varied(self, rng: np.random.Generator, spread: float) -> "Build":
        """Another individual: each proportion changes by about `spread` of itself."""
        factors = {f.name: np.exp(spread * rng.uniform(-1, 1)) for f in fields(self)}
        bulk = np.exp(spread * rng.uniform(-1, 1))
        for name in ("chest", "belly", "rump", "leg", "thigh", "foot", "neck"):
            factors[name] = factors[name] ** 0.5 * bulk
        return replace(self, **{name: getattr(self, name) * f for name, f in factors.items()})


# fmt: off
SPECIES = {
    "horse": Build(),
    "pony": Build(
        chest=0.29, belly=0.28, rump=0.27, leg_length=1.0, leg=0.042, thigh=0.1, foot=0.06,
        neck_length=0.52, neck=0.13, neck_rise=35, head_length=0.36, ear_length=0.08,
        tail_length=0.5, tail=0.045, tail_tip=0.05, tail_drop=25),
    "deer": Build(
        chest=0.21, belly=0.21, rump=0.19, leg_length=1.02, leg=0.027, thigh=0.065, cannon=0.38,
        foot=0.034, neck_length=0.48, neck=0.07, neck_rise=55, head_length=0.27, skull=0.088,
        muzzle=0.04, head_drop=20, ear_length=0.16, ear_spread=50, tail_length=0.18, tail_tip=0.02),
    "cow": Build(
        chest=0.28, belly=0.3, rump=0.245, leg_length=0.78, leg=0.04, cannon=0.27, toe=0.04,
        neck_length=0.33, neck=0.13, neck_rise=15, head_length=0.28, skull=0.115, muzzle=0.068,
        head_drop=40, ear_length=0.13, ear_spread=90, tail_length=0.62, tail=0.024,
        tail_tip=0.024, tail_drop=50, horn=0.13),
    "camel": Build(
        chest=0.27, belly=0.29, rump=0.21, leg_length=1.4, leg=0.036, thigh=0.075, cannon=0.36,
        foot=0.065, toe=0.08, neck_length=0.88, neck=0.075, neck_rise=38, head_length=0.3,
        skull=0.095, muzzle=0.055, head_drop=5, ear_length=0.06, ear_spread=55, tail_length=0.42,
        tail=0.027, tail_tip=0.02, tail_drop=50, hump=0.22),
    "dog": Build(
        chest=0.25, belly=0.195, rump=0.18, width=0.8, leg_length=0.88, leg=0.042, thigh=0.075,
        cannon=0.2, foot=0.05, toe=0.09, neck_length=0.38, neck=0.115, neck_rise=40,
        head_length=0.31, skull=0.13, muzzle=0.047, head_drop=12, ear_length=0.15, ear=0.045,
        ear_spread=25, tail_length=0.6, tail=0.04, tail_tip=0.028, tail_drop=15, jaw_gap=28),
    "cat": Build(
        chest=0.195, belly=0.19, rump=0.18, width=0.82, leg_length=0.7, leg=0.042, thigh=0.075,
        cannon=0.2, foot=0.05, toe=0.07, neck_length=0.27, neck=0.105, neck_rise=30,
        head_length=0.14, skull=0.13, muzzle=0.056, head_drop=20, ear_length=0.1, ear=0.045,
        ear_spread=28, tail_length=0.88, tail=0.033, tail_tip=0.025, tail_drop=5),
    "lion": Build(
        chest=0.245, belly=0.22, rump=0.195, width=0.8, leg_length=0.76, leg=0.054, thigh=0.09,
        cannon=0.19, foot=0.066, toe=0.08, neck_length=0.33, neck=0.14, neck_rise=22,
        head_length=0.22, skull=0.145, muzzle=0.075, head_drop=20, ear_length=0.065, ear=0.042,
        ear_spread=42, tail_length=0.85, tail=0.028, tail_tip=0.028, tail_drop=35),
    "hippo": Build(
        chest=0.31, belly=0.35, rump=0.31, width=0.95, leg_length=0.64, leg=0.072, thigh=0.115,
        cannon=0.2, foot=0.08, toe=0.04, neck_length=0.3, neck=0.2, neck_rise=3, head_length=0.33,
        skull=0.18, muzzle=0.125, head_drop=25, ear_length=0.065, ear_spread=40, tail_length=0.22,
        tail=0.033, tail_tip=0.02, tail_drop=45),
    "elephant": Build(
        chest=0.39, belly=0.42, rump=0.37, width=0.9, leg_length=1.15, leg=0.095, thigh=0.135,
        cannon=0.25, foot=0.115, toe=0.02, neck_length=0.4, neck=0.23, neck_rise=18,
        head_length=0.27, skull=0.24, muzzle=0.115, head_drop=35, ear_length=0.25, ear=0.17,
        ear_spread=90, tail_length=0.6, tail=0.03, tail_tip=0.022, tail_drop=50, trunk=0.85),
}
# fmt: on


class Capsule(NamedTuple):
    """The first capsule of a bone starts at that bone's joint."""

    bone: str
    parent: str | None
    start: np.ndarray
    end: np.ndarray
    radii: tuple[float, float]
    squash: np.ndarray
    blend: float


def _ahead(degrees_up: float) -> np.ndarray:
    return np.array([0, np.sin(np.radians(degrees_up)), np.cos(np.radians(degrees_up))])


def _chain(
    name: str,
    parent: str | None,
    points: ArrayLike,
    radii: ArrayLike,
    blend: float = 0.02,
    squash: ArrayLike = (1, 1, 1),
) -> list[Capsule]:
    """Bones `name0`, `name1`, ... through the points. Only the first blends widely."""
    points, radii = np.asarray(points, float), np.asarray(radii, float)
    return [
        Capsule(
            f"{name}{k}",
            f"{name}{k - 1}" if k else parent,
            points[k],
            points[k + 1],
            (radii[k], radii[k + 1]),
            np.asarray(squash, float),
            0.012 if k else blend,
        )
        for k in range(len(points) - 1)
    ]


def _curve(start: np.ndarray, length: float, angles: ArrayLike) -> np.ndarray:
    steps = np.array([_ahead(angle) for angle in np.asarray(angles)])
    return np.vstack([start, start + np.cumsum(steps, axis=0) * length / len(steps)])


def _legs(b: Build, side: str, sign: int) -> list[Capsule]:
    ground = -b.leg_length
    capsules = []
    for name, parent, girth, depths, bulk, rise in (
        ("fore", "spine2", b.chest, (0.47, 0.4, 0.43, 0.43), 1.0, 1.0),
        ("hind", "spine0", b.rump, (-0.48, -0.38, -0.6, -0.57), 1.35, 1.2),
    ):
        x = sign * max(0.56 * girth * b.width, 1.235 * b.thigh * b.leg_width + 0.025)
        depths = depths[0] + b.leg_bend * (np.array(depths) - depths[0])
        ankle = ground + b.foot + 0.045
        wrist = ankle + rise * (b.cannon * b.leg_length - 0.07)
        points = [
            (0.8 * x, 0.02, depths[0]),
            (1.12 * x, min(-0.95 * girth, 0.3 * ground), depths[1]),
            (x, wrist, depths[2]),
            (x, ankle, depths[3]),
            (x, ground + b.foot, depths[3] + b.toe),
        ]
        radii = [1.55 * b.thigh * bulk, b.thigh * bulk, 1.1 * b.leg, b.leg, b.foot]
        leg = _chain(f"{name}_{side}", parent, points, radii, 0.05 * b.flesh, (b.leg_width, 1, 1))
        knobs = [
            c._replace(end=c.start + [0, -0.01, 0], radii=(b.leg + 0.01,) * 2) for c in leg[2:]
        ]
        capsules += leg + knobs
    return capsules


def capsules_of(b: Build) -> list[Capsule]:
    """The same parts in the same order for every individual of a species."""
    narrow = (b.width, 1, 1)
    back = [(0, 0, -0.45), (0, 0.9 * (b.rump - b.belly) - 0.02, -0.12), (0, -0.04, 0.15)]
    girths = [b.rump, b.belly, (b.belly + b.chest) / 2, b.chest]
    parts = _chain("spine", None, [*back, (0, -0.02, 0.38)], girths, squash=narrow)
    if b.hump:
        top = [(0, 0.1, 0), (0, 0.1 + b.hump, -0.03)]
        parts += _chain("hump", "spine1", top, [b.hump, 0.6 * b.hump], 0.1, narrow)

    bow = 35 if b.hump else -6
    neck = _curve(np.array([0, 0.04, 0.48]), b.neck_length, b.neck_rise + bow * np.arange(-1, 2))
    base = (b.neck + 0.85 * b.chest) / 2
    taper = [base, 0.45 * base + 0.55 * b.neck, 1.1 * b.neck, b.neck]
    parts += _chain("neck", "spine2", neck, taper, 0.06 * b.flesh, (0.8, 1, 1))

    forward, up = _ahead(-b.head_drop), _ahead(90 - b.head_drop)
    skull = neck[-1] + 0.03 * forward
    head = [skull, skull + 0.4 * b.head_length * forward, skull + b.head_length * forward]
    cheek = 0.5 * (b.skull + b.muzzle)
    parts += _chain("head", "neck2", head, [b.skull, cheek, b.muzzle], 0.03, (0.88, 1, 1))
    if b.jaw_gap:
        jaw = _curve(skull - 0.45 * b.skull * up, 0.88 * b.head_length, [-b.head_drop - b.jaw_gap])
        parts += _chain("jaw", "head0", jaw, [0.5 * b.skull, 0.55 * b.muzzle], 0.01)
    if b.trunk:
        trunk = _curve(head[-1], b.trunk, [-55, -70, -80, -75])
        parts += _chain("trunk", "head1", trunk, b.muzzle * np.linspace(0.95, 0.35, 5))

    root = np.array([0, 0.55 * b.rump, -0.45 - 0.75 * b.rump])
    tail = _curve(root, b.tail_length, 180 + b.tail_drop * np.array([0.6, 1, 1.25, 1.3]))
    thickness = [b.tail, b.tail, 0.6 * (b.tail + b.tail_tip), 1.1 * b.tail_tip, 0.75 * b.tail_tip]
    parts += _chain("tail", "spine0", tail, thickness, 0.03)

    for side, sign in (("left", 1), ("right", -1)):
        parts += _legs(b, side, sign)
        spread = np.radians(b.ear_spread)
        outward = np.array([sign * np.sin(spread), np.cos(spread), 0])
        seat = outward + [0.25 * sign, 0.3, -0.1]
        seat = skull + 0.8 * b.skull * seat / np.linalg.norm(seat)
        flat = (1, 1, min(1, 0.03 / b.ear))
        radii = [0.6 * b.ear, b.ear] if b.trunk else [1.15 * b.ear, 0.55 * b.ear]
        ear = [seat, seat + b.ear_length * outward]
        parts += _chain(f"ear_{side}", "head0", ear, radii, 0.015, flat)
        if b.horn:
            seat = skull + b.skull * np.array([0.35 * sign, 0.75, 0.3])
            horn = [seat, seat + b.horn * np.array([0.5 * sign, 0.8, 0.3])]
            parts += _chain(f"horn_{side}", "head0", horn, [0.026, 0.016], 0.01)
    return parts
