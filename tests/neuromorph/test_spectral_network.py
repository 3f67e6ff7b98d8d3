import jax
import numpy as np
from bodies import REST

import jaxmorph as jm
from jaxmorph.neuromorph.model import features
from jaxmorph.ops import nearest
from jaxmorph.ops.linalg import unit
from jaxmorph.pipeline.guess import _narrowed


def test_features_do_not_depend_on_how_rows_are_split(monkeypatch):
    model = jm.load_model()
    x = jm.prepare(REST, model, vertices=500)
    whole = jax.jit(lambda: features(model, x))()
    monkeypatch.setattr(nearest, "_BLOCK_ENTRIES", 256 * 200)
    np.testing.assert_allclose(jax.jit(lambda: features(model, x))(), whole, atol=1e-3)


def test_narrowed_features_have_the_same_cosines():
    model = jm.load_model()
    x = jm.prepare(REST, model, vertices=500)
    wide, narrow = (np.asarray(unit(jax.jit(features)(m, x))) for m in (model, _narrowed(model)))
    assert narrow.shape[1] < wide.shape[1]
    np.testing.assert_allclose(narrow @ narrow.T, wide @ wide.T, atol=1e-4)


def test_parameters_held_in_bfloat16_can_be_narrowed():
    model = jax.tree.map(lambda leaf: leaf.astype("bfloat16"), jm.load_model())
    wide, narrow = (
        np.asarray(m.params["encoder"]["head"]["kernel"], float) for m in (model, _narrowed(model))
    )
    np.testing.assert_allclose(narrow @ narrow.T, wide @ wide.T, atol=1e-4)
