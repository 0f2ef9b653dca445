"""How ONNX files are read: their axes, outputs, functions and weights."""

import numpy as np
import onnx
import pytest
from onnx_runs import assert_agrees, refusal, run, run_onnxruntime, save

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def seeded_network(folder, seed, rows="N"):
    """A stack of layers, norms and activations drawn from the seed."""
    random = np.random.default_rng(seed)
    opset = int(random.choice([11, 13, 17, 21]))
    activations = ["Relu", "Tanh", "Sigmoid", "Elu", "Selu", "LeakyRelu", "Softplus", "Softsign"]
    lines, weights, width = [], {}, 7
    for i in range(3):
        units = int(random.integers(2, 150))
        weights[f"w{i}"] = random.normal(size=(units, width)) / np.sqrt(width)
        weights |= {f"{name}{i}": random.normal(size=units) for name in "bsm"}
        weights[f"v{i}"] = random.uniform(0.5, 2, units)
        layer_norm = opset >= 17 and random.random() < 0.5
        lines += [
            f"p{i} = Gemm<transB = 1, alpha = {random.choice([1.0, 0.5])}>(x{i}, w{i}, b{i})",
            f"n{i} = LayerNormalization(p{i}, s{i}, b{i})"
            if layer_norm
            else f"n{i} = BatchNormalization(p{i}, s{i}, b{i}, m{i}, v{i})",
            f"x{i + 1} = {random.choice(activations)}(n{i})",
        ]
        width = units
    weights["head"] = random.normal(size=(width, 1)) / np.sqrt(width)
    body = "\n".join([*lines, "z = MatMul(x3, head)", "y = Sigmoid(z)"])
    text = f"g (float[{rows}, 7] x0) => (float[{rows}, 1] y) {{ {body} }}"
    return save(folder, text, opset, **{k: v.astype(np.float32) for k, v in weights.items()})


@pytest.mark.parametrize("seed", range(12))
def test_seeded_network(tael, tmp_path, seed):
    assert_agrees(tael, seeded_network(tmp_path, seed), {"x0": normal(33, 7)})


def test_case_from_real_credit_data(tael, shared):
    case = shared / "cases/mlp_taiwan"
    files = [case / "model.onnx", case / "input.csv", "--expect", case / "expected.csv"]
    assert "PASS" in tael("verify", *files, "--id", "id", "--label", "label").stdout


def test_margin_and_inner_tensors_come_on_request(tael, tmp_path):
    path, feeds = seeded_network(tmp_path, 0), {"x0": normal(4, 7)}
    outputs = run(tael, path, feeds, "--extra-output", "z", "--extra-output", "p0")
    margin = run(tael, path, feeds, "--select", "margin")["margin"]
    assert outputs.keys() == {"y", "z", "p0"}
    np.testing.assert_allclose(margin, outputs["z"], atol=1e-6)
    np.testing.assert_allclose(1 / (1 + np.exp(-margin)), outputs["y"], atol=1e-6)

    model = onnx.load(path)
    model.graph.output.add(name="p0")
    onnx.save(model, path)
    np.testing.assert_allclose(outputs["p0"], run_onnxruntime(path, feeds)["p0"], atol=1e-5)
    assert "no tensor 'p9'" in refusal(tael, path, feeds, "--extra-output", "p9")


@pytest.mark.parametrize("opset", [11, 13])
def test_softmax_changed_its_meaning_in_opset_13(tael, tmp_path, opset):
    path = save(tmp_path, "g (float[N, 3, 4] x) => (y) { y = Softmax<axis = 1>(x) }", opset)
    assert_agrees(tael, path, {"x": normal(2, 3, 4)})


def test_half_precision_keeps_its_types_but_sums_in_float32(tael, tmp_path):
    text = "g (float16[N, 3] x) => (float16[N, 1] y) { p = MatMul(x, w) y = Sub(p, b) }"
    path = save(tmp_path, text, w=np.ones((3, 1), np.float16), b=np.float16(2048))
    y = run(tael, path, {"x": np.float16([[2048, 0.25, 0.5]])})["y"]
    assert (y.dtype, y.item()) == (np.float16, 0.75)


@pytest.mark.parametrize("rows", [1, 8])
def test_fixed_batch_is_set_free(tael, tmp_path, rows):
    text = f"g (float[{rows}, 2, 3] x) => (y) {{ f = Reshape(x, shape) y = MatMul(f, w) }}"
    weights, x = normal(6, 2), normal(5, 2, 3)
    path = save(tmp_path, text, shape=[rows, -1], w=weights)
    np.testing.assert_allclose(run(tael, path, {"x": x})["y"], x.reshape(5, 6) @ weights, atol=1e-5)
    assert f"the file fixes it at {rows}" in tael("inspect", path).stdout


@pytest.mark.parametrize(
    "body",
    [
        "y = Softmax<axis = 0>(x)",
        "m = ReduceMean<axes = [0]>(x) y = Sub(x, m)",
        "n = Size(x) f = Cast<to = 1>(n) y = Div(x, f)",
        "t = Transpose(x) y = MatMul(x, t)",
        "y = Squeeze(x)",
    ],
)
def test_fixed_batch_stays_where_rows_would_mix(tael, tmp_path, body):
    path = save(tmp_path, f"g (float[1, 3] x) => (y) {{ {body} }}")
    assert_agrees(tael, path, {"x": normal(1, 3)})
    assert "[1, 3]" in refusal(tael, path, {"x": normal(2, 3)})


@pytest.mark.parametrize("axes", [("?, ?", "?, ?"), ("unk_1, unk_2", "unk_3, unk_4")])
def test_axes_that_must_be_equal_become_one(tael, tmp_path, axes):
    path = save(tmp_path, "g (float[{}] a, float[{}] b) => (y) {{ y = Add(a, b) }}".format(*axes))
    assert_agrees(tael, path, {"a": normal(3, 4), "b": normal(3, 4)})
    report = tael("inspect", path).stdout
    assert "each computed alone" in report and "unk_4" not in report and "b_1" not in report


def test_leading_axes_that_differ_stay_apart(tael, tmp_path):
    text = "g (float[nodes, 2] x, int64[batch] at) => (y) { y = Gather(x, at) }"
    assert_agrees(tael, save(tmp_path, text), {"x": normal(3, 2), "at": np.array([2, 0, -1, 1])})


@pytest.mark.parametrize(
    ("start", "end", "step"),
    [(0, 4, 1), (1, 2**63 - 1, 1), (-3, 2**31 - 1, 1), (2, -2, 2), (-1, -(2**63), -1), (5, 1, -2)],
)
def test_slices_of_a_dynamic_axis(tael, tmp_path, start, end, step):
    text = "g (float[N, L] x) => (y) { y = Slice(x, start, end, axis, step) }"
    path = save(tmp_path, text, start=[start], end=[end], axis=[1], step=[step])
    for length in (1, 2, 3, 4, 9):
        assert_agrees(tael, path, {"x": normal(2, length)}, 0)


@pytest.mark.parametrize(
    "layer",
    [
        'Conv<auto_pad = "SAME_LOWER", strides = [2]>(x, w)',
        "Conv<pads = [3, 0], strides = [3], dilations = [2]>(x, w)",
        "MaxPool<kernel_shape = [3], strides = [2], pads = [1, 1], ceil_mode = 1>(x)",
        "AveragePool<kernel_shape = [3], strides = [2], pads = [1, 1], ceil_mode = 1>(x)",
        "AveragePool<kernel_shape = [2], strides = [2]>(x)",
    ],
)
def test_windows_over_a_dynamic_axis(tael, tmp_path, layer):
    path = save(tmp_path, f"g (float[N, 2, L] x) => (y) {{ y = {layer} }}", 19, w=normal(4, 2, 3))
    for length in (2, 5, 6, 7):
        assert_agrees(tael, path, {"x": normal(2, 2, length)})


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("kind", "gates", "option"),
    [("LSTM", 4, ""), ("GRU", 3, ""), ("GRU", 3, ", linear_before_reset = 1"), ("RNN", 1, "")],
)
def test_recurrent_layer_with_lengths_and_states(tael, tmp_path, kind, gates, option, direction):
    ways, width = 1 + (direction == "bidirectional"), 70
    states, outputs = ("h, h", "y, last, cell") if kind == "LSTM" else ("h", "y, last")
    inputs = f"float[T, batch, 3] x, int32[batch] n, float[{ways}, batch, {width}] h"
    layer = f'{kind}<hidden_size = {width}, direction = "{direction}"{option}>'
    text = f"g ({inputs}) => ({outputs}) {{ {outputs} = {layer}(x, w, r, b, n, {states}) }}"
    sizes = {"w": (gates * width, 3), "r": (gates * width, width), "b": (2 * gates * width,)}
    path = save(tmp_path, text, **{name: normal(ways, *size) / 8 for name, size in sizes.items()})
    feeds = {"x": normal(5, 3, 3), "n": np.int32([5, 1, 3]), "h": normal(ways, 3, width)}
    assert_agrees(tael, path, feeds)
    assert "length" in refusal(tael, path, feeds | {"n": np.int32([5, 6, 3])})


@pytest.mark.parametrize(
    ("layer", "good", "bad"),
    [
        ("GatherND<batch_dims = 1>", [[[1, -1]], [[0, 2]]], [[[1, 1]], [[0, 3]]]),
        ("GatherElements<axis = 2>", [[[2], [-3]], [[0], [1]]], [[[2], [0]], [[0], [-4]]]),
    ],
)
def test_index_out_of_range_fails_its_row_alone(tael, tmp_path, layer, good, bad):
    shape = ", ".join(map(str, np.shape(good)[1:]))
    path = save(
        tmp_path, f"g (float[N, 2, 3] x, int64[N, {shape}] i) => (y) {{ y = {layer}(x, i) }}"
    )
    assert_agrees(tael, path, {"x": normal(2, 2, 3), "i": np.array(good)})
    message = refusal(tael, path, {"x": normal(2, 2, 3), "i": np.array(bad)})
    assert "row 1" in message and "1 of 2 rows" in message


def test_functions_and_decided_branches_are_inlined(tael, tmp_path):
    text = """g (float[N, 3] x) => (float[N, 3] y) {
        a = local.Leak(x)
        b = local.Leak<slope = 0.5>(a)
        shape = Shape<start = 1>(x)
        three = Constant<value_ints = [3]>()
        wide = Equal(shape, three)
        y = If(wide) <
            then_branch = yes () => (float[N, 3] t) { t = Add(a, b) },
            else_branch = no () => (float[N, 3] e) { e = Atan(b) }>
    }
    <domain: "local", opset_import: ["": 17]>
    Leak<slope: float = 0.25>(v) => (w) { w = LeakyRelu<alpha: float = @slope>(v) }"""
    assert_agrees(tael, save(tmp_path, text), {"x": normal(4, 3)})


@pytest.mark.parametrize(("spread", "recognised"), [("d", True), ("x", False)])
def test_written_out_layer_norm(tael, tmp_path, spread, recognised):
    text = f"""g (float[N, 5] x) => (y) {{
        m = ReduceMean<axes = [-1]>(x) d = Sub(x, m) q = Pow({spread}, two)
        v = ReduceMean<axes = [-1]>(q) e = Add(v, epsilon) r = Sqrt(e) n = Div(d, r)
        s = Mul(scale, n) t = Add(s, shift) y = Mul(t, scale)
    }}"""
    constants = {"two": np.float32(2), "epsilon": np.float32(0.1)}
    path = save(tmp_path, text, 11, scale=normal(5), shift=normal(5), **constants)
    assert_agrees(tael, path, {"x": normal(3, 5)})
    assert ("LayerNormalization" in tael("inspect", path).stdout) == recognised


def test_nodes_out_of_order(tael, tmp_path):
    path = save(tmp_path, "g (float[N, 3] x) => (y) { y = Add(a, b) b = Neg(a) a = Exp(x) }")
    assert_agrees(tael, path, {"x": normal(2, 3)})


def with_external_data(folder, location="weights.bin"):
    path = seeded_network(folder, 1)
    onnx.save(
        onnx.load(path), path, save_as_external_data=True, location="weights.bin", size_threshold=0
    )
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        next(entry for entry in tensor.external_data if entry.key == "location").value = location
    path.write_bytes(model.SerializeToString())
    return path


def test_external_data(tael, tmp_path):
    assert_agrees(tael, with_external_data(tmp_path), {"x0": normal(3, 7)})


@pytest.mark.sanitized
def test_external_data_that_is_cut_short_or_gone(tael, tmp_path):
    path, data = with_external_data(tmp_path), tmp_path / "weights.bin"
    data.write_bytes(data.read_bytes()[:-1])
    assert "truncated" in tael.refusal("inspect", path)
    data.unlink()
    assert "'weights.bin', which is not beside the model" in tael.refusal("inspect", path)


@pytest.mark.parametrize("location", ["../weights.bin", "a/../../weights.bin", "{outside}", "link"])
def test_external_data_may_not_leave_the_folder(tael, tmp_path, location):
    inner, outside = tmp_path / "model", tmp_path / "weights.bin"
    inner.mkdir()
    path = with_external_data(inner, location.format(outside=outside))
    (inner / "weights.bin").rename(outside)
    (inner / "link").symlink_to(outside)
    assert "outside the model's folder" in tael.refusal("inspect", path)


@pytest.mark.parametrize(
    "ending",
    [
        "y = Where(seen, h, low)",
        "filled = Where(seen, h, low) y = Add(filled, h)",
        "y = Where(seen, x, h)",
        "wide = Shape(h) all = Expand(seen, wide) y = Where(all, h, low)",
        "kept = Mul(x, u) rest = Sub(one, u) made = Mul(h, rest) y = Add(kept, made)",
    ],
)
def test_what_a_model_puts_at_masked_positions_stays(tael, tmp_path, ending):
    text = """g (float[B, T, 8] x, float[B, T] m) => (float[B, T, 8] y) {
        q = MatMul(x, wq) k = MatMul(x, wk) v = MatMul(x, wv)
        q4 = Reshape(q, heads) k4 = Reshape(k, heads) v4 = Reshape(v, heads)
        qt = Transpose<perm = [0, 2, 1, 3]>(q4)
        kt = Transpose<perm = [0, 2, 3, 1]>(k4)
        vt = Transpose<perm = [0, 2, 1, 3]>(v4)
        hidden = Sub(one, m) bias = Mul(hidden, low) bias4 = Unsqueeze(bias, middle)
        s = MatMul(qt, kt) z = Add(s, bias4) p = Softmax(z) c = MatMul(p, vt)
        ct = Transpose<perm = [0, 2, 1, 3]>(c) merged = Reshape(ct, whole) h = Add(x, merged)
        u = Unsqueeze(m, last) seen = Cast<to = 9>(u)
    """
    constants = {name: normal(3, 8, 8)[i] / 3 for i, name in enumerate(["wq", "wk", "wv"])}
    constants |= {"heads": [0, 0, 2, 4], "whole": [0, 0, 8], "middle": [1, 2], "last": [2]}
    constants |= {"one": np.float32(1), "low": np.float32(-1e4)}
    path = save(tmp_path, text + ending + "}", **constants)
    assert " attention, " in tael("inspect", path).stdout
    assert_agrees(tael, path, {"x": normal(2, 3, 8), "m": np.float32([[1, 1, 0], [0, 1, 0]])})


def test_a_large_offset_is_taken_off_before_scaling(tael, tmp_path):
    text = "g (float[N, 2] x) => (float[N, 2] y) {a = MatMul(x, w) b = Sub(a, mean) y = Div(b, sd)}"
    constants = {"w": np.eye(2, dtype="f"), "mean": np.float32(1e6), "sd": np.float32([0.3, 0.7])}
    assert_agrees(tael, save(tmp_path, text, **constants), {"x": 1e6 + normal(5, 2)})
