"""Expressions that read many columns at once: matrix products, softmax and forests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tael._fitted.expressions import (
    FLOAT32,
    FLOAT64,
    Array,
    Expr,
    as_expr,
    combine,
    rounded,
    sources_of,
    table,
)
from tael._fitted.lookups import bins, just_below, samples
from tael._native import Graph, graph_of_trees, list_thresholds

# Tables of one index are fetched as one row from this many on.
MANY_TABLES = 4

# LightGBM reads any number up to this size as zero.
_ZERO_BAND = float(np.float32(1e-35))


@dataclass(eq=False)
class Block:
    """Work on whole matrices. A product has `weights`, and a part is a model of its own."""

    kind: str  # "product", "softmax" or "part".
    inputs: list[list[Expr]]
    weights: Array | None = None
    graph: Graph | None = None
    features: list[int] | None = None  # Of a part's forest, if its input has only these.

    def elements(self, width: int, output: str = "") -> list[Expr]:
        columns = [column for matrix in self.inputs for column in matrix]
        sources = sources_of(columns)
        may_be_nan = self.kind != "part" and any(column.may_be_nan for column in columns)
        elements = [Expr("element", data=(self, output, index)) for index in range(width)]
        for element in elements:
            element.sources, element.may_be_nan = sources, may_be_nan
        return elements


def linear(columns: Sequence[Expr], weights: Any, bias: Any = 0) -> list[Expr]:
    """`columns @ weights + bias`. A one-hot code becomes a look-up of its row of the weights."""
    weights = np.asarray(weights, FLOAT64).reshape(len(columns), -1)
    width = weights.shape[1]
    by_index: dict[Expr | None, list[int]] = {None: []}
    for place, column in enumerate(columns):
        by_index.setdefault(column.args[0] if column.op == "table" else None, []).append(place)
    dense = [(columns[place], weights[place]) for place in by_index.pop(None)]
    terms = []
    for index, places in by_index.items():
        assert index is not None
        if len(places) < (2 if width == 1 else MANY_TABLES):
            dense += [(columns[place], weights[place]) for place in places]
            continue
        sums: Any = sum(np.outer(columns[place].data, weights[place]) for place in places)
        if width == 1:
            dense.append((table(index, sums[:, 0]), np.ones(1)))
        else:
            terms.append([table(index, values) for values in sums.T])
    if dense:
        matrix = np.array([row for _, row in dense])
        terms.append(Block("product", [[column for column, _ in dense]], matrix).elements(width))
    biases = np.broadcast_to(np.ravel(bias), width)
    if biases.any():
        terms.append([as_expr(value) for value in biases])
    return [combine(np.add, parts) for parts in zip(*terms, strict=True)]


def total(columns: Sequence[Expr]) -> Expr:
    return linear(columns, np.ones(len(columns)))[0]


def softmax(columns: Sequence[Expr]) -> list[Expr]:
    return Block("softmax", [list(columns)]).elements(len(columns))


def first_largest(columns: Sequence[Expr]) -> list[Expr]:
    """np.argmax, as 1 in its column and 0 in the others."""
    largest = combine(np.maximum, columns)
    ties = [column >= largest for column in columns]
    earlier = linear(ties, np.triu(np.ones((len(ties), len(ties))), 1))
    return [tie * (count < 1) for tie, count in zip(ties, earlier, strict=True)]


def part_outputs(
    graph: Graph, inputs: list[list[Expr]], features: list[int] | None = None
) -> dict[str, list[Expr]]:
    block = Block("part", inputs, graph=graph, features=features)
    return {name: block.elements(shape[-1], name) for name, _, shape in graph.outputs()}


def exact_at(x: Expr, thresholds: Any, dtype: np.dtype[Any]) -> Expr:
    """A stand-in for x that is on the original's side of each threshold, whatever x's last bits."""
    if not x.is_inexact or x.op not in ("rising", "fill") or np.isnan(thresholds).any():
        return x
    limits = np.array([*thresholds, just_below(-_ZERO_BAND), _ZERO_BAND])
    with np.errstate(over="ignore"):
        cuts = limits.astype(dtype)
    cuts = np.unique(np.where(cuts > limits, np.nextafter(cuts, dtype.type(-np.inf)), cuts))
    cuts = cuts[np.abs(cuts) < np.finfo(dtype).max]
    return table(bins(rounded(x, dtype), cuts), samples(cuts))


# Takes a feature's stand-in and the feature itself, and gives what the forest should read.
Prepare = Callable[[Expr, Expr], Expr]


def forest_outputs(
    graph: Graph, columns: Sequence[Expr], prepare: Prepare = lambda x, _: x
) -> dict[str, list[Expr]]:
    """Runs a model that begins with a forest. Only the columns that it splits on are computed."""
    thresholds = list_thresholds(graph)
    if thresholds is None:
        return part_outputs(graph, [[prepare(column, column) for column in columns]])
    dtype = FLOAT32 if graph.inputs()[0][1] == "float32" else FLOAT64
    used = [place for place, splits in enumerate(thresholds) if splits] or [0]
    features = list(columns)
    for place in used:
        features[place] = prepare(
            exact_at(columns[place], thresholds[place], dtype), columns[place]
        )
    return part_outputs(graph, [features], used)


@dataclass
class Tree:
    """Arrays by node, from the root. A row goes left if its feature is at most the threshold."""

    left: Array  # -1 at a leaf.
    right: Array
    features: Array
    thresholds: Array
    missing_left: Array
    values: Array  # One or several for each node, which count only at leaves.
    covers: Array
    output: int = 0  # The first that it adds to.
    members: dict[int, list[float]] = field(default_factory=dict)  # Sets that go left, by node.

    def __post_init__(self) -> None:
        for names, dtype in (
            (("left", "right", "features"), np.int64),
            (("thresholds", "values", "covers"), np.float64),
            (("missing_left",), np.bool_),
        ):
            for name in names:
                setattr(self, name, np.ascontiguousarray(getattr(self, name), dtype))


def trees_graph(trees: list[Tree], features: int, dtype: np.dtype[Any], initial: Any) -> Graph:
    width = trees[0].values.size // len(trees[0].left) if trees else 1
    return graph_of_trees(trees, features, dtype.name, np.ravel(initial).tolist(), width)


def grid_tree(
    features: Sequence[int], cuts: Sequence[Array], values: Array, covers: Array | None = None
) -> Tree:
    """A table as a tree. Each axis has a cell up to each of a feature's cuts, and one beyond them,
    which takes NaN too. `values` may have a further axis, for several outputs.
    """
    shape = np.array([len(axis) + 1 for axis in cuts])
    strides = np.append(np.cumprod(shape[:0:-1])[::-1], 1)
    all_cuts, first_cuts = np.concatenate([*cuts, [0]]), np.cumsum(shape - 1) - (shape - 1)
    values = values.reshape(shape.prod(), -1)
    changes = np.append(0, np.cumsum((values[1:] != values[:-1]).any(axis=1)))
    weights = np.append(0, np.cumsum(np.zeros(len(values)) if covers is None else covers))

    # A node is a run of the flattened table, which is halved along the first axis that it spans.
    levels = []
    start, end, count = np.array([0]), np.array([len(values)]), 1
    while len(start):
        splits = changes[end - 1] > changes[start]
        axis = np.minimum((strides >= (end - start)[:, None]).sum(axis=1), len(shape) - 1)
        middle = start + (end - start) // strides[axis] // 2 * strides[axis]
        cell = np.where(splits, (middle - 1) // strides[axis] % shape[axis], 0)
        left = np.where(splits, count + 2 * (np.cumsum(splits) - 1), -1)
        threshold = all_cuts[first_cuts[axis] + cell]
        levels.append((left, axis, threshold, values[start], weights[end] - weights[start]))
        count += 2 * splits.sum()
        bounds = np.column_stack([start, middle, end])[splits]
        start, end = bounds[:, :2].ravel(), bounds[:, 1:].ravel()
    left, axis, threshold, leaves, cover = (
        np.concatenate(part) for part in zip(*levels, strict=True)
    )
    return Tree(left, left + 1, np.take(features, axis), threshold, 0 * left, leaves, cover)
