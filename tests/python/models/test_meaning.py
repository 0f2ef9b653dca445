"""A model is read as its library meant it: its score, its classes, its categories and its names."""

import io
import json

import catboost
import lightgbm
import numpy as np
import onnx.parser
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from tree_checks import score_table

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RANDOM = np.random.default_rng(15)
X = pd.DataFrame(RANDOM.normal(size=(240, 3)).astype(np.float32), columns=["a", "b", "c"])
BAD = (X.a + X.b / 2 > 0.3).astype(int)
QUIET = {"iterations": 8, "verbose": 0, "thread_count": 1, "allow_writing_files": False}
SMALL = {"verbose": -1, "num_threads": 1, "min_data_in_leaf": 3, "min_data_per_group": 3}


def saved(model, folder):
    if isinstance(model, onnx.ModelProto):
        onnx.save(model, folder / "model")
    elif isinstance(model, catboost.CatBoost):
        model.save_model(str(folder / "model"), format="json")
    elif isinstance(model, xgboost.Booster):
        (folder / "model").write_bytes(model.save_raw("json"))
    else:
        model.save_model(folder / "model")
    return folder / "model"


def graph(outputs, body):
    return onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": 17]> g (float[n, 2] x) => ({outputs}) {body}'
    )


def remarks(tael, model, table, *flags):
    return tael("score", model, "-", *flags, stdin=table.to_csv(index=False).encode()).stderr


@pytest.mark.parametrize("zipmap", [True, False, "columns"])
@pytest.mark.parametrize("kind", [LogisticRegression(), MLPClassifier(4, max_iter=30)])
@pytest.mark.parametrize("classes", [["fine", "late"], [3, 5, 8]])
def test_the_score_of_a_scikit_learn_classifier(tael, tmp_path, zipmap, kind, classes):
    rows = X.to_numpy()
    fitted = kind.fit(rows, np.take(classes, pd.qcut(X.a, len(classes), labels=False)))
    model = saved(to_onnx(fitted, rows[:1], options={"zipmap": zipmap}), tmp_path)
    expected = fitted.predict_proba(rows)[:, 1 if len(classes) == 2 else 0 :]
    assert_allclose(score_table(tael, model, X), expected, atol=1e-5)


def test_a_forest_with_a_column_for_each_of_two_classes(tael, tmp_path):
    data = xgboost.DMatrix(X, BAD)
    for objective in ["multi:softprob", "multi:softmax"]:
        booster = xgboost.train({"objective": objective, "num_class": 2, "nthread": 1}, data, 3)
        odds = np.exp(booster.predict(data, output_margin=True))
        expected = odds[:, 1:] / odds.sum(1, keepdims=True)
        assert_allclose(score_table(tael, saved(booster, tmp_path), X), expected, atol=1e-6)
    for objective in ["multiclass", "multiclassova"]:
        settings = SMALL | {"objective": objective, "num_class": 2}
        booster = lightgbm.train(settings, lightgbm.Dataset(X, BAD), 3)
        model = saved(booster, tmp_path)
        assert_allclose(score_table(tael, model, X), booster.predict(X)[:, 1:])
        both = score_table(tael, model, X, "--select", "probabilities")
        assert_allclose(both, booster.predict(X))
    words = BAD.map({0: "fine", 1: "late"})
    fitted = catboost.CatBoostClassifier(loss_function="MultiClass", **QUIET).fit(X, words)
    model = saved(fitted, tmp_path)
    assert_allclose(score_table(tael, model, X), fitted.predict_proba(X)[:, 1:])
    assert "AUC 0.9" in remarks(tael, model, X.assign(outcome=words), "--label", "outcome")


CHOSEN = {
    "softmax": ("float[n, 2] y", "{y = Softmax(x)}", 1 / (1 + np.exp(-1))),
    "log softmax": ("float[n, 2] y", "{y = LogSoftmax(x)}", 1 / (1 + np.exp(-1))),
    "by name": (
        "float[n, 2] spread, float[n, 1] Score",
        "<int64[1] axis = {1}> {spread = Neg(x) Score = ReduceSum(x, axis)}",
        3,
    ),
    "after its steps": (
        "float[n, 2] same, float[n, 2] hidden, float[n, 1] total, float[n, 1] y",
        "<int64[1] axis = {1}> {same = Identity(x) hidden = Neg(x) "
        "total = ReduceSum(hidden, axis) y = Sigmoid(total)}",
        1 / (1 + np.exp(3)),
    ),
}


@pytest.mark.parametrize("case", CHOSEN)
def test_the_score_is_chosen_by_meaning(tael, tmp_path, case):
    outputs, body, expected = CHOSEN[case]
    model = saved(graph(outputs, body), tmp_path)
    assert_allclose(score_table(tael, model, "p,q\n1,2\n"), [[expected]], rtol=1e-6)


def test_of_two_heads_the_user_chooses(tael, tmp_path):
    heads = graph(
        "float[n, 1] loss, float[n, 1] exposure",
        "{loss = ReduceMin<axes = [1]>(x) exposure = ReduceMax<axes = [1]>(x)}",
    )
    model = saved(heads, tmp_path)
    message = tael.refusal("score", model, "-", stdin=b"p,q\n1,2\n")
    assert "'loss' and 'exposure'" in message and "--select" in message
    assert score_table(tael, model, "p,q\n1,2\n", "--select", "exposure") == 2


def test_xgboost_follows_the_missing_value_in_its_file(tael, tmp_path):
    table = X.assign(a=X.a.where(BAD == 0, -7))
    data = xgboost.DMatrix(table, BAD, missing=-7)
    booster = xgboost.train({"nthread": 1}, data, 3)
    booster.set_attr(scikit_learn=json.dumps({"missing": -7, "gamma": None}))
    scores = score_table(tael, saved(booster, tmp_path), table)
    assert_allclose(scores[:, 0], booster.predict(data), rtol=1e-6)


@pytest.mark.parametrize("declared", [{"classes_count": 6}, {"class_names": [5, 1, 4, 2]}, {}])
@pytest.mark.parametrize("loss", ["MultiClass", "MultiClassOneVsAll"])
def test_catboost_gives_every_declared_class(tael, tmp_path, declared, loss):
    label = np.take([1, 2, 5], pd.qcut(X.a, 3, labels=False))
    fitted = catboost.CatBoostClassifier(loss_function=loss, **declared, **QUIET).fit(X, label)
    model = saved(fitted, tmp_path)
    assert_allclose(score_table(tael, model, X), fitted.predict_proba(X), atol=1e-12)
    classes = json.loads(tael("inspect", model, "--json").stdout)["outputs"][0]["classes"]
    best = np.take(classes, score_table(tael, model, X).argmax(1))
    assert best.tolist() == fitted.predict(X).ravel().astype(str).tolist()


def test_a_sum_of_catboost_models_keeps_its_objective(tael, tmp_path):
    parts = [catboost.CatBoostClassifier(random_seed=i, **QUIET).fit(X, BAD) for i in range(2)]
    merged = catboost.sum_models(parts, [0.3, 0.7])
    expected = merged.predict(X, prediction_type="Probability")[:, 1:]
    assert_allclose(score_table(tael, saved(merged, tmp_path), X), expected)


@pytest.mark.parametrize("as_text", [False, True])
def test_catboost_takes_categories_as_pandas_writes_them(tael, tmp_path, as_text):
    table = pd.DataFrame({"owner": X.a > 0, "branch": pd.qcut(X.b, 5, labels=False), "c": X.c})
    written = table.astype({"branch": float})
    trained = written.astype({"owner": str, "branch": str}) if as_text else table
    fitted = catboost.CatBoostClassifier(**QUIET).fit(trained, BAD, ["owner", "branch"])
    model, expected = saved(fitted, tmp_path), fitted.predict_proba(trained)[:, 1:]
    for form in (table, written, table.astype({"owner": int})):
        assert_allclose(score_table(tael, model, form), expected)
        assert remarks(tael, model, form) == ""
    said = remarks(tael, model, table.replace({"branch": {4: 9}}))
    assert "and 47 more: column 2 ('branch') has a category" in said and "'9'" in said


@pytest.mark.parametrize("wide", [False, True])
def test_an_encoder_that_learned_nan(tael, tmp_path, wide):
    job = pd.Series(np.where(X.a > 0, "clerk", "smith"), dtype=object).where(BAD == 0)
    table = pd.DataFrame({"job": job, "home": np.where(X.c > 0, "own", "rent")}, dtype=object)
    rows = table.to_numpy() if wide else table
    encoder = OneHotEncoder(handle_unknown="ignore")
    fitted = make_pipeline(encoder, LogisticRegression()).fit(rows, BAD)
    example = np.array([["a", "b"]]) if wide else table.dropna()[:1]
    model = saved(to_onnx(fitted, example), tmp_path)
    flags = ["--header-line", 1, "--empty-rows", "score"]
    expected = fitted.predict_proba(rows)[:, 1:]
    assert_allclose(score_table(tael, model, table, *flags), expected, atol=1e-6)
    assert "unknown" not in remarks(tael, model, table, *flags)
    assert "('home') has a category" in remarks(tael, model, table.assign(home=None), *flags)


def test_an_unknown_number_is_counted_too(tael, tmp_path):
    table = pd.DataFrame({"term": np.where(BAD, 36, 60), "c": X.c})
    encode = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["term"]), remainder="passthrough"
    )
    fitted = make_pipeline(encode, LogisticRegression()).fit(table, BAD)
    model = saved(to_onnx(fitted, table[:1]), tmp_path)
    assert remarks(tael, model, table) == ""
    said = remarks(tael, model, table[:3].assign(term=[36, 48, 48]))
    assert "line 3 and 1 more: column 1 ('term') has a category" in said and "'48'" in said


def test_an_unknown_code_of_lightgbm_is_counted(tael, tmp_path):
    table = pd.DataFrame({"c": X.c, "shop": pd.qcut(X.a, 3, labels=False) * 7})
    booster = lightgbm.train(SMALL, lightgbm.Dataset(table, BAD, categorical_feature=["shop"]), 4)
    model, rows = saved(booster, tmp_path), table[:5].assign(shop=[14, None, 3, 0, 99])
    assert_allclose(score_table(tael, model, rows)[:, 0], booster.predict(rows))
    assert "line 4 and 1 more: column 2 ('shop') has a category" in remarks(tael, model, rows)


def test_what_is_no_code_of_xgboost_is_counted(tael, tmp_path):
    table = pd.DataFrame({"c": X.c, "shop": pd.qcut(X.a, 3, labels=False)})
    data = xgboost.DMatrix(table.to_numpy(), BAD, feature_types=["q", "c"], enable_categorical=True)
    model = saved(xgboost.train({"nthread": 1}, data, 4), tmp_path)
    assert "category" not in remarks(tael, model, table[:4].assign(shop=[0, 1, 2, None]))
    said = remarks(tael, model, table[:4].assign(shop=[0, -1, 2, 1.5]))
    assert "line 3 and 1 more: column 2 ('shop') has a category" in said


def test_lightgbm_does_not_give_a_list_to_the_column_that_was_declared(tael, tmp_path):
    table = pd.DataFrame(
        {
            "shop": pd.qcut(X.b, 2, labels=False) + 1,
            "band": pd.qcut(X.a, 4, labels=[10, 20, 30, 40]),
        }
    )
    booster = lightgbm.train(SMALL, lightgbm.Dataset(table, BAD, categorical_feature=["shop"]), 4)
    model = saved(booster, tmp_path)
    assert "'shop' or to 'band'" in tael.refusal("inspect", model)
    scores = score_table(tael, model, table, "--category-column", "band")
    assert_allclose(scores[:, 0], booster.predict(table))


def test_names_that_differ_by_a_sign_are_not_in_doubt(tael, tmp_path):
    table = X.set_axis(["bond rating B", "bond rating B-", "bond rating (B)"], axis=1)
    booster = lightgbm.train(SMALL, lightgbm.Dataset(table, BAD), 4)
    model = saved(booster, tmp_path)
    assert_allclose(score_table(tael, model, table.iloc[:, ::-1])[:, 0], booster.predict(table))
    sparse = "".join(json.dumps({name: 1}) + "\n" for name in table)
    ones = np.where(np.eye(3), 1, np.nan)
    assert_allclose(score_table(tael, model, sparse)[:, 0], booster.predict(ones))


def test_named_columns_that_go_by_position_are_listed(tael, tmp_path):
    model = saved(xgboost.train({"nthread": 1}, xgboost.DMatrix(X.to_numpy(), BAD), 1), tmp_path)
    said = remarks(tael, model, X[["c", "a", "b"]])
    assert "by position: 'c' as features_0, 'a' as features_1, 'b' as features_2" in said
    assert remarks(tael, model, X, "--by-position") == ""
    assert remarks(tael, model, X.set_axis(["f0", "f1", "f2"], axis=1)) == ""


def test_an_id_that_looks_like_a_formula_stays_text_and_still_matches(tael, tmp_path):
    model = saved(graph("float[n, 2] y", "{y = Neg(x)}"), tmp_path)
    risky = ["=A1", "+44 20", "-a", "@sum", "\tb", " =1", "''=A1"]
    table = pd.DataFrame({"id": [*risky, "-12", "'t Hof"], "x_0": range(9), "x_1": 1})
    table.to_csv(tmp_path / "rows.csv", index=False, quoting=1)
    written = tael("score", model, tmp_path / "rows.csv", "--id", "id").stdout
    ids = pd.read_csv(io.StringIO(written), dtype=str).id.tolist()
    assert ids == [*("'" + text for text in risky[:-1]), "''=A1", "-12", "'t Hof"]
    (tmp_path / "scores.csv").write_text(written)
    tael("verify", model, tmp_path / "rows.csv", "--expect", tmp_path / "scores.csv", "--id", "id")
