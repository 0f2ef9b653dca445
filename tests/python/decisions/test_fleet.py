"""Three replicas behind HAProxy, with Redis, PostgreSQL and Kafka, through a day's changes."""

import collections
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from balancer import CARDS, Callers, haproxy
from decisions import PAYMENTS, Redis, kill, make_folder, records, replayed
from servers import wait_until

PAY = "/v1/decisions/pay"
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

    replicas = [start("a"), start("b")]
    # The balancer knows where the third will be.
    third = SimpleNamespace(ports={"http": Redis.free_port(), "agent": Redis.free_port()})
    sent = itertools.count()
    done = threading.Event()

    def produce():
        while not done.wait(0.03):
            number = next(sent)
            inputs = {"card": f"c{number % CARDS}", "amount": 1}
            kafka.send("asked", {"id": f"k{number}", "inputs": inputs}, key=inputs["card"])

    with haproxy([*replicas, third], tmp_path) as port, ThreadPoolExecutor(5) as pool:
        callers = Callers(port)
        running = [pool.submit(produce), *(pool.submit(callers.run) for _ in range(4))]

        def next_answers(count=200):
            """Those under way when it was called are passed over."""
            first = next(callers.ids) + 1
            ids = [str(number) for number in range(first, first + count)]
            wait_until(lambda: all(id in callers.answers for id in ids))
            return [callers.answers[id] for id in ids]

        def share_of(outcome):
            return sum(answer["outcome"] == outcome for answer in next_answers()) / 200

        def await_fleet():
            standings = lambda: {str(each.get(PAY).json()["revision"]) for each in replicas}  # noqa: E731
            wait_until(lambda: len(standings()) == 1)

        try:
            assert share_of("approve") == 1
            tael("deploy", candidate, "--to", f"127.0.0.1:{port}", "--as=canary", "--share=0.25")
            await_fleet()
            assert 0.1 < share_of("review") < 0.4

            assert replicas[0].post("/v1/lists/pay/blocked", {"add": ["c0"]}).status == 200
            wait_until(lambda: share_of("decline") == 1 / CARDS)

            replicas.append(start("c", **third.ports))
            wait_until(lambda: callers.shares_of_the_next(100)[2] > 0.2)
            assert 0.1 < share_of("review") < 0.4

            assert replicas[2].post(f"{PAY}/rollback").status == 200
            await_fleet()
            assert (share_of("review"), share_of("decline")) == (0, 1 / CARDS)

            postgres.server.stop()
            next_answers(100)
            kill(serve, replicas.pop(1))
            next_answers(100)
            postgres.server.start()
            assert (share_of("review"), share_of("decline")) == (0, 1 / CARDS)
        finally:
            callers.done.set()
            done.set()
        for task in running:
            task.result()

    messages = next(sent)
    wait_until(lambda: len({each["id"] for each in kafka.values("answered")}) == messages)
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
    assert tael("log", "verify", "--state", postgres.url).stdout.count("is sound") == 3
    # A payment may be counted by others before its own retry is answered, but never twice.
    paid = collections.Counter(record["inputs"]["card"] for record in by_id.values())
    for card, count in paid.items():
        seen = [each["features"]["seen"] for each in by_id.values() if each["inputs"]["card"] == card]
        assert max(seen) == count
