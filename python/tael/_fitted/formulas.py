"""The columns that patsy makes from a formula such as `bad ~ np.log(income) + C(job) * age`.

A factor is a line of Python. It is read here, and never run.
"""

import ast
from collections.abc import Callable
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from tael._fitted.expressions import Expr, as_expr, table
from tael._fitted.lookups import Keys, category_index
from tael._fitted.scaling import apply_numpy
from tael._fitted.steps import Refusal, Table

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
}


def _read(node: ast.expr, column: Callable[[str], Expr]) -> Any:
    match node:
        case ast.Name(id=name) | ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(str(name))]):
            return column(name)
        case ast.Constant(value=int() | float() as number):
            return as_expr(number)
        case ast.Call(func=ast.Name(id="C" | "I"), args=[inner, *_]):
            return _read(inner, column)
        case ast.Call(
            func=ast.Attribute(ast.Name(id="np" | "numpy"), name), args=[inner], keywords=[]
        ):
            return apply_numpy(getattr(np, name, name), _read(inner, column))
        case ast.UnaryOp(op=ast.USub(), operand=inner):
            return -_read(inner, column)
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if (
            type(op) in _OPERATORS
        ):
            return _OPERATORS[type(op)](_read(left, column), _read(right, column))
    raise Refusal(
        f"its formula has {ast.unparse(node)}. Tael takes columns, arithmetic, C, I, Q, and "
        "NumPy's functions of one number"
    )


def _factors(design: Any, column: Callable[[str], Expr]) -> dict[Any, Expr]:
    if not hasattr(design, "factor_infos"):
        raise Refusal("Tael takes the formulas that patsy reads, and not those of formulaic")
    factors = dict.fromkeys(factor for term in design.terms for factor in term.factors)
    return {factor: _read(ast.parse(factor.code, mode="eval").body, column) for factor in factors}


def formula_variables(design: Any) -> list[str]:
    names: dict[str, Expr] = {}
    _factors(design, lambda name: names.setdefault(name, as_expr(1)))
    return list(names)


def design_columns(design: Any, given: Table) -> list[Expr]:
    values = _factors(design, dict(zip(given.names or [], given.columns, strict=True)).__getitem__)
    for factor, info in design.factor_infos.items():
        if info.type == "categorical":
            values[factor] = category_index(values[factor], Keys(info.categories, False, False))

    def coded(factor: Any, contrasts: Any) -> list[Expr]:
        if factor not in contrasts:
            return [values[factor]]
        return [table(values[factor], [*code, 0, 0]) for code in contrasts[factor].matrix.T]

    columns = []
    for subterm in (subterm for subterms in design.term_codings.values() for subterm in subterms):
        parts = [coded(factor, subterm.contrast_matrices) for factor in subterm.factors]
        for factors in product(*reversed(parts)):  # The first factor's columns vary fastest.
            columns.append(reduce(Expr.__mul__, factors) if factors else as_expr(1))
    return columns
