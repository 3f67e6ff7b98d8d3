"""The trainer's compiled program: one or more steps in one call, sharded over the pairs."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, ArrayLike, Float, Int, PyTree, UInt32

from jaxmorph.training.devices import DeviceMesh, by_pair, replicated
from jaxmorph.training.step import train_step
from jaxmorph.training.task import Metrics, Phase


class State(NamedTuple):
    model: Any
    opt_state: optax.OptState


class Rows(NamedTuple):
    """A whole collection, and the rows of it that each step pairs up."""

    table: PyTree
    pairs: Int[ArrayLike, "length batch 2"]


class Batches(NamedTuple):
    """The pairs of one step."""

    sources: PyTree
    targets: PyTree


class Schedule(NamedTuple):
    """Arguments rather than constants, so that one program serves any seed and run length."""

    seed: UInt32[ArrayLike, ""]
    first_step: Int[ArrayLike, ""]
    step_count: Int[ArrayLike, ""]
    learning_rates: Float[ArrayLike, " length"]


def fresh_state(model: Any, phase: Phase, clip_norm: float | None) -> State:
    """The model with a new optimiser state."""
    return State(
        model, jax.jit(_optimizer(phase, 1.0, clip_norm).init)(_trained_part(phase, model))
    )


def training_program(phase: Phase, clip_norm: float | None, device_mesh: DeviceMesh) -> Any:
    """A jitted `(state, data, schedule) -> (state, metrics)`; metrics have a row for each step."""

    # Jitted so that it is traced once, for the shapes of its metrics and for the loop.
    @jax.jit
    def one_step(
        state: State, data: Rows | Batches, schedule: Schedule, offset: Int[Array, ""]
    ) -> tuple[State, Metrics]:
        if isinstance(data, Rows):
            table, pairs = data.table, jnp.asarray(data.pairs)[offset]
            pairs = jax.lax.with_sharding_constraint(pairs, by_pair(device_mesh))
            data = Batches(_take(table, pairs[:, 0]), _take(table, pairs[:, 1]))
        sources, targets = jax.lax.with_sharding_constraint(data, by_pair(device_mesh))
        key = jax.random.fold_in(jax.random.key(schedule.seed), schedule.first_step + offset)
        part, opt_state, metrics = train_step(
            _trained_part(phase, state.model),
            state.opt_state,
            sources,
            targets,
            key,
            optimizer=_optimizer(phase, jnp.asarray(schedule.learning_rates)[offset], clip_norm),
            loss=lambda part, *pair: phase.loss(_with_part(phase, state.model, part), *pair),
            in_turn=phase.in_turn and device_mesh.size == 1,
        )
        return State(_with_part(phase, state.model, part), opt_state), metrics

    def advance(state: State, data: Rows | Batches, schedule: Schedule) -> tuple[State, Metrics]:
        length = jnp.size(schedule.learning_rates)
        if length == 1:
            state, metrics = one_step(state, data, schedule, jnp.int32(0))
            return state, jax.tree.map(lambda x: x[None], metrics)

        def body(offset: Int[Array, ""], carry: tuple[State, Metrics]) -> tuple[State, Metrics]:
            state, metrics = one_step(carry[0], data, schedule, offset)
            return state, jax.tree.map(lambda rows, x: rows.at[offset].set(x), carry[1], metrics)

        _, shapes = jax.eval_shape(one_step, state, data, schedule, jnp.int32(0))
        empty = {name: jnp.zeros(length, x.dtype) for name, x in shapes.items()}
        # The count is an argument, so the short last chunk of a phase needs no second program.
        return jax.lax.fori_loop(jnp.int32(0), schedule.step_count, body, (state, empty))

    return jax.jit(advance, donate_argnums=0, out_shardings=replicated(device_mesh))


def abstract_arguments(
    model: Any, phase: Phase, clip_norm: float | None, device_mesh: DeviceMesh, batch: int
) -> tuple[State, Batches, Schedule]:
    """Shapes and shardings for one streamed step, to lower it for devices that are not here."""

    def on_every_device(x: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=replicated(device_mesh))

    def batched(x: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((batch, *x.shape), x.dtype, sharding=by_pair(device_mesh))

    state = jax.eval_shape(lambda model: fresh_state(model, phase, clip_norm), model)
    schedule = Schedule(np.uint32(0), np.int32(0), np.int32(1), np.ones(1, np.float32))
    state, schedule = jax.tree.map(on_every_device, (state, schedule))
    side = jax.tree.map(batched, phase.examples.load(0))
    return state, Batches(side, side), schedule


def _optimizer(phase: Phase, rate: Any, clip_norm: float | None) -> optax.GradientTransformation:
    clip = optax.identity() if clip_norm is None else optax.clip_by_global_norm(clip_norm)
    if phase.optimiser == "muon":  # Scaled to Adam's update size, so that rates carry over.
        return optax.chain(clip, optax.contrib.muon(rate, consistent_rms=0.2))
    return optax.chain(clip, optax.adam(rate))


def _trained_part(phase: Phase, model: Any) -> PyTree:
    return model if phase.trains is None else model.params[phase.trains]


def _with_part(phase: Phase, model: Any, part: PyTree) -> Any:
    if phase.trains is None:
        return part
    return model.replace(params={**model.params, phase.trains: part})


def _take(table: PyTree, rows: Int[Array, " batch"]) -> PyTree:
    return jax.tree.map(lambda column: column.at[rows].get(mode="promise_in_bounds"), table)
