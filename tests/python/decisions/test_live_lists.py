"""Lists that change apart from versions."""

import sqlite3
import time
from contextlib import closing

import pytest
from decisions import ask, bytes_in, decide, make_folder, records, replayed
from servers import wait_until

pytestmark = pytest.mark.sanitized

BLOCKED = "/v1/lists/pay/blocked"
POLICY = """
    name: pay
    inputs: {card: string, mcc: optional number}
    lists: {codes: [7995]}
    features:
      tries: {count: payments, by: card, window: 1h, where: "!(card in lists.blocked)"}
    rules:
      - {name: blocked, when: card in lists.blocked, then: decline, reason: blocked}
      - {name: code, when: mcc.orValue(0) in lists.codes, then: review}
    otherwise: approve
    outputs: {tries: tries}
"""


@pytest.fixture
def folder(tmp_path):
    return make_folder(tmp_path / "pay", POLICY, {"lists/blocked.txt": "filed\n"})


def edit(server, path=BLOCKED, **members):
    reply = server.post(path, members)
    assert reply.status == 200, reply.body


def is_blocked(server, card):
    reply = server.post("/v1/decisions/pay", {"inputs": {"card": card}})
    return reply.json()["outcome"] == "decline"


def test_an_edit_outlasts_versions_and_restarts_and_each_record_replays(
    tael, serve, folder, tmp_path
):
    state = tmp_path / "state"
    server = serve(folder, "--state", state)
    assert ask(server, "1", card="k")["outputs"]["tries"] == 1
    make_folder(folder, POLICY.replace("then: review", "then: refer"))
    server.post("/v1/decisions/pay/load")
    edit(server, add=[" t-1 ", 12345, "\ufeffpasted"], remove=["filed"])
    server.post("/v1/decisions/pay/rollback")
    cards = ["t-1", "12345.0", "pasted", "filed", "k"]
    assert [is_blocked(server, card) for card in cards] == [True, True, True, False, False]
    assert ask(server, "2", card="k")["outputs"]["tries"] == 3  # The window went on.
    edit(server, remove=["t-1"])
    edit(server, "/v1/lists/pay/codes", add=["4829"])
    assert ask(server, "3", card="k", mcc=4829)["outcome"] == "review"
    server.stop()

    server = serve(folder, "--state", state)
    assert [is_blocked(server, card) for card in cards] == [False, True, True, False, False]
    assert server.get(f"{BLOCKED}?entry=pasted").json()["listed"]
    shown = {each["entry"]: each["listed"] for each in server.get(BLOCKED).json()["edits"]}
    assert shown == {"12345": True, "filed": False, "pasted": True, "t-1": False}
    server.stop()
    [answer] = decide(tael, folder, {"card": "pasted"}, flags=["--state", state])
    assert answer["outcome"] == "decline"
    assert set(replayed(tael, state)) == {"same"}
    notes = [note["edits"] for note in records(tael, state, "--notes") if note["note"] == "lists"]
    assert notes[0] == [{"list": "blocked", "by": "localhost", "added": 3, "removed": 1}]


def test_an_edit_that_has_expired_is_as_if_it_had_not_been_made(tael, serve, folder, tmp_path):
    server = serve(folder, "--state", tmp_path / "state")
    edit(server, add=["always"])
    edit(server, add=["for a day"], expires="24h")
    edit(server, add=["always", "briefly"], remove=["filed"], expires="200ms")
    is_blocked(server, "briefly")
    time.sleep(0.2)
    cards = ["always", "for a day", "filed", "briefly"]
    assert [is_blocked(server, card) for card in cards] == [True, True, True, False]
    assert set(replayed(tael, tmp_path / "state")) == {"same"}


def test_an_edit_that_would_do_nothing_or_is_in_doubt_is_refused(serve, folder, tmp_path):
    server = serve(folder, "--state", tmp_path / "state")
    for list_name, body, message in [
        ("blocked", {}, "needs an entry"),
        ("blocked", {"add": "t-1"}, "array"),
        ("blocked", {"add": [" "]}, "from 1 to"),
        ("blocked", {"add": ["4.11111E+15"]}, "dropped digits"),
        ("blocked", {"add": ["a"], "remove": ["a "]}, "both added and removed"),
        ("blocked", {"add": ["a"], "expiry": "1h"}, "no 'expiry'"),
        ("blocked", {"add": ["a"], "expires": "2001-01-01T00:00:00Z"}, "not in the future"),
        ("blocked", {"add": ["a"] * 100_001}, "at most 100000"),
        ("codes", {"add": ["casino"]}, "look for numbers"),
    ]:
        assert message in server.post(f"/v1/lists/pay/{list_name}", body).error(400)
    assert "has the list" in server.post("/v1/lists/pay/blokced", {"add": ["a"]}).error(404)
    assert not is_blocked(server, "a")


def test_entries_are_encrypted_and_an_altered_edit_is_found(tael, serve, folder, tmp_path):
    state, key = tmp_path / "state", tmp_path / "key"
    key.write_text("ab" * 32)
    server = serve(folder, "--state", state, "--key-file", key)
    edit(server, add=["secret-card"])
    edit(server, add=["another"])
    server.stop()
    assert b"secret-card" not in bytes_in(state)
    tael("log", "verify", "--state", state)

    with closing(sqlite3.connect(state / "state.db")) as database, database:
        database.execute("DELETE FROM settings WHERE name = 'list revision pay 2'")
    verified = tael.attempt("log", "verify", "--state", state)
    assert "the lists of 'pay' were altered" in verified.stdout + verified.stderr


def test_replicas_come_to_the_same_lists_even_if_redis_loses_them(
    tael, serve, redis, folder, tmp_path
):
    def replica(name):
        return serve(folder, "--state", tmp_path / name, "--store", "redis", "--redis", redis.url)

    a, b = replica("a"), replica("b")
    edit(a, add=["one", "two"])
    edit(b, remove=["two"], add=["three"])
    wait_until(lambda: is_blocked(a, "three"))
    b.stop()
    edit(a, add=["four"])
    a.stop()
    redis("FLUSHALL")

    b = replica("b")
    edit(b, add=["five"])
    a, c = replica("a"), replica("c")
    wait_until(lambda: is_blocked(b, "four"))
    for name, server in [("a", a), ("b", b), ("c", c)]:
        cards = ["one", "two", "three", "four", "five"]
        assert [is_blocked(server, card) for card in cards] == [True, False, True, True, True]
        assert set(replayed(tael, tmp_path / name)) == {"same"}
