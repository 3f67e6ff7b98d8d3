import json
import struct

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from jaxmorph.errors import InputError
from jaxmorph.io.read import load_shape

pytestmark = pytest.mark.filterwarnings("ignore::jaxmorph.io.read.ShapeWarning")
V = np.float32([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]])
F = np.uint16([[0, 2, 1], [0, 1, 3], [1, 2, 3], [0, 3, 2]])
WHOLE = {"attributes": {"POSITION": 0}, "indices": 1}
CODES = {"uint8": 5121, "int16": 5122, "uint16": 5123, "float32": 5126}
TYPES = {1: "SCALAR", 3: "VEC3", 4: "VEC4", 16: "MAT4"}


def column(indices):
    return np.uint16(indices).reshape(-1, 1)


@pytest.fixture
def load(tmp_path):
    def write_and_load(primitives=(WHOLE,), extra=(), first=V, accessor=(), view=(), **entries):
        binary, views, accessors = b"", [], []
        for array in first, column(F), *extra:
            place = {"bufferView": len(views), "count": len(array), "type": TYPES[array.shape[1]]}
            accessors.append(place | {"componentType": CODES[array.dtype.name]})
            views.append({"buffer": 0, "byteOffset": len(binary), "byteLength": array.nbytes})
            binary += array.tobytes() + bytes(-array.nbytes % 4)
        accessors[0].update(accessor)
        views[0].update(view)
        document = {
            "scenes": [{"nodes": [0]}], "nodes": [{"mesh": 0}],
            "meshes": [{"primitives": primitives}], "accessors": accessors,
            "bufferViews": views, "buffers": [{"byteLength": len(binary)}],
        } | entries  # fmt: skip
        text = json.dumps(document).encode()
        chunks = struct.pack("<I4s", len(text), b"JSON") + text
        chunks += struct.pack("<I4s", len(binary), b"BIN\0") + binary
        (tmp_path / "a.glb").write_bytes(
            struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks
        )
        return load_shape(tmp_path / "a.glb")

    return write_and_load


def test_instances_are_placed_in_order_and_mirrored_ones_still_face_outward(load):
    turn = Rotation.from_rotvec([0.3, -1.2, 0.5])
    shape = load(
        nodes=[
            {"children": [2, 1], "rotation": turn.as_quat().tolist()},
            {"mesh": 0, "scale": [-2, 1, 1]},
            {"mesh": 0, "matrix": [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 5, 6, 7, 1]},
            {"mesh": 0, "name": "not in the scene"},
        ]
    )
    expected = turn.apply(np.vstack([V + (5, 6, 7), V * (-2, 1, 1)]))
    np.testing.assert_allclose(shape.vertices, expected, atol=1e-12)
    volumes = np.linalg.det(shape.vertices[shape.faces]).reshape(2, 4).sum(axis=1)
    np.testing.assert_allclose(volumes, [1, 2])


def test_primitives_that_share_vertices_do_not_repeat_them(load):
    parts = [WHOLE | {"indices": 2}, WHOLE | {"indices": 3}, WHOLE | {"mode": 1}]
    shape = load(parts, extra=[column(F[:1]), column(F[1:])])
    assert (shape.vertices.tolist(), shape.faces.tolist()) == (V.tolist(), F.tolist())


@pytest.mark.parametrize(
    ("mode", "faces"), [(0, []), (5, [[0, 1, 2], [1, 3, 2]]), (6, [[0, 1, 2], [0, 2, 3]])]
)
def test_points_strips_and_fans(load, mode, faces):
    assert load([{"attributes": {"POSITION": 0}, "mode": mode}]).faces.tolist() == faces


def test_quantised_interleaved_and_sparse_positions(load):
    padded = np.int16(np.hstack([V, np.ones((4, 1))]) * 32767)
    sparse = {
        "count": 1,
        "indices": {"bufferView": 2, "componentType": 5123},
        "values": {"bufferView": 3},
    }
    shape = load(
        first=padded,
        extra=[column([3]), np.int16([[0, 0, -32767]])],
        accessor={"type": "VEC3", "normalized": True, "sparse": sparse},
        view={"byteStride": 8},
    )
    np.testing.assert_array_equal(shape.vertices, V * (1, 1, -1))


def test_skinned_mesh_follows_its_joints_and_morph_weights_but_not_its_node(load):
    unbind = np.float32([np.eye(4), np.eye(4)])
    unbind[1, 3, 0] = -1
    attributes = {"POSITION": 0, "JOINTS_0": 2, "WEIGHTS_0": 3}
    shape = load(
        [WHOLE | {"attributes": attributes, "targets": [{"POSITION": 0}]}],
        extra=[
            np.uint8([[0, 1, 0, 0]] * 4),
            np.float32([[1, 0, 0, 0]] * 3 + [[0.5, 0.5, 0, 0]]),
            unbind.reshape(2, 16),
        ],
        nodes=[{"mesh": 0, "skin": 0, "scale": [9, 9, 9], "weights": [1]}, {},
               {"translation": [5, 0, 0]}],
        scenes=[{"nodes": [0, 1, 2]}],
        skins=[{"joints": [1, 2], "inverseBindMatrices": 4}],
    )  # fmt: skip
    assert shape.vertices.tolist() == [[0, 0, 0], [2, 0, 0], [0, 2, 0], [2, 0, 2]]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"extensionsRequired": ["KHR_draco_mesh_compression"]}, "without compression"),
        ({"buffers": [{"uri": "other.bin"}]}, "missing"),
        ({"nodes": [{"mesh": 0, "children": [0]}]}, "twice"),
        ({"nodes": [{}]}, "empty"),
        ({"accessor": {"count": 3}}, "out of range"),
        ({"accessor": {"count": 5}}, "damaged"),
        ({"accessor": {"count": 10_000_001}}, "limit"),
    ],
)
def test_fault_is_named(load, fault, cause):
    with pytest.raises(InputError, match=f"a.glb: .*{cause}"):
        load(**fault)
