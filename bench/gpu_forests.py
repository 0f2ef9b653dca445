"""Forests on the GPU beside NVIDIA's nvForest, from pinned memory to pinned memory."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bench.agreement import TYPICAL_GAP, gaps
from bench.gpu import race_on_gpu, scores_of_both_devices
from bench.model import ROWS, Array, BenchError, Model, feeds_of
from bench.records import Comparison, Failure
from bench.settings import Settings
from bench.timing import python_contender
from bench.workloads.catalog import STANDARD, VARIANTS, Workload
from bench.zoo import surviving

BATCHES = [1, 64, 4096, 65_536, 1_048_576]
TARGET = 2
MOST_CALLS = 64  # That the peer goes round.
CHECKED_ROWS = 65_536


class NvForest:
    """Tuned for these calls, with its copies."""

    def __init__(self, forest: Any, calls: list[Array]) -> None:
        import cupy
        import cupyx

        self.calls = [cupyx.empty_like_pinned(rows) for rows in calls]
        for pinned, rows in zip(self.calls, calls, strict=True):
            pinned[:] = rows
        self._stream = cupy.cuda.get_current_stream()
        self._rows = cupy.asarray(calls[0])
        self._forest = forest.optimize(data=self._rows, predict_method="predict_proba")
        self._scores = cupyx.empty_like_pinned(self._forest.predict_proba(self._rows).get())

    def copy(self, rows: Array) -> None:
        """The least that any engine must do."""
        self._rows.set(rows)
        self._stream.synchronize()

    def scores(self, rows: Array) -> Array:
        self._rows.set(rows)
        scores: Array = self._forest.predict_proba(self._rows).get(out=self._scores)
        return scores


def _load(model: Model) -> Any:
    """In float32, which is its quickest, even where the library adds in float64."""
    try:
        import nvforest
    except ImportError as error:
        raise BenchError(f"{error}; pip install nvforest-cu13") from error
    kind = {"xgboost": "xgboost_json", "lightgbm": "lightgbm"}[model.format]
    return nvforest.load_model(model.path, model_type=kind, device="gpu", precision="single")


def _rows(settings: Settings, workload: Workload, batches: list[int]) -> Iterator[Comparison]:
    model = settings.store.model(workload, batches)
    forest = _load(model)
    for batch in batches:
        calls = [feed[ROWS] for feed in feeds_of(model.input_files(batch), batch)[:MOST_CALLS]]
        peer = NvForest(forest, calls)
        checked = calls[0][:CHECKED_ROWS]
        scores = scores_of_both_devices(settings, model.path, {ROWS: checked})
        gap = np.median(gaps(peer.scores(peer.calls[0])[:CHECKED_ROWS], scores))
        if gap > TYPICAL_GAP:
            raise BenchError(f"nvForest is typically off by {gap:.3g}")
        peers = {"nvForest": python_contender(peer.scores, peer.calls)}
        row = race_on_gpu(settings, model, batch, peers, model.path, TARGET)
        copy = python_contender(peer.copy, peer.calls)(settings.schedule.seconds)
        yield replace(row, floor=copy.p50_us if batch >= CHECKED_ROWS else None)


def gpu_forests_suite(settings: Settings) -> Iterator[Comparison | Failure]:
    """The standard forests, or those that are named."""
    batches = settings.batches or BATCHES
    for workload in settings.chosen(
        *(STANDARD | (VARIANTS if settings.workloads else {})).values()
    ):
        if workload.is_forest:
            yield from surviving(workload, batches, partial(_rows, settings, workload, batches))
