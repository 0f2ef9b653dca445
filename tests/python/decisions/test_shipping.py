"""The log, shipped to a real PostgreSQL, to Kafka's mock cluster and to Parquet files."""

import json
import shutil
import subprocess

import pandas as pd
import pytest
from decisions import PAYMENTS, ask, decide, kill, make_folder, records, replayed
from servers import wait_until

pytestmark = pytest.mark.sanitized

POLICY = PAYMENTS.replace("name: pay", "name: pay\n    customer: card").replace(
    "    otherwise:", "      - {when: card in lists.blocked, then: review}\n    otherwise:"
)


@pytest.fixture
def folder(tmp_path):
    return make_folder(tmp_path / "pay", POLICY, {"lists/blocked.txt": "stolen\n"})


def pay(tael, folder, state, *ids, card="k", flags=()):
    rows = ({"id": id, "inputs": {"card": card, "amount": 5}} for id in ids)
    decide(tael, folder, *rows, flags=["--state", state, *flags])


def ship(tael, state, target, *flags):
    return tael("log", "ship", "--state", state, "--to", target, *flags)


def ids_in(postgres):
    return sorted(id for (id,) in postgres("SELECT id FROM tael.decisions"))


def metric(server, name):
    return next(value for series, value in server.metrics().items() if series.startswith(name))


def test_a_replica_that_has_been_shipped_can_go_with_its_volume(
    tael, serve, postgres, folder, tmp_path
):
    state = tmp_path / "state"
    server = serve(folder, "--state", state, "--ship-to", postgres.url)
    awkward = "tab\t line\n back\\u0000 nul\0 quote' é"
    ask(server, awkward, card=awkward, amount=2000)
    server.post("/v1/lists/pay/blocked", {"add": ["k"]})
    assert ask(server, "2", card="k", amount=1)["outcome"] == "review"
    server.post("/v1/events/payments", {"id": "3", "inputs": {"card": "k", "amount": 1}})
    server.post("/v1/reviews/pay", {"id": "2", "outcome": "approve", "by": "desk", "reason": "ok"})
    server.stop()
    exported = records(tael, state)
    shutil.rmtree(state)

    assert records(tael, postgres.url) == exported
    assert replayed(tael, postgres.url) == ["same", "same"]
    assert "is sound: 2 records" in tael("log", "verify", "--state", postgres.url).stdout
    assert '"by": "desk"' in tael("log", "show", "2", "--state", postgres.url).stdout
    tael("report", "--state", postgres.url, "-o", tmp_path / "report.html")
    assert postgres(
        "SELECT id, outcome, reasons, record->'inputs'->>'amount' FROM tael.decisions ORDER BY seq"
    ) == [
        (awkward.replace("\0", "\ufffd"), "decline", ["too_large"], "2000"),
        ("2", "review", [], "1"),
    ]
    assert postgres("SELECT id FROM tael.events") == [("3",)]
    assert postgres("SELECT id, outcome FROM tael.reviews") == [("2", "approve")]


def test_a_database_that_is_down_delays_nothing_and_catches_up(serve, postgres, folder, tmp_path):
    url = postgres.url.replace("tael@", "tael:hidden-word@")
    flags = [folder, "--state", tmp_path / "state", "--ship-to", url]
    server = serve(*flags)
    ask(server, "0", card="k", amount=1)
    wait_until(lambda: postgres.count("tael.decisions") == 1)
    postgres.server.stop()
    for i in range(1, 10):
        ask(server, str(i), card="k", amount=1)
    wait_until(lambda: metric(server, "tael_log_unshipped_entries") == 9)
    wait_until(lambda: metric(server, "tael_log_shipping_failing") == 1)
    assert metric(server, "tael_log_shipping_lag_seconds") > 0
    assert "hidden-word" not in server.log + str(server.metrics())
    kill(serve, server)

    server = serve(*flags)
    postgres.server.start()
    wait_until(lambda: metric(server, "tael_log_unshipped_entries") == 0)
    assert ids_in(postgres) == list("0123456789")


def test_an_answer_that_two_replicas_recorded_is_there_once(
    tael, serve, redis, postgres, folder, tmp_path
):
    shared = ["--store", "redis", "--redis", redis.url, "--ship-to", postgres.url]
    servers = [serve(folder, "--state", tmp_path / name, *shared) for name in "ab"]
    for name, server in zip("ab", servers, strict=True):
        ask(server, "both", card="k", amount=1)
        ask(server, name, card="k", amount=1)
        server.post("/v1/events/payments", {"id": "e", "inputs": {"card": "k", "amount": 1}})
    wait_until(lambda: postgres.count("tael.decisions") == 3)
    for server in servers:
        server.stop()
    assert ids_in(postgres) == ["a", "b", "both"] and postgres.count("tael.events") == 1
    for also in ([], ["--state", tmp_path / "a"], ["--state", tmp_path / "b"]):
        assert sorted(each["id"] for each in records(tael, postgres.url, *also)) == ids_in(postgres)


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        ("DELETE FROM tael.entries WHERE id IN ('b', 'c')", "the entries from 3 to 4 are missing"),
        ("DELETE FROM tael.entries WHERE id = 'd'", "the entries from 5 to 5 are missing"),
        ("DELETE FROM tael.entries WHERE seq = 1", "the entries from 1 to 1 are missing"),
        ("UPDATE tael.entries SET body = body || ' ' WHERE id = 'b'", "entry 3 was altered"),
        ("UPDATE tael.entries SET erased = true WHERE id = 'b'", "entry 3 is blank"),
        ("UPDATE tael.versions SET bytes = 'x'", "the copy of the version"),
    ],
)
def test_verify_shows_what_the_database_lacks(tael, postgres, folder, tmp_path, damage, problem):
    pay(tael, folder, tmp_path / "state", *"abcd")
    ship(tael, tmp_path / "state", postgres.url)
    postgres(damage)
    assert problem in tael.refusal("log", "verify", "--state", postgres.url)


def test_encryption_and_erasure_reach_the_database(tael, postgres, folder, tmp_path):
    (tmp_path / "key").write_text("7c" * 32)
    key = ["--key-file", tmp_path / "key"]
    for name in ("kept", "gone"):
        pay(tael, folder, tmp_path / name, f"private-{name}", card="private-card", flags=key)
        pay(tael, folder, tmp_path / name, f"other-{name}", flags=key)
        ship(tael, tmp_path / name, postgres.url, *key)
    shutil.rmtree(tmp_path / "gone")
    assert b"private" not in postgres.dump() and b"private".hex().encode() not in postgres.dump()
    assert postgres("SELECT DISTINCT id, outcome FROM tael.decisions") == [(None, "approve")]
    assert "give its key" in tael.refusal("log", "export", "--state", postgres.url)
    assert replayed(tael, postgres.url, *key) == 4 * ["same"]

    erase = ["log", "erase", "--state", tmp_path / "kept", "--customer", "private-card", *key]
    postgres.server.stop()
    assert "nothing was erased" in tael.refusal(*erase)
    postgres.server.start()
    assert f"{postgres.url}: erased 2 records" in tael(*erase).stdout
    left = [each.get("id") for each in records(tael, postgres.url, *key)]
    assert left == [None, "other-kept", None, "other-gone"]
    assert tael("log", "verify", "--state", postgres.url).stdout.count("(1 erased)") == 2


def test_retention_reaches_the_logs_of_replicas_that_are_gone(
    tael, serve, postgres, folder, tmp_path
):
    for name, retention in [("brief", ["--retention", "30d"]), ("lasting", [])]:
        server = serve(folder, "--state", tmp_path / name, "--ship-to", postgres.url, *retention)
        ask(server, name, card="k", amount=1)
        server.stop()
    postgres("UPDATE tael.entries SET recorded = recorded - interval '31 days'")
    server = serve(folder, "--state", tmp_path / "new", "--ship-to", postgres.url)
    ask(server, "new", card="k", amount=1)
    wait_until(lambda: ids_in(postgres) == ["lasting", "new"])

    expire = ["log", "expire", "--state", postgres.url, "--before"]
    assert "less than a day" in tael.refusal(*expire, "84m")
    assert "removed 1 record" in tael(*expire, "30d").stdout
    assert replayed(tael, postgres.url) == ["same"]
    tael("log", "verify", "--state", postgres.url)


def test_a_folder_that_was_restored_from_a_backup_loses_and_doubles_nothing(
    tael, postgres, folder, tmp_path
):
    state, restored = tmp_path / "state", tmp_path / "restored"
    pay(tael, folder, state, "a")
    ship(tael, state, postgres.url)
    pay(tael, folder, state, "b")
    tael("log", "backup", restored, "--state", state)
    pay(tael, folder, state, "c", "d")
    ship(tael, state, postgres.url)
    ship(tael, restored, postgres.url)
    for ids in ("e", "fgh"):
        pay(tael, folder, restored, *ids)
        ship(tael, restored, postgres.url)
    pay(tael, folder, state, "i")
    ship(tael, state, postgres.url)
    assert ids_in(postgres) == list("abcdefghi")
    assert postgres.count("tael.entries WHERE kind = 0") == 9
    assert tael("log", "verify", "--state", postgres.url).stdout.count("is sound") == 2


def test_a_database_that_lost_its_last_entries_gets_them_again(tael, postgres, folder, tmp_path):
    pay(tael, folder, tmp_path / "state", *"abc")
    ship(tael, tmp_path / "state", postgres.url)
    postgres("DELETE FROM tael.entries WHERE seq > 2")
    postgres(
        "UPDATE tael.logs SET through = 2, head = (SELECT hash FROM tael.entries WHERE seq = 2)"
    )
    ship(tael, tmp_path / "state", postgres.url)
    assert ids_in(postgres) == list("abc")


def test_kafka_and_parquet_go_on_from_where_they_were(tael, serve, kafka, folder, tmp_path):
    sinks = ["--ship-to", "kafka:log", "--ship-to", f"parquet:{tmp_path}/files"]
    for ids in ("ab", "cd"):
        server = serve(folder, "--state", tmp_path / "state", *sinks, "--kafka", kafka.brokers)
        for id in ids:
            ask(server, id, card="k", amount=2000)
        server.stop()
    files = pd.read_parquet(tmp_path / "files").sort_values("seq")
    assert list(files.seq) == list(range(1, len(files) + 1))
    decisions = files[files.kind == "decision"]
    assert list(decisions.id) == list("abcd") and set(decisions.reasons) == {'["too_large"]'}
    wait_until(lambda: len(kafka.values("log")) >= len(files))
    assert [each["hash"] for each in kafka.values("log")] == list(files.hash)
    assert kafka.values("log")[-1]["record"] == json.loads(files.record.iloc[-1])


@pytest.mark.parametrize("source", ["folder", "database"])
def test_an_export_follows_the_log_and_resumes(tael, postgres, folder, tmp_path, source):
    def add(state, *ids):
        pay(tael, folder, tmp_path / state, *ids)
        ship(tael, tmp_path / state, postgres.url)

    add("first", "a", "b")
    log = tmp_path / "first" if source == "folder" else postgres.url
    command = [tael.path, "log", "export", "--state", log, "--follow"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as follower:
        try:
            add("first" if source == "folder" else "second", "c")
            lines = [json.loads(follower.stdout.readline()) for _ in range(3)]
        finally:
            follower.kill()
    assert [line["id"] for line in lines] == list("abc")
    add("first", "d")
    assert [each["id"] for each in records(tael, log, "--after", lines[1]["position"])] == [
        "c",
        "d",
    ]
    assert "not a position" in tael.refusal("log", "export", "--state", log, "--after", "soon")
