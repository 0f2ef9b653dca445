"""Batching, deadlines and tenants in the running server. tests/serving has the exact timings."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
from served_models import (
    add_scale,
    parameters,
    rows,
    tensor,
    write_config,
    write_lookup,
    write_onnx,
)
from servers import json_request, wait_until
from tritonclient.grpc import service_pb2, service_pb2_grpc

from bench.slow_model import write_slow

pytestmark = pytest.mark.sanitized

TEN_MINUTES = "max_queue_delay_microseconds: 600000000"
ONE_ROW = json_request(x=rows(1))


def at_once(server, model, requests):
    with ThreadPoolExecutor(len(requests)) as pool:
        return list(pool.map(lambda request: server.infer(model, request), requests))


def test_a_bad_row_fails_its_request_and_not_its_batch(serve, tmp_path):
    write_lookup(tmp_path / "lookup/1/model.onnx")
    write_config(tmp_path / "lookup", f"max_batch_size: 5 dynamic_batching {{ {TEN_MINUTES} }}")
    server = serve(tmp_path)
    requests = [json_request(index=np.array(x)[:, None]) for x in ([1, 2], [3, 99], [4])]
    first, bad, last = at_once(server, "lookup", requests)
    assert first.output() == [10, 20] and last.output() == [40]
    assert bad.error(400).startswith("row 1 (counting from 0)")
    assert server.batches("lookup") == {5: 1}


def test_without_dynamic_batching_requests_are_not_merged(serve, tmp_path):
    write_slow(tmp_path / "slow/1/model.onnx", layers=4)
    ends = tensor("input", "x", "FP32", [4]) + tensor("output", "y", "FP32", [1], "reshape {}")
    write_config(tmp_path / "slow", "max_batch_size: 8 instance_group { count: 1 }" + ends)
    server = serve(tmp_path)
    assert all(r.status == 200 for r in at_once(server, "slow", [json_request(x=rows(1, 4))] * 12))
    assert server.batches("slow") == {1: 12}


def test_lengths_share_a_batch_only_where_the_configuration_says_how_to_pad(serve, tmp_path):
    for name, padding in [("padded", {"pad:x": 1}), ("exact", {})]:
        write_onnx(
            tmp_path / name / "1/model.onnx",
            """m (float[N, L, 2] x) => (float[N, L, 2] twice, float[N, 2] product)
            { twice = Add(x, x) product = ReduceProd<axes=[1], keepdims=0>(x) }""",
        )
        delay = TEN_MINUTES if padding else "max_queue_delay_microseconds: 300000"
        config = f"max_batch_size: 4 dynamic_batching {{ {delay} }}"
        write_config(tmp_path / name, config + parameters(padding))
    server = serve(tmp_path)
    inputs = [np.full((n, length, 2), [2, 3], "f4") for n, length in [(1, 5), (2, 8), (1, 6)]]
    for name in ("padded", "exact"):
        replies = at_once(server, name, [json_request(x=x) for x in inputs])
        for x, reply in zip(inputs, replies, strict=True):
            assert reply.output(0) == (2 * x).ravel().tolist()
            assert reply.output(1) == x.prod(axis=1).ravel().tolist()
    assert server.batches("padded") == {4: 1} and server.batches("exact") == {1: 2, 2: 1}


@pytest.mark.parametrize(
    ("outputs", "lengths"),
    [("float[N, 8] first", (2, 61, 9)), ("float[N, L, 8] y, float[N, 8] first", (33, 61, 40))],
)
def test_an_encoder_that_masks_its_padding_batches_unasked(serve, tmp_path, outputs, lengths):
    """Any lengths if the padding costs nothing, and similar ones if every token is computed."""
    write_onnx(
        tmp_path / "encoder/1/model.onnx",
        f"m (int64[N, L] ids, int64[N, L] mask) => ({outputs})"
        + """{
        x = Gather(table, ids) q = MatMul(x, wq) k = MatMul(x, wk) v = MatMul(x, wv)
        q4 = Reshape(q, heads) k4 = Reshape(k, heads) v4 = Reshape(v, heads)
        qt = Transpose<perm=[0, 2, 1, 3]>(q4) kt = Transpose<perm=[0, 2, 3, 1]>(k4)
        vt = Transpose<perm=[0, 2, 1, 3]>(v4)
        seen = Cast<to=1>(mask) hidden = Sub(one, seen) low = Mul(hidden, far)
        bias = Unsqueeze(low, middle) products = MatMul(qt, kt) scores = Add(products, bias)
        shares = Softmax(scores) mixed = MatMul(shares, vt)
        back = Transpose<perm=[0, 2, 1, 3]>(mixed) y = Reshape(back, whole)
        first = Gather<axis=1>(y, zero) }""",
        table=rows(20, 8),
        **{name: rows(8, 8, seed) for seed, name in enumerate(["wq", "wk", "wv"])},
        **{"heads": [0, 0, 2, 4], "whole": [0, 0, 8], "middle": [1, 2]},
        **{"one": np.float32(1), "far": np.float32(-10000), "zero": np.int64(0)},
    )
    write_config(tmp_path / "encoder", f"max_batch_size: 3 dynamic_batching {{ {TEN_MINUTES} }}")
    server = serve(tmp_path)
    texts = [np.arange(length)[None] % 20 for length in lengths]
    requests = [json_request(ids=ids, mask=np.ones_like(ids)) for ids in texts]
    # A row with no key attends to all of its own tokens, but not to the batch's padding.
    requests[2] = json_request(ids=texts[2], mask=np.zeros_like(texts[2]))
    together = [r.json()["outputs"] for r in at_once(server, "encoder", requests)]
    assert server.batches("encoder") == {3: 1}
    alone = serve(tmp_path / "encoder/1/model.onnx")
    replies = [alone.infer("model", request) for request in requests]
    assert together == [reply.json()["outputs"] for reply in replies]
    assert any(together[2][-1]["data"])


def test_the_agent_check_asks_for_less_while_requests_wait(serve, tmp_path):
    add_scale(tmp_path, config=f"dynamic_batching {{ {TEN_MINUTES} }}", max_batch_size=7)
    server = serve(tmp_path, "--agent-port", 0)
    assert server.agent_check() == b"100%\n"
    client = server.client("grpc")
    with ThreadPoolExecutor(6) as pool:
        for _ in range(3):
            pool.submit(server.infer, "scale", ONE_ROW)
            pool.submit(client.run, "scale", {"x": rows(1)})
        try:
            wait_until(lambda: server.metrics()["tael_queue_depth"] > 4)
            assert 25 <= int(server.agent_check().rstrip(b"%\n")) <= 33  # At depths of 6 and 4.
        finally:
            assert server.infer("scale", ONE_ROW).status == 200  # It fills the batch.
    wait_until(lambda: server.metrics()["tael_queue_depth"] < 1)


def test_a_full_queue_refuses_with_a_hint_and_a_timeout_frees_it(serve, tmp_path):
    policy = (
        "max_queue_size: 1 default_timeout_microseconds: 600000000 allow_timeout_override: true"
    )
    add_scale(
        tmp_path, config=f"dynamic_batching {{ {TEN_MINUTES} default_queue_policy {{ {policy} }} }}"
    )
    server = serve(tmp_path)
    brief = ONE_ROW | {"parameters": {"timeout": 1000}}
    assert "Request timeout expired" in server.infer("scale", brief).error(503)

    request = service_pb2.ModelInferRequest(model_name="scale", raw_input_contents=[bytes(12)])
    request.inputs.add(name="x", datatype="FP32", shape=[1, 3])
    with grpc.insecure_channel(f"127.0.0.1:{server.ports['grpc']}") as channel:
        infer = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer
        waiting = infer.future(request)
        wait_until(lambda: server.queued("scale") == 1)

        refused = server.infer("scale", ONE_ROW)
        assert "Exceeds maximum queue size" in refused.error(503)
        assert refused.headers["Retry-After"] == "1" and int(refused.headers["Retry-After-Ms"]) > 0
        with pytest.raises(grpc.RpcError, match="UNAVAILABLE") as raised:
            infer(request)
        assert int(dict(raised.value.trailing_metadata())["grpc-retry-pushback-ms"]) > 0
        stream = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelStreamInfer
        (reply,) = stream(iter([request]))
        assert reply.infer_response.parameters["retry_after_ms"].int64_param > 0
        waiting.cancel()


def test_a_deadline_closes_a_window_early_or_is_refused_at_once(serve, tmp_path):
    add_scale(tmp_path, config=f"dynamic_batching {{ {TEN_MINUTES} }}")
    write_slow(tmp_path / "slow.onnx", layers=4)
    server = serve(tmp_path)
    # On a busy machine the worker may wake too late, but either way it does not wait ten minutes.
    reply = server.infer("scale", ONE_ROW, headers={"Tael-Deadline-Ms": "50"})
    assert reply.status == 200 or "Request timeout expired" in reply.error(503)

    large = json_request(x=rows(2000, 4))
    assert "the answer would take" in server.infer(
        "slow", large, headers={"Tael-Deadline-Ms": "5"}
    ).error(503)
    assert "number of" in server.infer("slow", large, headers={"Tael-Deadline-Ms": "soon"}).error(
        400
    )
    assert server.batches("slow") == {}


def test_a_request_too_large_for_the_memory_limit_is_refused(serve, tmp_path):
    write_lookup(tmp_path / "lookup.onnx")
    server = serve(tmp_path, "--model-memory-limit", "1MiB", "--threads", 1)
    assert server.infer("lookup", json_request(index=np.ones(1000, "i8"))).status == 200
    too_many = json_request(index=np.ones(100_000, "i8"))
    assert "memory limit" in server.infer("lookup", too_many).error(400)


def test_quotas_and_reserved_workers(serve, tmp_path):
    core = max(os.sched_getaffinity(0))
    add_scale(tmp_path / "models", config="dynamic_batching { max_queue_delay_microseconds: 10 }")
    (tmp_path / "tenants.yaml").write_text(f"""
        tiers:
          - {{name: gold, weight: 5, p99_ms: 60000, reserved_workers: 1, cores: [{core}]}}
          - {{name: bronze}}
        tenants:
          - {{name: checkout, tier: gold}}
          - {{name: research, rate: 0.001}}
    """)
    server = serve(tmp_path / "models", "--tenants", tmp_path / "tenants.yaml", "--threads", 1)

    def call(tenant):
        return server.infer("scale", ONE_ROW, headers={"Tael-Tenant": tenant})

    assert call("checkout").status == call("research").status == call("").status == 200
    refused = call("research")
    assert "over its quota" in refused.error(429) and int(refused.headers["Retry-After"]) > 900
    assert "no tenant 'nobody'" in call("nobody").error(403)

    metrics = server.metrics()
    series = 'tael_tenant_requests_total{{tenant="{}",tier="{}",outcome="{}"}}'
    assert metrics[series.format("checkout", "gold", "within_goal")] == 1
    assert metrics[series.format("research", "bronze", "over_quota")] == 1
    assert metrics[series.format("default", "bronze", "within_goal")] == 1

    def cores_of_workers():
        threads = [
            (t / "status").read_text() for t in Path(f"/proc/{server.process.pid}/task").iterdir()
        ]
        return [re.search(r"Cpus_allowed_list:\s(.*)", t)[1] for t in threads if "tael-worker" in t]

    wait_until(lambda: len(cores_of_workers()) >= 2 and str(core) in cores_of_workers())


@pytest.mark.parametrize("instances", ["", "instance_group [{kind: KIND_CPU count: 1}]"])
def test_models_share_their_threads(serve, tmp_path, instances):
    names = [f"scale-{number}" for number in range(60)]
    for name in names:
        add_scale(
            tmp_path, name, instances + "dynamic_batching {max_queue_delay_microseconds: 100}"
        )
    server = serve(tmp_path, "--threads=4")
    for name in names:
        assert server.infer(name, json_request(x=np.ones((1, 3), "f4"))).output() == [2, 2, 2]
    assert len(list(Path(f"/proc/{server.process.pid}/task").iterdir())) < len(names) / 2
