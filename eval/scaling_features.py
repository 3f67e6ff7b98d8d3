"""The features that `scaling.py` times. Each does its set-up and returns the call to time.

Imports are local, so that a feature's process loads only what the feature needs.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import trimesh

from jaxmorph.geometry.decimate import decimate
from jaxmorph.geometry.mesh import drop_unused
from jaxmorph.geometry.remesh import subdivide
from jaxmorph.io.read import load_shape
from jaxmorph.io.shape import Shape
from jaxmorph.io.write import save_arrays, save_mesh_folder, save_shape

Call = Callable[[], object]
POINT_FORMATS = ("xyz", "pcd", "las", "laz")
FORMATS = ("ply", "obj", "off", "stl", "glb", "gltf", "npz", "vtk", "vtp", "gii", *POINT_FORMATS)
FRAMES = 9


@dataclass(frozen=True)
class Case:
    source: Shape
    target: Shape
    folder: Path
    weights: str | None


def resized(shape: Shape, size: int) -> tuple[np.ndarray, np.ndarray]:
    vertices, faces = subdivide(*decimate(shape.vertices, shape.faces, size)[:2], size)
    if size > len(shape.vertices):  # Subdividing alone leaves facets that are easy to decimate.
        mesh = trimesh.Trimesh(vertices, faces, process=False)
        vertices = np.array(trimesh.smoothing.filter_laplacian(mesh, iterations=2).vertices)
    return vertices, faces


def write_inputs(files: list[str], size: int, folder: Path) -> None:
    """The pair at `size` vertices, and again at another scale, which no cache has seen."""
    for name, file in zip(("source", "target"), files, strict=True):
        vertices, faces = resized(load_shape(file), size)
        save_shape(folder / f"{name}.ply", (vertices, faces))
        save_shape(folder / f"new_{name}.ply", (vertices * (1.01, 1, 0.99), faces))


def write(suffix: str, case: Case) -> Call:
    shape = Shape(case.source.vertices) if suffix in POINT_FORMATS else case.source
    return partial(save_shape, case.folder / f"shape.{suffix}", shape)


def read(suffix: str, case: Case) -> Call:
    write(suffix, case)()
    return partial(load_shape, case.folder / f"shape.{suffix}")


def geometry(step: str, case: Case) -> Call:
    from jaxmorph.geometry.geodesics import geodesic_distances
    from jaxmorph.geometry.laplacian import eigenpairs
    from jaxmorph.geometry.working import working_copy

    mesh = case.source.vertices, case.source.faces
    if step == "working-copy":
        return partial(working_copy, *mesh)
    if step == "geodesics":
        return partial(geodesic_distances, *mesh, np.arange(16))
    work = working_copy(*mesh)
    if step == "eigenpairs":
        return partial(eigenpairs, work.vertices, work.faces, 200)

    from jaxmorph.deform.lifting import Follower, locate

    points = work.frame.normalise(mesh[0])
    turns = np.tile(np.eye(3), (len(work.vertices), 1, 1))
    return lambda: locate(Follower(work, points).follow(work.vertices, turns), points, mesh[1])


def network(step: str, case: Case) -> Call:
    import jax

    from jaxmorph.models.config import MatchArchitecture
    from jaxmorph.models.model import features
    from jaxmorph.models.store import init_model
    from jaxmorph.preparation.inputs import prepare

    model = init_model(MatchArchitecture(encoder="edge" if step == "edge" else "spectral"))
    if step == "prepare":
        return lambda: jax.block_until_ready(prepare(case.source, model))
    x = prepare(case.source, model)
    return lambda: jax.block_until_ready(features(model, x))


def correspond(refine: str, fit: str, case: Case) -> Call:
    from jaxmorph.matching.options import MatchOptions
    from jaxmorph.matching.shapes import correspond_shapes

    options = MatchOptions(refine=refine, fit=fit)
    return lambda: correspond_shapes(
        case.source, case.target, weights=case.weights, options=options
    )


def interpolate(end: str, case: Case) -> Call:
    from jaxmorph.morphing.shapes import interpolate_shapes

    return lambda: interpolate_shapes(
        case.source, case.target, frames=FRAMES, end=end, weights=case.weights
    )


def scan(case: Case) -> Call:
    from jaxmorph.matching.shapes import correspond_shapes

    faces, heights = case.source.faces, case.source.vertices[:, 1]
    part = drop_unused(
        case.source.vertices, faces[heights[faces[:, 0]] > np.quantile(heights, 0.3)]
    )
    return partial(correspond_shapes, part[:2], case.target, weights=case.weights)


def transfer(case: Case) -> Call:
    """A texture of 1,024 texels a side, onto a receiver without UVs."""
    from jaxmorph.io.extras import Extras, Polygons
    from jaxmorph.io.materials import BASE_COLOUR, Material, Texture, as_png
    from jaxmorph.transfer.shapes import transfer_shapes

    vertices, faces = case.source.vertices, case.source.faces
    pixels = np.dstack([*np.mgrid[:1024, :1024], *np.full((2, 1024, 1024), 255)]).astype(np.uint8)
    paint = [Material("paint", textures={BASE_COLOUR: Texture(as_png(pixels))})]
    uvs = vertices[None, faces.ravel(), :2]
    extras = Extras(vertices, Polygons.of(faces), uvs, None, paint, np.zeros(len(faces), int))
    return partial(transfer_shapes, replace(case.source, extras=extras), case.target)


def register(case: Case) -> Call:
    from jaxmorph.registration.shapes import register_shapes

    return partial(register_shapes, case.source.vertices, case.target.vertices)


def _twisting(shape: Shape) -> np.ndarray:
    x, y, z = shape.vertices.T
    turned = (x + 1j * z) * np.exp(1j * np.linspace(0, 1, FRAMES)[:, None] * y / np.ptp(y))
    return np.stack([turned.real, np.broadcast_to(y, turned.shape), turned.imag], axis=2)


def collection(job: str, case: Case) -> Call:
    from jaxmorph.atlas.shapes import atlas_shapes
    from jaxmorph.tracking.shapes import track_shapes

    shapes = [Shape(frame, case.source.faces) for frame in _twisting(case.source)[1:5]]
    if job == "atlas":
        return partial(atlas_shapes, shapes, template=case.target)
    return partial(track_shapes, case.target, [shape.vertices for shape in shapes])


def metric(name: str, case: Case) -> Call:
    from jaxmorph.evaluation import metrics

    source, frames = case.source, _twisting(case.source)
    if name == "geodesic":
        # 500 labelled points, each matched to the farthest of its nearest 0.2% of vertices.
        from scipy.spatial import KDTree

        truth = np.random.default_rng(0).integers(len(source.vertices), size=500)
        rank = len(source.vertices) // 500 + 1
        predicted = KDTree(source.vertices).query(source.vertices[truth], [rank])[1][:, 0]
        return partial(metrics.geodesic_error, source, predicted, truth)
    if name == "chamfer":
        return partial(metrics.chamfer_distance, source, case.target)
    measure = metrics.edge_stretch if name == "stretch" else metrics.conformal_distortion
    return partial(measure, source, frames)


def export(kind: str, case: Case) -> Call:
    from jaxmorph.io.animations import save_animated_glb
    from jaxmorph.viz.page import save_page
    from jaxmorph.viz.panels import AnimationPanel
    from jaxmorph.viz.render import save_gif, save_picture

    source, frames, path = case.source, _twisting(case.source), case.folder / f"morph.{kind}"
    panel = AnimationPanel(source, frames, "Morph")
    return {
        "npz": partial(save_arrays, path, vertices=frames, faces=source.faces),
        "folder": partial(save_mesh_folder, case.folder / "morph", source, frames),
        "glb": partial(save_animated_glb, path, source, frames),
        "gif": partial(save_gif, path, frames, source.faces),
        "png": partial(save_picture, path, [source, case.target]),
        "html": partial(save_page, path, [panel]),
    }[kind]


def evaluation(case: Case) -> Call:
    from jaxmorph.evaluation.run import evaluate

    path = case.folder / "sequence.npz"
    save_arrays(path, vertices=_twisting(case.source)[[0, -1]], faces=case.source.faces)
    return partial(evaluate, "sequence", path, weights=case.weights, pairs=1)


FEATURES: dict[str, Callable[[Case], Call]] = {
    **{f"read-{suffix}": partial(read, suffix) for suffix in FORMATS},
    **{f"write-{suffix}": partial(write, suffix) for suffix in FORMATS},
    **{s: partial(geometry, s) for s in ("working-copy", "geodesics", "eigenpairs", "lifting")},
    "prepare": partial(network, "prepare"),
    **{f"encoder-{encoder}": partial(network, encoder) for encoder in ("spectral", "edge")},
    **{f"correspond-{r}": partial(correspond, r, "never") for r in ("none", "align", "shells")},
    "correspond-fit": partial(correspond, "align", "always"),
    "correspond-scan": scan,
    "interpolate": partial(interpolate, "pose"),
    "interpolate-surface": partial(interpolate, "surface"),
    "transfer": transfer,
    "register": register,
    **{job: partial(collection, job) for job in ("track", "atlas")},
    **{f"metric-{m}": partial(metric, m) for m in ("geodesic", "conformal", "stretch", "chamfer")},
    **{f"export-{k}": partial(export, k) for k in ("npz", "folder", "glb", "gif", "png", "html")},
    "evaluate": evaluation,
}
