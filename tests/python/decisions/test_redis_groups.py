"""Shared state in a Redis Cluster, under Sentinel, in Valkey and behind mutual TLS."""

import shutil
import subprocess
from collections import Counter
from contextlib import closing

import pytest
from decisions import CREDIT, PAYMENTS, Redis, Traffic, ask, decide, make_folder, records
from redis_groups import RedisCluster, RedisWithSentinel
from servers import wait_until


def start_replicas(serve, tmp_path, url):
    folder = make_folder(tmp_path / "pay", PAYMENTS)
    return [serve(folder, "--state", tmp_path / n, "--store=redis", "--redis", url) for n in "ab"]


def cut_off(standby, primary):
    """The standby gets nothing from here on, so a failover is sure to drop writes."""
    standby("CONFIG", "SET", "masterauth", "wrong")
    primary("CLIENT", "KILL", "TYPE", "replica")


def check_nothing_is_lost_or_doubled(tael, tmp_path, servers, traffic):
    logged = records(tael, tmp_path / "a") + records(tael, tmp_path / "b")
    assert {record["id"] for record in logged} == set(traffic.answers)
    paid = Counter(f"c{int(id) % 3}" for id in traffic.answers)
    probes = iter(range(10**6))

    def spent(card):
        return ask(servers[0], f"probe {next(probes)}", card=card, amount=0)["outputs"]["spent"]

    wait_until(lambda: all(spent(card) == count for card, count in paid.items()))
    # Each id has its answer again, also on the replica that did not give it.
    for id, answer in traffic.answers.items():
        for server in servers:
            assert ask(server, id, card=f"c{int(id) % 3}", amount=1) == answer
    assert all(spent(card) == count for card, count in paid.items())


@pytest.mark.long
def test_two_replicas_lose_nothing_as_slots_move_and_a_primary_dies(tael, serve, tmp_path, request):
    cluster = RedisCluster(tmp_path / "cluster", standbys=True)
    request.addfinalizer(cluster.stop)
    servers, traffic = start_replicas(serve, tmp_path, cluster.url), Traffic(pause=0.05)
    with traffic.at(servers[0]), traffic.at(servers[1]):
        traffic.await_more(100)
        # Each card's windows move to the next shard.
        busy = [(node, node("KEYS", "tael:e:*").split()) for node in cluster.primaries]
        for place, (node, keys) in enumerate(busy):
            for key in keys:
                slot = int(node("CLUSTER", "KEYSLOT", key.decode()))
                cluster.move_slot(slot, node, cluster.primaries[(place + 1) % 3])
        traffic.await_more(50)

        place = max(range(3), key=lambda at: len(cluster.primaries[at]("KEYS", "tael:e:*")))
        doomed, standby = cluster.primaries[place], cluster.standbys[place]
        cut_off(standby, doomed)
        traffic.await_more(60)
        assert int(standby("DBSIZE")) < int(doomed("DBSIZE"))
        doomed.process.kill()
        wait_until(lambda: b"role:master" in standby("INFO", "replication"))
        traffic.await_more(100)
        wait_until(lambda: not traffic.unanswered)
    assert traffic.statuses[503] > 0
    traffic.finish_at(servers[0])
    check_nothing_is_lost_or_doubled(tael, tmp_path, servers, traffic)


@pytest.mark.long
def test_replicas_follow_the_sentinels_to_a_new_primary(tael, serve, tmp_path, request):
    group = RedisWithSentinel(tmp_path / "redis")
    request.addfinalizer(group.stop)
    servers, traffic = start_replicas(serve, tmp_path, group.url), Traffic(pause=0.05)
    with traffic.at(servers[0]), traffic.at(servers[1]):
        traffic.await_more(30)
        cut_off(group.standby, group.primary)
        traffic.await_more(30)
        group.primary.process.kill()
        wait_until(lambda: b"role:master" in group.standby("INFO", "replication"))
        traffic.await_more(50)
    traffic.finish_at(servers[0])
    check_nothing_is_lost_or_doubled(tael, tmp_path, servers, traffic)


@pytest.mark.skipif(not shutil.which("valkey-server"), reason="valkey-server is not installed")
def test_a_valkey_cluster_keeps_windows_and_ids(tael, tmp_path, request):
    cluster = RedisCluster(tmp_path / "cluster", program="valkey-server")
    request.addfinalizer(cluster.stop)
    folder = make_folder(tmp_path / "pay", PAYMENTS)
    rows = [{"id": str(id), "inputs": {"card": "c", "amount": 2}} for id in range(200)]
    url = cluster.url.replace("redis:", "valkey:")
    for name in "ab":
        flags = ["--state", tmp_path / name, "--store=redis", "--redis", url]
        answers = decide(tael, folder, *rows, flags=flags)
        assert [each["outputs"]["spent"] for each in answers] == list(range(2, 402, 2))


def test_mutual_tls(tael, tmp_path):
    certificate, key = tmp_path / "redis.pem", tmp_path / "redis.key"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=redis"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([*command.split(), *files], check=True, capture_output=True)
    port = Redis.free_port()
    tls = ["--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key]
    folder = make_folder(tmp_path / "pay", PAYMENTS)
    flags = ["--state", tmp_path / "state", "--store=redis", "--redis-ca", certificate]
    flags += ["--redis", f"rediss://127.0.0.1:{port}"]
    with closing(Redis(tmp_path / "redis", *tls, "--tls-ca-cert-file", certificate)):
        assert "Redis at" in tael.refusal("decide", folder, "-", *flags, stdin=b"")
        flags += ["--redis-cert", certificate, "--redis-key", key]
        (answer,) = decide(tael, folder, {"card": "a", "amount": 3}, flags=flags)
    assert answer["outputs"]["spent"] == 3


def test_an_id_with_its_answer_takes_under_400_bytes(tael, tmp_path, redis):
    (tmp_path / "key").write_text("5a" * 32)
    flags = ["--key-file", tmp_path / "key", "--store=redis", "--redis", redis.url]
    tael("decide", CREDIT, CREDIT / "applicants.csv", "--state", tmp_path / "state", *flags)
    names = redis("KEYS", "tael:i:*").decode().split()
    expiry_entry = 40  # MEMORY USAGE leaves it out.
    assert names and max(int(redis("MEMORY", "USAGE", n)) for n in names) + expiry_entry <= 400


def test_erasure_visits_only_the_customers_keys(tael, tmp_path, redis):
    flags = ["--state", tmp_path / "state", "--store=redis", "--redis", redis.url]
    rows = ({"card": f"c{number}", "amount": 1} for number in range(100))
    decide(tael, make_folder(tmp_path / "pay", PAYMENTS), *rows, flags=flags)
    redis("CONFIG", "RESETSTAT")
    assert "erased 2 events" in tael("log", "erase", "--customer", "c7", *flags[:2]).stdout
    stats = redis("INFO", "everything").decode()
    assert "cmdstat_scan" not in stats and "cmdstat_keys" not in stats
    assert int(stats.split("total_commands_processed:")[1].split()[0]) < 80
