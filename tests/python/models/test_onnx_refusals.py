"""ONNX files that Tael cannot run get a message that says why, and never a crash."""

import random

import numpy as np
import onnx
import pytest
from onnx_runs import save
from test_onnx_ml import stump

pytestmark = pytest.mark.sanitized


def test_every_missing_operator_is_listed(tael, tmp_path):
    text = """g (float[N, 3] x) => (y) {
        a = Det(x) b = Det(a) c = Unique(b) y = com.example.Magic(c)
    }"""
    message = tael.refusal("inspect", save(tmp_path, text))
    assert "Det (2 times), Unique, com.example.Magic" in message and "model.onnx" in message


def test_onnxruntime_is_suggested_only_if_the_build_has_it(tael, tmp_path):
    path = save(tmp_path, "g (float[N, 3, 3] x) => (float[N] y) { y = Det(x) }")
    np.save(tmp_path / "x.npy", np.ones((1, 3, 3), "f"))
    arguments = ["run", path, "--input", f"x={tmp_path / 'x.npy'}", "-o", tmp_path / "out"]
    lacks_it = "has no ONNX Runtime" in tael.attempt(*arguments, "--backend", "onnxruntime").stderr
    assert ("--backend onnxruntime" in tael.refusal(*arguments)) != lacks_it


@pytest.mark.parametrize("draw", ["RandomNormalLike", "RandomUniformLike", "Bernoulli"])
def test_random_numbers_are_refused_with_the_reason(tael, tmp_path, draw):
    path = save(tmp_path, f"g (float[N, 3] x) => (y) {{ y = {draw}(x) }}")
    message = tael.refusal("inspect", path)
    assert "draws random numbers" in message and "same answer every time" in message
    assert "onnxruntime" not in message


BRANCHES = "then_branch = a () => (t) { t = Neg(x) }, else_branch = b () => (e) { e = Abs(x) }"


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        (f"s = ReduceSum(x) c = IsNaN(s) y = If<{BRANCHES}>(c)", "control flow that depends"),
        ("y = Reshape(x, n)", "'n' depends on the data"),
        ("y = Relu<sharpness = 2>(x)", "the attribute 'sharpness'"),
        ('y = Softmax<axis = "last">(x)', "the attribute 'axis' has the wrong type"),
        ("y = Softmax<axis = 2>(x)", "has no axis 2"),
        ("y = Add(x, ghost)", "'ghost', which nothing makes"),
        ("y = Neg(z) z = Neg(y)", "which nothing makes"),
        ("y = Neg(x) y = Abs(x)", "'y' is made twice"),
        ("y = MatMul(x, w)", "MatMul 'y': the extents 3 and 4 must be equal"),
        ("y = Add(w, huge)", "int64"),
        ("y = ConstantOfShape(huge)", "absurdly large"),
        ("y = Tile(x, huge)", "absurdly large"),
        ("y = TensorScatter(x, n)", "the update must have 2 axes"),
        ("y = local.Again(x)", "nest without end"),
    ],
)
def test_refusal(tael, tmp_path, body, complaint):
    text = f"""g (float[N, 3] x, int64[2] n) => (y) {{ {body} }}
        <domain: "local", opset_import: ["local": 1]> Again(v) => (w) {{ w = local.Again(v) }}"""
    path = save(tmp_path, text, w=np.ones((4, 2), "f"), huge=[100_000, 100_000])
    assert complaint in tael.refusal("inspect", path)


def test_weights_that_claim_more_than_the_file_holds(tael, tmp_path):
    path = save(tmp_path, "g (float[N, 3] x) => (y) { y = MatMul(x, w) }", w=np.ones((3, 2), "f"))
    model = onnx.load(path)
    model.graph.initializer[0].dims[1] = 2**40
    onnx.save(model, path)
    assert "tensor 'w': it holds 24 bytes" in tael.refusal("inspect", path)


def busy_network(folder):
    text = """g (float[N, L, 4] x, int64[N, 2] ids) => (float[N, 3] y) {
        t = Transpose<perm = [0, 2, 1]>(x)
        c = Conv<pads = [1, 1], strides = [1], group = 2>(t, kernel)
        p = MaxPool<kernel_shape = [2], strides = [2]>(c)
        s = Transpose<perm = [2, 0, 1]>(p)
        all, h = GRU<hidden_size = 2>(s, w, r)
        shape = Shape<end = 1>(x)
        target = Concat<axis = 0>(shape, open)
        f = Reshape(h, target)
        e = Gather(table, ids)
        m = Einsum<equation = "bij,bi->bj">(e, f)
        a, b = Split<axis = 1>(m, sizes)
        cut = Slice(b, one, open, one)
        padded = Pad<mode = "edge">(cut, pads)
        n = LayerNormalization(padded, scale)
        y = Softmax(n)
    }"""
    shapes = {"kernel": (4, 2, 3), "w": (1, 6, 4), "r": (1, 6, 2), "table": (5, 5), "scale": (3,)}
    weights = {name: np.ones(shape, "f") for name, shape in shapes.items()}
    return save(folder, text, open=[-1], one=[1], sizes=[1, 4], pads=[0, 1, 0, 0], **weights)


def small_forest(folder):
    return save(folder, stump("BRANCH_EQ"))


def flip_bytes(data, chance):
    damaged = bytearray(data)
    for _ in range(chance.randint(1, 3)):
        damaged[chance.randrange(len(data))] = chance.choice(
            [0, 1, 127, 255, chance.randrange(256)]
        )
    return damaged


def change_meaning(data, chance):
    """Leaves the file well formed, so that the damage reaches past the parser."""
    model = onnx.load_from_string(data)
    graph = model.graph
    number = chance.choice([0, 1, -1, 2, 3, -7, 2**20, 2**31, 2**62, 2**63 - 1, -(2**63)])
    node = chance.choice(graph.node)
    lists = [item.ints for item in node.attribute if item.ints]
    tensors = [tensor for tensor in graph.initializer if tensor.data_type == onnx.TensorProto.INT64]
    action = chance.randrange(6)
    if action == 0:
        node.input[chance.randrange(len(node.input))] = chance.choice(
            ["", *chance.choice(graph.node).input]
        )
    elif action == 1 and tensors:
        tensor = chance.choice(tensors)
        values = onnx.numpy_helper.to_array(tensor).copy()
        values[chance.randrange(len(values))] = number
        tensor.raw_data = values.tobytes()
    elif action == 2:
        chance.choice(chance.choice(graph.input).type.tensor_type.shape.dim).dim_value = number
    elif action == 3 and lists:
        chance.choice(lists).pop()
    elif lists:
        values = chance.choice(lists)
        values[chance.randrange(len(values))] = number
    elif node.attribute:
        chance.choice(node.attribute).i = number
    return model.SerializeToString()


@pytest.mark.parametrize("damage", [flip_bytes, change_meaning])
@pytest.mark.parametrize("build", [busy_network, small_forest])
@pytest.mark.parametrize("count", [50, pytest.param(1000, marks=pytest.mark.long)])
def test_damaged_files(tael, tmp_path, build, damage, count):
    path = build(tmp_path)
    tael("inspect", path)
    data, chance, refused = path.read_bytes(), random.Random(count), 0
    for _ in range(count):
        path.write_bytes(damage(data, chance))
        done = tael.attempt("inspect", path)
        assert done.returncode == 0 or "model.onnx: " in done.stderr, done.stderr
        refused += done.returncode != 0
    assert refused > count // 4


def test_truncated_files(tael, tmp_path):
    path = busy_network(tmp_path)
    data = path.read_bytes()
    opsets = len(onnx.ModelProto(opset_import=onnx.load(path).opset_import).SerializeToString())
    for size in [*range(3, len(data), 97), len(data) - opsets, len(data) - 1]:
        path.write_bytes(data[:size])
        assert "truncated or corrupt" in tael.refusal("inspect", path)
