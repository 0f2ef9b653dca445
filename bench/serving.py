"""The server: its cost beside nginx's, its latency, and how it behaves when overloaded."""

import json
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from bench.batching import batching_figures
from bench.model import BenchError
from bench.peer_servers import MLSERVER, PYTRITON, mlserver, nginx_server, pytriton
from bench.program import Program
from bench.records import Figure
from bench.servers import (
    Server,
    answered_whole,
    body_of,
    check_served,
    load,
    load_together,
    record_requests,
    tael_server,
    turn_of,
)
from bench.settings import Settings
from bench.workloads.catalog import STANDARD

SLOW = "2 ms model"
SLOW_MICROSECONDS = 2000
DEADLINE_MS = 50
FLOOD_CONNECTIONS = 128
WEIGHTS = {"gold": 5, "silver": 3, "bronze": 1}
MODEL_SERVERS = {f"MLServer {MLSERVER}": mlserver, f"PyTriton {PYTRITON}": pytriton}


def _http_figures(settings: Settings, folder: Path) -> Iterator[Figure]:
    tael = settings.tael
    model = settings.store.model(STANDARD["xgb"], [1])
    rows = np.load(model.rows_path)[:1000]
    feeds = [{"features": row[None]} for row in rows]
    path = "/v2/models/xgb/infer"
    infer = [path, "--requests", record_requests(folder / "xgb.jsonl", feeds)]
    expected = tael.scores(model.path, {"features": rows})
    rounds = range(settings.schedule.rounds)

    def saturate(server: Server) -> tuple[float, float]:
        before = server.cpu_seconds()
        report = answered_whole(load(tael, server, *infer, "--seconds", turn_of(settings)))
        return report["answered_per_second"], 1e6 * (server.cpu_seconds() - before) / report[
            "answered"
        ]

    with tael_server(tael, folder, model.path) as ours, nginx_server(folder) as nginx:
        check_served(ours, path, {"features": rows}, expected)
        (rate, cost), (peer_rate, peer_cost) = np.median(
            [[saturate(ours), saturate(nginx)] for _ in rounds], axis=0
        ).tolist()
        detail = f"{rate:,.0f} against {peer_rate:,.0f}"
        yield Figure("xgb", "Requests a second, over nginx's", rate / peer_rate, "x", detail, 0.5)
        detail = f"{cost:.1f} µs against {peer_cost:.1f} µs"
        yield Figure(
            "xgb", "The same, by the server's CPU time", peer_cost / cost, "x", detail, 0.5
        )

        # Many short turns, so that the median is of one in which the machine itself did not stall.
        half = ["--rate", rate / 2, "--poisson", "--seconds", turn_of(settings) / 3]
        half += ["--connections", 32]
        pairs = [
            [
                answered_whole(load(tael, ours, *each, *half))["p99_ms"]
                for each in (infer, ["/v2/health/live"])
            ]
            for _ in range(5 * len(rounds))
        ]
        p99, floor = (statistics.median(column) for column in zip(*pairs, strict=True))
        detail = f"{1e3 * p99:,.0f} µs against {1e3 * floor:,.0f} µs, at {rate / 2:,.0f} a second"
        yield Figure(
            "xgb",
            "p99 at half that rate, over the health check's",
            p99 / floor,
            "x",
            detail,
            at_most=2,
        )

    for name, start in MODEL_SERVERS.items():
        try:
            with start(model.path, folder) as peer:
                theirs = json.loads(peer.call("POST", path, body_of(feeds[0])))["outputs"][0]
                if abs(theirs["data"][0] - expected.ravel()[0]) > 1e-6:
                    raise BenchError("its score differs from Tael's")
                saturate(peer)  # Its first requests import modules.
                peer_rate = statistics.median(saturate(peer)[0] for _ in rounds)
        except BenchError as error:
            print(f"bench: {name} was not run: {error}", file=sys.stderr)
            continue
        detail = f"{rate:,.0f} against {peer_rate:,.0f}"
        yield Figure("xgb", f"Requests a second, over {name}'s", rate / peer_rate, "x", detail, 10)


def _slow_model(tael: Program, folder: Path) -> Path:
    from bench.slow_model import write_slow  # It needs onnx, which the other suites do without.

    trial_layers = 16
    path = write_slow(folder / "slow.onnx", trial_layers)
    microseconds = tael.contender(path, {}, 1)(0.2).p50_us
    return write_slow(path, max(round(trial_layers * SLOW_MICROSECONDS / microseconds), 1))


def _shares_between(server: Server, start: float, end: float) -> list[float]:
    """Of the answers between those times from now, scaled to the sum of the weights."""

    def answered_after(seconds: float) -> list[float]:
        time.sleep(seconds)
        metrics = server.call("GET", "/metrics").decode()
        counts = dict(re.findall(r'tenant_request_seconds_count{tenant="(\w+)".* (\d+)', metrics))
        return [float(counts[tier]) for tier in WEIGHTS]

    first = answered_after(start)
    counts = np.subtract(answered_after(end - start), first)
    return [float(share) for share in sum(WEIGHTS.values()) * counts / counts.sum()]


def _overload_figures(settings: Settings, folder: Path) -> Iterator[Figure]:
    tael = settings.tael
    model = _slow_model(tael, folder)
    requests = record_requests(folder / "slow.jsonl", [{"x": np.ones((1, 4), np.float32)}])

    rounds = range(settings.schedule.rounds)

    def traffic(turns: float, *flags: object) -> list[object]:
        return [
            "/v2/models/slow/infer",
            "--requests",
            requests,
            "--seconds",
            turns * turn_of(settings),
            *flags,
        ]

    def of(tier: str, rate: float, turns: float) -> list[object]:
        return traffic(
            turns, "--rate", rate, "--poisson", "-H", f"Tael-Tenant: {tier}", "--connections", 1000
        )

    def gold_p99(server: Server, *others: list[object]) -> float:
        gold = load_together(tael, server, of("gold", capacity / 10, 5), *others)[0]
        return float(answered_whole(gold)["p99_ms"])

    def completed(server: Server) -> float:
        report = answered_whole(load(tael, server, *traffic(1, "--connections", 16)))
        return float(report["answered_per_second"])

    with tael_server(tael, folder, model) as server:
        capacity = completed(server)
        flood = traffic(2, "--rate", 10 * capacity, "--poisson", "--deadline-ms", DEADLINE_MS)
        flood += ["--connections", FLOOD_CONNECTIONS]
        # Long enough for the scheduler to try a larger batch, whose scratch memory stays.
        load(tael, server, *traffic(4, "--connections", FLOOD_CONNECTIONS))
        before = server.resident_megabytes()
        runs = [(completed(server), load(tael, server, *flood)) for _ in range(3 * len(rounds))]
        growth = server.resident_megabytes() - before
        capacity = statistics.median(rate for rate, _ in runs)
        in_time = statistics.median(report["in_time"] / report["seconds"] for _, report in runs)
        detail = f"{in_time:,.0f} of {capacity:,.0f} a second, within {DEADLINE_MS} ms"
        measure = "Capacity delivered in time, offered 10x"
        yield Figure(SLOW, measure, 100 * in_time / capacity, "%", detail, 90)
        detail = f"from {before:.1f} MB, over {sum(run[1]['requests'] for run in runs):,} requests"
        yield Figure(SLOW, "Growth of memory meanwhile", growth, "MB", detail, at_most=1)
        bronze = of("bronze", 10 * capacity, 5)
        without_tiers = gold_p99(server, bronze)

    tenants = folder / "tenants.yaml"
    tenants.write_text(json.dumps({"tenants": [{"name": tier, "tier": tier} for tier in WEIGHTS]}))
    with tael_server(tael, folder, model, "--tenants", tenants) as server:
        pairs = [(gold_p99(server), gold_p99(server, bronze)) for _ in rounds]
        unloaded, flooded = np.median(pairs, axis=0).tolist()
        measure = "Gold's p99 in a 10x flood of bronze, over its unloaded p99"
        for p99, tiers, target in [
            (flooded, "", 3),
            (without_tiers, ", tiers off", None),
        ]:
            detail = f"{p99:,.1f} ms against {unloaded:,.1f} ms"
            yield Figure(SLOW, measure + tiers, p99 / unloaded, "x", detail, at_most=target)

        with ThreadPoolExecutor() as pool:
            loads = [of(tier, 2 * capacity, 5) for tier in WEIGHTS]
            running = pool.submit(load_together, tael, server, *loads)
            shares = _shares_between(server, turn_of(settings), 4 * turn_of(settings))
            running.result()
        error = max(
            abs(share / weight - 1) for share, weight in zip(shares, WEIGHTS.values(), strict=True)
        )
        detail = " : ".join(f"{share:.2f}" for share in shares)
        yield Figure(
            SLOW, "Saturated tiers' distance from 5 : 3 : 1", 100 * error, "%", detail, at_most=10
        )


def server_suite(settings: Settings) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        if settings.chosen(STANDARD["xgb"]):
            yield from _http_figures(settings, Path(name))
        if not settings.workloads:
            yield from _overload_figures(settings, Path(name))
        for workload in settings.chosen(STANDARD["dcn"]):
            yield from batching_figures(settings, workload)
