"""Tael on the GPU: networks beside PyTorch, and forests beside Tael's own CPU threads."""

import os
import subprocess
from collections.abc import Iterator
from dataclasses import replace

from bench.compare import check_scores
from bench.model import Array, BenchError, Feed, Model, feeds_of
from bench.program import Program
from bench.records import Comparison, describe_machine
from bench.settings import Settings
from bench.timing import Contender
from bench.workloads import STANDARD, VARIANTS, Workload

FOREST_BATCHES = [65_536]
PYTORCH_TOLERANCE = 1e-4


def describe_gpu_machine() -> str:
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader", "--id=0"]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return f"no GPU, with {describe_machine()}"
    name, driver = answer.strip().split(", ")
    return f"{name} (driver {driver}), with {describe_machine()}"


def _on_gpu(settings: Settings) -> Program:
    return replace(settings.tael, flags=("--device", "cuda", "--threads", "1"))


def _on_all_cores(settings: Settings) -> Program:
    return replace(settings.tael, flags=("--threads", str(len(os.sched_getaffinity(0)))))


def _scores_of_both_devices(settings: Settings, model: Model, feed: Feed) -> Array:
    scores = _on_gpu(settings).scores(model.path, feed)
    if scores.tobytes() != _on_all_cores(settings).scores(model.path, feed).tobytes():
        raise BenchError(f"the GPU's scores for {model.path.name} are not the CPU's, bit for bit")
    return scores


def _race(settings: Settings, model: Model, batch: int, peers: dict[str, Contender]) -> Comparison:
    tael = _on_gpu(settings).contender(model.path, model.input_files(batch), batch)
    times = settings.schedule.race({"Tael": tael} | peers)
    own = times.pop("Tael")
    others = {name: (each.p50_us, each.p99_us) for name, each in times.items()}
    return Comparison(model.path.stem, batch, own.p50_us, own.p99_us, others, target=1)


def _forest(settings: Settings, workload: Workload) -> Iterator[Comparison]:
    batches = settings.batches or FOREST_BATCHES
    model = settings.store.model(workload, batches)
    cpu = _on_all_cores(settings)
    for batch in batches:
        files = model.input_files(batch)
        _scores_of_both_devices(settings, model, feeds_of(files, batch)[0])
        peer = {f"Tael on {cpu.flags[-1]} CPU threads": cpu.contender(model.path, files, batch)}
        yield _race(settings, model, batch, peer)


def _network(settings: Settings, workload: Workload) -> Iterator[Comparison]:
    from bench.gpu_peers import pytorch_peers  # Forests need no PyTorch.

    batches = settings.batches or list(workload.targets)
    model = settings.store.model(workload, batches)
    module = settings.store.networks().WORKLOADS[workload.name].model()
    for batch in batches:
        feed = feeds_of(model.input_files(batch), batch)[0]
        scores = _scores_of_both_devices(settings, model, feed)
        peers = pytorch_peers(module, feed)
        for name, peer in peers.items():
            who = f"Tael on {workload.name}, {batch} rows, beside {name},"
            check_scores(who, scores, peer.scores(), PYTORCH_TOLERANCE)
        yield _race(settings, model, batch, {name: p.contender() for name, p in peers.items()})


def gpu_suite(settings: Settings) -> Iterator[Comparison]:
    """The standard workloads, and any other shape that is asked for by name."""
    variants = [each for each in VARIANTS.values() if each.name in settings.workloads]
    for workload in (*settings.chosen(*STANDARD.values()), *variants):
        yield from (_forest if workload.is_forest else _network)(settings, workload)
