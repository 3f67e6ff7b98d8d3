"""What every pure public function promises."""

from dataclasses import replace
from functools import cache

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from bodies import BOWED, POSED, REST, TRUTH, map_error
from scipy.spatial import KDTree

import jaxmorph as jm
from jaxmorph.geometry.decimate import decimate


class Own(nn.Module):
    @nn.compact
    def __call__(self, x):
        ahead = nn.Dense(6)(x.vertices)[x.edges.target]
        return nn.Dense(6)(x.normals) + jm.ops.segment_max(ahead, x.edges)


SIZES = {"width": 8, "blocks": 2, "diffusion_blocks": 1, "eigenpairs": 16, "features": 16}
ARCHITECTURES = {
    "edge": jm.MatchArchitecture("edge", **SIZES),
    "spectral": jm.MatchArchitecture("spectral", **SIZES),
    "points": jm.MatchArchitecture("points", point_blocks=1, points=32, **SIZES),
    "own": jm.MatchArchitecture(Own(), **SIZES),
    "voxel": jm.RegistrationArchitecture(8, (4, 4), (4, 4), refinements=1),
}
TIMES = np.array([0.3, 1.0], np.float32)


def correspond(model, x, y):
    match = jm.correspond(model, x, y, soft=True)
    # As positions, which do not depend on how the target is numbered.
    moved = [match.soft @ y.vertices, y.vertices[match.source_to_target]]
    return jnp.column_stack([*moved, match.confidence])


def interpolate(model, x, y):
    return jnp.hstack(list(jm.interpolate(model, x, y, TIMES)))


def bend(x):
    return x.vertices + 0.1 * jnp.sin(5 * x.vertices[:, ::-1])


# Each gives a row for each source vertex, or one number.
CASES = {
    "correspond-edge": ("edge", correspond),
    "correspond-spectral": ("spectral", correspond),
    "features-points": ("points", lambda m, x, y: jm.features(m, x)),
    "neuromorph_loss-own": ("own", lambda m, x, y: jm.neuromorph_loss(m, x, y)[0]),
    "interpolate-edge": ("edge", interpolate),
    "interpolate-spectral": ("spectral", interpolate),
    "register": ("voxel", lambda m, p, q: jm.register(m, p, q)(p)),
    "neuromorph_loss": ("edge", lambda m, x, y: jm.neuromorph_loss(m, x, y)[0]),
    "spectral_loss": ("spectral", lambda m, x, y: jm.spectral_loss(m, x, y, map_size=8)[0]),
    "interpolator_loss": ("spectral", lambda m, x, y: jm.interpolator_loss(m, x, y)[0]),
    "arap_energy": ("edge", lambda m, x, y: jm.arap_energy(x.vertices, bend(x), x.edges)),
    "fit_rotations": ("edge", lambda m, x, y: jm.fit_rotations(x.vertices, bend(x), x.edges)[:, 0]),
}
# Between them these run every network. The losses meet pmap and shard_map in tests/training.
ON_DEVICES = ("correspond-spectral", "features-points", "interpolate-edge", "register")


@cache
def model_of(kind):
    rng = np.random.default_rng(0)

    def noise(shape):
        # Random everywhere, since some layers start at zero and would hide faults.
        scale = 0.5 * shape.shape[0] ** -0.5 if shape.ndim > 1 else 0.1
        return (scale * rng.standard_normal(shape.shape)).astype(np.float32)

    model = jax.tree.map(noise, jax.eval_shape(lambda: jm.init_model(ARCHITECTURES[kind])))
    if kind == "spectral":
        model.params["encoder"]["block_0"]["times"][:] = np.linspace(-0.8, -0.4, 8)
    return model


@cache
def prepared(kind, size=128, counts=(110, 100)):
    shapes = [
        decimate(s.vertices, s.faces, n)[:2] for s, n in zip((REST, POSED), counts, strict=True)
    ]
    return tuple(
        jm.prepare(s, model_of(kind), size=size, geodesics=kind in ("edge", "own")) for s in shapes
    )


def renumbered(x, order):
    """Row k becomes the old row order[k]."""
    if isinstance(x, jm.Cloud):
        return replace(x, points=x.points[order], mask=x.mask[order])
    from jaxmorph.ops.edges import build_edges

    old = np.stack([x.edges.source, x.edges.target, x.edges.target], 1)[np.asarray(x.edges.mask)]
    moved = {
        name: getattr(x, name)[order] for name in ("vertices", "normals", "mass", "mask", "rim")
    }
    if x.spectrum is not None:
        s = x.spectrum
        parts = {"vectors": s.vectors[order], "dual": s.dual[order]}
        moved["spectrum"] = replace(s, gradients=s.gradients[:, order], **parts)
    if x.geodesics is not None:
        moved["geodesics"] = x.geodesics[order][:, order]
    return jax.device_put(
        replace(
            x, edges=build_edges(np.argsort(order)[old], len(order), spare=3 * len(order)), **moved
        )
    )


def real(result, mask):
    return result if result.ndim == 0 else np.asarray(result)[: len(mask)][np.asarray(mask)]


def assert_same(found, expected, mask):
    np.testing.assert_allclose(real(found, mask), real(expected, mask), rtol=2e-3, atol=2e-4)


@pytest.fixture(scope="module", autouse=True)
def quick_compiler():
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.mark.parametrize("name", CASES)
def test_contract(name):
    kind, function = CASES[name]
    model, (x, y) = model_of(kind), prepared(kind)
    chex.clear_trace_counter()
    jitted = jax.jit(chex.assert_max_traces(function, 1))
    expected = jitted(model, x, y)
    assert np.isfinite(expected).all() and np.abs(real(expected, x.mask)).max() > 1e-3

    # Other sizes in the bucket reuse the program, or assert_max_traces raises.
    other = prepared(kind, counts=(90, 120))
    looped = [expected, jitted(model, *other)]

    orders = [np.random.default_rng(seed).permutation(128) for seed in (1, 2)]
    shuffled = jitted(model, renumbered(x, orders[0]), renumbered(y, orders[1]))
    assert_same(shuffled[np.argsort(orders[0])] if shuffled.ndim else shuffled, expected, x.mask)

    # Called plainly, and with more padding.
    assert_same(function(model, *prepared(kind, size=192)), expected, x.mask)

    stacked = jax.tree.map(lambda *rows: jnp.stack(rows), (x, y), other)
    batched = jax.jit(jax.vmap(function, (None, 0, 0)))(model, *stacked)
    for found, wanted, mask in zip(batched, looped, stacked[0].mask, strict=True):
        assert_same(found, wanted, mask)
    if name in ON_DEVICES:
        one_device = jax.tree.map(lambda leaf: leaf[None], (x, y))
        mapped = jax.pmap(function, in_axes=(None, 0, 0))(model, *one_device)
        assert_same(mapped[0], expected, x.mask)

    gradients = jax.jit(jax.grad(lambda *a: function(*a).sum(), (0, 1), allow_int=True))(
        model, x, y
    )
    floats = [leaf for leaf in jax.tree.leaves(gradients) if leaf.dtype == np.float32]
    assert all(np.isfinite(leaf).all() for leaf in floats)
    assert any(np.any(leaf) for leaf in floats)


@pytest.mark.parametrize("kind", ["edge", "spectral"])
def test_time_zero_is_the_source_and_rows_of_pi_sum_to_one(kind):
    model, (x, y) = model_of(kind), prepared(kind)
    np.testing.assert_array_equal(jm.interpolate(model, x, y, 0.0), x.vertices)
    match = jm.correspond(model, x, y, soft=True)
    np.testing.assert_allclose(match.soft.sum(axis=1), x.mask, atol=1e-5)
    assert not match.soft[:, ~y.mask].any()
    assert y.mask[match.source_to_target].all() and x.mask[match.target_to_source].all()


@pytest.mark.parametrize("kind", ["edge", "spectral", "points"])
def test_a_morph_has_a_velocity(kind):
    model, (x, y) = model_of(kind), prepared(kind)
    path = jax.jit(lambda t: jm.interpolate(model, x, y, t))
    finite = (path(0.501) - path(0.499)) / 0.002
    assert np.abs(jax.jit(jax.jacfwd(path))(0.5) - finite).mean() < 0.02 * np.abs(finite).mean()


def test_forward_and_reverse_derivatives_in_the_vertices_agree():
    model, (x, y) = model_of("edge"), prepared("edge")

    def total(scale):
        return jnp.sum(jm.interpolate(model, replace(x, vertices=scale * x.vertices), y, 0.7) ** 2)

    assert jax.jit(jax.jacfwd(total))(1.0) == pytest.approx(
        float(jax.jit(jax.grad(total))(1.0)), rel=1e-3
    )


def test_an_untrained_interpolator_is_not_used_silently():
    model = jax.tree.map(np.zeros_like, model_of("edge"))
    with pytest.warns(UserWarning, match="untrained"):
        jm.interpolate(model, *prepared("edge"), 0.0)


def test_align_mends_a_rough_map_alone_and_in_a_batch():
    x, y = (jm.prepare(shape, model_of("points"), size=3072) for shape in (REST, POSED))
    near = KDTree(BOWED).query(BOWED, [12])[1][:, 0]
    rough = (np.pad(m, (0, 72)) for m in (TRUTH[near], near[np.argsort(TRUTH)]))
    match = jm.Match(*rough, x.mass)
    batch = jax.tree.map(lambda leaf: leaf[None], (x, y, match))
    found = jax.tree.map(lambda leaf: leaf[0], jax.jit(jax.vmap(jm.align))(*batch))
    assert map_error(found.source_to_target[x.mask]) < map_error(TRUTH[near]) / 3
    assert found.matched[x.mask].all() and not found.matched[~x.mask].any() and not found.mirrored


def test_hard_maps_of_large_meshes_hold_no_square_matrix():
    model, (x, _) = model_of("spectral"), prepared("spectral")
    n = 98_304

    def grown(array):
        shape = tuple({128: n, 128 * 9: n * 9}.get(size, size) for size in array.shape)
        return jax.ShapeDtypeStruct(shape, array.dtype)

    large = jax.tree.map(grown, replace(x, edges=replace(x.edges, vertex_count=n)))
    memory = jm.correspond.lower(model, large, large).compile().memory_analysis()
    assert memory.temp_size_in_bytes < n * n / 10  # Such a matrix takes 4 n² bytes.


def test_a_cloud_for_registration_is_no_surface():
    cloud = jm.prepare(REST.vertices)
    with pytest.raises(TypeError, match="matching model"):
        jm.correspond(model_of("edge"), cloud, cloud)
