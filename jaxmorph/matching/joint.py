"""The spectral encoder's descriptors as a supplement to the point encoder's, from coarse copies.

The sizes were chosen on training shapes of FAUST_r and SMAL_r, where finer ones gained nothing.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import sparse

from jaxmorph.geometry.buckets import bucket
from jaxmorph.geometry.mesh import Vertices, lengths, unit_rows
from jaxmorph.geometry.threads import on_both, single_threaded_blas
from jaxmorph.geometry.working import rough_copy
from jaxmorph.matching.descriptors import (
    LONG_ROUND_TRIP,
    Descriptors,
    are_whole,
    mirror_image,
    reading_of,
)
from jaxmorph.matching.pair import Pair
from jaxmorph.models.model import MatchModel, features, traits_of
from jaxmorph.models.programs import program
from jaxmorph.models.store import bundled_model
from jaxmorph.preparation.prepared import PreparedShape
from jaxmorph.preparation.surfaces import surface_of, with_spectrum

_VERTICES, _CHANNELS = 2048, 32
# Among the bundled point encoder's families, which are in the order of their names.
_BODIES = 1
# The round trip is measured on this many vertices.
_TRIP_PROBES = 128

_features = program(features)


class _Described(NamedTuple):
    """Unit features on a coarse copy, their second moments, and the way to the working copy."""

    features: Float[np.ndarray, "k c"]
    moments: Float[np.ndarray, "c c"]
    lifting: sparse.csr_array


def _describe(shape: PreparedShape, model: MatchModel, mirrored: bool) -> _Described:
    coarse, count = rough_copy(shape.work.capped, _VERTICES), traits_of(model.config).eigenpairs
    x = surface_of(coarse, bucket(max(_VERTICES, len(coarse.vertices))))
    x = with_spectrum(x, coarse, count, count)
    found = np.asarray(_features(model, mirror_image(x) if mirrored else x))
    found = unit_rows(found[: len(coarse.vertices)].astype(float)).astype(np.float32)
    lifting = coarse.lifting[: len(shape.work.vertices)].astype(np.float32)
    return _Described(found, found.T @ found, lifting)


def _reliability(vertices: Vertices, ours: np.ndarray, theirs: np.ndarray) -> float:
    """1 for unit descriptors whose round trips are short, and less for longer ones."""
    probes = np.linspace(0, len(ours) - 1, _TRIP_PROBES).astype(int)
    returns = (theirs[(ours[probes] @ theirs.T).argmax(axis=1)] @ ours.T).argmax(axis=1)
    trip = lengths(vertices[returns] - vertices[probes]).mean()
    return LONG_ROUND_TRIP / max(trip, LONG_ROUND_TRIP)


def suits_the_spectrum(pair: Pair) -> bool:
    """Whole bodies, without the handles that fused limbs make. It gains nothing on other kinds."""
    model = bundled_model("points")
    return (
        all(
            work.is_mesh and len(work.vertices) - len(work.links) + len(work.faces) > 0
            for work in pair.copies
        )
        and are_whole(pair)
        and all(
            np.argmax(reading_of(side, model, pair.size).families) == _BODIES for side in pair.sides
        )
    )


def quick_descriptors(pair: Pair, model: MatchModel, mirrored: bool) -> Descriptors:
    """Along their principal axes, and shortened where the encoder does not suit the pair."""
    both = on_both(
        lambda side: side[0].once(
            ("coarse", side[1]), model, partial(_describe, side[0], model, side[1])
        ),
        (pair.source, False),
        (pair.target, mirrored),
    )
    with single_threaded_blas():
        axes = np.linalg.eigh(both[0].moments + both[1].moments)[1][:, -_CHANNELS:]
        ours, theirs = (unit_rows(side.lifting @ (side.features @ axes)) for side in both)
        weight = (
            _reliability(pair.source.work.vertices, ours, theirs)
            + _reliability(pair.target.work.vertices, theirs, ours)
        ) / 2
    return weight * ours, weight * theirs
