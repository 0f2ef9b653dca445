"""Replicas with Redis, PostgreSQL, Kafka and HAProxy, through a day's changes."""

import collections
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from balancer import CARDS, Callers, haproxy
from decisions import PAYMENTS, ask, kill, make_folder, records, replayed
from onnx import TensorProto
from servers import wait_until
from small_networks import Network

PAY = "/v1/decisions/pay"
BLOCKED = "/v1/lists/pay/blocked"
POLICY = PAYMENTS.replace(
    "    otherwise:",
    "      - {when: card in lists.blocked, then: decline, reason: blocked}\n    otherwise:",
)


@pytest.mark.long
def test_each_answer_is_in_postgresql_once_and_replays(
    tael, serve, redis, postgres, kafka, tmp_path
):
    blocked = {"lists/blocked.txt": "stolen\n"}
    folder = make_folder(tmp_path / "v1", POLICY, blocked)
    candidate = make_folder(tmp_path / "v2", POLICY.replace("approve", "review"), blocked)
    (tmp_path / "kafka.properties").write_text(
        "session.timeout.ms=3000\nheartbeat.interval.ms=300\nfetch.wait.max.ms=20\n"
    )
    kafka.partitions("asked")
    flags = ["--store=redis", "--redis", redis.url, "--ship-to", postgres.url, "--threads=1"]
    flags += ["--kafka", kafka.brokers, "--kafka-config", tmp_path / "kafka.properties"]
    flags += ["--kafka-requests=asked=pay", "--kafka-answers=answered"]

    def start(name, agent=0, http=0):
        ports = ["--agent-port", agent, "--http-port", http]
        return serve(folder, "--state", tmp_path / name, *flags, *ports)

    replicas = [start(name) for name in "abc"]
    sent = []
    done = threading.Event()

    def produce():
        while not done.wait(0.03):
            number = len(sent)
            sent.append(f"k{number}")
            inputs = {"card": f"c{number % CARDS}", "amount": 1}
            kafka.send("asked", {"id": sent[-1], "inputs": inputs}, key=inputs["card"])

    with haproxy(replicas, tmp_path) as port, ThreadPoolExecutor(5) as pool:
        callers = Callers(port)
        running = [pool.submit(produce), *(pool.submit(callers.run) for _ in range(4))]

        def next_outcomes():
            """By card, over both HTTP and Kafka. Requests that were under way are passed over."""
            over_http, over_kafka = next(callers.ids) + 1, len(sent) + 1
            ids = [str(over_http + n) for n in range(6 * CARDS)]
            ids += [f"k{over_kafka + n}" for n in range(CARDS)]

            def answers():
                return callers.answers | {each["id"]: each for each in kafka.values("answered")}

            wait_until(lambda: answers().keys() >= set(ids))
            found = answers()
            pairs = {(int(id.lstrip("k")) % CARDS, found[id]["outcome"]) for id in ids}
            assert len(pairs) == CARDS
            return dict(pairs)

        def await_fleet(path):
            wait_until(lambda: len({each.get(path).body for each in replicas}) == 1)

        try:
            usual = dict.fromkeys(range(CARDS), "approve")
            assert next_outcomes() == usual
            first = f"127.0.0.1:{replicas[0].ports['http']}"
            tael("deploy", candidate, "--to", first, "--as=canary", "--share=0.25")
            await_fleet(PAY)
            with_canary = next_outcomes()
            assert set(with_canary.values()) == {"approve", "review"}

            assert replicas[1].post(BLOCKED, {"add": ["c0"]}).status == 200
            await_fleet(f"{BLOCKED}?entry=c0")
            assert next_outcomes() == with_canary | {0: "decline"}

            # One leaves with its volume, and a new one takes its place behind the balancer.
            old = replicas.pop()
            old.stop()
            shutil.rmtree(tmp_path / "c")
            replicas.append(start("d", old.ports["agent"], old.ports["http"]))
            wait_until(lambda: callers.shares_of_the_next(100)[2] > 0.2)
            assert next_outcomes() == with_canary | {0: "decline"}

            assert replicas[2].post(f"{PAY}/rollback").status == 200
            await_fleet(PAY)
            assert next_outcomes() == usual | {0: "decline"}

            # So the replica dies with records that PostgreSQL lacks.
            postgres.server.stop()
            wait_until(lambda: callers.shares_of_the_next(100)[1] > 0)
            kill(serve, replicas.pop(1))
            assert next_outcomes() == usual | {0: "decline"}
            postgres.server.start()
            assert next_outcomes() == usual | {0: "decline"}
        finally:
            callers.done.set()
            done.set()
        for task in running:
            task.result()

    wait_until(lambda: {each["id"] for each in kafka.values("answered")} == set(sent))
    answers = [*callers.answers.values(), *kafka.values("answered")]
    ids = {answer["id"] for answer in answers}
    tael("log", "ship", "--state", tmp_path / "b", "--to", postgres.url)
    wait_until(lambda: postgres.count("tael.decisions") >= len(ids))
    for replica in replicas:
        replica.stop()

    assert sorted(id for (id,) in postgres("SELECT id FROM tael.decisions")) == sorted(ids)
    by_id = {record["id"]: record for record in records(tael, postgres.url)}
    assert all(answer.items() <= by_id[answer["id"]].items() for answer in answers)
    assert replayed(tael, postgres.url) == ["same"] * len(ids)
    assert tael("log", "verify", "--state", postgres.url).stdout.count("is sound") == 4
    # A payment may be counted by others before its own retry is answered, but never twice.
    paid = collections.Counter(record["inputs"]["card"] for record in by_id.values())
    for card, count in paid.items():
        seen = [
            each["features"]["seen"] for each in by_id.values() if each["inputs"]["card"] == card
        ]
        assert max(seen) == count


@pytest.mark.long
def test_a_model_too_large_for_json_or_a_row_reaches_the_replicas_and_postgresql(
    tael, serve, redis, postgres, tmp_path
):
    plain = "{name: pay, inputs: {kind: number}, otherwise: approve}"
    folder = make_folder(tmp_path / "pay", plain)
    shared = ["--store=redis", "--redis", redis.url, "--threads=1"]
    first = serve(folder, "--state", tmp_path / "a", *shared)
    second = serve(folder, "--state", tmp_path / "b", *shared, "--ship-to", postgres.url)

    net = Network()
    row = net.add("Gather", net.weights(140_000, 1000), net.input("kind", [], TensorProto.INT64))
    net.save(folder / "risk.onnx", net.add("Sigmoid", net.dense(row, net.weights(1000, 1))))
    make_folder(folder, plain.replace("otherwise", "models: {risk: risk.onnx}, otherwise"))
    url = f"127.0.0.1:{first.ports['http']}"
    assert "an upload at most" in tael.refusal("deploy", folder, "--to", url)
    version = first.post(f"{PAY}/load").json()["live"]
    wait_until(lambda: second.get(PAY).json()["live"] == version)
    assert ask(second, "1", kind=139_999)["scores"] == ask(first, "2", kind=139_999)["scores"]
    wait_until(lambda: postgres.count("tael.decisions") == 1)
    assert replayed(tael, postgres.url) == ["same"]
