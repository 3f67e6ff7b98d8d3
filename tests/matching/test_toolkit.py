"""A user's own encoder, descriptors or map in the whole calls, and what results can do."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import pytest
import trimesh
from bodies import BOWED, POSED, REST, TRUTH, map_error

import jaxmorph as jm
from jaxmorph.cli import main

COUNT = len(TRUTH)
NONE = jm.MatchOptions(refine="none")


class Heights(nn.Module):
    """Enough to match a body that only bows."""

    gain: float = 3.0
    traits = jm.Traits(scans=True)

    @nn.compact
    def __call__(self, x):
        offset = self.param("offset", nn.initializers.ones, (1,))
        return jnp.hstack([self.gain * x.vertices, 0.1 * x.normals, offset + 0 * x.mass[:, None]])


def test_a_users_module_runs_in_a_whole_call_and_is_stored_without_code(tmp_path):
    model = jm.init_model(jm.MatchArchitecture(Heights(), width=8, blocks=1))
    jm.save_model(tmp_path / "own.safetensors", model)
    with pytest.raises(jm.InputError, match="Heights"):
        jm.load_model(tmp_path / "own.safetensors")
    model = jm.load_model(tmp_path / "own.safetensors", encoder=Heights())
    taller = REST.vertices * [1, 1.05, 1]
    morph = jm.interpolate_shapes(REST, (taller, REST.faces), weights=model, frames=3)
    assert morph.report.method == "Heights"
    assert np.linalg.norm(taller[morph.match.source_to_target] - taller, axis=1).mean() < 0.01


@pytest.mark.parametrize("options", [NONE, jm.MatchOptions()], ids=["as given", "refined"])
def test_given_descriptors_replace_ours(options):
    features = 1e4 + REST.vertices, 1e4 + REST.vertices[np.argsort(TRUTH)]
    match = jm.correspond_shapes(REST, POSED, features=features, options=options)
    assert match.report.method == "features" and map_error(match.source_to_target) < 0.006


def test_a_given_map_is_kept_or_refined(in_tmp_path):
    rough = TRUTH.copy()
    rough[::9], rough[1::9] = np.random.default_rng(0).integers(COUNT, size=len(rough[::9])), -1
    kept = jm.correspond_shapes(REST, POSED, initial=rough, options=NONE).source_to_target
    np.testing.assert_array_equal(kept[rough >= 0], rough[rough >= 0])
    np.savetxt("rough.txt", rough, "%d")
    jm.save_shape("a.ply", REST)
    jm.save_shape("b.ply", POSED)
    assert main(["correspond", "a.ply", "b.ply", "--initial", "rough.txt", "-o", "map.npz"]) == 0
    stored = np.load("map.npz")
    assert map_error(stored["source_to_target"]) < 0.01 and stored["matched"].mean() > 0.98


def test_a_mirrored_map_is_reported_and_morphed_without_turning_inside_out():
    mirror = jm.Shape(BOWED * [-1, 1, 1], REST.faces[:, ::-1])
    morph = jm.interpolate_shapes(REST, mirror, initial=np.arange(COUNT), frames=2)
    assert morph.report.mirrored and morph.to_trimesh()[-1].volume > 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"features": (REST.vertices, BOWED[1:])}, "a row for each"),
        ({"features": (REST.vertices, BOWED[:, :2])}, "channels"),
        ({"features": (REST.vertices, BOWED * np.nan)}, "finite"),
        ({"initial": TRUTH[1:]}, "one for each"),
        ({"initial": TRUTH + 1}, "vertices are 0 to"),
        ({"initial": TRUTH, "features": (BOWED, BOWED)}, "not both"),
        ({"weights": "points", "options": jm.MatchOptions(method="spectral")}, "weights are for"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(jm.InputError, match=message):
        jm.correspond_shapes(REST, POSED, **arguments)


@pytest.mark.parametrize(
    ("name", "method"), [("neuromorph", "spectral"), ("points", "points"), ("dispvox", "dispvox")]
)
def test_each_bundled_model_gives_its_own_map(name, method):
    match = jm.correspond_shapes(REST, POSED, weights=name)
    assert match.report.method == method and map_error(match.source_to_target) < 0.025


def test_trimesh_goes_in_and_comes_out_and_results_show_themselves(tmp_path):
    colours = np.random.default_rng(0).integers(256, size=(COUNT, 3)).astype(np.uint8)
    mesh = trimesh.Trimesh(REST.vertices, REST.faces, vertex_colors=colours, process=False)
    cloud = trimesh.PointCloud(BOWED)
    morph, moved = jm.interpolate_shapes(mesh, cloud, frames=2), jm.register_shapes(cloud, mesh)
    last = morph.to_trimesh()[-1]
    np.testing.assert_array_equal(last.visual.vertex_colors[:, :3], colours)
    np.testing.assert_array_equal(last.faces, REST.faces)
    assert isinstance(moved.to_trimesh(), trimesh.PointCloud)
    for result in morph, morph.match, moved:
        assert len(repr(result)) < 200 and "<iframe sandbox" in result._repr_html_()
        result.save(tmp_path / "page.html")
        assert "expected error" in (tmp_path / "page.html").read_text("utf-8")
