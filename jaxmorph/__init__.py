"""Correspondence, interpolation and registration for shapes that bend.

Names load on first use, so importing the package is quick and changes no JAX setting.
"""

from importlib import import_module
from typing import Any

_NAMES = {
    "errors": "InputError",
    "progress": "show_progress",
    "io.shape": "Shape",
    "io.read": "load_shape ShapeWarning",
    "io.write": "save_shape",
    "ops.arap": "arap_energy fit_rotations",
    "ops.normals": "vertex_normals",
    "ops.rotations": "nearest_rotation",
    "neuromorph.config": "MatchArchitecture MatchRecipe",
    "neuromorph.model": "MatchModel",
    "neuromorph.surface": "Surface",
    "neuromorph.functions": "correspond interpolate Match",
    "neuromorph.losses": "neuromorph_loss spectral_loss interpolator_loss",
    "dispvox.config": "RegistrationArchitecture RegistrationRecipe",
    "dispvox.model": "RegistrationModel",
    "dispvox.cloud": "Cloud",
    "dispvox.register": "register",
    "dispvox.losses": "registration_loss",
    "pipeline.models": "init_model load_model save_model",
    "pipeline.prepare": "prepare",
    "pipeline.config": "MatchOptions",
    "pipeline.matching": "correspond_shapes ShapeMatch",
    "pipeline.morphing": "interpolate_shapes Morph",
    "pipeline.register_config": "RegisterOptions",
    "pipeline.registration": "register_shapes Registration",
    "pipeline.report": "Report",
    "pipeline.warp": "load_warp save_warp",
    "commands.pairs": "correspond_files interpolate_files register_files",
    "commands.demo": "demo",
    "training.config": "TrainConfig",
    "training.run": "train",
    "training.step": "train_step",
    "evaluation.run": "evaluate",
    "evaluation.metrics": (
        "geodesic_error conformal_distortion chamfer_distance edge_stretch cumulative_curve"
    ),
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
