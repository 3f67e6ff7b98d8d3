"""The spectral encoder's first map, with the model tuned to the pair if it does not suit it."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from jaxmorph.geometry.buckets import pad
from jaxmorph.geometry.threads import on_both, single_threaded_blas
from jaxmorph.matching.descriptors import (
    LONG_ROUND_TRIP,
    Descriptors,
    are_whole,
    described_map,
    encoder_input,
    mirror_image,
    whole_descriptors,
)
from jaxmorph.matching.options import MatchOptions
from jaxmorph.matching.pair import FirstMap, Pair
from jaxmorph.models.functions import spectral_readout
from jaxmorph.models.model import MatchModel
from jaxmorph.preparation.surfaces import READOUT_EIGENPAIRS, coarse_surface, shared_size
from jaxmorph.progress import stage

_MOST_TUNINGS = 3
_readout = jax.jit(spectral_readout)


def spectral_descriptors(pair: Pair, model: MatchModel, mirrored: bool) -> Descriptors:
    """The same cosines from fewer channels: the last layer's rank is at most its inputs + 1."""
    head = model.params["encoder"]["head"]
    with single_threaded_blas():
        span = np.linalg.qr(np.vstack([head["kernel"], head["bias"]]).astype(np.float32).T).Q
        ours, theirs = whole_descriptors(pair, model, mirrored)
        return ours @ span, theirs @ span


def _read_out(pair: Pair, model: MatchModel, first: FirstMap) -> FirstMap:
    """The maps that agree best with the functional maps of these."""
    size = shared_size(*(work.capped for work in pair.copies))
    x, y = on_both(lambda work: encoder_input(work, model, size, READOUT_EIGENPAIRS), *pair.copies)
    maps = first.forward, first.backward
    # A cap has no map, and is no one's partner.
    x, y = (replace(s, mask=jnp.arange(size) < len(m)) for s, m in zip((x, y), maps, strict=True))
    forward, backward = (
        np.asarray(_readout(*ends, pad(m.astype(np.int32), size)))[: len(m)]
        for ends, m in zip(((x, y), (y, x)), maps, strict=True)
    )
    return replace(first, forward=forward, backward=backward)


def _tuned(pair: Pair, model: MatchModel, best: FirstMap, mirrored: bool, steps: int) -> FirstMap:
    from jaxmorph.models.spectral.tuning import fit_to_pair

    x, y = on_both(lambda work: coarse_surface(work, model.config), *pair.copies)
    y = mirror_image(y) if mirrored else y
    for _ in range(_MOST_TUNINGS):
        model = fit_to_pair(model, x, y, steps=steps)
        both = spectral_descriptors(pair, model, mirrored)
        tuned = described_map(pair, best.method, lambda _, both=both: both, may_mirror=False)[0]  # type: ignore[misc]
        if pair.round_trip(tuned) >= pair.round_trip(best):
            break
        best = tuned
        if pair.round_trip(best) < 2 * LONG_ROUND_TRIP:
            break
    return best


def spectral_map(pair: Pair, model: MatchModel, options: MatchOptions) -> FirstMap:
    with stage("Matching by the spectrum (compiled on first use)"):
        describe = partial(spectral_descriptors, pair, model)
        best, mirrored = described_map(pair, "spectral", describe, may_mirror=True)
    unsuited = options.fit == "auto" and pair.round_trip(best) > LONG_ROUND_TRIP
    # Tuning cannot make up for a missing part.
    if (unsuited and are_whole(pair)) or options.fit == "always":
        with stage("Fitting the model to this pair (compiled on first use)"):
            best = _tuned(pair, model, best, mirrored, options.fit_steps)
    # Either refinement ends as well without the read-out, and its extra eigenpairs are slow.
    if options.refine == "none":
        return min(best, _read_out(pair, model, best), key=pair.round_trip)
    return best
