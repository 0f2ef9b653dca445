"""Resident kernels in float16: a row of a small network, and a new tick of a stream."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from bench.compare import check_scores
from bench.gpu import FLOAT16_TOLERANCE, built_engine, on_gpu
from bench.model import BenchError, Model, feeds_of
from bench.records import Figure
from bench.settings import Settings
from bench.tables import number
from bench.ticks import build_timer, median_times, time_ticks
from bench.workloads import STANDARD

INTERVAL_US = 25
ROW_P99_US = 5.5
TICK_P99_US = 6
SECONDS_FACTOR = 20  # A p99 needs thousands of calls.

MODES = {
    "carried": f"carried state, a tick every {INTERVAL_US} µs",
    "window": "sliding window, a tick after each `prepare()`",
}


def _row(settings: Settings, model: Model) -> Figure:
    engine, files = built_engine(settings, model, in_half=True), model.input_files(1)
    launched = on_gpu(settings)
    resident = replace(launched, flags=(*launched.flags, "--resident"))
    feed = feeds_of(files, 1)[0]
    if resident.scores(engine, feed).tobytes() != launched.scores(engine, feed).tobytes():
        raise BenchError(f"the resident kernel's score for {model.path.stem} has other bits")
    paced = resident.contender(engine, files, 1, "--interval", INTERVAL_US)
    schedule = replace(settings.schedule, seconds=SECONDS_FACTOR * settings.schedule.seconds)
    times = schedule.race({"Tael": paced})["Tael"]
    measure = f"p99, a row every {INTERVAL_US} µs"
    detail = f"p50 {number(times.p50_us)}"
    return Figure(model.path.stem, measure, times.p99_us, " µs", detail, at_most=ROW_P99_US)


def _tick(settings: Settings, model: Model, timer: Path, mode: str) -> Figure:
    engine = built_engine(settings, model, in_half=True)
    seconds = SECONDS_FACTOR * settings.schedule.seconds
    command = (timer, engine, f"mode={mode}")
    on_cpu = time_ticks(*command, 0, 1, 0)
    launched = time_ticks(*command, seconds / 10, 1, INTERVAL_US, "device=cuda")
    resident = (*command, seconds, 1, INTERVAL_US, "device=cuda", "resident=true")
    times = median_times([time_ticks(*resident) for _ in range(settings.schedule.rounds)])

    who = f"the resident kernel's tick of {model.path.stem}"
    check_scores(who, np.array(times.score), np.array(on_cpu.score), FLOAT16_TOLERANCE)
    if times.score != launched.score:
        raise BenchError(f"{who} has other bits than a launched one")
    detail = f"p50 {number(times.p50)}, or {number(launched.p50)} launched"
    detail += f"; {number(times.between)} between ticks"
    measure = f"p99, {MODES[mode]}"
    return Figure(model.path.stem, measure, times.p99, " µs", detail, at_most=TICK_P99_US)


def resident_suite(settings: Settings) -> Iterator[Figure]:
    for workload in settings.chosen(STANDARD["mlp"]):
        yield _row(settings, settings.store.model(workload, [1]))
    for workload in settings.chosen(STANDARD["lstm"]):
        with TemporaryDirectory() as folder:
            timer = build_timer(settings, Path(folder))
            for mode in MODES:
                yield _tick(settings, settings.store.model(workload, [1]), timer, mode)
