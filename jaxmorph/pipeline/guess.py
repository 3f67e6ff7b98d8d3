"""The spectral encoder's map between two working copies, before refinement."""

from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from jaxmorph.geometry.buckets import pad
from jaxmorph.geometry.geodesics import geodesic_distances
from jaxmorph.geometry.threads import single_threaded_blas
from jaxmorph.geometry.working import Proxy
from jaxmorph.neuromorph.functions import spectral_readout
from jaxmorph.neuromorph.model import MatchModel, features
from jaxmorph.neuromorph.surface import Surface
from jaxmorph.ops.linalg import unit
from jaxmorph.ops.nearest import nearest_both_ways
from jaxmorph.pipeline.config import MatchOptions
from jaxmorph.pipeline.landmarks import Landmarks
from jaxmorph.pipeline.surfaces import (
    READOUT_EIGENPAIRS,
    coarse_surface,
    on_both,
    shared_size,
    surface_of,
    with_spectrum,
)
from jaxmorph.progress import stage

Map = Int[np.ndarray, " n"]
# Round trips, in units of √area. Pairs that the weights suit score about 0.005.
DOUBTFUL, INCONSISTENT = 0.012, 0.06
_MOST_FITS = 3


class Guess(NamedTuple):
    """Maps both ways. `doubt` is how far a vertex lands from itself after a round trip."""

    forward: Map
    backward: Map
    doubt: float
    mirrored: bool = False


def round_trip(source: Proxy, forward: Map, backward: Map) -> Float[np.ndarray, " n"]:
    """How far each source vertex lands from itself, going there and back."""
    return np.linalg.norm(source.vertices[backward[forward]] - source.vertices, axis=1)


@jax.jit
def _features(model: MatchModel, x: Surface) -> Float[Array, "n c"]:
    return unit(features(model, x))


@single_threaded_blas()
def _narrowed(model: MatchModel) -> MatchModel:
    """The same cosines from fewer channels: the last layer's rank is at most its inputs + 1."""
    encoder = model.params["encoder"]
    head = np.vstack([encoder["head"]["kernel"], encoder["head"]["bias"]]).astype(np.float32)
    narrow = head @ np.linalg.qr(head.T).Q
    encoder = encoder | {"head": {"kernel": narrow[:-1], "bias": narrow[-1]}}
    config = replace(model.config, features=narrow.shape[1])
    return MatchModel(model.params | {"encoder": encoder}, config)


_nearest, _readout = jax.jit(nearest_both_ways), jax.jit(spectral_readout)


def _reflected(x: Surface) -> Surface:
    """To the encoder, a mirror image differs only in the handedness of its gradients."""
    spectrum = x.require_spectrum()
    return replace(x, spectrum=replace(spectrum, gradients=spectrum.gradients[::-1]))


def _landmark_features(work: Proxy, places: Map, size: int) -> Float[np.ndarray, "size k"]:
    """Distances tell which side of the body a vertex is on, and bumps hold the spot itself."""
    distances = geodesic_distances(work.vertices, work.faces, places).T
    parts = [distances * np.sqrt(4 / len(places)), np.exp(-((distances / 0.04) ** 2))]
    return pad(np.hstack(parts).astype(np.float32), size)


class _Pair:
    def __init__(self, model: MatchModel, source: Proxy, target: Proxy, eigenpairs: int) -> None:
        self.sides, self.size = (source, target), shared_size(source, target)

        def surface(side: Proxy) -> Surface:
            x = surface_of(side.vertices, side.faces, self.size)
            return with_spectrum(x, side, eigenpairs, model.config.eigenpairs)

        self.x, self.y = jax.device_put(on_both(surface, source, target))

    def _guess(self, maps: tuple[Array, Array], mirrored: bool) -> Guess:
        source, target = self.sides
        there, back = (np.asarray(m)[: len(s.areas)] for m, s in zip(maps, self.sides, strict=True))
        trips = (
            round_trip(source, there, back) @ source.areas,
            round_trip(target, back, there) @ target.areas,
        )
        return Guess(there, back, float(np.mean(trips)), mirrored)

    def match(
        self, model: MatchModel, mirrored: bool = False, landmarks: Landmarks | None = None
    ) -> Guess:
        x, y = self.x, _reflected(self.y) if mirrored else self.y
        model = _narrowed(model)
        both = [_features(model, x), _features(model, y)]
        if landmarks is not None and len(landmarks):
            both = [
                np.hstack([learned, _landmark_features(side, places, self.size)])
                for learned, side, places in zip(both, self.sides, landmarks.T, strict=True)
            ]
        return self._guess(_nearest(*both, x.mask, y.mask), mirrored)

    def read_out(self, guess: Guess) -> Guess:
        forward, backward = (pad(m.astype(np.int32), self.size) for m in guess[:2])
        maps = _readout(self.x, self.y, forward), _readout(self.y, self.x, backward)
        return self._guess(maps, guess.mirrored)

    def miss(self, guess: Guess, landmarks: Landmarks) -> float:
        places = self.sides[1].vertices
        return float(
            np.linalg.norm(
                places[guess.forward[landmarks[:, 0]]] - places[landmarks[:, 1]], axis=1
            ).mean()
        )


def spectral_guess(
    model: MatchModel, source: Proxy, target: Proxy, landmarks: Landmarks, options: MatchOptions
) -> Guess:
    """Match by features, fitting the model to the pair if it does not suit them."""
    # Either refinement ends as well without the read-out, and its extra eigenpairs are slow.
    read_out = options.refine == "none"
    with stage("Computing eigenpairs"):
        pair = _Pair(model, source, target, READOUT_EIGENPAIRS if read_out else 0)
    with stage("Matching (compiled on first use)"):
        best = pair.match(model)
        if len(landmarks):
            mirrored = pair.match(model, mirrored=True)
            flip = pair.miss(mirrored, landmarks) < pair.miss(best, landmarks) / 2 - 0.02
            best = pair.match(model, flip, landmarks)
        elif best.doubt > DOUBTFUL:
            mirrored = pair.match(model, mirrored=True)
            best = mirrored if mirrored.doubt < best.doubt / 2 else best
    if options.fit == "always" or (options.fit == "auto" and best.doubt > DOUBTFUL):
        from jaxmorph.pipeline.fitting import fit_to_pair

        with stage("Fitting the model to this pair (compiled on first use)"):
            x, y = on_both(lambda side: coarse_surface(side, model.config), *pair.sides)
            y, tuned = _reflected(y) if best.mirrored else y, model
            for _ in range(_MOST_FITS):
                tuned = fit_to_pair(tuned, x, y, steps=options.fit_steps)
                fitted = pair.match(tuned, best.mirrored, landmarks)
                if fitted.doubt >= best.doubt:
                    break
                best = fitted
                if best.doubt < 2 * DOUBTFUL:
                    break
    return min(best, pair.read_out(best), key=lambda guess: guess.doubt) if read_out else best
