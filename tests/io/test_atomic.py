import os

import pytest

from jaxmorph.errors import InputError
from jaxmorph.io.atomic import atomic_path, check_output


def test_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    output = tmp_path / "map.txt"
    output.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(output) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [output]
    assert output.read_text() == "old"


def test_new_output_gets_its_folders_and_ordinary_permissions(tmp_path):
    (tmp_path / "plain").write_text("")
    with atomic_path(tmp_path / "a" / "b" / "map.txt") as temporary:
        temporary.write_text("new")
    assert (tmp_path / "a/b/map.txt").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_replaced_output_keeps_its_link_and_permissions(tmp_path):
    real, link = tmp_path / "real.txt", tmp_path / "link.txt"
    real.write_text("old")
    real.chmod(0o640)
    link.symlink_to(real)
    with atomic_path(link) as temporary:
        temporary.write_text("new")
    assert link.is_symlink() and real.read_text() == "new"
    assert real.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("data/in.ply", "would replace the input"),
        ("missing/../data/in.ply", "would replace the input"),
        ("symbolic.ply", "would replace the input"),
        ("hard.ply", "would replace the input"),
        ("data", "holds the input"),
        ("data/in.ply/out.ply", "is not a folder"),
        ("out.fbx", "must end in one of: .ply"),
        ("pipe.ply", "device or pipe"),
    ],
)
def test_unsafe_output_is_refused(tmp_path, output, cause):
    given = tmp_path / "data" / "in.ply"
    given.parent.mkdir()
    given.write_text("input")
    (tmp_path / "symbolic.ply").symlink_to(given)
    (tmp_path / "hard.ply").hardlink_to(given)
    os.mkfifo(tmp_path / "pipe.ply")
    with pytest.raises(InputError, match=cause):
        check_output(tmp_path / output, [None, given], (".ply", ""))


def test_checking_a_good_output_creates_nothing(tmp_path):
    assert check_output(str(tmp_path / "new/OUT.PLY"), [], [".ply"]) == tmp_path / "new/OUT.PLY"
    assert not list(tmp_path.iterdir())
