"""The real methods at a tiny size: a short run each, and lowering for TPUs."""

import shutil
from dataclasses import replace
from functools import cache
from unittest import mock

import jax
import numpy as np
import optax
import pytest
from jax.sharding import AbstractMesh, AxisType, NamedSharding, PartitionSpec
from training import toy

from jaxmorph.errors import InputError
from jaxmorph.geometry.decimate import decimate
from jaxmorph.io.read import load_shape
from jaxmorph.io.shape import Shape
from jaxmorph.io.write import save_shape
from jaxmorph.matching.align import align
from jaxmorph.models.config import MatchArchitecture, MatchRecipe
from jaxmorph.models.dispvox.config import RegistrationArchitecture, RegistrationRecipe
from jaxmorph.models.dispvox.register import register
from jaxmorph.models.functions import correspond, interpolate
from jaxmorph.models.store import ASSETS, load_model
from jaxmorph.ops.arap import arap_energy, fit_rotations
from jaxmorph.ops.normals import vertex_normals
from jaxmorph.ops.rotations import nearest_rotation
from jaxmorph.ops.voxels import sample, scatter
from jaxmorph.training.config import TrainConfig
from jaxmorph.training.dispatch import Rows, abstract_arguments, training_program
from jaxmorph.training.run import build_task, train
from jaxmorph.training.step import train_step

KINDS = ["spectral", "edge", "dispvox"]
POINTS = {"point_blocks": 1, "points": 32}


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    folder, body = tmp_path_factory.mktemp("shapes"), load_shape(ASSETS / "demo" / "source.ply")
    vertices, faces, *_ = decimate(body.vertices, body.faces, 300)
    for index in range(3):
        bent = vertices + 0.03 * index * np.sin(3 * vertices[:, [1, 2, 0]])
        save_shape(folder / f"{index}.ply", Shape(bent, faces))
    return folder


def tiny(data, kind, precision="float32"):
    if kind == "dispvox":
        model = RegistrationArchitecture(8, (4, 4), (4, 4), refinements=1, precision=precision)
        return TrainConfig(data, "dispvox", dispvox=RegistrationRecipe(model, points=64))
    sizes = {"width": 8, "blocks": 2, "diffusion_blocks": 1, "eigenpairs": 16, "features": 16}
    model = MatchArchitecture(kind, vertices=128, precision=precision, **sizes, **POINTS)
    schedule = {"time_steps": (1, 2), "time_shares": (0.5, 0.5)}
    return TrainConfig(data, neuromorph=MatchRecipe(model, map_size=8, redraws=1, **schedule))


@cache
def task_and_model(data, kind, precision="float32"):
    # Finding the shapes' headings is slow, and changes nothing that is lowered.
    with mock.patch("jaxmorph.training.matching.agreeing_turns", return_value=[np.eye(3)] * 3):
        task = build_task(tiny(data, kind, precision))
    return task, jax.eval_shape(task.init, jax.random.key(0))


@pytest.fixture
def quick_compiler():
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", before)


@pytest.mark.parametrize("kind", ["spectral", "dispvox"])
def test_two_steps_train_both_networks(shapes, tmp_path, quick_compiler, kind):
    config = replace(tiny(shapes, kind), batch=1)
    first = train(replace(config, minutes=1e-9), tmp_path, steps=2)
    model = train(config, tmp_path)
    jax.tree.map(np.testing.assert_array_equal, load_model(tmp_path), model)
    start = build_task(config).init(jax.random.key(0))
    stages = toy.log(tmp_path, "stage")
    for before, after, stage in zip((start, first), (first, model), stages, strict=True):
        for name in model.params:
            same = np.array_equal(toy.flat(before.params[name]), toy.flat(after.params[name]))
            assert same == (name != stage)


@pytest.mark.parametrize("kind", ["spectral", "dispvox"])
def test_an_unreadable_file_is_named_before_training(shapes, tmp_path, kind):
    data = shutil.copytree(shapes, tmp_path / "data")
    (data / "2.ply").write_bytes((data / "2.ply").read_bytes()[:999])
    with pytest.raises(InputError, match=r"2\.ply"):
        train(tiny(data, kind), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def assert_lowers(function, *arguments, devices):
    exported = jax.export.export(function, platforms=["tpu"])(*arguments)
    module = exported.mlir_module()
    assert exported.nr_devices == devices
    assert "callback" not in module and "?x" not in module
    return module


def abstract(tree, device_mesh, batch=None):
    """One copy on every device, or a batch split between them."""
    lead, spec = ((batch,), PartitionSpec("batch")) if batch else ((), PartitionSpec())
    sharding = NamedSharding(device_mesh, spec)
    return jax.tree.map(
        lambda x: jax.ShapeDtypeStruct((*lead, *x.shape), x.dtype, sharding=sharding), tree
    )


@pytest.mark.parametrize(("devices", "precision"), [(1, "float32"), (256, "bfloat16")])
@pytest.mark.parametrize("kind", [*KINDS, "points"])
def test_the_trainers_steps_lower_for_tpus(shapes, kind, devices, precision):
    """On one device from a resident table in a loop, and on 256 streamed."""
    task, model = task_and_model(shapes, kind, precision)
    device_mesh = AbstractMesh((devices,), ("batch",), (AxisType.Auto,))
    for phase in task.phases:
        state, data, schedule = abstract_arguments(model, phase, 1.0, device_mesh, 2 * devices)
        if devices == 1:
            data = abstract(Rows(data.sources, np.zeros((4, 2, 2), np.int32)), device_mesh)
            schedule = schedule._replace(learning_rates=np.ones(4, np.float32))
        program = training_program(phase, 1.0, device_mesh)
        module = assert_lowers(program, state, data, schedule, devices=devices)
        assert ("xbf16" in module) == (precision == "bfloat16")


@pytest.mark.parametrize("kind", KINDS)
def test_the_public_step_lowers_inside_shard_map(shapes, kind):
    task, model = task_and_model(shapes, kind)
    device_mesh, optimizer = AbstractMesh((256,), ("batch",)), optax.sgd(0.1)
    whole, split = PartitionSpec(), PartitionSpec("batch")
    for phase in task.phases[: 1 if kind == "edge" else None]:

        def step(model, pairs, loss=phase.loss):
            arguments = model, optimizer.init(model), pairs, pairs, jax.random.key(0)
            return train_step(*arguments, optimizer=optimizer, loss=loss, axis_name="batch")

        sharded = jax.shard_map(step, mesh=device_mesh, in_specs=(whole, split), out_specs=whole)
        arguments = abstract(model, device_mesh), abstract(phase.examples.load(0), device_mesh, 512)
        assert "all_reduce" in assert_lowers(jax.jit(sharded), *arguments, devices=256)


def mesh_functions(model, x, y):
    rotations = fit_rotations(x.vertices, y.vertices, x.edges)
    return (
        align(x, y, correspond(model, x, y, soft=True)),
        interpolate(model, x, y, np.linspace(0, 1, 3)),
        jax.grad(arap_energy)(x.vertices, y.vertices, x.edges),
        jax.grad(lambda m: nearest_rotation(m).sum())(rotations),
        vertex_normals(x.vertices, np.array([[0, 1, 2]])),
    )


def cloud_functions(model, x, y):
    p, q = jax.tree.leaves(x)[0], jax.tree.leaves(y)[0]
    return register(model, p, q)(p), jax.grad(lambda p: sample(scatter(q, p, 8), p).sum())(p)


@pytest.mark.parametrize(
    ("kind", "devices"), [("spectral", 1), ("edge", 256), ("dispvox", 1), ("dispvox", 256)]
)
def test_the_pure_functions_lower_for_tpus(shapes, kind, devices):
    task, model = task_and_model(shapes, kind)
    device_mesh = AbstractMesh((devices,), ("batch",), (AxisType.Auto,))
    function = cloud_functions if kind == "dispvox" else mesh_functions
    if devices > 1:
        function = jax.vmap(function, (None, 0, 0))
    x = abstract(task.phases[0].examples.load(0), device_mesh, devices if devices > 1 else None)
    assert_lowers(jax.jit(function), abstract(model, device_mesh), x, x, devices=devices)


def test_the_whole_match_is_one_program_for_a_pod(shapes):
    model, device_mesh = task_and_model(shapes, "points")[1], AbstractMesh((256,), ("batch",))
    x = abstract(task_and_model(shapes, "edge")[0].phases[0].examples.load(0), device_mesh, 512)
    whole = jax.vmap(lambda model, x, y: align(x, y, correspond(model, x, y)), (None, 0, 0))
    split = PartitionSpec("batch")
    specs = {"in_specs": (PartitionSpec(), split, split), "out_specs": split}
    sharded = jax.jit(jax.shard_map(whole, mesh=device_mesh, **specs))
    assert_lowers(sharded, abstract(model, device_mesh), x, x, devices=256)
