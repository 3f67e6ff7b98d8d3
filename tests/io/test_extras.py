"""A file keeps all that its format can hold when only the positions change."""

import json
import sys
import warnings
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy.spatial.transform import Rotation

import jaxmorph as jm
from jaxmorph.io.corners import shown_colours
from jaxmorph.io.landmarks import as_landmarks

CUBE = np.array([[x, y, z] for x in (0.0, 1) for y in (0, 1) for z in (0, 1)])
QUADS = np.array(
    [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
)
NORMALS = np.array([[-1, 0, 0], [1, 0, 0], [0, -1, 0], [0, 1, 0], [0, 0, -1], [0, 0, 1]])
UVS = np.random.default_rng(0).integers(1, 64, (6, 4, 2)) / 64
PIXELS = np.random.default_rng(1).integers(256, size=(8, 8, 3), dtype=np.uint8)
TURN = Rotation.from_rotvec([0.3, 0.9, -0.4])
pytestmark = pytest.mark.usefixtures("in_tmp_path")


@pytest.fixture
def crate(in_tmp_path):
    """Quads with seams and hard edges, in two groups and two materials; then turned."""
    (in_tmp_path / "maps").mkdir()
    Image.fromarray(PIXELS).save("maps/old wood.bmp")
    (in_tmp_path / "crate set.mtl").write_text(
        "newmtl Wood #1\nKd 0.8 0.8 0.8\nNs 40\nmap_Kd -bm 1 maps\\old wood.bmp\n"
        "newmtl paint\nKd 0.1 0.5 0.25\n"
    )
    lines = ["mtllib crate set.mtl"]
    for keyword, rows in ("v", CUBE), ("vt", UVS.reshape(-1, 2)), ("vn", NORMALS):
        lines += [f"{keyword} {' '.join(map(str, row))}" for row in rows]
    for k, quad in enumerate(QUADS):
        lines += {0: ["g sides", "usemtl Wood #1"], 4: ["g ends", "usemtl paint"]}.get(k, [])
        lines.append(
            "f " + " ".join(f"{v + 1}/{4 * k + c + 1}/{k + 1}" for c, v in enumerate(quad))
        )
    (in_tmp_path / "crate.obj").write_text("\n".join(lines))
    return replace(jm.load_shape("crate.obj"), vertices=TURN.apply(CUBE))


def saved(path, shape):
    """The file as read back, and what saving it said."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        jm.save_shape(path, shape)
    assert len(caught) <= 1
    with warnings.catch_warnings(action="ignore"):
        return jm.load_shape(path), "".join(str(warning.message) for warning in caught)


def corners(shape, values):
    """Each triangle's places beside their values, in an order that no format changes."""
    rows = np.c_[
        shape.vertices[shape.faces.ravel()], values[shape.extras.polygons.triangles.ravel()]
    ]
    return sorted(rows.reshape(len(shape.faces), -1).round(4).tolist())


def test_obj_keeps_everything_and_gets_new_normals(crate):
    again, said = saved("out/moved crate.obj", crate)
    extras = again.extras
    assert said == "" and extras.groups == ["sides", "ends"]
    np.testing.assert_array_equal(extras.polygons.corners, QUADS.ravel())
    np.testing.assert_array_equal(extras.uvs[0], UVS.reshape(-1, 2))
    np.testing.assert_allclose(extras.normals, TURN.apply(NORMALS).repeat(4, 0), atol=1e-5)
    wood, paint = extras.materials
    assert (wood.name, wood.mtl, paint.colour) == (
        "Wood #1",
        ("Kd 0.8 0.8 0.8", "Ns 40"),
        (0.1, 0.5, 0.25, 1),
    )
    np.testing.assert_array_equal(wood.base.pixels[..., :3], PIXELS)
    assert extras.material_of.tolist() == extras.group_of.tolist() == [0, 0, 0, 0, 1, 1]


@pytest.mark.parametrize("name", ["a.glb", "a b.gltf"])
def test_gltf_is_valid_and_keeps_all_but_the_quads(crate, name, check_gltf):
    again, said = saved(name, crate)
    assert said == f"{name}: is written without polygons" and check_gltf(name)["issues"] == []
    np.testing.assert_allclose(again.vertices[:8], crate.vertices, atol=1e-6)
    assert corners(again, again.extras.uvs[0]) == corners(crate, UVS.reshape(-1, 2))
    assert corners(again, again.extras.normals) == corners(crate, TURN.apply(NORMALS).repeat(4, 0))
    assert again.extras.groups == ["sides", "ends"]
    wood = next(mesh for mesh in trimesh.load(name).geometry.values() if len(mesh.faces) == 8)
    np.testing.assert_array_equal(wood.visual.material.baseColorTexture, PIXELS)
    assert len(saved("b.glb", again)[0].vertices) == 24


@pytest.mark.parametrize(
    ("name", "lost"),
    [
        ("a.ply", "materials, groups"),
        ("a.off", "UVs, materials, textures, groups"),
        ("a.vtp", "UVs, materials, textures, groups"),
        ("a.stl", "polygons, UVs, materials, textures, groups"),
        ("a.xyz", "faces, polygons, UVs, materials, textures, groups"),
    ],
)
def test_one_line_names_what_a_format_cannot_hold(crate, name, lost):
    again, said = saved(name, crate)
    assert said == f"{name}: is written without {lost}"
    if "polygons" not in lost:
        np.testing.assert_array_equal(again.extras.polygons.corners, QUADS.ravel())
    if "UVs" not in lost:
        np.testing.assert_array_equal(again.extras.uvs[0], UVS.reshape(-1, 2))
        assert again.extras.material_of.tolist() == [0, 0, 0, 0, -1, -1]


def test_side_files_never_replace_others(crate, in_tmp_path):
    (in_tmp_path / "a.mtl").write_text("mine")
    assert saved("a.obj", crate)[0].extras.materials[0].base
    files = set(in_tmp_path.iterdir())
    saved("a.obj", crate)
    assert (in_tmp_path / "a.mtl").read_text() == "mine" and set(in_tmp_path.iterdir()) == files


def test_only_pictures_are_taken_as_textures(crate, in_tmp_path):
    (in_tmp_path / "maps" / "old wood.bmp").write_text("a private letter")
    assert "unreadable texture" in saved("a.glb", jm.load_shape("crate.obj"))[1]
    assert b"private" not in (in_tmp_path / "a.glb").read_bytes()


@pytest.mark.parametrize(("uri", "cause"), [("gone.bin", "missing"), ("../a.bin", "outside")])
def test_a_gltf_names_the_side_file_that_it_lacks(crate, in_tmp_path, uri, cause):
    saved("a.gltf", crate)
    document = json.loads((in_tmp_path / "a.gltf").read_text())
    document["buffers"][0]["uri"] = uri
    (in_tmp_path / "a.gltf").write_text(json.dumps(document))
    with pytest.raises(jm.InputError, match=cause):
        jm.load_shape("a.gltf")


def test_extras_go_when_the_faces_change(crate):
    assert saved("a.obj", replace(crate, faces=crate.faces[:-2]))[0].extras is None


def test_a_texture_passes_through_trimesh(crate):
    single = replace(
        crate.extras, materials=crate.extras.materials[:1], material_of=np.zeros(6, int)
    )
    again, _ = saved("a.obj", replace(crate, extras=single).to_trimesh())
    assert corners(again, again.extras.uvs[0]) == corners(crate, UVS.reshape(-1, 2))
    np.testing.assert_allclose(
        shown_colours(again)[:8], shown_colours(replace(crate, extras=single))
    )


@pytest.fixture
def labelled(in_tmp_path):
    names = "float x,float y,float z,float nx,float ny,float nz,uchar red,uchar green,uchar blue"
    names += ",uchar alpha,float Thickness,short label"
    header = [
        "ply",
        "format ascii 1.0",
        "element vertex 8",
        *(f"property {n}" for n in names.split(",")),
    ]
    header += ["element face 7", "property list uchar int vertex_indices", "property int part"]
    rows = [
        f"{x} {y} {z} 0 0 1 {k} 9 200 {30 * k} {k / 4} {-k}" for k, (x, y, z) in enumerate(CUBE)
    ]
    faces = [*QUADS[:5].tolist(), [1, 5, 7], [1, 7, 3]]
    rows += [f"{len(face)} {' '.join(map(str, face))} {k}" for k, face in enumerate(faces)]
    (in_tmp_path / "labelled.ply").write_text("\n".join([*header, "end_header", *rows]))
    return replace(jm.load_shape("labelled.ply"), vertices=TURN.apply(CUBE))


@pytest.mark.parametrize("suffix", ["ply", "vtk", "vtp", "pcd", "las", "laz", "gii", "glb"])
def test_properties_survive(labelled, suffix):
    again, said = saved(f"a.{suffix}", labelled)
    np.testing.assert_allclose(again.vertices[:8], labelled.vertices, atol=1e-6)
    found = {name.lower(): values[:8] for name, values in again.extras.properties.items()}
    assert found["thickness"].tolist() == [k / 4 for k in range(8)]
    assert found["label"].tolist() == [-k for k in range(8)]
    assert "colours" in said or again.colours[:8].tolist() == [[k, 9, 200] for k in range(8)]
    assert "alpha" in said or again.extras.alpha[:8].tolist() == [30 * k for k in range(8)]
    if suffix in ("ply", "vtk", "vtp"):
        assert said == "" and "Thickness" in again.extras.properties
        assert again.extras.face_properties["part"].tolist() == list(range(7))
        assert again.extras.polygons.sizes.tolist() == [4] * 5 + [3] * 2


def test_a_clouds_normals_turn_with_it(labelled):
    cloud = saved("a.pcd", replace(labelled, vertices=CUBE))[0]
    turned = saved("a.ply", replace(cloud, vertices=TURN.apply(CUBE)))[0]
    np.testing.assert_allclose(turned.extras.normals, TURN.apply([[0, 0, 1]] * 8), atol=1e-6)


@pytest.mark.parametrize("name", ["a.pcd", "a.las", "a.laz", "a.vtk", "a.vtp", "a.gii", "lh.pial"])
def test_further_formats_come_back_and_notice_a_cut(in_tmp_path, name):
    ball = trimesh.creation.icosphere(3)
    points = np.array(ball.vertices) + (4e6 if name[-3:] in "pcd las laz vtk vtp" else 0)
    again, _ = saved(name, (points, ball.faces))
    np.testing.assert_allclose(again.vertices, points, rtol=0, atol=1e-6)
    assert not again.is_mesh or np.array_equal(again.faces, ball.faces)
    content = (in_tmp_path / name).read_bytes()
    (in_tmp_path / name).write_bytes(content[: len(content) * 2 // 3])
    with pytest.raises(jm.InputError, match="truncated"):
        jm.load_shape(name)


def test_freesurfer_surfaces_are_known_by_their_contents(in_tmp_path):
    saved("lh.sphere", (CUBE, QUADS))
    (in_tmp_path / "lh.sphere").rename("lh.sphere.reg")
    np.testing.assert_array_equal(jm.load_shape("lh.sphere.reg").vertices, CUBE)


def test_a_refusal_says_what_to_do(in_tmp_path, monkeypatch):
    (in_tmp_path / "a.fbx").write_text("Kaydara")
    with pytest.raises(jm.InputError, match="Blender"):
        jm.load_shape("a.fbx")
    monkeypatch.setitem(sys.modules, "laspy", None)
    with pytest.raises(jm.InputError, match=r"pip install .*\[formats\]"):
        jm.register_files(CUBE, CUBE, "a.las")


@pytest.mark.parametrize("signs", [(1, 1, 1), (-1, -1, 1)], ids=["LPS model", "RAS model"])
def test_slicers_landmarks_pair_by_label(in_tmp_path, signs):
    shape, spots = jm.Shape((CUBE + 5) * signs, np.empty((0, 3), int)), CUBE + 5
    points = [
        {"label": name, "position": spots[k].tolist()}
        for name, k in zip("abc", (1, 4, 6), strict=True)
    ]
    points[2] = {"label": "c", "position": "", "positionStatus": "missing"}
    markup = {"type": "Fiducial", "coordinateSystem": "LPS", "controlPoints": points}
    (in_tmp_path / "a.mrk.json").write_text(json.dumps({"markups": [markup]}))
    rows = [
        f"{k},{-x},{-y},{z},0,0,0,1,1,1,0,{n},,\r\n"
        for k, n in ((2, "b"), (0, "c"), (7, "a"))
        for x, y, z in [spots[k]]
    ]
    (in_tmp_path / "b.fcsv").write_text(
        "# Markups fiducial file version = 4.10\n# CoordinateSystem = 0\n" + "".join(rows)
    )
    assert as_landmarks(("a.mrk.json", "b.fcsv"), shape, shape).tolist() == [[1, 7], [4, 2]]
    with pytest.raises(jm.InputError, match="a file for each"):
        as_landmarks("b.fcsv", shape, shape)


def test_a_pcd_may_have_loose_blanks(in_tmp_path):
    header = (
        "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH 2\nHEIGHT 1\nPOINTS 2\nDATA ascii"
    )
    (in_tmp_path / "a.pcd").write_text(f"VERSION 0.7\n{header}\n1  2 3 \r\n \n4\t5 6\n")
    assert jm.load_shape("a.pcd").vertices.tolist() == [[1, 2, 3], [4, 5, 6]]
