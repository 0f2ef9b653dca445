"""Imputers, encoders of categories, and steps that sort numbers into bins.

An encoder is not described by its rules. It is run on each category that it knows, a missing value
and an unknown one, and its answers become tables.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tael._fitted.expressions import (
    FLOAT64,
    Array,
    Expr,
    Fill,
    clip,
    filled,
    rounded,
    table,
    unless,
    where,
)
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
from tael._fitted.steps import Notes, Refusal, Table, predict, transforms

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


@transforms("sklearn", "IterativeImputer")
def _iterative_imputer(step: Any, given: Table) -> Table:
    """Each of its fitted regressions in turn, as a guess that only a missing value takes."""
    if step.sample_posterior:
        raise Refusal("with sample_posterior it draws at random, so a row has no one score")
    if step._is_empty_feature.any():
        raise Refusal("one of its columns had no value in training")
    dtype = given.float_type(step.initial_imputer_._fit_dtype)
    gaps = [absent(column, _mark_of(step)) for column in given.columns]
    guesses = _imputer(step.initial_imputer_, given).columns
    for place, neighbours, estimator in step.imputation_sequence_:
        others = given.array([guesses[other] for other in neighbours], dtype)
        (value,) = predict(estimator, others, "estimator").values or []
        value = clip(value, step._min_value[place], step._max_value[place])
        guesses[place] = where(gaps[place], rounded(value, dtype), guesses[place])
    if step.add_indicator:
        guesses += _indicators(step.indicator_, given.columns)
    return given.array(guesses, dtype)


def _with_missing(column: Expr, categories: Any, notes: Notes) -> tuple[Expr, Any]:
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


def _encoded(
    step: Any,
    given: Table,
    widths: Sequence[int],
    dtype: Any = FLOAT64,
    *,
    vocabularies: Sequence[Any] = (),
    encode: Callable[[Array], Any] | None = None,
) -> list[Expr]:
    """`widths` says how many columns each one becomes. An encoder from outside scikit-learn gives
    the last two, in place of `categories_` and `transform`.
    """
    takes_unknown = getattr(step, "handle_unknown", None) != "error"
    indexes, probes = [], []
    for column, categories in zip(given.columns, vocabularies or step.categories_, strict=True):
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
            part = (encode or step.transform)(rows[start : start + _PROBES_AT_ONCE])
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


def _learned_categories(step: Any, name: Any) -> list[Any]:
    """category_encoders keeps them as the index of a mapping, mostly in an inner OrdinalEncoder."""
    mappings = getattr(step, "ordinal_encoder", step).mapping
    if isinstance(mappings, list):
        mappings = {each["col"]: each["mapping"] for each in mappings}
    mapping = mappings[name]
    keys = mapping if isinstance(mapping, dict) else mapping.index
    return [key for key in keys if not is_missing(key)]


def _made_names(step: Any, name: Any) -> list[Any]:
    """The columns that category_encoders puts in the place of one."""
    listed = step.mapping if isinstance(step.mapping, list) else []
    mapping = next((each["mapping"] for each in listed if each["col"] == name), None)
    return list(getattr(mapping, "columns", [name]))


@transforms(
    "category_encoders",
    "WOEEncoder TargetEncoder MEstimateEncoder JamesSteinEncoder CatBoostEncoder "
    "LeaveOneOutEncoder QuantileEncoder OrdinalEncoder OneHotEncoder BaseNEncoder BinaryEncoder",
)
def _category_encoder(step: Any, given: Table) -> Table:
    """Each of its `cols` becomes one number or several, and the other columns pass through."""
    import pandas

    names = list(step.feature_names_in_)
    if step.invariant_cols or any(
        getattr(step, x, 0) for x in ("composite_cols", "min_group_size")
    ):
        raise Refusal("Tael takes it without drop_invariant, composite_cols and min_group_size")
    if step.handle_missing == "error":
        raise Refusal("Tael takes it only with a handle_missing other than 'error'")
    places = [names.index(name) for name in step.cols]
    made = [_made_names(step, name) for name in step.cols]
    code_names = [name for group in made for name in group]
    results = list(step.feature_names_out_)

    def encode(rows: Array) -> Any:
        frame = pandas.DataFrame(rows, columns=step.cols).reindex(columns=names, fill_value=0)
        return np.asarray(step.transform(frame))[:, [results.index(name) for name in code_names]]

    # It has an answer for a missing value, whether or not training had one.
    vocabularies = [
        _learned_categories(step, name) + ([] if given.columns[place].op == "fill" else [np.nan])
        for name, place in zip(step.cols, places, strict=True)
    ]
    by_name = dict(zip(names, zip(given.columns, given.dtypes, strict=True), strict=True))
    if places:
        chosen, widths = given.select(places), [len(group) for group in made]
        codes = _encoded(step, chosen, widths, vocabularies=vocabularies, encode=encode)
        by_name |= {name: (code, FLOAT64) for name, code in zip(code_names, codes, strict=True)}
    columns, dtypes = [by_name[x][0] for x in results], [by_name[x][1] for x in results]
    labels = [str(name) for name in results] if step.return_df else None
    return replace(given, columns=columns, dtypes=dtypes, names=labels)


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
