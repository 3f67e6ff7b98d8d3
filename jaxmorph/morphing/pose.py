"""The end of a morph that keeps the source's own build: the target's pose, and no more of it.

The settings were chosen on training shapes of FAUST_r and SMAL_r. Lengths are in √area.
"""

import numpy as np
from jaxtyping import Bool, Float
from scipy import sparse
from scipy.sparse.csgraph import laplacian

from jaxmorph.deform.bending import Bender
from jaxmorph.geometry.laplacian import factorise
from jaxmorph.geometry.mesh import Vertices, area_vectors, lengths, vertex_normals
from jaxmorph.geometry.rigid import nearest_turns
from jaxmorph.geometry.working import WorkingCopy

Turns = Float[np.ndarray, "n 3 3"]
# One build in two poses changes its edges by less than the first, in the median: for a solid, and
# for an open surface such as a face or a cloth, whose skin stretches as it moves.
_OTHER_SOLID, _OTHER_SHEET = (0.011, 0.017), (0.03, 0.05)
# Turns are evened out over this length, except across joints, where they change this fast.
_BONE, _JOINT, _EVENING_ROUNDS = 0.12, 6.0, 3
_FOLLOWING = 2e-3
# Against a joint's 1, the rigid parts' share in making up the volume.
_EVERYWHERE = 0.02
# A shape with more of its area on a rim has no volume to speak of.
_CLOSED = 0.01


def _bone_turns(work: WorkingCopy, links: np.ndarray, turns: Turns) -> Turns:
    """Nearly constant on each rigid part. What differs within one comes from the builds."""
    field = given = turns.reshape(-1, 9).astype(float)
    spans, weights = lengths(np.subtract(*work.vertices[links.T])) + 1e-9, np.full(len(links), 0.05)
    mass, shape = work.areas + 1e-9, (len(given),) * 2
    for _ in range(_EVENING_ROUNDS):
        graph = sparse.coo_array((_BONE**2 * weights, tuple(links.T)), shape)
        system = sparse.diags_array(mass) + laplacian(graph + graph.T)
        field = factorise(system).solve(mass[:, None] * given)
        slopes = lengths(np.subtract(*field[links.T])) / spans
        weights = 1 / (1 + (slopes / _JOINT) ** 2)
    return nearest_turns(field.reshape(-1, 3, 3))


def _joints(bender: Bender, turns: Turns) -> Float[np.ndarray, " n"]:
    """Near 1 around a joint that bends, and 0 on a rigid part."""
    changes, spans = (
        np.bincount(
            bender.links.ravel(), np.repeat(lengths(np.subtract(*f[bender.links.T])), 2), len(turns)
        )
        for f in (turns.reshape(-1, 9), bender.rest)
    )
    pull = bender.pull / 5
    slopes = bender.solver(1, pull)(pull * changes / (spans + 1e-12))
    return np.interp(slopes, (_JOINT / 3, 1.2 * _JOINT), (0, 1))


def _volume(vertices: Vertices, work: WorkingCopy) -> float:
    middles = vertices[work.faces].mean(axis=1) - work.areas @ vertices
    return float(np.vdot(middles, area_vectors(vertices, work.faces))) / 3


def _refilled(work: WorkingCopy, bender: Bender, posed: Vertices, joints: np.ndarray) -> Vertices:
    """Joints lose volume as they bend, and get it back."""
    if not work.is_mesh or work.areas @ work.rim > _CLOSED:
        return posed
    pull = bender.pull / 40
    swelling = bender.solver(1, pull)(
        (pull * (joints + _EVERYWHERE))[:, None] * vertex_normals(posed, work.faces)
    )
    now, wanted = _volume(posed, work), _volume(work.vertices, work)
    gain = (_volume(posed + 1e-3 * swelling, work) - now) / 1e-3
    if not (gain > 1e-9 and 0.7 * wanted < now < 1.3 * wanted):
        return posed
    return posed + (wanted - now) / gain * swelling


def in_own_build(
    work: WorkingCopy, bender: Bender, fitted: Vertices, matched: Bool[np.ndarray, " n"]
) -> Vertices:
    """`fitted` is the source on the target. Between shapes of one build it is the answer."""
    links = bender.links[matched[bender.links].all(axis=1)] if matched.any() else bender.links
    before, after = (lengths(np.subtract(*p[links.T])) + 1e-12 for p in (work.vertices, fitted))
    strain = np.median(np.abs(after / before - 1)) if len(links) else 0
    share = np.interp(
        strain, _OTHER_SHEET if work.areas @ work.rim > _CLOSED else _OTHER_SOLID, (0, 1)
    )
    if not share:
        return fitted
    turns, (tails, heads) = (
        _bone_turns(work, bender.links, bender.rotations(fitted)),
        bender.links.T,
    )
    joints = _joints(bender, turns)
    # Skin slides and stretches over a joint, which only the fit knows.
    rigid = np.einsum(
        "eij,ej->ei", turns[tails] + turns[heads], work.vertices[tails] - work.vertices[heads]
    )
    loose = (joints[tails] + joints[heads])[:, None] / 2
    edges = rigid + loose * (2 * (fitted[tails] - fitted[heads]) - rigid)
    posed = bender.with_edges(edges, fitted, _FOLLOWING * bender.pull)
    return fitted + share * (_refilled(work, bender, posed, joints) - fitted)
