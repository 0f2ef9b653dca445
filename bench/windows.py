"""What a window costs on a busy key in every store, and what a decision costs Redis."""

import http.client
import json
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bench.decisions import check_counts, require_disk
from bench.model import BenchError
from bench.records import Figure
from bench.servers import Server, answered_whole, free_port, load, tael_server, turn_of
from bench.settings import Settings
from bench.sizing import REPLICA_CPU, SHARD_CPU, SHARD_MEMORY

CREDIT = Path(__file__).resolve().parents[1] / "examples/credit"
MONTH = 30 * 86400
QUIET_EVENTS, QUIET_SHOPS = 100, 200
REQUESTS = 10 * QUIET_SHOPS
CARDS = 2000

INPUTS = """name: pay
customer: card
inputs: {card: string, shop: string, amount: number, time: timestamp}
otherwise: approve
features:
"""
EVERY_KIND = INPUTS + "".join(
    f"  {name}: {{{window}, by: shop, window: 30d}}\n"
    for name, window in {
        "count": "count: payments",
        "sum": "sum: amount",
        "mean": "mean: amount",
        "least": "min: amount",
        "most": "max: amount",
        "cards": "distinct: card",
        "decayed": "sum: amount, half_life: 7d",
    }.items()
)
TWELVE_WINDOWS = INPUTS + "".join(
    f"  {key}_{kind}_{days}d: {{{kind}: {of}, by: {key}, window: {days}d}}\n"
    for key in ("card", "shop")
    for days in (1, 7, 30)
    for kind, of in (("count", "payments"), ("mean", "amount"))
)
THIRTEEN_WINDOWS = TWELVE_WINDOWS + "  shops_7d: {distinct: shop, by: card, window: 7d}\n"


def write_folder(folder: Path, yaml: str) -> Path:
    folder.mkdir()
    (folder / "decision.yaml").write_text(yaml)
    return folder


def _payments(shops: Any, first: float, last: float, cards: int) -> pd.DataFrame:
    random = np.random.default_rng(len(shops))
    return pd.DataFrame(
        {
            "card": random.integers(cards, size=len(shops)).astype(str),
            "shop": np.asarray(shops).astype(str),
            "amount": random.lognormal(3.7, 0.6, len(shops)).round(2),
            "time": np.linspace(first, last, len(shops)).round(3),
        }
    )


@dataclass(frozen=True)
class Redis:
    port: int

    @property
    def flags(self) -> list[str]:
        return ["--store", "redis", "--redis", f"redis://127.0.0.1:{self.port}"]

    def __call__(self, *words: str) -> str:
        command = ["redis-cli", "-p", str(self.port), *words]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    def total(self, pattern: str) -> float:
        """Of the fields of INFO that match."""
        return sum(map(float, re.findall(rf"^(?:{pattern}):(\S+)", self("INFO"), re.MULTILINE)))

    def cpu_seconds(self) -> float:
        return self.total("used_cpu_sys|used_cpu_user")

    def start_syncing(self) -> None:
        self("CONFIG", "SET", "appendonly", "yes", "appendfsync", "always")
        while self.total("aof_rewrite_in_progress|aof_rewrite_scheduled"):
            time.sleep(0.1)


@contextmanager
def _redis(folder: Path) -> Iterator[Redis]:
    folder.mkdir()
    redis = Redis(free_port())
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(redis.port), "--save", ""]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        try:
            while redis("PING") != "PONG":
                if process.poll() is not None:
                    raise BenchError("redis-server did not start")
            yield redis
        finally:
            process.kill()


def _ratio(store: str, measure: str, busy: float, quiet: float, unit: str, events: int) -> Figure:
    detail = f"{busy:,.0f}{unit} against {quiet:,.0f}{unit}"
    measure = f"{measure}, at a key of {events:,} events over one of {QUIET_EVENTS}"
    return Figure(store, measure, busy / quiet, "x", detail, at_most=2)


def _bytes_moved(server: Server) -> int:
    counts = re.findall(r"[rw]char: (\d+)", Path(f"/proc/{server.pid}/io").read_text())
    return sum(map(int, counts))


def _await_quiet(server: Server) -> None:
    """A server begins by searching all of its state for what has expired. No key causes that."""
    last = 0
    while (moved := _bytes_moved(server)) - last > 100_000:
        last = moved
        time.sleep(1)


def _costs(server: Server, redis: Redis | None, path: str, rows: pd.DataFrame) -> list[float]:
    """Microseconds of CPU and bytes for each request: to and from Redis, or else the state."""

    def so_far() -> list[float]:
        if redis:
            moved = redis.total("total_net_input_bytes|total_net_output_bytes")
            return [1e6 * (server.cpu_seconds() + redis.cpu_seconds()), moved]
        return [1e6 * server.cpu_seconds(), _bytes_moved(server)]

    before = so_far()
    with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
        for inputs in rows.to_dict("records"):
            connection.request("POST", path, json.dumps({"inputs": inputs}))
            reply = connection.getresponse()
            if b"approve" not in (body := reply.read()):
                raise BenchError(f"{path} answered {reply.status}: {body[:300]!r}")
    time.sleep(1.5)  # For the work that a store puts off.
    return [(after - first) / len(rows) for first, after in zip(before, so_far(), strict=True)]


def _busy_key_figures(settings: Settings, work: Path) -> Iterator[Figure]:
    """The requests come at the busy key's own pace, so its window slides through its history."""
    events = settings.csv_rows
    pace = MONTH / events
    end = time.time() - 3 * REQUESTS * pace
    quiet_shops = np.arange(QUIET_SHOPS)
    parts = [np.tile(quiet_shops, QUIET_EVENTS), ["busy"] * events]
    history = pd.concat(_payments(shops, end - MONTH, end, events // 10) for shops in parts)
    history.reset_index(drop=True).to_csv(work / "history.csv", index_label="id")
    folder = write_folder(work / "every-kind", EVERY_KIND)
    last = end + REQUESTS * pace
    asked = [
        _payments(shops, end, last, events // 10)
        for shops in (["busy"] * REQUESTS, np.repeat(quiet_shops, REQUESTS // QUIET_SHOPS))
    ]

    decision = settings.tael.python_package().Decision(folder)
    decision.decide(history, progress=False)
    microseconds = []
    for rows in asked:
        start = time.process_time()
        decision.decide(rows, progress=False)
        microseconds.append(1e6 * (time.process_time() - start) / len(rows))
    del decision
    yield _ratio("in memory", "CPU", microseconds[0], microseconds[1], " µs", events)

    with _redis(work / "busy-redis") as shared:
        for store, redis in (("embedded", None), ("Redis", shared)):
            flags = redis.flags if redis else ["--state", str(work / store)]
            settings.tael("backfill", folder, work / "history.csv", *flags)
            flags = ["--state", str(work / store), *(redis.flags if redis else [])]
            with tael_server(settings.tael, work, folder, *flags) as server:
                _await_quiet(server)
                ways = {"a decision": ("/v1/decisions/pay", asked)}
                if not redis:  # A dry run never uses the cache. With Redis there is none.
                    still = [rows.assign(time=last) for rows in asked]
                    ways["an uncached read"] = "/v1/decisions/pay/dry-run", still
                for way, (path, both) in ways.items():
                    busy, quiet = (_costs(server, redis, path, rows) for rows in both)
                    yield _ratio(store, f"CPU of {way}", busy[0], quiet[0], " µs", events)
                    if way == "a decision":
                        yield _ratio(store, "Bytes it moves", busy[1], quiet[1], " B", events)


def _shard_figures(settings: Settings, work: Path) -> Iterator[Figure]:
    """Each card and each shop has had a payment a day for a month. Redis syncs every write."""
    name, now = "13 windows on Redis", time.time()
    shops = np.random.default_rng(0).integers(CARDS, size=30 * CARDS)
    _payments(shops, now - MONTH, now, CARDS).to_csv(work / "month.csv", index_label="id")
    rows = _payments(shops[1:], now, now + 60, CARDS).to_dict("records")
    (work / "requests.jsonl").write_text("".join(json.dumps({"inputs": r}) + "\n" for r in rows))
    folder = write_folder(work / "thirteen", THIRTEEN_WINDOWS)
    with _redis(work / "shard") as redis:
        settings.tael("backfill", folder, work / "month.csv", *redis.flags)
        redis.start_syncing()
        flags = [folder, "--state", work / "replica", *redis.flags]
        with tael_server(settings.tael, work, *flags) as server:

            def so_far() -> list[float]:
                totals = map(redis.total, ["used_cpu_sys", "used_memory"])
                return [redis.cpu_seconds(), server.cpu_seconds(), *totals]

            before = so_far()
            pace = ["--connections", 64, "--seconds", 2 * turn_of(settings)]
            requests = ["/v1/decisions/pay", "--requests", work / "requests.jsonl"]
            count = answered_whole(load(settings.tael, server, *requests, *pace))["answered"]
            time.sleep(0.5)  # Ids shrink to their answers a moment later.
            shard, replica, kernel, memory = np.subtract(so_far(), before) / count
            check_counts(server, count)
        detail = f"over {count:,} decisions; {1e6 * kernel:.0f} µs of it in the kernel"
        yield Figure(name, SHARD_CPU, 1e6 * shard, " µs", detail, at_most=150)
        yield Figure(name, REPLICA_CPU, 1e6 * replica, " µs")
        yield Figure(name, SHARD_MEMORY, memory, " B")

        redis("FLUSHALL")
        applicants = CREDIT / "applicants.csv"
        settings.tael("decide", CREDIT, applicants, "--state", work / "credit", *redis.flags)
        sizes = [int(redis("MEMORY", "USAGE", key)) for key in redis("KEYS", "tael:i:*").split()]
        expiry_entry = 40  # MEMORY USAGE leaves it out.
        measure = "The largest id with its answer, of the credit example"
        yield Figure(name, measure, max(sizes) + expiry_entry, " B", at_most=400)


def windows_suite(settings: Settings) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        require_disk(Path(name))
        yield from _shard_figures(settings, Path(name))
        yield from _busy_key_figures(settings, Path(name))
