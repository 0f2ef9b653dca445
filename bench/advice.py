"""The overnight run of examples/advice: every client through `tael decide`."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.model import BenchError
from bench.program import Usage, usage_of
from bench.records import Figure
from bench.settings import Settings
from examples.advice.clients import simulate

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/advice"
DISTINCT = 10_000


def advice_suite(settings: Settings) -> Iterator[Figure]:
    cores = len(os.sched_getaffinity(0))
    header, rows = simulate(DISTINCT, seed=4)[0].to_csv(index=False).split("\n", 1)
    repeats = max(settings.csv_rows // DISTINCT, 10)

    def decide(work: Path, times: int, threads: int) -> Usage:
        (work / "clients.csv").write_text(f"{header}\n{rows * times}")
        script = '"$0" decide "$1" "$2" --threads "$3" | grep -c \'"portfolio"\' > "$4"'
        words = [settings.tael.path, EXAMPLE, work / "clients.csv", threads, work / "count"]
        usage = usage_of(["sh", "-c", script, *words])
        if int((work / "count").read_text()) != times * DISTINCT:
            raise BenchError("some clients were given no portfolio")
        return usage

    with tempfile.TemporaryDirectory() as name:
        alone, tenth = (decide(Path(name), repeats // 10, threads) for threads in (1, cores))
        whole = decide(Path(name), repeats, cores)
    count = repeats * DISTINCT
    detail = f"{count / whole.seconds:,.0f} a second"
    yield Figure("advice", f"{count:,} clients on {cores} cores", whole.seconds, " s", detail)
    detail = f"{alone.seconds:.1f} s against {tenth.seconds:.1f} s, for a tenth of them"
    yield Figure("advice", "Speed over one core", alone.seconds / tenth.seconds, "x", detail)
    detail = f"{whole.peak_megabytes:.1f} MB against {tenth.peak_megabytes:.1f} MB"
    growth = whole.peak_megabytes / tenth.peak_megabytes
    yield Figure("advice", "Peak memory, over a tenth's", growth, "x", detail, at_most=1.1)
