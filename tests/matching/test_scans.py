"""Parts, views, clouds and floors of a body whose true correspondence is known."""

import numpy as np
import pytest
import trimesh
from bodies import BOWED, POSED, REST, edge_lengths, part_of
from scipy.spatial.transform import Rotation

import jaxmorph as jm
from jaxmorph.geometry.mesh import vertex_normals

CLOSE = 0.02
HEIGHTS = REST.vertices[:, 1]
TURN = Rotation.from_rotvec([2.0, 0.3, -1.1]).as_matrix()
SELECTIONS = {
    "whole": HEIGHTS > -9,
    "upper": HEIGHTS > -0.12,
    "lower": HEIGHTS < 0.22,
    "front": vertex_normals(BOWED, REST.faces)[:, 2] > 0,
}


def scans(source, target, clouds=(False, False)):
    """Both parts, the target turned and in other units, and each source vertex's true place."""
    ours, rows = part_of(REST.vertices, SELECTIONS[source])
    theirs, kept = part_of(40 * BOWED @ TURN + 7, SELECTIONS[target])
    shapes = [s.vertices if cloud else s for s, cloud in zip((ours, theirs), clouds, strict=True)]
    return *shapes, BOWED[rows], np.isin(rows, kept)


def in_body_frame(points):
    return (points - 7) @ TURN.T / 40


@pytest.mark.parametrize(
    ("source", "target", "clouds"),
    [
        ("upper", "whole", (False, False)),
        ("whole", "upper", (False, False)),
        ("lower", "upper", (False, False)),
        ("front", "whole", (False, False)),
        ("upper", "whole", (True, False)),
        ("whole", "front", (False, True)),
    ],
)
def test_shared_parts_match_and_the_rest_is_marked(source, target, clouds):
    ours, theirs, truth, shared = scans(source, target, clouds)
    match = jm.correspond_shapes(ours, theirs)
    found = in_body_frame(match.source_on_target().vertices)
    assert np.linalg.norm(found - truth, axis=1)[shared].mean() < CLOSE
    assert (match.matched & shared).sum() / (match.matched | shared).sum() > 0.75
    assert match.report.method == "points" and not match.report.problems
    assert match.source_to_target.min() >= 0 and match.target_to_source.min() >= 0


def test_unseen_legs_keep_their_size_and_follow():
    ours, theirs, truth, shared = scans("whole", "upper", (False, True))
    result = jm.register_shapes(ours, theirs)
    moved, unseen = in_body_frame(result.vertices), REST.faces[~shared[REST.faces].any(axis=1)]
    ratios = edge_lengths(moved, unseen) / edge_lengths(REST.vertices, unseen)
    assert np.median(ratios) == pytest.approx(1, abs=0.05)
    assert np.linalg.norm(moved - truth, axis=1)[~shared].mean() < 0.1
    assert result.matched[shared].mean() > 0.9 and result.matched[~shared].mean() < 0.1


@pytest.mark.parametrize("cloud", [False, True])
def test_a_morph_onto_a_part_keeps_the_whole_source(cloud):
    theirs, kept = part_of(BOWED, SELECTIONS["upper"])
    morph = jm.interpolate_shapes(REST.vertices if cloud else REST, theirs, frames=3)
    errors = np.linalg.norm(morph.vertices[-1] - BOWED, axis=1)
    assert errors[kept].mean() < 0.03 and errors.mean() < 0.06 and not morph.report.problems
    ratios = edge_lengths(morph.vertices[-1], REST.faces) / edge_lengths(REST.vertices, REST.faces)
    assert np.median(ratios) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("extents", [(1.1, 0.002, 1.1), (0.6, 0.08, 0.5)], ids=["floor", "plinth"])
def test_what_the_body_stands_on_is_left_unmatched_and_still(extents):
    base = trimesh.creation.box(extents).subdivide_to_size(0.06)
    base.vertices += [0, HEIGHTS.min() - extents[1] / 2, 0]
    count = len(HEIGHTS)
    standing = np.r_[REST.vertices, base.vertices], np.r_[REST.faces, base.faces + count]
    morph = jm.interpolate_shapes(standing, POSED, frames=2)
    match = morph.match
    assert match.matched[:count].mean() > 0.9 and match.matched[count:].mean() < 0.03
    found = POSED.vertices[match.source_to_target[:count]]
    assert np.linalg.norm(found - BOWED, axis=1).mean() < CLOSE
    assert np.mean(morph.vertices[1, count:] == base.vertices) > 0.97


def test_missing_points_keep_their_rows(tmp_path):
    gaps = np.arange(len(HEIGHTS)) % 7 == 0
    template, reference = (np.where(gaps[:, None], np.nan, p) for p in (REST.vertices, BOWED))
    result = jm.register_files(template, reference[::-1], tmp_path / "moved.ply")
    np.testing.assert_array_equal(
        np.isnan(jm.load_shape(tmp_path / "moved.ply").vertices[:, 0]), gaps
    )
    assert np.linalg.norm(result.vertices - BOWED, axis=1)[~gaps].mean() < CLOSE
    assert not result.matched[gaps].any() and not gaps[::-1][result.template_to_reference].any()
    match = jm.correspond_files(template, reference, tmp_path / "map.png")
    assert not match.matched[gaps].any() and not gaps[match.source_to_target].any()


@pytest.mark.parametrize(
    "other",
    [trimesh.creation.icosphere(4), np.linspace(0, 1, 3000)[:, None] * [1.0, 2, 3]],
    ids=["sphere", "line"],
)
def test_a_body_onto_something_else_is_no_success(other):
    assert jm.register_shapes(REST.vertices, other).report.problems
