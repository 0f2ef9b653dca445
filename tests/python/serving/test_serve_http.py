"""Plain model files over HTTP, through Triton's client and through raw sockets."""

import gzip
import json
import math
import re
import signal
import socket
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tritonclient.http
from served_models import (
    add_scale,
    rows,
    train_lightgbm,
    train_xgboost,
    training_table,
    write_lookup,
    write_onnx,
    write_scale,
)
from servers import Servers, json_request, raw_head, raw_request, read_reply, wait_until

from bench.slow_model import write_slow

pytestmark = pytest.mark.sanitized

NAMES = ["age", "income", "loan amount", "debt", "years"]
ONE_ROW = json_request(x=np.array([[1, 2, 3]], np.float32))
INFER = "/v2/models/scale/infer"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def boosters(folder):
    return {
        "xgb": train_xgboost(folder / "xgb.json", names=NAMES),
        "lgb": train_lightgbm(folder / "lgb.txt"),
    }


@pytest.fixture(scope="module")
def server(tael, folder, boosters):
    write_scale(folder / "scale.onnx")
    write_scale(folder / "größe 2.onnx")
    write_lookup(folder / "lookup.onnx")
    write_slow(folder / "slow.onnx", layers=4)
    tael("build", folder / "scale.onnx", "-o", folder / "built.tael")
    write_onnx(
        folder / "echo.onnx",
        """echo (int64[N] a, bool[N] b, string[N] c, uint8[N] d, float16[N] e)
        => (int64[N] A, bool[N] B, string[N] C, uint8[N] D, float16[N] E)
        { A = Identity(a) B = Identity(b) C = Identity(c) D = Identity(d) E = Identity(e) }""",
    )
    write_onnx(
        folder / "centre.onnx",
        "centre (float[N, 3] x) => (float[N, 3] y) { m = ReduceMean<axes=[0]>(x) y = Sub(x, m) }",
    )
    (folder / "README.txt").write_text("These are our models.")
    (folder / "request.json").write_text(json.dumps(ONE_ROW))
    with Servers(tael.path) as serve:
        yield serve(folder, "--threads", 2)


def test_health_and_metadata(server):
    client = server.client("http")
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("xgb")
    assert not client.is_model_ready("absent") and not client.is_model_ready("xgb", "2")
    assert server.get("/v2/health/ready").json() == {"live": True, "ready": True}
    assert server.get("/v2/models/gr%C3%B6%C3%9Fe%202/ready?x=1").json() == {
        "name": "größe 2",
        "ready": True,
    }
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    assert client.get_model_metadata("xgb") == {
        "name": "xgb",
        "versions": ["1"],
        "platform": "tael",
        "inputs": [{"name": "features", "datatype": "FP32", "shape": [-1, 5]}],
        "outputs": [{"name": "score", "datatype": "FP32", "shape": [-1, 1]}],
    }
    assert server.log.count("skipping a file") == 2


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["xgb", "lgb"])
def test_a_forest_takes_either_float_as_its_library_does(server, boosters, name, dtype):
    x = (training_table()[0].astype(np.float64) / 3).astype(dtype)
    booster = boosters[name]
    expected = booster.predict(x) if name == "lgb" else booster.inplace_predict(x)
    binary = server.client("http").run(name, {"features": x}).as_numpy("score")
    np.testing.assert_allclose(binary.ravel(), expected, atol=2e-7, rtol=0)
    text = server.infer(name, json_request(features=x)).output()  # NaN goes bare.
    np.testing.assert_array_equal(np.array(text, binary.dtype), binary.ravel())


def test_null_is_a_missing_value(server):
    def score(missing):
        request = json_request(features=np.zeros((1, 5), np.float32))
        request["inputs"][0]["data"] = [[0.1, missing, 2, 0, 0]]
        return server.infer("xgb", request).output()

    assert score(None) == score(math.nan)


def test_floats_that_json_lacks_go_bare_both_ways(server):
    reply = server.infer("built", json_request(x=np.array([[math.nan, -math.inf, -0.0]], "f4")))
    assert b'"data":[NaN,-Infinity,-0.0]' in reply.body


@pytest.mark.parametrize("binary", [True, False])
def test_each_datatype_comes_back_exactly(server, binary):
    feeds = {
        "a": np.array([2**63 - 1, -(2**63)]),
        "b": np.array([True, False]),
        "c": np.array([b"", 'a"\\\0é\n'.encode()], object),
        "d": np.array([0, 255], np.uint8),
        "e": np.array([0.1, -65504], np.float16),
    }
    client = server.client("http")
    inputs = client.inputs(feeds)
    for given, values in zip(inputs[:4], feeds.values(), strict=False):  # The client refuses FP16.
        given.set_data_from_numpy(values, binary_data=binary)
    outputs = [tritonclient.http.InferRequestedOutput(n.upper(), binary) for n in feeds]
    result = client.infer("echo", inputs[::-1], outputs=outputs, request_id="r-1")
    assert result.get_response()["id"] == "r-1"
    for name, values in feeds.items():
        got = result.as_numpy(name.upper()).tolist()
        assert [x.encode() if isinstance(x, str) else x for x in got] == values.tolist()


def changed(**members):
    return {"inputs": [ONE_ROW["inputs"][0] | members]}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"", "JSON is not valid"),
        (b"7", "expected an object"),
        (b"[]", "the request must be an object"),
        (b'{"inputs": [', "JSON is not valid"),
        (b'{"inputs": {"a": {}}', "JSON is not valid"),
        (b'{"inputs": []} {}', "JSON is not valid"),
        (b'{"inputs": [1 2]}', "at or just after byte 12"),
        (b'{"inputs": [1,]}', "JSON is not valid"),
        (b'{"inputs": [01]}', "expected a value"),
        (b'{"inputs": [nul]}', "expected a value"),
        (b'{"id": "\xff"}', "UTF-8"),
        (b'{"a":' + b"[" * 100 + b"]" * 100 + b"}", "nested more than 100 deep"),
        ({}, "lacks 'inputs'"),
        ({"inputs": []}, "'x' is missing"),
        ({"inputs": ONE_ROW["inputs"] * 2}, "given twice"),
        (ONE_ROW | {"id": 7}, "'id' must be a string"),
        (ONE_ROW | {"outputs": [{"name": "z"}]}, "unexpected inference output 'z'"),
        (ONE_ROW | {"parameters": {"timeout": -1}}, "must not be negative"),
        (changed(name="w"), "unexpected inference input 'w'"),
        (changed(datatype="FP64"), "model 'scale' expects 'FP32'"),
        (changed(datatype="float"), "the datatype 'float'"),
        (changed(shape=[3]), "unexpected shape for input 'x' for model 'scale'. Expected [-1, 3]"),
        (changed(shape=[-1, 3]), "cannot hold -1"),
        (changed(shape=[1] * 9), "at most 8 axes"),
        (changed(shape=[2**40, 3]), "takes the request over 512.0 MiB"),
        (changed(shape=[2**62, 2**62]), "too large"),
        (changed(data=[1, 2]), "has 3 elements, but the data has 2"),
        (changed(data=[1, 2, 3, 4]), "has 3 elements, but the data has 4"),
        (changed(data=[1, "2", 3]), "element 1 is a string"),
        (changed(data=[1, 2, 300], datatype="UINT8"), "element 2 is 300"),
        (changed(data=[1, 2.5, 3], datatype="INT32"), "element 1 is 2.5"),
        (changed(data=None, parameters={"binary_data_size": 12}), "only 0 bytes follow"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_told_what_is_wrong_and_keeps_its_connection(server, body, message):
    with server.connect() as connection, connection.makefile("rb") as stream:
        connection.sendall(raw_request(INFER, body) + raw_request(INFER, ONE_ROW))
        assert message in read_reply(stream).error(400)
        assert read_reply(stream).output() == [2, 4, 6]


def test_no_damage_to_a_request_goes_unanswered(server):
    whole = json.dumps(ONE_ROW | {"parameters": {"a": "b"}, "outputs": [{"name": "y"}]}).encode()
    bodies = [whole[:n] for n in range(len(whole))]
    bodies += [whole[:n] + whole[n + 1 :] for n in range(len(whole))]
    bodies += [whole[:n] + bytes([c]) + whole[n + 1 :] for n in range(len(whole)) for c in b'{]",:']
    with server.connect() as connection, connection.makefile("rb") as stream:
        for body in bodies:
            connection.sendall(raw_request(INFER, body))
            status = read_reply(stream).status
            try:
                json.loads(body)
                assert status in (200, 400), body
            except ValueError:
                assert status == 400, body


def test_binary_bodies_that_do_not_add_up(server):
    def send(model, tensors, data, length=None):
        head = json.dumps({"inputs": tensors}).encode()
        headers = {"Inference-Header-Content-Length": len(head) if length is None else length}
        return server.infer(model, head + data, headers=headers).error(400)

    def tensor(name, datatype, shape, size):
        described = {"name": name, "datatype": datatype, "shape": shape}
        return [described | {"parameters": {"binary_data_size": size}}]

    assert "expected 12 bytes" in send("scale", tensor("x", "FP32", [1, 3], 8), bytes(8))
    assert "4 bytes of the body" in send("scale", tensor("x", "FP32", [1, 3], 12), bytes(16))
    assert "from 0 to" in send("scale", tensor("x", "FP32", [1, 3], 12), bytes(12), 10**6)
    assert "4-byte length" in send("echo", tensor("c", "BYTES", [1], 6), b"\xff\xff\xff\xffab")
    assert "0 or 1" in send("echo", tensor("b", "BOOL", [1], 1), b"\2")


def test_a_raw_binary_request(server):
    headers = {"Inference-Header-Content-Length": "0"}
    reply = server.infer("scale", struct.pack("<3f", 1, 2, 3), headers=headers)
    length = int(reply.headers["Inference-Header-Content-Length"])
    assert struct.unpack("<3f", reply.body[length:]) == (2, 4, 6)


def test_no_rows_give_no_rows(server):
    reply = server.infer("scale", json_request(x=rows(0)))
    assert reply.output() == [] and reply.json()["outputs"][0]["shape"] == [0, 3]


def test_unknown_things(server):
    assert "Request for unknown model: 'absent'" in server.infer("absent", ONE_ROW).error(404)
    assert "version 2" in server.infer("scale/versions/2", ONE_ROW).error(404)
    assert "whole number" in server.infer("scale/versions/x", ONE_ROW).error(400)
    assert "\ufffd" in server.infer("%ff", ONE_ROW).error(404)
    assert "no such route" in server.get("/v3").error(404)
    assert server.get(INFER).error(405) and server.get(INFER).headers["Allow"] == "POST"
    sequence = ONE_ROW | {"parameters": {"sequence_id": 7}}
    assert "sequence_id" in server.infer("scale", sequence).error(501)
    assert "not HTTP" in server.exchange(b"\x16\x03\x01 hello\r\n\r\n").error(400)


def test_http_in_its_other_forms(server):
    body = json.dumps(ONE_ROW).encode()
    with server.connect() as connection, connection.makefile("rb") as stream:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in raw_request(INFER, body) + b"\r\n":
            connection.sendall(bytes([byte]))
        assert read_reply(stream).output() == [2, 4, 6]

        chunks = b"".join(b"%x\r\n%s\r\n" % (len(c), c) for c in (body[:9], body[9:], b""))
        connection.sendall(raw_head(INFER, "TRANSFER-encoding: chunked\r\n"))
        connection.sendall(chunks)
        assert read_reply(stream).output() == [2, 4, 6]

        connection.sendall(raw_request(INFER, body, "Expect: 100-continue\r\n")[: -len(body)])
        assert read_reply(stream).status == 100
        connection.sendall(body)
        assert read_reply(stream).output() == [2, 4, 6]

        connection.sendall(b"HEAD /v2/health/live HTTP/1.0\r\n\r\n")
        assert stream.read().endswith(b"Content-Length: 13\r\nConnection: close\r\n\r\n")


def test_requests_sent_ahead_are_answered_in_order_even_after_the_sender_has_finished(server):
    slow = raw_request("/v2/models/slow/infer", json_request(x=rows(1, 4)))
    quick = [raw_request(INFER, json_request(x=np.full((1, 3), n, "f4"))) for n in range(3000)]
    with server.connect() as connection, connection.makefile("rb") as stream:

        def send():
            connection.sendall(slow + b"".join(quick) + slow)
            connection.shutdown(socket.SHUT_WR)

        with ThreadPoolExecutor() as pool:
            sending = pool.submit(send)
            first = read_reply(stream).output()
            assert [read_reply(stream).output()[0] for _ in quick] == list(range(0, 6000, 2))
            assert read_reply(stream).output() == first and stream.read() == b""
            sending.result()


def test_a_request_of_megabytes(server):
    x = rows(400_000)
    np.testing.assert_array_equal(server.client("http").run("scale", {"x": x}).as_numpy("y"), 2 * x)


@pytest.mark.parametrize("encoding", ["gzip", "deflate"])
def test_compression(server, encoding):
    x = rows(2000)
    options = {f"{side}_compression_algorithm": encoding for side in ("request", "response")}
    result = server.client("http").run("scale", {"x": x}, **options)
    np.testing.assert_array_equal(result.as_numpy("y"), 2 * x)

    accept = {"Accept-Encoding": f"br, identity;q=0.1, {encoding};q=0.5"}
    reply = server.infer("scale", json_request(x=x), headers=accept)
    assert reply.headers["Content-Encoding"] == encoding
    inflate = gzip.decompress if encoding == "gzip" else zlib.decompress
    assert json.loads(inflate(reply.body))["outputs"][0]["shape"] == [2000, 3]

    cut = gzip.compress(json.dumps(ONE_ROW).encode())[:-9]
    assert "damaged" in server.infer("scale", cut, headers={"Content-Encoding": encoding}).error(
        400
    )
    assert "'br'" in server.infer("scale", cut, headers={"Content-Encoding": "br"}).error(415)


def test_callers_at_once_get_their_own_rows(server):
    def call(seed):
        x = rows(1 + seed % 3, 4, seed)
        return x, server.infer("slow", json_request(x=x)).output()

    with ThreadPoolExecutor(12) as pool:
        results = list(pool.map(call, range(60)))
    together = server.infer("slow", json_request(x=np.vstack([x for x, _ in results]))).output()
    assert [value for _, values in results for value in values] == together


def test_a_model_that_mixes_rows_is_never_merged(server):
    def call(seed):
        x = np.full((20_000, 3), seed, np.float32)
        return server.infer("centre", json_request(x=x)).output()

    with ThreadPoolExecutor(4) as pool:
        assert all(not any(values) for values in pool.map(call, range(8)))
    assert server.batches("centre") == {1: 8}


def test_rows_with_named_fields(server, boosters):
    x = training_table()[0][:8]
    objects = [
        {"id": "ignored"}
        | {n.upper(): None if v != v else v for n, v in zip(NAMES, r, strict=True)}
        for r in x.tolist()
    ]
    expected = server.infer("xgb", json_request(features=x)).output()
    assert server.infer("xgb", {"rows": objects}).output() == expected
    assert "not both" in server.infer("xgb", json_request(features=x) | {"rows": objects}).error(
        400
    )
    expected = [[score] for score in expected]
    assert server.post("/predictions/xgb", objects).json() == expected
    assert server.post("/predictions/xgb/1.0", objects[3]).json() == expected[3]
    assert server.post("/v1/models/xgb:predict", {"instances": objects}).json() == {
        "predictions": expected
    }

    del objects[2]["DEBT"]
    assert "row 2 (counting from 0): it lacks 'debt'" in server.infer(
        "xgb", {"rows": objects}
    ).error(400)
    objects[1]["AGE"] = "old"
    assert "row 1 (counting from 0): 'age'" in server.infer("xgb", {"rows": objects}).error(400)


@pytest.mark.parametrize(
    ("path", "body", "expected"),
    [
        ("/v1/models/scale:predict", {"instances": [[1, 2, 3]]}, {"predictions": [[2, 4, 6]]}),
        (
            "/v1/models/scale:predict",
            {"instances": [{"x": [1, 2, 3]}]},
            {"predictions": [[2, 4, 6]]},
        ),
        ("/v1/models/scale/versions/1:predict", {"inputs": [[1, 2, 3]]}, {"outputs": [[2, 4, 6]]}),
        ("/v1/models/scale:predict", {"inputs": {"x": [[1, 2, 3]]}}, {"outputs": [[2, 4, 6]]}),
        ("/v1/models/lookup:predict", {"instances": [1, 3]}, {"predictions": [10, 30]}),
        (
            "/v1/models/echo:predict",
            {"instances": [{"a": 1, "b": True, "c": "t", "d": 2, "e": 0.5}]},
            {"predictions": [{"A": 1, "B": True, "C": "t", "D": 2, "E": 0.5}]},
        ),
        ("/predictions/scale", [1, 2, 3], [2, 4, 6]),
        ("/predictions/scale", {"data": [[1, 2, 3], [0, 0, 1]]}, [[2, 4, 6], [0, 0, 2]]),
    ],
)
def test_the_routes_of_tensorflow_serving_and_torchserve(server, path, body, expected):
    assert server.post(path, body).json() == expected


def test_their_other_routes_and_refusals(server):
    assert server.get("/ping").json() == {"status": "Healthy"}
    assert server.get("/").json() == {"status": "alive"}
    assert server.get("/v1/models/scale").json()["model_version_status"][0]["state"] == "AVAILABLE"
    ragged = {"instances": [[1, 2], [3, 4, 5, 6]]}
    assert "differs in shape" in server.post("/v1/models/scale:predict", ragged).error(400)
    assert "'instances'" in server.post("/v1/models/scale:predict", {}).error(400)


def test_every_route_of_the_openapi_description_exists(server):
    text = server.get("/openapi.json").body.decode()
    description = json.loads(text)
    for schema in text.split("#/components/schemas/")[1:]:
        assert schema.split('"')[0] in description["components"]["schemas"]
    assert "/v2/models/{model}/versions/{version}/infer" in description["paths"]
    for path, operations in description["paths"].items():
        for method in operations:
            filled = re.sub(r"{\w+}", "1", path.replace("{model}", "scale"))
            reply = server.request(method.upper(), filled)
            assert b"route" not in reply.body or reply.status == 200, path


def test_sigterm_answers_what_has_begun(serve, tmp_path):
    add_scale(tmp_path, config="dynamic_batching { max_queue_delay_microseconds: 600000000 }")
    server = serve(tmp_path)
    request = raw_request(INFER, ONE_ROW)
    with server.connect() as queued, server.connect() as arriving, server.connect() as idle:
        queued.sendall(request)
        arriving.sendall(request[:-5])
        wait_until(lambda: server.queued("scale") == 1)
        server.process.send_signal(signal.SIGTERM)
        assert idle.recv(1) == b""
        with pytest.raises(ConnectionRefusedError):
            server.connect()
        arriving.sendall(request[-5:])
        for connection in (queued, arriving):
            with connection.makefile("rb") as stream:
                assert read_reply(stream).output() == [2, 4, 6]
    server.stop()


def test_what_stops_it_from_starting(tael, server, tmp_path):
    def refusal(*args):
        return tael.refusal("serve", *args, *(() if "--http-port" in args else ("--http-port", 0)))

    model = write_scale(tmp_path / "a/scale.onnx")
    assert "No such file" in refusal(tmp_path / "absent.json")
    assert "--http-port names another" in refusal(model, "--http-port", server.ports["http"])
    (tmp_path / "empty").mkdir()
    assert "holds no model" in refusal(tmp_path / "empty")
    rival = write_scale(tmp_path / "b/scale.onnx")
    assert "would be served as 'scale'" in refusal(model, "--model-repository", rival)
    model.write_bytes(model.read_bytes()[:40])
    assert str(model) in refusal(tmp_path / "a")
