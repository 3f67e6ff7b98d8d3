"""The sources of a first map, and the order in which a pair tries them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from jaxmorph.deform.warp import Affine, Warp
from jaxmorph.errors import InputError
from jaxmorph.matching.descriptors import (
    are_whole,
    described_map,
    point_descriptors,
    strangeness_of,
    whole_descriptors,
)
from jaxmorph.matching.joint import joint_descriptors, suits_the_spectrum
from jaxmorph.matching.options import MatchOptions
from jaxmorph.matching.pair import FirstMap, Pair
from jaxmorph.matching.rigid import rigid_starts
from jaxmorph.matching.spectral import spectral_map
from jaxmorph.models.dispvox.model import RegistrationModel
from jaxmorph.models.model import MatchModel, traits_of
from jaxmorph.models.store import Model, bundled_model
from jaxmorph.preparation.copies import require_mesh
from jaxmorph.progress import stage

# With more of its area on a rim, a shape is a sheet or a part, whose spectrum says little.
_OPEN = 0.04


def method_of(model: Model) -> str:
    if isinstance(model, RegistrationModel):
        return "dispvox"
    encoder = model.config.encoder
    return encoder if isinstance(encoder, str) else type(encoder).__name__


def moved_map(pair: Pair, method: str, start: Affine, warp: Warp | None = None) -> FirstMap:
    """The nearest points, once the source is moved by `warp`, or else rigidly by `start`."""
    warp = warp or Warp(start, None, np.eye(4))
    return FirstMap(
        method, *pair.nearest_maps(warp(pair.source.work.vertices)), start=start, warp=warp
    )


def voxel_maps(pair: Pair, model: RegistrationModel, search: bool = True) -> Iterator[FirstMap]:
    """DispVoxNets on the shapes as they lie, then from the best rigid start if that differs."""
    from jaxmorph.matching.voxels import Search

    searcher = Search(model, *pair.copies)
    for attempt in (
        searcher.attempts() if search else [searcher.attempt(searcher.as_given, np.eye(3))]
    ):
        first = moved_map(pair, "dispvox", *searcher.between_copies(searcher.refined(attempt)))
        yield replace(first, trained=model is not bundled_model("dispvox"))


def _rigid_maps(pair: Pair) -> Iterator[FirstMap]:
    return (moved_map(pair, "rigid", start) for start in rigid_starts(*pair.copies, pair.pins))


def _point_map(pair: Pair, model: MatchModel) -> FirstMap:
    with stage("Matching by points (compiled on first use)"):
        return described_map(pair, "points", partial(point_descriptors, pair, model), False)[0]


def _joint_map(pair: Pair) -> FirstMap:
    with stage("Matching by points and the spectrum (compiled on first use)"):
        return described_map(
            pair, "points+spectral", partial(joint_descriptors, pair), may_mirror=False
        )[0]


def maps_from(pair: Pair, model: Model, options: MatchOptions) -> Iterator[FirstMap]:
    """One model's own first maps."""
    if isinstance(model, RegistrationModel):
        yield from voxel_maps(pair, model)
        return
    method, traits = method_of(model), traits_of(model.config)
    if options.fit == "always" and method != "spectral":
        raise InputError(f"fit=always tunes the spectral encoder, and cannot tune {method}")
    if not traits.scans:
        for side in pair.sides:
            require_mesh(side.shape, f"the {method} encoder")
    if method == "points":
        yield _point_map(pair, model)
    elif method == "spectral":
        yield spectral_map(pair, model, options)
    elif traits.invariant or traits.scans:
        yield described_map(pair, method, partial(whole_descriptors, pair, model), False)[0]
    else:
        from jaxmorph.matching.coarse import coarse_map

        yield coarse_map(pair, method, model)


def is_recognised(pair: Pair) -> bool:
    """Whether the bundled point encoder knows both shapes."""
    model = bundled_model("points")
    return max(strangeness_of(side, model, pair.size) for side in pair.sides) < 0.5


def first_maps(pair: Pair, model: Model | None, options: MatchOptions) -> Iterator[FirstMap]:
    """The likeliest first. Each is worked out only when it is asked for."""
    method = "spectral" if options.fit == "always" and options.method == "auto" else options.method
    if model is not None:
        if options.method not in ("auto", method_of(model)):
            raise InputError(
                f"method is {options.method}, but the weights are for {method_of(model)}"
            )
        yield from maps_from(pair, model, options)
        return
    meshes = all(work.is_mesh for work in pair.copies)
    if method != "auto":
        order: list[str] = [method]
    elif is_recognised(pair):
        order = ["points+spectral"] * suits_the_spectrum(pair) + ["points", "rigid", "dispvox"]
    else:
        order = ["rigid", "dispvox", *["spectral"] * (meshes and are_whole(pair, _OPEN)), "points"]
    for name in order:
        if name == "rigid":
            yield from _rigid_maps(pair)
        elif name == "points+spectral":
            yield _joint_map(pair)
        else:
            yield from maps_from(
                pair, bundled_model("neuromorph" if name == "spectral" else name), options
            )
