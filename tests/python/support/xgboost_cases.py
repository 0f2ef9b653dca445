"""Trains a model for each of XGBoost's options, under whichever version is installed.

As a script: xgboost_cases.py FOLDER writes every case that the version has into FOLDER.
"""

import json
import sys
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import tree_rows
import xgboost

VERSION = tuple(int(part) for part in xgboost.__version__.split(".")[:2])


@dataclass
class Case:
    label: str
    parameters: dict = field(default_factory=dict)
    since: tuple = (1, 0)
    categorical: bool = False
    stops_early: bool = False


def objective(name, label, since=(1, 0), **parameters):
    return {name.replace(":", "-"): Case(label, {"objective": name, **parameters}, since)}


LOGISTIC = {"objective": "binary:logistic"}
SOFTPROB = {"objective": "multi:softprob", "num_class": 3}
DART = {"booster": "dart", "rate_drop": 0.4, "one_drop": 1}
FOREST = {"num_parallel_tree": 3, "subsample": 0.7, "colsample_bynode": 0.8}
VECTOR = {"multi_strategy": "multi_output_tree"}
# The neighbouring levels cross on some rows.
LEVELS = [0.2, 0.49, 0.5, 0.51]

CASES = {
    **objective("binary:hinge", "binary"),
    **objective("binary:logistic", "binary"),
    **objective("binary:logitraw", "binary", base_score=0.3),
    **objective("count:poisson", "positive"),
    **objective("multi:softmax", "classes", num_class=3),
    **objective("multi:softprob", "classes", num_class=3),
    **objective("rank:map", "binary", min_child_weight=0),
    **objective("rank:ndcg", "classes", min_child_weight=0),
    **objective("rank:pairwise", "classes", min_child_weight=0),
    **objective("reg:absoluteerror", "real", (1, 7)),
    **objective("reg:expectileerror", "real", (3, 3), expectile_alpha=LEVELS),
    **objective("reg:gamma", "positive"),
    **objective("reg:linear", "real"),
    **objective("reg:logistic", "share"),
    **objective("reg:pseudohubererror", "real", (1, 2)),
    **objective("reg:quantileerror", "real", (2, 0), quantile_alpha=LEVELS),
    **objective("reg:squarederror", "real"),
    **objective("reg:squaredlogerror", "positive"),
    **objective("reg:tweedie", "positive"),
    **objective("survival:aft", "positive", (1, 2)),
    **objective("survival:cox", "positive"),
    "base-score": Case("binary", {**LOGISTIC, "base_score": 0.11}),
    "base-score-clamped": Case(
        "binary", {**LOGISTIC, "base_score": 1e-7, "min_child_weight": 0}, (1, 2)
    ),
    "pruned": Case("real", {"tree_method": "exact", "gamma": 4, "max_depth": 7}, (1, 2)),
    "deep": Case("real", {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 90}),
    "dart": Case("binary", {**LOGISTIC, **DART}),
    "dart-classes": Case("classes", {**SOFTPROB, **DART, "normalize_type": "forest"}),
    "forest": Case("real", FOREST),
    "forest-classes": Case("classes", {**SOFTPROB, **FOREST}),
    "targets": Case("reals", since=(1, 6)),
    "labels": Case("binaries", LOGISTIC, (1, 6)),
    "vector-targets": Case("reals", VECTOR, (2, 0)),
    "vector-classes": Case("classes", {**SOFTPROB, **VECTOR}, (2, 0)),
    "vector-dart": Case("reals", {**VECTOR, **DART}, (3, 4)),
    "categories": Case("binary", {**LOGISTIC, "max_cat_to_onehot": 1}, (1, 6), categorical=True),
    "categories-one-hot": Case("real", {"max_cat_to_onehot": 64}, (1, 6), categorical=True),
    "linear": Case("binary", {**LOGISTIC, "booster": "gblinear"}, (1, 3)),
    "linear-classes": Case("classes", {**SOFTPROB, "booster": "gblinear"}, (1, 3)),
    "early": Case("binary", LOGISTIC, stops_early=True),
    "early-forest": Case("real", FOREST, (1, 4), stops_early=True),
    "early-forest-classes": Case("classes", {**SOFTPROB, **FOREST}, (1, 4), stops_early=True),
    "early-vector": Case("reals", VECTOR, (2, 0), stops_early=True),
}
SUPPORTED = [name for name, case in CASES.items() if case.since <= VERSION]


def matrix(case, x, y=None):
    options = {"nthread": 1}
    if case.categorical:
        options |= {"feature_types": ["q"] * 5 + ["c"] * 2, "enable_categorical": True}
    data = xgboost.DMatrix(x, y, **options)
    name = case.parameters.get("objective", "")
    if y is not None and name == "survival:aft":
        data.set_float_info("label_lower_bound", y)
        data.set_float_info("label_upper_bound", y * 1.5)
    if y is not None and name.startswith("rank"):
        data.set_group([20] * (len(x) // 20))
    return data


def train(case, x, y):
    parameters = {"nthread": 1, "verbosity": 0, "tree_method": "hist", "max_depth": 4}
    parameters |= case.parameters
    if not case.stops_early:
        return xgboost.train(parameters, matrix(case, x, y), 6)
    held_out = [(matrix(case, x[100:], y[100:]), "held_out")]
    stopping = {"evals": held_out, "early_stopping_rounds": 3, "verbose_eval": False}
    booster = xgboost.train(
        parameters | {"eta": 0.6}, matrix(case, x[:100], y[:100]), 99, **stopping
    )
    assert booster.best_iteration < 90
    return booster


def thresholds(model_file):
    booster = json.loads(model_file.read_text())["learner"]["gradient_booster"]
    for tree in booster.get("gbtree", booster)["model"].get("trees", []):
        nodes = (tree[key] for key in ("left_children", "split_indices", "split_conditions"))
        for left, feature, condition in zip(*nodes, strict=True):
            if left != -1 and condition == condition:
                yield feature, condition


def write_case(name, folder):
    """Writes the model in each format, and expected.npz with rows, margins and scores."""
    case = CASES[name]
    x, signal = tree_rows.training_data(list(CASES).index(name), np.float32)
    trained = train(case, x, tree_rows.labels(case.label, signal))
    for suffix in ["json", "ubj"] if VERSION >= (1, 6) else ["json"]:
        trained.save_model(str(folder / f"model.{suffix}"))
    has_old_format = VERSION < (3, 1) and not case.categorical and "vector" not in name
    if has_old_format and (name, VERSION) != ("binary-logitraw", (1, 3)):
        trained.save_model(str(folder / "model.deprecated"))
    booster = xgboost.Booster({"nthread": 1, "verbosity": 0}, model_file=str(folder / "model.json"))

    rounds = {}
    if case.stops_early:
        booster = trained  # Before 1.6, one that is loaded again miscounts the rounds of a forest.
        best = trained.best_iteration + 1
        rounds = {"iteration_range": (0, best)} if VERSION >= (1, 4) else {"ntree_limit": best}
    rows = tree_rows.hard_rows(x, thresholds(folder / "model.json"))
    expected = {
        "rows": rows,
        "margins": booster.predict(matrix(case, rows), output_margin=True, **rounds),
        "scores": booster.predict(matrix(case, rows), **rounds),
    }
    # Only inplace_predict takes infinity. It has no gblinear, and rounds DART's sums another way.
    if VERSION >= (2, 0) and "booster" not in case.parameters:
        rows = tree_rows.infinite_rows(x)
        more = {
            "rows": rows,
            "margins": booster.inplace_predict(rows, predict_type="margin", **rounds),
            "scores": booster.inplace_predict(rows, **rounds),
        }
        expected = {key: np.concatenate([expected[key], more[key]]) for key in expected}
    assert len(np.unique(expected["margins"])) > 8, "the model is too simple to test anything"
    np.savez(folder / "expected.npz", **expected)


if __name__ == "__main__":
    for case_name in SUPPORTED:
        case_folder = Path(sys.argv[1]) / case_name
        case_folder.mkdir()
        write_case(case_name, case_folder)
