"""Trains the forests of other shapes, with fixed seeds, on made-up data."""

from pathlib import Path
from typing import Any

import numpy as np

from bench.model import Array, Model

TRAINING_ROWS = 30_000
TIMED_ROWS = 10_000
CATEGORY_COUNTS = (3, 5, 12, 30, 50, 200, 500, 2000)


def _data(features: int, categories: tuple[int, ...] = (), classes: int = 2) -> tuple[Array, Array]:
    """Rows whose first columns are categories, and their classes."""
    random = np.random.default_rng(0)
    rows = random.standard_normal((TIMED_ROWS + TRAINING_ROWS, features), np.float32)
    signal = np.tanh(rows @ random.standard_normal((features, 8)) / 4) @ random.standard_normal(8)
    for column, count in enumerate(categories):
        codes = (random.random(len(rows)) ** 2 * count).astype(int)
        rows[:, column] = codes
        signal += random.standard_normal(count)[codes] / 2
    signal += random.logistic(size=len(rows))
    edges = np.quantile(signal, np.linspace(0, 1, classes + 1)[1:-1])
    return rows, np.digitize(signal, edges)


def _xgboost(path: Path, rounds: int, features: int, classes: int = 2, **settings: Any) -> Array:
    import xgboost

    rows, label = _data(features, classes=classes)
    settings["objective"] = "binary:logistic"
    if classes > 2:
        settings |= {"objective": "multi:softprob", "num_class": classes}
    table = xgboost.DMatrix(rows[TIMED_ROWS:], label[TIMED_ROWS:])
    xgboost.train({"eta": 0.05, "seed": 0} | settings, table, rounds).save_model(path)
    return rows


def _lightgbm(path: Path, features: int, categories: tuple[int, ...], leaves: int) -> Array:
    import lightgbm

    rows, label = _data(features, categories)
    table = lightgbm.Dataset(
        rows[TIMED_ROWS:], label[TIMED_ROWS:], categorical_feature=list(range(len(categories)))
    )
    settings = {"objective": "binary", "num_leaves": leaves, "seed": 0, "verbose": -1}
    lightgbm.train(settings, table, 300).save_model(path)
    return rows


def _random_forest(path: Path) -> Array:
    import skl2onnx
    from sklearn.ensemble import RandomForestRegressor

    rows, label = _data(20)
    forest = RandomForestRegressor(100, max_features=4, max_samples=0.5, random_state=0)
    forest.fit(rows[TIMED_ROWS:], label[TIMED_ROWS:])
    path.write_bytes(skl2onnx.to_onnx(forest, rows[:1]).SerializeToString())
    return rows


def make_forest(model: Model) -> None:
    path = model.path
    rows = {
        "xgb-odd": lambda: _xgboost(path, 333, 37, max_depth=5),
        "xgb-deep": lambda: _xgboost(path, 200, 30, max_depth=12, subsample=0.8),
        "xgb-classes": lambda: _xgboost(path, 100, 20, classes=5, max_depth=6),
        "lgb-ragged": lambda: _lightgbm(path, 50, (), leaves=31),
        "lgb-categories": lambda: _lightgbm(path, 24, CATEGORY_COUNTS, leaves=63),
        "random-forest": lambda: _random_forest(path),
    }[path.stem]()
    np.save(model.rows_path, rows[:TIMED_ROWS])


def make_stump(like: Model) -> Model:
    """One split on as many features, in the same format: a peer's call with no work in it."""
    rows = np.load(like.rows_path)[:200]
    stump = Model(like.derived(f"-stump{like.path.suffix}"), is_forest=True)
    if stump.rows_path.exists():
        return stump
    label = np.nan_to_num(rows[:, 0]) > np.nanmedian(rows[:, 0])
    if like.format == "xgboost":
        import xgboost

        settings = {"objective": "binary:logistic", "max_depth": 1}
        xgboost.train(settings, xgboost.DMatrix(rows, label), 1).save_model(stump.path)
    else:
        import lightgbm

        settings = {"objective": "binary", "num_leaves": 2, "verbose": -1}
        lightgbm.train(settings, lightgbm.Dataset(rows, label), 1).save_model(stump.path)
    np.save(stump.rows_path, rows)
    return stump
