"""A short, robust, locally rigid fit that finishes the networks' answer."""

from functools import cached_property

import jax
import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from jaxmorph.geometry.buckets import pad
from jaxmorph.geometry.laplacian import factorise
from jaxmorph.ops.rotations import nearest_rotation
from jaxmorph.pipeline.clouds import Points, Surface
from jaxmorph.pipeline.warp import NodeWarp

NODES = 1536
LINKS = 6
ROUNDS = 14
MOMENTUM = 0.8
# Matches count for less beyond this distance, in radii of the reference.
REACH = 0.12
_nearest_rotation = jax.jit(nearest_rotation)


class Lattice:
    """Nodes of the template, each linked to its nearest few."""

    def __init__(self, surface: Surface) -> None:
        self.nodes = surface.thinned(NODES)
        count = len(self.nodes.points)
        _, near = self.nodes.tree.query(self.nodes.points, range(2, min(LINKS + 1, count) + 1))
        links = np.sort(np.c_[np.repeat(np.arange(count), near.shape[1]), near.ravel()], axis=1)
        ends = np.c_[np.divmod(np.unique(links @ [count, 1]), count)]
        starts = np.arange(0, ends.size + 1, 2)
        signs = np.tile([1.0, -1.0], len(ends))
        self.difference = sparse.csr_array((signs, ends.ravel(), starts), (len(ends), count))
        self.edges = self.difference @ self.nodes.points
        self.lengths = np.linalg.norm(self.edges, axis=1)

    @cached_property
    def mean_of_ends(self) -> sparse.csr_array:
        return abs(self.difference) / 2

    def stretch(self, moved: Points) -> np.ndarray:
        """Each link's length over its length at rest."""
        return np.linalg.norm(self.difference @ moved, axis=1) / self.lengths

    def rotations(self, moved: Points, weights: np.ndarray) -> np.ndarray:
        products = (self.difference @ moved)[:, :, None] * self.edges[:, None]
        sums = self.mean_of_ends.T @ (weights[:, None] * products.reshape(-1, 9))
        fitted = _nearest_rotation(pad(sums.astype(np.float32), NODES).reshape(-1, 3, 3))
        return np.asarray(fitted, float)[: len(moved)]


def _pull(moved: Points, normals: Points, reference: Surface, far_side: Surface) -> Points:
    """The step that each node would take towards the reference, from matches both ways."""
    ahead = reference.tree.query(moved)[1]
    back = KDTree(moved).query(far_side.points)[1]
    nodes = np.r_[np.arange(len(moved)), back]
    gaps = np.r_[reference.points[ahead], far_side.points] - moved[nodes]
    facing = np.r_[reference.normals[ahead], far_side.normals]
    across = np.einsum("ni,ni->n", gaps, facing)[:, None] * facing
    distances = np.linalg.norm(gaps, axis=1)
    # A short gap along the surface is partly the spacing of the points; a long one is real.
    slide = np.clip(distances / far_side.spacing - 1, 0.4, 1)[:, None]
    agreement = np.einsum("ni,ni->n", normals[nodes], facing) ** 2
    weights = (0.2 + 0.8 * agreement) / np.square(1 + np.square(distances / REACH))
    steps = weights[:, None] * (across + slide * (gaps - across))
    sums = np.stack([np.bincount(nodes, column) for column in steps.T], axis=1)
    return sums / np.maximum(np.bincount(nodes, weights), 1)[:, None]


def polish(lattice: Lattice, guess: Points, reference: Surface) -> NodeWarp:
    """Move the nodes from `guess` onto the reference, as rigidly as possible (ARAP).

    Links that the guess tears apart join parts that merely touch, and carry little weight.
    """
    stretch = lattice.stretch(guess)
    scale = np.median(stretch)
    weights = 1 / np.square(1 + np.square(np.maximum(stretch / scale - 1.3, 0)))
    spread = lattice.difference.T * weights
    far_side = reference.thinned(NODES)
    solver = factorise(spread @ lattice.difference + sparse.eye_array(len(guess)))
    moved = previous = guess
    for _ in range(ROUNDS):
        moved, previous = moved + MOMENTUM * (moved - previous), moved
        rotations = lattice.rotations(moved, weights)
        normals = np.einsum("nij,nj->ni", rotations, lattice.nodes.normals)
        turns = (lattice.mean_of_ends @ rotations.reshape(-1, 9)).reshape(-1, 3, 3)
        rigid = scale * np.einsum("eij,ej->ei", turns, lattice.edges)
        moved = solver.solve(moved + _pull(moved, normals, reference, far_side) + spread @ rigid)
    return NodeWarp(lattice.nodes.points, moved, scale * lattice.rotations(moved, weights))
