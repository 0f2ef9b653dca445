"""PMML that the real exporters wrote gives the original model's scores, and pypmml's."""

import lightgbm
import numpy as np
import nyoka
import pandas as pd
import pytest
import xgboost
from pmml_checks import assert_same_numbers, by_pypmml, by_tael
from sklearn import ensemble, linear_model, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.tree import DecisionTreeClassifier
from sklearn2pmml import sklearn2pmml
from sklearn2pmml.decoration import CategoricalDomain
from sklearn2pmml.pipeline import PMMLPipeline

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def applicants(seed, homes=("own", "rent", "for free")):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "debt": random.normal(size=300),
            "income": random.lognormal(size=300),
            "late": random.integers(0, 5, 300).astype(float),
            "home": random.choice(homes, 300).astype(object),
        }
    )
    risk = frame.debt + frame.late / 2 + 2 * (frame.home == "rent") + random.normal(size=300)
    frame.loc[::7, "debt"] = np.nan
    frame.loc[::11, "home"] = np.nan
    return frame, risk


FRAME, RISK = applicants(0)
LABELS = {
    "number": RISK.rename("y"),
    "two": (RISK > 1.5).astype(int).rename("y"),
    "three": pd.cut(RISK, [-99, 1, 2.5, 99], labels=False).rename("y"),
}
FEW = {"n_estimators": 8, "random_state": 0}


def prepared(model):
    scaled = make_pipeline(SimpleImputer(add_indicator=True), preprocessing.StandardScaler())
    encoded = make_pipeline(
        SimpleImputer(strategy="most_frequent"),
        preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    steps = [
        ("scaled", scaled, ["debt"]),
        ("powered", preprocessing.PowerTransformer(), ["income"]),
        (
            "binned",
            preprocessing.KBinsDiscretizer(3, encode="ordinal", strategy="uniform"),
            ["late"],
        ),
        ("encoded", encoded, ["home"]),
    ]
    return [("columns", ColumnTransformer(steps)), ("model", model)]


def members():
    return [("a", linear_model.LogisticRegression()), ("b", ensemble.RandomForestClassifier(**FEW))]


def long(*case):
    return pytest.param(*case, marks=pytest.mark.long, id=f"{type(case[0]).__name__}-{case[1]}")


def scores_of(fitted, rows):
    if not hasattr(fitted, "predict_proba"):
        return fitted.predict(rows)
    probabilities = fitted.predict_proba(rows)
    return probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities


def exported(steps, frame, label, path):
    fitted = PMMLPipeline(steps).fit(frame, LABELS[label])
    sklearn2pmml(fitted, str(path))
    return Pipeline(fitted.steps)


@pytest.mark.parametrize(
    ("model", "label"),
    [
        (linear_model.LogisticRegression(), "two"),
        (ensemble.RandomForestClassifier(**FEW), "two"),
        long(linear_model.LogisticRegression(), "three"),
        long(linear_model.Ridge(), "number"),
        long(DecisionTreeClassifier(max_depth=5, random_state=0), "three"),
        long(ensemble.ExtraTreesRegressor(**FEW), "number"),
        long(ensemble.GradientBoostingClassifier(**FEW), "three"),
        long(ensemble.HistGradientBoostingClassifier(max_iter=8), "two"),
        long(ensemble.VotingClassifier(members(), voting="soft", weights=[1, 3]), "three"),
        long(ensemble.StackingClassifier(members()), "two"),
        long(CalibratedClassifierCV(linear_model.LogisticRegression(), method="isotonic"), "two"),
        long(MLPClassifier([5], max_iter=30, random_state=0), "two"),
        long(
            MLPRegressor(hidden_layer_sizes=[5, 4], activation="tanh", max_iter=30, random_state=0),
            "number",
        ),
    ],
)
def test_a_pipeline_through_sklearn2pmml(tael, tmp_path, model, label):
    path = tmp_path / "model.pmml"
    fitted = exported(prepared(model), FRAME, label, path)
    rows = pd.concat([FRAME, applicants(1, ["own", "boat"])[0]], ignore_index=True)
    # The exporter gives a linear model the float32 fields of a forest beside it.
    tolerance = (
        1e-6 if isinstance(model, ensemble.VotingClassifier | ensemble.StackingClassifier) else 1e-9
    )
    assert_same_numbers(by_tael(tael, path, rows), scores_of(fitted, rows), tolerance)


@pytest.mark.parametrize(
    ("model", "label"),
    [
        (xgboost.XGBClassifier(**FEW, enable_categorical=True, n_jobs=1), "two"),
        long(xgboost.XGBClassifier(**FEW, enable_categorical=True, n_jobs=1), "three"),
        long(lightgbm.LGBMClassifier(**FEW, verbose=-1, n_jobs=1, min_data_per_group=5), "three"),
        long(lightgbm.LGBMRegressor(**FEW, verbose=-1, n_jobs=1, min_data_per_group=5), "number"),
    ],
)
def test_boosted_trees_become_whole_forests(tael, tmp_path, model, label):
    path, frame = (
        tmp_path / "model.pmml",
        FRAME.fillna({"home": "own"}).astype({"home": "category"}),
    )
    columns = ColumnTransformer(
        [("home", CategoricalDomain(dtype="category"), ["home"])], remainder="passthrough"
    )
    steps = [("columns", columns.set_output(transform="pandas")), ("model", model)]
    fitted = exported(steps, frame, label, path)
    scores = by_tael(tael, path, frame)
    assert_same_numbers(scores, scores_of(fitted, frame), 1e-6)
    # XGBoost's thresholds are training rows, which pypmml does not round to float as it should.
    fresh = applicants(1)[0].fillna({"home": "own"})
    scores = by_tael(tael, path, fresh)
    assert_same_numbers(scores, by_pypmml(path, fresh).iloc[:, -scores.shape[1] :], 1e-6)
    shown, classes = tael("inspect", path).stdout, 3 if label == "three" else 1
    assert ["trees", str(8 * classes)] in map(str.split, shown.splitlines())
    assert 1 <= shown.count("  Forest  ") <= classes


def test_a_forest_that_refuses_missing_values_is_explained_exactly(tael, tmp_path):
    path, frame = tmp_path / "model.pmml", FRAME.drop(columns="home").dropna()
    fitted = PMMLPipeline([("model", ensemble.GradientBoostingClassifier(**FEW))])
    sklearn2pmml(fitted.fit(frame, LABELS["two"][frame.index]), str(path))
    frame[:30].to_csv(tmp_path / "group.csv", index=False)
    flags = ["--raw", "--explain", "--reference", tmp_path / "group.csv"]
    assert "tree_reference" in tael("score", path, tmp_path / "group.csv", *flags).stderr
    found = by_tael(tael, path, frame, *flags)
    assert_same_numbers(found.iloc[:, 1:].sum(axis=1), fitted.decision_function(frame), 1e-9)
    assert "gives no result" in tael.refusal("score", path, "-", stdin=b"debt,income,late\n,1,1\n")


@pytest.mark.parametrize(
    ("model", "label", "export"),
    [
        (linear_model.LinearRegression(), "number", nyoka.skl_to_pmml),
        (ensemble.RandomForestClassifier(**FEW), "three", nyoka.skl_to_pmml),
        (ensemble.GradientBoostingRegressor(**FEW), "number", nyoka.skl_to_pmml),
        (lightgbm.LGBMClassifier(**FEW, verbose=-1, n_jobs=1), "two", nyoka.lgb_to_pmml),
    ],
)
def test_a_pipeline_through_nyoka(tael, tmp_path, model, label, export):
    path, frame = tmp_path / "model.pmml", FRAME.drop(columns="home").fillna(0)
    fitted = Pipeline([("scaled", preprocessing.MinMaxScaler()), ("model", model)])
    export(fitted.fit(frame, LABELS[label]), list(frame), "y", str(path))
    scores, expected = by_tael(tael, path, frame), by_pypmml(path, frame)
    expected = expected.filter(like="predicted" if label == "number" else "probability")
    assert_same_numbers(scores, expected.iloc[:, -scores.shape[1] :], 1e-9)
