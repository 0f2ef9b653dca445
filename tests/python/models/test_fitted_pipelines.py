"""scikit-learn pipelines as notebooks really write them, from the object to an engine and a CSV."""

import pickle
from xml.etree import ElementTree

import category_encoders
import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from fitted_cases import (
    NUMBERS,
    TEXTS,
    applications,
    assert_equal_scores,
    fit,
    original_scores,
    targets,
)
from imblearn.ensemble import BalancedBaggingClassifier, BalancedRandomForestClassifier
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import Pipeline as SamplingPipeline
from lightgbm import LGBMClassifier
from sklearn import decomposition, ensemble, feature_selection, linear_model
from sklearn import preprocessing as pre
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import (
    ColumnTransformer,
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.frozen import FrozenEstimator
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor

from tael import Decision, InputError, ModelError, load

pytestmark = pytest.mark.filterwarnings("ignore")

TRAINING = applications(500, 1)
BAD = targets(TRAINING, "binary")
ROWS = pd.concat([TRAINING, applications(300, 2, unseen=True)], ignore_index=True)
FEW = {"n_estimators": 10, "random_state": 0}
MOST_FREQUENT = SimpleImputer(strategy="most_frequent")
QUIET = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}


def preparation(sparse=False, **settings):
    numbers = make_pipeline(SimpleImputer(strategy="median"), pre.StandardScaler())
    texts = make_pipeline(
        SimpleImputer(strategy="most_frequent"),
        pre.OneHotEncoder(handle_unknown="ignore", sparse_output=sparse),
    )
    return ColumnTransformer([("numbers", numbers, NUMBERS), ("texts", texts, TEXTS)], **settings)


def prepared(*steps, y=BAD):
    return fit(make_pipeline(preparation(remainder="passthrough"), *steps), TRAINING, y)


@pytest.mark.parametrize(
    "step",
    [
        decomposition.PCA(5),
        decomposition.PCA(0.9, whiten=True),
        decomposition.TruncatedSVD(4),
        feature_selection.SelectKBest(k=6),
        feature_selection.VarianceThreshold(0.1),
        feature_selection.SelectFromModel(ensemble.ExtraTreesClassifier(**FEW)),
        feature_selection.RFE(LogisticRegression(), n_features_to_select=12),
        pre.PolynomialFeatures(2),
        pre.Normalizer(),
        pre.Normalizer("l1"),
        pre.Normalizer("max"),
        pre.Binarizer(threshold=0.5),
        make_pipeline(pre.MinMaxScaler((1, 2), clip=True), pre.PowerTransformer("box-cox")),
        make_union(decomposition.PCA(2), feature_selection.SelectKBest(k=3)),
        pre.FunctionTransformer(np.tanh, validate=True),
        pre.FunctionTransformer(np.square),
    ],
    ids=repr,
)
def test_steps_between_the_columns_and_the_model(step):
    assert_equal_scores(prepared(step, LogisticRegression(max_iter=30)), ROWS)


@pytest.mark.parametrize("task", ["binary", "classes"])
@pytest.mark.parametrize(
    "last",
    [
        GaussianNB(),
        LinearDiscriminantAnalysis(),
        DecisionTreeClassifier(max_depth=6),
        ensemble.AdaBoostClassifier(**FEW),
        ensemble.BaggingClassifier(max_features=0.6, **FEW),
        ensemble.BaggingClassifier(LogisticRegression(max_iter=10), 3, max_features=0.6),
        OneVsRestClassifier(LogisticRegression(max_iter=10)),
        CalibratedClassifierCV(LogisticRegression(max_iter=10), method="temperature", cv=2),
        CalibratedClassifierCV(DecisionTreeClassifier(max_depth=2), method="temperature", cv=2),
        BalancedRandomForestClassifier(**FEW),
        BalancedBaggingClassifier(n_estimators=3),
        feature_selection.RFE(LogisticRegression(max_iter=10), n_features_to_select=14),
    ],
    ids=lambda last: type(last).__name__,
)
def test_further_classifiers(last, task):
    assert_equal_scores(prepared(last, y=targets(TRAINING, task)), ROWS)


@pytest.mark.parametrize(
    "last",
    [
        linear_model.PoissonRegressor(),
        linear_model.TweedieRegressor(power=0),
        linear_model.HuberRegressor(),
        ensemble.HistGradientBoostingRegressor(loss="gamma", max_iter=5),
        TransformedTargetRegressor(Ridge(), func=np.log1p, inverse_func=np.expm1),
        TransformedTargetRegressor(XGBRegressor(**FEW), func=np.log, inverse_func=np.exp),
        TransformedTargetRegressor(XGBRegressor(**FEW), transformer=pre.StandardScaler()),
        TransformedTargetRegressor(Ridge(), transformer=pre.MinMaxScaler()),
        TransformedTargetRegressor(Ridge(), transformer=pre.PowerTransformer()),
        TransformedTargetRegressor(
            Ridge(), transformer=pre.QuantileTransformer(output_distribution="normal")
        ),
    ],
    ids=lambda last: type(last).__name__,
)
def test_further_regressors(last):
    losses = 1000 * np.exp(targets(TRAINING, "regression") / 3)
    assert_equal_scores(prepared(last, y=losses), TRAINING)


def test_several_targets():
    y = np.column_stack([targets(TRAINING, "regression"), TRAINING.age])
    for last in Ridge(), ensemble.RandomForestRegressor(**FEW), MultiOutputRegressor(Ridge()):
        assert assert_equal_scores(prepared(last, y=y), ROWS).predict(TRAINING).shape == (500, 2)


def test_frames_between_steps_with_selectors_and_a_search():
    by_type = make_column_transformer(
        (SimpleImputer(add_indicator=True), make_column_selector(dtype_include=np.number)),
        (pre.TargetEncoder(), make_column_selector(dtype_include=object)),
        remainder="passthrough",
        verbose_feature_names_out=False,
    )
    by_name = ColumnTransformer(
        [("log", pre.FunctionTransformer(np.log1p, feature_names_out="one-to-one"), ["income"])],
        remainder=pre.RobustScaler(),
        transformer_weights={"log": 0.5},
    )
    pipeline = Pipeline(
        [("a", by_type), ("b", by_name), ("skip", "passthrough"), ("model", LogisticRegression())]
    )
    search = GridSearchCV(pipeline.set_output(transform="pandas"), {"model__C": [0.1, 1]}, cv=2)
    assert_equal_scores(fit(search, TRAINING, BAD), ROWS, check=ROWS)


def test_samplers_count_only_in_training():
    steps = [("prepare", preparation()), ("smote", SMOTE()), ("model", XGBClassifier(**FEW))]
    assert_equal_scores(fit(SamplingPipeline(steps), TRAINING, BAD), ROWS)


def test_wrappers_around_a_whole_pipeline():
    pipeline = prepared(XGBClassifier(**FEW))
    for outer in (
        CalibratedClassifierCV(FrozenEstimator(pipeline), method="isotonic"),
        CalibratedClassifierCV(pipeline, cv=3),  # Each fold has its own medians and categories.
        TunedThresholdClassifierCV(pipeline, cv=2),
    ):
        assert_equal_scores(fit(outer, TRAINING, BAD), ROWS, check=ROWS)


@pytest.mark.parametrize(
    "dtypes",
    [
        {"job": "category", "region": "category", "term": "category"},
        {"age": "Int64", "debt": "Float64", "owner": "boolean", "term": "Int32"},
        {"income": "float32", "debt": "float32", "change": "float32", "age": "int8"},
    ],
    ids=["category", "nullable", "narrow"],
)
@pytest.mark.parametrize(
    "last", [XGBClassifier(**FEW), LogisticRegression()], ids=["xgb", "linear"]
)
def test_the_types_of_a_frame(dtypes, last):
    codes = make_pipeline(
        SimpleImputer(strategy="most_frequent"), pre.OneHotEncoder(handle_unknown="ignore")
    )
    steps = [
        *preparation().transformers,
        ("codes", codes, ["term"]),
        ("flags", pre.OrdinalEncoder(), ["owner"]),
    ]
    pipeline = fit(make_pipeline(ColumnTransformer(steps), last), TRAINING.astype(dtypes), BAD)
    assert_equal_scores(pipeline, ROWS.astype(dtypes))


def test_a_category_column_of_numbers_gives_its_values():
    rows = TRAINING[["age", "term"]].astype({"term": "category"})
    assert_equal_scores(
        fit(make_pipeline(pre.StandardScaler(), LogisticRegression()), rows, BAD), rows
    )


def test_float32_rows_are_scaled_in_float32():
    rows = TRAINING[["age", "change", "term"]].astype(np.float32)
    pipeline = fit(make_pipeline(pre.StandardScaler(), XGBClassifier(**FEW)), rows, BAD)
    assert_equal_scores(pipeline, rows, example=rows)
    # Without rows, nothing shows the type, and the two round to different sides of thresholds.
    model = assert_equal_scores(pipeline, rows.astype(float))
    assert abs(model.predict(rows.astype(float)) - original_scores(pipeline, rows)).max() > 1e-3
    for narrow in rows, rows.to_numpy():
        with pytest.raises(InputError, match="load it with check= or example="):
            model.predict(narrow)


@pytest.mark.parametrize(
    "last",
    [
        XGBClassifier(enable_categorical=True, **FEW),
        LGBMClassifier(verbose=-1, n_jobs=1, min_data_per_group=5, **FEW),
        ensemble.HistGradientBoostingClassifier(max_iter=10),
    ],
    ids=["xgboost", "lightgbm", "histogram"],
)
def test_categories_that_the_last_step_takes_itself(last):
    types = {"job": "category", "region": "category"}
    rows = (
        (TRAINING if isinstance(last, XGBClassifier) else ROWS)
        .replace("Ärztin", "vet")
        .astype(types)
    )
    scale = ColumnTransformer(
        [("scale", pre.PowerTransformer(), ["income"])], remainder="passthrough"
    )
    pipeline = make_pipeline(scale.set_output(transform="pandas"), last)
    assert_equal_scores(fit(pipeline, rows[:500], BAD), rows)


def test_catboost_takes_filled_text_and_codes():
    steps = [
        ("text", SimpleImputer(strategy="constant", fill_value="none"), TEXTS),
        ("code", pre.OrdinalEncoder(dtype=int), ["owner"]),
        ("log", pre.FunctionTransformer(np.log1p), ["income"]),
    ]
    columns = ColumnTransformer(steps, remainder="passthrough").set_output(transform="pandas")
    last = CatBoostClassifier(cat_features=[0, 1, 2], **FEW, **QUIET)
    assert_equal_scores(fit(make_pipeline(columns, last), TRAINING, BAD), ROWS)


def test_marks_for_missing_values_and_the_empty_text():
    rows = ROWS.fillna({"debt": -999, "job": "?"})
    rows["region"] = rows.region.replace("east", "")
    steps = [
        ("debt", SimpleImputer(missing_values=-999, add_indicator=True), ["debt"]),
        (
            "job",
            make_pipeline(
                SimpleImputer(missing_values="?", strategy="most_frequent", add_indicator=True),
                pre.OneHotEncoder(handle_unknown="ignore"),
            ),
            ["job"],
        ),
        ("region", pre.TargetEncoder(), ["region"]),
    ]
    pipeline = fit(make_pipeline(ColumnTransformer(steps), LogisticRegression()), rows[:500], BAD)
    assert_equal_scores(pipeline, rows)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_zeros_of_a_sparse_matrix_are_missing_to_xgboost(dtype):
    # Rows at the median become exactly zero, but only with NumPy's own logarithm.
    random = np.random.default_rng(0)
    rows = (random.integers(5, size=(500, 30)) + random.random(30)).astype(dtype)
    centre = make_pipeline(pre.FunctionTransformer(np.log1p), pre.RobustScaler())
    columns = make_column_transformer(
        (centre, slice(30)), (pre.OneHotEncoder(), [0]), sparse_threshold=1
    )
    pipeline = fit(make_pipeline(columns, XGBClassifier(**FEW)), rows, BAD)
    assert pipeline[0].sparse_output_
    assert_equal_scores(pipeline, rows, example=rows)


@pytest.mark.parametrize(
    "last",
    [
        XGBClassifier(missing=0, **FEW),
        XGBClassifier(booster="gblinear", n_estimators=5),
        XGBClassifier(objective="multi:softmax", num_class=2, **FEW),
        LGBMClassifier(zero_as_missing=True, verbose=-1, n_jobs=1, **FEW),
        LGBMClassifier(linear_tree=True, verbose=-1, n_jobs=1, **FEW),
    ],
    ids=["missing", "gblinear", "softmax", "zero", "linear leaves"],
)
def test_the_boosters_own_settings(last):
    assert_equal_scores(prepared(pre.PowerTransformer(standardize=False), last), ROWS)


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_the_rows_show_lightgbms_ordered_categories(in_pipeline):
    random = np.random.default_rng(0)
    grades = pd.Categorical(random.choice(list("ABCD"), 500), list("DCBA"), ordered=True)
    rows = pd.DataFrame({"late": random.integers(0, 4, 500), "loan grade": grades})
    model = LGBMClassifier(**FEW, verbose=-1)
    model = make_pipeline("passthrough", model) if in_pipeline else model
    fit(model, rows, rows.late + grades.codes + random.normal(size=500) > 3)
    with pytest.raises(ValueError, match="does not say whether"):
        load(model)
    assert_equal_scores(model, rows, check=rows)


@pytest.mark.parametrize(
    "step",
    [
        IterativeImputer(add_indicator=True),
        IterativeImputer(DecisionTreeRegressor(max_depth=3), max_iter=2, min_value=1),
        make_pipeline(
            pre.FunctionTransformer(np.clip, kw_args={"a_min": 0, "a_max": [5e4, 70, 4, np.inf]}),
            SimpleImputer(),
        ),
    ],
)
@pytest.mark.parametrize("last", [Ridge(), XGBRegressor(**FEW)])
def test_imputing_by_regression_and_capping(step, last):
    columns = make_column_transformer((make_pipeline(step, pre.StandardScaler()), NUMBERS))
    assert_equal_scores(fit(make_pipeline(columns, last), TRAINING, BAD), ROWS)


@pytest.mark.parametrize(
    "name",
    [
        *["WOE", "Target", "MEstimate", "JamesStein", "CatBoost", "LeaveOneOut", "Quantile"],
        *["Ordinal", "OneHot", "Binary", "BaseN"],
    ],
)
def test_the_encoders_of_category_encoders(name):
    encoder = getattr(category_encoders, f"{name}Encoder")
    with_gaps = encoder(handle_missing="return_nan", handle_unknown="return_nan")
    for steps in [
        [encoder(cols=[*TEXTS, "term"]), SimpleImputer(), Ridge()],
        [with_gaps, XGBRegressor(**FEW)],
        [make_column_transformer((make_pipeline(MOST_FREQUENT, encoder()), TEXTS)), Ridge()],
    ]:
        assert_equal_scores(fit(make_pipeline(*steps), TRAINING, BAD), ROWS)
    strict = fit(make_pipeline(encoder(handle_unknown="error"), Ridge()), TRAINING[TEXTS], BAD)
    loaded = assert_equal_scores(strict, TRAINING[TEXTS])
    with pytest.raises(InputError, match="not trained on the category 'poet'"):
        loaded.predict({"job": "poet", "region": "north"})


def test_many_categories():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"shop": random.integers(0, 2000, 4000).astype(str), "x": random.random(4000)}
    )
    encode = make_column_transformer(
        (pre.OneHotEncoder(handle_unknown="ignore"), ["shop"]), remainder="passthrough"
    )
    y = rows.shop.str.endswith("7") | (rows.x > 0.8)
    for last in LogisticRegression(), XGBClassifier(min_child_weight=0, **FEW):
        assert_equal_scores(fit(make_pipeline(encode, last), rows[:3000], y[:3000]), rows)


def test_an_array_goes_by_position_even_past_a_dropped_column(tael, tmp_path):
    rows = TRAINING[NUMBERS].to_numpy()
    columns = make_column_transformer((SimpleImputer(), [3, 0]), (pre.OneHotEncoder(), [1]))
    pipeline = fit(make_pipeline(columns, LogisticRegression()), rows, BAD)
    assert_equal_scores(pipeline, rows, check=rows).save(tmp_path / "model.tael")
    TRAINING[NUMBERS].to_csv(tmp_path / "rows.csv", index=False)
    scores = tael("score", tmp_path / "model.tael", tmp_path / "rows.csv").stdout.split()[1:]
    np.testing.assert_allclose(np.array(scores, float), original_scores(pipeline, rows), atol=1e-9)


def test_a_transformer_alone_gives_its_columns():
    assert_equal_scores(fit(preparation(sparse=True), TRAINING), ROWS, check=ROWS)


def test_the_classes_keep_their_names():
    labels = np.array(["good", "late", "lost"])
    three = load(prepared(LogisticRegression(), y=labels[targets(TRAINING, "classes")]))
    assert three.predict(TRAINING).shape == (500, 3)
    pipeline = prepared(LogisticRegression(), y=labels[BAD])
    two = load(pipeline)
    assert two.facts["score"] == "predict_proba, for the class late"
    found = two.run(TRAINING, ["probabilities", "margin"])
    np.testing.assert_allclose(found["probabilities"], pipeline.predict_proba(TRAINING), atol=1e-12)
    np.testing.assert_allclose(
        found["margin"][:, 0], pipeline.decision_function(TRAINING), atol=1e-12
    )


def test_the_engine_takes_the_raw_csv(tael, tmp_path):
    steps = [
        *preparation().transformers,
        ("codes", pre.OneHotEncoder(handle_unknown="ignore"), ["term", "owner"]),
    ]
    pipeline = make_pipeline(ColumnTransformer(steps), XGBClassifier(**FEW))
    fit(pipeline, TRAINING.assign(name="someone"), BAD)
    model = load(pipeline)
    assert model.columns == list(TRAINING.columns)  # But for the one that it drops.
    model.save(tmp_path / "model.tael")
    expected = original_scores(pipeline, ROWS)
    for settings in {}, {"sep": ";", "decimal": ",", "na_rep": "NA", "encoding": "utf-8-sig"}:
        ROWS[ROWS.columns[::-1]].to_csv(tmp_path / "rows.csv", index=False, **settings)
        tael("score", tmp_path / "model.tael", tmp_path / "rows.csv", "-o", tmp_path / "scores.csv")
        np.testing.assert_allclose(pd.read_csv(tmp_path / "scores.csv").score, expected, atol=1e-6)
    again = pickle.loads(pickle.dumps(model))
    one_by_one = [again.predict(row)[0] for row in ROWS.to_dict("records")]
    assert np.array_equal(one_by_one, model.predict(ROWS))


@pytest.mark.parametrize(
    ("steps", "column", "value", "message"),
    [
        (
            [pre.StandardScaler(), LogisticRegression()],
            "change",
            np.nan,
            "LogisticRegression takes no missing.*'change'",
        ),
        ([LogisticRegression()], "change", np.inf, "infinite"),
        ([ensemble.GradientBoostingClassifier(**FEW)], "change", np.nan, "takes no missing"),
        ([pre.KBinsDiscretizer(), XGBClassifier(**FEW)], "change", np.nan, "KBinsDiscretizer"),
        ([decomposition.PCA(), XGBClassifier(**FEW)], "change", np.nan, "PCA takes no missing"),
        ([pre.PowerTransformer("box-cox"), XGBClassifier(**FEW)], "age", 0, "above zero"),
        ([pre.OneHotEncoder(), LogisticRegression()], "region", "nort", "'region'.*'nort'"),
        ([pre.OneHotEncoder(), LogisticRegression()], "region", np.nan, "'region'"),
        ([pre.OneHotEncoder(), LogisticRegression()], "term", 6, "'term'.*'6'"),
        ([pre.MinMaxScaler(), pre.OrdinalEncoder(), XGBClassifier(**FEW)], "term", 6, "categories"),
    ],
)
def test_a_row_that_the_original_refuses_fails_alone(steps, column, value, message):
    pipeline = fit(make_pipeline(*steps), TRAINING[[column]], BAD)
    rows = TRAINING.loc[:2, [column]].copy()
    rows.loc[1, column] = value
    with pytest.raises(ValueError):
        pipeline.predict(rows)
    model = load(pipeline)
    with pytest.raises(InputError, match=f"row 1: .*{message}"):
        model.predict(rows)
    assert np.isnan(model.predict(rows, keep_going=True)).tolist() == [False, True, False]


class Ratios(TransformerMixin, BaseEstimator):
    def fit(self, x, y=None):
        return self

    def transform(self, x):
        return x


class Halved(pre.StandardScaler):
    def transform(self, x):
        return super().transform(x) / 2


def cap(x):
    return np.minimum(x, 5)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (Ratios(), "'prepare__amounts__own', a Ratios: it is Python code from"),
        (Halved(), "'prepare__amounts__own', a Halved: it is Python code from"),
        (pre.FunctionTransformer(cap), "'prepare__amounts__own', a FunctionTransformer: .* cap"),
        (KNNImputer(), "'prepare__amounts__own', a KNNImputer: Tael has no exact form"),
    ],
)
def test_a_step_is_refused_by_its_name(step, message):
    amounts = Pipeline([("fill", SimpleImputer()), ("own", step)])
    columns = ColumnTransformer([("amounts", amounts, NUMBERS)])
    pipeline = fit(Pipeline([("prepare", columns), ("model", LogisticRegression())]), TRAINING, BAD)
    with pytest.raises(ModelError, match=message):
        load(pipeline)


def test_other_refusals():
    with pytest.raises(ModelError, match="'ratios', a Ratios"):
        load(fit(make_pipeline(Ratios(), Ridge()), TRAINING[["age"]], BAD))
    with pytest.raises(ModelError, match="'svc', a SVC"):
        load(prepared(SVC()))
    for unfitted in make_pipeline(preparation(), LogisticRegression()), GridSearchCV(Ridge(), {}):
        with pytest.raises(ModelError, match="not fitted"):
            load(unfitted)
    with pytest.raises(ModelError, match="'ridge', a Ridge: it is not fitted"):
        load(make_pipeline(fit(preparation(), TRAINING), Ridge()))
    with pytest.raises(InputError, match="not for a Pipeline"):
        load(prepared(Ridge()), missing=0)
    with pytest.raises(InputError, match="check needs the fitted object"):
        load(b"", check=TRAINING)


def test_none_is_a_category_that_the_imputer_did_not_fill():
    rows = ROWS.astype({"job": object}).replace({"job": {np.nan: None}})
    pipeline = fit(make_pipeline(preparation(), LogisticRegression()), rows[:500], BAD)
    with pytest.raises(ModelError, match="tells None from NaN"):
        load(pipeline)
    assert_equal_scores(pipeline, rows, check=rows)


def test_a_notebook_shows_names_as_text():
    rows = pd.DataFrame({"<i>job</i>": ["<script>", "a & b"] * 5})
    page = load(fit(make_pipeline(pre.OneHotEncoder(), Ridge()), rows, range(10)))._repr_html_()
    cells = [cell.text for cell in ElementTree.fromstring(page.replace(" open", "")).iter("td")]
    assert {"Ridge", "<i>job</i>", "<script>, a & b", "score"} <= set(cells)


def test_check_finds_a_difference_and_records_agreement():
    pipeline = prepared(LogisticRegression())
    assert load(pipeline, check=ROWS).facts["check"].startswith("equal to the original on 800 rows")
    booster = fit(XGBClassifier(**FEW), TRAINING[NUMBERS], BAD)
    assert "check" in load(booster, check=TRAINING[NUMBERS]).facts

    true_scores = pipeline[-1].predict_proba
    pipeline[-1].predict_proba = lambda x: true_scores(x) + 2e-6 * (np.arange(len(x)) == 7)[:, None]
    with pytest.raises(ModelError, match=r"1 of 800 rows differ .* row 7"):
        load(pipeline, check=ROWS)
    with pytest.raises(InputError, match="the original cannot score these rows"):
        load(pipeline, check=ROWS.drop(columns="age"))


def test_init_makes_a_bool_input_of_a_column_of_truths(tael, tmp_path):
    pipeline = prepared(LogisticRegression())
    load(pipeline).save(tmp_path / "model.tael")
    TRAINING.to_parquet(tmp_path / "rows.parquet")
    tael("init", tmp_path / "model.tael", tmp_path / "rows.parquet", "-o", tmp_path / "loans")
    assert "2 of 2 cases passed" in tael("test", tmp_path / "loans").stdout
    with Decision(tmp_path / "loans") as loans:
        answers = [loans.decide(row) for row in TRAINING[:20].to_dict("records")]
    scores = [answer["scores"]["risk"]["score"] for answer in answers]
    np.testing.assert_allclose(scores, original_scores(pipeline, TRAINING[:20]), atol=1e-6)
