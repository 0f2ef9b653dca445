"""Requests and events from Kafka's topics, on librdkafka's mock cluster."""

import pytest
from decisions import PAYMENTS, ask, kill, make_folder, records
from servers import wait_until


def payment(id, amount=1):
    return {"id": str(id), "inputs": {"card": "k", "amount": amount}}


@pytest.fixture
def consumer(serve, kafka, tmp_path):
    folder = make_folder(tmp_path / "pay", PAYMENTS)
    (tmp_path / "kafka.properties").write_bytes(
        b"# So that the mock cluster soon gives up on a member.\r\n"
        b"session.timeout.ms = 3000\r\nheartbeat.interval.ms=300\r\nfetch.wait.max.ms=20\r\n"
    )
    for topic in ("asked", "paid"):
        kafka.partitions(topic)
    flags = ["--kafka", kafka.brokers, "--kafka-config", tmp_path / "kafka.properties"]
    flags += ["--kafka-requests", "asked=pay", "--kafka-events", "paid=payments"]
    flags += ["--kafka-answers", "answered"]
    return lambda name, *more: serve(folder, "--state", tmp_path / name, *flags, *more)


@pytest.mark.sanitized
def test_messages_are_decided_in_order_and_bad_ones_go_aside(tael, kafka, consumer, tmp_path):
    bad = [b"\xff not JSON", payment("wrong", "many"), payment(0, 2), b""]
    anonymous = {"inputs": {"card": "k", "amount": 1}}
    kafka.send("asked", *map(payment, range(20)), *bad, anonymous, anonymous, key="k")
    server = consumer("state")
    wait_until(lambda: kafka.committed("asked") == 26)
    kafka.send("paid", payment("event"), payment("event"))
    wait_until(lambda: kafka.committed("paid") == 2)

    wait_until(lambda: len(kafka.messages("answered")) == 22)
    assert [each["outputs"]["seen"] for each in kafka.values("answered")] == list(range(1, 23))
    assert {each.key() for each in kafka.messages("answered")} == {b"k"}
    wait_until(lambda: len(kafka.messages("tael-dead-letters")) == 4)
    letters = kafka.messages("tael-dead-letters")
    assert letters[0].value() == bad[0]
    headers = dict(letters[1].headers())
    assert b"amount" in headers["tael-error"]
    assert (headers["tael-topic"], headers["tael-offset"]) == (b"asked", b"21")
    assert ask(server, "last", card="k", amount=1)["outputs"]["seen"] == 24
    assert len(records(tael, tmp_path / "state")) == 23
    assert server.metrics()['tael_kafka_messages_total{result="dead_letter"}'] == 4


@pytest.mark.long
def test_an_outage_a_crash_and_a_rebalance_lose_and_double_nothing(
    tael, serve, kafka, redis, consumer, tmp_path
):
    shared = ["--store", "redis", "--redis", redis.url]
    first = consumer("a", *shared)
    redis.stop()
    for i in range(300):
        kafka.send("asked", payment(i) if i % 2 else {"inputs": payment(i)["inputs"]}, key=str(i))
    wait_until(lambda: first.metrics()["tael_kafka_stalled"] == 1)
    assert kafka.committed("asked") == 0 and kafka.messages("tael-dead-letters") == []
    redis.start()
    wait_until(lambda: records(tael, tmp_path / "a"))
    kill(serve, first)

    second = consumer("b", *shared)
    kafka.send("asked", *map(payment, range(300, 400)))
    consumer("a", *shared)
    wait_until(lambda: kafka.committed("asked") == 400)
    logged = records(tael, tmp_path / "a", "--state", tmp_path / "b")
    assert len(logged) == len({each["id"] for each in logged}) == 400
    assert ask(second, "last", card="k", amount=1)["outputs"]["seen"] == 401
    wait_until(lambda: len({each["id"] for each in kafka.values("answered")}) == 400)
    by_id = {each["id"]: each for each in logged}
    assert all(each.items() <= by_id[each["id"]].items() for each in kafka.values("answered"))


def test_settings_that_cannot_work_are_refused_at_the_start(tael, kafka, tmp_path):
    folder = make_folder(tmp_path / "pay", PAYMENTS)
    properties = tmp_path / "kafka.properties"
    serve = ["serve", folder, "--state", tmp_path / "state", "--http-port", 0]
    asked = ["--kafka", kafka.brokers, "--kafka-requests", "asked=pay"]
    assert "with --kafka" in tael.refusal(*serve, *asked[2:])
    assert "named twice" in tael.refusal(*serve, *asked, "--kafka-answers", "asked")
    assert "no decision 'other'" in tael.refusal(*serve, *asked, "--kafka-requests", "more=other")
    for text, message in [
        ("enable.auto.commit=true", "must be false"),
        ("sasl.password hidden-word", "expected NAME=VALUE"),
        ("security.protocl=SSL", "security.protocl"),
        ("security.protocol=SSL\nssl.ca.location=/absent.pem", "ssl.ca.location"),
        ("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=SCRAM-SHA-512", "sasl.username"),
    ]:
        properties.write_text(text)
        refusal = tael.refusal(*serve, *asked, "--kafka-config", properties)
        assert message in refusal and "hidden-word" not in refusal
