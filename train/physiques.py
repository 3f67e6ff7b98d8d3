"""Bodies beyond adult people in natural poses: children, apes, caricatures, and any pose."""

import numpy as np
from human_poses import ARMS, Turns, body_pose
from skinning import Figure, turn

# The bones of each part, and the joints at the ends of its axis. A side's are written for ".L".
PARTS = {
    "torso": (("root", "spine", "pelvis", "clavicle"), ("spine05", "neck01")),
    "neck": (("neck",), ("neck01", "head")),
    "head": (("head", "eye"), ("neck01", "head")),
    "upper arm": (("shoulder", "upperarm"), ("upperarm01.L", "lowerarm01.L")),
    "forearm": (("lowerarm",), ("lowerarm01.L", "wrist.L")),
    "hand": (("wrist", "metacarpal", "finger"), ("wrist.L", "finger3-1.L")),
    "thigh": (("upperleg",), ("upperleg01.L", "lowerleg01.L")),
    "shin": (("lowerleg",), ("lowerleg01.L", "foot.L")),
    "foot": (("foot", "toe"), ("foot.L", "toe3-1.L")),
}
# Length and girth of each part, against a person's.
APE = np.array(
    [(1.05, 1.5), (0.5, 1.7), (1.3, 1.3), (1.3, 1.7), (1.4, 1.8), (1.4, 1.6), (0.68, 1.4)]
    + [(0.65, 1.4), (1.2, 1.4)]
)
CHUBBY = np.array(
    [(0.95, 1.3), (0.6, 1.2), (1.2, 1.25), (0.9, 1.35), (0.9, 1.3), (1, 1.2), (0.85, 1.3)]
    + [(0.85, 1.3), (1, 1.15)]
)
_CURLED_LEGS = (
    (90, 10, 90),
    (110, 15, 130),
    (85, 5, 10),
    (70, 45, 120),
    (10, 5, 135),
    (60, 50, 20),
)


def reproportioned(body: Figure, sizes: np.ndarray) -> Figure:
    """`sizes` has a row of (length, girth) for each of `PARTS`."""
    stretches = {}
    for (prefixes, ends), (length, girth) in zip(PARTS.values(), sizes, strict=True):
        axis = body.joint(ends[1]) - body.joint(ends[0])
        for bone in body.bones:
            if bone.startswith(prefixes):
                along = axis * (-1 if bone.endswith(".R") else 1, 1, 1) / np.linalg.norm(axis)
                stretches[bone] = girth * np.eye(3) + (length - girth) * np.outer(along, along)
    return body.reshaped(stretches)


def random_sizes(rng: np.random.Generator, kind: np.ndarray | None, spread: float) -> np.ndarray:
    sizes = np.exp(rng.normal(0, spread, (len(PARTS), 2)) + rng.normal(0, spread, 2))
    return sizes if kind is None else sizes * kind ** rng.uniform(0.4, 1.15)


def any_pose(body: Figure, rng: np.random.Generator, stoop: float = 0) -> Turns:
    """A named pose with random turns added; one in four sits, kneels or curls up."""
    arms = tuple(rng.choice(list(ARMS), 2)) if rng.random() < 0.3 else None
    turns = body_pose(body, rng, arms=arms, sway=rng.uniform(0.7, 1.4))
    if curled := rng.random() < 0.25:
        legs = rng.integers(len(_CURLED_LEGS), size=2)[[0, rng.integers(2)]]
        for side, sign, leg in zip("LR", (1, -1), legs, strict=True):
            hip, spread, knee = np.array(_CURLED_LEGS[leg]) * rng.uniform(0.7, 1.05, 3)
            turns[f"upperleg01.{side}"] = turn(-hip) * turn(0, 0, sign * spread)
            turns[f"lowerleg01.{side}"] = turn(knee)
    lean = stoop + curled * rng.uniform(0, 35)
    for bone in ("spine01", "spine02", "spine03", "spine04"):
        turns[bone] *= turn(lean / 4)
    turns["neck03"] *= turn(-0.8 * stoop)
    wildness = rng.choice((0, 7, 16), p=(0.35, 0.4, 0.25))
    for side in "LR":
        for bone, freedom in (("upperarm01", 1.3), ("upperleg01", 0.8), ("wrist", 1), ("foot", 1)):
            turns[f"{bone}.{side}"] *= turn(*rng.normal(0, wildness * freedom, 3))
    return turns
