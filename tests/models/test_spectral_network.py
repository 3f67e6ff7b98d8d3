import jax
import numpy as np
import pytest
from bodies import REST

import jaxmorph as jm
from jaxmorph.matching.descriptors import whole_descriptors
from jaxmorph.matching.pair import Pair
from jaxmorph.matching.spectral import spectral_descriptors
from jaxmorph.models.model import features
from jaxmorph.ops import nearest
from jaxmorph.preparation.prepared import PreparedShape


def test_features_do_not_depend_on_how_rows_are_split(monkeypatch):
    model = jm.load_model()
    x = jm.prepare(REST, model, vertices=500)
    whole = jax.jit(lambda: features(model, x))()
    monkeypatch.setattr(nearest, "_BLOCK_ENTRIES", 256 * 200)
    np.testing.assert_allclose(jax.jit(lambda: features(model, x))(), whole, atol=1e-3)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_narrowed_features_have_the_same_cosines(dtype):
    model = jax.tree.map(lambda leaf: leaf.astype(dtype), jm.load_model())
    pair = Pair(*[PreparedShape(REST)] * 2)
    wide, narrow = (
        f(pair, model, False)[0][:500] for f in (whole_descriptors, spectral_descriptors)
    )
    assert narrow.shape[1] < wide.shape[1]
    np.testing.assert_allclose(narrow @ narrow.T, wide @ wide.T, atol=1e-4)
