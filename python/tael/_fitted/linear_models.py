"""scikit-learn's linear models, naive Bayes and multi-layer perceptrons."""

from typing import Any

import numpy as np

from tael._fitted.blocks import linear, softmax, total
from tael._fitted.expressions import Expr, clip, where
from tael._fitted.steps import Prediction, Refusal, Table, both_classes, predicts


def sigmoid(x: Expr) -> Expr:
    from scipy.special import expit

    result: Expr = expit(x)
    return result


def exponential(x: Any) -> Expr:
    result: Expr = np.exp(x)
    return result


def class_probabilities(margins: list[Expr]) -> list[Expr]:
    """From the log-odds of the second of two classes, or from a margin for each class."""
    return softmax(margins) if len(margins) > 1 else both_classes([sigmoid(margins[0])])


def shares(scores: list[Expr]) -> list[Expr]:
    """Probabilities from models of one class against the rest. If all say no, all are equal."""
    if len(scores) == 1:
        return both_classes(scores)
    whole = total(scores)
    return [where(whole <= 0, 1 / len(scores), score / whole) for score in scores]


def classes_of(step: Any) -> list[Any]:
    """Refuses a classifier with several targets."""
    is_multilabel = getattr(getattr(step, "_label_binarizer", None), "y_type_", "").startswith(
        "multil"
    )
    if is_multilabel or getattr(step, "multilabel_", False) or np.ndim(step.classes_[0]) > 0:
        raise Refusal("Tael takes a classifier with one target")
    if len(step.classes_) < 2:
        raise Refusal("it was fitted on only one class")
    return list(step.classes_)


def _margins(step: Any, table: Table) -> list[Expr]:
    weights = step.coef_.toarray() if hasattr(step.coef_, "nnz") else step.coef_
    return table.finite(linear(table.columns, weights.T, step.intercept_), step)


@predicts("sklearn", "LinearClassifierMixin")
def _classifier(step: Any, table: Table) -> Prediction:
    margins = _margins(step, table)
    loss = getattr(step, "loss", None)
    one_against_rest = getattr(step, "multi_class", None) == "ovr"
    probabilities, margin = None, margins
    if loss == "modified_huber":
        probabilities = shares([(clip(x, -1, 1) + 1) / 2 for x in margins])
        return Prediction(probabilities, margins, classes=classes_of(step))
    if hasattr(step, "predict_proba"):
        if one_against_rest or loss == "log_loss" or getattr(step, "solver", None) == "liblinear":
            probabilities = shares([sigmoid(x) for x in margins])
        else:
            is_doubled = len(margins) == 1 and getattr(step, "multi_class", None) == "multinomial"
            margin = [2 * margins[0]] if is_doubled else margins
            probabilities = class_probabilities(margin)
    return Prediction(probabilities, margins, margin=margin, classes=classes_of(step))


@predicts("sklearn", "LinearModel BaseSGDRegressor")
def _regressor(step: Any, table: Table) -> Prediction:
    margins = _margins(step, table)
    return Prediction(values=margins, margin=margins)


def from_loss(loss: Any, margins: list[Expr]) -> list[Expr]:
    """The inverse of the link of one of scikit-learn's losses for regression."""
    is_log = type(loss.link).__name__ == "LogLink"
    return [exponential(x) for x in margins] if is_log else margins


@predicts("sklearn", "PoissonRegressor GammaRegressor TweedieRegressor")
def _generalized(step: Any, table: Table) -> Prediction:
    margins = _margins(step, table)
    return Prediction(values=from_loss(step._base_loss, margins), margin=margins)


@predicts("sklearn", "GaussianNB")
def _gaussian_bayes(step: Any, table: Table) -> Prediction:
    priors = np.log(step.class_prior_) - np.log(2 * np.pi * step.var_).sum(axis=1) / 2
    margins = []
    for means, variances, prior in zip(step.theta_, step.var_, priors, strict=True):
        distances = map(Expr.__sub__, table.columns, means)
        margins += linear([x * x for x in distances], -0.5 / variances, prior)
    margins = table.finite([margins[1] - margins[0]] if len(margins) == 2 else margins, step)
    return Prediction(class_probabilities(margins), margin=margins, classes=classes_of(step))


@predicts("sklearn", "MLPClassifier MLPRegressor")
def _perceptron(step: Any, table: Table) -> Prediction:
    activations: dict[str, Any] = {
        "identity": lambda x: x,
        "relu": lambda x: np.maximum(x, 0),
        "tanh": np.tanh,
        "logistic": sigmoid,
        "exp": exponential,
    }
    columns = table.columns
    for weights, biases in zip(step.coefs_[:-1], step.intercepts_, strict=False):
        columns = [activations[step.activation](x) for x in linear(columns, weights, biases)]
    margins = table.finite(linear(columns, step.coefs_[-1], step.intercepts_[-1]), step)
    if hasattr(step, "classes_"):
        return Prediction(class_probabilities(margins), margin=margins, classes=classes_of(step))
    return Prediction(
        values=[activations[step.out_activation_](x) for x in margins], margin=margins
    )
