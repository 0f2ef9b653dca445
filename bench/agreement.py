"""How close Tael's outputs must be to a peer's before its time counts."""

from collections.abc import Callable

import numpy as np

from bench.model import Array, BenchError, Feed
from bench.workloads.catalog import Workload

FOREST_TOLERANCE = 2e-6
NETWORK_TOLERANCE = 1e-5
# Every layer of the zoo's networks has results of about 1, so rounding adds up through them.
ZOO_TOLERANCE = 1e-4

# Enough for a peer that rounds thresholds or sums to float32, and not for one that is misused.
TYPICAL_GAP = 1e-4

# A value near the middle of two steps of an 8-bit grid may go either way, and later layers spread
# the difference. For results of about 1 a step is 0.03.
QUANTISED_TYPICAL_GAP = 0.03
QUANTISED_TOLERANCE = 0.25


def gaps(scores: Array, expected: Array) -> Array:
    """Absolute for scores up to 1, and relative above. NaN counts as infinitely far."""
    if scores.size != expected.size:
        return np.array([np.inf])
    gap = np.abs(scores.ravel() - expected.ravel()) / np.maximum(1, np.abs(expected.ravel()))
    return np.where(np.isnan(gap), np.inf, gap)


def check_scores(who: str, scores: Array, expected: Array, tolerance: float) -> None:
    gap = gaps(scores, expected).max()
    if gap > tolerance:
        raise BenchError(f"{who} is off by {gap:.3g}, where {tolerance:g} is allowed")


def typical_gap_allowed(workload: Workload) -> float:
    return QUANTISED_TYPICAL_GAP if workload.is_quantised else TYPICAL_GAP


def check_agreement(who: str, workload: Workload, scores: Array, expected: Array) -> None:
    if workload.is_quantised:
        tolerance = QUANTISED_TOLERANCE
    elif workload.export is None:
        tolerance = FOREST_TOLERANCE
    else:
        tolerance = NETWORK_TOLERANCE if workload.export.is_standard else ZOO_TOLERANCE
    check_scores(who, scores, expected, tolerance)
    if (typical := np.median(gaps(scores, expected))) > typical_gap_allowed(workload):
        raise BenchError(f"{who} is typically off by {typical:.3g}")


def scores_as_tael_defines(workload: Workload, peer: Callable[[Feed], Array], feed: Feed) -> Array:
    """The peer's scores, but for the one place where Tael differs on purpose."""
    if workload.tool == "qdynamic":  # A peer takes one scale for a call, and Tael one for a row.
        rows = range(len(next(iter(feed.values()))))
        return np.concatenate([peer({k: v[n : n + 1] for k, v in feed.items()}) for n in rows])
    return peer(feed)
