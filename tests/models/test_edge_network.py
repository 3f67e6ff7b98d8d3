import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec
from ops.graphs import assert_gradients, neighbours, wheel

from jaxmorph.models.neuromorph.network import EdgeNetwork
from jaxmorph.ops.edges import build_edges

RNG = np.random.default_rng(0)
FACES, REAL, COUNT = wheel(12)[1], 13, 16
EDGES, MASK = build_edges(FACES, COUNT), np.arange(COUNT) < REAL
NETWORK = EdgeNetwork(width=8, blocks=3, outputs=2, dtype="float32", output_scale=0.5)
RAW, COTANGENT = RNG.normal(size=(COUNT, 7)), RNG.normal(size=(REAL, 2))
RAW[REAL:] *= 100
LEAVES, TREE = jax.tree.flatten(jax.eval_shape(NETWORK.init, jax.random.key(0), RAW, MASK, EDGES))
LEAVES = [0.3 * RNG.normal(size=leaf.shape) for leaf in LEAVES]


def reference(raw, *leaves):
    """The paper's formula, an edge at a time, on the real vertices alone."""
    params, raw, x = TREE.unflatten(leaves)["params"], raw[:REAL], None
    for index in range(NETWORK.blocks):
        block = params[f"block_{index}"]
        z = np.hstack([x, raw]) if index else raw
        bias = block["bias"] + (x.max(0) @ block["pooled"] if index else 0)
        result = []
        for i, ring in enumerate(neighbours(FACES, REAL)):
            linear = z[i] @ block["centre"] + (z[ring] - z[i]) @ block["difference"] + bias
            hidden, shortcut = np.split(linear, 2, axis=1)
            result.append((np.maximum(hidden, 0) @ block["kernel"] + shortcut).max(0))
        x = x + 0.5 * np.array(result) if index else np.array(result)
    return 0.5 * (x @ params["head"]["kernel"] + params["head"]["bias"])


def weighted(arguments):
    with jax.default_matmul_precision("highest"):
        result = NETWORK.apply(TREE.unflatten(arguments[1:]), arguments[0], MASK, EDGES)[:REAL]
    return (result * COTANGENT).sum(), result


def test_outputs_and_gradients_follow_the_paper_and_ignore_padding():
    gradients, result = jax.jit(jax.grad(weighted, has_aux=True))([RAW, *LEAVES])
    np.testing.assert_allclose(result, reference(RAW, *LEAVES), atol=1e-4)
    assert_gradients(lambda *a: np.vdot(reference(*a), COTANGENT), [RAW, *LEAVES], gradients)


def test_a_sharded_batch_lowers_for_every_platform():
    def local(raws, leaves):
        total = jax.vmap(lambda raw: weighted([raw, *leaves])[0])(raws).sum()
        return jax.lax.psum(total, "pairs")

    mesh, whole = Mesh(jax.devices()[:1], "pairs"), PartitionSpec()
    loss = jax.shard_map(
        local, mesh=mesh, in_specs=(PartitionSpec("pairs"), whole), out_specs=whole
    )
    traced = jax.jit(jax.grad(loss, 1)).trace(np.stack([RAW, RAW]), LEAVES)
    assert "all_reduce" in traced.lower(lowering_platforms=("cpu", "cuda", "tpu")).as_text()
