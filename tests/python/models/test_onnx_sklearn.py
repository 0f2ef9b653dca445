"""scikit-learn's kernel machines, neighbours and text pipelines, against scikit-learn itself."""

import numpy as np
import pandas as pd
import pytest
import skl2onnx
from onnx_runs import assert_agrees, assert_rows_stand_alone, refusal, run, save
from skl2onnx.common.data_types import StringTensorType
from sklearn import compose, impute, linear_model, neighbors, preprocessing, svm
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.pipeline import make_pipeline
from test_onnx_ml import TARGETS, X, write

pytestmark = pytest.mark.filterwarnings("ignore")

ROWS = np.random.default_rng(3).normal(size=(50, 5)).astype("f")


def convert(folder, model, sample=X[:1], **options):
    return write(
        folder, skl2onnx.to_onnx(model, sample, target_opset={"": 18, "ai.onnx.ml": 3}, **options)
    )


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
@pytest.mark.parametrize("target", ["two", "three"])
def test_svm_probabilities(tael, tmp_path, kernel, target):
    model = svm.SVC(kernel=kernel, coef0=0.3, probability=True, random_state=0).fit(
        X, TARGETS[target]
    )
    path = convert(tmp_path, model)
    actual = run(tael, path, {"X": ROWS})
    np.testing.assert_allclose(actual["output_probability"], model.predict_proba(ROWS), atol=2e-5)
    assert actual["output_label"].tolist() == model.predict(ROWS).tolist()
    assert_rows_stand_alone(
        tael, path, {"X": ROWS}, {"output_probability": actual["output_probability"]}
    )


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (svm.SVC(), "two"),
        (svm.NuSVC(nu=0.2), "three"),
        (svm.SVR(kernel="poly", degree=4), "amount"),
        (svm.OneClassSVM(), "two"),
        (neighbors.KNeighborsClassifier(3), "three"),
        (neighbors.KNeighborsRegressor(4, weights="distance"), "amount"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_model_agrees_with_onnxruntime(tael, tmp_path, model, target):
    assert_agrees(tael, convert(tmp_path, model.fit(X, TARGETS[target])), {"X": ROWS}, 1e-4)


def test_the_score_of_an_svm_with_no_probabilities_grows_with_the_second_class(tael, tmp_path):
    model = svm.SVC().fit(X, TARGETS["two"])
    np.save(tmp_path / "rows.npy", ROWS)
    lines = tael("score", convert(tmp_path, model), tmp_path / "rows.npy").stdout.splitlines()
    np.testing.assert_allclose(
        [float(line) for line in lines[1:]], model.decision_function(ROWS), atol=1e-4
    )


@pytest.mark.parametrize(
    ("metric", "options"),
    [("euclidean", None), ("manhattan", None), ("euclidean", {"optim": "cdist"})],
)
def test_neighbours_among_thousands(tael, tmp_path, metric, options):
    x = np.random.default_rng(4).normal(size=(3000, 5)).astype("f")
    model = neighbors.KNeighborsRegressor(metric=metric).fit(x, x[:, 0] * x[:, 1])
    path = convert(tmp_path, model, options=options)
    actual = run(tael, path, {"X": ROWS})
    np.testing.assert_allclose(actual["variable"][:, 0], model.predict(ROWS), atol=1e-5)
    assert_rows_stand_alone(tael, path, {"X": ROWS}, actual)


def test_a_radial_kernel_on_features_that_were_not_scaled(tael, tmp_path):
    x = X * np.array([1, 1, 3000, 1, 1], "f")
    model = svm.SVR(gamma=0.5).fit(x, TARGETS["amount"])
    near = x[:50] + ROWS / 8
    actual = run(tael, convert(tmp_path, model), {"X": near})["variable"]
    np.testing.assert_allclose(actual[:, 0], model.predict(near), atol=2e-5)


def test_an_svm_refuses_a_missing_value(tael, tmp_path):
    path = convert(tmp_path, svm.SVC().fit(X, TARGETS["three"]))
    assert "no missing values" in refusal(tael, path, {"X": np.full((1, 5), np.nan, "f")})


MEMOS = np.array(
    [
        "Rent for March, flat 12b",
        "RENT rent and the late fee",
        "Salary from Émile's café",
        "",
        "card fee; card fee; the CAFÉ",
        "refund of the late card fee",
        "   ",
        "salary  and\trent for march",
    ],
    dtype=object,
)
LOCALE = {"locale": "C.UTF-8"}


@pytest.mark.parametrize(
    ("vectorizer", "options"),
    [
        (CountVectorizer(), {"locale": "C"}),
        (CountVectorizer(binary=True, lowercase=False), {}),
        (TfidfVectorizer(ngram_range=(1, 3)), LOCALE),
        (TfidfVectorizer(ngram_range=(2, 2), sublinear_tf=True), LOCALE),
        (TfidfVectorizer(stop_words=["the", "and"]), LOCALE | {"tokenexp": r"\pL\pL+"}),
        (TfidfVectorizer(), LOCALE | {"separators": [" ", "[.,;]", "\t"]}),
        (TfidfVectorizer(analyzer="char", ngram_range=(2, 3)), LOCALE),
    ],
)
def test_counted_words(tael, tmp_path, vectorizer, options):
    types = [("memo", StringTensorType([None, 1]))]
    model = vectorizer.fit(MEMOS[:6])
    path = convert(tmp_path, model, None, initial_types=types, options={id(model): options})
    feeds = {"memo": MEMOS[:, None]}
    actual = assert_agrees(tael, path, feeds)
    assert actual["variable"][-1].any()
    assert_rows_stand_alone(tael, path, feeds, actual)


def test_a_pipeline_with_text_and_missing_categories(tael, tmp_path):
    jobs = np.array(["chef", "", "clerk", "chef", "", "driver", "clerk", "chef"], dtype=object)
    frame = pd.DataFrame({"job": jobs, "memo": MEMOS, "amount": X[:8, 0]})
    fill = impute.SimpleImputer(missing_values="", strategy="constant", fill_value="none")
    columns = [
        ("job", make_pipeline(fill, preprocessing.OneHotEncoder()), ["job"]),
        ("memo", TfidfVectorizer(token_pattern="[a-z0-9]+"), "memo"),
        ("amount", "passthrough", ["amount"]),
    ]
    model = make_pipeline(compose.ColumnTransformer(columns), linear_model.LogisticRegression())
    path = convert(tmp_path, model.fit(frame, [0, 1, 1, 0, 1, 0, 0, 1]), frame[:1])
    frame.to_csv(tmp_path / "rows.csv", index=False)
    lines = tael("score", path, tmp_path / "rows.csv").stdout.splitlines()
    scores = [float(line) for line in lines[1:]]
    np.testing.assert_allclose(scores, model.predict_proba(frame)[:, 1], atol=1e-6)


def test_strings_are_compared_and_chosen(tael, tmp_path):
    text = """g (string[N, 2] x) => (y, same) {
        known = Constant<value_strings = ["fee", ""]>() other = Constant<value_string = "?">()
        same = Equal(known, x) y = Where(same, other, x)
    }"""
    x = np.array([["fee", "fee"], ["", ""], ["rent", "é"]], dtype=object)
    assert_agrees(tael, save(tmp_path, text, opset=19), {"x": x})
