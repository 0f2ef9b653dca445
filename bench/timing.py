"""Times contenders in turns, so that a slow spell of the machine falls on all of them."""

import gc
import os
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from typing import Any


@dataclass(frozen=True)
class Timing:
    p50_us: float
    p99_us: float

    def less(self, overhead: "Timing") -> "Timing":
        """Without a fixed cost of calling. Noise may not take it below a twentieth."""
        cost = min(overhead.p50_us, 0.95 * self.p50_us)
        return Timing(self.p50_us - cost, self.p99_us - cost)


# Makes calls for about so many seconds.
Contender = Callable[[float], Timing]


def python_contender(call: Callable[[Any], Any], arguments: Sequence[Any]) -> Contender:
    """Goes round the arguments, so that no branch predictor learns one row's path."""
    rotation = cycle(arguments)

    def time_calls(seconds: float) -> Timing:
        times = []
        deadline = time.perf_counter() + seconds
        gc.disable()
        try:
            for argument in rotation:
                start = time.perf_counter()
                call(argument)
                end = time.perf_counter()
                times.append((end - start) * 1e6)
                if end > deadline:
                    break
        finally:
            gc.enable()
        # The first calls find the caches as the last contender left them.
        warm = sorted(times[(len(times) + 8) // 10 :])
        return Timing(statistics.median(warm), warm[int(0.99 * len(warm))])

    return time_calls


@dataclass(frozen=True)
class Schedule:
    rounds: int
    seconds: float  # For each contender in a round.

    def race(self, contenders: dict[str, Contender]) -> dict[str, Timing]:
        """Each one's median round. Where single calls take seconds, there are fewer rounds."""
        seen: dict[str, list[Timing]] = {name: [] for name in contenders}
        deadline = time.monotonic() + max(5, 3 * self.rounds * self.seconds * len(contenders))
        for _ in range(self.rounds):
            for name, contender in contenders.items():
                seen[name].append(contender(self.seconds))
            if time.monotonic() > deadline:
                break
        return {
            name: Timing(
                statistics.median(each.p50_us for each in timings),
                statistics.median(each.p99_us for each in timings),
            )
            for name, timings in seen.items()
        }


class Disturbance:
    """Tells whether other programs have taken time from work that should keep one core busy."""

    def __init__(self) -> None:
        self._start = os.times()

    def happened(self) -> bool:
        now = os.times()
        lost = now.elapsed - self._start.elapsed - (sum(now[:4]) - sum(self._start[:4]))
        return lost > 0.05 + 0.15 * (now.elapsed - self._start.elapsed)


@contextmanager
def on_cores(count: int) -> Iterator[None]:
    """Keeps this thread, and the programs that it starts, on the last `count` cores."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[-count:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
