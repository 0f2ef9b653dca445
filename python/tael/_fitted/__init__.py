"""From a fitted Python object to a graph, with no converter and no pickle.

Each step is described by what it does to a table of expressions (steps.py, and a file for each
family of steps). The expressions that come out at the end are then turned into the engine's own
operators (lowering.py). Python is not needed again: the result is a graph like any other model's.
"""

from typing import Any

import numpy as np

from tael._errors import InputError, ModelError
from tael._fitted import (  # noqa: F401  Each of these marks the steps that it describes.
    boosters,
    encoding,
    ensembles,
    explainable_boosting,
    forests,
    linear_models,
    projections,
    scaling,
    scorecards,
)
from tael._fitted.composition import active_steps, unwrapped
from tael._fitted.expressions import FLOAT32, FLOAT64, Expr, raw, rounded
from tael._fitted.lowering import Lowering, category_name
from tael._fitted.networks import export_network
from tael._fitted.regressions import regression_inputs
from tael._fitted.steps import (
    Notes,
    Prediction,
    Refusal,
    Table,
    find_describer,
    predict,
    transform,
)
from tael._float32 import FLOAT64_FACT
from tael._live import categorical_columns, comes_from
from tael._native import Graph, ImportOptions

# What LightGBM and InterpretML call the columns of an array.
_DEFAULT_NAMES = ("Column_{}", "feature_{:04}")

Outputs = dict[str, tuple[list[Expr], list[str]]]  # The columns of each, and their labels.


def _end(model: Any, place: int) -> Any:
    """The first or the last step within any searches and pipelines."""
    while True:
        if comes_from(model, "sklearn") and unwrapped(model) is not None:
            model = unwrapped(model)
        elif comes_from(model, "sklearn", "Pipeline") and active_steps(model):
            model = active_steps(model)[place][1]
        else:
            return model


def _raw_columns(model: Any) -> tuple[list[str] | None, int]:
    """Their names, if the model was fitted on a frame, and their number."""
    first = _end(model, 0)
    if comes_from(first, "statsmodels", "ResultsWrapper"):
        return regression_inputs(first)
    names = getattr(first, "feature_names_in_", None)
    if comes_from(first, "optbinning") and getattr(first, "_is_fitted", False):
        names = getattr(first, "binning_process_", first).variable_names
    elif comes_from(first, "catboost"):
        names = first.feature_names_
        if names and all(name.isdigit() for name in names):
            return None, len(names)
    if names is None:
        return None, getattr(first, "n_features_in_", 0)
    names = [str(name) for name in names]
    if any(names == [form.format(i) for i in range(len(names))] for form in _DEFAULT_NAMES):
        return None, len(names)
    return names, len(names)


def _raw_types(rows: Any, names: list[str] | None, width: int) -> list[np.dtype[Any] | None]:
    """The type of each raw column, where there are rows that show it."""
    if comes_from(rows, "polars", "DataFrame"):
        rows = {name: rows[name].clear().to_numpy() for name in rows.columns}
    if hasattr(rows, "items"):
        by_name = {str(name): getattr(column, "dtype", None) for name, column in rows.items()}
        found = [by_name.get(name) for name in names] if names else list(by_name.values())
    else:
        found = [getattr(rows, "dtype", None)] * width
    found = [getattr(dtype, "numpy_dtype", dtype) for dtype in (found + [None] * width)[:width]]
    return [
        None if dtype is None else dtype if getattr(dtype, "kind", "O") in "biuf" else FLOAT64
        for dtype in found
    ]


def _missing_as_none(rows: Any, names: list[str] | None) -> set[int]:
    if not comes_from(rows, "pandas", "DataFrame") or not names:
        return set()
    texts = ((place, rows[name]) for place, name in enumerate(names) if name in rows)
    gaps = ((place, column[column.isna()]) for place, column in texts if column.dtype == object)
    return {place for place, values in gaps if set(map(type, values)) == {type(None)}}


def _score_outputs(result: Prediction, facts: dict[str, str]) -> Outputs:
    labels = [_label(name) for name in result.classes or []]
    if result.is_points:
        facts["score"], scores, labels = "points", result.values, []
    elif result.probabilities:
        facts["score"], scores = "predict_proba", result.probabilities
    elif result.decision:
        facts["score"], scores = "decision_function", result.decision
    else:
        facts["score"], scores = "class" if labels else "predict", result.values
    assert scores is not None
    outputs: Outputs = {"score": (scores, labels)}
    if len(labels) == 2:
        facts["score"] += f", for the class {labels[1]}"
        outputs["score"] = scores[-1:], labels[1:]
    if result.margin:
        outputs["margin"] = result.margin, outputs["score"][1]
    if len(labels) == 2 and result.probabilities:
        outputs["probabilities"] = scores, labels
    return outputs | {name: (columns, []) for name, columns in result.others.items()}


def _label(name: Any) -> str:
    return str(name) if isinstance(name, bool | np.bool_) else category_name(name)


def describe(model: Any, rows: Any, options: ImportOptions) -> Graph:
    """`rows` may be None. They show the inputs' types, in which scikit-learn would compute."""
    if comes_from(model, "torch", "Module"):
        return export_network(model, rows, options)
    if not any(hasattr(model, name) for name in ("fit", "predict", "transform")):
        raise ModelError(
            f"cannot load a {type(model).__name__}: pass a path, or a fitted model of one of the "
            "libraries in docs/reference/fitted-models.md. Others can be exported to ONNX"
        )
    is_native = options.backend == "native" and not options.extra_outputs
    if options.all_rounds or options.missing is not None or not is_native:
        raise InputError(
            "all_rounds, missing, extra_outputs and backend are not for a "
            f"{type(model).__name__}, whose steps say what they need"
        )
    try:
        return _describe(model, rows, options.category_columns)
    except Refusal as refusal:
        refusal.kind = refusal.kind or type(model).__name__
        raise refusal.as_error() from None


def _describe(model: Any, rows: Any, category_columns: list[str]) -> Graph:
    names, width = _raw_columns(model)
    first, last = _end(model, 0), _end(model, -1)
    if width == 0 and any(find_describer(method, first) for method in ("transform", "predict")):
        raise ModelError(f"cannot load a {type(first).__name__} that is not fitted")
    dtypes = _raw_types(rows, names, width)
    columns = [
        rounded(raw(place), FLOAT32) if dtype is not None and dtype == FLOAT32 else raw(place)
        for place, dtype in enumerate(dtypes)
    ]
    as_none, categorical = _missing_as_none(rows, names), set(categorical_columns(rows))
    notes = Notes(columns, names, category_columns, as_none, categorical)
    notes.facts["estimator"] = type(last).__name__
    table = Table(columns, dtypes, notes, names)
    if hasattr(last, "predict") or not hasattr(last, "transform"):
        outputs = _score_outputs(predict(model, table), notes.facts)
    else:
        notes.facts["score"] = "transform"
        outputs = {"score": (transform(model, table).columns, [])}

    # An array's columns go by position, so the model takes even those that it drops.
    kept = range(width if names is None or isinstance(rows, np.ndarray) else 0)
    lowering = Lowering((x for columns, _ in outputs.values() for x in columns), names, kept)
    if not lowering.columns:
        raise Refusal("it reads none of its columns")
    for name, (columns, labels) in outputs.items():
        lowering.builder.output(name, lowering.matrix(columns), labels)
    graph = lowering.builder.finish("Scorecard" if notes.facts["score"] == "points" else "Pipeline")
    for name, text in (notes.facts | _column_facts(notes, lowering)).items():
        graph.add_fact(name, text)
    return graph


def _column_facts(notes: Notes, lowering: Lowering) -> dict[str, str]:
    """A decision's reasons read the first kind, and tael._float32 the second."""
    numbers = {place: number for number, place in enumerate(lowering.columns, 1)}
    facts = {
        f"{kind} of {notes.names[place]}": " ".join(map(category_name, sorted(values)))
        for (kind, place), values in notes.marks.items()
        if notes.names and place in numbers
    }
    groups = [
        sorted(numbers[x] for x in group if x in numbers) for group in notes.taken_for_float64
    ]
    if lowering.has_thresholds and any(groups):
        lists = (" ".join(map(str, group)) for group in sorted(groups) if group)
        facts[FLOAT64_FACT] = "; ".join(lists)
    return facts
