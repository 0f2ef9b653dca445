"""Ticks in process and through Triton's sequences, against whole runs and ONNX Runtime."""

import queue
import shutil
import subprocess
import time

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from program import ROOT
from servers import PATIENCE, json_request

from tael import InputError, ModelError, load

EXAMPLE = ROOT / "examples/trading"
HEADER = '<ir_version: 8, opset_import: ["": 17]>'
RUNNING_SUM = f"""{HEADER}
    g (float[n, 2] x, float[n, 2] before) => (float[n, 2] y, float[n, 2] after)
    {{after = Add(before, x) y = Neg(after)}}"""


@pytest.fixture(scope="module")
def ticks():
    book = pd.read_csv(EXAMPLE / "book.csv", float_precision="round_trip")
    mid = (book.bid_price_1 + book.ask_price_1) / 2
    return book.assign(change=mid.diff().fillna(0)).to_numpy(np.float32)


def windows_of(ticks, length):
    padded = np.concatenate([np.zeros((length - 1, ticks.shape[1]), np.float32), ticks])
    return np.stack([padded[start : start + length] for start in range(len(ticks))])


def random_weights(text, **shapes):
    model = onnx.parser.parse_model(f"{HEADER} {text}")
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        weights = random.normal(0, 0.4, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    return model


def test_the_example_programs_give_the_bits_of_whole_runs(tael, ticks):
    def predictions(program):
        with open(EXAMPLE / "book.csv") as book:
            command = [tael.path.with_name(program), EXAMPLE / "model.onnx"]
            lines = subprocess.check_output(command, stdin=book, text=True).splitlines()
        return np.float32([line.split()[1] for line in lines])

    model = load(EXAMPLE / "model.onnx")
    windows = windows_of(ticks, 32)[31:]
    assert_array_equal(predictions("trading_window"), model.predict(windows), strict=True)
    histories = [model.predict(ticks[None, : end + 1])[0] for end in range(len(ticks))]
    assert_array_equal(predictions("trading_carried"), histories)
    peer = onnxruntime.InferenceSession(EXAMPLE / "model.onnx")
    assert_allclose(predictions("trading_window"), peer.run(None, {"book": windows})[0][:, 0], 1e-5)


def test_a_layer_with_time_first_and_its_state_as_inputs():
    layer = '{y, hn, cn = LSTM<hidden_size = 3>(x, W, R, "", "", h0, c0)}'
    exported = random_weights(
        f"""g (float[t, n, 2] x, float[1, n, 3] h0, float[1, n, 3] c0)
            => (float[t, 1, n, 3] y, float[1, n, 3] hn, float[1, n, 3] cn) {layer}""",
        W=(1, 12, 2),
        R=(1, 12, 3),
    )
    model = load(exported)
    x = np.random.default_rng(1).normal(size=(6, 1, 2)).astype(np.float32)
    zeros = np.zeros((1, 1, 3), np.float32)
    stream = model.stream(carried=True, states={"h0": "hn", "c0": "cn"})
    whole = model.run({"x": x, "h0": zeros, "c0": zeros})["y"]
    assert_array_equal([stream.tick(tick) for tick in x], whole.reshape(6, 3))
    with pytest.raises(InputError, match=r"\[x, h0, c0\].*name the output"):
        model.stream(carried=True)
    with pytest.raises(InputError, match="'h0' is float32"):
        model.stream(carried=True, states={"h0": "y", "c0": "cn"})


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("size = Shape<end = 1>(x) n = Cast<to = 1>(size) y = Div(last, n)", "number of ticks"),
        ("at = Constant<value_ints = [6]>() y = Gather(each, at)", "use a sliding window"),
    ],
)
def test_a_carried_stream_has_no_length_built_in(ending, message):
    text = "g (float[t, b, 2] x) => (y) {each, last = LSTM<hidden_size = 3>(x, W, R) "
    model = load(random_weights(text + ending + "}", W=(1, 12, 2), R=(1, 12, 3)))
    with pytest.raises(ModelError, match=message):
        model.stream(carried=True)


def test_time_is_the_axis_of_a_backward_layer_too():
    text = """g (float[t, b, 2] x) => (float[1, b, 3] y)
        {each, y = LSTM<hidden_size = 3, direction = "reverse">(x, W, R)}"""
    model = load(random_weights(text, W=(1, 12, 2), R=(1, 12, 3)))
    x = np.random.default_rng(3).normal(size=(8, 2)).astype(np.float32)
    stream = model.stream(8)
    assert_array_equal(
        [stream.tick(tick) for tick in x][-1], model.run({"x": x[:, None]})["y"].ravel()
    )


def test_a_convolution_slides_along_its_own_axis_but_has_no_state():
    text = """g (float[n, 2, 5] x) => (float[n, 3, 1] y)
        {a = Conv(x, W) b = Tanh(a) y = GlobalAveragePool(b)}"""
    model = load(random_weights(text, W=(3, 2, 2)))
    x = np.random.default_rng(2).normal(size=(9, 2)).astype(np.float32)
    stream = model.stream(time_axis=2)
    whole = model.predict(windows_of(x, 5).transpose(0, 2, 1))
    assert_array_equal([stream.tick(tick) for tick in x], whole[..., 0])
    with pytest.raises(ModelError, match="use a sliding window"):
        model.stream(carried=True, time_axis=2)
    with pytest.raises(InputError, match="fixes its window at 5"):
        model.stream(4, time_axis=2)


@pytest.mark.sanitized
@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_sequences_over_the_network(serve, ticks, protocol):
    client = serve(EXAMPLE / "models").client(protocol)
    feeds = {7: ticks, "7": ticks[::-1]}
    seen = {name: [] for name in feeds}
    for index in range(len(ticks)):
        for name, feed in feeds.items():
            place = {"sequence_start": index == 0, "sequence_end": index == len(ticks) - 1}
            tick = {"book": feed[None, None, index]}
            result = client.run("rise", tick, sequence_id=name, **place)
            seen[name].append(result.as_numpy("rise")[0, 0])
    model = load(EXAMPLE / "model.onnx")
    for name, feed in feeds.items():
        assert_array_equal(seen[name], model.predict(windows_of(feed, 32)))
    with pytest.raises(Exception, match="the sequence 7 is not open"):
        client.run("rise", tick, sequence_id=7)


@pytest.mark.sanitized
def test_ticks_sent_without_waiting_keep_their_order(serve, ticks):
    client = serve(EXAMPLE / "models").client("grpc")
    answers = queue.Queue()
    client.start_stream(lambda result, error: answers.put(error or result))
    for index, tick in enumerate(ticks):
        inputs = client.inputs({"book": tick[None, None]})
        client.async_stream_infer(
            "rise", inputs, request_id=str(index), sequence_id=1, sequence_start=index == 0
        )
    results = [answers.get(timeout=PATIENCE) for _ in ticks]
    client.stop_stream()
    results.sort(key=lambda result: int(result.get_response().id))
    expected = load(EXAMPLE / "model.onnx").predict(windows_of(ticks, 32))
    assert_array_equal([result.as_numpy("rise")[0, 0] for result in results], expected)


@pytest.mark.sanitized
def test_tritons_implicit_state_with_its_limits(serve, tmp_path):
    config = """
        max_batch_size: 4
        input { name: "x" data_type: TYPE_FP32 dims: 2 }
        output { name: "y" data_type: TYPE_FP32 dims: 2 }
        sequence_batching {
          max_sequence_idle_microseconds: IDLE
          oldest { max_candidate_sequences: 2 }
          state { input_name: "before" output_name: "after" data_type: TYPE_FP32 dims: 2 }
        }"""
    for name, idle in [("sum", 10**9), ("brief", 1000)]:
        (tmp_path / "models" / name / "1").mkdir(parents=True)
        onnx.save(onnx.parser.parse_model(RUNNING_SUM), tmp_path / "models" / name / "1/model.onnx")
        (tmp_path / "models" / name / "config.pbtxt").write_text(config.replace("IDLE", str(idle)))
    (tmp_path / "tenants.yaml").write_text("tenants: [{name: desk, tier: gold}]")
    server = serve(tmp_path / "models", "--tenants", tmp_path / "tenants.yaml")

    def tick(sequence, model="sum", rows=1, headers=None, **flags):
        parameters = {"sequence_id": sequence} | {f"sequence_{k}": v for k, v in flags.items()}
        request = json_request(x=np.float32([[1, 2]] * rows)) | {"parameters": parameters}
        return server.infer(model, request, headers=headers)

    assert tick(1, start=True).output() == [-1, -2]
    assert "one tick" in tick(1, rows=2).error(400)
    assert "not open" in tick(1, headers={"Tael-Tenant": "desk"}).error(400)
    assert tick(1).output() == [-2, -4]
    assert tick(2, start=True).output() == [-1, -2]
    assert "room for 2" in tick(3, start=True).error(503)
    assert tick(1, end=True).output() == [-3, -6]
    assert tick(3, start=True).output() == [-1, -2]
    assert tick(2, start=True).output() == [-1, -2]
    assert "must have a sequence_id" in tick(0).error(400)
    assert "whole number" in tick(2**64 - 1).error(400)

    tick(1, "brief", start=True).output()
    time.sleep(0.01)
    assert "not open" in tick(1, "brief").error(400)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("sequence_batching {}", "stream_mode"),
        ('parameters { key: "stream_window" value { string_value: "4" } }', "sequence_batching {}"),
    ],
)
def test_a_configuration_that_leaves_the_mode_in_doubt(tael, tmp_path, config, message):
    shutil.copytree(EXAMPLE / "models", tmp_path / "models")
    (tmp_path / "models/rise/config.pbtxt").write_text(config)
    assert message in tael.refusal("serve", tmp_path / "models", "--http-port", "0")


@pytest.mark.long
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["gru", "time first", "last state", "both ways", "attention"])
@pytest.mark.parametrize("open_axes", [(), (0,), (0, 1)])
def test_pytorchs_exports_stream(tmp_path, kind, open_axes):
    import torch
    from torch import nn

    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.before = nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), nn.GELU())
            self.gru = nn.GRU(8, 8, 2, batch_first=kind != "time first")
            self.lstm = nn.LSTM(8, 4, 2, batch_first=True, bidirectional=kind == "both ways")

        def forward(self, x):
            x = self.before(x)
            if kind == "attention":
                return (torch.softmax(x @ x.transpose(1, 2), -1) @ x).mean(1)
            if kind == "time first":
                return self.gru(x)[0][-1]
            if kind == "last state":
                return self.lstm(x)[1][0][-1]
            return (self.gru if kind == "gru" else self.lstm)(x)[0][:, -1]

    def as_input(sequence):
        return sequence[:, None] if kind == "time first" else sequence[None]

    x = np.random.default_rng(0).normal(size=(9, 4)).astype(np.float32)
    names = ["time", "batch"] if kind == "time first" else ["batch", "time"]
    axes = {"x": {names.index(name): name for name in [("batch", "time")[i] for i in open_axes]}}
    sample, path = (torch.tensor(as_input(x[:6])),), tmp_path / "model.onnx"
    torch.onnx.export(Network(), sample, path, input_names=["x"], dynamic_axes=axes, dynamo=False)

    model = load(path)
    sliding = model.stream(6)
    whole = [model.predict(as_input(window)).ravel() for window in windows_of(x, 6)]
    assert_array_equal([sliding.tick(tick) for tick in x], whole)
    if kind in ("both ways", "attention"):
        with pytest.raises(ModelError, match="sliding window"):
            model.stream(carried=True)
    else:
        carried = model.stream(carried=True)
        assert_array_equal([carried.tick(tick) for tick in x[:6]][-1], whole[5])
