import benchmark_folders as folders
import numpy as np
import pytest

from jaxmorph.datasets import benchmarks
from jaxmorph.errors import InputError
from jaxmorph.io.shape import Shape


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for write in (folders.faust, folders.smal, folders.shrec20):
        write(folder)
    return folder


@pytest.mark.parametrize(
    ("load", "inner", "count"),
    [
        (benchmarks.faust_pairs, "", 400),
        (benchmarks.faust_pairs, "FAUST_r", 400),
        (benchmarks.smal_pairs, "", 4),
        (benchmarks.smal_pairs, "SMAL_r", 4),
        (benchmarks.shrec20_pairs, "", 3),
        (benchmarks.shrec20_pairs, "SHREC20", 3),
        (benchmarks.shrec20_pairs, "SHREC20/SHREC20b_lores", 3),
    ],
)
def test_truth_names_the_same_points_from_any_level(data, load, inner, count):
    pairs = load(data / inner)
    assert len(pairs) == count
    for pair in pairs[:5]:
        here, there = pair.truth()
        assert len(here) >= 2
        np.testing.assert_array_equal(folders.true_map(pair)[here], there)


@pytest.mark.parametrize("inner", ["", "off"])
def test_training_never_sees_test_shapes(data, inner):
    faust = benchmarks.training_files(data / "FAUST_r" / inner)
    assert [file.stem for file in faust] == [f"tr_reg_{k:03}" for k in range(80)]
    smal = benchmarks.training_files(data / "SMAL_r" / inner)
    assert [file.stem for file in smal] == ["cow", "lion", "wolf"]


def test_any_other_folder_trains_on_everything(tmp_path):
    root = folders.remeshed_set(tmp_path, ["tr_reg_080", "tr_reg_081"])
    assert len(benchmarks.training_files(root)) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [("0\n" * 42, "1 to 42"), ("1\n2\n", "has 2 rows"), ("", "no vertex"), ("a\n", "each line")],
)
def test_bad_truth_is_named(tmp_path, text, message):
    root = folders.smal(tmp_path)
    (root / "corres" / "fox.vts").write_text(text)
    with pytest.raises(InputError, match=f"fox.vts.*{message}"):
        benchmarks.smal_pairs(root)


def test_the_wrong_folder_is_named(data):
    with pytest.raises(InputError, match="does not hold FAUST_r"):
        benchmarks.faust_pairs(data / "SMAL_r")


def test_renumbering_keeps_the_surface():
    shape = Shape(folders.POINTS, folders.FACES)
    frame = benchmarks.renumbered("a", shape, np.random.default_rng(0))
    np.testing.assert_array_equal(frame.shape.vertices[frame.rows], shape.vertices)
    assert (frame.rows != frame.labels).mean() > 0.8
    volumes = [np.linalg.det(s.vertices[s.faces]).sum() for s in (shape, frame.shape)]
    assert volumes[0] == pytest.approx(volumes[1])
