"""Animals between and beyond the named species, in poses beyond the gaits."""

from dataclasses import astuple, fields, replace

import numpy as np
from anatomy import SPECIES, Build
from creatures import creature_pose
from scipy.spatial.transform import Rotation
from skinning import Figure, turn

# fmt: off
MORE_SPECIES = {
    "wolf": replace(
        SPECIES["dog"], chest=0.27, belly=0.22, rump=0.2, leg_length=0.85, leg=0.05, thigh=0.085,
        foot=0.058, neck_length=0.32, neck=0.16, neck_rise=15, head_length=0.28, skull=0.15,
        muzzle=0.055, tail=0.055, tail_tip=0.07, tail_drop=45, jaw_gap=0),
    "fox": replace(
        SPECIES["dog"], chest=0.23, belly=0.21, rump=0.2, leg_length=0.75, leg=0.045,
        neck_length=0.3, neck=0.14, head_length=0.25, skull=0.16, ear_length=0.17, ear=0.06,
        tail_length=0.8, tail=0.075, tail_tip=0.1, tail_drop=30, jaw_gap=0),
    "maned lion": replace(
        SPECIES["lion"], chest=0.29, neck=0.25, neck_length=0.36, skull=0.18, head_length=0.26),
    "bear": replace(
        SPECIES["lion"], chest=0.33, belly=0.35, rump=0.32, width=0.9, leg=0.085, thigh=0.12,
        foot=0.085, toe=0.11, neck=0.2, neck_rise=5, head_length=0.28, skull=0.18, muzzle=0.065,
        tail_length=0.08, tail=0.04),
    "pig": replace(
        SPECIES["hippo"], chest=0.28, belly=0.3, rump=0.28, width=0.8, leg_length=0.6, leg=0.045,
        thigh=0.1, foot=0.048, skull=0.16, muzzle=0.06, ear_length=0.16, ear=0.06, tail=0.022),
    "rhino": replace(
        SPECIES["hippo"], leg_length=0.78, head_length=0.4, muzzle=0.1, head_drop=40,
        ear_length=0.15, ear=0.04, tail_length=0.4),
    "bison": replace(
        SPECIES["cow"], chest=0.4, belly=0.3, rump=0.24, width=0.72, leg_length=0.85, neck=0.24,
        neck_rise=-8, skull=0.18, muzzle=0.085, head_drop=60, tail_length=0.35),
    "calf": replace(
        SPECIES["cow"], leg_length=0.92, leg=0.048, foot=0.058, ear_length=0.2, ear=0.045, horn=0),
    "giraffe": replace(
        SPECIES["deer"], chest=0.34, belly=0.3, rump=0.26, leg_length=1.8, leg=0.045, thigh=0.09,
        foot=0.06, neck_length=1.6, neck=0.085, neck_rise=58, head_length=0.36, skull=0.11,
        muzzle=0.05, tail_length=0.7, tail_drop=60, horn=0.14),
}
# fmt: on
# It has only the parts that every animal has, so that its points can label them all.
COMMON_BUILD = replace(SPECIES["pony"], leg_length=0.9, neck_length=0.42, ear_length=0.12)
_OPTIONAL = ("hump", "horn", "trunk", "jaw_gap")


def random_breed(rng: np.random.Generator) -> Build:
    """Mostly one species, with some of another, and with the fleshier limbs of real animals."""
    species = list((SPECIES | MORE_SPECIES).values())
    first, second = (species[k] for k in rng.integers(len(species), size=2))
    share = rng.uniform(0, 0.5, len(fields(Build))) * rng.random()
    mixed = Build(*((1 - share) * astuple(first) + share * astuple(second)))
    build = replace(mixed, **{name: getattr(first, name) for name in _OPTIONAL}).varied(rng, 0.14)
    stout, leg_width = rng.uniform(1, 1.55) if build.leg < 0.06 else 1, rng.uniform(0.55, 0.85)
    return replace(
        build,
        leg=stout * build.leg,
        foot=max(build.foot, 1.05 * stout * build.leg),
        thigh=build.thigh * rng.uniform(1, (0.85 / leg_width) ** 0.8),
        leg_length=build.leg_length * rng.uniform(0.88, 1.03),
        leg_width=leg_width,
        leg_bend=rng.uniform(0.4, 1.3),
        flesh=rng.uniform(1, 2.4),
        neck=build.neck * rng.uniform(0.85, 1.2),
        skull=build.skull * rng.uniform(1, 1.2),
        muzzle=build.muzzle * rng.uniform(1, 1.2),
        ear=build.ear * rng.uniform(1.1, 1.7),
        ear_length=build.ear_length + rng.uniform(0.01, 0.06),
        tail=build.tail * rng.uniform(1, 1.4),
        tail_tip=build.tail_tip * rng.uniform(1, 1.6),
        jaw_gap=rng.uniform(18, 45) * (not build.trunk and rng.random() < 0.25),
    )


def free_pose(figure: Figure, rng: np.random.Generator) -> dict[str, Rotation]:
    """A gait, often toned down, with the head turned or grazing and the tail hanging."""
    vigour = rng.choice((0.4, 0.7, 1.0, 1.2))
    turns = {bone: turned**vigour for bone, turned in creature_pose(figure, rng).items()}
    looking = rng.normal((3, 0, 0), (12, 16, 6)) * rng.choice((0.4, 1))
    arching, hanging = rng.normal(0, (5, 7, 5)), rng.uniform(-48, 5)
    for bone in turns:
        if bone.startswith(("neck", "head")):
            extra = looking * (-0.7 if bone == "head0" else 1, 1, 1)
        elif bone.startswith("spine"):
            extra = arching
        elif bone == "tail0":
            extra = np.array([hanging, 0, 0])
        else:
            extra = rng.normal(0, (9, 4, 4))
        turns[bone] = turns[bone] * turn(*extra)
    return turns | {f"ear_{side}0": turn(*rng.normal(0, 16, 3)) for side in ("left", "right")}
