"""Tael beside the CPU peers on one model: outputs first, then times."""

import importlib.util
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from bench.agreement import check_agreement, gaps, scores_as_tael_defines, typical_gap_allowed
from bench.avx2 import with_avx2_only
from bench.floor import floor_us
from bench.model import Array, BenchError, Feed, Model, feeds_of
from bench.peers import PEERS, Peer, Predictor
from bench.records import Comparison, describe_machine
from bench.settings import Settings
from bench.timing import Contender, Disturbance, on_cores, python_contender
from bench.workloads.catalog import STANDARD, VARIANTS, Workload
from bench.workloads.forests import make_stump

CHECKED_FOREST_ROWS = 1000

# Not timed again with AVX2 only.
TOO_SLOW_TO_REPEAT = {"bert"}

SMALL_BATCHES = [2, 4, 8, 16, 32]


def empty_model_like(like: Model) -> tuple[Model, Feed]:
    if like.format != "onnx":
        stump = make_stump(like)
        return stump, feeds_of(stump.input_files(1), 1)[0]
    # ONNX for y = Relu(x) on one float, spelt out so that the onnx package is not needed.
    path = like.derived("-empty.onnx")
    tensor = b"\x12\x0a\x0a\x08\x08\x01\x12\x04\x0a\x02\x08\x01"
    graph = b"\x0a\x0c\x0a\x01x\x12\x01y\x22\x04Relu\x12\x01g"
    graph += b"\x5a\x0f\x0a\x01x" + tensor + b"\x62\x0f\x0a\x01y" + tensor
    path.write_bytes(b"\x08\x08\x3a" + bytes([len(graph)]) + graph + b"\x42\x02\x10\x11")
    return Model(path, is_forest=False), {"x": np.zeros(1, np.float32)}


@dataclass
class Field:
    """The peers of one model."""

    running: dict[Peer, Predictor] = field(default_factory=dict)
    empty_calls: dict[Peer, Contender] = field(default_factory=dict)
    not_run: dict[str, str] = field(default_factory=dict)

    def enter(self, peer: Peer, model: Model) -> None:
        try:
            empty_model, feed = empty_model_like(model)
            empty = peer.load(empty_model)
            self.empty_calls[peer] = python_contender(empty.call, [empty.argument(feed)])
            self.running[peer] = peer.load(model)
        except ImportError as error:
            self.not_run[peer.name] = f"{error.name} is not installed"
        except Exception as error:  # Each library has errors of its own.
            self.not_run[peer.name] = f"it failed to load the model ({type(error).__name__})"

    def agreed_scores(self, workload: Workload, feed: Feed) -> Array:
        """The first peer's scores. Any other that computes something else is withdrawn."""
        scores = {p: scores_as_tael_defines(workload, own, feed) for p, own in self.running.items()}
        expected = next(iter(scores.values()))
        for peer, own in scores.items():
            if np.median(gaps(own, expected)) > typical_gap_allowed(workload):
                self.not_run[peer.name] = "its scores differ from the others'"
                del self.running[peer]
        return expected


def gather_peers(model: Model, compiled: list[str], among: Sequence[Peer] = PEERS) -> Field:
    peers = Field()
    for peer in among:
        if not peer.reads(model):
            continue
        if not importlib.util.find_spec(peer.package):
            peers.not_run[peer.name] = "not installed"
        elif peer.slow_to_build and peer.package not in compiled:
            peers.not_run[peer.name] = "not asked for"
        else:
            peers.enter(peer, model)
    if all(peer.specialist for peer in peers.running):
        raise BenchError(f"no peer can run {model.path.name}: {peers.not_run}")
    return peers


def race(settings: Settings, workload: Workload, batches: list[int]) -> Iterator[Comparison]:
    model = settings.store.model(workload, batches)
    alone = "peers" in settings.without  # The outputs are still checked.
    among = [peer for peer in PEERS if peer.reads(model)][: 1 if alone else None]
    peers = gather_peers(model, settings.compiled_peers, among)

    def check(files: dict[str, Path], rows: int) -> None:
        feed = feeds_of(files, rows)[0]
        expected = peers.agreed_scores(workload, feed)
        scores = settings.tael.scores(model.path, feed)
        check_agreement(f"Tael on {workload.name}, {rows} rows,", workload, scores, expected)

    if model.is_forest:
        check(model.input_files(1), CHECKED_FOREST_ROWS)
    for batch in batches:
        files = model.input_files(batch)
        check(files, batch)
        contenders = {"Tael": settings.tael.contender(model.path, files, batch)}
        feeds = feeds_of(files, batch)
        timed = {} if alone else peers.running
        for peer, predictor in timed.items():
            arguments = [predictor.argument(feed) for feed in feeds]
            contenders[peer.name] = python_contender(predictor.call, arguments)
            contenders[f"empty {peer.name}"] = _briefly(peers.empty_calls[peer])
        with on_cores(1):
            disturbance = Disturbance()
            times = settings.schedule.race(contenders)
            disturbed = disturbance.happened()
            floor = floor_us(model, batch)
        net = {peer: times[peer.name].less(times[f"empty {peer.name}"]) for peer in timed}
        if settings.profile:
            print(settings.tael.bench(model.path, files, batch, "--profile"), file=sys.stderr)
        yield Comparison(
            workload.name,
            batch,
            times["Tael"].p50_us,
            times["Tael"].p99_us,
            peers={p.name: (t.p50_us, t.p99_us) for p, t in net.items() if not p.specialist},
            specialists={p.name: (t.p50_us, t.p99_us) for p, t in net.items() if p.specialist},
            not_run=dict(peers.not_run),
            target=workload.targets.get(batch),
            floor=floor,
            disturbed=disturbed,
        )


def _race_with_avx2(settings: Settings, workload: Workload, batches: list[int]) -> list[Comparison]:
    # The compiled peers were built for the whole processor.
    tael = replace(settings.tael, environment={"TAEL_ISA": "avx2"})
    return list(race(replace(settings, tael=tael, compiled_peers=[]), workload, batches))


def compare(settings: Settings, workload: Workload, batches: list[int]) -> Iterator[Comparison]:
    rows = list(race(settings, workload, batches))
    if "AVX-512" not in describe_machine() or workload.name in TOO_SLOW_TO_REPEAT:
        yield from rows
    elif narrow_rows := with_avx2_only(partial(_race_with_avx2, settings, workload, batches)):
        for row, narrow in zip(rows, narrow_rows, strict=True):
            yield replace(
                row,
                avx2_p50=narrow.p50,
                avx2_peers=narrow.peers | narrow.specialists,
                disturbed=row.disturbed or narrow.disturbed,
            )
    else:
        note = {"AVX2 only": "this machine cannot hide AVX-512 from the peers"}
        yield from (replace(row, not_run=row.not_run | note) for row in rows)


def _briefly(contender: Contender) -> Contender:
    return lambda seconds: contender(seconds / 10)


def standard_suite(settings: Settings) -> Iterator[Comparison]:
    for workload in settings.chosen(*STANDARD.values()):
        yield from compare(settings, workload, settings.batches or list(workload.targets))


def shapes_suite(settings: Settings) -> Iterator[Comparison]:
    for workload in settings.chosen(*VARIANTS.values()):
        yield from compare(settings, workload, settings.batches or list(workload.targets))


def small_batches_suite(settings: Settings) -> Iterator[Comparison]:
    """A few rows are held to the target for one."""
    for workload in settings.chosen(STANDARD["xgb"], STANDARD["lgb"]):
        batches = settings.batches or SMALL_BATCHES
        targets = dict.fromkeys(batches, workload.targets[1])
        yield from compare(settings, replace(workload, targets=targets), batches)
