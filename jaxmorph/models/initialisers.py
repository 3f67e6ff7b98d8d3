"""Random first weights."""

import flax.linen as nn
import jax


def _traced_once(initialiser: nn.initializers.Initializer) -> nn.initializers.Initializer:
    """Flax traces each parameter's initialiser in every call, which a jitted one makes cheap."""
    return jax.jit(initialiser, static_argnums=(1, 2))


UNIFORM = _traced_once(nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform"))
LECUN = _traced_once(nn.initializers.lecun_normal())
# Halves the variance, as five residual blocks add up.
HALVED = _traced_once(nn.initializers.variance_scaling(0.5, "fan_in", "normal"))
