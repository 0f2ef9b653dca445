"""Trains the forests, with fixed seeds, on made-up data."""

from pathlib import Path
from typing import Any

import numpy as np

from bench.model import Array, Model

TRAINING_ROWS = 30_000
TIMED_ROWS = 10_000
CATEGORY_COUNTS = (3, 5, 12, 30, 50, 200, 500, 2000)

Data = tuple[Array, Array]  # The rows, of which the first are kept for timing, and their classes.


def _data(
    features: int, categories: tuple[int, ...] = (), classes: int = 2, training: int = TRAINING_ROWS
) -> Data:
    """Rows whose first columns are categories, and their classes."""
    random = np.random.default_rng(0)
    rows = random.standard_normal((TIMED_ROWS + training, features), np.float32)
    signal = np.tanh(rows @ random.standard_normal((features, 8)) / 4) @ random.standard_normal(8)
    for column, count in enumerate(categories):
        codes = (random.random(len(rows)) ** 2 * count).astype(int)
        rows[:, column] = codes
        signal += random.standard_normal(count)[codes] / 2
    signal += random.logistic(size=len(rows))
    edges = np.quantile(signal, np.linspace(0, 1, classes + 1)[1:-1])
    return rows, np.digitize(signal, edges)


def _card_accounts() -> Data:
    """Like a card issuer's data: 9 columns of small codes, and 14 of skewed whole amounts."""
    rows, label = _data(23, training=20_000)
    rows[:, :9] = np.rint(rows[:, :9] * 2)
    rows[:, 9:] = np.rint(np.exp(8 + 1.5 * rows[:, 9:]))
    return rows, label


def _with_gaps() -> Data:
    """One value in twenty is missing."""
    rows, label = _data(128, training=60_000)
    rows[np.random.default_rng(1).random(rows.shape) < 0.05] = np.nan
    return rows, label


def _xgboost(path: Path, rounds: int, data: Data, **settings: Any) -> Array:
    import xgboost

    rows, label = data
    classes = int(label.max()) + 1
    settings["objective"] = "binary:logistic"
    if classes > 2:
        settings |= {"objective": "multi:softprob", "num_class": classes}
    table = xgboost.DMatrix(rows[TIMED_ROWS:], label[TIMED_ROWS:])
    xgboost.train({"eta": 0.05, "seed": 0} | settings, table, rounds).save_model(path)
    return rows


def _lightgbm(path: Path, rounds: int, data: Data, categories: int = 0, **settings: Any) -> Array:
    import lightgbm

    rows, label = data
    table = lightgbm.Dataset(
        rows[TIMED_ROWS:], label[TIMED_ROWS:], categorical_feature=list(range(categories))
    )
    settings |= {"objective": "binary", "seed": 0, "verbose": -1}
    lightgbm.train(settings, table, rounds).save_model(path)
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
        "xgb": lambda: _xgboost(path, 500, _card_accounts(), max_depth=6, eta=0.03, subsample=0.8),
        "lgb": lambda: _lightgbm(
            path, 500, _with_gaps(), max_depth=8, num_leaves=255, learning_rate=0.05
        ),
        "xgb-odd": lambda: _xgboost(path, 333, _data(37), max_depth=5),
        "xgb-deep": lambda: _xgboost(path, 200, _data(30), max_depth=12, subsample=0.8),
        "xgb-classes": lambda: _xgboost(path, 100, _data(20, classes=5), max_depth=6),
        "lgb-ragged": lambda: _lightgbm(path, 300, _data(50), num_leaves=31),
        "lgb-categories": lambda: _lightgbm(
            path, 300, _data(24, CATEGORY_COUNTS), len(CATEGORY_COUNTS), num_leaves=63
        ),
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
