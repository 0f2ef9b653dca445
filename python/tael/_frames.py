"""Lends data frames to a native job under paths of their own, and takes its results as a frame.

No frame is written to a file. One of polars or Arrow is read where it lies, through Arrow's C
stream interface. One of pandas, which may have no pyarrow beside it, is converted a part at a time.
"""

import datetime
import json
import logging
import os
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from tael._errors import InputError
from tael._live import comes_from
from tael._progress import Progress, ProgressLine

T = TypeVar("T")

_LIBRARIES = ("pandas", "polars", "arrow")
# NumPy's types for Arrow's formats.
_DTYPES = dict(
    zip(
        "bCcSsIiLlfg",
        ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"],
        strict=True,
    )
)
_DTYPES |= {"tsu:UTC": "datetime64[us]", "tDu": "timedelta64[us]"}


def is_path(table: Any) -> bool:
    return isinstance(table, str | os.PathLike)


def is_frame(table: Any) -> bool:
    """Whether it is a table in memory, and not one column or one row."""
    if comes_from(table, "polars", "LazyFrame") or comes_from(table, "pandas", "DataFrame"):
        return True
    is_column = hasattr(type(table), "dtype") or hasattr(type(table), "type")
    return hasattr(type(table), "__arrow_c_stream__") and not is_column


def library_of(table: Any) -> str:
    """The library in which the results for this table are given."""
    if comes_from(table, "polars"):
        return "polars"
    return "arrow" if is_frame(table) and not comes_from(table, "pandas") else "pandas"


def log_notes(notes: list[str]) -> None:
    for note in notes:
        logging.getLogger("tael").warning("%s", note)


class Job:
    """One call of a native job. What it lends stays lent until the `with` block ends."""

    def __init__(self, module: ModuleType, progress: Progress = None) -> None:
        self._module = module
        self._progress = progress
        self._loans: list[object] = []

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        self._loans.clear()

    def table(self, table: Any, name: str) -> str:
        """The path that the job reads it by. Messages call a frame by `name`. None gives ""."""
        if table is None or is_path(table):
            return str(os.fspath(table or ""))
        if comes_from(table, "polars", "LazyFrame"):
            table = table.collect()
        if comes_from(table, "pyarrow", "RecordBatchReader"):
            table = table.read_all()  # It can be read only once, and some jobs read twice.
        if comes_from(table, "pandas", "DataFrame") or isinstance(table, Mapping):
            return self._keep(*self._module.lend_columns(name, Columns(table, name)))
        if is_frame(table):
            rows = len(table) if comes_from(table, "polars") else getattr(table, "num_rows", -1)
            return self._keep(*self._module.lend_stream(name, table, rows))
        raise InputError(f"{name} must be a path or a table, not a {type(table).__name__}")

    def results(self, library: str) -> str:
        """The path that the job writes to, for `frame` to take."""
        if library not in _LIBRARIES:
            raise InputError(f"returns is pandas, polars or arrow, not {library!r}")
        self._library = library
        self._results = self._keep(*self._module.lend_results())
        return self._results

    def run(self, work: Callable[[], T]) -> T:
        """Shows the work's progress, and lets Ctrl-C or a notebook's button interrupt it."""
        with ProgressLine(self._progress) as show:
            result: T = self._module.run_listening(work, show)
        return result

    def frame(self, like: Any) -> Any:
        """The results. They take the index of `like`, if both are of pandas and of one length."""
        if self._library == "polars":
            import polars

            return polars.DataFrame(self)
        if self._library == "arrow":
            import pyarrow

            return pyarrow.table(self)
        import pandas

        columns = self._module.results_as_columns(self._results)
        frame = pandas.DataFrame({name: _series(form, values) for name, form, values in columns})
        if comes_from(like, "pandas") and len(like) == len(frame):
            frame.index = like.index
        return frame

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._module.results_as_stream(self._results)

    def _keep(self, path: str, loan: object) -> str:
        self._loans.append(loan)
        return path


class Columns:
    """A pandas frame or a dictionary of columns, as the native module reads one."""

    def __init__(self, table: Any, name: str) -> None:
        named = [(str(label), _as_column(column)) for label, column in table.items()]
        self._columns = [column for _, column in named]
        self.kinds = [(label, _kind_of(column.dtype)) for label, column in named]
        self.rows = len(self._columns[0]) if named else 0
        if any(column.shape != (self.rows,) for column in self._columns):
            raise InputError(f"every column of {name} must have one value for each row")

    def part(self, index: int, start: int, stop: int) -> Any:
        """A list of cells, or an array of numbers and one that says which are missing."""
        column, kind = self._columns[index][start:stop], self.kinds[index][1]
        if kind == "string":
            return column.tolist()
        dtype = {"timestamp": "datetime64[us]", "duration": "timedelta64[us]"}.get(kind, kind)
        if isinstance(column, np.ndarray):
            values = np.ascontiguousarray(column, dtype)
            missing = np.isnat(values) if dtype != kind else np.zeros(len(values), bool)
        else:
            missing = np.asarray(column.isna())
            values = np.zeros(len(column), dtype)
            values[~missing] = column[~missing].to_numpy(dtype)
        return values.view(np.uint8), missing.view(np.uint8)

    @staticmethod
    def spell(value: Any) -> str | None:
        """The cell that a table would hold for what is not a string, or None if it is missing."""
        plain = plain_value(value)
        if plain is None or plain != plain:
            return None
        if isinstance(plain, bool | list | dict):
            return json.dumps(plain, default=plain_value)
        if isinstance(plain, float) and plain.is_integer() and abs(plain) < 2**53:
            return str(int(plain))
        return str(plain)


def plain_value(value: Any) -> Any:
    """NumPy's and pandas' values as Python's own types have them, and times as JSON spells them."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if type(value).__name__ in ("datetime64", "timedelta64"):
        return plain_value(value.astype(f"{type(value).__name__}[us]").item())
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return f"{value // datetime.timedelta(microseconds=1)}us"
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if hasattr(value, "tolist"):
        return value.tolist()
    if value is None or isinstance(value, str | int | float | list | dict):
        return value
    return list(value) if isinstance(value, tuple) else str(value)


def _as_column(values: Any) -> Any:
    """An array of NumPy's, or one of pandas' own that can say which values are missing."""
    if comes_from(values, "pandas", "Series") and not isinstance(values.dtype, np.dtype):
        return values.array
    if isinstance(values, np.ma.MaskedArray):
        return np.array(values.tolist(), dtype=object)
    return np.asarray(values, dtype=None if hasattr(values, "dtype") else object)


def _kind_of(dtype: Any) -> str:
    if dtype.kind in "biuf":
        plain = np.dtype(getattr(dtype, "numpy_dtype", None) or getattr(dtype, "subtype", dtype))
        is_rare = plain.kind == "f" and plain.itemsize not in (4, 8)
        return "float64" if is_rare else plain.name
    return {"M": "timestamp", "m": "duration"}.get(dtype.kind, "string")


def _series(form: str, values: Any) -> Any:
    import pandas

    if isinstance(values, list):
        return pandas.Series(values, dtype=object)
    array = np.frombuffer(values[0], _DTYPES[form]).copy()
    missing = np.frombuffer(values[1], bool)
    series = pandas.Series(array)
    if missing.any():
        nullable = series if array.dtype.kind in "fmM" else pandas.Series(pandas.array(array))
        series = nullable.mask(missing)
    return series.dt.tz_localize("UTC") if array.dtype.kind == "M" else series
