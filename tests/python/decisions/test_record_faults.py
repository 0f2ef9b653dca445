"""The record under faults of the disk, the clock and the operator, alone and all together."""

import gzip
import json
import random
import resource
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest
from decisions import (
    PAYMENTS,
    Redis,
    Traffic,
    ask,
    decide,
    kill,
    make_folder,
    post,
    records,
    replayed,
)
from faulty_machine import FaultyMachine, damage, remove_checksums
from program import ROOT
from servers import wait_until

DAY = 86400
BY_ARRIVAL = PAYMENTS.replace(", time: optional timestamp", "")


@pytest.fixture
def folder(tmp_path):
    return make_folder(tmp_path / "pay", PAYMENTS)


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def machine(tmp_path):
    return FaultyMachine(tmp_path / "faults")


def is_ready(server):
    return server.get("/v2/health/ready").status == 200


def assert_stopped(server, reason):
    assert post(server, "after", card="a", amount=1).status == 503
    assert not is_ready(server) and server.metrics()["tael_log_failing"] == 1
    wait_until(lambda: reason in server.log)


def seen(server, id):
    return ask(server, id, card="a", amount=1)["outputs"]["seen"]


def test_a_failed_sync_of_a_commit_is_not_called_undecided(tael, serve, folder, state, machine):
    server = serve(folder, "--state", state, env=machine.env)
    assert seen(server, "1") == 1
    machine.set("sync", "-wal")
    message = post(server, "2", card="a", amount=1).error(503)
    assert "same id" in message and "nothing" not in message
    machine.clear("sync")
    assert_stopped(server, "failed to sync")
    kill(serve, server)
    server = serve(folder, "--state", state)
    assert [seen(server, id) for id in "23"] == [2, 3] and len(records(tael, state)) == 3


def test_a_failed_sync_of_a_checkpoint_stops_decisions(serve, folder, state, machine):
    server, traffic = serve(folder, "--state", state, env=machine.env), Traffic()
    with traffic.at(server):
        machine.set("sync", "state.db")
        wait_until(lambda: traffic.statuses[503])
    machine.clear("sync")
    assert_stopped(server, "failed to sync")


def test_a_full_disk_fails_readiness_until_it_has_room(serve, folder, state):
    server = serve(folder, "--state", state)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    assert_stopped(server, "cannot be written")
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    wait_until(lambda: is_ready(server))
    assert seen(server, "after") == 1


@pytest.mark.sanitized
@pytest.mark.parametrize("name", ["", "state.db", "state.db-wal", "deciding.lock", "versions"])
def test_removing_a_part_of_the_folder_stops_decisions(serve, folder, state, name):
    server = serve(folder, "--state", state)
    seen(server, "1")
    (shutil.rmtree if (state / name).is_dir() else type(state).unlink)(state / name)
    assert_stopped(server, "removed or replaced")


def test_a_removed_lock_lets_no_second_process_decide(tael, serve, folder, state):
    serve(folder, "--state", state)
    (state / "deciding.lock").unlink()
    assert "another process" in tael.refusal("decide", folder, "-", "--state", state, stdin=b"")


def test_a_network_file_system_is_refused(tael, folder, state, machine):
    machine.set("nfs")
    command = ["decide", folder, "-", "--state", state]
    assert "local disk" in tael.refusal(*command, stdin=b"", env=machine.env)


def fill(tael, folder, state):
    """Each of 50 cards has two decisions and one event."""
    rows = [{"id": str(i), "inputs": {"card": f"c{i % 50}", "amount": 1}} for i in range(100)]
    answers = decide(tael, folder, *rows, flags=["--state", state])
    history = "id,card,amount,time\n" + "".join(f"e{i},c{i},1,{time.time()}\n" for i in range(50))
    tael("backfill", folder, "-", "--state", state, stdin=history.encode())
    return rows, answers, history.encode()


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("table", "count", "at"),
    [("events", 300, None), ("events", 4096, 0), ("ids", 8, 4000), ("event_ids", 300, None)],
)
def test_a_damaged_index_is_found_refused_and_repaired(
    tael, serve, folder, state, tmp_path, table, count, at
):
    rows, answers, history = fill(tael, folder, state)
    damage(state, table, count, at)
    assert "tael log repair" in tael.refusal("log", "verify", "--state", state)
    tael.refusal("log", "backup", tmp_path / "backup", "--state", state)
    assert not (tmp_path / "backup").exists()

    server = serve(folder, "--state", state)
    for i in range(50):
        reply = post(server, f"new{i}", card=f"c{i}", amount=1)
        assert reply.status == 503 or reply.json()["outputs"]["seen"] == 4
    assert_stopped(server, "damaged")
    server.stop()

    assert "is sound" in tael("log", "repair", "--state", state).stdout
    assert decide(tael, folder, *rows, flags=["--state", state]) == answers
    again = ({"id": f"new{i}", "inputs": {"card": f"c{i}", "amount": 1}} for i in range(50))
    assert {
        a["outputs"]["seen"] for a in decide(tael, folder, *again, flags=["--state", state])
    } == {4}
    assert "added 0" in tael("backfill", folder, "-", "--state", state, stdin=history).stderr


@pytest.mark.parametrize("has_checksums", [True, False])
def test_a_damaged_record_is_never_shown(tael, folder, state, has_checksums):
    fill(tael, folder, state)
    if not has_checksums:
        remove_checksums(state)
    with (state / "state.db").open("r+b") as file:
        file.seek(file.read().index(b'"card":"c7"') + 8)
        file.write(b"\0")
    assert "damaged" in tael.refusal("log", "export", "--state", state)
    assert "backup" in tael.refusal("log", "repair", "--state", state)


@pytest.mark.parametrize("table", ["ids", "events", "event_ids"])
def test_an_index_that_lacks_rows_is_found_and_repaired(tael, folder, state, table):
    fill(tael, folder, state)
    remove_checksums(state)
    with closing(sqlite3.connect(state / "state.db")) as database, database:
        database.execute(f"DELETE FROM {table}")
    assert "lacks" in tael.refusal("log", "verify", "--state", state)
    tael("log", "repair", "--state", state)
    (answer,) = decide(tael, folder, {"card": "c1", "amount": 1}, flags=["--state", state])
    assert answer["outputs"]["seen"] == 4


def test_a_folder_of_the_first_release_gets_checksums(tael, tmp_path):
    archive = ROOT / "tests/releases/0.1.0.tar.xz"
    subprocess.run(["tar", "-xf", archive, "-C", tmp_path, "decisions/plain"], check=True)
    case = tmp_path / "decisions/plain"
    state = case / "state"
    before = records(tael, state)
    tael("log", "backup", tmp_path / "old", "--state", state)
    assert (tmp_path / "old/state.db").read_bytes()[63] == 1  # The earlier release can read it.
    header = b"card,amount,time\n"
    assert (
        "upgrading" in tael("decide", case / "folder", "-", "--state", state, stdin=header).stderr
    )
    assert records(tael, state) == before
    tael("log", "verify", "--state", state)
    damage(state, "series", 1, 4087)
    assert "checksum" in tael.refusal("log", "verify", "--state", state)


@pytest.mark.parametrize("store", ["embedded", "redis"])
@pytest.mark.parametrize("yaml", [PAYMENTS, BY_ARRIVAL], ids=["optional time", "no time"])
def test_a_clock_that_steps_back_hides_no_event(serve, tmp_path, machine, redis, store, yaml):
    flags = [make_folder(tmp_path / "pay", yaml), "--state", tmp_path / "state"]
    flags += ["--store", store, "--redis", redis.url]
    server = serve(*flags, env=machine.env)
    for count, seconds in enumerate([0, -20, -2 * DAY, 0], 1):
        machine.set("clock", seconds)
        assert seen(server, str(count)) == count
    for count in (5, 6):  # It starts behind its records.
        server.stop()
        machine.set("clock", -600)
        server = serve(*flags, env=machine.env)
        assert seen(server, str(count)) == count and "clock is" in server.log


@pytest.mark.parametrize("store", ["embedded", "redis"])
def test_a_clock_that_jumps_ahead_deletes_nothing(
    tael, serve, folder, state, machine, redis, store
):
    flags = [folder, "--state", state, "--retention", "30d", "--store", store, "--redis", redis.url]
    server = serve(*flags)
    assert [seen(server, id) for id in "12"] == [1, 2]
    server.stop()
    machine.set("clock", 400 * DAY)
    server = serve(*flags, env=machine.env)
    seen(server, "in the future")
    wait_until(lambda: "expiry catches up slowly" in server.log)
    server.stop()
    server = serve(*flags)
    assert [seen(server, id) for id in "13"] == [1, 4] and len(records(tael, state)) == 4


def test_expiry_refuses_to_lose_ids(tael, tmp_path, state, machine):
    folder = make_folder(tmp_path / "pay", PAYMENTS + "    service: {keep_ids: 20d}")
    machine.set("clock", -10 * DAY)
    row = json.dumps({"inputs": {"card": "a", "amount": 1}}).encode()
    tael("decide", folder, "-", "--state", state, stdin=row, env=machine.env)
    for before, message in [("84m", "keep_ids"), ("9d", "keep_ids"), ("2555-01-01", "future")]:
        assert message in tael.refusal("log", "expire", "--before", before, "--state", state)
    assert "removed 0" in tael("log", "expire", "--before", "21d", "--state", state).stdout
    assert len(records(tael, state)) == 1


def test_versions_share_files_and_expire_with_their_last_record(tael, tmp_path, state):
    yaml = PAYMENTS + "    service: {keep_ids: 1ms}"
    for entry in "abc":
        files = {"lists/long.txt": "\n".join(map(str, range(9999))), "lists/short.txt": entry}
        folder = make_folder(tmp_path / "pay", yaml, files)
        decide(tael, folder, {"card": "a", "amount": 1}, flags=["--state", state])
    tael("log", "backup", tmp_path / "backup", "--state", state)
    for root in (state, tmp_path / "backup"):
        assert [path.stat().st_nlink for path in root.glob("versions/*/lists/long.txt")] == [3] * 3

    kept = records(tael, state)[1:]
    tael("log", "expire", "--before", kept[0]["recorded"], "--state", state)
    assert {path.name for path in state.glob("versions/*")} == {r["version"] for r in kept}
    assert replayed(tael, state) == ["same"] * 2
    tael("log", "expire", "--before", "2ms", "--state", state)
    assert [path.name for path in state.glob("versions/*")] == [kept[1]["version"]]  # In service.
    tael("log", "verify", "--state", state)


def test_a_record_has_a_limit(tael, serve, tmp_path, state):
    yaml = "name: pay\ninputs: {x: {type: number, shape: [300000]}}\notherwise: approve"
    server = serve(make_folder(tmp_path / "pay", yaml), "--state", state)
    body = gzip.compress(json.dumps({"inputs": {"x": [1 / 3] * 300_000}}).encode())
    reply = server.post("/v1/decisions/pay", body, headers={"Content-Encoding": "gzip"})
    assert "limit is 4.0 MiB" in reply.error(400) and records(tael, state) == []


def test_a_name_is_followed_to_the_new_primary(serve, folder, state, machine, redis, tmp_path):
    def add(id):
        event = {"id": id, "inputs": {"card": "a", "amount": 1}}
        return server.post("/v1/events/payments", event).status

    machine.set("resolver", "0 127.0.0.3 127.0.0.1")  # Nothing listens at the first.
    shared = ["--store", "redis", "--redis", f"redis://redis.test:{redis.port}"]
    server = serve(folder, "--state", state, *shared, env=machine.env)
    assert add("1") == 200

    promoted = Redis(tmp_path / "promoted", host="127.0.0.2", port=redis.port)
    try:
        machine.set("resolver", "0 127.0.0.2")
        redis("REPLICAOF", "127.0.0.2", redis.port)
        time.sleep(0.1)  # A name is not looked up more often than this.
        assert add("2") == 200 and promoted("KEYS", "tael:i:*")

        machine.set("resolver", "600 127.0.0.2")  # While it hangs, its last answer serves.
        promoted("CLIENT", "KILL", "TYPE", "normal")
        time.sleep(0.1)
        assert add("3") == 200
    finally:
        promoted.stop()


class Simulation:
    """A server under traffic, beside other commands, and one fault after another."""

    def __init__(self, tael, serve, machine, folder, state, seed):
        self.tael, self.serve, self.machine, self.state = tael, serve, machine, state
        self.flags = [folder, "--state", state, "--retention", "30d"]
        self.chance, self.traffic = random.Random(seed), Traffic()

    def run(self, rounds):
        faults = [self.crash, self.bad_sync, self.full_disk, self.lost_lock, self.clock, self.rot]
        for _ in range(rounds):
            for fault in self.chance.sample(faults, len(faults)):
                self.server = self.serve(*self.flags, env=self.machine.env)
                with self.traffic.at(self.server):
                    other = self.start_second_process()
                    time.sleep(self.chance.uniform(0, 0.05))
                    afterwards = fault()
                    kill(self.serve, self.server)
                    if self.chance.random() < 0.3:
                        other.kill()
                    other.wait()
                self.machine.clear("sync")
                self.machine.clear("clock")
                if afterwards:
                    afterwards()

    def start_second_process(self):
        backup = self.state.with_name(f"backup-{self.chance.random()}")
        commands = [["erase", "--customer", "nobody"], ["expire", "--before", "30d"], ["verify"]]
        words = self.chance.choice([*commands, ["backup", backup]])
        command = [self.tael.path, "log", *words, "--state", self.state]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return subprocess.Popen(command, env=self.machine.env, **quiet)

    def await_refusal(self):
        before = self.traffic.statuses[503]
        wait_until(lambda: self.traffic.statuses[503] > before)

    def crash(self):
        pass

    def bad_sync(self):
        self.machine.set("sync", self.chance.choice(["state.db", "state.db-wal"]))
        self.await_refusal()

    def full_disk(self):
        pid, unlimited = self.server.process.pid, resource.RLIM_INFINITY
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (self.chance.randrange(9000), unlimited))
        self.await_refusal()
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        self.traffic.await_more(10)

    def lost_lock(self):
        (self.state / "deciding.lock").unlink()
        self.await_refusal()

    def clock(self):
        for seconds in (-40 * DAY, 5 * DAY, 0):  # Not so far ahead that an id has run out.
            self.machine.set("clock", seconds)
            self.traffic.await_more(10)

    def rot(self):
        def damage_and_repair():
            self.tael(
                "decide", self.flags[0], "-", "--state", self.state, stdin=b"card,amount,time\n"
            )
            damage(
                self.state, self.chance.choice(["ids", "events"]), self.chance.randrange(20, 4096)
            )
            self.tael.refusal("log", "verify", "--state", self.state)
            self.tael("log", "repair", "--state", self.state)

        return damage_and_repair


@pytest.mark.parametrize(("seed", "rounds"), [(0, 2), pytest.param(1, 20, marks=pytest.mark.long)])
def test_each_answer_is_on_record_once(tael, serve, folder, state, machine, seed, rounds):
    simulation = Simulation(tael, serve, machine, folder, state, seed)
    simulation.run(rounds)
    traffic = simulation.traffic
    with traffic.at(serve(folder, "--state", state)):
        wait_until(lambda: not traffic.unanswered)
    assert set(traffic.statuses) == {200, 503}
    logged = records(tael, state)
    traffic.check(logged)
    assert len(logged) == len(traffic.answers)
    tael("log", "verify", "--state", state)
