"""Twelve windows over a history of payments, from a CSV file to a CSV file, beside polars.

Run as a program, this is the peer: it takes the two files, and prints its seconds.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from bench.decisions import require_disk
from bench.model import BenchError
from bench.program import usage_of
from bench.records import Figure
from bench.settings import Settings
from bench.windows import TWELVE_WINDOWS, write_folder

NAME = "backfill"
COLUMNS = {"TRANSACTION_ID": "id", "CUSTOMER_ID": "card", "TERMINAL_ID": "shop"}
COLUMNS |= {"TX_AMOUNT": "amount", "TX_DATETIME": "time"}


def _by_polars(source: str, target: str) -> list[float]:
    """The seconds of the whole, and of the windows alone."""
    import polars as pl

    start = time.perf_counter()
    payments = pl.read_csv(source, schema_overrides={"time": pl.Datetime}).with_columns(one=1)
    read = time.perf_counter()
    windows = {}
    for key in ("card", "shop"):
        for length in ("1d", "7d", "30d"):
            windows[f"{key}_count_{length}"] = pl.col.one.rolling_sum_by("time", length).over(key)
            windows[f"{key}_mean_{length}"] = pl.col.amount.rolling_mean_by("time", length).over(
                key
            )
    features = payments.select("id", **windows)
    computed = time.perf_counter()
    features.write_csv(target)
    return [time.perf_counter() - start, computed - read]


def _check(payments: pd.DataFrame, ours: Path, theirs: Path) -> None:
    """polars lets a payment see later ones of the same second, so those rows are left out."""
    tied = payments.duplicated(["card", "time"], False) | payments.duplicated(
        ["shop", "time"], False
    )
    if not np.allclose(pd.read_csv(ours)[~tied], pd.read_csv(theirs)[~tied], rtol=1e-9):
        raise BenchError("the features differ from those of polars")


def _written_figure(settings: Settings, folder: Path, history: Path, state: Path) -> Figure:
    command: list[str | Path] = [settings.tael.path, "backfill", folder, history, "--state", state]
    start = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status != 0:
        raise BenchError("tael backfill --state failed")
    size = (state / "state.db").stat().st_size
    detail = f"a state of {size / 1e6:.0f} MB, in {seconds:.0f} s"
    measure = "Written by `--state`, over the state's size"
    return Figure(NAME, measure, 512 * usage.ru_oublock / size, "x", detail, at_most=3)


def backfill_suite(settings: Settings) -> Iterator[Figure]:
    import polars as pl

    data = settings.shared / "data/card-transactions-simulated/transactions.csv.gz"
    if not data.exists():
        raise BenchError(f"{data} is missing; TAEL_SHARED names another place")
    payments = pd.read_csv(data, usecols=list(COLUMNS), parse_dates=["TX_DATETIME"])
    payments = payments.rename(columns=COLUMNS)
    one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        require_disk(work)
        history, ours, theirs = (work / f"{part}.csv" for part in ("history", "ours", "theirs"))
        payments.to_csv(history, index=False)
        folder = write_folder(work / "twelve", TWELVE_WINDOWS)
        command: list[str | Path] = [settings.tael.path, "backfill", folder, history, "-o", ours]
        peer = [*one_core, sys.executable, "-m", __name__, str(history), str(theirs)]
        own_times, peer_times = [], []
        for _ in range(3):
            own_times.append(usage_of([*one_core, *command]).seconds)
            peer_times.append(
                json.loads(subprocess.check_output(peer, cwd=Path(__file__).parents[1]))
            )
        _check(payments, ours, theirs)
        own, (whole, windows) = min(own_times), min(peer_times)
        detail = f"{own:.2f} s against {whole:.2f} s, of which its windows take {windows:.2f} s"
        measure = f"Lead over polars on {len(payments):,} payments, on one core"
        yield Figure(NAME, measure, whole / own, "x", detail, at_least=1.5)
        yield _written_figure(settings, folder, history, work / "state")

        length = payments.time.max() - payments.time.min() + pd.Timedelta("1s")
        later = (
            payments.assign(id=payments.id + i * len(payments), time=payments.time + i * length)
            for i in range(-10, 0)
        )
        pl.from_pandas(pd.concat(later)).write_csv(history)
        alone, together = usage_of([*one_core, *command]), usage_of(command)
        measure = "Memory for ten times the payments, on one core"
        yield Figure(
            NAME, measure, alone.peak_megabytes, " MB", f"{alone.seconds:.1f} s", at_most=200
        )
        measure = f"Speed of those on {len(os.sched_getaffinity(0))} cores, over one"
        detail = f"{together.seconds:.1f} s, in {together.peak_megabytes:.0f} MB"
        yield Figure(NAME, measure, alone.seconds / together.seconds, "x", detail)


if __name__ == "__main__":
    print(json.dumps(_by_polars(*sys.argv[1:])))
