"""examples/fraud over HTTP through a burst, and its sampler at a hub."""

import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from bench.decisions import check_counts, metric_total, require_disk, sync_milliseconds
from bench.records import Figure
from bench.servers import answered_whole, load, tael_server, turn_of
from bench.settings import Settings

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/fraud"
MONTH = 30 * 86400
NODES = 2000  # Of cards, and of terminals.
DEGREE = 30  # Enough to fill all 200 slots.
HUB_EDGES = 1_000_000
RATE, BURST = 200, 10


def _payments(count: int, first: float, last: float, cards: int = NODES) -> pd.DataFrame:
    random = np.random.default_rng(int(first))
    return pd.DataFrame(
        {
            "card": random.integers(cards, size=count).astype(str),
            "terminal": random.integers(NODES, size=count).astype(str),
            "amount": random.lognormal(3.7, 0.6, count).round(2),
            "time": np.linspace(first, last, count).round(3),
        }
    )


def _prepare(settings: Settings, decision: Path, history: pd.DataFrame, work: Path) -> list[object]:
    """Loads the history, and returns what `tael serve` takes."""
    history.to_csv(work / "history.csv", index_label="id")
    state = work / f"{decision.name}-state"
    settings.tael("backfill", decision, work / "history.csv", "--state", state)
    return [decision, "--state", state]


def _as_requests(payments: pd.DataFrame, path: Path) -> Path:
    path.write_text("".join(json.dumps({"inputs": r}) + "\n" for r in payments.to_dict("records")))
    return path


def _burst_figures(settings: Settings, work: Path, now: float) -> Iterator[Figure]:
    flags = _prepare(settings, EXAMPLE, _payments(NODES * DEGREE, now - MONTH, now), work)
    sync = sync_milliseconds(work)
    seconds = 8 * turn_of(settings)
    reports = {}
    with tael_server(settings.tael, work, *flags, cores=2) as server:
        for phase, rate in [("before", RATE), ("in", BURST * RATE), ("after", RATE)]:
            payments = _payments(int(2 * rate * seconds), now, now := now + seconds)
            requests = ["--requests", _as_requests(payments, work / "requests.jsonl")]
            pace = ["--rate", rate, "--poisson", "--connections", 256, "--seconds", seconds]
            report = load(settings.tael, server, "/v1/decisions/fraud", *requests, *pace)
            reports[f"{rate:,} a second, {phase} the burst"] = answered_whole(report)
        check_counts(server, sum(each["answered"] for each in reports.values()))
    for phase, report in reports.items():
        detail = f"{report['p99_ms']:.1f} ms, with p50 {report['p50_ms']:.1f} and a sync {sync:.1f}"
        measure = f"p99 at {phase}, over 5 ms and three syncs"
        yield Figure("fraud", measure, report["p99_ms"] / (5 + 3 * sync), "x", detail, at_most=1)


def _hub_figures(settings: Settings, work: Path, now: float) -> Iterator[Figure]:
    yaml = (EXAMPLE / "decision.yaml").read_text()
    subgraph = yaml[yaml.index("  around:") : yaml.index("models:")]
    (work / "graph").mkdir()
    policy = f"{yaml[: yaml.index('features:')]}features:\n{subgraph}otherwise: approve\n"
    (work / "graph/decision.yaml").write_text(policy.replace("name: fraud", "name: graph"))

    def at_hub(count: int, first: float, last: float) -> pd.DataFrame:
        payments = _payments(count, first, last, cards=HUB_EDGES // DEGREE)
        return payments.assign(card="of-hub-" + payments.card, terminal="hub")

    parts = [_payments(NODES * DEGREE, now - MONTH, now), at_hub(HUB_EDGES, now - MONTH, now)]
    flags = _prepare(settings, work / "graph", pd.concat(parts, ignore_index=True), work)
    start = time.perf_counter()
    with tael_server(settings.tael, work, *flags) as server:
        started, memory = time.perf_counter() - start, server.resident_megabytes()

        def seconds_so_far() -> float:
            metrics = server.call("GET", "/metrics").decode()
            return metric_total(metrics, 'tael_decision_stage_seconds_sum.*"windows"')

        def microseconds_for(payments: pd.DataFrame) -> float:
            before = seconds_so_far()
            requests = ["--requests", _as_requests(payments, work / "requests.jsonl")]
            pace = ["--connections", 8, "--seconds", turn_of(settings)]
            report = load(settings.tael, server, "/v1/decisions/graph", *requests, *pace)
            return float(1e6 * (seconds_so_far() - before) / answered_whole(report)["answered"])

        rounds = [
            [microseconds_for(make(20_000, first, first + 1)) for make in (at_hub, _payments)]
            for first in now + np.arange(settings.schedule.rounds)
        ]
    hub, ordinary = np.median(rounds, axis=0).tolist()
    measure = f"A subgraph at a node of {HUB_EDGES:,} edges, over one at a node of {DEGREE}"
    yield Figure("fraud", measure, hub / ordinary, "x", f"{hub:.0f} µs against {ordinary:.0f} µs")
    yield Figure("fraud", "Start with that graph", started, " s", f"{memory:.0f} MB of memory")


def fraud_suite(settings: Settings) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        require_disk(Path(name))
        for figures in (_burst_figures, _hub_figures):
            yield from figures(settings, Path(name), time.time())
