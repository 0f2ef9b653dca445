"""Expressions that sort a column's values into bins or categories."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tael._fitted.expressions import (
    FLOAT64,
    Array,
    Expr,
    Function,
    clip,
    table,
    tabulated,
    to_float32,
    unless,
    where,
)

UNKNOWN = "\0unknown"  # Stands for any category that training did not see.


def just_below(values: Any) -> Array:
    """The cuts that leave these values at the start of a bin, rather than at the end of one."""
    below: Array = np.nextafter(np.asarray(values, FLOAT64), -np.inf)
    return below


def around(values: Any) -> Array:
    """The cuts that give each of these values a bin of its own."""
    return np.union1d(just_below(values), np.asarray(values, FLOAT64))


def samples(cuts: Array) -> Array:
    """A value from each of the bins that `bins` makes, in the type of the cuts."""
    above = np.nextafter(cuts[-1], cuts.dtype.type(np.inf)) if len(cuts) else 0
    return np.array([*cuts, above, np.nan], cuts.dtype)


def bins(x: Expr, cuts: Array) -> Expr:
    """How many of the finite, ascending cuts lie below x. NaN is in a bin after the last."""

    def rank(values: Array) -> Array:
        return np.where(np.isnan(values), len(cuts) + 1, np.searchsorted(cuts, values))

    if index := tabulated(rank, x):
        return index
    source, function = _beneath_rising(x) if x.is_inexact else (x, None)
    if function is None:
        return table(Expr("bins", [x], cuts.astype(FLOAT64)), np.arange(len(cuts) + 2))
    source_cuts = _last_at_or_below(function, cuts)
    return table(Expr("bins", [source], source_cuts), rank(function(samples(source_cuts))))


def _filled_array(fill: float, values: Array) -> Array:
    return np.where(np.isnan(values), fill, values)


def _beneath_rising(x: Expr) -> tuple[Expr, Function | None]:
    """What x is a rising function of, and that function with the library's own bits."""
    chain: list[Function] = []
    while True:
        if x.op == "rising":
            chain.append(x.data)
            x = x.args[0]
        elif x.op == "map" and x.data == "to_float32":
            chain.append(lambda values: to_float32(values).astype(FLOAT64))
            x = x.args[0]
        elif x.op == "fill" and len(x.args) > 1:
            chain.append(partial(_filled_array, x.data.value))
            x = x.args[1]
        else:
            break

    def function(values: Array) -> Array:
        with np.errstate(all="ignore"):
            for link in reversed(chain):
                values = link(values)
        return values

    return x, function if chain else None


def _last_at_or_below(function: Function, cuts: Array) -> Array:
    """For each cut that the function crosses, the last float64 that it does not take beyond."""

    def flipped(bits: Array) -> Array:
        """Floats of one sign have the order of their bits. This gives it to both, and back."""
        return np.where(bits < 0, bits ^ np.iinfo(np.int64).max, bits)

    ends = np.array([np.finfo(FLOAT64).min, np.finfo(FLOAT64).max])
    least, most = function(ends)
    cuts = cuts[(cuts >= least) & (cuts < most)]
    low, high = (np.full(len(cuts), end) for end in flipped(ends.view(np.int64)))
    for _ in range(64 if len(cuts) else 0):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        is_below = function(flipped(middle).view(FLOAT64)) <= cuts
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    return np.unique(flipped(low).view(FLOAT64))


def interpolated(
    x: Expr, knots: Array, at: Array, before: Array | None = None, after: Array | None = None
) -> Expr:
    """np.interp. Where the line jumps at a knot, `before` and `after` are its limits there."""
    knots, at = knots.astype(FLOAT64), at.astype(FLOAT64)
    before, after = at if before is None else before, at if after is None else after
    # A knot with a piece to itself gets its own value, whatever the last bits of x.
    has_piece = (at != after) | x.is_inexact
    cuts = np.union1d(just_below(knots), knots[has_piece])
    inside = samples(cuts)
    knot = np.maximum(np.searchsorted(knots, inside, side="right") - 1, 0)
    slopes = np.append((before[1:] - after[:-1]) / np.diff(knots), 0)[knot]
    starts = after[knot]
    is_alone = (inside == knots[knot]) & has_piece[knot]
    slopes[is_alone], starts[is_alone] = 0, at[knot][is_alone]
    slopes[0], starts[0] = 0, before[0]
    piece = bins(x, cuts)
    distance = clip(x, knots[0], knots[-1]) - table(piece, knots[knot])
    line: Expr = table(piece, slopes) * distance + table(piece, starts)
    return line


@dataclass(frozen=True)
class Keys:
    """The categories that one encoder knows in a column, and what it does with other values."""

    values: Sequence[Any]
    takes_missing: bool = True
    takes_unknown: bool = True

    @property
    def missing(self) -> int:
        return len(self.values)

    @property
    def unknown(self) -> int:
        return len(self.values) + 1


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number | np.bool_)


def is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def category_index(x: Expr, keys: Keys) -> Expr:
    """The place of x among the keys, or keys.missing, or keys.unknown."""
    if x.op == "raw":
        return table(Expr("category", [x], keys), np.arange(keys.unknown + 1))
    if x.op != "fill":
        return number_index(x, keys)
    places = {key: place for place, key in enumerate(keys.values)}
    fill = places.get(x.data.value, keys.unknown)
    if x.data.mark is not None:
        places[x.data.mark] = fill
    takes_fill = keys.takes_unknown or fill != keys.unknown
    index = category_index(x.args[0], Keys(list(places), takes_fill, keys.takes_unknown))
    return table(index, [*places.values(), fill, keys.unknown])


def absent(x: Expr, mark: Any) -> Expr:
    """1 where x is missing or has the mark. Whether x is text shows only in how others read it."""
    if x.op != "raw":
        return absent_number(x, mark)
    result = Expr("absent", [x], mark)
    result.may_be_nan = False
    return result


def absent_number(x: Any, mark: Any) -> Expr:
    result: Expr = np.isnan(x if mark is None else where(np.equal(x, mark), np.nan, x))
    return result


def number_index(x: Expr, keys: Keys) -> Expr:
    """The same, for a column that is computed, or that other steps read as a number."""
    places = {float(key): place for place, key in enumerate(keys.values) if is_number(key)}
    cuts = around([key for key in places if np.isfinite(key)])
    found = [places.get(value, keys.unknown) for value in samples(cuts)[:-1].tolist()]
    index = table(bins(x, cuts), [*found, keys.missing])
    is_bad = [*(False for _ in keys.values), not keys.takes_missing, not keys.takes_unknown]
    reason = "a value is missing, or is not among the categories that an encoder was fitted on"
    return unless(index, table(index, is_bad), reason)
