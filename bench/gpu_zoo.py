"""The zoo on the GPU from pinned memory to pinned memory, beside PyTorch.

Exporting and compiling take minutes of the CPU, and timing takes seconds of the GPU. So each model
has a process of its own. Several get ready at once, and then each is timed while the others wait.
A model that crashes its process, or leaves CUDA unusable there, also spoils no other.
"""

import multiprocessing
import os
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

from bench.agreement import ZOO_TOLERANCE, check_scores, gaps
from bench.gpu import FLOAT16_TOLERANCE, built_engine, on_gpu, race_on_gpu, scores_of_both_devices
from bench.model import BenchError, Model, feeds_of
from bench.records import Comparison, Failure
from bench.settings import Settings
from bench.timing import Contender
from bench.workloads.catalog import GPU_INT8, GPU_RECURRENT, GPU_ZOO, ZOO, Workload
from bench.zoo import reason_for, surviving

# FP16's error grows with a network's depth. Tael may be this many times as far from the FP32 result
# as PyTorch's own FP16 is.
ERROR_FACTOR = 3

READY_SECONDS = 420
ROW_SECONDS = 120


@dataclass
class Heat:
    """One batch size, with its outputs checked and its peers ready to be timed."""

    model: Model
    engine: Path
    batch: int
    peers: dict[str, Contender] = field(default_factory=dict)
    not_run: dict[str, str] = field(default_factory=dict)


def _heats(settings: Settings, workload: Workload, batches: list[int]) -> Iterator[Heat]:
    from bench.gpu_peers import COMPILED, EAGER, GRAPHED, on_device, pytorch_peer
    from bench.workloads.network import network_of

    model = settings.store.model(workload, batches)
    engine = built_engine(settings, model, workload.precision)
    network = network_of(workload)
    feeds = {n: network.in_order(feeds_of(model.input_files(n), n)[0]) for n in batches}
    module = on_device(network.module, in_half=False)
    exact = {n: pytorch_peer(EAGER, module, feed).scores() for n, feed in feeds.items()}
    in_half = workload.precision != "fp32"
    module = on_device(module, in_half)

    names = [GRAPHED] if "compile" in settings.without else [COMPILED, GRAPHED]
    for batch, feed in feeds.items():
        eager = pytorch_peer(EAGER, module, feed)
        least = FLOAT16_TOLERANCE if in_half else ZOO_TOLERANCE
        tolerance = max(least, ERROR_FACTOR * gaps(eager.scores(), exact[batch]).max())
        if tolerance > 1:
            raise BenchError("PyTorch's own FP16 is too far from its FP32 to check anything")
        if workload.precision == "fp16":
            scores = on_gpu(settings).scores(engine, feed)
        else:
            scores = scores_of_both_devices(settings, engine, feed)
        if workload.precision != "int8":  # Only a gate, on real data, can say how near that is.
            check_scores(f"Tael on {workload.name}, {batch} rows,", scores, exact[batch], tolerance)

        heat = Heat(model, engine, batch)
        if "peers" not in settings.without:
            heat.peers[EAGER] = eager.contender()
            for name in names:
                try:
                    peer = pytorch_peer(name, module, feed)
                    check_scores("it", peer.scores(), exact[batch], tolerance)
                    heat.peers[name] = peer.contender()
                except Exception as error:  # PyTorch's compiler has many errors of its own.
                    heat.not_run[name] = reason_for(error)
            if COMPILED not in names:
                heat.not_run[COMPILED] = "not asked for"
        yield heat


def _rows(
    settings: Settings, workload: Workload, batches: list[int], parent: Connection
) -> Iterator[Comparison]:
    heats: list[Heat] = []
    try:
        for heat in _heats(settings, workload, batches):
            heats.append(heat)
    finally:  # Those that got ready are timed even if a later one did not.
        parent.send("ready")
        parent.recv()
        for heat in heats:
            target = workload.targets.get(heat.batch, 1)
            row = race_on_gpu(settings, heat.model, heat.batch, heat.peers, heat.engine, target)
            if settings.profile:
                files = heat.model.input_files(heat.batch)
                steps = on_gpu(settings).bench(heat.engine, files, heat.batch, "--profile")
                print(steps, file=sys.stderr, flush=True)
            yield replace(row, not_run=heat.not_run)


def _work(settings: Settings, workload: Workload, batches: list[int], parent: Connection) -> None:
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    for row in surviving(workload, batches, partial(_rows, settings, workload, batches, parent)):
        parent.send(row)


class Worker:
    """The process of one model, as its parent sees it."""

    def __init__(self, settings: Settings, workload: Workload) -> None:
        self._name = workload.name
        self._batches = settings.batches or list(workload.targets)
        context = multiprocessing.get_context("spawn")
        self._pipe, other_end = context.Pipe()
        arguments = (settings, workload, self._batches, other_end)
        self._process = context.Process(target=_work, args=arguments)
        self._process.start()
        other_end.close()
        self._problem = ""

    def _receive(self, seconds: float) -> Comparison | Failure | None:
        try:
            if self._pipe.poll(seconds):
                message: Comparison | Failure = self._pipe.recv()
                return message
            self._problem = "it took too long"
        except EOFError:
            self._problem = "its process ended early"
        self.end()
        return None

    def await_ready(self, deadline: float) -> None:
        self._receive(max(0, deadline - time.monotonic()))

    def rows(self) -> Iterator[Comparison | Failure]:
        if not self._problem:
            self._pipe.send("go")
        for batch in self._batches:
            row = None if self._problem else self._receive(ROW_SECONDS)
            yield row or Failure(self._name, batch, self._problem)
        self.end()

    def end(self) -> None:
        self._process.kill()
        self._process.join()


def _race_all(settings: Settings, waiting: list[Workload]) -> Iterator[Comparison | Failure]:
    at_once = len(os.sched_getaffinity(0))
    for first in range(0, len(waiting), at_once):
        workers = [Worker(settings, workload) for workload in waiting[first : first + at_once]]
        try:
            deadline = time.monotonic() + READY_SECONDS
            for worker in workers:
                worker.await_ready(deadline)
            for worker in workers:
                yield from worker.rows()
        finally:
            for worker in workers:
                worker.end()


def gpu_zoo_suite(settings: Settings) -> Iterator[Comparison | Failure]:
    """The GPU's own zoo, and any of the CPU's that is named and that PyTorch can run."""
    plain = {n: w for n, w in ZOO.items() if w.export and not w.export.source and not w.tool}
    others = plain if settings.workloads else {}
    return _race_all(settings, settings.chosen(*(GPU_ZOO | GPU_INT8 | others).values()))


def gpu_recurrent_suite(settings: Settings) -> Iterator[Comparison | Failure]:
    return _race_all(settings, settings.chosen(*GPU_RECURRENT.values()))
