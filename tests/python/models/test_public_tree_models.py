"""Tree models that were trained elsewhere, against the values stored with them."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import tree_rows
import treelite
import xgboost
import xgboost_cases
from tree_checks import PATHS, assert_matches, run_rows, score_table

TOLERANCE = 2e-6  # The stored values are rounded, and come from other implementations of exp.


def assert_stored(actual, expected):
    np.testing.assert_allclose(actual, expected.reshape(actual.shape), rtol=0, atol=TOLERANCE)


@pytest.mark.parametrize("case", ["xgb_taiwan", "xgb_german_categories", "lgb_hmeq", "cat_hmeq"])
def test_credit_model(tael, shared, case):
    folder = shared / "cases" / case
    expected = pd.read_csv(folder / "expected.csv").score.to_numpy()
    model, table = next(folder.glob("model.*")), (folder / "input.csv").read_text()
    for device, env in PATHS:
        flags = ["--id", "id", "--label", "label", "--device", device]
        assert_stored(score_table(tael, model, table, *flags, env=env), expected)


def read_libsvm(path, width, absent):
    lines = path.read_text().splitlines()
    rows = np.full((len(lines), width), absent)
    for row, line in zip(rows, lines, strict=True):
        for entry in line.split()[1:]:
            index, value = entry.split(":")
            row[int(index)] = float(value)
    return rows


@pytest.mark.parametrize(
    ("model", "table", "absent"),
    [
        ("xgb_toy_categorical_model.json", "xgb_toy_categorical.test", np.float32("nan")),
        ("toy_categorical_model.txt", "toy_categorical.test", 0.0),
    ],
)
def test_treelite(tael, shared, model, table, absent):
    folder = shared / "public-models/treelite"
    _, scores = run_rows(tael, folder / model, read_libsvm(folder / table, 2, absent))
    assert_stored(scores, np.loadtxt(folder / f"{table}.pred"))


@pytest.mark.parametrize(
    ("model", "table", "first_feature"),
    [
        ("lg_dart_breast_cancer", "breast_cancer_test.tsv", 0),
        ("lgmulticlass", "multiclass_test.tsv", 1),
        ("genlin_fmtp_tweedie_PurePremium", "genlin_fmtp_tweedie_PurePremium_features.tsv", 0),
    ],
)
def test_leaves(tael, shared, model, table, first_feature):
    folder = shared / "public-models/leaves"
    rows = np.loadtxt(folder / table)[:, first_feature:]
    margins, scores = run_rows(tael, folder / f"{model}.model", rows)
    assert_stored(scores, np.loadtxt(folder / f"{model}_true_predictions.txt"))
    if model == "lgmulticlass":
        assert_stored(margins, np.loadtxt(folder / f"{model}_true_raw_predictions.txt"))


def test_random_forest_stored_without_its_sigmoid(tael, shared):
    folder = shared / "public-models/leaves"
    model = folder / "lg_rf_iris.model"
    margins, scores = run_rows(tael, model, read_libsvm(folder / "iris_test.libsvm", 4, 0.0))
    mean = np.loadtxt(folder / "lg_rf_iris_true_predictions.txt")
    assert_stored(margins / model.read_text().count("\nTree="), mean)
    assert_stored(scores, 1 / (1 + np.exp(-mean)))


def rows_from(values_by_feature, width, dtype):
    """Rows that mix the values near each feature's splits with missing ones."""
    random = np.random.default_rng(0)
    columns = []
    for feature in range(width):
        on = np.array([0, 1, 2, np.nan, *values_by_feature.get(feature, [])], dtype)
        columns.append(
            random.choice([*on, *np.nextafter(on, on - 1), *np.nextafter(on, on + 1)], 500)
        )
    return np.column_stack(columns)


@pytest.mark.parametrize("name", ["xgboost-ruby/model.json", "vespa/binary_breast_cancer.ubj"])
def test_xgboost_file_against_the_library(tael, shared, tmp_path, name):
    path = shared / "public-models" / name
    booster = xgboost.Booster({"nthread": 1}, model_file=path)
    booster.save_model(tmp_path / "model.json")
    splits = {}
    for feature, threshold in xgboost_cases.thresholds(tmp_path / "model.json"):
        splits.setdefault(feature, []).append(threshold)
    rows = rows_from(splits, booster.num_features(), np.float32)
    margins = booster.inplace_predict(rows, predict_type="margin")
    assert_matches(tael, path, rows, margins, booster.inplace_predict(rows), "--all-rounds")


@pytest.mark.parametrize(
    "name",
    [
        "treelite/model_with_constant_tree.txt",
        "lleaves/mixed_categorical.txt",
        "leaves/lg_rf_iris.model",
    ],
)
def test_lightgbm_file_against_the_library(tael, shared, name):
    path = shared / "public-models" / name
    booster = lightgbm.Booster(model_file=path)
    splits = {feature: list(range(40)) for feature in range(booster.num_feature())}
    for feature, threshold in tree_rows.lightgbm_thresholds(booster):
        splits[feature].append(threshold)
    rows = rows_from(splits, booster.num_feature(), np.float64)
    margins = booster.predict(rows, raw_score=True, num_threads=1)
    assert_matches(tael, path, rows, margins, booster.predict(rows, num_threads=1))


def test_the_old_binary_format_of_xgboost(tael, shared):
    path = shared / "public-models/leaves/xgagaricus.model"
    forest = treelite.frontend.load_xgboost_model_legacy_binary(path)
    rows = np.random.default_rng(0).choice([1, np.nan], (300, forest.num_feature)).astype("f4")
    expected = treelite.gtil.predict(forest, rows, nthread=1)
    assert len(np.unique(expected)) > 8
    np.testing.assert_allclose(run_rows(tael, path, rows)[1].ravel(), expected.ravel(), rtol=1e-6)
