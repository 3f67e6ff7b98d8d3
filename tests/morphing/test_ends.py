"""The two ends of a morph, several keys, and any time."""

from dataclasses import replace

import igl
import numpy as np
import pytest
from bodies import BOWED, POSED, REST, edge_lengths
from scipy.spatial.transform import Rotation

import jaxmorph as jm
from jaxmorph.cli import main
from jaxmorph.geometry.mesh import area_vectors, vertex_normals
from jaxmorph.io.extras import Extras, Polygons
from jaxmorph.io.materials import BASE_COLOUR, Material, Texture, as_png

pytestmark = pytest.mark.filterwarnings("ignore::jaxmorph.ShapeWarning")
RED, BLUE = (np.tile(np.uint8(rgb), (len(BOWED), 1)) for rgb in ([250, 0, 0], [0, 0, 250]))
HEAVY = jm.Shape(BOWED * (1.1, 0.95, 1.2), REST.faces, colours=BLUE)


def volume(vertices):
    return np.linalg.det(vertices[REST.faces]).sum() / 6


def test_a_pose_keeps_the_sources_volume_and_head():
    end = jm.interpolate_shapes(REST, HEAVY, frames=2).vertices[-1]
    assert volume(HEAVY.vertices) > 1.2 * volume(REST.vertices)
    assert volume(end) == pytest.approx(volume(REST.vertices), rel=0.04)
    head = REST.faces[(REST.vertices[REST.faces, 1] > REST.vertices[:, 1].max() - 0.13).all(axis=1)]
    assert np.abs(edge_lengths(end, head) / edge_lengths(REST.vertices, head) - 1).mean() < 0.01
    assert np.linalg.norm(end - BOWED, axis=1).mean() < 0.06


def test_a_surface_end_lies_on_the_target_without_folds_and_blends_colours(tmp_path, check_gltf):
    morph = jm.interpolate_shapes(replace(REST, colours=RED), HEAVY, frames=3, end="surface")
    assert np.quantile(_on(HEAVY, morph.vertices[-1])[0], 0.999) < 1e-6
    under = _on(HEAVY, morph.vertices[-1][REST.faces].mean(axis=1))[1]
    facing = (
        area_vectors(morph.vertices[-1], REST.faces)
        * area_vectors(HEAVY.vertices, REST.faces)[under]
    )
    assert np.mean(facing.sum(axis=1) <= 0) < 0.005
    assert np.median(morph.colours, axis=1).tolist() == [[250, 0, 0], [125, 0, 125], [0, 0, 250]]
    morph.save(tmp_path / "a.glb")
    assert check_gltf(tmp_path / "a.glb")["issues"] == []


def _on(shape, points):
    squared, faces, _ = igl.point_mesh_squared_distance(points, shape.vertices, shape.faces)
    return np.sqrt(squared), faces


def test_keys_are_met_smoothly_and_time_may_overshoot():
    sideways = Rotation.from_rotvec(np.clip(5 * REST.vertices[:, 1:2], 0, 0.5) * [0, 0, 1])
    leaning = sideways.apply(REST.vertices)
    morph = jm.interpolate_shapes(REST, [POSED, (leaning, REST.faces)], frames=5)
    for frame, key in (2, BOWED), (4, leaning):
        assert np.linalg.norm(morph.vertices[frame] - key, axis=1).mean() < 0.02
    np.testing.assert_allclose(morph.at(0.25).vertices, morph.vertices[1], atol=1e-6)
    before, key, after = (morph.at(0.5 + step).vertices for step in (-0.005, 0, 0.005))
    assert np.abs(after - 2 * key + before).mean() < 0.25 * np.abs(after - before).mean()
    top = REST.vertices[:, 1].argmax()
    backwards, forwards = (morph.at(t).vertices - REST.vertices for t in (-0.1, 0.1))
    assert backwards[top, 2] == pytest.approx(-forwards[top, 2], rel=0.3)
    with pytest.raises(jm.InputError, match="t must be from -0.125 to 1.125"):
        morph.at(2)


def test_results_keep_the_sources_texture(in_tmp_path, check_gltf):
    image = as_png(np.full((2, 2, 4), 255, np.uint8))
    uvs = np.random.default_rng(0).integers(9, size=(1, REST.faces.size, 2)) / 8
    paint = (
        [Material("paint", textures={BASE_COLOUR: Texture(image)})],
        np.zeros(len(REST.faces), int),
    )
    normals = vertex_normals(REST.vertices, REST.faces)[REST.faces.ravel()]
    jm.save_shape(
        "a.obj",
        replace(REST, extras=Extras(REST.vertices, Polygons.of(REST.faces), uvs, normals, *paint)),
    )
    jm.save_shape("b.ply", POSED)
    commands = ["register -o r.obj", "interpolate --frames 2 -o m.glb"] + [
        "interpolate --frames 2 -o m"
    ] * 2
    for name, *rest in map(str.split, commands):
        assert main([name, "a.obj", "b.ply", *rest]) == 0
    assert check_gltf("m.glb")["issues"] == []
    for name in "r.obj", "m.glb", "m/frame_001.ply":
        extras = jm.load_shape(name).extras
        np.testing.assert_array_equal(extras.uvs, uvs)
        assert extras.materials[0].base.image == image
