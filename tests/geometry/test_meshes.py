"""Host geometry against libigl, SciPy and shapes with known answers."""

import igl
import numpy as np
import pytest
import robust_laplacian
import trimesh
from bodies import REST
from scipy.sparse.linalg import eigsh

from jaxmorph.errors import InputError
from jaxmorph.geometry import repair
from jaxmorph.geometry.buckets import bucket
from jaxmorph.geometry.cache import cache_folder, cached
from jaxmorph.geometry.closest import closest_points
from jaxmorph.geometry.decimate import decimate
from jaxmorph.geometry.geodesics import geodesic_distances
from jaxmorph.geometry.laplacian import _top_eigenpairs, eigenpairs, tangent_gradients
from jaxmorph.geometry.mesh import face_areas, vertex_normals
from jaxmorph.geometry.remesh import subdivide
from jaxmorph.geometry.working import coarse_copy, working_copy


def sphere(level):
    mesh = trimesh.creation.icosphere(level)
    return np.array(mesh.vertices), np.array(mesh.faces)


def is_closed(vertices, faces):
    mesh = trimesh.Trimesh(vertices, faces, process=False)
    return mesh.is_watertight and mesh.is_winding_consistent and mesh.volume > 0


def test_buckets_hold_their_count_and_waste_little():
    counts = np.arange(1, 20_000, 7)
    sizes = np.array([bucket(int(count)) for count in counts])
    assert np.all(sizes >= counts) and np.all(sizes <= np.maximum(1.5 * counts, 256))
    assert len(set(sizes)) < 20


def test_eigenpairs_match_arpack():
    stiffness, mass = robust_laplacian.mesh_laplacian(REST.vertices, REST.faces, 1e-4)
    found = eigenpairs(REST.vertices, REST.faces, 200)
    expected = np.sort(eigsh(stiffness, 200, mass, sigma=-1)[0])
    np.testing.assert_allclose(found["values"], expected, rtol=1e-3, atol=1e-3)
    vectors = found["vectors"].astype(float)
    np.testing.assert_allclose(vectors.T @ mass @ vectors, np.eye(200), atol=1e-4)
    np.testing.assert_allclose(vectors.T @ stiffness @ vectors, np.diag(expected), atol=0.5)


def test_a_sphere_keeps_every_repeated_eigenvalue():
    vertices, faces = sphere(4)
    found = eigenpairs(vertices / np.sqrt(4 * np.pi), faces, 100)["values"]
    expected = [4 * np.pi * k * (k + 1) for k in range(10) for _ in range(2 * k + 1)]
    np.testing.assert_allclose(found, expected, rtol=0.04, atol=1e-2)


def test_tangent_gradients_are_right_handed_and_of_true_length():
    vertices, faces = sphere(3)
    first, second = tangent_gradients(vertices, faces, vertices)
    np.testing.assert_allclose(np.cross(first, second), vertices, atol=0.03)


def test_geodesics_follow_great_circles():
    vertices, faces = sphere(3)
    expected = np.arccos(np.clip(vertices @ vertices.T, -1, 1))
    np.testing.assert_allclose(geodesic_distances(vertices, faces), expected, rtol=0.07, atol=1e-6)


def test_the_walk_finds_libigls_closest_point():
    vertices, faces = sphere(2)
    rng = np.random.default_rng(0)
    starts = rng.integers(len(vertices), size=300)
    points = 1.1 * vertices[starts] + rng.normal(0, 0.15, (300, 3))
    found = closest_points(points, starts, vertices, faces).blend(vertices)
    squared = igl.point_mesh_squared_distance(points, vertices, faces)[0]
    outside = np.linalg.norm(points, axis=1) > 1
    np.testing.assert_allclose(
        np.sum((found - points) ** 2, 1)[outside], squared[outside], atol=1e-12
    )


@pytest.mark.parametrize("count", [9, 100, 1000])
def test_subdividing_keeps_the_surface(count):
    box = trimesh.creation.box((1, 2, 7))
    vertices, faces = subdivide(np.array(box.vertices), np.array(box.faces), count)
    assert len(vertices) == count and is_closed(vertices, faces)
    np.testing.assert_array_equal(vertices[:8], box.vertices)
    assert face_areas(vertices, faces).sum() == pytest.approx(box.area)


def test_decimating_gives_the_count_and_stays_closed():
    vertices, faces, origin = decimate(REST.vertices, REST.faces, 400)
    assert len(vertices) == 400 and is_closed(vertices, faces)
    assert np.linalg.norm(vertices - REST.vertices[origin], axis=1).mean() < 0.03


def test_any_winding_is_turned_outward():
    flips = np.random.default_rng(0).random((len(REST.faces), 1))
    for share in (0.3, 0.7, 1):
        faces = np.where(flips < share, REST.faces[:, ::-1], REST.faces)
        normals = vertex_normals(REST.vertices, repair.orient_outward(REST.vertices, faces))
        np.testing.assert_allclose(normals, vertex_normals(REST.vertices, REST.faces), atol=1e-9)


@pytest.mark.parametrize("jitter", [0, 2e-6])
def test_a_triangle_soup_welds_into_the_surface(jitter):
    soup = REST.vertices[REST.faces].reshape(-1, 3)
    soup = soup + np.random.default_rng(0).normal(0, jitter, soup.shape)
    work = working_copy(soup, np.arange(len(soup)).reshape(-1, 3))
    assert is_closed(work.vertices, work.faces)
    gaps = np.linalg.norm(work.frame.restore(work.lifting @ work.vertices) - soup, axis=1)
    assert np.quantile(gaps, 0.999) < 1e-4 and gaps.max() < 0.01


def test_ties_do_not_jump_between_sheets_that_nearly_touch():
    grid, faces = igl.triangulated_grid(160, 60)
    along = 2 * grid[:, 0] - 1
    waves = 0.02 * np.sin(20 * along**2) + 0.02 * np.sin(12 * grid[:, 1])
    folded = np.c_[np.abs(along), 0.4 * grid[:, 1], 1e-4 * np.sign(along) + waves]
    work = working_copy(folded, faces)
    assert len(work.vertices) < len(folded)
    facing = np.sum((work.lifting @ work.normals) * vertex_normals(folded, faces), axis=1)
    # The rims are close enough to be welded, which leaves them no side to face.
    inside = (np.abs(np.abs(along) - 0.5) < 0.4) & (np.abs(grid[:, 1] - 0.5) < 0.4)
    assert np.mean(facing[inside] > 0) > 0.995


def test_separate_parts_become_one_piece_at_every_size():
    vertices, faces = sphere(3)
    work = working_copy(
        np.r_[vertices, vertices + [2.2, 0, 0]], np.r_[faces, faces + len(vertices)]
    )
    for proxy in (work, coarse_copy(work, 256)[0]):
        assert repair.components(proxy.faces, len(proxy.vertices)).max() == 0


def test_the_cache_goes_by_content_and_survives_damage():
    calls = []

    def doubled(array):
        return cached("doubled", [array], lambda: calls.append(1) or {"twice": 2 * array})["twice"]

    assert [doubled(np.array([k]))[0] for k in (1, 1, 3)] == [2, 2, 6] and len(calls) == 2
    for path in cache_folder().glob("arrays/doubled-*"):
        path.write_bytes(path.read_bytes()[:40])
    assert doubled(np.array([1]))[0] == 2 and len(calls) == 3
    first, second = cache_folder().glob("arrays/doubled-*")
    first.replace(second)
    assert [doubled(np.array([k]))[0] for k in (1, 3)] == [2, 6]


def test_lanczos_goes_on_until_its_residuals_are_small():
    # Eigenvalues this close together converge slowly.
    values = np.linspace(1, 0.0, 3000, dtype=np.float32) ** 30
    found, vectors = _top_eigenpairs(lambda rows: rows * values, 3000, 20)
    assert np.linalg.norm(values[:, None] * vectors - found * vectors, axis=0).max() < 0.0101
    with pytest.raises(InputError, match="converge"):
        _top_eigenpairs(lambda rows: rows * values**0.1, 3000, 20)
