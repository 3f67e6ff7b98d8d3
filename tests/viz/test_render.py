import numpy as np
import pytest
import trimesh
from PIL import Image, ImageSequence

from jaxmorph.io.shape import Shape
from jaxmorph.viz.colours import position_colours
from jaxmorph.viz.render import save_gif, save_picture

SPHERE = trimesh.creation.icosphere(2)
V, F = np.array(SPHERE.vertices), np.array(SPHERE.faces)
RED, BLUE = np.uint8([220, 0, 0]), np.uint8([0, 0, 220])


@pytest.fixture
def picture(tmp_path):
    def draw(*shapes, **options):
        save_picture(tmp_path / "a.png", shapes, size=100, **options)
        return np.array(Image.open(tmp_path / "a.png"), int)

    return draw


def covered(pixels):
    return (np.asarray(pixels) < 255).any(axis=2)


def test_shapes_stand_in_a_row_at_one_scale_in_their_colours(picture):
    red, blue = np.tile(RED, (len(V), 1)), np.tile(BLUE, (len(V), 1))
    pixels = picture(Shape(V, F, colours=red), Shape(V / 2 + 9, F, colours=blue))
    redness = pixels[..., 0] - pixels[..., 2]
    assert np.sum(redness > 40) == pytest.approx(np.pi * 44**2, rel=0.05)
    assert np.sum(redness < -40) == pytest.approx(np.pi * 22**2, rel=0.05)
    assert np.nonzero(redness > 40)[1].max() < np.nonzero(redness < -40)[1].min()
    assert pixels[35, 35, 0] > pixels[75, 75, 0] + 50, "lit from the upper left"


def test_picture_ignores_units_offset_and_winding(picture):
    plain = picture((V * (2, 3, 1), F))
    assert np.abs(picture((V * (2e3, 3e3, 1e3) + 1e6, F[:, ::-1])) - plain).mean() < 0.1


@pytest.mark.parametrize(("axis", "up"), [(1, None), (2, None), (0, "+x")])
@pytest.mark.parametrize("faces", [F, F[:0]], ids=["mesh", "cloud"])
def test_tall_shape_stands_upright(picture, axis, up, faces):
    colours = np.where(V[:, [axis]] > 0, RED, BLUE)
    pixels = picture(Shape(V * (1 + 3 * np.eye(3)[axis]), faces, colours=colours), up=up)
    redness = pixels[..., 0] - pixels[..., 2]
    assert len(pixels) > 2 * pixels.shape[1]
    assert redness[:40].min() >= 0 and redness[60:].max() <= 0 < redness.max()


@pytest.mark.parametrize("flat_axis", range(3))
def test_sheet_is_seen_from_its_face(picture, flat_axis):
    assert covered(picture((V * (1 - np.eye(3)[flat_axis]), F))).mean() > 0.5


def test_gif_plays_there_and_back_under_a_fixed_camera(tmp_path):
    save_gif(tmp_path / "a.gif", [V, 2 * V, 3 * V], F, size=100)
    gif = Image.open(tmp_path / "a.gif")
    areas = [covered(frame.convert("RGB")).sum() for frame in ImageSequence.Iterator(gif)]
    np.testing.assert_allclose(
        np.sqrt(areas) / np.sqrt(np.pi), np.array([1, 2, 3, 2]) * 44 / 3, atol=1
    )
    assert gif.info["loop"] == 0


def test_position_colours_tell_vertices_apart_in_any_units():
    colours = position_colours(V)
    assert len(np.unique(colours, axis=0)) == len(V)
    assert np.abs(position_colours(V * 1000 + 1e6).astype(int) - colours).max() <= 1
    assert position_colours(np.ones((2, 3))).tolist() == [[150] * 3] * 2
