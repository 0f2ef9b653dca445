"""One number for each row, as an expression of the raw columns.

A step of a pipeline is described by doing its arithmetic on expressions, with Python's operators
and NumPy's functions. Nothing is computed for any row. The one exception is a column that takes few
values, such as an encoded category: it is a table of those, and arithmetic on it is done at once on
the table, with NumPy's own bits.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Function = Callable[[Any], Any]  # Of an array or an expression alike.

FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)

# NumPy's and SciPy's functions, by the names that a graph's formulas have for them.
COMPARISONS = {"equal": "equal", "less": "less", "less_equal": "less_equal", "isnan": "is_nan"}
_EXACT = {name: name for name in ("add", "subtract", "multiply", "divide", "minimum", "maximum")}
_EXACT |= {"negative": "negate", "absolute": "abs", "rint": "round"}
_EXACT |= {"floor": "floor", "ceil": "ceil", "sqrt": "sqrt"}
_INEXACT = {name: name for name in ("power", "exp", "expm1", "log", "log1p", "tanh", "erf")}
_INEXACT |= {"sin": "sin", "cos": "cos", "expit": "sigmoid"}
FORMULA_NAMES = COMPARISONS | _EXACT | _INEXACT
_MAKE_NAN = {"divide", "sqrt", "power", "log", "log1p"}


class Expr:
    """`op` says what `args` and `data` hold.

    raw       data: the column's position
    constant  data: the number
    map       data: the name of a function in FORMULA_NAMES, "where" or "to_float32"
    rising    args: x, and the formula of a function of x that never falls; data: NumPy's function
    fill      args: x, and for numbers x with NaN for the mark, and the formula; data: a Fill
    absent    args: a raw column; data: a mark for missing, or None. See lookups.absent
    category  args: a raw column; data: its Keys. Only a table reads it
    bins      args: x; data: the cuts. See lookups.bins
    table     args: an index; data: the value at each
    require   args: x, which fails its row if it is NaN; data: the reason
    element   data: a Block, the name of one of its outputs, and a column of that
    """

    __slots__ = ("args", "data", "is_float32", "is_inexact", "may_be_nan", "op", "sources")

    def __init__(self, op: str, args: Sequence["Expr"] = (), data: Any = None) -> None:
        self.op = op
        self.args = tuple(args)
        self.data = data
        self.sources: frozenset[int] = sources_of(args)  # The raw columns that it reads.
        self.may_be_nan: bool = any(arg.may_be_nan for arg in args)
        # The engine's last bits may differ from NumPy's, as each has its own logarithm.
        self.is_inexact: bool = any(arg.is_inexact for arg in args)
        self.is_float32 = False  # Arithmetic on it rounds as that on a float32 array does.

    def __array_ufunc__(self, function: Any, method: str, *args: Any) -> "Expr":
        if function in (np.greater, np.greater_equal):
            return _map(np.less if function is np.greater else np.less_equal, *args[::-1])
        return _map(function, *args)

    def __add__(self, other: Any) -> "Expr":
        return _map(np.add, self, other)

    def __radd__(self, other: Any) -> "Expr":
        return _map(np.add, other, self)

    def __sub__(self, other: Any) -> "Expr":
        return _map(np.subtract, self, other)

    def __rsub__(self, other: Any) -> "Expr":
        return _map(np.subtract, other, self)

    def __mul__(self, other: Any) -> "Expr":
        return _map(np.multiply, self, other)

    def __rmul__(self, other: Any) -> "Expr":
        return _map(np.multiply, other, self)

    def __truediv__(self, other: Any) -> "Expr":
        return _map(np.divide, self, other)

    def __rtruediv__(self, other: Any) -> "Expr":
        return _map(np.divide, other, self)

    def __neg__(self) -> "Expr":
        return _map(np.negative, self)

    def __lt__(self, other: Any) -> "Expr":
        return _map(np.less, self, other)

    def __le__(self, other: Any) -> "Expr":
        return _map(np.less_equal, self, other)

    def __gt__(self, other: Any) -> "Expr":
        return _map(np.less, other, self)

    def __ge__(self, other: Any) -> "Expr":
        return _map(np.less_equal, other, self)


def sources_of(columns: Sequence[Expr]) -> frozenset[int]:
    distinct = {column.sources for column in columns if column.sources}
    return distinct.pop() if len(distinct) == 1 else frozenset().union(*distinct)


def raw(position: int) -> Expr:
    column = Expr("raw", data=position)
    column.sources = frozenset([position])
    column.may_be_nan = True
    return column


def as_expr(value: Any) -> Expr:
    if isinstance(value, Expr):
        return value
    constant = Expr("constant", data=float(value))
    constant.may_be_nan = constant.data != constant.data
    return constant


def table(index: Expr, values: Any) -> Expr:
    """`values[index]`. The values may be bool, which keeps a wide one-hot code small."""
    values = np.asarray(values)
    if index.op == "constant":
        return as_expr(values[int(index.data)])
    if index.op == "table":
        index, values = index.args[0], values[index.data.astype(np.intp)]
    result = Expr("table", [index], values if values.dtype == bool else values.astype(FLOAT64))
    result.may_be_nan = bool(np.isnan(values).any())
    result.is_inexact = False
    return result


def tabulated(function: Callable[..., Any], *args: Expr) -> Expr | None:
    """The function's result, if its arguments are all constants or tables of one index."""
    if any(arg.op not in ("constant", "table") for arg in args):
        return None
    indexes = {arg.args[0] for arg in args if arg.op == "table"}
    if len(indexes) > 1:
        return None
    with np.errstate(all="ignore"):
        values = function(*(np.array(arg.data, FLOAT64, ndmin=1) for arg in args))
    return table(indexes.pop(), values) if indexes else as_expr(values[0])


def _map(function: Any, *values: Any) -> Expr:
    args = [as_expr(value) for value in values]
    name = function.__name__
    result = tabulated(function, *args)
    if result is None:
        result = Expr("map", args, name)
        result.is_inexact |= name in _INEXACT
        result.may_be_nan = name not in COMPARISONS and (result.may_be_nan or name in _MAKE_NAN)
    if name not in COMPARISONS and any(arg.is_float32 for arg in args):
        return in_float32(result)
    return result


def to_float32(x: Array) -> Array:
    return x.astype(FLOAT32)


def in_float32(x: Expr) -> Expr:
    """x rounded to float32, as all arithmetic on the result will be. `plain` ends that."""
    rounded = tabulated(to_float32, x) or Expr("map", [x], "to_float32")
    rounded.is_float32 = True
    return rounded


def plain(x: Expr) -> Any:
    copy = Expr(x.op, x.args, x.data)
    copy.sources, copy.may_be_nan, copy.is_inexact = x.sources, x.may_be_nan, x.is_inexact
    return copy if x.is_float32 else x


def where(condition: Any, if_true: Any, if_false: Any) -> Any:
    """np.where, for arrays and expressions alike."""
    if not isinstance(condition, Expr):
        return np.where(condition, if_true, if_false)
    a, b = as_expr(if_true), as_expr(if_false)
    if condition.op == "constant":
        return a if condition.data else b
    result = tabulated(np.where, condition, a, b) or Expr("map", [condition, a, b], "where")
    result.is_float32 = a.is_float32 or b.is_float32
    return result


def clip(x: Any, low: Any, high: Any) -> Any:
    return np.minimum(np.maximum(x, low), high)


def combine(function: Any, columns: Sequence[Expr]) -> Expr:
    """Their sum or maximum, say, taken in halves so that the expression stays shallow."""
    half = len(columns) // 2
    if half == 0:
        return columns[0]
    return _map(function, combine(function, columns[:half]), combine(function, columns[half:]))


def rising(
    x: Expr, function: Function, dtype: np.dtype[Any] = FLOAT64, original: Function | None = None
) -> Expr:
    """A function of x that never falls, computed in `dtype`, and NaN only for NaN.

    Knowing that lets a later threshold be moved back to x, where it is exact whatever the last bits
    of the function. `original` is the library's own code, where `function` only comes close to it.
    """

    def on_arrays(values: Array) -> Array:
        return np.asarray((original or function)(values.astype(dtype)), dtype).astype(FLOAT64)

    if result := tabulated(on_arrays, x):
        return result
    formula = function(in_float32(x) if dtype == FLOAT32 else x)
    if dtype == FLOAT32 and not formula.is_float32:
        formula = in_float32(formula)
    result = Expr("rising", [x, formula], on_arrays)
    result.may_be_nan = x.may_be_nan
    result.is_inexact |= original is not None
    return result


def rounded(x: Expr, dtype: np.dtype[Any]) -> Expr:
    return x if dtype == FLOAT64 else rising(x, lambda value: value, dtype)


@dataclass(frozen=True)
class Fill:
    value: Any
    mark: Any = None  # A number or a text that stands for missing, beside a missing value itself.


def filled(x: Any, fill: Fill) -> Expr:
    """x with a value in the place of a missing one. Whether x is text shows only later."""
    if isinstance(fill.value, str) or isinstance(fill.mark, str):
        return Expr("fill", [x], fill)
    unmarked = x if fill.mark is None else where(np.equal(x, fill.mark), np.nan, x)
    formula: Expr = where(np.isnan(unmarked), fill.value, unmarked)
    if formula.op != "map":  # It was a table, and is one still.
        return formula
    result = Expr("fill", [x, unmarked, formula], fill)
    result.may_be_nan = False
    return result


def required(x: Expr, reason: str) -> Expr:
    """x, which fails its row for this reason where it is NaN."""
    if not x.may_be_nan:
        return x
    result = Expr("require", [x], reason)
    result.may_be_nan = False
    return result


def unless(x: Expr, condition: Any, reason: str) -> Expr:
    """x, which fails its row for this reason where the condition holds."""
    check = required(where(condition, np.nan, 0), reason)
    return x + check if check.op == "require" else x
