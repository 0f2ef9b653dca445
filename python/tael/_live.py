"""Models that are still objects of their training library."""

import math
import tempfile
from pathlib import Path
from typing import Any

from tael._native import ImportOptions


def comes_from(value: object, library: str, name: str | None = None) -> bool:
    """Whether the value's class, or a base of it, is the library's. Imports nothing."""
    return any(
        base.__module__.partition(".")[0] == library and name in (None, base.__name__)
        for base in type(value).__mro__
    )


def categorical_columns(rows: Any) -> list[str]:
    """Those that have the category type, if the rows are a frame of pandas."""
    if not comes_from(rows, "pandas", "DataFrame"):
        return []
    return [str(name) for name, dtype in rows.dtypes.items() if dtype.name == "category"]


def lightgbm_categories(model: Any, categorical: list[str]) -> list[str]:
    """LightGBM keeps the categories of each such column, but not which columns they were. This
    gives the model's names for them, or none if `categorical` does not account for them all.
    """
    booster = getattr(model, "booster_", model)
    spelled = {name.replace(" ", "_") for name in categorical}
    names = [name for name in booster.feature_name() if name in spelled]
    return names if len(names) == len(booster.pandas_categorical or []) else []


def export(model: Any, options: ImportOptions) -> bytes | None:
    """The model's file, if its library has one that Tael reads. Sets the options that make Tael
    predict as this object does.
    """
    if comes_from(model, "xgboost", "XGBModel"):
        if options.missing is None and model.missing is not None and not math.isnan(model.missing):
            options.missing = float(model.missing)
        return bytes(model.get_booster().save_raw("ubj"))
    if comes_from(model, "xgboost", "Booster"):
        options.all_rounds = True
        return bytes(model.save_raw("ubj"))
    if comes_from(model, "lightgbm", "LGBMModel"):
        model = model.booster_
    if comes_from(model, "lightgbm", "Booster"):
        return str(model.model_to_string()).encode()
    if comes_from(model, "catboost", "CatBoost"):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.json")
            model.save_model(str(path), format="json")
            return path.read_bytes()
    if comes_from(model, "onnx", "ModelProto") or type(model).__name__ == "ModelProto":
        return bytes(model.SerializeToString())
    return None
