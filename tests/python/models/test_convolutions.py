"""Convolutions and pooling, against ONNX Runtime."""

import numpy as np
import pytest
from onnx_runs import assert_agrees, run, save


def drawn_layer(random, kind):
    """The text of a model of one layer with seeded attributes, its weights, and an input."""
    axes = int(random.integers(1, 4))

    def draw(least, most, count=axes):
        return random.integers(least, most + 1, count).tolist()

    groups, inputs, outputs = draw(1, 3, 3)
    sizes, strides, dilations = draw(1, 3), draw(1, 3), draw(1, 2)
    attributes = {"kernel_shape": sizes, "strides": strides, "dilations": dilations}
    attributes["pads"] = [int(random.integers(0, size)) for size in sizes * 2]
    weights = {}
    if kind == "Conv":
        weights["w"] = random.normal(size=(groups * outputs, inputs, *sizes))
    elif kind == "ConvTranspose":
        weights["w"] = random.normal(size=(groups * inputs, outputs, *sizes))
        attributes["output_padding"] = [int(random.integers(0, stride)) for stride in strides]
    elif kind == "AveragePool":
        attributes["count_include_pad"] = int(random.integers(0, 2))
    if weights:
        attributes["group"] = groups
        weights["b"] = random.normal(size=groups * outputs)
    x = random.normal(size=(2, groups * inputs, *draw(5, 8))).astype(np.float32)
    extents = ["A", "B", "C"][:axes] if random.random() < 0.5 else map(str, x.shape[2:])
    listed = ", ".join(f"{name} = {value}" for name, value in attributes.items())
    text = f"""g (float[N, {x.shape[1]}, {", ".join(extents)}] x) => (y)
        {{ y = {kind}<{listed}>({", ".join(["x", *weights])}) }}"""
    return text, {name: values.astype(np.float32) for name, values in weights.items()}, x


@pytest.mark.parametrize("kind", ["Conv", "ConvTranspose", "MaxPool", "AveragePool", "LpPool"])
def test_seeded_layers(tael, tmp_path, kind):
    random = np.random.default_rng(14)
    for _ in range(24 if kind.startswith("Conv") else 8):
        text, weights, x = drawn_layer(random, kind)
        assert_agrees(tael, save(tmp_path, text, 19, **weights), {"x": x})


def test_channels_stay_last_between_layers(tael, tmp_path):
    random = np.random.default_rng(3)
    text = """g (float[N, 4, 9, 8] x) => (y) {
        padded = Pad(x, pads)
        a = Conv(padded, first)
        normed = BatchNormalization(a, line, line, line, variance)
        sum = Add(normed, x)
        b = Relu(sum)
        means = GlobalAveragePool(b)
        excited = Conv(means, point)
        gate = Sigmoid(excited)
        gated = Mul(b, gate)
        c = Conv<group = 4, pads = [1, 1, 1, 1]>(gated, own)
        d = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(gated)
        both = Concat<axis = 1>(c, d)
        y = ReduceMean<axes = [2, 3], keepdims = 0>(both)
    }"""
    shapes = {"first": (4, 4, 3, 3), "line": (4,), "point": (4, 4, 1, 1), "own": (4, 1, 3, 3)}
    weights = {name: random.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    pads = np.int64([0, 0, 2, 0, 0, 0, 0, 2])
    path = save(tmp_path, text, pads=pads, variance=np.float32([9, 16, 25, 36]), **weights)
    assert_agrees(tael, path, {"x": random.normal(size=(3, 4, 9, 8)).astype(np.float32)})
    assert tael("inspect", path).stdout.count("strided copy") == 1


@pytest.mark.parametrize("length", ["L", "21"])
@pytest.mark.parametrize("position", [-1, 0, -2])
def test_one_position_of_a_stack(tael, tmp_path, length, position):
    """Only its receptive field is computed, which for a short input reaches into the padding."""
    random = np.random.default_rng(5)
    text = f"""g (float[N, 3, {length}] x) => (y) {{
        a = Conv<pads = [1, 1]>(x, w, bias)
        b = Tanh(a)
        c = Conv<pads = [4, 0], dilations = [2]>(b, w, bias)
        d = Add(c, b)
        e = MaxPool<kernel_shape = [2], dilations = [4], pads = [1, 1]>(d)
        f = Conv<pads = [8, 4], dilations = [6], group = 3>(d, own, bias)
        h = Conv<pads = [4, 4], dilations = [4]>(f, w)
        last = Gather<axis = 2>(h, position)
        pooled = Gather<axis = 2>(e, position)
        y = Add(last, pooled)
    }}"""
    shapes = {"w": (3, 3, 3), "own": (3, 1, 3), "bias": (3,)}
    weights = {name: random.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    path = save(tmp_path, text, position=np.int64(position), **weights)
    for steps in (4, 7, 12, 40) if length == "L" else (21,):
        assert_agrees(tael, path, {"x": random.normal(size=(2, 3, steps)).astype(np.float32)})


@pytest.mark.parametrize("precision", ["fp16", "bf16", "int8"])
def test_lower_precision_has_the_reference_bits(tael, tmp_path, monkeypatch, precision):
    """The first layer's windows overlap, and the second's leave gaps."""
    if precision == "bf16":  # Its own instructions add in another order.
        monkeypatch.setenv("TAEL_ISA", "avx2")
    random = np.random.default_rng(8)
    text = """g (float[N, 10, 15, 14] x) => (y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, first)
        b = Relu(a)
        y = Conv<strides = [3, 3]>(b, second)
    }"""
    shapes = {"first": (24, 10, 3, 3), "second": (9, 24, 2, 2)}
    weights = {name: random.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    engine = tmp_path / "model.tael"
    tael("build", save(tmp_path, text, **weights), "-o", engine, "--pin", f"*={precision}")
    assert tael("inspect", engine).stdout.count(f"{precision[-2:]} product of windows") == 2
    feeds = {"x": random.normal(size=(3, 10, 15, 14)).astype(np.float32)}
    expected = run(tael, engine, feeds, "--device", "reference")["y"]
    np.testing.assert_array_equal(run(tael, engine, feeds)["y"], expected)
