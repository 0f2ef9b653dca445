"""The server: its cost beside nginx's, its latency, and how it behaves when overloaded."""

import json
import re
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.model import BenchError, feeds_of
from bench.program import Program
from bench.records import Figure
from bench.servers import (
    Report,
    Server,
    body_of,
    load,
    load_together,
    nginx_server,
    record_requests,
    tael_server,
)
from bench.settings import Settings
from bench.slow_model import write_slow
from bench.workloads import STANDARD

SLOW = "2 ms model"
SLOW_MICROSECONDS = 2000
DEADLINE_MS = 50
WEIGHTS = {"gold": 5, "silver": 3, "bronze": 1}
WINDOWS_US = (1, 100, 500, 2000)
BURST = 32


def _turn(settings: Settings) -> float:
    """Seconds of load. A p99 needs far more calls than a median does."""
    return 10 * settings.schedule.seconds


def _whole(report: Report) -> Report:
    if report["failures"]:
        raise BenchError(f"some requests failed: {report['failures']}")
    return report


def _http_figures(settings: Settings, folder: Path) -> Iterator[Figure]:
    tael = settings.tael
    model = settings.store.model(STANDARD["xgb"], [1])
    rows = np.load(model.rows_path)[:1000]
    feeds = [{"features": row[None]} for row in rows]
    path = "/v2/models/xgb/infer"
    turn = ["--seconds", _turn(settings)]
    infer = [path, "--requests", record_requests(folder / "xgb.jsonl", feeds), *turn]
    rounds = range(settings.schedule.rounds)

    def saturate(server: Server) -> tuple[float, float]:
        before = server.cpu_seconds()
        report = _whole(load(tael, server, *infer))
        return report["answered_per_second"], 1e6 * (server.cpu_seconds() - before) / report[
            "answered"
        ]

    with tael_server(tael, folder, model.path) as ours, nginx_server(folder) as nginx:
        served = json.loads(ours.call("POST", path, body_of({"features": rows})))["outputs"][0]
        if not np.array_equal(
            np.float32(served["data"]), tael.scores(model.path, {"features": rows}).ravel()
        ):
            raise BenchError("the server's scores differ from those of tael run")
        (rate, cost), (peer_rate, peer_cost) = np.median(
            [[saturate(ours), saturate(nginx)] for _ in rounds], axis=0
        ).tolist()
        detail = f"{rate:,.0f} against {peer_rate:,.0f}"
        yield Figure("xgb", "Requests a second, over nginx's", rate / peer_rate, "x", detail, 0.5)
        detail = f"{cost:.1f} µs against {peer_cost:.1f} µs"
        yield Figure(
            "xgb", "The same, by the server's CPU time", peer_cost / cost, "x", detail, 0.5
        )

        half = ["--rate", rate / 2, "--poisson"]
        pairs = [
            [
                _whole(load(tael, ours, *each, *half))["p99_ms"]
                for each in (infer, ["/v2/health/live", *turn])
            ]
            for _ in rounds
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


def _slow_model(tael: Program, folder: Path) -> Path:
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

    def traffic(turns: float, *flags: object) -> list[object]:
        return [
            "/v2/models/slow/infer",
            "--requests",
            requests,
            "--seconds",
            turns * _turn(settings),
            *flags,
        ]

    def of(tier: str, rate: float, turns: float) -> list[object]:
        return traffic(
            turns, "--rate", rate, "--poisson", "-H", f"Tael-Tenant: {tier}", "--connections", 1000
        )

    def gold_p99_in_a_flood(server: Server) -> float:
        gold, _ = load_together(
            tael, server, of("gold", capacity / 10, 6), of("bronze", 10 * capacity, 6)
        )
        return float(_whole(gold)["p99_ms"])

    with tael_server(tael, folder, model) as server:
        capacity = _whole(load(tael, server, *traffic(2, "--connections", 4)))[
            "answered_per_second"
        ]
        flood = ["--rate", 10 * capacity, "--poisson", "--deadline-ms", DEADLINE_MS]
        load(tael, server, *traffic(1, *flood))
        before = server.resident_megabytes()
        report = load(tael, server, *traffic(5, *flood))
        in_time = report["in_time"] / report["seconds"]
        detail = f"{in_time:,.0f} of {capacity:,.0f} a second, within {DEADLINE_MS} ms"
        yield Figure(
            SLOW,
            "Capacity delivered in time, offered 10x",
            100 * in_time / capacity,
            "%",
            detail,
            90,
        )
        growth = server.resident_megabytes() - before
        detail = f"from {before:.1f} MB, over {report['requests']:,} requests"
        yield Figure(SLOW, "Growth of memory meanwhile", growth, "MB", detail, at_most=1)

        unloaded = _whole(load(tael, server, *of("gold", capacity / 10, 6)))["p99_ms"]
        without_tiers = gold_p99_in_a_flood(server)

    tenants = folder / "tenants.yaml"
    tenants.write_text(json.dumps({"tenants": [{"name": tier, "tier": tier} for tier in WEIGHTS]}))
    with tael_server(tael, folder, model, "--tenants", tenants) as server:
        measure = "Gold's p99 in a 10x flood of bronze, over its unloaded p99"
        for p99, tiers, target in [
            (gold_p99_in_a_flood(server), "", 3),
            (without_tiers, ", tiers off", None),
        ]:
            detail = f"{p99:,.1f} ms against {unloaded:,.1f} ms"
            yield Figure(SLOW, measure + tiers, p99 / unloaded, "x", detail, at_most=target)

        with ThreadPoolExecutor() as pool:
            loads = [of(tier, 2 * capacity, 5) for tier in WEIGHTS]
            running = pool.submit(load_together, tael, server, *loads)
            shares = _shares_between(server, _turn(settings), 4 * _turn(settings))
            running.result()
        error = max(
            abs(share / weight - 1) for share, weight in zip(shares, WEIGHTS.values(), strict=True)
        )
        detail = " : ".join(f"{share:.2f}" for share in shares)
        yield Figure(
            SLOW, "Saturated tiers' distance from 5 : 3 : 1", 100 * error, "%", detail, at_most=10
        )


def _batching_figures(settings: Settings, folder: Path) -> Iterator[Figure]:
    tael = settings.tael
    model = settings.store.model(STANDARD["dcn"], [64])
    (folder / "repository/dcn/1").mkdir(parents=True)
    shutil.copy(model.path, folder / "repository/dcn/1/model.onnx")
    requests = record_requests(folder / "dcn.jsonl", feeds_of(model.input_files(64), 1))
    infer = ["/v2/models/dcn/infer", "--requests", requests, "--seconds", _turn(settings)]
    settings_of = {"none": None, "adaptive": {}} | {
        f"{window} µs": {"max_queue_delay_microseconds": window} for window in WINDOWS_US
    }

    explicit = ["--model-control-mode=explicit", "--load-model=dcn"]
    with tael_server(tael, folder, folder / "repository", *explicit) as server:
        config = json.loads(server.call("GET", "/v2/models/dcn/config")) | {"max_batch_size": 256}

        def measure(name: str, *flags: object) -> Report:
            chosen = json.dumps(config | {"dynamic_batching": settings_of[name]})
            server.call(
                "POST", "/v2/repository/models/dcn/load", {"parameters": {"config": chosen}}
            )
            return _whole(load(tael, server, *infer, *flags))

        rate = 0.8 * measure("none")["answered_per_second"]
        for traffic, flag in [("steady", "--poisson"), (f"bursts of {BURST}", f"--burst={BURST}")]:
            mean = {name: measure(name, "--rate", rate, flag)["mean_ms"] for name in settings_of}
            adaptive, unbatched = mean.pop("adaptive"), mean.pop("none")
            best = min(mean, key=lambda window: mean[window])
            detail = (
                f"{adaptive:.2f} ms against {mean[best]:.2f} ms with {best}, "
                f"and {unbatched:.2f} ms unbatched, at {rate:,.0f} a second"
            )
            name = f"Adaptive batching's mean latency over the best window's, {traffic}"
            yield Figure("dcn", name, adaptive / mean[best], "x", detail)


def server_suite(settings: Settings) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        if settings.chosen(STANDARD["xgb"]):
            yield from _http_figures(settings, Path(name))
        if not settings.workloads:
            yield from _overload_figures(settings, Path(name))
        if settings.chosen(STANDARD["dcn"]):
            yield from _batching_figures(settings, Path(name))


def gpu_server_suite(settings: Settings) -> Iterator[Figure]:
    program = replace(settings.tael, flags=("--device", "cuda"))
    with tempfile.TemporaryDirectory() as name:
        yield from _batching_figures(replace(settings, tael=program), Path(name))
