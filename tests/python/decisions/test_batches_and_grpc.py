"""Decisions in a batch over HTTP, and over gRPC by reflection."""

import grpc
import pytest
from decisions import PAYMENTS, ask, forest, make_folder, records
from google.protobuf import descriptor_pool, json_format, message_factory
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

pytestmark = pytest.mark.sanitized

BATCH = "/v1/decisions/pay/batch"
SCORED = """
    name: pay
    inputs: {amount: number}
    models: {risk: model.json}
    rules: [{when: risk.score > 0.5, then: decline, reasons_from: risk}]
    otherwise: approve
"""


def payment(id, amount=1, **members):
    return {"id": id, "inputs": {"card": "k", "amount": amount}, **members}


@pytest.fixture
def server(serve, tmp_path):
    return serve(make_folder(tmp_path / "pay", PAYMENTS), "--state", tmp_path / "state")


@pytest.fixture
def methods(server):
    with grpc.insecure_channel(f"127.0.0.1:{server.ports['grpc']}") as channel:
        pool = descriptor_pool.DescriptorPool(ProtoReflectionDescriptorDatabase(channel))

        def stub(method):
            takes, gives = map(
                message_factory.GetMessageClass, (method.input_type, method.output_type)
            )
            return (channel.stream_stream if method.client_streaming else channel.unary_unary)(
                f"/tael.v1.Decisions/{method.name}",
                lambda request: json_format.ParseDict(request, takes()).SerializeToString(),
                lambda reply: json_format.MessageToDict(
                    gives.FromString(reply), preserving_proto_field_name=True
                ),
            )

        yield {
            each.name: stub(each) for each in pool.FindServiceByName("tael.v1.Decisions").methods
        }


def test_a_batch_is_decided_in_order_and_one_request_fails_alone(tael, server, tmp_path):
    requests = [payment(str(i)) for i in range(50)]
    requests[10:10] = [payment("bad", "many"), 7, payment("3", 2), payment("3")]
    answers = server.post(BATCH, {"requests": requests}).json()["answers"]
    bad, no_object, conflict, repeat = answers[10:14]
    assert (bad["id"], bad["status"]) == ("bad", 400) and "amount" in bad["error"]
    assert (no_object["status"], conflict["status"], repeat) == (400, 409, answers[3])
    del answers[10:14]
    assert [answer["outputs"]["seen"] for answer in answers] == list(range(1, 51))
    assert len(records(tael, tmp_path / "state")) == 50


def test_a_batch_gives_what_its_requests_do_alone(serve, tmp_path):
    folder = make_folder(tmp_path / "pay", SCORED, {"model.json": forest("amount")})
    server = serve(folder, "--state", tmp_path / "state", "--threads", 2)
    requests = [{"id": str(i), "inputs": {"amount": 5 * i}} for i in range(200)]
    answers = server.post(BATCH, {"requests": requests}).json()["answers"]
    for i in range(0, 200, 17):
        assert ask(server, f"alone-{i}", amount=5 * i) | {"id": str(i)} == answers[i]

    metrics = server.get("/metrics", protocol="metrics").body.decode().splitlines()

    def total(name):
        return sum(float(line.split()[-1]) for line in metrics if line.startswith(name + "{"))

    declines = [answer["outcome"] == "decline" for answer in answers + answers[::17]]
    assert 0 < sum(declines) == total("tael_rule_hits_total")
    assert total("tael_decision_score_count") == len(declines)
    [half] = [line for line in metrics if "tael_decision_score_bucket" in line and '"0.5"' in line]
    assert float(half.split()[-1]) == declines.count(False)


def test_a_batch_that_is_wrong_as_a_whole_decides_nothing(tael, server, tmp_path):
    assert server.post(BATCH, {"requests": []}).json() == {"answers": []}
    assert "a batch is" in server.post(BATCH, payment("1")).error(400)
    assert "at most 1000" in server.post(BATCH, {"requests": [payment("1")] * 1001}).error(400)
    server.post("/v1/decisions/other/batch", {"requests": [payment("1")]}).error(404)
    assert records(tael, tmp_path / "state") == []


def test_a_request_is_the_same_over_grpc_as_over_http(server, methods):
    assert methods["AddEvent"](payment("0", name="pay")) == {"id": "0", "added": True}
    answer = methods["Decide"](payment("1", 2000, name="pay"))
    assert answer["outputs"] == {"seen": 2, "spent": 2001}
    over_http = ask(server, "1", card="k", amount=2000)
    assert over_http == {key: answer[key] for key in answer if key != "details"} | answer.get(
        "details", {}
    )
    for request, code in [
        (payment("1", 5, name="pay"), grpc.StatusCode.ALREADY_EXISTS),
        (payment("2", "many", name="pay"), grpc.StatusCode.INVALID_ARGUMENT),
        (payment("2", name="other"), grpc.StatusCode.NOT_FOUND),
        (payment("2", name="pay", deadline_ms=0), grpc.StatusCode.UNAVAILABLE),
    ]:
        with pytest.raises(grpc.RpcError) as refusal:
            methods["Decide"](request)
        assert refusal.value.code() == code


def test_a_stream_answers_in_order_and_goes_on_after_a_failure(methods):
    requests = [payment(str(i), "many" if i == 5 else 1, name="pay") for i in range(300)]
    answers = list(methods["DecideStream"](iter(requests)))
    assert [answer["id"] for answer in answers] == [str(i) for i in range(300)]
    assert answers.pop(5)["error"]["code"] == grpc.StatusCode.INVALID_ARGUMENT.value[0]
    assert sorted(answer["outputs"]["seen"] for answer in answers) == list(range(1, 300))
