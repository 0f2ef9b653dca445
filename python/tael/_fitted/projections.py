"""Steps that mix columns: principal components, products of columns, and norms."""

from functools import cache
from typing import Any

import numpy as np

from tael._fitted.blocks import linear, total
from tael._fitted.expressions import Expr, as_expr, combine, required, rounded, where
from tael._fitted.steps import Table, transforms


def _result(step: Any, given: Table, columns: list[Expr], is_sparse: bool) -> Table:
    """None of these steps takes a missing value."""
    dtype, reason = given.float_type(), given.missing_reason(step)
    return given.array([rounded(required(x, reason), dtype) for x in columns], dtype, is_sparse)


@transforms("sklearn", "PCA IncrementalPCA TruncatedSVD")
def _components(step: Any, given: Table) -> Table:
    weights = step.components_.T
    columns = linear(given.columns, weights, -step.mean_ @ weights if hasattr(step, "mean_") else 0)
    if getattr(step, "whiten", False):
        scales = np.sqrt(step.explained_variance_)
        columns = list(
            map(Expr.__truediv__, columns, np.maximum(scales, np.finfo(scales.dtype).eps))
        )
    return _result(step, given, columns, False)


@transforms("sklearn", "PolynomialFeatures")
def _polynomial(step: Any, given: Table) -> Table:
    dtype = given.float_type()

    @cache
    def product(factors: tuple[int, ...]) -> Expr:
        """In scikit-learn's order, so that it rounds alike."""
        if len(factors) < 2:
            return given.columns[factors[0]] if factors else as_expr(1)
        return rounded(product(factors[1:]) * given.columns[factors[0]], dtype)

    places = np.arange(len(given.columns))
    columns = [product(tuple(np.repeat(places, powers).tolist())) for powers in step.powers_]
    return _result(step, given, columns, given.is_sparse)


@transforms("sklearn", "Normalizer")
def _normalizer(step: Any, given: Table) -> Table:
    columns: list[Any] = given.columns
    if step.norm == "l2":
        norm = np.sqrt(total([x * x for x in columns]))
    else:
        sizes = [np.absolute(x) for x in columns]
        norm = total(sizes) if step.norm == "l1" else combine(np.maximum, sizes)
    is_zero = norm <= 0 if given.is_sparse else norm < 10 * np.finfo(given.float_type()).eps
    norm = where(is_zero, 1, norm)
    return _result(step, given, [x / norm for x in columns], given.is_sparse)
