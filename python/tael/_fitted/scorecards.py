"""optbinning's BinningProcess and Scorecard. As with an encoder, a value from each bin is put
through the object itself, so no cut point is rounded on its way.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from tael._fitted.blocks import forest_outputs, grid_tree, trees_graph
from tael._fitted.encoding import padded
from tael._fitted.expressions import FLOAT64, Expr, table
from tael._fitted.lookups import (
    UNKNOWN,
    Keys,
    around,
    bins,
    category_index,
    is_missing,
    is_number,
    just_below,
    samples,
)
from tael._fitted.steps import Prediction, Refusal, Table, predict, predicts, transforms

_BINNINGS = ("OptimalBinning", "ContinuousOptimalBinning", "MulticlassOptimalBinning")


def _special_codes(binning: Any) -> list[Any]:
    codes = binning.special_codes
    groups = codes.values() if isinstance(codes, dict) else [[] if codes is None else codes]
    return [code for group in groups for code in np.ravel(np.array(group, object))]


def _cells(binning: Any, column: Expr, given: Table) -> tuple[Expr, list[Any]]:
    """An index that settles the column's bin, and a value of the column for each index."""
    if type(binning).__name__ not in _BINNINGS:
        raise Refusal(f"Tael does not take the {type(binning).__name__} of {binning.name!r}")
    specials = _special_codes(binning)
    if getattr(binning, "dtype", "numerical") == "numerical":
        numbers = [float(code) for code in specials if is_number(code) and np.isfinite(code)]
        given.notes.mark("special codes", column, numbers)
        cuts = np.union1d(just_below(binning.splits), around(numbers))
        return bins(column, cuts), samples(cuts).tolist()
    listed = [category for group in binning.splits for category in group]
    # One list of special codes often serves all the variables, whether they are numbers or text.
    are_numbers = all(map(is_number, listed))
    listed += [code for code in specials if is_number(code) or not are_numbers]
    known = list(dict.fromkeys(category for category in listed if not is_missing(category)))
    return category_index(column, Keys(known)), [*known, np.nan, UNKNOWN]


class _Binning:
    """The variables that a BinningProcess selected."""

    def __init__(self, process: Any, given: Table) -> None:
        import pandas as pd

        self.process = process
        self.names = list(process.get_support(names=True))
        available = given.names or [str(name) for name in process.variable_names]
        if lacking := [name for name in self.names if name not in available]:
            raise Refusal(f"the step before it does not name the column {lacking[0]!r}")
        binnings = [process.get_binned_variable(name) for name in self.names]
        self.cells = [
            _cells(binning, given.columns[available.index(name)], given)
            for name, binning in zip(self.names, binnings, strict=True)
        ]
        rows = padded([values for _, values in self.cells])
        self.rows = pd.DataFrame(rows, columns=self.names).infer_objects()

    def transform(self, **settings: Any) -> list[Expr]:
        answers = self.process.transform(self.rows, **settings)
        if (answers.dtypes == "object").any():
            raise Refusal("Tael does not take the metric 'bins', which gives text")
        return [
            table(index, answers[name].to_numpy()[: len(values)])
            for name, (index, values) in zip(self.names, self.cells, strict=True)
        ]


@transforms("optbinning", "BinningProcess")
def _binning_process(step: Any, given: Table) -> Table:
    binning = _Binning(step, given)
    return replace(given.array(binning.transform(), FLOAT64), names=given.names and binning.names)


@predicts("optbinning", "Scorecard")
def _scorecard(step: Any, given: Table) -> Prediction:
    binning = _Binning(step.binning_process_, given)
    numbers = binning.transform(
        metric="indices", metric_special="empirical", metric_missing="empirical"
    )
    rows = step.table(style="detailed")
    trees, columns = [], []
    for place, (name, number) in enumerate(zip(binning.names, numbers, strict=True)):
        own = rows[rows["Variable"] == name]
        points, counts = (own[key].to_numpy(float) for key in ("Points", "Count"))
        trees.append(grid_tree([place], [np.arange(len(own) - 1)], points, counts))
        # An unknown category has the number -1, and so the last bin's points.
        columns.append(table(number, np.arange(len(own))))
    graph = trees_graph(trees, len(columns), FLOAT64, float(step.intercept_))
    points = forest_outputs(graph, columns)["score"]

    evidence = binning.transform(
        metric_special=step._metric_special, metric_missing=step._metric_missing
    )
    fitted = predict(step.estimator_, given.array(evidence, FLOAT64), "estimator")
    is_reversed = step.scaling_method is None or step.reverse_scorecard
    given.notes.facts["direction"] = (
        "higher is worse: points rise with the target"
        if is_reversed
        else "higher is better: points fall as the target rises"
    )
    others = {"probability": fitted.probabilities[1:]} if fitted.probabilities else {}
    return replace(fitted, values=points, margin=points, others=others, is_points=True)
