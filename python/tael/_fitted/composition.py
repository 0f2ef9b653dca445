"""Steps that only hold other steps, or choose among columns."""

from dataclasses import replace
from typing import Any

from tael._fitted.expressions import rising
from tael._fitted.steps import (
    Prediction,
    Refusal,
    Table,
    inverse_transform,
    inverts,
    predict,
    predicts,
    side_by_side,
    transform,
    transforms,
)


def active_steps(pipeline: Any) -> list[tuple[str, Any]]:
    """imbalanced-learn's samplers work only in training."""
    return [
        (name, step)
        for name, step in pipeline.steps
        if step is not None and step != "passthrough" and not hasattr(step, "fit_resample")
    ]


def _through(steps: list[tuple[str, Any]], table: Table) -> Table:
    for name, step in steps:
        table = transform(step, table, name)
    return table


@transforms("sklearn", "Pipeline")
def _pipeline_transform(pipeline: Any, table: Table) -> Table:
    return _through(active_steps(pipeline), table)


@inverts("sklearn", "Pipeline")
def _pipeline_inverse(pipeline: Any, table: Table) -> Table:
    for name, step in reversed(active_steps(pipeline)):
        table = inverse_transform(step, table, name)
    return table


@predicts("sklearn", "Pipeline")
def _pipeline_predict(pipeline: Any, table: Table) -> Prediction:
    *steps, (name, last) = active_steps(pipeline)
    return predict(last, _through(steps, table), name)


def _weighted(table: Table, step: Any, name: str) -> Table:
    weight = (step.transformer_weights or {}).get(name)
    if weight is None:
        return table
    columns = [
        rising(x, lambda x: x * weight, table.select([place]).float_type())
        if weight > 0
        else x * weight
        for place, x in enumerate(table.columns)
    ]
    return replace(table, columns=columns)


@transforms("sklearn", "ColumnTransformer")
def _column_transformer(step: Any, table: Table) -> Table:
    parts = []
    for name, inner, _ in step.transformers_:
        places = step._transformer_to_input_indices[name]
        if inner != "drop" and len(places) > 0:
            parts.append(_weighted(transform(inner, table.select(places), name), step, name))
    return side_by_side(table, parts, step.sparse_output_)


@transforms("sklearn", "FeatureUnion")
def _feature_union(step: Any, table: Table) -> Table:
    parts = [
        _weighted(transform(inner, table, name), step, name)
        for name, inner in step.transformer_list
        if inner != "drop"
    ]
    return side_by_side(table, parts, any(part.is_sparse for part in parts))


@transforms("sklearn", "SelectorMixin")
def _selector(step: Any, table: Table) -> Table:
    return replace(table.select(step.get_support(indices=True)), names=None)


@predicts("sklearn", "RFE")
def _elimination(step: Any, table: Table) -> Prediction:
    return predict(step.estimator_, _selector(step, table))


# Searches and wrappers, by the attribute that holds the estimator whose scores they give.
WRAPPERS = {
    "BaseSearchCV": "best_estimator_",
    "FrozenEstimator": "estimator",
    "TunedThresholdClassifierCV": "estimator_",
    "FixedThresholdClassifier": "estimator_",
}


def unwrapped(step: Any) -> Any:
    """The estimator within a wrapper, or None for any other step or one that was not refitted."""
    bases = [base.__name__ for base in type(step).__mro__]
    return next((getattr(step, WRAPPERS[base], None) for base in bases if base in WRAPPERS), None)


def _held(step: Any) -> Any:
    if unwrapped(step) is None:
        raise Refusal("it is not fitted, or was fitted with refit=False")
    return unwrapped(step)


@predicts("sklearn", " ".join(WRAPPERS))
def _wrapper_predict(step: Any, table: Table) -> Prediction:
    result = predict(_held(step), table)
    return replace(result, follows_scores=False) if "Threshold" in type(step).__name__ else result


@transforms("sklearn", "BaseSearchCV FrozenEstimator")
def _wrapper_transform(step: Any, table: Table) -> Table:
    return transform(_held(step), table)


@predicts("sklearn", "TransformedTargetRegressor")
def _transformed_target(step: Any, table: Table) -> Prediction:
    inner = predict(step.regressor_, table, "regressor")
    assert inner.values is not None
    targets = inverse_transform(
        step.transformer_, table.array(inner.values, inner.dtype), "transformer"
    )
    return Prediction(values=targets.columns, margin=inner.margin, dtype=inner.dtype)
