"""Imputers, encoders of categories, and steps that sort numbers into bins.

An encoder is not described by its rules. It is run on each category that it knows, a missing value
and an unknown one, and its answers become tables.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from tael._fitted.expressions import FLOAT64, Array, Expr, Fill, filled, rounded, table, unless
from tael._fitted.lookups import (
    UNKNOWN,
    Keys,
    absent,
    bins,
    category_index,
    is_missing,
    is_number,
    just_below,
)
from tael._fitted.steps import Notes, Refusal, Table, transforms

_PROBES_AT_ONCE = 1024  # Keeps a dense one-hot code of very many categories small.


def _mark_of(step: Any) -> Any:
    return None if is_missing(step.missing_values) else step.missing_values


def _indicators(step: Any, columns: Sequence[Expr]) -> list[Expr]:
    """For a MissingIndicator."""
    mark = _mark_of(step)
    return [absent(columns[place], mark) for place in step.features_]


@transforms("sklearn", "MissingIndicator")
def _missing_indicator(step: Any, given: Table) -> Table:
    is_sparse = step.sparse is True or (step.sparse == "auto" and given.is_sparse)
    return given.array(_indicators(step, given.columns), bool, is_sparse)


@transforms("sklearn", "SimpleImputer")
def _imputer(step: Any, given: Table) -> Table:
    mark = _mark_of(step)
    dtype = FLOAT64 if step._fit_dtype.kind == "O" else given.float_type(step._fit_dtype)
    values = step.statistics_.astype(getattr(step, "_fill_dtype", step.statistics_.dtype))
    columns = []
    for column, value in zip(given.columns, values.tolist(), strict=True):
        if is_missing(value):
            columns += [column] if step.keep_empty_features else []
            continue
        given.notes.mark("missing values", column, [mark] if is_number(mark) else [])
        value = dtype.type(value) if isinstance(value, float) else value
        columns.append(filled(rounded(column, dtype), Fill(value, mark)))
    if step.add_indicator:
        columns += _indicators(step.indicator_, given.columns)
    return given.array(columns, dtype, given.is_sparse)


def _with_missing(column: Expr, categories: Array, notes: Notes) -> tuple[Expr, Any]:
    """The column as an encoder sees it, and what a missing value is there: NaN, None, or unknown.

    To Tael, NaN and None are one. To scikit-learn they are two, and its imputer fills only NaN.
    """
    kinds = [category for category in categories if is_missing(category)]
    if len(kinds) < (1 if column.op == "fill" else 2):
        return column, kinds[0] if kinds else UNKNOWN
    source = column.args[0] if column.op == "fill" and column.data.mark is None else column
    if source.op == "raw" and source.data in notes.missing_as_none and None in kinds:
        return source, None
    raise Refusal(
        "it tells None from NaN, or from what an imputer made of NaN, and to Tael both are "
        "missing. If your rows have only None, pass some that show it as check=. If not, fit "
        "again on frame.fillna(np.nan)"
    )


def padded(columns: Sequence[Sequence[Any]]) -> Array:
    """The columns as one array of objects. The shorter ones repeat their first value."""
    rows = np.empty((max(map(len, columns)), len(columns)), object)
    for place, values in enumerate(columns):
        rows[:, place] = [*values, *[values[0]] * (len(rows) - len(values))]
    return rows


def _encoded(step: Any, given: Table, widths: Sequence[int], dtype: Any = FLOAT64) -> list[Expr]:
    """`widths` says how many columns each one becomes."""
    takes_unknown = getattr(step, "handle_unknown", None) != "error"
    indexes, probes = [], []
    for column, categories in zip(given.columns, step.categories_, strict=True):
        known = [category for category in categories if not is_missing(category)]
        column, missing = _with_missing(column, categories, given.notes)
        keys = Keys(known, takes_unknown or missing is not UNKNOWN, takes_unknown)
        indexes.append(category_index(column, keys))
        # A row that fails may have any answer.
        other = UNKNOWN if takes_unknown else categories[0]
        probes.append([*known, other if missing is UNKNOWN else missing, other])

    rows, answers = padded(probes), []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of the unknown value, and of columns without names.
        for start in range(0, len(rows), _PROBES_AT_ONCE):
            part = step.transform(rows[start : start + _PROBES_AT_ONCE])
            answers.append(np.asarray(part.toarray() if hasattr(part, "nnz") else part, dtype))
    blocks = np.split(np.concatenate(answers), np.cumsum(widths)[:-1], axis=1)
    return [
        table(index, values)
        for index, probe, block in zip(indexes, probes, blocks, strict=True)
        for values in block[: len(probe)].T
    ]


@transforms("sklearn", "OneHotEncoder")
def _one_hot(step: Any, given: Table) -> Table:
    columns = _encoded(step, given, step._n_features_outs, bool)
    return given.array(columns, step.dtype, step.sparse_output)


@transforms("sklearn", "OrdinalEncoder")
def _ordinal(step: Any, given: Table) -> Table:
    return given.array(_encoded(step, given, [1] * len(given.columns)), step.dtype)


@transforms("sklearn", "TargetEncoder")
def _target(step: Any, given: Table) -> Table:
    width = len(step.encodings_) // len(given.columns)
    return given.array(_encoded(step, given, [width] * len(given.columns)), FLOAT64)


def _present(index: Expr, count: int, step: Any, given: Table) -> Expr:
    """The index of one of `count` bins, for a step that takes no missing value."""
    is_absent = table(index, np.arange(count + 1) == count)
    return unless(index, is_absent, given.missing_reason(step))


@transforms("sklearn", "KBinsDiscretizer")
def _discretizer(step: Any, given: Table) -> Table:
    dtype = np.dtype(step.dtype or given.float_type(FLOAT64))
    columns = []
    for column, edges in zip(given.columns, step.bin_edges_, strict=True):
        count = len(edges) - 1
        index = bins(rounded(column, dtype), just_below(edges[1:-1]))
        index = _present(index, count, step, given) if column.may_be_nan else index
        places = np.arange(count + 1)
        codes = [places] if step.encode == "ordinal" else [places == at for at in range(count)]
        columns += [table(index, code) for code in codes]
    return given.array(columns, dtype, step.encode == "onehot")


@transforms("sklearn", "Binarizer")
def _binarizer(step: Any, given: Table) -> Table:
    dtype = given.float_type(FLOAT64)
    columns = []
    for column in given.columns:
        index = bins(column, np.array([step.threshold], dtype))
        index = _present(index, 2, step, given) if column.may_be_nan else index
        columns.append(table(index, [0, 1, 0]))
    return given.array(columns, dtype, given.is_sparse)
