"""A transformer on oriented points that is invariant to turns, but not to reflections.

Each point carries scalars, which no turn changes, and vectors, which turn with the shape.
Scalars read the vectors only through dot products and, for handedness, triple products.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxmorph.models.initialisers import HALVED, LECUN
from jaxmorph.ops.batching import vary_alike
from jaxmorph.ops.linalg import matmul

# Each family of shapes has this many places on its template, described by as many eigenfunctions.
ANCHORS, BASIS = 512, 64
_HEADS, _HEAD_WIDTH, _VECTORS, _DOTS, _CROSSES = 4, 16, 8, 16, 4
# Each head's first locality γ and weight β on agreeing normals: from the whole shape, through
# the far side of a limb, to a patch of surface.
_LOG_LOCALITY = np.log(np.geomspace(0.3, 60, _HEADS), dtype=np.float32)[:, None]
_FACING = np.array([0, 0, -1, 1.5], np.float32)[:, None]
_MIXED = (_VECTORS, _DOTS, _DOTS, _CROSSES, _CROSSES, _CROSSES)
_CONTROLS = (_HEADS, _HEADS, _HEADS, _VECTORS)

Weights = dict[str, Array]
# Points lie along the last axis, which is the one that XLA vectorises.
Vectors = Float[Array, "3 c n"]


class Prediction(NamedTuple):
    """Each point's `places[f] @ basis[f].T` are logits over the anchors of family f.

    `families` are logits over the families and, last, "not part of the shape".
    """

    places: Float[Array, "families n basis"]
    families: Float[Array, "n families+1"]
    basis: Float[Array, "families anchors basis"]


class PointBlockWeights(nn.Module):
    width: int

    @nn.compact
    def __call__(self) -> Weights:
        width, attended, zeros = self.width, _HEADS * _HEAD_WIDTH, nn.initializers.zeros
        read = attended + 3 * _HEADS + _DOTS + _CROSSES
        layouts = {
            "attend": (LECUN, width, 3 * attended),
            "control": (zeros, width, sum(_CONTROLS)),
            "aim": (LECUN, _VECTORS + 1, 2 * _HEADS),
            "mix": (LECUN, _VECTORS + 2 * _HEADS + 1, sum(_MIXED)),
            "crossed": (LECUN, _CROSSES, _VECTORS),
            "read": (HALVED, read, width),
            "widen": (LECUN, width, 2 * width),
            "narrow": (HALVED, 2 * width, width),
        }
        weights = {name: self.param(name, draw, tuple(s)) for name, (draw, *s) in layouts.items()}
        for name in ("attend", "control", "widen"):
            weights[f"{name}_bias"] = self.param(f"{name}_bias", zeros, (layouts[name][2],))
        return weights


def _split(array: Array, sizes: tuple[int, ...]) -> list[Array]:
    return jnp.split(array, np.cumsum(sizes)[:-1], axis=-2)


def _dot(a: Vectors, b: Vectors) -> Float[Array, "c n"]:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _mix(kernel: Float[Array, "c d"], vectors: Vectors) -> Float[Array, "3 d n"]:
    return jnp.stack([kernel.T @ axis for axis in vectors])


def _dense(kernel: Float[Array, "c d"], h: Float[Array, "c n"], dtype: str) -> Float[Array, "d n"]:
    return jnp.matmul(kernel.T.astype(dtype), h.astype(dtype), preferred_element_type=jnp.float32)


def _normalised(h: Float[Array, "c n"]) -> Float[Array, "c n"]:
    return h * jax.lax.rsqrt(jnp.full((1, len(h)), 1 / len(h)) @ (h * h) + 1e-6)


def _attend(queries: Array, keys: Array, values: Array) -> Float[Array, "heads c n"]:
    """Softmax attention on arrays of heads × channels × points. The last value must be 1."""
    logits = matmul(keys.mT, queries)
    weights = jnp.exp(logits - jax.lax.stop_gradient(logits.max(axis=1, keepdims=True)))
    sums = matmul(values, weights)
    return sums[:, :-1] / sums[:, -1:]


def _block(
    h: Float[Array, "c n"], v: Vectors, x: Vectors, normals: Vectors, w: Weights, dtype: str
) -> tuple[Float[Array, "c n"], Vectors]:
    """The logit from i to j is q·k / 4 − γ |xᵢ − xⱼ|² + 2 √γ oᵢ·xⱼ + β nᵢ·nⱼ.

    It is one product of longer queries and keys, without the terms that are equal for all j.
    """
    count, z = h.shape[1], _normalised(h)
    attended = _dense(w["attend"], z, dtype) + w["attend_bias"][:, None]
    q, k, scalars = attended.reshape(3, _HEADS, _HEAD_WIDTH, count)
    controls = w["control"].T @ z / 2 + w["control_bias"][:, None]
    locality, facing, aiming, gates = _split(controls, _CONTROLS)
    reach = jnp.exp((_LOG_LOCALITY + 3 * jnp.tanh(locality / 3)) / 2)
    aims, sent = _split(_mix(w["aim"], jnp.concatenate([v, normals], 1)), (_HEADS, _HEADS))

    def by_head(first: Array, *rest: Array | np.ndarray) -> Array:
        columns = [jnp.broadcast_to(part, (len(part), _HEADS, count)) for part in rest]
        return jnp.concatenate([first, jnp.concatenate(columns).swapaxes(0, 1)], axis=1)

    towards = 2 * reach * (reach * x + aiming * aims)
    heard = _attend(
        by_head(q / 4, towards, -(reach**2)[None], (_FACING + facing) * normals),
        by_head(k, x, _dot(x, x)[None], normals),
        by_head(scalars, x, normals + sent, jnp.ones((1, 1, 1))),
    )
    scalars, centres, received = _split(heard, (_HEAD_WIDTH, 3, 3))
    offsets, received = (centres.swapaxes(0, 1) - x) * (reach + 1), received.swapaxes(0, 1)

    mixed = _mix(w["mix"], jnp.concatenate([v, offsets, received, normals], axis=1))
    new, left, right, a, b, c = _split(mixed, _MIXED)
    crosses = jnp.cross(a, b, axis=0)
    lengths = jnp.sqrt(_dot(offsets, offsets) + 1e-4)
    products = (offsets, normals), (received, normals), (left, right), (crosses, c)
    invariants = 2 * jnp.concatenate([lengths, *(_dot(*pair) for pair in products)])
    # Grows as a square root does, so that no product swamps the others.
    invariants *= jax.lax.rsqrt(jnp.sqrt(1 + invariants**2))
    h += _dense(w["read"], jnp.concatenate([scalars.reshape(-1, count), invariants]), dtype)
    v += jax.nn.sigmoid(gates) * (new + _mix(w["crossed"], crosses))
    v *= jax.lax.rsqrt(jnp.mean(_dot(v, v), axis=0) + 1e-2)
    hidden = nn.relu(_dense(w["widen"], _normalised(h), dtype) + w["widen_bias"][:, None])
    return h + _dense(w["narrow"], hidden, dtype), v


def _convex_side(x: Float[Array, "n 3"], normals: Float[Array, "n 3"]) -> Float[Array, "n 3"]:
    """Normals of unknown sign, turned away from the mean of the points around."""
    squared = sum((axis[:, None] - axis) ** 2 for axis in x.T)
    # Fused arithmetic leaves a point a rounding error away from itself.
    spacing = jnp.mean(jnp.min(jnp.where(squared > 1e-9, squared, 1), axis=1))
    around = matmul(jax.nn.softmax(-squared / (8 * spacing)), x)
    return jnp.where(jnp.sum((x - around) * normals, 1, keepdims=True) < 0, -normals, normals)


class PointNetwork(nn.Module):
    """Evenly spread points in any place and units. `outward` says if the normals' signs hold."""

    width: int
    blocks: int
    families: int
    dtype: str
    # Unrolled blocks train a tenth faster, and take several times as long to compile.
    unroll: bool = False

    @nn.compact
    def __call__(
        self, points: Float[Array, "n 3"], normals: Float[Array, "n 3"], outward: Bool[Array, ""]
    ) -> Prediction:
        x = points - points.mean(axis=0)
        x *= jax.lax.rsqrt(jnp.mean(jnp.sum(x * x, axis=1)) + 1e-20)
        normals = jnp.where(outward, normals, _convex_side(x, normals))
        blocks = [PointBlockWeights(self.width, name=f"block_{k}")() for k in range(self.blocks)]
        first = self.param("first", nn.initializers.normal(0.5), (2, self.width, 1))
        h = jnp.tile(first[0] + outward * first[1], len(x))
        x, normals = x.T[:, None], normals.T[:, None]

        def block(state: tuple[Array, Array], weights: Weights) -> tuple[tuple[Array, Array], None]:
            return _block(*state, x, normals, weights, self.dtype), None

        stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *blocks)
        state, stacked, _ = vary_alike(((h, jnp.zeros((3, _VECTORS, x.shape[2]))), stacked, x))
        z = _normalised(jax.lax.scan(block, state, stacked, unroll=self.unroll)[0][0]).T
        places = nn.Dense(self.families * BASIS, kernel_init=nn.initializers.zeros, name="places")(
            z
        )
        families = nn.Dense(self.families + 1, kernel_init=nn.initializers.zeros, name="family")(z)
        # The trainer sets this from the templates, and it is never trained.
        basis = self.param("basis", nn.initializers.normal(1), (self.families, ANCHORS, BASIS))
        places = places.reshape(-1, self.families, BASIS).swapaxes(0, 1) / 2
        return Prediction(places, families, jax.lax.stop_gradient(basis))
