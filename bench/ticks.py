"""One new tick through the C API, beside ONNX Runtime's run of the whole window."""

import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from bench.model import feeds_of
from bench.peers import PEERS
from bench.records import Figure
from bench.settings import Settings
from bench.tables import number
from bench.timing import on_cores, python_contender
from bench.workloads.catalog import STANDARD

LEAD = 20.0
WAYS = {
    "Window, `prepare()` between ticks": ("window", True),
    "Window, all in the tick": ("window", False),
    "Carried state, `prepare()` between ticks": ("carried", True),
    "Carried state, all in the tick": ("carried", False),
}


class TickTimes(NamedTuple):
    """What ticks.c prints."""

    p50: float
    p99: float
    p999: float
    between: float
    score: float


def time_ticks(*command: object) -> TickTimes:
    return TickTimes(*map(float, subprocess.check_output([str(word) for word in command]).split()))


def median_times(runs: list[TickTimes]) -> TickTimes:
    return TickTimes(*map(statistics.median, zip(*runs, strict=True)))


def build_timer(settings: Settings, folder: Path) -> Path:
    source, program = Path(__file__).with_name("ticks.c"), folder / "ticks"
    library = settings.tael.path.parents[1] / "lib"
    flags = [f"-I{source.parents[1]}/include", f"-L{library}", f"-Wl,-rpath,{library}", "-ltael"]
    subprocess.run(["cc", "-O2", source, "-o", program, *flags], check=True)
    return program


def ticks_suite(settings: Settings) -> Iterator[Figure]:
    for workload in settings.chosen(STANDARD["lstm"]):
        model = settings.store.model(workload, [1])
        peer = next(peer for peer in PEERS if peer.package == "onnxruntime").load(model)
        windows = [peer.argument(feed) for feed in feeds_of(model.input_files(1), 1)]
        seconds = 20 * settings.schedule.seconds  # A p99.9 needs thousands of ticks.
        theirs: list[float] = []
        ours: dict[str, list[TickTimes]] = {way: [] for way in WAYS}
        with TemporaryDirectory() as folder, on_cores(1):
            timer = build_timer(settings, Path(folder))
            for _ in range(settings.schedule.rounds):
                theirs.append(python_contender(peer.call, windows)(seconds).p50_us)
                for way, (mode, prepares) in WAYS.items():
                    words = [timer, model.path, f"mode={mode}", seconds, int(prepares), 0]
                    ours[way].append(time_ticks(*words))

        medians = {way: median_times(ours[way]) for way in WAYS}
        for way, (p50, p99, p999, between, _) in medians.items():
            detail = f"p99 {number(p99)}, p99.9 {number(p999)}"
            detail += f"; {number(between)} between ticks" if WAYS[way][1] else ""
            yield Figure(workload.name, f"{way}: p50", p50, " µs", detail)
        whole, tick = statistics.median(theirs), next(iter(medians.values()))[0]
        measure = "Lead of a prepared tick over the whole window"
        detail = f"ONNX Runtime takes {number(whole)} µs"
        yield Figure(workload.name, measure, whole / tick, "x", detail, at_least=LEAD)
