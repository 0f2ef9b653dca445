"""Concurrent decisions share batches of a large model, and get the bits that they would alone."""

import numpy as np
import pytest
from decisions import ask, decide, make_folder, replayed
from onnx import TensorProto
from small_networks import Network

pytestmark = pytest.mark.sanitized

POLICY = """
    name: pay
    inputs: {x: {type: number, shape: [8]}, kind: number}
    models: {risk: {file: risk.onnx}}
    rules: [{when: risk.score > 0.5, then: review}]
    otherwise: approve
    service: {on_failure: refer}
"""


@pytest.fixture
def folder(tmp_path):
    """The model is too costly for the scheduler to let each caller run it."""
    net = Network()
    x = net.dense(net.input("x", [8]), net.weights(8, 2000))
    kind = net.input("kind", [], TensorProto.INT64)
    x = net.add("Add", x, net.add("Gather", net.weights(4, 2000), kind))
    x = net.add("Relu", net.dense(net.add("Relu", x), net.weights(2000, 2000)))
    made = make_folder(tmp_path / "pay", POLICY)
    net.save(made / "risk.onnx", net.add("Sigmoid", net.dense(x, net.weights(2000, 1))))
    return made


def total(server, name):
    return sum(value for series, value in server.metrics().items() if series.startswith(name))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_decisions_share_batches_and_a_bad_row_fails_alone(
    tael, serve, folder, tmp_path, request, device
):
    if device == "cuda":
        request.getfixturevalue("gpu")
    rows = np.random.default_rng(0).normal(size=(300, 8)).tolist()
    requests = [
        {"id": str(i), "inputs": {"x": x, "kind": 9 if i == 7 else i % 4}}
        for i, x in enumerate(rows)
    ]
    server = serve(folder, "--state", tmp_path / "state", "--threads", 1, "--device", device)
    answers = server.post("/v1/decisions/pay/batch", {"requests": requests}).json()["answers"]
    assert answers == decide(tael, folder, *requests)
    assert [answer["id"] for answer in answers if "fallback" in answer] == ["7"]
    assert total(server, "tael_decision_model_rows_total") == 299
    assert total(server, "tael_decision_model_batches_total") < 299
    server.stop()
    assert set(replayed(tael, tmp_path / "state")) == {"same"}


def test_a_tiers_goal_does_not_refuse_a_decision_halfway(serve, folder, tmp_path):
    tenants = tmp_path / "tenants.yaml"
    tenants.write_text("{tiers: [{name: quick, p99_ms: 0.01}], tenants: [{name: shop}]}")
    server = serve(folder, "--state", tmp_path / "state", "--threads", 1, "--tenants", tenants)
    requests = 300 * [{"inputs": {"x": [0] * 8, "kind": 1}}]
    answers = server.post("/v1/decisions/pay/batch", {"requests": requests}).json()["answers"]
    assert [each for each in answers if not each.get("scores")] == []


def test_sharing_can_be_turned_off(serve, folder, tmp_path):
    server = serve(folder, "--state", tmp_path / "state", "--max-decision-batch", 1)
    assert "risk" in ask(server, "1", x=[0] * 8, kind=1)["scores"]
    assert total(server, "tael_decision_model_rows_total") == 0
