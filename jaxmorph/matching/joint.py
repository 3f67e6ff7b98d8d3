"""The spectral encoder's descriptors as a supplement to the point encoder's."""

import numpy as np

from jaxmorph.geometry.mesh import Vertices, lengths
from jaxmorph.matching.descriptors import (
    LONG_ROUND_TRIP,
    Descriptors,
    are_whole,
    point_descriptors,
    reading_of,
)
from jaxmorph.matching.pair import Pair
from jaxmorph.matching.spectral import spectral_descriptors
from jaxmorph.models.store import bundled_model

# Among the bundled point encoder's families, which are in the order of their names.
_BODIES = 1
# The round trip is measured on this many vertices of each shape.
_TRIP_PROBES = 128


def suits_the_spectrum(pair: Pair) -> bool:
    """Whole meshes of bodies. On generated animals and hands it gains nothing."""
    readings = (reading_of(side, bundled_model("points"), pair.size) for side in pair.sides)
    bodies = all(np.argmax(reading.families) == _BODIES for reading in readings)
    return bodies and are_whole(pair) and all(work.is_mesh for work in pair.copies)


def _round_trip(vertices: Vertices, ours: np.ndarray, theirs: np.ndarray) -> float:
    probes = np.linspace(0, len(ours) - 1, _TRIP_PROBES).astype(int)
    returns = (theirs[(ours[probes] @ theirs.T).argmax(axis=1)] @ ours.T).argmax(axis=1)
    return float(lengths(vertices[returns] - vertices[probes]).mean())


def joint_descriptors(pair: Pair, mirrored: bool) -> Descriptors:
    """The point encoder tells the limbs apart, and the spectral one is finer within them.

    The latter counts for less where its round trips are long.
    """
    coarse = point_descriptors(pair, bundled_model("points"), mirrored)
    fine = spectral_descriptors(pair, bundled_model("neuromorph"), mirrored)
    ways = zip(pair.copies, (fine, fine[::-1]), strict=True)
    trip = sum(_round_trip(work.vertices, *both) for work, both in ways) / 2
    weight = LONG_ROUND_TRIP / max(trip, LONG_ROUND_TRIP)
    ours, theirs = (np.hstack([a, weight * b]) for a, b in zip(coarse, fine, strict=True))
    return ours, theirs
