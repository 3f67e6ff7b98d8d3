import pytest

from jaxmorph.errors import InputError
from jaxmorph.io.read import load_shape

POINTS = [[0.5, -1.25, 2.125], [3.0, 4.5, -6.75], [7.25, 8.5, 9.5], [-1.5, 0.25, 3.5]]


def rows(pattern, first_id=0):
    return "".join(
        pattern.format(x=x, y=y, z=z, i=first_id + i, id=(17, 3, 99, 41)[i]) + "\n"
        for i, (x, y, z) in enumerate(POINTS)
    )


PLAIN = rows("{x},{y},{z}")
GOOD = {
    "reordered": "Z,label,Y,X\n" + rows("{z},leg,{y},{x}"),
    "units": "time [s];X (mm);Y (mm);Z (mm)\n" + rows("0.5;{x};{y};{z}").replace(".", ","),
    "normals_first": "# nx ny nz x y z\n" + rows("0.6 0.8 0.0 {x} {y} {z}"),
    "paraview": '"Normals:0","Points:0","Points:1","Points:2"\n' + rows("0.5,{x},{y},{z}"),
    "pandas_unnamed": "0,1,2\n" + PLAIN,
    "pandas_unnamed_index": ",0,1,2\n" + rows("{i},{x},{y},{z}"),
    "r_row_names": '"x" "y" "z"\n' + rows('"{i}" {x} {y} {z}', first_id=1),
    "point_numbers": rows("{id} {x} {y} {z}"),
    "point_names": rows("P{i},{x},{y},{z},kerb"),
    "intensity": rows("{x} {y} {z} {id}"),
    "excel": "\ufeffsep=;\r\nScan 12;;;\r\n;;;\r\n" + rows("{x};{y};{z};") + ";;;\r\n",
    "dated_title": "Scanned on 2024 05 01 at 12\n" + rows("{x} {y} {z}"),
    "quoted_commas": rows('"{x}","{y}","{z}"').replace(".", ","),
    "spaced_commas": rows("{x}, {y}, {z}"),
    "blanks_and_decimal_commas": rows("  {x} \t {y}   {z}").replace(".", ","),
    "comments": "% made by hand\n" + rows("{x} {y} {z} # a point") + "# end\n",
    "unicode_minus": PLAIN.replace("-", "\N{MINUS SIGN}"),
    "gap_in_another_column": "x,y,z,w\n" + PLAIN.replace("\n", ",1\n", 2),
}
BAD = {
    "renamed_obj": (rows("v {x} {y} {z}") + "f 1 2 3\n", "must end in .obj"),
    "one_column": ("1\n3\n", "no rows of numbers"),
    "spreadsheet_error_first": (PLAIN.replace("0.5", "#REF!"), "point 0 .*#REF!"),
    "missing_first": ("x,y,z\nNA,NA,NA\n" + PLAIN, "point 0 "),
    "short_first": ("1 2\n" + rows("{x} {y} {z}"), "columns"),
    "empty_cell": (PLAIN.replace("4.5", ""), "point 1 "),
    "lost_value": (rows("{x} {y} {z} 7").replace("4.5 ", ""), "point 1 .* 3 columns"),
    "total_row": (PLAIN + "Total,12,8.375\n", "Total"),
    "thousands": ("1,234\t5\t6\n12,000\t7\t8\n", "decimals or thousands"),
}


@pytest.mark.parametrize("name", GOOD)
def test_variant_gives_the_same_points(tmp_path, name):
    (tmp_path / "a.csv").write_bytes(GOOD[name].encode())
    assert load_shape(tmp_path / "a.csv").vertices.tolist() == POINTS


@pytest.mark.parametrize("name", BAD)
def test_doubtful_table_is_refused(tmp_path, name):
    content, cause = BAD[name]
    (tmp_path / "a.txt").write_text(content)
    with pytest.raises(InputError, match=f"a.txt: .*{cause}"):
        load_shape(tmp_path / "a.txt")


def test_pts_counts_join_scans_and_reveal_truncation(tmp_path):
    scan = "4\n" + rows("{x} {y} {z}")
    (tmp_path / "a.pts").write_text(scan * 2)
    assert load_shape(tmp_path / "a.pts").vertices.tolist() == POINTS * 2
    (tmp_path / "a.pts").write_text(scan.replace("4", "5", 1))
    with pytest.raises(InputError, match="truncated"):
        load_shape(tmp_path / "a.pts")


def test_three_long_rows_are_x_y_and_z(tmp_path):
    axes = zip(*POINTS * 5, strict=True)
    (tmp_path / "a.txt").write_text("\n".join(" ".join(map(str, axis)) for axis in axes))
    assert load_shape(tmp_path / "a.txt").vertices.tolist() == POINTS * 5
