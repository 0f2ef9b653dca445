"""The least time that a call of a network can take on this GPU."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass

import torch

from bench.floor import work_of
from bench.model import Feed, Model

PRODUCT_SIZE = 8192
COPY_BYTES = 256 << 20
REPEATS = 7


def _per_microsecond(amount: int, work: Callable[[], object]) -> float:
    times: list[float] = []
    for _ in range(REPEATS):
        start, end = (torch.Event("cuda", enable_timing=True) for _ in range(2))
        start.record()
        work()
        end.record()
        end.synchronize()
        times.append(1e3 * start.elapsed_time(end))
    return amount / statistics.median(times)


@dataclass(frozen=True)
class Ceilings:
    """What this GPU does in a microsecond, and the microseconds of a call that does nothing."""

    operations: float
    host_bytes: float
    launch: float

    @staticmethod
    def measure(in_half: bool, launch: float) -> "Ceilings":
        torch.backends.cuda.matmul.allow_tf32 = False
        dtype = torch.float16 if in_half else torch.float32
        matrix = torch.randn(PRODUCT_SIZE, PRODUCT_SIZE, device="cuda", dtype=dtype)
        host = torch.zeros(COPY_BYTES, dtype=torch.uint8).pin_memory()
        device = host.cuda()
        return Ceilings(
            _per_microsecond(2 * PRODUCT_SIZE**3, lambda: matrix @ matrix),
            _per_microsecond(COPY_BYTES, lambda: device.copy_(host, non_blocking=True)),
            launch,
        )

    def floor_us(self, model: Model, feed: Feed, batch: int) -> float | None:
        """A launch, and the longer of doing the arithmetic and of copying the inputs."""
        work = work_of(model)
        if work is None:
            return None
        copy = sum(array.nbytes for array in feed.values()) / self.host_bytes
        return self.launch + max(batch * work["operations"] / self.operations, copy)
