"""One column of NumPy, pandas, polars or Arrow, in a form that the native module reads in place."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tael._errors import InputError
from tael._live import comes_from

# Each row's index among the distinct texts, or -1 where it is missing.
Coded = tuple[NDArray[Any], list[str]]
Column = NDArray[Any] | Coded

NUMBERS = "biuf"  # NumPy's letters for its kinds of real number.


def read_column(values: Any, name: str, kind: str) -> Column:
    """`kind` is what the model takes there: "number", "category", "text" or "hashed text". Or it
    is "value": a number for which pandas' category type can only mean its values, not its codes.
    """
    if kind == "value":
        kind = "category" if hasattr(getattr(values, "dtype", None), "categories") else "number"
    try:
        if comes_from(values, "pandas"):
            return _from_pandas(values, kind)
        if comes_from(values, "polars"):
            return _from_polars(values, kind)
        if comes_from(values, "pyarrow"):
            return _from_arrow(values, kind)
        return _from_numpy(np.atleast_1d(as_array(values)), kind)
    except InputError as error:
        raise InputError(f"column {name!r}: {error}") from None


def as_array(values: Any) -> NDArray[Any]:
    """A plain array, which is a view where it can be. What is masked is missing."""
    if isinstance(values, np.ma.MaskedArray):
        is_number = values.dtype.kind in NUMBERS
        values = np.where(values.mask, np.nan, values.data.astype(float if is_number else object))
    array = np.asarray(values)
    if array.dtype.kind in "US" and not isinstance(values, np.ndarray):
        return np.asarray(values, dtype=object)  # NumPy made text of a list's numbers too.
    if array.dtype.kind == "f" and array.dtype.itemsize > 8:
        return array.astype(np.float64)
    if array.dtype.kind in NUMBERS and not (array.dtype.isnative and array.flags.aligned):
        return array.astype(array.dtype.newbyteorder("="))
    return array


def _from_numpy(array: NDArray[Any], kind: str) -> Column:
    if array.ndim != 1:
        raise InputError(f"expected one value for each row, not the shape {array.shape}")
    if array.dtype.kind in NUMBERS:
        if kind == "number":
            return array
        distinct, codes = np.unique(array, return_inverse=True)
        return _coded(codes, distinct.tolist(), kind)
    if array.dtype.kind not in "OUST":
        raise InputError(f"expected numbers or text, not {array.dtype}")
    seen: dict[str | None, int] = {None: -1}
    indices = [seen.setdefault(_text(value, kind), len(seen) - 1) for value in array.tolist()]
    return np.array(indices, dtype=np.int32), [text for text in seen if text is not None]


def _from_pandas(series: Any, kind: str) -> Column:
    dtype = series.dtype
    if dtype.name == "category":
        if kind == "number":
            # Libraries differ in whether they trained on the values or on the codes.
            raise InputError(
                "it has the category type, but the model names no categories for it. Pass what "
                "training saw: .cat.codes for XGBoost before 3.1, or else .astype(float)"
            )
        return _coded(series.array.codes, dtype.categories.tolist(), kind)
    if dtype.kind in NUMBERS and kind == "number":
        if isinstance(dtype, np.dtype) or not series.hasnans:
            return as_array(series.to_numpy(getattr(dtype, "numpy_dtype", None)))
        return as_array(series.to_numpy(np.float64, na_value=np.nan))
    if dtype.kind in "mMc":
        raise InputError(f"expected numbers or text, not {dtype}")
    codes, distinct = series.factorize()
    return _coded(codes, distinct.tolist(), kind)


def _from_polars(series: Any, kind: str) -> Column:
    import polars

    dtype = series.dtype
    if dtype.is_temporal() or dtype.is_nested():
        raise InputError(f"expected numbers or text, not {dtype}")
    if kind == "number" and (dtype.is_integer() or dtype.is_float()):
        return as_array(series.to_numpy())
    if not (dtype.is_integer() or dtype.is_float() or dtype == polars.Boolean):
        series = series.cast(polars.String)
    distinct = series.drop_nulls().unique().sort()
    codes = (series.rank("dense").cast(polars.Int32) - 1).fill_null(-1)
    return _coded(codes.to_numpy(), distinct.to_list(), kind)


def _from_arrow(values: Any, kind: str) -> Column:
    import pyarrow as pa

    if isinstance(values, pa.ChunkedArray):
        values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    of_type = values.type
    if pa.types.is_temporal(of_type) or pa.types.is_nested(of_type):
        raise InputError(f"expected numbers or text, not {of_type}")
    if kind == "number" and (pa.types.is_integer(of_type) or pa.types.is_floating(of_type)):
        return as_array(values.to_numpy(zero_copy_only=False))
    if pa.types.is_decimal(of_type) or str(of_type) == "string_view":
        values = values.cast(pa.large_string())
    coded = values if pa.types.is_dictionary(of_type) else values.dictionary_encode()
    codes = coded.indices.cast(pa.int32()).fill_null(-1).to_numpy()
    return _coded(codes, coded.dictionary.to_pylist(), kind)


def _coded(codes: NDArray[Any], distinct: list[Any], kind: str) -> Coded:
    texts = [_text(value, kind) for value in distinct]
    codes = codes.astype(np.int32, copy=False)
    if None in texts:
        missing = [code for code, text in enumerate(texts) if text is None]
        codes = np.where(np.isin(codes, missing), np.int32(-1), codes)
    return codes, [text or "" for text in texts]


def _text(value: Any, kind: str) -> str | None:
    """The cell that a table would hold, or None for a missing value."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if type(value).__name__ == "NAType":
        return None
    if isinstance(value, bool | np.bool_) and kind == "hashed text":
        return str(int(value))  # As CatBoost wrote it when it trained.
    if isinstance(value, float | np.floating):
        if np.isnan(value):
            return None
        # For a whole number, the native module finds the spelling that CatBoost was trained on.
        if kind == "text" or (kind == "hashed text" and not float(value).is_integer()):
            raise InputError(f"the model takes text, and {value} can be written in several ways")
        return repr(float(value))
    return str(value)
