"""`tael score --explain` gives the values of each library, and of the shap package."""

import io
import json
import math

import catboost
import lightgbm
import numpy as np
import onnx_runs
import pandas as pd
import pytest
import skl2onnx
import tree_rows
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from test_hybrids import Forest, describe, perceptron
from test_scorecards import SCORECARDPY, SCORECARDPY_ROWS
from tree_checks import PATHS

pytestmark = pytest.mark.sanitized

X, SIGNAL = tree_rows.training_data(0, np.float32)
COMPLETE = np.nan_to_num(X % 10)
QUIET = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}


def as_csv(rows):
    frame = (
        rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(np.float64(rows)).add_prefix("c")
    )
    return frame.to_csv(index=False)


def explain(tael, model, rows, reference=None, method=None, raw=True):
    """Attributions as [row, output, field and bias], once they have added up to the margin."""
    flags = ["--explain", "--threads", 1] + ["--raw"] * raw
    if reference is not None:
        (model.parent / "group.csv").write_text(as_csv(reference))
        flags += ["--reference", model.parent / "group.csv"]
    done = tael("score", model, "-", *flags, stdin=as_csv(rows).encode())
    assert (method or ("tree_cover" if reference is None else "tree_reference")) in done.stderr
    table = pd.read_csv(io.StringIO(done.stdout), float_precision="round_trip")
    margins = table.filter(regex="^score").to_numpy()
    values = table.filter(regex="^(shap|bias)").to_numpy().reshape(*margins.shape, -1)
    np.testing.assert_allclose(values.sum(axis=2), margins, atol=1e-5, rtol=1e-6)
    return values


def assert_equal(actual, expected, tolerance):
    assert np.abs(expected).max() > 0.05
    np.testing.assert_allclose(actual, np.reshape(expected, actual.shape), atol=tolerance, rtol=0)


def shapley_values(predict, rows, reference):
    """By the definition, over every coalition, and then the bias."""
    n = rows.shape[1]
    sets = np.arange(2**n)
    members = (sets[:, None] >> np.arange(n) & 1).astype(bool)
    mixed = np.where(members[:, None, None], rows[:, None], reference)
    worth = predict(mixed.reshape(-1, n)).reshape(mixed.shape[:3]).mean(axis=2)
    values = []
    for i in range(n):
        without = sets[~members[:, i]]
        weights = [1 / (n * math.comb(n - 1, size)) for size in members[without].sum(axis=1)]
        values.append(weights @ (worth[without | 1 << i] - worth[without]))
    return np.column_stack([*values, worth[0]])


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("binary", {"objective": "binary:logistic", "max_depth": 6}),
        ("real", {"max_depth": 14, "min_child_weight": 0}),
        ("classes", {"objective": "multi:softprob", "num_class": 3, "max_depth": 3}),
        ("real", {"booster": "dart", "rate_drop": 0.3, "max_depth": 4}),
    ],
)
def test_xgboost(tael, tmp_path, kind, settings):
    typed = {"feature_types": list("qqqqqcc"), "enable_categorical": True}
    data = xgboost.DMatrix(X, tree_rows.labels(kind, SIGNAL), **typed)
    booster = xgboost.train(settings | {"nthread": 1}, data, 12)
    booster.save_model(tmp_path / "model.ubj")
    expected = booster.predict(data, pred_contribs=True)
    assert_equal(explain(tael, tmp_path / "model.ubj", X), expected, 1e-5)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("binary", {"objective": "binary", "zero_as_missing": True}),
        ("real", {"num_leaves": 120, "min_data_in_leaf": 2}),
        ("classes", {"objective": "multiclass", "num_class": 3}),
        ("real", {"boosting": "rf", "bagging_fraction": 0.7, "bagging_freq": 1}),
    ],
)
def test_lightgbm(tael, tmp_path, kind, settings):
    data = lightgbm.Dataset(X, tree_rows.labels(kind, SIGNAL), categorical_feature=[5, 6])
    booster = lightgbm.train(settings | {"num_threads": 1, "verbose": -1}, data, 12)
    booster.save_model(tmp_path / "model.txt")
    expected = booster.predict(X, pred_contrib=True, num_threads=1)
    assert_equal(explain(tael, tmp_path / "model.txt", X), expected, 1e-12)


def with_categories():
    frame = pd.DataFrame(np.float64(X)).add_prefix("c")
    return frame.assign(c5=frame.c5.map("k{}".format), c6=(frame.c6 % 7).map("v{}".format))


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("binary", {"loss_function": "Logloss", "one_hot_max_size": 50}),
        ("real", {"boosting_type": "Plain", "max_ctr_complexity": 3}),
        ("classes", {"loss_function": "MultiClass", "depth": 4}),
    ],
)
def test_catboost(tael, tmp_path, kind, settings):
    frame = with_categories()
    pool = catboost.Pool(frame, tree_rows.labels(kind, SIGNAL), cat_features=[5, 6])
    model = catboost.CatBoost(settings | QUIET | {"iterations": 25, "learning_rate": 0.3}).fit(pool)
    model.save_model(tmp_path / "model.json", format="json", pool=pool)
    expected = model.get_feature_importance(pool, type="ShapValues", thread_count=1)
    assert_equal(explain(tael, tmp_path / "model.json", frame), expected, 1e-9)


def test_catboost_trees_that_are_not_symmetric(tael, tmp_path):
    """The library's own values for these do not add up to its prediction, so they are no guide."""
    model = catboost.CatBoost(QUIET | {"iterations": 25, "grow_policy": "Depthwise"}).fit(X, SIGNAL)
    model.save_model(tmp_path / "model.json", format="json")
    explain(tael, tmp_path / "model.json", X)
    expected = shapley_values(lambda x: model.predict(x, thread_count=1), X[:10], X[-20:])
    assert_equal(explain(tael, tmp_path / "model.json", X[:10], X[-20:]), expected, 1e-12)


@pytest.mark.parametrize("leaves", [12, 150])
def test_a_reference_group_gives_what_the_shap_package_does(tael, tmp_path, leaves):
    import shap

    settings = {"num_leaves": leaves, "min_data_in_leaf": 2, "num_threads": 1, "verbose": -1}
    booster = lightgbm.train(settings, lightgbm.Dataset(COMPLETE, SIGNAL), 15)
    booster.save_model(tmp_path / "model.txt")
    rows, group = COMPLETE[:40], COMPLETE[-100:]
    peer = shap.TreeExplainer(booster, group, feature_perturbation="interventional")
    expected = np.column_stack([peer.shap_values(rows), np.full(40, peer.expected_value)])
    # It keeps leaves in float32.
    assert_equal(explain(tael, tmp_path / "model.txt", rows, group), expected, 1e-6)


def test_a_pipeline_is_explained_by_its_own_columns(tael, tmp_path):
    frame = pd.DataFrame(COMPLETE[:, [0, 1, 2, 5]], columns=list("abcd"))
    prepare = make_column_transformer((StandardScaler(), [0, 1, 2]), (OneHotEncoder(), [3]))
    for trees, raw in [(GradientBoostingClassifier, True), (RandomForestClassifier, False)]:
        model = make_pipeline(prepare, trees(n_estimators=10, max_depth=5, random_state=0))
        rows = frame.to_numpy()
        model.fit(rows, SIGNAL > 0)
        path = tmp_path / "model.onnx"
        path.write_bytes(skl2onnx.to_onnx(model, rows[:1]).SerializeToString())
        assert "--reference FILE" in tael.refusal("score", path, "-", "--explain", stdin=b"1,2,3,1")
        predict = model.decision_function if raw else lambda x, m=model: m.predict_proba(x)[:, 1]
        expected = shapley_values(predict, rows[:10], rows[-30:])
        assert_equal(explain(tael, path, rows[:10], rows[-30:], raw=raw), expected, 1e-5)


def test_a_network_is_close_to_the_exact_values(tael, tmp_path):
    path = perceptron(tmp_path, 7)

    def margin(x):
        p = np.float64(onnx_runs.run_onnxruntime(path, {"x": np.float32(x)})["y"][:, 0])
        return np.log(p / (1 - p))

    rows, group = COMPLETE[:10] / 4, COMPLETE[-20:] / 4
    expected = shapley_values(margin, rows, group)
    assert_equal(explain(tael, path, rows, group, "sampled"), expected, 0.02 * np.ptp(expected))


def test_a_hybrid_has_the_same_bits_on_every_path(tael, tmp_path):
    forest = Forest("xgboost", tmp_path / "trees.model")
    perceptron(tmp_path, forest.one_hot.shape[1])
    hybrid = describe(tmp_path, {"x": "leaf_one_hot"})
    values = explain(tael, hybrid, COMPLETE[:5], COMPLETE[-9:], "sampled")
    assert np.abs(values[..., :-1]).max() > 0.05
    flags = ["--explain", "--reference", tmp_path / "group.csv", "--device"]
    results = {
        tael(
            "score", hybrid, tmp_path / "group.csv", "--threads", n, *flags, device, env=env
        ).stdout
        for n, (device, env) in enumerate(PATHS, 1)
    }
    assert len(results) == 1


def test_a_scorecard_gives_its_points_less_their_mean(tael, tmp_path):
    path = tmp_path / "card.csv"
    path.write_text(SCORECARDPY)
    rows = pd.read_csv(io.StringIO(SCORECARDPY_ROWS))
    points = np.array([[-1, 7], [20, 7], [20, -8], [-30, -8]])

    def assert_means(values, *means):
        assert_equal(values, np.column_stack([points - means, [500 + sum(means)] * 4]), 1e-12)

    assert_means(explain(tael, path, rows, method="points"), -11 / 3, -0.5)
    assert_means(explain(tael, path, rows, rows[:2], "points"), 9.5, 7)
    pd.read_csv(path).assign(count=[None, 1, 8, 1, 3, 1]).to_csv(path, index=False)
    assert_means(explain(tael, path, rows, method="points"), 12.9, 3.25)


def test_bad_rows_and_groups(tael, tmp_path):
    card, group = tmp_path / "card.csv", tmp_path / "group.csv"
    card.write_text(SCORECARDPY)
    table = b"id,arrears,home\na,1,rent\nb,1,\n"
    done = tael.attempt("score", card, "-", "--id", "id", "--explain", "--keep-going", stdin=table)
    assert done.stdout.splitlines()[::2] == ["id,score,shap_arrears,shap_home,bias", "b,,,,"]

    flags = ["score", card, "-", "--id", "id", "--reference", group]
    assert "needs --explain" in tael.refusal(*flags, stdin=table)
    for text, message in [
        ("arrears,home\n", "no rows"),
        ("arrears,home\n1,rent\nx,rent\n", "line 3"),
        ("arrears,home\n1,rent\n1,\n", "row 2 of the reference group"),
        ("arrears\n1\n", "'home'"),
    ]:
        group.write_text(text)
        refusal = tael.refusal(*flags, "--explain", stdin=table)
        assert message in refusal and str(group) in refusal


def test_bench_times_attributions(tael, tmp_path):
    model = Forest("lightgbm", tmp_path / "trees.model").path
    done = tael("bench", model, "--explain", "--batch", 2, "--seconds", 0, "--json")
    assert "tree_cover" in done.stderr and json.loads(done.stdout)["results"][0]["calls"] > 0
