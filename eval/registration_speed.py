"""Time `register` beside the peers, each at the settings that do best on another pair.

    python eval/registration_speed.py SEQUENCE.npz [--points 5000]

The first and fifth frames are timed, and the ninth and thirteenth choose the settings.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax
import numpy as np
import trimesh
from registration_peers import SETTINGS, by_probreg, cpd, non_rigid_icp

from jaxmorph.datasets.sequences import load_registered
from jaxmorph.evaluation.registration import Trial, partner_error
from jaxmorph.io.shape import Shape
from jaxmorph.models.dispvox.register import register
from jaxmorph.models.store import load_model
from jaxmorph.registration.shapes import register_shapes

Method = Callable[..., np.ndarray]


def sampled_pair(source: Shape, target: Shape, count: int) -> Trial:
    """Two frames, each sampled on its own. Non-rigid ICP also gets the first one's mesh."""
    first, second = source.to_trimesh(), target.to_trimesh()
    template, faces = trimesh.sample.sample_surface(first, count, seed=0)
    weights = trimesh.triangles.points_to_barycentric(first.triangles[faces], template)
    partners = np.einsum("nk,nkd->nd", weights, second.triangles[faces])
    reference, _ = trimesh.sample.sample_surface(second, count, seed=1)
    unit = np.sqrt(first.area)
    template, reference, partners = (np.array(a) / unit for a in (template, reference, partners))
    return Trial(
        template, reference, template, partners, Shape(source.vertices / unit, source.faces)
    )


def timed(method: Method, trial: Trial) -> tuple[float, float]:
    """The least of three times, which leaves out compilation, and the error × 100."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        moved = np.asarray(method(trial))
        times.append(time.perf_counter() - start)
    return min(times), 100 * partner_error(moved, trial.partners)


def best_of(method: Method, choices: list[dict], trial: Trial) -> dict:
    errors = [partner_error(method(trial, **settings), trial.partners) for settings in choices]
    return choices[np.nanargmin(errors)]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sequence", type=Path)
    parser.add_argument("--points", type=int, default=5000)
    args = parser.parse_args()
    model, frames = load_model("dispvox"), load_registered(args.sequence)[0].shapes
    trial, practice = (sampled_pair(frames[k], frames[k + 4], args.points) for k in (0, 8))
    networks, quick_cpd = jax.jit(lambda *a: register(*a)(a[1])), partial(cpd, solve=by_probreg)
    drift = best_of(quick_cpd, SETTINGS["CPD"], practice)
    icp = best_of(non_rigid_icp, SETTINGS["non-rigid ICP"], practice)
    methods: dict[str, Method] = {
        "`register_shapes`": lambda t: register_shapes(t.template, t.reference).vertices,
        "DispVoxNets alone": lambda t: networks(model, t.template, t.reference),
        f"CPD (probreg), {drift}": partial(quick_cpd, **drift),
        f"CPD (pycpd), {drift}": partial(cpd, **drift),
        f"Non-rigid ICP (trimesh), {icp}": partial(non_rigid_icp, **icp),
    }
    print("| Method | Seconds | Error × 100 |\n|---|--:|--:|")
    for name, method in methods.items():
        print("| {} | {:.2f} | {:.2f} |".format(name, *timed(method, trial)), flush=True)


if __name__ == "__main__":
    main()
