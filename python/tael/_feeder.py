"""Finds a model's inputs in whatever the caller passed."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tael._columns import NUMBERS, as_array, read_column
from tael._errors import InputError
from tael._float32 import float64_groups, refuse_float32
from tael._frames import is_frame
from tael._live import comes_from
from tael._native import Graph, Predictor


class Feeder:
    def __init__(self, graph: Graph, predictor: Predictor) -> None:
        self.predictor = predictor
        self._inputs = {name: (dtype, shape) for name, dtype, shape in graph.inputs()}
        self._takes_values = graph.format in ("Pipeline", "Scorecard")
        self.float64_groups = float64_groups(graph)
        self._last_match: tuple[list[str], list[int]] | None = None

    @cached_property
    def fields(self) -> Sequence[tuple[str, str]]:
        """Each column's name and kind. Raises for a model that does not take rows."""
        number = "value" if self._takes_values else "number"
        return [
            (name, number if kind == "number" else kind) for name, kind in self.predictor.fields()
        ]

    def run(self, x: Any, keep_going: bool) -> Any:
        if self.float64_groups and isinstance(x, np.ndarray) and x.dtype.kind == "f":
            self._check_types([x.dtype] * len(self.fields))
        if (result := self.predictor.run_plain(x, keep_going)) is not None:
            return result
        if comes_from(x, "pandas", "DataFrame"):
            if len(x) == 1 and (result := self._run_one_row(x, keep_going)) is not None:
                return result
            series = [column for _, column in x.items()]
            return self._run_table(x.columns, series.__getitem__, keep_going)
        if comes_from(x, "pandas", "Series") and len(self.fields) > 1:
            return self._run_mapping(x.to_dict(), keep_going)
        if isinstance(x, Mapping):
            return self._run_mapping(x, keep_going)
        if comes_from(x, "polars", "LazyFrame"):
            x = x.collect()
        if comes_from(x, "polars", "DataFrame"):
            return self._run_table(x.columns, x.to_series, keep_going)
        if is_frame(x):
            table = _as_arrow_table(x)
            return self._run_table(table.column_names, table.column, keep_going)
        if isinstance(x, list | tuple) and x and all(isinstance(row, Mapping) for row in x):
            return self._run_records(x, keep_going)
        if comes_from(x, "scipy") or comes_from(x, "xgboost") or comes_from(x, "catboost"):
            raise InputError(
                f"cannot read a {type(x).__name__}: pass an array or a data frame, with NaN for "
                "what is missing"
            )
        return self._run_array(as_array(x), keep_going)

    def _match(self, names: list[str]) -> list[int]:
        """The column that each field takes."""
        match = self._last_match
        if match is None or match[0] != names:
            sources, note = self.predictor.match(names)
            match = self._last_match = names, sources
            if note:
                logging.getLogger("tael").warning("%s", note)
        return match[1]

    def _run_table(self, labels: Any, column: Callable[[int], Any], keep_going: bool) -> Any:
        names = [str(label) for label in labels]
        columns = [
            read_column(column(source), names[source], kind)
            for source, (_, kind) in zip(self._match(names), self.fields, strict=True)
        ]
        if self.float64_groups:
            self._check_types([getattr(column, "dtype", float) for column in columns])
        return self.predictor.run_columns(columns, keep_going)

    def _run_one_row(self, frame: Any, keep_going: bool) -> Any:
        """As a record, since pandas takes longer to hand out columns than a model to score them.

        None for a row that needs its columns' types to be read, or to be refused.
        """
        labels, dtypes = frame.columns.tolist(), frame.dtypes.tolist()
        sources = self._match([str(label) for label in labels])
        for source, (_, kind) in zip(sources, self.fields, strict=True):
            dtype = dtypes[source]
            if kind == "number" and hasattr(dtype, "categories"):
                return None
            if dtype.kind in "mMc" or (dtype.kind == "f" and dtype != "f8"):
                return None
        self.predictor.expect_record(labels, sources)
        cells = frame.to_numpy(object)[0].tolist()
        return self.predictor.run_plain(dict(zip(labels, cells, strict=True)), keep_going)

    def _check_types(self, dtypes: list[Any]) -> None:
        refuse_float32(self.float64_groups, dtypes, [name for name, _ in self.fields])

    def _run_records(self, rows: Sequence[Mapping[Any, Any]], keep_going: bool) -> Any:
        names = list(dict.fromkeys(name for row in rows for name in row))

        def column(index: int) -> list[Any]:
            name = names[index]
            for number, row in enumerate(rows):
                if name not in row:
                    raise InputError(f"row {number} has no {name!r}; pass None if it is missing")
            return [row[name] for row in rows]

        return self._run_table(names, column, keep_going)

    def _run_mapping(self, x: Mapping[Any, Any], keep_going: bool) -> Any:
        absent = [name for name in self._inputs if name not in x]
        if not absent and len(self._inputs) == 1:
            ((name, (_, shape)),) = self._inputs.items()
            if np.ndim(x[name]) >= min(len(shape), 2) or shape[1:] not in ((), (1,)):
                return self.run(x[name], keep_going)
        values = list(x.values())
        if self._takes_rows() and all(np.ndim(value) <= 1 for value in values):
            self.predictor.expect_record(list(x), self._match([str(key) for key in x]))
            return self._run_table(x, values.__getitem__, keep_going)
        if absent:
            raise InputError(f"the model needs the inputs {absent}, and was given {list(x)}")
        return self._run_tensors([as_array(x[name]) for name in self._inputs], keep_going)

    def _run_array(self, array: NDArray[Any], keep_going: bool) -> Any:
        if (result := self.predictor.run_plain(array, keep_going)) is not None:
            return result
        if names := array.dtype.names:
            return self._run_table(names, lambda index: array[names[index]], keep_going)
        if self._takes_rows() and array.ndim in (1, 2):
            width = len(self.fields)
            table = array if array.ndim == 2 else array[:, None] if width == 1 else array[None]
            if table.shape[1] != width:
                raise InputError(
                    f"the model takes {width} columns, but the array has the shape {array.shape}"
                )
            columns = [read_column(table[:, i], *field) for i, field in enumerate(self.fields)]
            return self.predictor.run_columns(columns, keep_going)
        if len(self._inputs) > 1:
            raise InputError(f"pass a dictionary with the inputs {list(self._inputs)}")
        return self._run_tensors([array], keep_going)

    def _run_tensors(self, arrays: list[NDArray[Any]], keep_going: bool) -> Any:
        dense = []
        for array, (dtype, shape) in zip(arrays, self._inputs.values(), strict=True):
            if array.ndim == 1 and shape[1:] == (1,):
                array = array[:, None]
            if array.dtype.kind in "OUST":
                array = array.astype(object)  # A copy, whose texts no other thread can free.
            elif array.dtype.kind in NUMBERS and dtype in ("float32", "float64"):
                array = array.astype(dtype, copy=False)
            dense.append(np.asarray(array, order="C"))
        return self.predictor.run_tensors(dense, keep_going)

    def _takes_rows(self) -> bool:
        try:
            return bool(self.fields)
        except InputError:
            return False


def _as_arrow_table(x: Any) -> Any:
    try:
        import pyarrow
    except ImportError:
        raise InputError(f"reading a {type(x).__name__} needs pyarrow: install it") from None
    return pyarrow.table(x)
