"""Tael on the GPU: networks beside PyTorch, and forests beside Tael's own CPU threads."""

import os
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bench.agreement import check_scores
from bench.compare import empty_model_like
from bench.model import Array, BenchError, Feed, Model, feeds_of
from bench.program import Program
from bench.records import Comparison, describe_machine
from bench.settings import Settings
from bench.timing import Contender
from bench.workloads.catalog import STANDARD, VARIANTS, Workload

FOREST_BATCHES = [65_536]
FLOAT32_TOLERANCE = 1e-4
FLOAT16_TOLERANCE = 5e-3

# By workload and batch: PyTorch's time in float16 over Tael's.
FLOAT16_TARGETS: dict[str, dict[int, float]] = {
    "mlp": {1: 4, 64: 3, 4096: 1.5},
    "dcn": {1: 3, 64: 2.4, 4096: 1.6},
    "sage": {1: 4, 16: 2.4, 256: 1.15},
    "lstm": {1: 2, 64: 1.7},
    "advisor": {1: 1.4, 32: 2},
    "bert": {1: 1.3, 32: 2.5},
}


def describe_gpu_machine() -> str:
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader", "--id=0"]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return f"no GPU, with {describe_machine()}"
    name, driver = answer.strip().split(", ")
    return f"{name} (driver {driver}), with {describe_machine()}"


def on_gpu(settings: Settings) -> Program:
    return replace(settings.tael, flags=("--device", "cuda", "--threads", "1"))


def _on_all_cores(settings: Settings) -> Program:
    return replace(settings.tael, flags=("--threads", str(len(os.sched_getaffinity(0)))))


def scores_of_both_devices(settings: Settings, model: Path, feed: Feed) -> Array:
    scores = on_gpu(settings).scores(model, feed)
    if scores.tobytes() != _on_all_cores(settings).scores(model, feed).tobytes():
        raise BenchError(f"the GPU's scores for {model.name} are not the CPU's, bit for bit")
    return scores


def race_on_gpu(
    settings: Settings,
    model: Model,
    batch: int,
    peers: dict[str, Contender],
    engine: Path,
    target: float = 1,
) -> Comparison:
    tael = on_gpu(settings).contender(engine, model.input_files(batch), batch)
    times = settings.schedule.race({"Tael": tael} | peers)
    own = times.pop("Tael")
    others = {name: (each.p50_us, each.p99_us) for name, each in times.items()}
    return Comparison(model.path.stem, batch, own.p50_us, own.p99_us, others, target=target)


def _forest(settings: Settings, workload: Workload) -> Iterator[Comparison]:
    batches = settings.batches or FOREST_BATCHES
    model = settings.store.model(workload, batches)
    cpu = _on_all_cores(settings)
    for batch in batches:
        files = model.input_files(batch)
        scores_of_both_devices(settings, model.path, feeds_of(files, batch)[0])
        peer = {f"Tael on {cpu.flags[-1]} CPU threads": cpu.contender(model.path, files, batch)}
        yield race_on_gpu(settings, model, batch, peer, model.path)


def built_engine(settings: Settings, model: Model, precision: str) -> Path:
    engine = model.derived(f"-{precision}.tael")
    settings.tael("build", model.path, "-o", engine, "--precision", precision)
    return engine


def _empty_call_us(settings: Settings, like: Model) -> float:
    empty, _ = empty_model_like(like)
    return on_gpu(settings).contender(empty.path, {}, 1)(settings.schedule.seconds).p50_us


def _network(settings: Settings, workload: Workload, in_half: bool) -> Iterator[Comparison]:
    # Forests need no PyTorch.
    from bench.gpu_floor import Ceilings
    from bench.gpu_peers import pytorch_peers
    from bench.workloads.network import network_of

    batches = settings.batches or list(workload.targets)
    model = settings.store.model(workload, batches)
    network = network_of(workload)
    engine = built_engine(settings, model, "fp16" if in_half else "fp32")
    ceilings = Ceilings.measure(in_half, _empty_call_us(settings, model))
    targets = FLOAT16_TARGETS.get(workload.name, {}) if in_half else {}
    for batch in batches:
        feed = feeds_of(model.input_files(batch), batch)[0]
        if in_half:
            scores = on_gpu(settings).scores(engine, feed)
        else:
            scores = scores_of_both_devices(settings, model.path, feed)
        peers = pytorch_peers(network.module, network.in_order(feed), in_half)
        for name, peer in peers.items():
            who = f"Tael on {workload.name}, {batch} rows, beside {name},"
            tolerance = FLOAT16_TOLERANCE if in_half else FLOAT32_TOLERANCE
            check_scores(who, scores, peer.scores(), tolerance)
        contenders = {name: peer.contender() for name, peer in peers.items()}
        row = race_on_gpu(settings, model, batch, contenders, engine, targets.get(batch, 1))
        yield replace(row, floor=ceilings.floor_us(model, feed, batch))


def _workloads(settings: Settings) -> list[Workload]:
    """The standard ones, the other shapes of network, and any other forest that is named."""
    variants = settings.chosen(*VARIANTS.values())
    variants = [each for each in variants if not each.is_forest or settings.workloads]
    return [*settings.chosen(*STANDARD.values()), *variants]


def gpu_suite(settings: Settings) -> Iterator[Comparison]:
    for workload in _workloads(settings):
        if workload.is_forest:
            yield from _forest(settings, workload)
        else:
            yield from _network(settings, workload, in_half=False)


def gpu_half_suite(settings: Settings) -> Iterator[Comparison]:
    for workload in _workloads(settings):
        if not workload.is_forest:
            yield from _network(settings, workload, in_half=True)
