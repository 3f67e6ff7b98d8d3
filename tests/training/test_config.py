import pytest

from jaxmorph.errors import InputError
from jaxmorph.training.config import as_config, settled


def test_a_folder_or_sequence_needs_no_config(tmp_path):
    (tmp_path / "walk.npz").touch()
    assert as_config(tmp_path).data == tmp_path
    assert settled(as_config(str(tmp_path / "walk.npz"))).method == "dispvox"


@pytest.mark.parametrize("text", ["steps: 3", "steps: 3\ndata: other"])
def test_data_from_the_command_line_completes_or_replaces_the_configs(tmp_path, text):
    (tmp_path / "run.yaml").write_text(text)
    config = as_config(tmp_path / "run.yaml", data="shapes")
    assert (config.data.name, config.steps) == ("shapes", 3)


def test_yaml_sets_nested_fields(tmp_path):
    text = "\ufeffdata: shapes\r\nlearning_rate: 1e-4\r\ndispvox:\r\n  model:\r\n    grid: 32\r\n"
    (tmp_path / "run.yaml").write_bytes(text.encode())
    config = as_config(tmp_path / "run.yaml")
    assert (config.data.name, config.learning_rate) == ("shapes", 1e-4)
    assert config.dispvox.model.grid == 32


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("data: x\nstep: 3", "step"),
        ("data: x\nsteps: 0", "steps must be"),
        ("data: x\nlearning_rate: -1", "learning_rate must be"),
        ("data: x\nmethod: icp", "method"),
        ("steps: 3", "data"),
        ("", "mapping"),
        ("data: [", ""),
        ("- a list", ""),
    ],
)
def test_bad_yaml_names_the_file_and_cause(tmp_path, text, cause):
    (tmp_path / "run.yaml").write_text(text)
    with pytest.raises(InputError, match=f"(?s)run.yaml.*{cause}"):
        as_config(tmp_path / "run.yaml")
