"""XGBoost, LightGBM and CatBoost as steps. Each is read from its own file, and joined on."""

from typing import Any

import numpy as np

from tael._errors import Error
from tael._fitted.blocks import exact_at, forest_outputs, part_outputs
from tael._fitted.expressions import (
    FLOAT32,
    FLOAT64,
    Expr,
    combine,
    in_float32,
    plain,
    rounded,
    table,
    where,
)
from tael._fitted.linear_models import classes_of, exponential
from tael._fitted.lookups import Keys, around, category_index
from tael._fitted.steps import Prediction, Refusal, Table, both_classes, predicts
from tael._live import export, lightgbm_categories
from tael._native import Graph, ImportOptions, list_columns


def _graph_of(step: Any, options: ImportOptions) -> Graph:
    try:
        content = export(step, options)
        assert content is not None
        options.missing = None  # It is marked here, before the forest.
        return Graph.parse(content, options)
    except Error as error:
        raise Refusal(str(error)) from None


def _with_codes(graph: Graph, given: Table) -> list[Expr]:
    """The columns, with a code in the place of each that had pandas' category type."""
    columns = list(given.columns)
    for place, (_, _, names, are_numbers, takes_unknown) in enumerate(list_columns(graph)[0]):
        if names:
            known = [_number(name) for name in names] if are_numbers else names
            index = category_index(columns[place], Keys(known, True, takes_unknown))
            columns[place] = table(index, [*range(len(names)), np.nan, np.nan])
    return columns


def _number(text: str) -> float:
    return int(text) if text.lstrip("-").isdigit() else float(text)


def _prediction(step: Any, scores: list[Expr], margins: list[Expr], **more: Any) -> Prediction:
    if not hasattr(step, "predict_proba"):
        return Prediction(values=scores, margin=margins, **more)
    classes = classes_of(step)
    probabilities = both_classes(scores)
    if len(probabilities) != len(classes) or (len(classes) == 2 and len(scores) == 2):
        raise Refusal("Tael takes a classifier with one target")
    # Two classes may have had a margin each.
    odds = [margins[1] - margins[0]] if len(margins) == 2 else margins
    return Prediction(probabilities, margins, margin=odds, classes=classes, **more)


def _float32_link(objective: str, margins: list[Expr]) -> list[Expr] | None:
    """XGBoost's probabilities with its own rounding, which an isotonic calibration magnifies."""
    if objective == "binary:logistic":
        return [plain(1 / (1 + exponential(-in_float32(x)))) for x in margins]
    if not objective.startswith("multi:"):
        return None
    largest = combine(np.maximum, margins)
    powers = [plain(exponential(in_float32(x) - largest)) for x in margins]
    whole = in_float32(combine(np.add, powers))
    return [plain(x / whole) for x in powers[len(powers) == 2 :]]


def _equals(x: Expr, value: float) -> Any:
    stand_in: Any = exact_at(x, around([value]), FLOAT64)
    return np.equal(stand_in, value)


@predicts("xgboost", "XGBModel")
def _xgboost(step: Any, given: Table) -> Prediction:
    graph = _graph_of(step, ImportOptions())
    named = [bool(column[2]) for column in list_columns(graph)[0]]
    if "c" in (step.get_booster().feature_types or []) and given.names and not any(named):
        raise Refusal("before 3.1, XGBoost does not keep the names of categories. Encode them")
    mark = np.nan if step.missing is None else float(np.float32(step.missing))

    def with_missing(stand_in: Expr, x: Expr) -> Expr:
        if given.is_sparse:  # What a sparse matrix leaves out is missing to XGBoost, and not zero.
            stand_in = where(_equals(x, 0), np.nan, stand_in)
        if not np.isnan(mark):
            stand_in = where(_equals(rounded(x, FLOAT32), mark), np.nan, stand_in)
        return stand_in

    outputs = forest_outputs(graph, _with_codes(graph, given), with_missing)
    objective = next(text for name, text, _ in graph.facts() if name == "objective")
    scores = _float32_link(objective, outputs["margin"]) or outputs["score"]
    return _prediction(step, scores, outputs["margin"], dtype=FLOAT32)


@predicts("lightgbm", "LGBMModel")
def _lightgbm(step: Any, given: Table) -> Prediction:
    if callable(step.objective) and hasattr(step, "predict_proba"):
        raise Refusal("with a Python function as its objective, it gives no probabilities")
    options = ImportOptions()
    notes = given.notes
    by_name = zip(notes.names or [], notes.raw_columns, strict=False)
    # As a pipeline's first step, LightGBM has named the raw columns, with underscores for spaces.
    categorical = notes.categorical | {name.replace(" ", "_") for name in notes.categorical}
    raws = {column for name, column in by_name if name in categorical}
    named = zip(given.names or [], given.columns, strict=False)
    shown = lightgbm_categories(step, [name for name, column in named if column in raws])
    options.category_columns = notes.category_columns or shown
    graph = _graph_of(step, options)
    outputs = forest_outputs(graph, _with_codes(graph, given))
    return _prediction(step, outputs["score"], outputs["margin"])


@predicts("catboost", "CatBoost")
def _catboost(step: Any, given: Table) -> Prediction:
    graph = _graph_of(step, ImportOptions())
    borders = step.get_borders()
    inputs = []
    for (_, dtype, _), columns in zip(graph.inputs(), list_columns(graph), strict=True):
        places = [position for _, position, *_ in columns]
        inputs.append(
            [
                given.columns[place]
                if dtype == "string"
                else exact_at(given.columns[place], borders.get(place, []), FLOAT32)
                for place in places
            ]
        )
    outputs = part_outputs(graph, inputs)
    return _prediction(step, outputs["score"], outputs["margin"])
