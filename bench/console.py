"""A year of the credit example's decisions in one log, as the console and `tael report` read it."""

import json
import shutil
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from bench.model import BenchError
from bench.program import usage_of
from bench.records import Figure
from bench.servers import Server, tael_server
from bench.settings import Settings
from examples.credit.made_up import FOLDER as EXAMPLE
from examples.credit.made_up import card_holders

NAME = "long log"
DISTINCT = 2000
QUICK_MILLISECONDS = 100


def _write_log(work: Path, settings: Settings) -> None:
    """The example, with times of its own and no windows, which would only slow the writing."""
    import pandas as pd

    settings_file = Path(shutil.copytree(EXAMPLE, work / "credit")) / "decision.yaml"
    text = settings_file.read_text().replace("inputs:\n", "inputs:\n  time: timestamp\n", 1)
    lines = text.splitlines(keepends=True)
    windows = ("applications_24h", "requested_30d")
    settings_file.write_text("".join(each for each in lines if not any(w in each for w in windows)))

    places = np.arange(settings.csv_rows)
    holders = pd.DataFrame(islice(card_holders(seed=1), DISTINCT)).iloc[places % DISTINCT]
    times = (time.time() - np.linspace(365 * 86400, 0, len(places))).round()
    rows = holders.assign(
        id=places, customer=places, time=times, product="card", amount=5000, AGE=40
    )
    rows.to_csv(work / "requests.csv", index=False)
    script = '"$0" decide "$1/credit" "$1/requests.csv" --state "$1/state" > /dev/null'
    usage_of(["sh", "-c", script, settings.tael.path, work])
    rows[["id"]].assign(label=(places % 11 == 0) * 1)[::4].to_csv(
        work / "outcomes.csv", index=False
    )


def _ask(server: Server, route: str) -> tuple[Any, float]:
    """Asks as the page does, until the answer is whole. Gives the last reply and the seconds."""
    start, cursor = time.perf_counter(), ""
    while (reply := json.loads(server.call("GET", f"/console/{route}&from={cursor}")))["read"] < 1:
        cursor = reply.get("next", "")
    return reply, time.perf_counter() - start


def console_suite(settings: Settings) -> Iterator[Figure]:
    size = f"{settings.csv_rows:,} decisions"
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        _write_log(work, settings)
        state = ["--state", work / "state"]
        loading = usage_of([settings.tael.path, "outcomes", work / "outcomes.csv", *state])
        yield Figure(NAME, "Recording outcomes for a quarter of them", loading.seconds, " s", size)

        with tael_server(settings.tael, work, work / "credit", *state) as server:
            memory = server.resident_megabytes()
            history, seconds = _ask(server, "history/credit?")
            outcomes = (row for row in history["rows"] if row["topic"] == "outcome")
            if sum(sum(row["counts"]) for row in outcomes) != settings.csv_rows:
                raise BenchError("the history does not count every decision")
            yield Figure(NAME, "All of the history, after a restart", seconds, " s", size)
            growth = server.resident_megabytes() - memory
            yield Figure(
                NAME, "Growth of the server's memory", growth, " MB", f"from {memory:.0f} MB"
            )
            for measure, route in [
                ("All of the history, afterwards", "history/credit?"),
                ("The review queue", "queue/credit?"),
                ("A search for the oldest customer", "records/credit?customer=0"),
                ("A search for a reason that was never given", "records/credit?reason=minor"),
            ]:
                milliseconds = 1e3 * _ask(server, route)[1]
                yield Figure(NAME, measure, milliseconds, " ms", size, at_most=QUICK_MILLISECONDS)

        flags = ["--by", "LIMIT_BAL", "--html", work / "report.html", "-o", work / "report.json"]
        report = usage_of([settings.tael.path, "report", *state, *flags])
        detail = f"{report.peak_megabytes:.0f} MB at most"
        yield Figure(NAME, "A report by month and by group", report.seconds, " s", detail)
