from dataclasses import replace

import chex
import numpy as np
import pytest

import jaxmorph as jm
from jaxmorph.io.landmarks import as_landmarks
from jaxmorph.models.store import resolve_model


@pytest.mark.parametrize("method", ["neuromorph", "dispvox"])
def test_a_model_comes_back_whole(tmp_path, method):
    model = jm.load_model(method)
    jm.save_model(tmp_path / "weights.safetensors", model)
    chex.assert_trees_all_equal(jm.load_model(tmp_path), model)


def test_weights_that_do_not_fit_are_refused(tmp_path):
    model = jm.load_model()
    with pytest.raises(jm.InputError, match="needs dispvox"):
        resolve_model(model, jm.RegistrationModel)
    jm.save_model(
        tmp_path / "w.safetensors", replace(model, config=replace(model.config, width=64))
    )
    with pytest.raises(jm.InputError, match="do not fit"):
        jm.load_model(tmp_path / "w.safetensors")


@pytest.mark.parametrize(
    "text",
    ["1 2\n3 4", "\ufeffsource,target\r\n1,2\r\n\r\n3,4\r\n", '# hands\n"1";"2"\n3.0\t4 # left\n'],
)
def test_landmark_files_as_people_save_them(tmp_path, text):
    (tmp_path / "pairs.txt").write_bytes(text.encode())
    shape = jm.Shape(np.zeros((5, 3)))
    assert as_landmarks(tmp_path / "pairs.txt", shape, shape).tolist() == [[1, 2], [3, 4]]
