"""`tael load`, and the server under it."""

import http.server
import json
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import libraries
import pytest
from served_models import (
    add_scale,
    ensemble_config,
    rows,
    step,
    train_xgboost,
    write_config,
    write_lookup,
    write_scale,
)
from servers import json_request, wait_until

from bench.slow_model import write_slow


def load(tael, port, path, *flags):
    done = tael.attempt("load", f"127.0.0.1:{port}{path}", *flags, "--json")
    report = json.loads(done.stdout)
    assert done.returncode == (3 if report["failures"] else 0), done.stderr
    return report


@pytest.fixture
def sleeper():
    """The port of a server that takes 20 ms for each request, one at a time, and when they came."""
    arrivals = []
    turn = threading.Lock()

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            arrivals.append(time.monotonic())
            with turn:
                time.sleep(0.02)
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")

        def log_message(self, *_):
            pass

    class Server(http.server.ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server.server_port, arrivals
        server.shutdown()


@pytest.mark.sanitized
@pytest.mark.parametrize("flags", [[], ["--binary", "--batch-size", 2]])
def test_a_table_is_replayed_at_a_rate(tael, serve, tmp_path, flags):
    model = tmp_path / "credit.json"
    train_xgboost(model, names=list("abcde"))
    (tmp_path / "rows.csv").write_text("id;E;D;C;B;A\n" + "x;1,5;2;NA;4;5\n" * 4)
    server = serve(model)
    data = ["--data", tmp_path / "rows.csv", "--model", model, *flags]
    report = load(
        tael,
        server.ports["http"],
        "/v2/models/credit/infer",
        *data,
        "--rate",
        200,
        "--seconds",
        0.25,
    )
    assert report["requests"] == report["answered"] == 50
    assert 0 < report["p50_ms"] <= report["p99_ms"] <= report["max_ms"]
    stats = server.get("/v2/models/credit/stats").json()["model_stats"][0]
    assert stats["inference_count"] == 51 * (2 if flags else 1)  # With the first, which is a try.


@pytest.mark.sanitized
def test_recorded_requests_in_bursts_and_their_failures(tael, serve, tmp_path):
    server = serve(write_lookup(tmp_path / "lookup.onnx"))
    good, bad = ({"rows": [{"index": index}]} for index in (1, 9))
    (tmp_path / "log.jsonl").write_text(f"{json.dumps(good, indent=1)}\r\n\r\n{json.dumps(bad)}")
    flags = ["--requests", tmp_path / "log.jsonl", "--rate", 100, "--burst", 10, "--seconds", 0.2]
    report = load(tael, server.ports["http"], "/v2/models/lookup/infer", *flags)
    assert (report["answered"], report["failures"]) == (10, {"400": 10})


def test_latency_counts_from_when_a_request_was_due(tael, sleeper):
    port, _ = sleeper
    report = load(tael, port, "/", "--rate", 200, "--seconds", 0.1, "--connections", 1)
    # The twentieth is due at 95 ms, and cannot be answered before 400 ms.
    assert report["answered"] == 20 and report["max_ms"] >= 305


def test_the_search_stops_below_what_the_server_can_do(tael, sleeper):
    port, _ = sleeper
    url = f"127.0.0.1:{port}/"
    done = tael.attempt("load", url, "--p99-ms", 10, "--rate", 4, "--seconds", 0.05)
    assert done.returncode == 3 and "not even one request a second" in done.stderr
    report = load(tael, port, "/", "--p99-ms", 300, "--rate", 320, "--seconds", 0.05)
    # No more than 17 requests fit in the 50 ms of a trial and the 300 ms after it.
    assert 1 <= report["rate"] <= 340 and report["p99_ms"] <= 302


def test_requests_that_wait_for_the_network_thread_count_as_queued(tael, serve, tmp_path):
    server = serve(write_scale(tmp_path / "scale.onnx"), "--threads", 1)
    (tmp_path / "request.json").write_text(json.dumps(json_request(x=rows(200))))
    flags = ["--requests", tmp_path / "request.json", "--connections", 64, "--seconds", 0.5]
    load(tael, server.ports["http"], "/v2/models/scale/infer", *flags)
    assert server.metrics()["tael_queue_depth"] > 0.5


def test_mistakes_are_reported_before_any_load(tael, serve, tmp_path):
    server = serve(write_scale(tmp_path / "scale.onnx"))
    url = f"localhost:{server.ports['http']}/v2/models/scale/infer"
    assert "Give --data or --requests" in tael.refusal("load", url)
    (tmp_path / "rows.csv").write_text("a,b,c\n1,2,3\n1,two,3\n")
    assert "rows.csv: line 3" in tael.refusal("load", url, "--data", tmp_path / "rows.csv")
    assert "line 1: expected a whole request" in tael.refusal(
        "load", url, "--requests", tmp_path / "rows.csv"
    )
    assert "unknown model" in tael.refusal(
        "load", url.replace("scale", "x"), "--data", tmp_path / "rows.csv"
    )
    assert "is not a URL" in tael.refusal("load", "grpc://localhost")


@pytest.mark.long
def test_saturated_tiers_share_five_to_three_to_one(tael, serve, tmp_path):
    """Each tier always has requests waiting, so the shares hold however busy the machine is."""
    weights = {"gold": 5, "silver": 3, "bronze": 1}
    tenants = {
        "tiers": [{"name": name, "weight": weight} for name, weight in weights.items()],
        "tenants": [{"name": name, "tier": name} for name in weights],
    }
    (tmp_path / "tenants.yaml").write_text(json.dumps(tenants))
    (tmp_path / "request.json").write_text(json.dumps(json_request(x=rows(1, 4))))
    model = write_slow(tmp_path / "slow.onnx", layers=24)
    server = serve(model, "--tenants", tmp_path / "tenants.yaml", "--threads", 1)

    def answered():
        metrics = server.metrics()
        return [
            metrics[f'tael_tenant_request_seconds_count{{tenant="{t}",tier="{t}"}}']
            for t in weights
        ]

    with ThreadPoolExecutor() as pool:
        for tier in weights:
            flags = ["--requests", tmp_path / "request.json", "-H", f"Tael-Tenant: {tier}"]
            flags += ["--connections", 100, "--seconds", 8, "--timeout-secs", 120]
            pool.submit(load, tael, server.ports["http"], "/v2/models/slow/infer", *flags)
        wait_until(lambda: server.queued("slow") > 250)
        before = answered()
        time.sleep(4)
        counts = [after - start for after, start in zip(answered(), before, strict=True)]
    for count, weight in zip(counts, weights.values(), strict=True):
        assert count / sum(counts) == pytest.approx(weight / 9, rel=0.1, abs=1 / sum(counts))


@pytest.fixture(scope="module")
def perf_analyzer():
    """From an older tritonclient, as today's builds need a newer C library than Debian 12 has."""
    wheels = ["tritonclient==2.41.0", "nvidia-cuda-runtime-cu12==12.3.101"]
    folder = libraries.install(wheels, libraries.ALONE)
    return [
        "env",
        f"LD_LIBRARY_PATH={folder}/nvidia/cuda_runtime/lib",
        folder / "bin/perf_analyzer",
    ]


@pytest.mark.long
@pytest.mark.parametrize(
    ("model", "protocol", "flags"),
    [
        ("scale", "http", ["-b", "4", "--concurrency-range", "2"]),
        (
            "credit",
            "http",
            ["--async", "--input-tensor-format", "json", "--output-tensor-format", "json"],
        ),
        ("scale", "grpc", ["--shared-memory", "system"]),
        ("pipeline", "grpc", ["--streaming", "--async", "--concurrency-range", "4"]),
    ],
)
def test_perf_analyzer(perf_analyzer, serve, tmp_path, model, protocol, flags):
    add_scale(tmp_path, config="dynamic_batching {}")
    write_config(tmp_path / "pipeline", ensemble_config([step("scale", {"x": "a"}, {"y": "b"})]))
    train_xgboost(tmp_path / "credit.json")
    server = serve(tmp_path)
    command = [
        *perf_analyzer,
        "-m",
        model,
        "-i",
        protocol,
        "-u",
        f"127.0.0.1:{server.ports[protocol]}",
    ]
    command += ["--measurement-interval", "200", "--stability-percentage", "999", *flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "infer/sec" in done.stdout and "Execution count" in done.stdout
