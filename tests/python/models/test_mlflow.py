"""A folder that the real MLflow saved is a model, wherever a model file is."""

import shutil

import catboost
import lightgbm
import mlflow
import numpy as np
import pandas as pd
import pytest
import xgboost
from decisions import decide, make_folder
from skl2onnx import to_onnx
from sklearn.linear_model import LinearRegression
from tree_checks import score_table

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(RANDOM.normal(size=(200, 3)).astype("f4"), columns=["age", "debt", "income"])
BAD = (FRAME.debt - FRAME.age + RANDOM.normal(size=200) > 0).astype(int)
QUIET = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}


def save(flavour, model, path, **options):
    getattr(mlflow, flavour).save_model(model, str(path), pip_requirements=[], **options)
    return path


def stopped_early():
    model = xgboost.XGBClassifier(n_jobs=1, learning_rate=0.8, early_stopping_rounds=3)
    return model.fit(FRAME[:100], BAD[:100], eval_set=[(FRAME[100:], BAD[100:])], verbose=False)


def trained(name):
    """The flavour, the model and its scores."""
    if name == "xgboost":
        return name, stopped_early(), stopped_early().predict_proba(FRAME)[:, 1]
    if name == "xgboost's booster":
        booster = stopped_early().get_booster()
        return "xgboost", booster, booster.predict(xgboost.DMatrix(FRAME))
    if name == "lightgbm":  # It has no names, so those of the signature count.
        booster = lightgbm.train({"verbose": -1}, lightgbm.Dataset(FRAME.to_numpy(), BAD), 5)
        return name, booster, booster.predict(FRAME.to_numpy())
    if name == "catboost":
        model = catboost.CatBoostClassifier(5, **QUIET).fit(FRAME, BAD)
        return name, model, model.predict_proba(FRAME)[:, 1]
    model = LinearRegression().fit(FRAME.to_numpy(), BAD)
    return name, to_onnx(model, FRAME.to_numpy()[:1]), model.predict(FRAME.to_numpy())


@pytest.mark.parametrize("name", ["xgboost", "xgboost's booster", "lightgbm", "catboost", "onnx"])
def test_each_flavour(tael, tmp_path, name):
    flavour, model, expected = trained(name)
    path = save(flavour, model, tmp_path / "model", signature=mlflow.models.infer_signature(FRAME))
    scores = score_table(tael, path, FRAME[FRAME.columns[::-1]])
    np.testing.assert_allclose(scores[:, 0], expected, atol=1e-6)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save("xgboost", stopped_early(), tmp_path_factory.mktemp("mlflow") / "risk")


def test_the_commands_take_it(tael, folder, tmp_path):
    expected = score_table(tael, folder, FRAME)
    assert "the flavour 'xgboost'" in tael("inspect", folder).stdout
    tael("build", folder, "-o", tmp_path / "risk.tael")
    for path in [tmp_path / "risk.tael", folder / "MLmodel", f"{folder}/"]:
        np.testing.assert_array_equal(score_table(tael, path, FRAME), expected)
    FRAME.to_csv(tmp_path / "rows.csv", index=False)
    tael("init", f"{folder}/", tmp_path / "rows.csv", "-o", tmp_path / "first")
    tael("test", tmp_path / "first")


def test_a_decision_is_versioned_with_the_file_inside(tael, folder, tmp_path):
    decision = make_folder(
        tmp_path / "loan",
        """
        inputs: {age: number, debt: number, income: number}
        models: {risk: risk}
        rules: [{name: high, when: risk.score > 0.5, then: decline, reasons_from: risk}]
        otherwise: approve
        """,
    )
    shutil.copytree(folder, decision / "risk")
    row, flags = {"age": -2, "debt": 2, "income": 0}, ["--state", tmp_path / "state"]
    (first,) = decide(tael, decision, {"id": "a", "inputs": row}, flags=flags)
    (inner,) = (decision / "risk").glob("model.*")
    xgboost.XGBClassifier(n_estimators=9).fit(FRAME, 1 - BAD).save_model(inner)
    (second,) = decide(tael, decision, {"id": "b", "inputs": row}, flags=flags)
    assert (first["outcome"], second["outcome"]) == ("decline", "approve")
    assert first["version"] != second["version"]
    tael("replay", "--state", tmp_path / "state")


def test_it_is_served(serve, folder, tmp_path):
    shutil.copytree(folder, tmp_path / "plain")
    shutil.copytree(folder, tmp_path / "versioned/3")
    expected = stopped_early().predict_proba(FRAME[:5])[:, 1:]
    for path, names in [(tmp_path, ["plain", "versioned"]), (folder, ["risk"])]:
        client = serve(path).client("grpc")
        for name in names:
            found = client.run(name, {"features": np.ascontiguousarray(FRAME[:5])}).as_numpy(
                "score"
            )
            np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_a_flavour_that_needs_python_gets_advice(tael, tmp_path):
    pipeline = save(
        "sklearn", LinearRegression().fit(FRAME, BAD), tmp_path / "a", serialization_format="pickle"
    )
    assert "tael.load(mlflow.sklearn.load_model(path)).save(" in tael.refusal("inspect", pipeline)
    wrapper = save(
        "lightgbm",
        lightgbm.LGBMClassifier(n_estimators=2, verbose=-1).fit(FRAME, BAD),
        tmp_path / "b",
        serialization_format="cloudpickle",
    )
    assert "tael.load(mlflow.lightgbm.load_model(path))" in tael.refusal("inspect", wrapper)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("flavors: {xgboost: {data: ../model.json}}", "outside its folder"),
        ("flavors: {xgboost: {data: model.json}}", "model.json"),
        ("flavors: {python_function: {data: a}}", "Python code"),
        ("flavors: [1", "line 1"),
        ("", "lists no flavors"),
    ],
)
def test_a_faulty_description(tael, tmp_path, text, message):
    (tmp_path / "MLmodel").write_text(text)
    assert message in tael.refusal("inspect", tmp_path)
