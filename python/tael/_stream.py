from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tael._native import Ticks


class Stream:
    """One sequence of ticks, as `Model.stream` gives it."""

    def __init__(self, ticks: Ticks) -> None:
        self._ticks = ticks

    def tick(self, values: ArrayLike) -> NDArray[Any]:
        """Takes one tick, and gives the model's first output for it, flat."""
        return self._ticks.tick(np.ascontiguousarray(values, dtype=np.float32))

    def prepare(self) -> None:
        """Does the work for the next tick that does not need it. `tick` does it otherwise."""
        self._ticks.prepare()

    def reset(self) -> None:
        """Forgets every tick."""
        self._ticks.reset()

    @property
    def warm(self) -> bool:
        """Whether the last prediction had a whole window of real ticks."""
        return self._ticks.warm()
