"""The credit example as a lender would run it: over HTTP, with every decision synced to disk."""

import json
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from bench.model import BenchError
from bench.records import Figure
from bench.servers import Report, Server, answered_whole, load, tael_server, turn_of
from bench.settings import Settings
from examples.credit.made_up import FOLDER as EXAMPLE
from examples.credit.made_up import card_holders

NAME = "credit decision"
RATE = 5000
CUSTOMERS = 20_000
TREES, DEPTH = 200, 6
GROUP_SIZE = 100
DECLINED = 0.2


def _write_decision(folder: Path, settings: Settings) -> Path:
    """The example with a larger model, and a cut-off that declines a fifth. Gives requests."""
    import pandas as pd
    import xgboost

    data = settings.shared / "data/credit-taiwan/UCI_Credit_Card.csv.gz"
    if not data.exists():
        raise BenchError(f"{data} is missing; TAEL_SHARED names another place")
    holders = pd.DataFrame(islice(card_holders(seed=1), CUSTOMERS))
    clients = pd.read_csv(data)
    options = {"objective": "binary:logistic", "max_depth": DEPTH, "eta": 0.05, "nthread": 1}
    model = xgboost.train(
        options, xgboost.DMatrix(clients[holders.columns], clients.iloc[:, -1]), TREES
    )
    margins = model.inplace_predict(holders, predict_type="margin")
    points = 600 - 20 / np.log(2) * (np.log(50) + margins)
    cut_off = np.quantile(points, DECLINED)

    shutil.copytree(EXAMPLE, folder)
    model.save_model(folder / "model.json")
    just_passing = np.argsort(points)[int(DECLINED * CUSTOMERS) :][:GROUP_SIZE]
    holders.iloc[just_passing].to_csv(folder / "reference.csv", index=False)
    yaml = (folder / "decision.yaml").read_text()
    yaml = yaml.replace("points < 510", f"points < {cut_off}")
    (folder / "decision.yaml").write_text(yaml.replace("review, reasons_from: risk", "review"))

    # With no id, each gets a random one, which is the worst case for the index of ids.
    customers = holders.index.map("c{}".format)
    rows = holders.assign(customer=customers, product="card", amount=5000, AGE=40)
    requests = folder.with_suffix(".jsonl")
    requests.write_text("".join(json.dumps({"inputs": r}) + "\n" for r in rows.to_dict("records")))
    return requests


def sync_milliseconds(folder: Path) -> float:
    """The median time to overwrite one page and sync it."""
    times = []
    with tempfile.TemporaryFile(dir=folder) as file:
        for _ in range(200):
            start = time.perf_counter()
            os.pwrite(file.fileno(), os.urandom(4096), 0)
            os.fdatasync(file.fileno())
            times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times)


def require_disk(folder: Path) -> None:
    kind = subprocess.run(["stat", "-fc", "%T", folder], capture_output=True, text=True).stdout
    if kind.strip() in ("tmpfs", "ramfs"):
        raise BenchError(f"{folder} is in memory; TMPDIR must name a folder on a disk")


def metric_total(metrics: str, series: str) -> float:
    return sum(map(float, re.findall(rf"^{series}.* (\S+)$", metrics, re.MULTILINE)))


def check_counts(server: Server, answered: int) -> float:
    """Returns the share that was declined."""
    metrics = server.call("GET", "/metrics").decode()
    if metric_total(metrics, "tael_decisions_total") < answered:
        raise BenchError("some answers were not new decisions")
    if metric_total(metrics, "tael_decision_fallbacks_total") > 0:
        raise BenchError("some answers were fallbacks")
    return metric_total(metrics, 'tael_decisions_total.*"decline"') / answered


def decisions_suite(settings: Settings) -> Iterator[Figure]:
    run = 8 * turn_of(settings)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        require_disk(folder)
        requests = _write_decision(folder / "credit", settings)
        os.sync()
        sync = sync_milliseconds(folder)
        flags = [folder / "credit", "--state", folder / "state"]
        with tael_server(settings.tael, folder, *flags, cores=2) as server:

            def offer(seconds: float, *pace: object) -> Report:
                path = ["/v1/decisions/credit", "--requests", requests, "--seconds", seconds]
                return answered_whole(load(settings.tael, server, *path, *pace))

            flat_out = offer(run, "--connections", 256)  # First, so that the caches are full.
            steady = ["--rate", RATE, "--poisson", "--connections", 256]
            short = offer(run, *steady)
            memory, written = server.resident_megabytes(), server.written_kilobytes()
            long = offer(10 * run, *steady)
            growth = server.resident_megabytes() - memory
            written = (server.written_kilobytes() - written) / long["answered"]
            health = load(settings.tael, server, "/v2/health/live", "--seconds", run, *steady)
            declined = check_counts(server, sum(r["answered"] for r in (short, long, flat_out)))

    detail = f"{declined:.0%} declined, with reasons against {GROUP_SIZE} rows"
    yield Figure(NAME, "Most a second", flat_out["answered_per_second"], "", detail, RATE)
    for report, seconds in ((short, run), (long, 10 * run)):
        detail = f"{report['p99_ms']:.1f} ms, with p50 {report['p50_ms']:.1f} and a sync {sync:.1f}"
        measure = f"p99 at {RATE:,} a second for {seconds:g} s, over 1 ms and three syncs"
        yield Figure(NAME, measure, report["p99_ms"] / (1 + 3 * sync), "x", detail, at_most=1)
    measure = "The health check's p99 at that rate, over the same"
    detail = f"{health['p99_ms']:.1f} ms, with p50 {health['p50_ms']:.1f}"
    yield Figure(NAME, measure, answered_whole(health)["p99_ms"] / (1 + 3 * sync), "x", detail)
    yield Figure(NAME, "Written to the disk for each", written, " KB", "in the longer run")
    detail = f"from {memory:.1f} MB, over {long['answered']:,} decisions"
    yield Figure(NAME, "Growth of memory in the longer run", growth, " MB", detail, at_most=5)
