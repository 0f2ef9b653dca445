"""Models that come, change and go while the server runs."""

import contextlib
import itertools
import json
import queue
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from served_models import add_scale, ensemble_config, step, write_config, write_onnx, write_scale
from servers import PATIENCE, json_request, raw_request, read_reply, wait_until
from tritonclient.utils import InferenceServerException

pytestmark = pytest.mark.sanitized

ONES = np.ones((1, 3), np.float32)


def factor(server, model="scale"):
    reply = server.infer(model, json_request(x=ONES))
    return reply.output()[0] if reply.status == 200 else None


def index(server):
    return server.post("/v2/repository/index").json()


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_explicit_loading(serve, tmp_path, protocol):
    repository = tmp_path / "repository"
    add_scale(repository)
    add_scale(repository, "first")
    add_scale(tmp_path, "outside")
    write_config(repository / "pipeline", ensemble_config([step("scale", {"x": "a"}, {"y": "b"})]))
    server = serve(repository, "--model-control-mode", "explicit", "--load-model", "first")
    client = server.client(protocol)
    ready = {"name": "first", "version": "1", "state": "READY"}
    assert index(server) == [ready, {"name": "pipeline"}, {"name": "scale"}]
    assert "pipeline" in str(client.get_model_repository_index())

    client.load_model("pipeline")
    assert factor(server) == 2
    add_scale(repository, version=2, factor=5)
    client.load_model("scale")
    assert client.run("pipeline", {"a": ONES}).as_numpy("b")[0, 0] == 5

    (repository / "scale/2/model.onnx").write_bytes(b"damaged")
    with pytest.raises(InferenceServerException, match=r"2/model\.onnx"):
        client.load_model("scale")
    assert factor(server) == 5 and client.is_server_ready()

    only_first = {"version_policy": {"specific": {"versions": [1]}}, "max_batch_size": 3}
    client.load_model("scale", config=json.dumps(only_first))
    assert factor(server) == 2
    assert server.get("/v2/models/scale/config").json()["max_batch_size"] == 3
    with pytest.raises(InferenceServerException, match="files are not taken"):
        client.load_model("scale", config="{}", files={"file:1/model.onnx": b"x"})
    for name in ("../outside", str(tmp_path / "outside")):
        reply = server.post(f"/v2/repository/models/{name.replace('/', '%2F')}/load")
        assert "no such model" in reply.error(400)

    client.unload_model("pipeline", unload_dependents=True)
    assert not client.is_model_ready("scale") and client.is_server_ready()
    gone = {"name": "scale", "version": "1", "state": "UNAVAILABLE", "reason": "unloaded"}
    assert gone in index(server)
    assert server.post("/v2/repository/index", {"ready": True}).json() == [ready]


def test_polling_follows_the_files_and_keeps_what_works(serve, tael, tmp_path):
    repository = tmp_path / "repository"
    add_scale(repository)
    tael("build", write_scale(tmp_path / "seven.onnx", 7), "-o", repository / "plain.tael")
    server = serve(repository, "--model-control-mode", "poll", "--repository-poll-secs", 0.05)

    write_scale(repository / "scale/2/model.onnx", 3)
    wait_until(lambda: factor(server) == 3)
    assert factor(server, "scale/versions/1") is None

    (repository / "plain.tael").write_bytes(b"")  # In place, as a careless copy begins.
    wait_until(lambda: "plain.tael" in str(index(server)))
    assert factor(server, "plain") == 7 and server.get("/v2/health/ready").status == 200
    tael("build", write_scale(tmp_path / "eight.onnx", 8), "-o", repository / "plain.tael")
    wait_until(lambda: factor(server, "plain") == 8)

    shutil.rmtree(repository / "scale")
    wait_until(lambda: [line["name"] for line in index(server)] == ["plain"])


def test_a_model_may_be_named_like_a_version(serve, tmp_path):
    add_scale(tmp_path, "2024")
    write_scale(tmp_path / "2025/1/model.onnx", 3)
    server = serve(tmp_path)
    assert (factor(server, "2024"), factor(server, "2025")) == (2, 3)
    assert factor(serve(tmp_path / "2025"), "2025") == 3


@pytest.mark.parametrize("stray", ["2/", "2/notes.md", "config.pbtxt"])
def test_a_stray_entry_hides_no_model(serve, tael, tmp_path, stray):
    add_scale(tmp_path)
    (tmp_path / stray.rpartition("/")[0]).mkdir(exist_ok=True)
    (tmp_path / stray).touch()
    assert factor(serve(tmp_path, "--model-namespacing=false")) == 2
    assert "not supported" in tael.refusal("serve", tmp_path, "--model-namespacing=true")


def test_side_folders_hide_neither_a_models_versions_nor_plain_files(serve, tmp_path):
    write_scale(tmp_path / "one/1/model.onnx")
    write_scale(tmp_path / "plain/scale.onnx", 3)
    for side in ("one/checkpoints/100", "plain/2024"):
        (tmp_path / side).mkdir(parents=True)
        (tmp_path / side / "notes.md").touch()
    assert factor(serve(tmp_path / "one"), "one") == 2 and factor(serve(tmp_path / "plain")) == 3


def test_a_failed_start_is_fatal_or_makes_the_server_unready(serve, tael, tmp_path):
    add_scale(tmp_path)
    add_scale(tmp_path, "broken", "no_such_setting: 1")
    (tmp_path / "scale/configs").mkdir()
    (tmp_path / "scale/configs/small.pbtxt").write_bytes(b"\xef\xbb\xbfmax_batch_size: 2\r\n")
    assert "broken/config.pbtxt: line 4" in tael.refusal("serve", tmp_path, "--http-port", 0)

    server = serve(tmp_path, "--exit-on-error=false", "--model-config-name=small")
    assert factor(server) == 2 and server.get("/v2/health/ready").status == 400
    assert "failed to load" in server.infer("broken", json_request(x=ONES)).error(503)
    assert server.get("/v2/models/scale/config").json()["max_batch_size"] == 2
    lenient = serve(tmp_path, "--exit-on-error=false", "--strict-readiness=false")
    assert lenient.get("/v2/health/ready").status == 200


def test_sigterm_answers_grpc_calls_and_then_ends_their_streams(serve, tmp_path):
    add_scale(tmp_path, config="dynamic_batching { max_queue_delay_microseconds: 600000000 }")
    server = serve(tmp_path)
    client = server.client("grpc")
    replies = queue.Queue()
    client.start_stream(lambda result, error: replies.put(error or result))
    client.async_stream_infer("scale", client.inputs({"x": ONES}))
    client.async_infer(
        "scale", client.inputs({"x": ONES}), lambda result, error: replies.put(result)
    )
    wait_until(lambda: server.queued("scale") == 2)
    server.process.send_signal(signal.SIGTERM)
    answers = [replies.get(timeout=PATIENCE) for _ in range(3)]
    assert [answer.as_numpy("y")[0, 0] for answer in answers[:2]] == [2, 2]
    assert "shutting down" in str(answers[2])
    assert server.process.wait(PATIENCE) == 0


def test_sigterm_ends_a_stream_that_never_pauses(serve, tmp_path):
    add_scale(tmp_path)
    server = serve(tmp_path, "--exit-timeout-secs=10")
    client = server.client("grpc")
    replies = queue.Queue()
    client.start_stream(lambda result, error: replies.put(error or result))
    for number in itertools.count():
        if number == 10:
            server.process.send_signal(signal.SIGTERM)
        with contextlib.suppress(InferenceServerException):  # The stream may have just ended.
            client.async_stream_infer("scale", client.inputs({"x": ONES}))
        if isinstance(reply := replies.get(timeout=PATIENCE), Exception):
            break
    assert number >= 10 and "shutting down" in str(reply)
    assert server.process.wait(PATIENCE) == 0


@pytest.mark.parametrize("reloads", [25, pytest.param(1000, marks=pytest.mark.long)])
def test_reloads_under_load_lose_nothing_and_leave_memory_flat(tael, serve, tmp_path, reloads):
    # A megabyte of weights, so that a model that was never freed would show.
    text = "m (float[N, 3] x) => (float[N, 3] y) { h = MatMul(x, a) y = MatMul(h, b) }"
    wide = np.eye(3, 40_000, dtype=np.float32)
    for name, scale in [("twice", 2), ("thrice", 3)]:
        write_onnx(tmp_path / f"{name}.onnx", text, a=wide, b=scale * wide.T)
    repository = tmp_path / "repository"
    add_scale(repository, config="dynamic_batching {}")
    shutil.copy(tmp_path / "twice.onnx", repository / "scale/1/model.onnx")
    write_config(repository / "pipeline", ensemble_config([step("scale", {"x": "a"}, {"y": "b"})]))
    server = serve(repository, "--model-control-mode=explicit", "--load-model=*", "--threads=2")
    done = threading.Event()

    def over_http(model, name):
        seen = set()
        request = raw_request(f"/v2/models/{model}/infer", json_request(**{name: ONES}))
        with server.connect() as connection, connection.makefile("rb") as stream:
            while not done.wait(0.001):
                connection.sendall(request)
                seen.add(tuple(read_reply(stream).output()))
        return seen

    def over_grpc(client):
        seen = set()
        while not done.wait(0.001):
            seen.add(tuple(client.run("scale", {"x": ONES}).as_numpy("y")[0]))
        return seen

    resident = []
    with ThreadPoolExecutor() as pool:
        callers = [pool.submit(over_http, *args) for args in [("scale", "x"), ("pipeline", "a")]]
        callers.append(pool.submit(over_grpc, server.client("grpc")))
        try:
            for n in range(reloads):
                name = "twice" if n % 2 else "thrice"
                shutil.copy(tmp_path / f"{name}.onnx", repository / "scale/1/model.onnx")
                assert server.post("/v2/repository/models/scale/load").status == 200
                assert factor(server) == (2 if n % 2 else 3)
                resident.append(server.resident_bytes())
        finally:
            done.set()
        assert set().union(*(caller.result() for caller in callers)) == {(2, 2, 2), (3, 3, 3)}
    if reloads >= 1000 and not tael.sanitizer:  # A sanitizer holds on to freed memory.
        assert np.median(resident[-100:]) < np.median(resident[100:200]) + (4 << 20)
