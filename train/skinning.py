"""A surface on a skeleton, and its poses."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial.transform import Rotation


@dataclass(frozen=True, eq=False)
class Figure:
    """Each bone turns about its joint. A parent comes before its children; the root's is -1."""

    vertices: Float[np.ndarray, "n 3"]
    faces: Int[np.ndarray, "f 3"]
    bones: tuple[str, ...]
    parents: Int[np.ndarray, " bones"]
    joints: Float[np.ndarray, "bones 3"]
    weights: Float[np.ndarray, "n bones"]

    def joint(self, bone: str) -> Float[np.ndarray, " 3"]:
        return self.joints[self.bones.index(bone)]

    def reshaped(self, stretches: Mapping[str, Float[np.ndarray, "3 3"]]) -> "Figure":
        """Stretch each named bone about its joint. Its children move with it, at their own size."""
        maps = np.stack([stretches.get(bone, np.eye(3)) for bone in self.bones])
        joints = self.joints.copy()
        for bone, parent in enumerate(self.parents):
            if parent >= 0:
                offset = self.joints[bone] - self.joints[parent]
                joints[bone] = joints[parent] + maps[parent] @ offset
        shifts = joints - np.einsum("bij,bj->bi", maps, self.joints)
        blended = (self.weights @ maps.reshape(-1, 9)).reshape(-1, 3, 3)
        vertices = np.einsum("nij,nj->ni", blended, self.vertices) + self.weights @ shifts
        return replace(self, vertices=vertices, joints=joints)

    def posed(self, turns: Mapping[str, Rotation]) -> Float[np.ndarray, "n 3"]:
        """Turn each named bone relative to its parent, about the axes of the rest pose.

        Bones are blended as dual quaternions (Kavan et al. 2007): blending matrices would
        pinch bent joints.
        """
        count = len(self.bones)
        local = {self.bones.index(bone): turn.as_matrix() for bone, turn in turns.items()}
        matrices, shifts = np.empty((count, 3, 3)), np.empty((count, 3))
        for bone, (parent, joint) in enumerate(zip(self.parents, self.joints, strict=True)):
            matrix, shift = (matrices[parent], shifts[parent]) if parent >= 0 else (np.eye(3), 0)
            matrices[bone] = matrix @ local.get(bone, np.eye(3))
            shifts[bone] = shift + (matrix - matrices[bone]) @ joint

        real = Rotation.from_matrix(matrices).as_quat()
        for bone, parent in enumerate(self.parents):
            # q and -q are one rotation, but neighbours of opposite sign would cancel.
            if parent >= 0 and real[bone] @ real[parent] < 0:
                real[bone] *= -1
        dual = np.c_[
            real[:, 3:] * shifts + np.cross(shifts, real[:, :3]), -(shifts * real[:, :3]).sum(1)
        ]
        real, dual = self.weights @ real, self.weights @ dual
        length = np.linalg.norm(real, axis=1, keepdims=True)
        real, dual = real / length, dual / length
        shift = real[:, 3:] * dual[:, :3] - dual[:, 3:] * real[:, :3]
        shift += np.cross(real[:, :3], dual[:, :3])
        return Rotation.from_quat(real).apply(self.vertices) + shift


def turn(x: float = 0, y: float = 0, z: float = 0) -> Rotation:
    """Degrees about the fixed X axis, then Y, then Z."""
    return Rotation.from_euler("xyz", [x, y, z], degrees=True)
