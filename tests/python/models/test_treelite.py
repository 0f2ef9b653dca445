"""Checkpoints that the real Treelite wrote give what it predicts."""

import libraries
import lightgbm
import numpy as np
import pytest
import tree_rows
import treelite
import xgboost
from served_models import parameters, tensor, write_config
from sklearn import ensemble
from tree_checks import assert_refuses_damage, assert_same_bits

X, SIGNAL = tree_rows.training_data(0, np.float32)
WHOLE = np.nan_to_num(X)
SMALL = {"n_estimators": 5, "random_state": 0}


def from_sklearn(model, label):
    return treelite.sklearn.import_model(model.fit(WHOLE, tree_rows.labels(label, SIGNAL)))


def from_xgboost(label, **options):
    data = xgboost.DMatrix(X, tree_rows.labels(label, SIGNAL))
    return treelite.frontend.from_xgboost(xgboost.train({"nthread": 1} | options, data, 5))


def from_lightgbm(label, **options):
    codes = np.column_stack([X[:, :-1], np.digitize(SIGNAL, [-1, 0, 1]) * 3 % 4])
    data = lightgbm.Dataset(
        codes, tree_rows.labels(label, SIGNAL), categorical_feature=[X.shape[1] - 1]
    )
    quiet = {"num_threads": 1, "verbose": -1, "min_data_per_group": 5}
    return treelite.frontend.from_lightgbm(lightgbm.train(quiet | options, data, 5))


CASES = {
    "forest of two classes": lambda: from_sklearn(
        ensemble.RandomForestClassifier(**SMALL), "binary"
    ),
    "forest of classes": lambda: from_sklearn(ensemble.ExtraTreesClassifier(**SMALL), "classes"),
    "forest of targets": lambda: from_sklearn(ensemble.RandomForestRegressor(**SMALL), "reals"),
    "boosting": lambda: from_sklearn(ensemble.GradientBoostingClassifier(**SMALL), "classes"),
    "isolation": lambda: from_sklearn(ensemble.IsolationForest(**SMALL), "real"),
    "logistic": lambda: from_xgboost("binary", objective="binary:logistic"),
    "poisson": lambda: from_xgboost("positive", objective="count:poisson"),
    "hinge": lambda: from_xgboost("binary", objective="binary:hinge"),
    "targets": lambda: from_xgboost("reals"),
    "categories": lambda: from_lightgbm("binary", objective="binary", sigmoid=0.7),
    "one against the rest": lambda: from_lightgbm(
        "classes", objective="multiclassova", num_class=3
    ),
    "square": lambda: from_lightgbm("real", reg_sqrt=True),
    "softplus": lambda: from_lightgbm("share", objective="cross_entropy_lambda"),
}


def scores_of(tael, path, rows, *flags):
    np.save(path.with_suffix(".npy"), rows)
    output = tael("score", path, path.with_suffix(".npy"), *flags).stdout
    return np.loadtxt(output.splitlines()[1:], delimiter=",", ndmin=2).astype(rows.dtype)


@pytest.mark.parametrize("name", CASES)
def test_version_4(tael, tmp_path, name):
    model, path = CASES[name](), tmp_path / "checkpoint.tl"
    model.serialize(path)
    rows = np.vstack([X, np.round(X)]).astype(model.input_type)
    expected = treelite.gtil.predict(model, rows, nthread=1).reshape(len(rows), -1)
    if name == "forest of two classes":
        expected = expected[:, 1:]
    assert len(np.unique(expected)) > 1
    # Treelite's softmax is in float32 whatever the model's type.
    np.testing.assert_allclose(scores_of(tael, path, rows), expected, rtol=1e-6)
    if "of classes" not in name and "of two" not in name:
        margins = treelite.gtil.predict(model, rows, nthread=1, pred_margin=True)
        assert_same_bits(scores_of(tael, path, rows, "--raw"), margins)


@pytest.mark.long
@pytest.mark.parametrize("version", ["2.1.0", "2.4.0", "3.9.1"])
def test_earlier_versions(tael, tmp_path, version):
    old = libraries.install(
        [f"treelite=={version}", f"treelite_runtime=={version}"], libraries.ALONE
    )
    libraries.run_script([old], "treelite_cases.py", tmp_path)
    paths = list(tmp_path.glob("*.tl"))
    assert len(paths) == 4
    for path in paths:
        assert version in tael("inspect", path).stdout
        expected = np.load(path.with_suffix(".npz"))
        scores = scores_of(tael, path, expected["rows"])
        np.testing.assert_allclose(scores, expected["scores"].reshape(scores.shape), atol=1e-6)


def test_it_is_served_as_fil_serves_it(serve, tmp_path):
    model = CASES["forest of two classes"]()
    (tmp_path / "forest/1").mkdir(parents=True)
    model.serialize(tmp_path / "forest/1/checkpoint.tl")
    values = {"model_type": "treelite_checkpoint", "output_class": "true", "predict_proba": "true"}
    write_config(
        tmp_path / "forest",
        'backend: "fil" max_batch_size: 64\n'
        + tensor("input", "input__0", "FP32", [X.shape[1]])
        + tensor("output", "output__0", "FP32", [2])
        + parameters(values),
    )
    found = (
        serve(tmp_path).client("grpc").run("forest", {"input__0": WHOLE[:50]}).as_numpy("output__0")
    )
    expected = treelite.gtil.predict(model, WHOLE[:50].astype(np.float64), nthread=1)
    np.testing.assert_array_equal(found, expected.reshape(50, 2).astype(np.float32))


@pytest.mark.sanitized
def test_damage_never_crashes(tael, tmp_path):
    content = from_lightgbm("binary", objective="binary", num_leaves=3).serialize_bytes()
    np.save(tmp_path / "rows.npy", X[:3])
    assert_refuses_damage(tael, content, tmp_path, ["score", tmp_path / "rows.npy"], len(content))
