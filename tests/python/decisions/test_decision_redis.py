"""Look-ups and shared state in a real Redis, which is frozen and stopped mid-run."""

import itertools
import json
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from decisions import (
    PAYMENTS,
    Redis,
    Traffic,
    as_history,
    ask,
    bytes_in,
    decide,
    kill,
    make_folder,
    post,
    records,
    replayed,
)
from servers import wait_until

pytestmark = pytest.mark.sanitized

BUREAU = """
    name: pay
    inputs: {card: string}
    features:
      bureau: {redis: "bureau:{card}", max_age: 1h, cache: CACHE}
      band: {redis: "profile:{card}", field: band, type: string, otherwise: unknown, cache: "off"}
    rules: [{when: bureau.orValue(700) < 600, then: decline, reason: bureau}]
    otherwise: approve
    outputs: {bureau: bureau, band: band}
    service: {deadline: 30s, on_late_feature: review}
"""


def aged(value, seconds):
    return json.dumps({"value": value, "updated_at": time.time() - seconds})


def test_lookups_have_ages_and_declared_failures(tael, serve, redis, tmp_path):
    folder, state = (
        make_folder(tmp_path / "pay", BUREAU.replace("CACHE", "off")),
        tmp_path / "state",
    )
    server = serve(folder, "--state", state, "--redis", redis.url)
    values = {"plain": 550, "fresh": aged(710, 600), "old": aged(500, 7200), "wrong": "high"}
    for card, value in values.items():
        redis("SET", f"bureau:{card}", value)
    redis("HSET", "profile:plain", "band", "A", "updated_at", "2023-01-01T00:00:00Z")

    def summary(card, **limits):
        answer = server.post("/v1/decisions/pay", {"inputs": {"card": card}} | limits).json()
        return answer["outcome"], answer["outputs"]["bureau"], answer.get("notes", {}).get("bureau")

    assert ask(server, "1", card="plain")["outputs"] == {"bureau": 550, "band": "A"}
    assert summary("fresh") == ("approve", 710, None)
    assert 600 <= records(tael, state)[-1]["ages"]["bureau"] < 700
    assert summary("fresh", max_age_ms=60_000) == ("review", None, "stale")
    assert summary("old", max_age_ms=1e9) == ("review", None, "stale")  # It cannot be loosened.
    assert summary("wrong") == ("review", None, "invalid")
    assert summary("nobody") == ("approve", None, "absent")

    redis.freeze()
    assert summary("plain", deadline_ms=200) == ("review", None, "unreachable")
    redis.stop()
    assert summary("plain") == ("review", None, "unreachable")
    assert set(replayed(tael, state)) == {"same"}
    redis.start()
    assert summary("plain") == ("decline", 550, None)
    wait_until(lambda: "answers again" in server.log)


def test_the_cache_serves_within_the_age_limit(serve, redis, tmp_path):
    folder = make_folder(tmp_path / "pay", BUREAU.replace("CACHE", "1h"))
    server = serve(folder, "--state", tmp_path / "state", "--redis", redis.url)
    redis("SET", "bureau:a", 700)
    assert ask(server, "1", card="a")["outputs"]["bureau"] == 700
    redis("SET", "bureau:a", 500)
    assert ask(server, "2", card="a")["outputs"]["bureau"] == 700
    tight = {"inputs": {"card": "a"}, "max_age_ms": 0.001}
    assert server.post("/v1/decisions/pay", tight).json()["outputs"]["bureau"] == 500
    metrics = server.metrics()
    assert [metrics[f'tael_lookup_cache_total{{result="{r}"}}'] for r in ("hit", "miss")] == [1, 5]


def test_a_full_queue_takes_the_declared_answer(serve, redis, tmp_path):
    yaml = BUREAU.replace("CACHE", "off").replace("on_late_feature: review", "on_overload: later")
    flags = ["--redis", redis.url, "--threads", 1, "--max-queue-size", 1]
    server = serve(make_folder(tmp_path / "pay", yaml), "--state", tmp_path / "state", *flags)
    redis.freeze()
    with ThreadPoolExecutor(36) as pool:  # With Redis there are 32 workers.
        asked = [pool.submit(ask, server, str(i), card="a") for i in range(36)]
        wait_until(lambda: sum(each.done() for each in asked) >= 3)
        redis.thaw()
    assert {each.result()["outcome"] for each in asked} == {"later", "approve"}


def test_tls_and_a_password(tael, tmp_path):
    certificate, key = tmp_path / "redis.pem", tmp_path / "redis.key"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=redis"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([*command.split(), *files], check=True, capture_output=True)
    port = Redis.free_port()
    tls = ["--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key]
    redis = Redis(tmp_path / "redis", *tls, "--tls-auth-clients", "no", "--requirepass", "p@ss")
    folder = make_folder(tmp_path / "pay", BUREAU.replace("CACHE", "off"))

    def found(url, *flags):
        answer = decide(tael, folder, {"card": "a"}, flags=["--redis", url, *flags])[0]
        return answer["outputs"]["bureau"]

    try:
        redis("-a", "p@ss", "-n", 2, "SET", "bureau:a", 640)
        assert found(f"rediss://:p%40ss@127.0.0.1:{port}/2", "--redis-ca", certificate) == 640
        assert found(f"rediss://:p%40ss@127.0.0.1:{port}/2") is None
        assert found(f"redis://:wrong@127.0.0.1:{redis.port}/2") is None
    finally:
        redis.stop()


@pytest.fixture
def replica(serve, redis, tmp_path):
    def start(name, *flags, yaml=PAYMENTS):
        shared = ["--store", "redis", "--redis", redis.url]
        return serve(
            make_folder(tmp_path / "pay", yaml), "--state", tmp_path / name, *shared, *flags
        )

    return start


def test_replicas_share_windows_and_ids(tael, replica, tmp_path):
    servers = replica("a"), replica("b")
    assert "may lose writes" in servers[0].log
    with ThreadPoolExecutor(6) as pool:  # Each id goes to both at once.
        answers = list(
            pool.map(lambda i: ask(servers[i % 2], str(i // 2), card="c", amount=1), range(120))
        )
    assert answers[::2] == answers[1::2]
    assert "other inputs" in post(servers[1], "0", card="c", amount=2).error(409)
    both = [tmp_path / "a", "--state", tmp_path / "b"]
    assert sorted(r["id"] for r in records(tael, *both)) == sorted(map(str, range(60)))
    assert replayed(tael, *both) == ["same"] * 60
    assert ask(servers[0], "last", card="c", amount=1)["outputs"]["seen"] == 61


@pytest.mark.parametrize("moment", ["2023-01-01", None])
def test_simultaneous_events_on_replicas_are_ordered(replica, moment):
    servers = replica("a"), replica("b")

    def seen(i):
        return ask(servers[i % 2], str(i), card="c", amount=1, time=moment)["outputs"]["seen"]

    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(seen, range(90))) == list(range(1, 91))


@pytest.mark.parametrize("earlier", [0, 300])
def test_an_overtaken_request_counts_once_when_its_record_is_backfilled(
    tael, replica, redis, tmp_path, earlier
):
    """Its record has the time of the one that overtook it, and Redis the time at which it came."""
    server = replica("a")
    for number in range(earlier):  # So many lie in pages.
        ask(server, f"earlier-{number}", card="c", amount=1)
    ahead = time.time() + 4
    ask(server, "ahead", card="c", amount=1, time=ahead)
    ask(server, "overtaken", card="c", amount=1)
    recorded = records(tael, tmp_path / "a")
    assert recorded[-1]["time"] == recorded[-2]["time"]

    redis("DEL", *redis("KEYS", "tael:i:*").decode().split())  # As when ids expire.
    flags = ["--store=redis", "--redis", redis.url]
    tael("backfill", tmp_path / "pay", "-", *flags, stdin=as_history(recorded))
    assert ask(server, "last", card="c", amount=1, time=ahead)["outputs"]["seen"] == earlier + 3


def test_a_retry_has_the_first_replicas_lookups_and_counts_once(serve, replica, redis):
    yaml = PAYMENTS.replace("    rules:", '      rate: {redis: rate, cache: "off"}\n    rules:')
    yaml = yaml.replace("{seen: seen,", "{rate: rate, seen: seen,")
    first, second = replica("a", yaml=yaml), replica("b", yaml=yaml)
    redis("SET", "rate", 1)
    # A claim needs no GETRANGE, and storing an answer does, so without it a claim is left open.
    redis("ACL", "SETUSER", "default", "-getrange")
    # The answer is not given, since another replica could give another.
    assert "store_error" in post(first, "x", card="c", amount=1, time="2023-01-01").error(503)
    kill(serve, first)
    redis("ACL", "SETUSER", "default", "+getrange")
    redis("SET", "rate", 2)
    assert ask(second, "y", card="c", amount=1, time="2023-01-01")["outputs"]["seen"] == 2
    retried = ask(second, "x", card="c", amount=1, time="2023-01-01")
    assert retried["outputs"] == {"rate": 1, "seen": 2, "spent": 2}
    assert ask(second, "z", card="c", amount=1, time="2023-01-01")["outputs"]["seen"] == 3


def test_a_refusal_gives_back_its_id_and_its_event(replica):
    server = replica("a", yaml=PAYMENTS.replace("amount > 1000", "amount / amount > 1"))
    assert "rule_error" in post(server, "x", card="c", amount=0).error(400)
    assert ask(server, "x", card="c", amount=1)["outputs"]["seen"] == 1


def test_a_refused_retry_leaves_the_event_of_an_answer_that_redis_missed(
    tael, replica, redis, tmp_path
):
    first = replica("a", yaml=PAYMENTS + "    service: {on_store_error: review}")
    refusing = make_folder(
        tmp_path / "v2", PAYMENTS.replace("amount > 1000", "amount / amount > 1")
    )
    redis("ACL", "SETUSER", "default", "-getrange")
    ask(first, "x", card="c", amount=0)
    first.process.send_signal(signal.SIGSTOP)  # Or it would give Redis that answer.
    redis("ACL", "SETUSER", "default", "+getrange")
    shared = ["--state", tmp_path / "b", "--store", "redis", "--redis", redis.url]
    retry = b'{"id": "x", "inputs": {"card": "c", "amount": 0}}'
    assert "rule_error" in tael.refusal("decide", refusing, "-", *shared, stdin=retry)
    first.process.send_signal(signal.SIGCONT)
    assert ask(first, "y", card="c", amount=1)["outputs"]["seen"] == 2


def test_a_request_that_was_refused_in_a_stall_is_given_back_later(serve, redis, tmp_path):
    # With a database to select, a new connection sends nothing until Redis answers.
    shared = ["--store", "redis", "--redis", redis.url + "/1"]
    server = serve(make_folder(tmp_path / "pay", PAYMENTS), "--state", tmp_path / "a", *shared)
    numbers = itertools.count()

    def refusal_whose_claim_arrived():
        """Not every one does, as the server's own upkeep may have taken the open connection."""
        id = f"refused-{next(numbers)}"
        ask(server, f"before-{id}", card="other", amount=1)
        redis.freeze()
        assert "store_error" in post(server, id, card="c", amount=5).error(503)
        redis.thaw()
        has_listed_the_card = len(redis("-n", 1, "KEYS", "tael:c:*").split()) == 2
        return has_listed_the_card and id

    id = wait_until(refusal_whose_claim_arrived)
    assert ask(server, id, card="c", amount=2)["outputs"] == {"seen": 1, "spent": 2}


def test_redis_stops_mid_run(tael, replica, redis, tmp_path):
    server, traffic = replica("a"), Traffic()
    with traffic.at(server):
        redis.stop()
        wait_until(lambda: traffic.statuses[503] > 10)
        redis.start()
        traffic.await_more(30)
        wait_until(lambda: not traffic.unanswered)
    logged = records(tael, tmp_path / "a")
    assert {record["id"] for record in logged} == set(traffic.answers)
    paid = sum(record["inputs"]["card"] == "c0" for record in logged)
    assert ask(server, "last", card="c0", amount=1)["outputs"]["spent"] == paid + 1

    declared = replica("b", yaml=PAYMENTS + "    service: {on_store_error: review}")
    assert declared.post("/v1/decisions/pay/load").status == 200
    redis.stop()
    answer = ask(declared, "outage", card="c0", amount=1)
    assert (answer["outcome"], answer["fallback"]["cause"]) == ("review", "store_error")
    redis.start()
    assert ask(declared, "outage", card="c0", amount=1) == answer
    assert replayed(tael, tmp_path / "b") == ["same"]


def test_shared_state_is_encrypted_erased_and_expires(tael, replica, redis, tmp_path):
    (tmp_path / "key").write_text("5a" * 32)
    key = ["--key-file", tmp_path / "key"]
    redis(
        "CONFIG",
        "SET",
        "appendfsync",
        "always",
        "maxmemory",
        "1gb",
        "maxmemory-policy",
        "allkeys-lru",
    )
    server = replica("a", *key)
    assert "may evict" in server.log and "may lose" not in server.log
    for card in ("4000-1234", "4000-1234", "other"):
        server.post("/v1/decisions/pay", {"inputs": {"card": card, "amount": 987.65}})
    assert b"tael:" in bytes_in(redis.folder)
    assert b"4000-1234" not in bytes_in(redis.folder) and b"987.65" not in bytes_in(redis.folder)
    names = [name.decode() for name in redis("KEYS", "tael:[ice]:*").split()]
    assert len(names) == 7 and all(int(redis("TTL", name)) > 0 for name in names)

    flags = ["--state", tmp_path / "a", "--redis", redis.url]
    assert "erased 4 events" in tael("log", "erase", "--customer", "4000-1234", *flags, *key).stdout
    assert len(redis("KEYS", "tael:[ice]:*").split()) == 3
    without_key = ["--state", tmp_path / "b", "--store", "redis", "--redis", redis.url]
    assert "another key" in tael.refusal("decide", tmp_path / "pay", "-", *without_key, stdin=b"")


FALLS_BACK = PAYMENTS + "    service: {on_store_error: review}"


@pytest.mark.parametrize("restarts", [False, True])
def test_answers_given_in_an_outage_reach_redis_afterwards(replica, redis, restarts):
    first, second = replica("a", yaml=FALLS_BACK), replica("b", yaml=FALLS_BACK)
    redis.stop()
    answers = [ask(first, str(id), card="c", amount=2) for id in range(5)]
    if restarts:
        first.stop()
    redis.start()
    if restarts:
        first = replica("a", yaml=FALLS_BACK)
    assert ask(first, "next", card="c", amount=1)["outputs"] == {"seen": 6, "spent": 11}
    assert [ask(second, str(id), card="c", amount=2) for id in range(5)] == answers


def test_a_full_redis_takes_no_answers(replica, redis):
    server = replica("a", yaml=FALLS_BACK)
    redis("CONFIG", "SET", "maxmemory", 1)
    keys = redis("DBSIZE")
    assert {ask(server, str(id), card="c", amount=1)["outcome"] for id in range(20)} == {"review"}
    assert redis("DBSIZE") == keys and "answers again" not in server.log
    redis("CONFIG", "SET", "maxmemory", 0)
    assert ask(server, "last", card="c", amount=1)["outputs"]["seen"] == 21


def test_a_customer_is_erased_from_a_full_redis(tael, replica, redis, tmp_path):
    ask(replica("a"), "1", card="4000-1234", amount=1)
    redis("CONFIG", "SET", "maxmemory", 1)
    tael("log", "erase", "--customer", "4000-1234", "--state", tmp_path / "a")
    assert redis("KEYS", "tael:[ice]:*") == b""


def test_erasure_reaches_the_redis_that_a_folder_was_used_with(tael, replica, redis, tmp_path):
    server, state = replica("a"), tmp_path / "a"
    ask(server, "1", card="4000-1234", amount=1)
    erase = ["log", "erase", "--customer", "4000-1234", "--state", state]
    redis.stop()
    assert "nothing was erased" in tael.refusal(*erase) and b"4000-1234" in bytes_in(state)
    redis.start()
    tael(*erase)
    assert redis("KEYS", "tael:[ice]:*") == b"" and b"4000-1234" not in bytes_in(state)
    redis.stop()
    tael(*erase, "--retired", redis.url)
    redis.start()
