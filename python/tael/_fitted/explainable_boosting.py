"""InterpretML's explainable boosting machines. Each term's table becomes a tree, with the training
weight of each cell, so that it is explained as any forest is.
"""

from functools import cache
from typing import Any

import numpy as np

from tael._fitted.blocks import forest_outputs, grid_tree, trees_graph
from tael._fitted.expressions import FLOAT64, Array, Expr
from tael._fitted.linear_models import class_probabilities, classes_of, exponential
from tael._fitted.lookups import Keys, category_index, just_below
from tael._fitted.steps import Prediction, Refusal, Table, predicts


def _as_trained(names: list[str]) -> list[Any]:
    """It keeps each category as text, and writes a number as "1.0"."""
    if set(names) <= {"False", "True"}:
        return [name == "True" for name in names]
    try:
        return [float(name) for name in names] if all(str(float(x)) == x for x in names) else names
    except ValueError:
        return names


@predicts("interpret", "ExplainableBoostingClassifier ExplainableBoostingRegressor")
def _machine(step: Any, table: Table) -> Prediction:
    if step.link_ not in ("identity", "log", "logit", "mlogit"):
        raise Refusal(f"Tael does not take the link {step.link_!r}")
    columns: list[Expr] = []

    @cache
    def axis(feature: int, level: int) -> tuple[int, Array, list[int]]:
        """A column of the forest, its cuts, and the bin that each cell between them stands for.
        Bin 0 is for missing values, and the last is for unknown ones.
        """
        bins = step.bins_[feature][level]
        if isinstance(bins, dict):
            columns.append(category_index(table.columns[feature], Keys(_as_trained(list(bins)))))
            return len(columns) - 1, np.arange(len(bins) + 1), [*bins.values(), 0, -1]
        columns.append(table.columns[feature])
        return len(columns) - 1, np.append(just_below(bins), np.inf), [*range(1, len(bins) + 2), 0]

    trees = []
    for term, scores, weights in zip(
        step.term_features_, step.term_scores_, step.bin_weights_, strict=True
    ):
        axes = [axis(feature, min(len(step.bins_[feature]), len(term)) - 1) for feature in term]
        places, cuts, cells = zip(*axes, strict=True)
        trees.append(grid_tree(places, cuts, scores[np.ix_(*cells)], weights[np.ix_(*cells)]))
    graph = trees_graph(trees, len(columns), FLOAT64, step.intercept_)
    margins = forest_outputs(graph, columns)["score"]
    if hasattr(step, "classes_"):
        return Prediction(class_probabilities(margins), margins, None, margins, classes_of(step))
    values = [exponential(margins[0])] if step.link_ == "log" else margins
    return Prediction(values=values, margin=margins)
