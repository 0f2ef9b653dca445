"""Resident kernels in float16: a row of a small network, and a new tick of a stream."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from bench.agreement import check_scores
from bench.gpu import FLOAT16_TOLERANCE, built_engine, on_gpu
from bench.model import BenchError, Model, feeds_of
from bench.records import Figure
from bench.settings import Settings
from bench.tables import number
from bench.ticks import build_timer, median_times, time_ticks
from bench.timing import Contender
from bench.workloads.catalog import STANDARD

INTERVAL_US = 25
ROW_P99_US = 5.5
TICK_P99_US = 6
SECONDS_FACTOR = 20  # A p99 needs thousands of calls.

MODES = {
    "carried": f"carried state, a tick every {INTERVAL_US} µs",
    "window": "sliding window, a tick after each `prepare()`",
}


def _row(settings: Settings, model: Model) -> Figure:
    engine, files = built_engine(settings, model, "fp16"), model.input_files(1)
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


def _pytorch_ticks(settings: Settings, model: Model) -> dict[str, Contender]:
    """With carried state, which is less work than any sliding window."""
    from bench.gpu_peers import TickByTick, pytorch_peers
    from bench.workloads.network import network_of

    whole = network_of(STANDARD[model.path.stem]).module
    stepper = TickByTick(whole.recurrent, whole.head)
    feed = feeds_of(model.input_files(1), 1)[0]
    ticks = list(feed["window"].swapaxes(0, 1).copy())
    expected = settings.tael.scores(model.path, feed)
    peers = pytorch_peers(stepper, {"x": ticks[0].copy()}, in_half=True)
    for name, peer in peers.items():
        stepper.forget()
        last = [peer.scores(tick) for tick in ticks][-1]
        check_scores(f"{name}, tick by tick,", last, expected, FLOAT16_TOLERANCE)
    return {name: peer.contender() for name, peer in peers.items()}


def _tick(
    settings: Settings, model: Model, timer: Path, mode: str, peers: dict[str, Contender]
) -> Iterator[Figure]:
    engine = built_engine(settings, model, "fp16")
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
    yield Figure(model.path.stem, measure, times.p99, " µs", detail, at_most=TICK_P99_US)

    peer, theirs = min(settings.schedule.race(peers).items(), key=lambda each: each[1].p99_us)
    detail = f"{peer}: p99 {number(theirs.p99_us)}, p50 {number(theirs.p50_us)}"
    measure = f"Lead at p99, {MODES[mode].partition(',')[0]}"
    yield Figure(model.path.stem, measure, theirs.p99_us / times.p99, "x", detail, at_least=1)


def resident_suite(settings: Settings) -> Iterator[Figure]:
    for workload in settings.chosen(STANDARD["mlp"]):
        yield _row(settings, settings.store.model(workload, [1]))
    for workload in settings.chosen(STANDARD["lstm"]):
        model = settings.store.model(workload, [1])
        peers = _pytorch_ticks(settings, model)
        with TemporaryDirectory() as folder:
            timer = build_timer(settings, Path(folder))
            for mode in MODES:
                yield from _tick(settings, model, timer, mode, peers)
