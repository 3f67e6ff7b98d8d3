import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from jaxmorph.errors import InputError
from jaxmorph.io.weights import WEIGHTS_NAME, read_weights, write_weights

STORED = Path(__file__).parent / "weights_v1.safetensors"


def test_stored_version_1_file_reads_and_is_written_again_byte_for_byte(tmp_path):
    kind, config, params = read_weights(STORED)
    assert (kind, config) == ("example", {"width": 2, "precision": "float32"})
    assert params["layer"]["kernel"].tolist() == [[0, 1, 2], [3, 4, 5]]
    assert params["layer"]["bias"].dtype == np.float16
    write_weights(tmp_path / "again", kind, config, params)
    assert (tmp_path / "again").read_bytes() == STORED.read_bytes()


def test_transposed_and_scalar_parameters_come_back_from_a_run_folder(tmp_path):
    kernel = np.arange(12, dtype=np.float32).reshape(3, 4).T
    write_weights(tmp_path / WEIGHTS_NAME, "k", {}, {"a": {"b": {"c": kernel}}, "s": np.float32(2)})
    params = read_weights(tmp_path)[2]
    np.testing.assert_array_equal(params["a"]["b"]["c"], kernel)
    assert params["s"].shape == () and params["s"] == 2


def stored(values, version):
    description = json.dumps({"version": version, "kind": "k", "config": {}})
    return safetensors.numpy.save({"w": np.float32(values)}, {"jaxmorph": description})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (stored([1], version=2), "version 2, newer"),
        (stored([np.nan], version=1), "w holds values that are not finite"),
        (STORED.read_bytes()[:-3], "damaged"),
        (b"", "damaged"),
        (safetensors.numpy.save({"w": np.ones(1)}), "not written by jaxmorph"),
    ],
    ids=["newer", "nan", "cut", "empty", "foreign"],
)
def test_unusable_weights_are_refused(tmp_path, content, cause):
    (tmp_path / "w.safetensors").write_bytes(content)
    with pytest.raises(InputError, match=f"w.safetensors: .*{cause}"):
        read_weights(tmp_path / "w.safetensors")


def test_non_finite_weights_are_never_written(tmp_path):
    with pytest.raises(InputError, match="a/b holds values that are not finite"):
        write_weights(tmp_path / WEIGHTS_NAME, "k", {}, {"a": {"b": np.array([np.inf])}})
    with pytest.raises(InputError, match="holds no weights.safetensors"):
        read_weights(tmp_path)
