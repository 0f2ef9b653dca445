"""Estimators that are made of others: voting, stacking, bagging and calibration."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tael._fitted.blocks import first_largest, softmax
from tael._fitted.expressions import FLOAT64, Expr, as_expr, combine, rounded
from tael._fitted.forests import is_tree, mean_of_trees
from tael._fitted.linear_models import classes_of, shares, sigmoid
from tael._fitted.lookups import interpolated
from tael._fitted.steps import Prediction, Refusal, Table, both_classes, predict, predicts


def _given(columns: list[Expr] | None, method: str) -> list[Expr]:
    if columns is None:
        raise Refusal(f"it needs {method} of an estimator for which Tael has none")
    return columns


def _sum(results: Sequence[list[Expr]], weights: Sequence[float]) -> list[Expr]:
    weighted = [
        [x if weight == 1 else x * weight for x in result]
        for result, weight in zip(results, weights, strict=True)
    ]
    return [combine(np.add, parts) for parts in zip(*weighted, strict=True)]


def _mean(results: Sequence[list[Expr]], weights: Sequence[float] | None = None) -> list[Expr]:
    weights = [1] * len(results) if weights is None else weights
    return [x / sum(weights) for x in _sum(results, weights)]


def _members(step: Any, table: Table) -> list[Prediction]:
    names = [name for name, estimator in step.estimators if estimator != "drop"]
    return [predict(each, table, name) for name, each in zip(names, step.estimators_, strict=True)]


@predicts("sklearn", "VotingClassifier")
def _voting_classifier(step: Any, table: Table) -> Prediction:
    members, weights, classes = _members(step, table), step._weights_not_none, classes_of(step)
    if step.voting == "soft":
        results = [_given(member.probabilities, "predict_proba") for member in members]
        return Prediction(_mean(results, weights), classes=classes)
    votes = _sum([member.votes() for member in members], weights or [1] * len(members))
    return Prediction(values=first_largest(votes), classes=classes)


@predicts("sklearn", "VotingRegressor")
def _voting_regressor(step: Any, table: Table) -> Prediction:
    results = [_given(member.values, "predict") for member in _members(step, table)]
    return Prediction(values=_mean(results, step._weights_not_none))


@predicts("sklearn", "StackingClassifier StackingRegressor")
def _stacking(step: Any, table: Table) -> Prediction:
    classes = classes_of(step) if hasattr(step, "classes_") else None
    columns, members = [], _members(step, table)
    for member, method in zip(members, step.stack_method_, strict=True):
        if method == "predict_proba":
            probabilities = _given(member.probabilities, method)
            columns += probabilities[1:] if len(probabilities) == 2 else probabilities
        elif method == "decision_function":
            columns += _given(member.decision, method)
        elif classes:  # The members were fitted on the classes' numbers.
            columns += _sum([[vote] for vote in member.votes()], range(len(classes)))
        else:
            columns += _given(member.values, method)
    dtype = np.result_type(*(member.dtype for member in members))
    if step.passthrough:
        columns, dtype = columns + table.columns, np.result_type(dtype, table.float_type(FLOAT64))
    stacked = table.array(columns, dtype, step.passthrough and table.is_sparse)
    return replace(predict(step.final_estimator_, stacked, "final_estimator"), classes=classes)


@predicts("sklearn", "BaggingClassifier BaggingRegressor")
def _bagging(step: Any, table: Table) -> Prediction:
    if all(map(is_tree, step.estimators_)):
        return mean_of_trees(step, table, step.estimators_, step.estimators_features_)
    members = [
        predict(estimator, replace(table.select(features), names=None), "estimator")
        for estimator, features in zip(step.estimators_, step.estimators_features_, strict=True)
    ]
    if not hasattr(step, "classes_"):
        return Prediction(values=_mean([_given(member.values, "predict") for member in members]))
    classes = classes_of(step)
    results = [
        _by_class(member.probabilities or member.votes(), member.classes, range(len(classes)))
        for member in members
    ]
    decisions = [member.decision for member in members if member.decision]
    decision = _mean(decisions) if hasattr(step, "decision_function") else None
    return Prediction(_mean(results), decision, classes=classes, follows_scores=decision is None)


def _by_class(columns: list[Expr], seen: Any, classes: Any) -> list[Expr]:
    """A column for each class, from an estimator whose sample may have lacked some."""
    by_name = dict(zip(seen, columns, strict=False))
    return [by_name.get(name, as_expr(0)) for name in classes]


def _decision_or_probabilities(estimator: Any, result: Prediction) -> list[Expr]:
    if hasattr(estimator, "decision_function"):
        return _given(result.decision, "decision_function")
    probabilities = _given(result.probabilities, "predict_proba")
    return probabilities[1:] if len(probabilities) == 2 else probabilities


def _calibrated(fold: Any, table: Table) -> Prediction:
    inner = predict(fold.estimator, table, "estimator")
    scores = _decision_or_probabilities(fold.estimator, inner)
    others = {"uncalibrated_margin": inner.margin} if inner.margin else {}
    if fold.method == "temperature":
        if not hasattr(fold.estimator, "decision_function"):
            scores = [np.log(x + 1e-12) for x in both_classes(scores)]
        scores = [x * fold.calibrators[0].beta_ for x in scores]
        scores = scores if len(scores) > 1 else [-scores[0], scores[0]]
        margins = [scores[1] - scores[0]] if len(scores) == 2 else scores
        return Prediction(softmax(scores), margin=margins, others=others)
    pairs = list(zip(scores, fold.calibrators, strict=True))
    if fold.method == "sigmoid":
        margins = [-(x * line.a_ + line.b_) for x, line in pairs]
        scores = [sigmoid(x) for x in margins]
    else:
        scores = [_isotonic_curve(curve, x) for x, curve in pairs]
    if len(fold.classes) > 2:
        return Prediction(shares(_by_class(scores, inner.classes, fold.classes)), others=others)
    margin = margins if fold.method == "sigmoid" else None
    return Prediction(both_classes(scores), margin=margin, others=others)


def _isotonic_curve(curve: Any, x: Expr) -> Expr:
    knots = curve.X_thresholds_
    return interpolated(rounded(x, knots.dtype), knots, curve.y_thresholds_)


@predicts("sklearn", "CalibratedClassifierCV")
def _calibration(step: Any, table: Table) -> Prediction:
    folds = [_calibrated(fold, table) for fold in step.calibrated_classifiers_]
    if len(folds) == 1:
        return replace(folds[0], classes=classes_of(step))
    results = [_given(fold.probabilities, "predict_proba") for fold in folds]
    return Prediction(_mean(results), classes=classes_of(step))


@predicts("sklearn", "OneVsRestClassifier")
def _one_against_rest(step: Any, table: Table) -> Prediction:
    classes = classes_of(step)
    members = [predict(estimator, table, "estimator") for estimator in step.estimators_]
    decision = probabilities = None
    if hasattr(step, "decision_function"):
        decision = [_given(member.decision, "decision_function")[0] for member in members]
    if hasattr(step, "predict_proba"):
        probabilities = shares([_given(each.probabilities, "predict_proba")[1] for each in members])
    margin = members[0].margin if len(members) == 1 else None
    return Prediction(probabilities, decision, margin=margin, classes=classes)


@predicts("sklearn", "MultiOutputRegressor")
def _several_targets(step: Any, table: Table) -> Prediction:
    members = [predict(estimator, table, "estimator") for estimator in step.estimators_]
    return Prediction(values=[_given(member.values, "predict")[0] for member in members])
