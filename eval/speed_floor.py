"""The least time that a program's matrix products and convolutions can take on this machine.

Each product is taken to read its operands and write its result once, and all else to be free.
The floor is the longer of the time for that arithmetic and the time for that traffic.
"""

import math
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import jaxprs_in_params
from jax.interpreters.partial_eval import dce_jaxpr
from speed_rows import seconds_per_call


def count_work(program: Any) -> dict[str, float]:
    """Operations by number type, and bytes, of the products that reach a jaxpr's outputs."""
    jaxpr = getattr(program, "jaxpr", program)
    return dict(_count(dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))[0]))


def _count(jaxpr: Any) -> Counter[str]:
    total: Counter[str] = Counter()
    for equation in jaxpr.eqns:
        name, params = equation.primitive.name, equation.params
        if name in ("dot_general", "conv_general_dilated"):
            left, right, result = (v.aval for v in (*equation.invars, *equation.outvars))
            if name == "dot_general":
                depth = math.prod(left.shape[axis] for axis in params["dimension_numbers"][0][0])
            else:
                depth = right.size // right.shape[params["dimension_numbers"].rhs_spec[0]]
            kind = "exact" if "HIGHEST" in str(params["precision"]) else str(left.dtype)
            total[kind] += 2 * result.size * depth
            total["bytes"] += sum(x.size * x.dtype.itemsize for x in (left, right, result))
            continue
        parts = [_count(inner) for inner in jaxprs_in_params(params)]
        if name == "cond":
            parts = [min(parts, key=lambda part: part.total())]
        for kind, amount in sum(parts, Counter()).items():
            total[kind] += amount * (params["length"] if name == "scan" else 1)
    return total


def prepare() -> Callable[[float], dict[str, Any]]:
    """Compile, and return the function that measures the machine's rates per second."""
    on_cpu = jax.default_backend() == "cpu"
    side, length = (1536, 1 << 26) if on_cpu else (8192, 1 << 29)
    matrix = jax.random.normal(jax.random.key(0), (side, side))
    operations = 2 * side**3
    # A CPU uses its bfloat16 instructions only for a float32 result.
    product = partial(jnp.matmul, preferred_element_type=jnp.float32 if on_cpu else None)
    jobs = {
        "bfloat16": (lambda x: product(x, x), matrix.astype(jnp.bfloat16), operations),
        "float32": (lambda x: x @ x, matrix, operations),
        "exact": (lambda x: jnp.matmul(x, x, precision="highest"), matrix, operations),
        "bytes": (jnp.sum, jnp.ones(length), 4 * length),
    }
    calls = {name: partial(jax.jit(f).lower(x).compile(), x) for name, (f, x, _) in jobs.items()}

    def rate(name: str, budget: float) -> float:
        def call() -> None:
            jax.block_until_ready([calls[name]() for _ in range(4)])

        return 4 * jobs[name][2] / min(seconds_per_call(call, budget / 20) for _ in range(5))

    return lambda budget: {
        "device": jax.devices()[0].device_kind,
        "jax": jax.__version__,
        "rates": {name: rate(name, budget) for name in jobs},
    }
