"""Between generated animals of two builds, whose true poses and colours are known."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from rigged_figures import PALETTE, animal_cases, dressed, pose_error, posed, regions, wrong_colour
from scipy import sparse
from scipy.spatial.transform import Rotation

import jaxmorph as jm
from jaxmorph.cli import main
from jaxmorph.io.extras import Extras, Polygons
from jaxmorph.io.materials import Material, Texture, as_png
from jaxmorph.io.rig import BlendShapes, Channel, as_slots

pytestmark = pytest.mark.filterwarnings("ignore::jaxmorph.ShapeWarning")


@pytest.fixture(scope="module")
def animals():
    ours, theirs, poses = next(animal_cases(np.random.default_rng(3), (3000, 3500)))
    return dressed(ours, poses, ours.common), ours, theirs, poses


@pytest.fixture(scope="module")
def result(animals):
    donor, ours, theirs, _ = animals
    swelling = BlendShapes(["fat"], (ours.common * [0.2, 0, 0])[None], np.zeros(1))
    rig = replace(donor.extras.rig, blend_shapes=swelling)
    labels = {"region": 10.0 * regions(ours.common, ours.common), "height": ours.common[:, 1]}
    donor = replace(donor, extras=replace(donor.extras, rig=rig, properties=labels))
    return jm.transfer_shapes(donor, (theirs.figure.vertices, theirs.figure.faces))


def test_the_receiver_keeps_its_shape_and_gets_the_rest(animals, result):
    _, ours, theirs, poses = animals
    shape = result.shape
    np.testing.assert_array_equal(shape.vertices, theirs.figure.vertices)
    np.testing.assert_array_equal(shape.faces, theirs.figure.faces)
    assert pose_error(shape, theirs.figure, poses) < 0.015 and not result.report.problems
    assert wrong_colour(shape, theirs, ours.common) < 0.025
    labels = shape.extras.properties
    assert np.mean(labels["region"] == 10 * regions(theirs.common, ours.common)) > 0.97
    assert np.abs(labels["height"] - theirs.common[:, 1]).mean() < 0.02
    assert (
        np.abs(shape.extras.rig.blend_shapes.offsets[0] - theirs.common * [0.2, 0, 0]).mean()
        < 0.002
    )


def test_the_file_is_valid_and_plays_in_three_js(result, tmp_path, check_gltf):
    result.save(tmp_path / "a.glb")
    seen, count = check_gltf(tmp_path / "a.glb", 1, 2), len(result.shape.vertices)
    assert seen["issues"] == []
    for key, pose in enumerate(seen["poses"], 1):
        np.testing.assert_allclose(pose[:count], posed(result.shape, key), atol=2e-3)
    again = jm.load_shape(tmp_path / "a.glb")
    np.testing.assert_allclose(posed(again, 1), seen["poses"][0], atol=1e-4)
    assert again.extras.rig.blend_shapes.names == ["fat"]


def test_a_receiver_in_another_pose_frame_and_unit_plays_the_donors_poses(animals):
    donor, _, theirs, poses = animals
    turn, figure = Rotation.from_rotvec([1.2, 0.5, 0]), theirs.figure
    bent = figure.posed({"fore_left0": Rotation.from_euler("x", -50, degrees=True)})
    shape = jm.transfer_shapes(donor, (100 * turn.apply(bent) + 900, figure.faces)).shape
    found, true = turn.inv().apply(posed(shape, 0) - 900) / 100, figure.posed(poses[0])
    assert np.linalg.norm(found - true, axis=1).mean() < 0.02 * np.linalg.norm(np.ptp(true, axis=0))


def test_a_receivers_own_uvs_are_baked_into_unless_they_overlap(animals, result):
    donor, ours, theirs, _ = animals
    own = result.shape.extras.uvs[..., ::-1]
    for uvs, kept in (own, True), (np.abs(own - 0.5), False):
        extras = Extras(result.shape.vertices, Polygons.of(result.shape.faces), uvs)
        shape = jm.transfer_shapes(donor, replace(result.shape, extras=extras)).shape
        np.testing.assert_array_equal(shape.extras.uvs[0 if kept else 1], uvs[0])
        assert wrong_colour(shape, theirs, ours.common) < 0.025


def test_a_normal_map_leans_the_same_way_in_the_new_uvs(animals):
    donor = animals[0]
    leaning = Texture(as_png(np.full((4, 4, 4), (230, 128, 204, 255), np.uint8)))
    material = Material("bumps", textures={"normalTexture": leaning})
    donor = replace(donor, extras=replace(donor.extras, materials=[material], rig=None))
    quarter_turn = donor.extras.uvs[..., ::-1] * (-1, 1) + (1, 0)
    receiver = replace(donor, extras=Extras(donor.vertices, donor.extras.polygons, quarter_turn))
    baked = jm.transfer_shapes(donor, receiver).shape.extras.materials[0].textures["normalTexture"]
    np.testing.assert_allclose(np.median(baked.pixels, axis=(0, 1)), (128, 230, 204, 255), atol=4)


def test_a_game_animal_in_pieces_through_the_command(in_tmp_path, check_gltf):
    """Flat-shaded, with plain materials, and with a loose eye that hangs from the head."""
    ours, theirs, poses = next(animal_cases(np.random.default_rng(5), (450, 400)))
    eye, shapes = trimesh.creation.icosphere(0, 0.02), []
    for figure, common in ours, theirs:
        top, head = figure.vertices[common[:, 2].argmax()], figure.weights[common[:, 2].argmax()]
        corners = np.r_[figure.vertices[figure.faces], eye.triangles + top].reshape(-1, 3)
        weights = np.r_[figure.weights[figure.faces.ravel()], np.tile(head, (60, 1))]
        faces = np.arange(len(corners)).reshape(-1, 3)
        shapes.append(replace(figure, vertices=corners, faces=faces, weights=weights))
    rig = dressed(ours, poses, ours.common).extras.rig
    rig.clips[0].channels.append(Channel(1, "scale", np.zeros(1), np.ones((1, 3))))
    paint = np.r_[regions(ours.common[ours.figure.faces].mean(axis=1), ours.common), [0] * 20]
    extras = Extras(
        shapes[0].vertices,
        Polygons.of(shapes[0].faces),
        materials=[Material(str(k), (*rgb / 255, 1)) for k, rgb in enumerate(PALETTE)],
        material_of=paint,
        groups=["body", "eye"],
        group_of=np.arange(len(paint)) // len(ours.figure.faces),
        rig=replace(rig, weights=sparse.csr_array(shapes[0].weights)),
    )
    jm.save_shape("donor.gltf", jm.Shape(shapes[0].vertices, shapes[0].faces, extras=extras))
    jm.save_shape("receiver.obj", (shapes[1].vertices, shapes[1].faces))
    assert main(["transfer", "donor.gltf", "receiver.obj", "-o", "out.glb"]) == 0
    shape = jm.load_shape("out.glb")
    del shape.extras.rig.clips[0].channels[len(ours.figure.bones)]
    assert check_gltf("out.glb")["issues"] == [] and pose_error(shape, shapes[1], poses) < 0.015
    names = np.array([int(material.name) for material in shape.extras.materials])
    body = shape.faces[:, 0] < theirs.figure.faces.size
    true = regions(theirs.common[theirs.figure.faces].mean(axis=1), ours.common)[
        shape.faces[body, 0] // 3
    ]
    assert np.mean(names[shape.extras.material_of[body]] == true) > 0.93


def test_uvs_and_skin_weights_have_their_own_pull(animals, result):
    donor, match = animals[0], result.match
    spans = np.ptp(match.pull_uvs(), axis=1).max(axis=1)
    assert spans.max() < 4 * np.ptp(donor.extras.uvs[0].reshape(-1, 3, 2), axis=1).max()
    joints, weights = match.pull_skin(*as_slots(donor.extras.rig.weights, 4))
    true = animals[2].figure.weights
    assert np.allclose(weights.sum(axis=1), 1)
    assert np.abs(np.take_along_axis(true, joints, 1) - weights).sum(axis=1).mean() < 0.2


def test_a_cloud_gets_the_textures_colours(animals):
    donor, ours, theirs, _ = animals
    colours = jm.transfer_shapes(donor, theirs.figure.vertices).shape.colours
    assert (
        np.mean(np.abs(colours - PALETTE[regions(theirs.common, ours.common)]).max(axis=1) < 60)
        > 0.9
    )


def test_a_bare_donor_is_refused(animals):
    with pytest.raises(jm.InputError, match="no texture"):
        jm.transfer_shapes(replace(animals[0], extras=None), animals[0])
