"""The point encoder's loss: name each point's place on its family's template."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxmorph.models.model import MatchModel
from jaxmorph.models.points.damage import LabelledMesh, scanned
from jaxmorph.models.points.network import PointNetwork

# The true place is blurred along the template by this much of √area: half the anchors' spacing.
_BLUR = 0.02


def placement_loss(
    model: MatchModel,
    mesh: LabelledMesh,
    key: PRNGKeyArray,
    to_anchors: Float[Array, "l a"],
    points: int,
) -> dict[str, Float[Array, ""]]:
    """Cross-entropies over the anchors and over the families, on one damaged copy of `mesh`."""
    c = model.config
    scan = scanned(mesh, to_anchors, key, points)
    network = PointNetwork(c.width, c.point_blocks, c.families, c.precision, unroll=True)
    found: Any = network.apply({"params": model.params["encoder"]}, *scan[:3])
    logits = found.places[mesh.family] @ found.basis[mesh.family].T
    wanted = jax.nn.softmax(-0.5 * (scan.distances / _BLUR) ** 2)
    places = jax.nn.logsumexp(logits, axis=1) - jnp.sum(wanted * logits, axis=1)
    kinds = jax.nn.one_hot(jnp.where(scan.clutter, c.families, mesh.family), c.families + 1)
    return {
        "place": jnp.mean(places * ~scan.clutter),
        "family": -jnp.mean(jnp.sum(kinds * jax.nn.log_softmax(found.families), axis=1)),
    }
