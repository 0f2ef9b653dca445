"""The record: ids, the chain, replay, encryption, erasure, retention, backup and crashes."""

import json
import random
import re
import resource
import sqlite3
import struct
import time
from contextlib import closing

import pytest
from decisions import (
    CREDIT,
    PAYMENTS,
    Traffic,
    ask,
    bytes_in,
    decide,
    kill,
    lines_of,
    make_folder,
    post,
    records,
    replayed,
)
from faulty_machine import remove_checksums
from servers import wait_until

pytestmark = pytest.mark.sanitized


@pytest.fixture
def folder(tmp_path):
    return make_folder(tmp_path / "pay", PAYMENTS)


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def key(tmp_path):
    (tmp_path / "key").write_text("5a" * 32 + "\n")
    return tmp_path / "key"


def payments(*cards, amount=1):
    return [{"id": f"p{i}", "inputs": {"card": c, "amount": amount}} for i, c in enumerate(cards)]


def tamper(state, script):
    with closing(sqlite3.connect(state / "state.db")) as database:
        database.executescript(script)


def head_of(tael, state, *flags):
    return re.search("head (.*)", tael("log", "verify", "--state", state, *flags).stdout)[1]


@pytest.mark.parametrize("kills", [4, pytest.param(100, marks=pytest.mark.long)])
def test_kills_lose_no_answer_and_count_none_twice(tael, serve, folder, state, kills):
    traffic, chance = Traffic(), random.Random(0)
    for _ in range(kills):
        server = serve(folder, "--state", state)
        with traffic.at(server):
            time.sleep(chance.uniform(0, 0.05))
            kill(serve, server)
        assert traffic.unanswered
    with traffic.at(serve(folder, "--state", state)):
        wait_until(lambda: not traffic.unanswered)
    assert set(traffic.statuses) == {200}
    traffic.check(records(tael, state))
    assert set(replayed(tael, state)) == {"same"} and head_of(tael, state)


def test_a_full_disk_refuses_and_loses_nothing(tael, serve, folder, state):
    server, traffic = serve(folder, "--state", state), Traffic()
    unlimited = (resource.RLIM_INFINITY,) * 2
    with traffic.at(server):
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1, unlimited[1]))
        wait_until(lambda: traffic.statuses[503] > 20)
        assert "could not be recorded" in post(server, "x", card="c0", amount=1).error(503)
        assert server.metrics()["tael_log_failing"] == 1
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, unlimited)
        traffic.await_more(20)
    logged = records(tael, state)
    assert len(logged) == len(traffic.answers)
    traffic.check(logged)


def test_backup_and_restore_while_serving(tael, serve, folder, state, tmp_path):
    traffic = Traffic()
    with traffic.at(serve(folder, "--state", state)):
        before = dict(traffic.answers)
        tael("log", "backup", tmp_path / "backup", "--state", state)
        tael("log", "restore", tmp_path / "backup", "--state", tmp_path / "restored")
        assert "not empty" in tael.refusal("log", "restore", tmp_path / "backup", "--state", state)
        traffic.await_more(5)
    assert set(traffic.statuses) == {200}
    tael("log", "verify", "--state", state, "--head", head_of(tael, tmp_path / "backup"))

    traffic.answers = before
    logged = records(tael, tmp_path / "restored")
    traffic.check(logged)
    assert set(replayed(tael, tmp_path / "restored")) == {"same"}
    server = serve(folder, "--state", tmp_path / "restored")
    assert ask(server, "0", card="c0", amount=1) == before["0"]
    paid = sum(record["inputs"]["card"] == "c0" for record in logged)
    assert ask(server, "new", card="c0", amount=1)["outputs"]["spent"] == paid + 1


def test_an_id_has_one_answer_for_a_tenant_and_a_time(tael, tmp_path, state):
    folder = make_folder(tmp_path / "pay", PAYMENTS + "    tenants: separate")

    def seen(inputs, *flags):
        (answer,) = decide(
            tael, folder, {"id": "a", "inputs": inputs}, flags=["--state", state, *flags]
        )
        return answer["outputs"]["seen"]

    def refusal(inputs):
        request = json.dumps({"id": "a", "inputs": inputs}).encode()
        return tael.refusal("decide", folder, "-", "--state", state, stdin=request)

    assert "'amount' is missing" in refusal({"card": "c"})  # It uses up nothing.
    assert seen({"card": "c", "amount": 5}) == seen({"amount": 5.0, "card": "c", "time": None}) == 1
    assert "other inputs" in refusal({"card": "c", "amount": 6})
    assert seen({"card": "c", "amount": 5}, "--tenant", "other") == 1
    make_folder(
        folder,
        PAYMENTS.replace("card: string", "card: string, new: bool") + "    tenants: separate",
    )
    assert seen({"card": "c", "amount": 5}) == 1  # Though this version would refuse it.
    make_folder(folder, PAYMENTS + "    tenants: separate\n    service: {keep_ids: 1ms}")
    assert seen({"card": "c", "amount": 6}) == 2


def test_a_record_replays_without_its_folder_and_a_difference_fails(tael, state):
    answers = lines_of(tael("decide", CREDIT, CREDIT / "applicants.csv", "--state", state).stdout)
    logged = records(tael, state)
    assert all(a.items() <= r.items() for a, r in zip(answers, logged, strict=True))
    assert logged[-1]["attributions"]["risk"]["method"] == "tree_reference"
    assert logged[-1]["rules"] == ["in arrears", "low score"]
    shown = tael("log", "show", "months-behind", "--state", state).stdout
    assert json.loads(shown) == logged[-1] and shown.count("\n") > 10
    assert "no record has the id 'x'" in tael.refusal("replay", "x", "--state", state)
    assert len(records(tael, state, "--customer", "c-0002")) == 1
    assert records(tael, state, "--until", "1h") == []
    for isa in ("avx2", "scalar"):
        assert "6 same" in tael("replay", "--state", state, env={"TAEL_ISA": isa}).stderr

    tamper(state, """UPDATE log SET body = replace(body, '"PAY_0":3', '"PAY_0":0')""")
    done = tael.attempt("replay", "--state", state)
    last = lines_of(done.stdout)[-1]
    assert (done.returncode, last["result"]) == (3, "different") and "scores" in last["differences"]
    assert last["recorded_by"] == last["replayed_by"] == logged[-1]["release"]

    tamper(state, """UPDATE log SET body = replace(body, '"release":"', '"release":"older-')""")
    done = tael.attempt("replay", "--state", state)
    assert [each["result"] for each in lines_of(done.stdout)].count("different") == 1
    assert f"Tael older-{last['replayed_by']} wrote records that Tael" in done.stderr


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (
            "UPDATE log SET body = replace(body, 'approve', 'decline') WHERE seq = 3",
            "3 was altered",
        ),
        ("UPDATE log SET tenant = 'other' WHERE seq = 3", "3 breaks the chain"),
        ("UPDATE log SET recorded = 0 WHERE seq = 3", "3 breaks the chain"),
        ("UPDATE log SET erased = 1 WHERE seq = 3", "no erasure in the log names it"),
        ("DELETE FROM log WHERE seq = 3", "from 3 to 3 are missing"),
        ("DELETE FROM log WHERE seq < 3", "from 1 to 2 are missing"),
        ("DELETE FROM log WHERE seq > 3", "lost its tail"),
        (
            "INSERT INTO settings SELECT 'expired_hash', lower(hex(hash)) FROM log WHERE seq = 2;"
            "INSERT INTO settings VALUES ('expired_through', 2)",
            "no expiry in the log says so",
        ),
        ("PRAGMA user_version = 99", "log has format 99"),
        ("UPDATE settings SET value = 9 WHERE name LIKE 'feature%'", "feature state has format 9"),
    ],
)
def test_verify_finds_each_kind_of_damage(tael, folder, state, script, message):
    decide(tael, folder, *payments(*"abcd"), flags=["--state", state])
    head = head_of(tael, state)
    tamper(state, script)
    assert message in tael.refusal("log", "verify", "--state", state, "--head", head)


def test_an_altered_copy_of_a_version_is_found(tael, folder, state):
    decide(tael, folder, *payments("a"), flags=["--state", state])
    (copy,) = state.glob("versions/*/decision.yaml")
    copy.write_text(copy.read_text().replace("1000", "2000"))
    assert "was altered" in tael.refusal("log", "verify", "--state", state)
    assert "was altered" in tael.refusal("replay", "--state", state)


def traces_of(card, amount):
    return [card.encode(), str(amount).encode(), struct.pack("<d", amount)]


def test_a_key_hides_records_and_windows(tael, folder, state, key, tmp_path):
    rows = payments("4000-1234", "4000-1234", amount=987.65)
    decide(tael, folder, *rows, flags=["--state", tmp_path / "plain"])
    assert all(trace in bytes_in(tmp_path / "plain") for trace in traces_of("4000-1234", 987.65))
    flags = ["--state", state, "--key-file", key]
    decide(tael, folder, rows[0], flags=flags)
    assert decide(tael, folder, rows[1], flags=flags)[0]["outputs"]["spent"] == 1975.3
    assert not any(trace in bytes_in(state) for trace in traces_of("4000-1234", 987.65))

    assert records(tael, state, "--key-file", key, "--id", "p1")[0]["inputs"]["amount"] == 987.65
    assert replayed(tael, state, "--key-file", key) == ["same"] * 2 and head_of(tael, state)
    assert "give its key" in tael.refusal("log", "export", "--state", state)
    assert "without encryption" in tael.refusal("replay", "--state", tmp_path / "plain", *flags[2:])
    for text, message in [("5b" * 32, "another key"), ("5a" * 16, "64 hexadecimal digits")]:
        key.write_text(text)
        assert message in tael.refusal("replay", *flags)


@pytest.mark.parametrize("encrypted", [False, True])
def test_erasure_leaves_no_byte_and_a_sound_chain(tael, serve, tmp_path, state, key, encrypted):
    yaml = """
        name: pay
        inputs: {card: string, shop: string, amount: number}
        features:
          seen: {count: payments, by: card, window: 1h}
          takings: {sum: amount, by: shop, window: 1h}
          band: {table: bands.csv, by: card, type: string}
        otherwise: approve
        outputs: {seen: seen, takings: takings}
    """
    folder = make_folder(tmp_path / "pay", yaml, {"bands.csv": "card,band\n4000-1234,platinum\n"})
    flags = ["--state", state, *(["--key-file", key] if encrypted else [])]
    others = [{"card": f"other{i}", "shop": "s", "amount": 1} for i in range(400)]
    theirs = {"card": "4000-1234", "shop": "s", "amount": 987.65}
    mixed = [
        row
        for i, other in enumerate(others)
        for row in ([other, theirs] if i % 20 == 0 else [other])
    ]
    decide(tael, folder, *mixed, flags=flags)
    server = serve(folder, *flags)
    assert ask(server, "for 4000-1234", **theirs)["outputs"]["seen"] == 21
    head = head_of(tael, state)

    done = tael("log", "erase", "--customer", "4000-1234", *flags)
    assert "erased 21 records and 42 events" in done.stdout
    left = bytes_in(state)
    assert [t for t in [*traces_of("4000-1234", 987.65), b"platinum"] if t in left] == []
    assert "(21 erased)" in tael("log", "verify", "--state", state, "--head", head).stdout
    expected = ["erased" if row is theirs else "same" for row in [*mixed, theirs]]
    assert replayed(tael, *flags[1:]) == expected
    assert replayed(tael, *flags[1:], "for 4000-1234") == ["erased"]
    assert ask(server, "anew", **theirs)["outputs"] == {"seen": 1, "takings": 1387.65}


def test_retention_leaves_a_sound_chain(tael, serve, folder, state):
    make_folder(folder, PAYMENTS + "    service: {keep_ids: 1ms}")
    decide(tael, folder, *({"card": "old-card", "amount": 1},) * 900, flags=["--state", state])
    decide(tael, folder, *payments("a", "b"), flags=["--state", state])
    head, moment = head_of(tael, state), records(tael, state, "--id", "p0")[0]["recorded"]
    assert (
        "removed 900 records" in tael("log", "expire", "--before", moment, "--state", state).stdout
    )
    assert [record["id"] for record in records(tael, state)] == ["p0", "p1"]
    assert b"old-card" not in bytes_in(state) and replayed(tael, state) == ["same"] * 2
    assert "2 records" in tael("log", "verify", "--state", state, "--head", head).stdout

    make_folder(folder, PAYMENTS)
    assert "keep_ids" in tael.refusal(
        "serve", folder, "--state", state, "--retention", "1ms", "--http-port", 0
    )
    make_folder(folder, PAYMENTS + "    service: {keep_ids: 1ms}")
    serve(folder, "--state", state, "--retention", "1ms")
    wait_until(lambda: records(tael, state) == [])
    assert head_of(tael, state)


def test_a_shadow_that_waited_does_not_bring_an_erased_customer_back(
    tael, serve, folder, state, redis, tmp_path
):
    slow = PAYMENTS.replace("    rules:", "      rate: {redis: rate, otherwise: 0}\n    rules:")
    shadow = make_folder(tmp_path / "next", slow)
    server = serve(folder, "--state", state, "--redis", redis.url, "--shadow", shadow)
    redis.freeze()  # Each shadow now waits for a second.
    for id in range(60):
        ask(server, str(id), card="other", amount=1)
    ask(server, "theirs", card="4000-1234", amount=1)
    tael("log", "erase", "--customer", "4000-1234", "--state", state)
    redis.thaw()
    server.stop()
    assert len(records(tael, state, "--shadows")) == 60 and b"4000-1234" not in bytes_in(state)


def test_erasure_reaches_what_an_unfinished_expiry_hides(tael, folder, state):
    decide(tael, folder, *payments("4000-1234", "b"), flags=["--state", state])
    remove_checksums(state)
    with closing(sqlite3.connect(state / "state.db")) as database, database:
        database.execute("INSERT INTO settings SELECT 'expired_through', max(seq) FROM log")
    assert records(tael, state) == [] and b"4000-1234" in bytes_in(state)
    tael("log", "erase", "--customer", "4000-1234", "--state", state)
    assert b"4000-1234" not in bytes_in(state)


def test_erasure_tells_of_events_that_name_no_customer(tael, tmp_path, state):
    yaml = """
        customer: person
        event: payments
        inputs: {person: string, card: string}
        events: {losses: {card: string, time: timestamp}}
        features: {lost: {count: losses, by: card, window: 1d}}
        otherwise: approve
    """
    history = ["--events", "losses=-", "--state", state]
    tael("backfill", make_folder(tmp_path / "d", yaml), *history, stdin=b"card,time\na,2023-01-01")
    said = tael("log", "erase", "--customer", "ann", "--state", state).stderr
    assert "1 event could not be searched" in said


def test_several_ids_are_shown_and_replayed(tael, folder, state):
    decide(tael, folder, *payments("a", "b", "c"), flags=["--state", state])
    assert replayed(tael, state, "p0", "p2") == ["same"] * 2
    shown = tael("log", "show", "p0", "p2", "--state", state).stdout
    assert re.findall(r'"id": "(.*)"', shown) == ["p0", "p2"]
