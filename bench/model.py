"""A model file with the rows to time it on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Feed = dict[str, Array]

# The name under which a forest's rows are fed. Tael needs none for a model with one input.
ROWS = "rows"


class BenchError(Exception):
    """The benchmark cannot go on, for a reason that the user can act on."""


@dataclass(frozen=True)
class Model:
    path: Path
    is_forest: bool

    @property
    def format(self) -> str:
        return {".json": "xgboost", ".ubj": "xgboost", ".txt": "lightgbm"}.get(
            self.path.suffix, "onnx"
        )

    @property
    def rows_path(self) -> Path:
        return self.path.with_name(f"{self.path.stem}_rows.npy")

    @property
    def inputs_folder(self) -> Path:
        return self.path.with_name(f"{self.path.stem}_inputs")

    @property
    def sample_path(self) -> Path:
        """A few rows for a network, by input name, with padding where it takes any."""
        return self.path.with_suffix(".npz")

    def derived(self, suffix: str) -> Path:
        """Where to keep a file made from this one. A changed model gets a new name."""
        status = self.path.stat()
        folder = self.path.parent / "derived"
        folder.mkdir(exist_ok=True)
        return folder / f"{self.path.stem}-{status.st_size}-{int(status.st_mtime)}{suffix}"

    def input_files(self, batch: int) -> dict[str, Path]:
        """The rows that calls of this size go round, by input name."""
        if self.is_forest:
            return {ROWS: self.rows_path}
        folder = self.inputs_folder / str(batch)
        return {path.stem: path for path in sorted(folder.glob("*.npy"))}


def has_rows(files: dict[str, Path]) -> bool:
    """False for such inputs as a graph's nodes and its edges, which make one call as they are."""
    return len({len(np.load(path, mmap_mode="r")) for path in files.values()}) <= 1


def feeds_of(files: dict[str, Path], batch: int) -> list[Feed]:
    """The calls that `tael bench` makes of these files: rows in order, wrapping round."""
    arrays = {name: np.load(path) for name, path in files.items()}
    if not has_rows(files):
        return [arrays]
    rows = len(next(iter(arrays.values())))
    return [
        {
            name: np.take(array, np.arange(first, first + batch), axis=0, mode="wrap")
            for name, array in arrays.items()
        }
        for first in range(0, rows, batch)
    ]
