import subprocess
import sys

import pytest

import jaxmorph as jm


@pytest.mark.parametrize(
    ("settings", "name", "value"),
    [
        (jm.MatchRecipe, "optimiser", "sgd"),
        (jm.RegistrationRecipe, "optimiser", "sgd"),
        (jm.RegistrationRecipe, "learning_rate", float("nan")),
        (jm.RegistrationRecipe, "partner_weight", -1),
        (jm.RegistrationArchitecture, "lookup", "cubic"),
        (jm.RegistrationArchitecture, "grid", 20),
        (jm.MatchArchitecture, "encoder", print),
        (jm.MatchArchitecture, "width", 8.5),
        (jm.MatchRecipe, "time_steps", (1, "2", 4, 8)),
        (jm.MatchOptions, "polish", "false"),
        (jm.RegisterOptions, "motion", "affine"),
    ],
)
def test_every_class_names_a_bad_setting(settings, name, value):
    with pytest.raises(jm.InputError, match=f"{name} must be"):
        settings(**{name: value})


def test_public_names_stay_themselves_once_every_module_is_loaded():
    code = (
        "import importlib, inspect, pkgutil, jaxmorph as jm\n"
        "for m in pkgutil.iter_modules(jm.__path__):\n"
        "    m.name == '__main__' or importlib.import_module('jaxmorph.' + m.name)\n"
        "print([n for n in jm.__all__ if inspect.ismodule(getattr(jm, n))])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "['ops']"
