"""Steps that change each number by itself: scalers, and power and quantile transforms."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from tael._fitted.expressions import (
    FLOAT64,
    FORMULA_NAMES,
    Array,
    Expr,
    clip,
    in_float32,
    plain,
    rising,
    rounded,
    unless,
    where,
)
from tael._fitted.lookups import interpolated
from tael._fitted.steps import Refusal, Table, inverts, transforms

# scikit-learn keeps a quantile this far from 0 and 1 before it takes the normal's inverse.
_QUANTILE_BOUND = 1e-7
_EPSILON = np.spacing(1.0)


def _each(table: Table, dtype: Any, function: Callable[[Any, int], Any]) -> Table:
    """Applies a rising function, which also takes the place of its column."""
    columns = [
        rising(column, lambda x, j=j: function(x, j), dtype)  # type: ignore[misc]
        for j, column in enumerate(table.columns)
    ]
    return table.array(columns, dtype, table.is_sparse)


def _shift_and_scale(step: Any, table: Table) -> tuple[Any, Array | None, Array | None]:
    """The type that a scaler computes in, what it subtracts and what it then divides by."""
    if hasattr(step, "with_std"):
        dtype = table.float_type()
        kept = FLOAT64 if table.is_sparse else dtype
        mean = step.mean_.astype(kept) if step.with_mean else None
        return dtype, mean, step.scale_.astype(kept) if step.with_std else None
    center = getattr(step, "center_", None)
    learned = step.scale_ if center is None else center
    return table.float_type(getattr(learned, "dtype", None)), center, step.scale_


@transforms("sklearn", "StandardScaler RobustScaler MaxAbsScaler")
def _scaler(step: Any, table: Table) -> Table:
    dtype, shift, scale = _shift_and_scale(step, table)

    def scaled(x: Any, j: int) -> Any:
        if shift is not None:
            x -= shift[j]
        if scale is not None and table.is_sparse:
            x *= 1 / scale[j]
        elif scale is not None:
            x /= scale[j]
        return clip(x, -1, 1) if getattr(step, "clip", False) else x

    return _each(table, dtype, scaled)


@inverts("sklearn", "StandardScaler RobustScaler MaxAbsScaler")
def _scaler_inverse(step: Any, table: Table) -> Table:
    dtype, shift, scale = _shift_and_scale(step, table)

    def unscaled(x: Any, j: int) -> Any:
        x *= 1 if scale is None else scale[j]
        x += 0 if shift is None else shift[j]
        return x

    return _each(table, dtype, unscaled)


@transforms("sklearn", "MinMaxScaler")
def _min_max(step: Any, table: Table) -> Table:
    def scaled(x: Any, j: int) -> Any:
        x *= step.scale_[j]
        x += step.min_[j]
        return clip(x, *step.feature_range) if step.clip else x

    return _each(table, table.float_type(step.scale_.dtype), scaled)


@inverts("sklearn", "MinMaxScaler")
def _min_max_inverse(step: Any, table: Table) -> Table:
    return _each(table, table.float_type(), lambda x, j: (x - step.min_[j]) / step.scale_[j])


def _box_cox(log_x: Any, power: float) -> Any:
    return log_x if abs(power) < _EPSILON else np.expm1(power * log_x) / power


def _yeo_johnson(x: Any, power: float) -> Any:
    """Both halves are one curve of the size of x, so each row pays for only one."""
    is_negative, size = x < 0, np.absolute(x)
    if min(abs(power), abs(2 - power)) <= _EPSILON:
        log_size = np.log1p(size)
        return where(is_negative, -_box_cox(log_size, 2 - power), _box_cox(log_size, power))
    dtype = np.float32 if x.is_float32 else np.float64
    other = dtype(2 - power)
    raised = np.exp(where(is_negative, other, power) * np.log(plain(size + 1)))
    raised = in_float32(raised) if x.is_float32 else raised
    return (raised - 1) / where(is_negative, -other, power)


@transforms("sklearn", "PowerTransformer")
def _power(step: Any, table: Table) -> Table:
    from scipy.special import boxcox

    dtype = table.float_type(step.lambdas_.dtype)

    def transformed(x: Expr, power: Any) -> Expr:
        if step.method == "yeo-johnson":
            original = partial(step._yeo_johnson_transform, lmbda=power)
            return rising(x, partial(_yeo_johnson, power=float(power)), dtype, original)
        return rising(
            unless(x, x <= 0, "the Box-Cox transform takes only numbers above zero"),
            lambda x: _box_cox(np.log(plain(x)), float(power)),
            dtype,
            lambda x: boxcox(np.maximum(x, 0), power),
        )

    result = table.array(list(map(transformed, table.columns, step.lambdas_)), dtype)
    return _scaler(step._scaler, result) if step.standardize else result


@inverts("sklearn", "PowerTransformer")
def _power_inverse(step: Any, table: Table) -> Table:
    def log_of_original(y: Any, power: float) -> Any:
        return y if abs(power) < _EPSILON else np.log1p(y * power) / power

    def original(y: Expr, power: float) -> Any:
        if step.method == "box-cox":
            return np.exp(log_of_original(y, power))
        below = -np.expm1(log_of_original(-y, 2 - power))
        return where(y < 0, below, np.expm1(log_of_original(y, power)))

    table = _scaler_inverse(step._scaler, table) if step.standardize else table
    return table.array(list(map(original, table.columns, step.lambdas_.tolist())), FLOAT64)


@cache
def _normal_tail() -> tuple[float, float, Array]:
    """The normal's inverse at a small q, as a polynomial in a + b * log(-log(q)), to 1e-12."""
    from scipy.special import ndtri

    ends = np.log(-np.log([0.5, _QUANTILE_BOUND / 2]))
    series = np.polynomial.Chebyshev.interpolate(lambda s: ndtri(np.exp(-np.exp(s))), 15, ends)
    shift, scale = series.mapparms()
    return shift, scale, np.polynomial.chebyshev.cheb2poly(series.coef)


def _normal_inverse(p: Expr) -> Any:
    shift, scale, coefficients = _normal_tail()
    tail = np.maximum(np.minimum(p, 1 - p), _QUANTILE_BOUND - _EPSILON)  # type: ignore[call-overload]
    x = np.log(-np.log(tail)) * scale + shift
    below = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        below = below * x + coefficient
    return where(p < 0.5, below, where(p <= 0.5, 0, -below))


def _quantile_of(x: Expr, step: Any, quantiles: Array) -> Any:
    """Among equal quantiles, scikit-learn takes the middle of their ranks, but for the two ends."""
    knots, first, counts = np.unique(quantiles, return_index=True, return_counts=True)
    before, after = step.references_[first], step.references_[first + counts - 1]
    at = (before + after) / 2
    if step.output_distribution == "uniform":
        at[-1], at[0] = 1, 0
    p = interpolated(plain(x), knots, at, before, after)
    p = plain(in_float32(p)) if x.is_float32 else p
    if step.output_distribution == "uniform":
        return p
    bound = np.float32(_QUANTILE_BOUND) if x.is_float32 else _QUANTILE_BOUND
    p = where(x + bound > knots[-1], 1, p)
    return _normal_inverse(where(x - bound < knots[0], 0, p))


@transforms("sklearn", "QuantileTransformer")
def _quantile(step: Any, table: Table) -> Table:
    if table.is_sparse:
        raise Refusal("Tael takes it only on dense columns")
    dtype = table.float_type()

    def transformed(x: Expr, quantiles: Array) -> Expr:
        if np.isnan(quantiles).any():
            raise Refusal("one of its columns had no value in training")
        original = partial(step._transform_col, quantiles=quantiles, inverse=False)
        return rising(x, partial(_quantile_of, step=step, quantiles=quantiles), dtype, original)

    return table.array(list(map(transformed, table.columns, step.quantiles_.T)), dtype)


def normal_probability(z: Any) -> Any:
    from scipy.special import erf

    return (1 + erf(z / np.sqrt(2))) / 2


@inverts("sklearn", "QuantileTransformer")
def _quantile_inverse(step: Any, table: Table) -> Table:
    dtype = table.float_type()

    def original(p: Any, quantiles: Array) -> Expr:
        if step.output_distribution == "normal":
            p = normal_probability(p)
            p = where(p - _QUANTILE_BOUND < 0, 0, where(p + _QUANTILE_BOUND > 1, 1, p))
        return rounded(interpolated(p, step.references_, quantiles), dtype)

    return table.array(list(map(original, table.columns, step.quantiles_.T)), dtype)


# NumPy's functions that never fall, and where each one's domain begins.
_RISING = {"log": 0, "log1p": -1, "sqrt": 0, "log2": 0, "log10": 0}
_RISING |= dict.fromkeys(["exp", "expm1", "tanh", "expit"], -np.inf)  # type: ignore[arg-type]
_FORMULAS: dict[str, Callable[[Any], Any]] = {
    "log2": lambda x: np.log(x) / np.log(2),
    "log10": lambda x: np.log(x) / np.log(10),
    "square": lambda x: x * x,
    "fabs": np.absolute,
}


def apply_numpy(function: Any, x: Expr, dtype: Any = FLOAT64) -> Expr:
    """Refuses all but NumPy's and SciPy's own functions of one number."""
    name = getattr(function, "__name__", repr(function))
    is_known = name in FORMULA_NAMES or name in _FORMULAS
    if not (isinstance(function, np.ufunc) and function.nin == 1 and is_known):
        raise Refusal(
            f"an engine cannot run the Python function {name}. Tael takes NumPy's own functions of "
            "one number, such as np.log1p; do other work before the pipeline, or write it as a "
            "feature of a decision"
        )
    formula = _FORMULAS.get(name, function)
    if name not in _RISING:
        return rounded(formula(x), dtype)
    least = _RISING[name]
    inside = x if np.isinf(least) else where(x < least, np.nan, x)
    return rising(inside, formula, dtype, lambda values: function(np.maximum(values, least)))


def _capped(typed: list[tuple[Expr, Any]], arguments: dict[str, Any]) -> list[Expr]:
    """np.clip, whose limits are each one number, or one for every column."""
    if not arguments.keys() <= {"a_min", "a_max", "min", "max"}:
        raise Refusal("Tael takes np.clip with no arguments but its two limits")

    def limits(name: str, default: float) -> list[float]:
        given = arguments.get(f"a_{name}", arguments.get(name))
        values = np.broadcast_to(np.asarray(default if given is None else given, float), len(typed))
        return list(map(float, values))

    ends = zip(limits("min", -np.inf), limits("max", np.inf), strict=True)
    return [
        rising(x, partial(clip, low=low, high=high), dtype)
        for (x, dtype), (low, high) in zip(typed, ends, strict=True)
    ]


def _apply_function(function: Any, arguments: Any, table: Table) -> Table:
    if function is None:
        return table
    # In a frame, each column keeps its own type.
    dtypes = [table.select([place]).float_type() for place in range(len(table.columns))]
    typed = list(zip(table.columns, dtypes, strict=True))
    if function is np.clip:
        columns = _capped(typed, arguments or {})
    elif arguments:
        raise Refusal("of functions with further arguments, Tael takes only np.clip")
    else:
        columns = [apply_numpy(function, *each) for each in typed]
    return replace(table, columns=columns, dtypes=list(dtypes))


@transforms("sklearn", "FunctionTransformer")
def _function(step: Any, table: Table) -> Table:
    if step.validate:
        table = table.array(table.columns, table.common_type(), table.is_sparse)
    return _apply_function(step.func, step.kw_args, table)


@inverts("sklearn", "FunctionTransformer")
def _function_inverse(step: Any, table: Table) -> Table:
    return _apply_function(step.inverse_func, step.inv_kw_args, table)
