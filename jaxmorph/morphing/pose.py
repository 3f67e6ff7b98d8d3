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
# One build in two poses changes its edges by less than the first, in the median.
_OTHER_BUILD = 0.022, 0.034
# Turns are evened out over this length, except across joints, where they change this fast.
_BONE, _JOINT, _EVENING_ROUNDS = 0.12, 3.0, 3
_FOLLOWING, _SETTLING_ROUNDS = 2e-3, 2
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


def _volume(vertices: Vertices, work: WorkingCopy) -> float:
    middles = vertices[work.faces].mean(axis=1) - work.areas @ vertices
    return float(np.vdot(middles, area_vectors(vertices, work.faces))) / 3


def _refilled(work: WorkingCopy, bender: Bender, posed: Vertices, turns: Turns) -> Vertices:
    """Joints lose volume as they bend, and get it back. Rigid parts stay as they are."""
    if not work.is_mesh or work.areas @ work.rim > _CLOSED:
        return posed
    tails, heads = bender.links.T
    bending = lengths((turns[tails] - turns[heads]).reshape(-1, 9))
    shares = np.bincount(bender.links.ravel(), np.repeat(bending, 2), len(posed))
    pull = bender.pull / 10
    swelling = bender.solver(1, pull)((pull * shares)[:, None] * vertex_normals(posed, work.faces))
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
    share = np.interp(
        np.median(np.abs(after / before - 1)) if len(links) else 0, _OTHER_BUILD, (0, 1)
    )
    if not share:
        return fitted
    turns, pull = (
        _bone_turns(work, bender.links, bender.rotations(fitted)),
        _FOLLOWING * bender.pull,
    )
    posed, step = bender.with_turns(turns, fitted, pull), bender.solver(1, pull)
    for _ in range(_SETTLING_ROUNDS):
        posed = posed - step(bender.gradient(posed) + pull[:, None] * (posed - fitted))
    return fitted + share * (_refilled(work, bender, posed, turns) - fitted)
