"""Files from ONNX Runtime's quantiser and optimiser, and the operators of its own domain."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_runs import (
    assert_agrees,
    assert_rows_stand_alone,
    refusal,
    run,
    run_onnxruntime,
    save,
)
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

RANDOM = np.random.default_rng(11)


def normal(*shape, spread=1.0):
    return (RANDOM.normal(size=shape) * spread).astype("f")


def network(folder):
    text = """g (float[N, 4, 12] x) => (float[N, 3] y) {
        c = Conv<pads = [1, 1]>(x, filters, shift) p = MaxPool<kernel_shape = [2], strides = [2]>(c)
        h = MatMul(p, first) s = Sigmoid(h) l = LeakyRelu(h) m = Mul(s, l) a = Add(m, h)
        j = Concat<axis = 1>(a, s) f = Flatten(j) y = Gemm<transB = 1>(f, second, bias)
    }"""
    weights = {"filters": normal(5, 4, 3), "shift": normal(5), "first": normal(6, 8, spread=0.2)}
    return save(folder, text, **weights, second=normal(3, 80, spread=0.1), bias=normal(3))


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.batches = iter([{"x": normal(64, 4, 12)}])

    def get_next(self):
        return next(self.batches, None)


def quantize(folder, form, weights=QuantType.QInt8, per_channel=False):
    path = folder / "quantized.onnx"
    # With all eight bits, ONNX Runtime's sums saturate on processors without VNNI.
    options = {"weight_type": weights, "per_channel": per_channel, "reduce_range": True}
    if form == "dynamic":
        quantization.quantize_dynamic(network(folder), path, **options)
    else:
        quantization.quantize_static(
            network(folder), path, Samples(), form, activation_type=weights, **options
        )
    return path


def each_row_alone(path, x):
    return np.concatenate([run_onnxruntime(path, {"x": row[None]})["y"] for row in x])


def assert_same_but_for_ties(actual, expected):
    """A value on the edge between two levels may round either way, and moves its row a little."""
    gaps = np.abs(actual - expected).reshape(len(actual), -1).max(1)
    assert (gaps < 1e-4).mean() >= 0.9 and gaps.max() < 0.03 * np.ptp(expected)


FORMS = ["dynamic", QuantFormat.QDQ, QuantFormat.QOperator]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("weights", "per_channel"), [(QuantType.QInt8, True), (QuantType.QUInt8, False)]
)
def test_quantised_network(tael, tmp_path, form, weights, per_channel):
    path = quantize(tmp_path, form, weights, per_channel)
    feeds = {"x": normal(40, 4, 12) * RANDOM.uniform(0.1, 1, (40, 1, 1)).astype("f")}
    actual = run(tael, path, feeds)
    assert_same_but_for_ties(actual["y"], each_row_alone(path, feeds["x"]))
    assert_rows_stand_alone(tael, path, feeds, actual)
    if weights == QuantType.QInt8 or form != QuantFormat.QDQ:
        assert "int8" in tael("inspect", path).stdout


@pytest.mark.parametrize("form", FORMS)
def test_a_nan_stays_in_its_row(tael, tmp_path, form):
    path = quantize(tmp_path, form)
    x = normal(3, 4, 12)
    clean = run(tael, path, {"x": x})["y"]
    x[1, 2, 5] = np.nan
    y = run(tael, path, {"x": x})["y"]
    assert np.isnan(y[1]).all() and y[[0, 2]].tobytes() == clean[[0, 2]].tobytes()


def test_an_infinity_has_no_dynamic_scale(tael, tmp_path):
    x = normal(2, 4, 12)
    x[0, 0, 0] = np.inf
    y = run(tael, quantize(tmp_path, "dynamic"), {"x": x})["y"]
    assert np.isnan(y[0]).all() and np.isfinite(y[1]).all()


def test_an_empty_tensor_is_quantised(tael, tmp_path):
    path = save(tmp_path, "g (float[0, 3] x) => (y, s) { y, s, z = DynamicQuantizeLinear(x) }")
    actual = run(tael, path, {"x": normal(0, 3)})
    assert actual["y"].shape == (0, 3) and actual["s"] == 1


def test_a_nan_cannot_become_an_integer(tael, tmp_path):
    path = save(tmp_path, "g (float[N] x) => (y) { y = QuantizeLinear(x, s) }", s=np.float32(2))
    assert "a NaN cannot be quantised" in refusal(tael, path, {"x": np.array([1, np.nan], "f")})


@pytest.mark.parametrize("scale", [np.nan, np.inf, 0])
def test_a_scale_that_makes_no_grid_is_refused(tael, tmp_path, scale):
    text = "g (float[N] x) => (y) { q = QuantizeLinear(x, s) y = DequantizeLinear(q, s) }"
    assert "its scale is" in tael.refusal("inspect", save(tmp_path, text, s=np.float32(scale)))


DYNAMIC = "y = com.microsoft.DynamicQuantizeMatMul(m, w, s)"
INT8 = {"w": RANDOM.integers(-64, 64, (6, 4)).astype(np.int8), "s": np.float32(0.01)}


@pytest.mark.parametrize("order", ["0, 1, 2", "1, 0, 2"], ids=["rows_first", "time_first"])
def test_rows_that_share_an_axis_have_their_own_scales(tael, tmp_path, order):
    text = f"""g (float[N, 5, 6] x) => (y) {{
        t = Transpose<perm = [{order}]>(x) r = Reshape(t, flat) m = Relu(r)
        {DYNAMIC.replace("y =", "p =")} lead = Shape<end = 2>(t) dims = Concat<axis = 0>(lead, four)
        b = Reshape(p, dims) y = Transpose<perm = [{order}]>(b)
    }}"""
    path = save(tmp_path, text, **INT8, flat=[-1, 6], four=[4])
    feeds = {"x": normal(20, 5, 6) * np.arange(1, 21, dtype="f")[:, None, None] / 10}
    actual = run(tael, path, feeds)
    assert_same_but_for_ties(actual["y"], each_row_alone(path, feeds["x"]))
    assert_rows_stand_alone(tael, path, feeds, actual)


def test_rows_that_mix_have_one_scale(tael, tmp_path):
    text = f"g (float[N, 6] x) => (y) {{ c = ReduceMean<axes = [0]>(x) m = Sub(x, c) {DYNAMIC} }}"
    assert_agrees(tael, save(tmp_path, text, **INT8), {"x": normal(7, 6)})


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_quantised_lstm_differs_only_by_onnxruntimes_noise(tael, tmp_path, per_channel):
    text = """g (float[N, 6, 3] x) => (float[N, 2, 4] y) {
        t = Transpose<perm = [1, 0, 2]>(x)
        all, h = LSTM<hidden_size = 4, direction = "bidirectional">(t, w, r)
        y = Transpose<perm = [1, 0, 2]>(h)
    }"""
    source = save(tmp_path, text, w=normal(2, 16, 3, spread=0.5), r=normal(2, 16, 4, spread=0.5))
    path = tmp_path / "quantized.onnx"
    quantization.quantize_dynamic(source, path, per_channel=per_channel, reduce_range=True)
    assert "runs in float32 on its quantised weights" in tael("inspect", path).stdout
    x = normal(10, 6, 3)
    expected = each_row_alone(path, x)
    assert np.abs(run(tael, path, {"x": x})["y"] - expected).max() < 0.02 * np.ptp(expected)


def test_an_integer_product_is_exact_beyond_what_floats_hold(tael, tmp_path):
    w = RANDOM.integers(230, 256, (3001, 3)).astype(np.uint8)
    zeros = np.array([0, 7, 200], np.uint8)
    text = "g (uint8[N, 3001] x) => (y) { y = MatMulInteger(x, w, a, b) }"
    x = RANDOM.integers(230, 256, (4, 3001)).astype(np.uint8)
    y = run(tael, save(tmp_path, text, w=w, a=np.uint8(3), b=zeros), {"x": x})["y"]
    assert y.max() > 2**24 and (y == (x.astype(int) - 3) @ (w.astype(int) - zeros)).all()


CONSTANTS = {
    "g": normal(8),
    "b": normal(8),
    "qkv": normal(8, 24, spread=0.4),
    "qkv8": RANDOM.integers(-60, 60, (8, 24)).astype(np.int8),
    "b3": normal(24),
    "pairs": normal(1, 2, 5, 5),
    "words": normal(3, 8),
    "places": normal(7, 8),
    "words8": RANDOM.integers(0, 256, (7, 8)).astype(np.uint8),
    "g8": RANDOM.integers(0, 256, 8).astype(np.uint8),
    "s": np.float32(0.02),
    "z": np.uint8(120),
    "blocks": RANDOM.integers(0, 256, (3, 1, 8)).astype(np.uint8),
    "steps": normal(3),
    "middles": np.array([3, 8, 12], np.uint8),
}
LENGTHS = "n = ReduceSum<keepdims = 0>(mask, one)"
Q = "q = QuantizeLinear(x, s, z)"
FUSED = [
    "y = MS.Gelu(x)",
    "y = MS.BiasGelu(x, b)",
    "y = MS.FastGelu(x, b)",
    "y = MS.QuickGelu(x)",
    "y = MS.FusedMatMul<alpha = 0.5, transB = 1>(x, x)",
    "r = Relu(x) y = MS.SkipLayerNormalization<epsilon = 0.001>(x, r, g, b, b)",
    "r = Relu(x) y = MS.SkipSimplifiedLayerNormalization<epsilon = 0.001>(x, r, g, b)",
    "y = SimplifiedLayerNormalization(x, g)",
    "y = MS.Attention<num_heads = 2>(x, qkv, b3, mask)",
    f"{LENGTHS} y = MS.Attention<num_heads = 2, scale = 0.3>(x, qkv, b3, n)",
    "y = MS.Attention<num_heads = 2, unidirectional = 1>(x, qkv, b3)",
    "y = MS.Attention<num_heads = 2, qkv_hidden_sizes = [6, 6, 12]>(x, qkv, b3, , , pairs)",
    "r = Relu(x) y = MS.MultiHeadAttention<num_heads = 4>(x, r, r, b3, mask)",
    f"{Q} y = MS.QAttention<num_heads = 2>(q, qkv8, b3, s, s, mask, z)",
    f"{Q} y = MS.MatMulIntegerToFloat(q, qkv8, s, s, z, , b3)",
    """e, n = MS.EmbedLayerNormalization(mask, mask, words, places, words, g, b, mask)
    h = Add(e, x) y = MS.Attention<num_heads = 2>(h, qkv, b3, n)""",
    """e, n = MS.QEmbedLayerNormalization(mask, mask, words8, words8, words8, g8, g8, mask,
    s, s, s, s, s, z, z, z, z, z) y = Add(e, x)""",
    "y = MS.MatMulNBits<K = 8, N = 3, bits = 4, block_size = 16>(x, blocks, steps)",
    "y = MS.MatMulNBits<K = 8, N = 3, bits = 4, block_size = 16>(x, blocks, steps, middles)",
]


@pytest.mark.parametrize("body", FUSED, ids=lambda body: body.split("MS.")[-1].split("(")[0][:50])
def test_fused_operator(tael, tmp_path, body):
    # No row masks its first two tokens.
    text = f"""g (float[N, 5, 8] x, int32[N, 5] mask) => (float[N, 2, W] first) {{
        {body.replace("MS.", "com.microsoft.")} first = Gather<axis = 1>(y, tokens) }}"""
    path = save(tmp_path, text, **CONSTANTS, one=[1], tokens=[0, 1])
    mask = (np.arange(5) < np.array([[5], [2], [3]])).astype(np.int32)
    feeds = {"x": normal(3, 5, 8), "mask": mask}
    assert_rows_stand_alone(tael, path, feeds, assert_agrees(tael, path, feeds, 2e-5))


def test_a_file_that_onnxruntime_optimised(tael, tmp_path):
    text = """g (float[N, 2, 4, 4] x) => (y) {
        c = Conv(x, filters) r = HardSigmoid<alpha = 0.3>(c) f = Flatten(r)
        h = Gemm(f, w) y = LeakyRelu<alpha = 0.2>(h)
    }"""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = path = str(tmp_path / "fused.onnx")
    source = save(tmp_path, text, filters=normal(3, 2, 3, 3), w=normal(12, 5))
    onnxruntime.InferenceSession(source, options)
    assert {"FusedConv", "FusedGemm"} <= {node.op_type for node in onnx.load(path).graph.node}
    assert_agrees(tael, path, {"x": normal(6, 2, 4, 4)})
