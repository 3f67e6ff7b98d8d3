"""Run the networks from several rigid starts, and keep the one that fits best."""

from dataclasses import dataclass, replace
from itertools import islice

import jax
import numpy as np
from scipy.spatial import KDTree

from jaxmorph.dispvox.cloud import Cloud
from jaxmorph.dispvox.model import RegistrationModel
from jaxmorph.dispvox.register import FULL_CLOUD, VoxelWarp, register
from jaxmorph.pipeline.clouds import Points, Surface, padded_cloud
from jaxmorph.pipeline.polish import NODES, Lattice
from jaxmorph.pipeline.rigid_start import Turn, ranked_turns
from jaxmorph.pipeline.warp import Affine, Warp, affine, transform


@dataclass(frozen=True, eq=False)
class Attempt:
    """`start` lays the template over the reference, and `view` turns both for the networks."""

    start: Affine
    view: Turn
    warp: Warp
    moved: Points
    misfit: float


@jax.jit
def _run(
    model: RegistrationModel, template: Cloud, reference: Cloud, nodes: Cloud
) -> tuple[VoxelWarp, jax.Array]:
    warp = register(model, template, reference)
    return warp, warp(nodes)


@dataclass(frozen=True, eq=False)
class Search:
    template: Surface
    reference: Surface
    lattice: Lattice

    def attempt(self, model: RegistrationModel, start: Affine, view: Turn) -> Attempt:
        before, nodes = affine(view) @ start, self.lattice.nodes.points
        bend, moved = _run(
            model,
            padded_cloud(transform(before, self.template.points), FULL_CLOUD),
            padded_cloud(self.reference.points @ view.T, FULL_CLOUD),
            padded_cloud(transform(before, nodes), NODES),
        )
        moved = np.asarray(moved, float)[: len(nodes)] @ view
        return Attempt(start, view, Warp(before, bend, affine(view.T)), moved, self.misfit(moved))

    def misfit(self, moved: Points) -> float:
        ahead = self.reference.tree.query(moved[:512])[0]
        back = KDTree(moved).query(self.reference.points[:512])[0]
        stretch = np.log(self.lattice.stretch(moved) + 1e-3)
        return ahead.mean() + back.mean() + 0.1 * np.abs(stretch - np.median(stretch)).mean()


def best_attempt(
    model: RegistrationModel,
    template: Surface,
    reference: Surface,
    lattice: Lattice,
    as_given: Affine,
    rigid_start: bool,
) -> Attempt:
    search = Search(template, reference, lattice)
    if not rigid_start:
        return search.attempt(model, as_given, np.eye(3))
    quick = model.replace(config=replace(model.config, refinements=0))
    turns = [np.eye(3)] + [turn for turn, _ in islice(ranked_turns(template, reference), 3)]
    best = min((search.attempt(quick, affine(t), t.T) for t in turns), key=lambda a: a.misfit)
    return search.attempt(model, best.start, best.view)
