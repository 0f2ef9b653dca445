"""scikit-learn's trees: alone, in forests, boosted, and isolating."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tael._fitted.blocks import Tree, forest_outputs, trees_graph
from tael._fitted.expressions import FLOAT32, FLOAT64, Array, Expr
from tael._fitted.linear_models import class_probabilities, classes_of, exponential, from_loss
from tael._fitted.steps import (
    Prediction,
    Refusal,
    Table,
    both_classes,
    find_describer,
    predicts,
    side_by_side,
    transform,
)


def is_tree(step: Any) -> bool:
    return find_describer("predict", step) is _single_tree


def _tree(estimator: Any, values: Array, features: Array | None = None, output: int = 0) -> Tree:
    """`features` are the columns that it was given, if they were not all."""
    tree = estimator.tree_
    splits_on = np.maximum(tree.feature, 0)
    return Tree(
        tree.children_left,
        tree.children_right,
        splits_on if features is None else features[splits_on],
        tree.threshold,
        tree.missing_go_to_left,
        values,
        tree.weighted_n_node_samples,
        output,
    )


def _sums(step: Any, table: Table, trees: list[Tree], initial: Any, takes_nan: bool) -> list[Expr]:
    graph = trees_graph(trees, len(table.columns), FLOAT32, initial)
    if takes_nan and not table.is_sparse:
        return forest_outputs(graph, table.columns)["score"]
    return forest_outputs(graph, table.columns, table.without_missing(step))["score"]


def mean_of_trees(
    step: Any, table: Table, estimators: Sequence[Any], features: Sequence[Any] | None = None
) -> Prediction:
    classes = classes_of(step) if hasattr(step, "classes_") else None
    trees = []
    for place, estimator in enumerate(estimators):
        values = estimator.tree_.value.reshape(estimator.tree_.node_count, -1)
        if classes and values.shape[1] < len(classes):  # Its sample lacked a class.
            values = values @ np.eye(len(classes))[estimator.classes_.astype(int)]
        values = values[:, 1:] if classes and len(classes) == 2 else values
        trees.append(_tree(estimator, values, features[place] if features else None))
    sums = _sums(step, table, trees, np.zeros(values.shape[1]), takes_nan=True)
    means = [x / len(trees) for x in sums]
    if classes:
        return Prediction(both_classes(means), classes=classes)
    return Prediction(values=means, margin=means)


@predicts("sklearn", "DecisionTreeClassifier DecisionTreeRegressor")
def _single_tree(step: Any, table: Table) -> Prediction:
    return mean_of_trees(step, table, [step])


@predicts("sklearn", "ForestClassifier ForestRegressor")
def _forest(step: Any, table: Table) -> Prediction:
    return mean_of_trees(step, table, step.estimators_)


def _boosted(step: Any, margins: list[Expr]) -> Prediction:
    if not hasattr(step, "classes_"):
        return Prediction(values=from_loss(step._loss, margins), margin=margins)
    odds = [2 * margins[0]] if step.loss == "exponential" else margins
    return Prediction(class_probabilities(odds), margins, margin=odds, classes=classes_of(step))


@predicts("sklearn", "GradientBoostingClassifier GradientBoostingRegressor")
def _gradient_boosting(step: Any, table: Table) -> Prediction:
    if step.init not in (None, "zero"):
        raise Refusal("Tael takes it only with its default init, or with 'zero'")
    trees = [
        _tree(estimator, step.learning_rate * estimator.tree_.value.ravel(), output=output)
        for (_, output), estimator in np.ndenumerate(step.estimators_)
    ]
    initial = step._raw_predict_init(np.zeros((1, len(table.columns)), FLOAT32))
    return _boosted(step, _sums(step, table, trees, initial, takes_nan=False))


def _histogram_tree(predictor: Any, output: int) -> Tree:
    nodes = predictor.nodes
    members = {}
    for node in np.flatnonzero(nodes["is_categorical"] & ~nodes["is_leaf"].astype(bool)).tolist():
        words = predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]].astype("<u4")
        bits = np.unpackbits(words.view(np.uint8), bitorder="little")
        members[node] = np.flatnonzero(bits).astype(float).tolist()
    return Tree(
        np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64)),
        nodes["right"],
        nodes["feature_idx"],
        nodes["num_threshold"],
        nodes["missing_go_to_left"],
        nodes["value"],
        nodes["count"],
        output,
        members,
    )


@predicts("sklearn", "HistGradientBoostingClassifier HistGradientBoostingRegressor")
def _histogram_boosting(step: Any, table: Table) -> Prediction:
    if step.is_categorical_ is not None:  # It encodes those columns itself, and puts them first.
        encoder = step._preprocessor.named_transformers_["encoder"]
        codes = transform(encoder, table.select(np.flatnonzero(step.is_categorical_)))
        numbers = table.select(np.flatnonzero(~step.is_categorical_))
        table = side_by_side(table, [codes, numbers], False)
    trees = [
        _histogram_tree(predictor, output)
        for iteration in step._predictors
        for output, predictor in enumerate(iteration)
    ]
    graph = trees_graph(trees, len(table.columns), FLOAT64, step._baseline_prediction)
    return _boosted(step, forest_outputs(graph, table.columns)["score"])


@predicts("sklearn", "AdaBoostClassifier")
def _adaptive_boosting(step: Any, table: Table) -> Prediction:
    if getattr(step, "algorithm", None) == "SAMME.R" or not all(map(is_tree, step.estimators_)):
        raise Refusal("Tael takes it only over trees, with the algorithm SAMME")
    classes = classes_of(step)
    trees = []
    for estimator, weight in zip(step.estimators_, step.estimator_weights_, strict=False):
        chosen = estimator.classes_[estimator.tree_.value[:, 0].argmax(axis=1)]
        votes = np.where(chosen[:, None] == step.classes_, weight, -weight / (len(classes) - 1))
        trees.append(_tree(estimator, 2 * votes[:, 1:] if len(classes) == 2 else votes))
    sums = _sums(step, table, trees, np.zeros(trees[0].values.shape[1]), takes_nan=False)
    decision = [x / step.estimator_weights_.sum() for x in sums]
    margins = [x / (len(classes) - 1) for x in decision]
    return Prediction(class_probabilities(margins), decision, margin=margins, classes=classes)


@predicts("sklearn", "IsolationForest")
def _isolation(step: Any, table: Table) -> Prediction:
    """The margin is the mean depth at which a row is isolated, against that of a usual row."""
    from sklearn.ensemble._iforest import _average_path_length

    is_sampled = step._max_features != len(table.columns)
    trees = []
    for estimator, features in zip(step.estimators_, step.estimators_features_, strict=True):
        beyond = _average_path_length(estimator.tree_.n_node_samples)
        depths = estimator.tree_.compute_node_depths() + beyond - 1.0
        trees.append(_tree(estimator, depths, features if is_sampled else None))
    usual = len(trees) * _average_path_length([step._max_samples])[0]
    if usual == 0:
        raise Refusal("its trees were each fitted on one row")
    depth = _sums(step, table, trees, 0, takes_nan=True)[0] / usual
    score = -exponential(depth * -np.log(2))
    table.notes.facts["direction"] = "higher is better: an anomaly has a score below zero"
    return Prediction(
        None, [score - step.offset_], margin=[depth], others={"score_samples": [score]}
    )
