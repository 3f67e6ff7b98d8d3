"""Natural poses for anny's rig: Y up, facing +Z, left side at +X. Angles are in degrees."""

import numpy as np
from scipy.spatial.transform import Rotation
from skinning import Figure, turn

Turns = dict[str, Rotation]

# A left arm: where the upper arm points, which way the elbow bends, and by how much.
ARMS = {
    "down": ((0.3, -1, 0), (0, 0, 1), (5, 35)),
    "apart": ((0.75, -1, 0), (0, 0, 1), (5, 45)),
    "out": ((1, 0, 0.05), (0, 0.3, 1), (0, 30)),
    "up": ((0.35, 1, 0.15), (-1, 0, -0.3), (0, 45)),
    "raised": ((1, 0.8, 0.2), (-0.5, 1, 0), (0, 50)),
    "forward": ((0.2, 0, 1), (-0.5, 1, 0), (0, 45)),
    "reaching": ((0.25, -0.7, 0.8), (-0.3, 1, 0.5), (5, 70)),
    "back": ((0.35, -1, -0.6), (0, 0, 1), (5, 70)),
    "carrying": ((0.3, -1, 0.1), (0, 0, 1), (60, 125)),
    "hands up": ((1, 0, 0.2), (0, 1, 0.2), (65, 110)),
    "on head": ((0.9, 0.7, 0.3), (-1, 0.6, 0), (85, 125)),
    "on hip": ((0.9, -0.9, -0.35), (-1, -0.6, 0.6), (70, 105)),
    "at chest": ((0.7, -0.45, 0.6), (-1, 0.2, 0.5), (70, 120)),
    "hanging": ((1, -0.15, 0), (0, -1, 0.5), (50, 100)),
}
# Hip flexion, hip spread and knee flexion of one leg and of the other, then the forward lean.
STANCES = {
    "standing": ((0, 0, 3), (0, 0, 3), 0),
    "astride": ((0, 14, 3), (0, 14, 3), 0),
    "walking": ((25, 0, 12), (-15, 0, 20), 3),
    "running": ((45, 0, 50), (-20, 0, 65), 10),
    "lunge": ((60, 3, 65), (-25, 3, 20), 8),
    "side lunge": ((40, 25, 60), (0, 28, 3), 15),
    "crouch": ((40, 6, 55), (40, 6, 55), 18),
    "squat": ((75, 14, 100), (75, 14, 100), 25),
    "knee up": ((75, 6, 85), (0, 0, 5), 0),
    "heel up": ((0, 3, 90), (0, 0, 5), 5),
    "kick": ((50, 5, 12), (-3, 0, 8), -5),
    "leg out": ((8, 35, 15), (0, 0, 5), 0),
    "bowing": ((5, 3, 10), (5, 3, 10), 45),
}


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / np.linalg.norm(vector)


def _about(axis: np.ndarray, degrees: float) -> Rotation:
    return Rotation.from_rotvec(_unit(axis) * degrees, degrees=True)


def palm_axes(body: Figure) -> np.ndarray:
    """Rows: across the left palm, along the fingers, and out of the palm."""
    along = _unit(body.joint("finger3-1.L") - body.joint("wrist.L"))
    out = _unit(np.cross(body.joint("finger5-1.L") - body.joint("finger2-1.L"), along))
    out *= -np.sign(out[1])  # The palm faces down at rest.
    return np.array([np.cross(along, out), along, out])


def left_fingers(body: Figure, rng: np.random.Generator, grip: float, spread: float) -> Turns:
    """`grip` runs from 0 (open) to 1 (fist); each finger differs from it by about `spread`."""
    _, _, out = palm_axes(body)
    turns = {}
    for finger, reach in enumerate([(15, 30, 45)] + 4 * [(60, 75, 45)], start=1):
        curl = np.clip(grip + spread * rng.normal(), -0.15, 1)
        along = body.joint(f"finger{finger}-3.L") - body.joint(f"finger{finger}-2.L")
        towards = out
        if finger == 1:
            towards = out + _unit(body.joint("finger5-1.L") - body.joint("finger2-1.L"))
        for k, angle in enumerate(reach, start=1):
            flexion = curl * angle * rng.uniform(0.7, 1.1)
            turns[f"finger{finger}-{k}.L"] = _about(np.cross(along, towards), flexion)
        turns[f"finger{finger}-1.L"] *= _about(out, 12 * spread * rng.normal())
    return turns


def _left_arm(body: Figure, name: str, rng: np.random.Generator) -> Turns:
    direction, bend, flexion = ARMS[name]
    direction = _unit(_unit(np.array(direction)) + rng.normal(0, 0.13, 3))
    hinge = _unit(np.cross(direction, _unit(np.array(bend)) + rng.normal(0, 0.2, 3)))
    upper = _unit(body.joint("lowerarm01.L") - body.joint("upperarm01.L"))
    lower = _unit(body.joint("wrist.L") - body.joint("lowerarm01.L"))
    rest_hinge = _unit(np.cross(upper, lower))
    whole, _ = Rotation.align_vectors([direction, hinge], [upper, rest_hinge])

    # The shoulder girdle follows a raised arm, and the twist spreads along the upper arm.
    girdle = turn(0, -9 * direction[2], 10 * max(direction[1] + 0.6, -0.2))
    arm = (girdle * girdle).inv() * whole
    swing, _ = Rotation.align_vectors(arm.apply(upper), upper)
    half_twist = (swing.inv() * arm) ** 0.5
    roll = _about(lower, rng.normal(0, 18))
    elbow = rng.uniform(*flexion) - np.degrees(np.arccos(upper @ lower))
    return {
        "clavicle.L": girdle,
        "shoulder01.L": girdle,
        "upperarm01.L": swing * half_twist,
        "upperarm02.L": half_twist,
        "lowerarm01.L": _about(rest_hinge, elbow),
        "lowerarm02.L": roll,
        "wrist.L": roll * turn(*rng.normal(0, 11, 3)),
    } | left_fingers(body, rng, rng.uniform(-0.15, 0.45), 0.06)


def _left_leg(angles: tuple[int, int, int], tilt: float, rng: np.random.Generator) -> Turns:
    hip, spread, knee = np.array(angles) * rng.uniform(0.7, 1.1) + rng.normal(0, (5, 3, 4))
    ankle = np.clip(hip - knee, -25, 10) if knee < 2 * abs(hip) else rng.uniform(-5, 25)
    return {
        "upperleg01.L": turn(-hip - tilt) * turn(0, 0, spread - 1) * turn(0, rng.normal(6, 9)),
        "lowerleg01.L": turn(max(knee, -2)),
        "foot.L": turn(ankle + rng.normal(0, 6), rng.normal(0, 5)),
    }


def _mirrored(turns: Turns) -> Turns:
    return {
        bone.replace(".L", ".R"): Rotation.from_rotvec(rotation.as_rotvec() * (1, -1, -1))
        for bone, rotation in turns.items()
    }


def body_pose(
    body: Figure,
    rng: np.random.Generator,
    stance: str | None = None,
    arms: tuple[str, str] | None = None,
    sway: float = 1.0,
) -> Turns:
    """A named stance and arms, or random ones. `sway` scales the bends of torso and head."""
    stance = stance or rng.choice([*STANCES, *4 * ["standing"], "walking", "astride"])
    if arms is None:
        left, right = rng.choice([*ARMS, "down", "down", "apart"], 2)
        arms = (left, left if rng.random() < 0.5 else right)
    *legs, lean = STANCES[stance]
    legs = legs[:: rng.choice((1, -1))]
    sway *= rng.choice((0.5, 1, 2), p=(0.45, 0.35, 0.2))
    torso = sway * rng.normal(0, (7, 16, 7)) + (lean * rng.uniform(0.6, 1.2), 0, 0)
    torso = torso.clip((-20, -65, -30), (65, 65, 30))
    head = sway * rng.normal(0, (10, 18, 6))
    tilt = 0.4 * torso[0]

    turns = {"root": turn(tilt)}
    turns |= {f"spine0{k}": turn(*(torso - (tilt, 0, 0)) / 4) for k in (1, 2, 3, 4)}
    turns |= {bone: turn(*head.clip(-55, 55) / 3) for bone in ("neck01", "neck03", "head")}
    turns |= _left_arm(body, arms[0], rng) | _left_leg(legs[0], tilt, rng)
    return turns | _mirrored(_left_arm(body, arms[1], rng) | _left_leg(legs[1], tilt, rng))
