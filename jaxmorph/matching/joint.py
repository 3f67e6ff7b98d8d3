"""The spectral encoder's descriptors as a supplement to the point encoder's."""

import numpy as np

from jaxmorph.geometry.mesh import Vertices, lengths, unit_rows
from jaxmorph.geometry.threads import single_threaded_blas
from jaxmorph.matching.descriptors import (
    LONG_ROUND_TRIP,
    Descriptors,
    are_whole,
    reading_of,
    whole_descriptors,
)
from jaxmorph.matching.pair import Pair
from jaxmorph.models.model import MatchModel
from jaxmorph.models.store import bundled_model

# The principal axes kept, found from every so many vertices. On training shapes, more gain nothing.
_CHANNELS, _STRIDE = 48, 4
# Among the bundled point encoder's families, which are in the order of their names.
_BODIES = 1
# The round trip is measured on this many vertices.
_TRIP_PROBES = 128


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
    both = whole_descriptors(pair, model, mirrored)
    with single_threaded_blas():
        moments = sum(rows[::_STRIDE].T @ rows[::_STRIDE] for rows in both)
        axes = np.linalg.eigh(moments)[1][:, -_CHANNELS:].copy()
        ours, theirs = (unit_rows(rows @ axes) for rows in both)
        weight = (
            _reliability(pair.source.work.vertices, ours, theirs)
            + _reliability(pair.target.work.vertices, theirs, ours)
        ) / 2
    return weight * ours, weight * theirs
