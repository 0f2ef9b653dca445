"""The inputs of Triton's configurations that callers need not send: optional, batch and control."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from served_models import ensemble_config, parameters, rows, step, tensor, write_config, write_onnx
from servers import json_request
from tritonclient.utils import InferenceServerException

pytestmark = pytest.mark.sanitized

ONNX = 'backend: "onnxruntime" max_batch_size: 8\n'
OPTIONAL = "optional: true"
RAGGED = "allow_ragged_batch: true"
SHIFT = np.float32([[10, 20, 30]])


def add_model(repository, name, text, config, **initializers):
    write_onnx(repository / name / "1/model.onnx", text, **initializers)
    write_config(repository / name, ONNX + config)
    return repository


def add_shift(repository, name="shift", **defaults):
    text = "g (float[N, 3] shift, float[N, 3] x) => (float[N, 3] y) {y = Add(x, shift)}"
    config = tensor("input", "shift", "FP32", [3], OPTIONAL) + tensor("input", "x", "FP32", [3])
    config += tensor("output", "y", "FP32", [3]) + "dynamic_batching {preferred_batch_size: 5 "
    return add_model(
        repository, name, text, config + "max_queue_delay_microseconds: 9000}", **defaults
    )


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_an_optional_input_takes_the_files_default(serve, tmp_path, protocol):
    add_shift(tmp_path, "lacking")
    client = serve(add_shift(tmp_path, shift=SHIFT)).client(protocol)
    x, shift = rows(2), rows(2, seed=1)
    assert_array_equal(client.run("shift", {"x": x}).as_numpy("y"), x + SHIFT)
    for model in ("shift", "lacking"):
        assert_array_equal(client.run(model, {"x": x, "shift": shift}).as_numpy("y"), x + shift)
    with pytest.raises(InferenceServerException, match="'x' is missing"):
        client.run("shift", {"shift": shift})
    with pytest.raises(InferenceServerException, match="no default"):
        client.run("lacking", {"x": x})


def test_requests_with_and_without_an_optional_input_share_a_batch(serve, tmp_path):
    add_shift(tmp_path, shift=SHIFT)
    config = tmp_path / "shift/config.pbtxt"
    config.write_text(config.read_text().replace("9000", "50000000"))
    server = serve(tmp_path)
    client = server.client("http", concurrency=2)
    without = client.async_infer("shift", client.inputs({"x": rows(2)}))
    given = client.async_infer("shift", client.inputs({"x": rows(3), "shift": -rows(3)}))
    assert_array_equal(without.get_result().as_numpy("y"), rows(2) + SHIFT)
    assert not given.get_result().as_numpy("y").any()
    assert server.batches("shift") == {5: 1}


def test_optional_inputs_in_ensembles_and_in_named_form(serve, tmp_path):
    add_shift(tmp_path, shift=SHIFT)
    inputs = tensor("input", "a", "FP32", [3], OPTIONAL) + tensor(
        "input", "s", "FP32", [3], OPTIONAL
    )
    steps = [
        step("shift", {"x": "a", "shift": "s"}, {"y": "once"}),
        step("shift", {"x": "once"}, {"y": "b"}),
    ]
    write_config(tmp_path / "both", ensemble_config(steps, inputs))
    (tmp_path / "both/1").mkdir()
    server = serve(tmp_path)
    zeros = np.zeros((1, 3), "f4")
    assert server.infer("both", json_request(a=zeros)).output() == [20, 40, 60]
    assert server.infer("both", json_request(a=zeros, s=zeros + 1)).output() == [11, 21, 31]
    assert "needs the input 'a'" in server.infer("both", json_request(s=zeros)).error(400)
    predict = "/v1/models/shift:predict"
    assert server.post(predict, {"inputs": {"x": [[1, 1, 1]]}}).json()["outputs"] == [[11, 21, 31]]
    reply = server.post(predict, {"instances": [{"x": [1, 1, 1]}]})
    assert reply.json()["predictions"] == [[11, 21, 31]]


def batch_input(kind, name="index", data_type="FP32"):
    entry = f'kind: BATCH_{kind} target_name: "{name}" data_type: TYPE_{data_type}'
    return f'batch_input [{{{entry} source_input: "ragged"}}]\n'


SCATTER = """batch_output [{kind: BATCH_SCATTER_WITH_INPUT_SHAPE target_name: "scaled"
    source_input: "ragged"}]"""


def test_a_ragged_input_is_flat_and_its_output_gets_its_shape_back(serve, tmp_path):
    text = """g (float[elements] ragged, int32[requests] index) => (float[elements] scaled) {
        count = Cast<to = 1>(index) total = ReduceSum<keepdims = 0>(count)
        scaled = Mul(ragged, total)}"""
    config = tensor("input", "ragged", "FP32", [-1], RAGGED) + tensor(
        "output", "scaled", "FP32", [-1]
    )
    config += batch_input("ELEMENT_COUNT", data_type="INT32") + SCATTER + " dynamic_batching {}"
    server = serve(add_model(tmp_path, "ragged", text, config))
    client = server.client("http", concurrency=8)
    feeds = [rows(count, width) for count in (1, 3) for width in (1, 2, 7, 100)]
    calls = [client.async_infer("ragged", client.inputs({"ragged": x})) for x in feeds]
    for x, call in zip(feeds, calls, strict=True):
        assert_array_equal(
            call.get_result().as_numpy("scaled"), x * np.float32(x.size), strict=True
        )


@pytest.mark.parametrize(
    ("kind", "axes", "expected"),
    [
        ("ELEMENT_COUNT", "k", [24]),
        ("ACCUMULATED_ELEMENT_COUNT", "k", [24]),
        ("ACCUMULATED_ELEMENT_COUNT_WITH_ZERO", "k", [0, 24]),
        ("MAX_ELEMENT_COUNT_AS_SHAPE", "k", [0] * 24),
        ("ITEM_SHAPE", "k, 2", [3, 4, 3, 4]),
        ("ITEM_SHAPE_FLATTEN", "k", [3, 4, 3, 4]),
    ],
)
def test_each_kind_of_batch_input(serve, tmp_path, kind, axes, expected):
    text = f"""g (float[n] ragged, float[{axes}] index) => (float[1, m] told) {{
        flat = Reshape(index, one_row) sum = ReduceSum<keepdims = 0>(ragged)
        told = Add(flat, sum)}}"""
    config = tensor("input", "ragged", "FP32", [-1, -1], RAGGED) + batch_input(kind)
    config += tensor("output", "told", "FP32", [-1])
    server = serve(add_model(tmp_path, "ragged", text, config, one_row=np.int64([1, -1])))
    assert (
        server.infer("ragged", json_request(ragged=np.zeros((2, 3, 4), "f4"))).output() == expected
    )


def control(name, kind, values):
    return (
        f'control_input [{{name: "{name}" control [{{kind: CONTROL_SEQUENCE_{kind} {values}}}]}}]\n'
    )


def state(name, initial=""):
    return f'state [{{input_name: "{name}" output_name: "{name}_next" {initial}}}]\n'


def tick(server, sequence, start=False, end=False, **inputs):
    request = json_request(**inputs)
    request["parameters"] = {"sequence_id": sequence, "sequence_start": start, "sequence_end": end}
    return server.infer("counter", request)


def test_control_inputs_further_inputs_and_an_initial_state(serve, tmp_path):
    text = """g (int32[N, 1] times, float[N, 1] x, float[N, 1] sum, float[N, 1] START,
                 int32[N, 1] END, bool[N, 1] READY, int64[N, 1] ID)
        => (float[N, 4] told, int64[N, 1] id, float[N, 1] sum_next) {
        factor = Cast<to = 1>(times) added = Mul(x, factor) sum_next = Add(sum, added)
        end = Cast<to = 1>(END) ready = Cast<to = 1>(READY)
        told = Concat<axis = 1>(sum_next, START, end, ready) id = Identity(ID)}"""
    config = tensor("input", "times", "INT32", [1]) + tensor("input", "x", "FP32", [1])
    config += tensor("output", "told", "FP32", [4]) + tensor("output", "id", "INT64", [1])
    config += "sequence_batching {max_sequence_idle_microseconds: 60000000\n"
    config += control("START", "START", "fp32_false_true: [-1, 5]")
    config += control("END", "END", "int32_false_true: [0, 7]")
    config += control("READY", "READY", "bool_false_true: [false, true]")
    config += control("ID", "CORRID", "data_type: TYPE_INT64")
    config += state("sum", 'initial_state {name: "first" data_file: "hundred"}') + "}"
    add_model(tmp_path, "counter", text, config)
    (tmp_path / "counter/initial_state").mkdir()
    (tmp_path / "counter/initial_state/hundred").write_bytes(np.float32(100).tobytes())
    server = serve(tmp_path)

    def send(sequence, x, times, **flags):
        return tick(server, sequence, x=np.float32([[x]]), times=np.int32([[times]]), **flags)

    large = 2**62 + 1
    assert send(1, 2, 3, start=True).output() == [106, 5, 0, 1]
    other = send(large, 1, 1, start=True, end=True)
    assert (other.output(), other.output(1)) == ([101, 5, 7, 1], [large])
    assert send(1, 2, 4).output() == [114, -1, 0, 1]
    assert send(1, 1, 1, start=True).output() == [101, 5, 0, 1]
    assert send(1, 1, 2, end=True).output() == [103, -1, 7, 1]
    assert "not open" in send(1, 1, 1).error(400)
    assert "cannot hold 'one'" in send("one", 1, 1, start=True).error(400)
    two_ticks = tick(server, 2, True, x=np.ones((2, 1), "f4"), times=np.ones((2, 1), "i4"))
    assert "one tick" in two_ticks.error(400)


def test_a_sequence_of_integers_whose_model_resets_its_own_state(serve, tmp_path):
    text = """g (int32[N, 1] x, int32[N, 1] sum, bool[N, 1] START)
        => (int32[N, 1] y, int32[N, 1] sum_next) {
        added = Add(x, sum) sum_next = Where(START, x, added) y = Identity(sum_next)}"""
    config = tensor("input", "x", "INT32", [1]) + tensor("output", "y", "INT32", [1])
    config += "sequence_batching {max_sequence_idle_microseconds: 60000000 " + state("sum")
    config += control("START", "START", "bool_false_true: [false, true]") + "}"
    server = serve(add_model(tmp_path, "counter", text, config))
    ticks = [("a", True, 3), ("b", True, 50), ("a", False, 3), ("a", False, 3), ("b", False, 0)]
    sums = [tick(server, id, start, x=np.int32([[x]])).output() for id, start, x in ticks]
    assert sums == [[3], [50], [6], [9], [50]]


def test_with_controls_and_no_state_even_a_recurrent_layer_starts_afresh(serve, tmp_path):
    text = """g (float[1, 1, 1] x, float[1, 1] START) => (float[1, 1, 1] y) {
        each, last = RNN<hidden_size = 1>(x, W, W) y = Add(last, START)}"""
    config = tensor("input", "x", "FP32", [1, 1]) + tensor("output", "y", "FP32", [1, 1])
    config += "sequence_batching {max_sequence_idle_microseconds: 60000000 "
    config += control("START", "START", "fp32_false_true: [0, 1]") + "}"
    server = serve(add_model(tmp_path, "counter", text, config, W=np.ones((1, 1, 1), "f4")))
    ys = [tick(server, 1, n == 0, x=np.ones((1, 1, 1), "f4")).output()[0] for n in range(3)]
    assert ys == pytest.approx(np.tanh(1) + np.array([1, 0, 0]), abs=1e-6)


def test_a_control_that_the_model_never_reads_changes_nothing(serve, tmp_path):
    text = """g (float[N, T] x, float[N, 1] START) => (float[N, 1] y) {y = ReduceSum(x, time)}"""
    config = "sequence_batching {max_sequence_idle_microseconds: 60000000 "
    config += control("START", "START", "fp32_false_true: [0, 1]") + "}"
    config += parameters({"stream_window": 2})
    server = serve(add_model(tmp_path, "counter", text, config, time=np.int64([1])))
    sums = [tick(server, 1, x == 1, x=np.float32([[x]])).output() for x in (1, 2, 4)]
    assert sums == [[1], [3], [6]]


@pytest.mark.parametrize(
    ("mode", "message"),
    [({"stream_window": 2}, "sliding window"), ({"stream_mode": "carried"}, "state as inputs")],
)
def test_a_control_is_refused_where_it_would_have_no_meaning(tael, tmp_path, mode, message):
    text = """g (float[T, batch, 1] x, float[batch, 1] START) => (float[1, batch, 1] y) {
        each, last = RNN<hidden_size = 1>(x, W, W) y = Add(last, START)}"""
    config = "sequence_batching {" + control("START", "START", "fp32_false_true: [0, 1]") + "}"
    add_model(tmp_path, "counter", text, config + parameters(mode), W=np.ones((1, 1, 1), "f4"))
    assert message in tael.refusal("serve", tmp_path, "--http-port=0")
