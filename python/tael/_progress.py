"""Shows how far a long job has come."""

import sys
import time
from collections.abc import Callable

# It takes the stage, the rows so far and, if it is known, the share from 0 to 1.
Show = Callable[[str, int, float | None], object]
# None shows a line on a terminal or in a notebook, True shows it anywhere, and False nowhere.
Progress = Show | bool | None

_QUIET_SECONDS = 1.0


class ProgressLine:
    """One line of standard error. Unless it was asked for, it waits until the job seems long."""

    def __init__(self, wanted: Progress) -> None:
        self._wanted = wanted
        self._shown_from = time.monotonic() + (_QUIET_SECONDS if wanted is None else 0)
        self._width = 0

    def __enter__(self) -> Show:
        if callable(self._wanted):
            return self._wanted
        is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        return self._show if self._wanted or (self._wanted is None and is_watched) else _ignore

    def __exit__(self, *_: object) -> None:
        if self._width > 0:
            print(f"\r{'':{self._width}}\r", end="", file=sys.stderr, flush=True)

    def _show(self, stage: str, rows: int, share: float | None) -> None:
        if time.monotonic() < self._shown_from:
            return
        line = f"{stage}: {rows:,} rows"
        if share is not None:
            line = f"[{'#' * int(20 * share):20}] {share:4.0%}  {line}"
        self._width = max(self._width, len(line))
        print(f"\r{line:{self._width}}", end="", file=sys.stderr, flush=True)


def _ignore(*_: object) -> None:
    pass
