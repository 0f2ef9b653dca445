"""ONNX-ML as skl2onnx and onnxmltools write it, against ONNX Runtime."""

import json

import lightgbm
import numpy as np
import onnx
import onnxmltools
import pandas as pd
import pytest
import skl2onnx
import xgboost
from onnx import helper
from onnx_runs import assert_agrees, refusal, run, save
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import compose, decomposition, ensemble, impute, linear_model, preprocessing, svm, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

pytestmark = pytest.mark.filterwarnings("ignore")

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 5)).round(1).astype(np.float32)
AMOUNT = X[:, 0] - X[:, 1] * X[:, 2] + RANDOM.normal(size=200) / 3
TARGETS = {
    "two": (AMOUNT > 0).astype(int),
    "three": np.array(["good", "late", "lost"])[np.digitize(AMOUNT, [-0.5, 0.5])],
    "amount": AMOUNT,
    "amounts": np.stack([AMOUNT, X[:, 3]], 1),
}
FEW = {"n_estimators": 5, "max_depth": 3, "random_state": 0}


def linear_after(*steps):
    return make_pipeline(*steps, linear_model.Ridge())


ESTIMATORS = [
    (linear_model.LogisticRegression(), "two"),
    (linear_model.LogisticRegression(), "three"),
    (linear_model.RidgeClassifier(), "two"),
    (linear_model.SGDClassifier(loss="log_loss", random_state=0), "three"),
    (linear_model.LinearRegression(), "amounts"),
    (linear_model.PoissonRegressor(), "two"),
    (svm.LinearSVC(), "two"),
    (GaussianNB(), "three"),
    (MLPClassifier((6,), max_iter=20, random_state=0), "two"),
    (CalibratedClassifierCV(linear_model.LogisticRegression(), cv=2), "two"),
    (tree.DecisionTreeClassifier(max_depth=4), "two"),
    (tree.DecisionTreeRegressor(), "amounts"),
    (ensemble.RandomForestClassifier(**FEW), "two"),
    (ensemble.ExtraTreesClassifier(**FEW), "three"),
    (ensemble.RandomForestRegressor(**FEW), "amount"),
    (ensemble.GradientBoostingClassifier(**FEW), "two"),
    (ensemble.GradientBoostingClassifier(**FEW), "three"),
    (ensemble.AdaBoostClassifier(n_estimators=3), "two"),
    (linear_after(preprocessing.StandardScaler(), decomposition.PCA(3)), "amount"),
    (linear_after(preprocessing.MinMaxScaler(), preprocessing.RobustScaler()), "amount"),
    (linear_after(preprocessing.Normalizer("l1"), preprocessing.Normalizer("l2")), "amount"),
    (linear_after(preprocessing.Normalizer("max"), preprocessing.Binarizer()), "amount"),
    (linear_after(preprocessing.KBinsDiscretizer(4, encode="onehot-dense")), "amount"),
    (linear_after(preprocessing.PolynomialFeatures(2)), "amount"),
    (make_pipeline(preprocessing.StandardScaler(), tree.DecisionTreeRegressor()), "amount"),
]


def write(folder, model):
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def on_and_beside_thresholds(model):
    """The training rows, with each threshold of the trees and its neighbours put in."""
    rows = [X]
    for node in model.graph.node:
        lists = {item.name: helper.get_attribute_value(item) for item in node.attribute}
        if "nodes_values" not in lists:
            continue
        values = np.float32(lists["nodes_values"])
        for near in (
            values,
            np.nextafter(values, np.float32(9)),
            np.nextafter(values, -np.float32(9)),
        ):
            rows.append(np.resize(X, (len(values), 5)))
            rows[-1][np.arange(len(values)), lists["nodes_featureids"]] = near
    return np.concatenate(rows)


@pytest.mark.parametrize(("estimator", "target"), ESTIMATORS, ids=lambda x: str(x)[:40])
def test_scikit_learn(tael, tmp_path, estimator, target):
    model = skl2onnx.to_onnx(estimator.fit(X, TARGETS[target]), X[:1], target_opset=17)
    path = write(tmp_path, model)
    assert_agrees(tael, path, {"X": on_and_beside_thresholds(model)})
    assert "each computed alone" in tael("inspect", path).stdout


def test_float64_trees(tael, tmp_path):
    precise = X.astype(np.float64)
    estimator = ensemble.RandomForestRegressor(**FEW).fit(precise, AMOUNT)
    model = skl2onnx.to_onnx(estimator, precise[:1], target_opset={"": 17, "ai.onnx.ml": 3})
    (scores,) = run(tael, write(tmp_path, model), {"X": precise}).values()
    np.testing.assert_allclose(scores[:, 0], estimator.predict(precise), atol=1e-6)


def test_float64_thresholds_keep_their_digits(tael, tmp_path):
    text = stump("BRANCH_LEQ").replace("float[N, 1] x", "double[N, 1] x")
    text = text.replace(
        "nodes_values = [1.0, 0.0, 0.0]", "nodes_values_as_tensor = double[3] {200000.001, 0, 0}"
    )
    outputs = assert_agrees(
        tael, save(tmp_path, text), {"x": np.array([[200000.001], [200000.002]])}
    )
    assert outputs["y"].tolist() == [[1], [-1]]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_boosted_trees_with_missing_values_and_categories(tael, tmp_path, library, classes):
    rows = np.where(np.random.default_rng(1).random(X.shape) < 0.1, np.nan, X)
    rows[:, 4] = np.digitize(AMOUNT, np.linspace(-2, 2, 9)) * 7 % 10
    labels = np.digitize(AMOUNT, [0, 1][: classes - 1])
    types = [("X", FloatTensorType([None, 5]))]
    if library == "xgboost":
        estimator = xgboost.XGBClassifier(**FEW, n_jobs=1).fit(rows, labels)
        model = onnxmltools.convert_xgboost(estimator, initial_types=types)
    else:
        estimator = lightgbm.LGBMClassifier(**FEW, n_jobs=1, min_data_per_group=5, verbose=-1)
        estimator.fit(rows, labels, categorical_feature=[4])
        model = onnxmltools.convert_lightgbm(estimator, initial_types=types)
    path = write(tmp_path, model)
    assert_agrees(tael, path, {"X": np.concatenate([rows, on_and_beside_thresholds(model)])})
    scores = run(tael, path, {"X": rows})["probabilities"]
    np.testing.assert_allclose(scores, estimator.predict_proba(rows), atol=1e-6)


def applicants(unknown):
    frame = pd.DataFrame(
        {
            "income": np.where(X[:, 3] > 1, np.nan, X[:, 0]),
            "housing": np.array(["rent", "own", "für frei"])[np.digitize(X[:, 1], [-0.5, 0.5])],
            "job": np.array(["none", "skilled"])[(X[:, 2] > 0) * 1],
            "children": np.digitize(X[:, 4], [0, 1]),
        }
    )
    columns = compose.make_column_transformer(
        (make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler()), ["income"]),
        (preprocessing.OneHotEncoder(handle_unknown=unknown), ["housing"]),
        (preprocessing.OrdinalEncoder(), ["job"]),
        (preprocessing.OneHotEncoder(handle_unknown=unknown), ["children"]),
    )
    pipeline = make_pipeline(columns, linear_model.LogisticRegression()).fit(frame, TARGETS["two"])
    return frame, pipeline, skl2onnx.to_onnx(pipeline, frame[:1], target_opset=17)


def test_pipeline_scores_a_table_by_column_names(tael, tmp_path):
    frame, pipeline, model = applicants("ignore")
    frame.loc[3, ["housing", "children"]] = "boat", 9
    path = write(tmp_path, model)
    assert_agrees(tael, path, {name: frame[[name]].to_numpy() for name in frame})

    frame[frame.columns[::-1]].to_csv(tmp_path / "rows.csv", index=False)
    for options, expected in [
        ([], pipeline.predict_proba(frame)[:, 1]),
        (["--raw"], pipeline.decision_function(frame)),
    ]:
        header, *scores = tael("score", path, tmp_path / "rows.csv", *options).stdout.split()
        assert header == "score"
        np.testing.assert_allclose(np.float64(scores), expected, atol=1e-5)


def test_unknown_category_fails_its_row_where_the_encoder_says_so(tael, tmp_path):
    frame, _, model = applicants("error")
    frame.loc[3, "housing"] = "boat"
    feeds = {name: frame[[name]].to_numpy() for name in frame}
    message = refusal(tael, write(tmp_path, model), feeds)
    assert "row 3" in message and "'housing'" in message and "1 of 200 rows" in message


def stump(mode, missing=0, threshold=1.0, children="[1, 0, 0]"):
    return f"""g (float[N, 1] x) => (float[N, 1] y) {{
        y = ai.onnx.ml.TreeEnsembleRegressor<
            n_targets = 1, nodes_treeids = [0, 0, 0], nodes_nodeids = [0, 1, 2],
            nodes_featureids = [0, 0, 0], nodes_modes = ["{mode}", "LEAF", "LEAF"],
            nodes_values = [{threshold}, 0.0, 0.0], nodes_truenodeids = {children},
            nodes_falsenodeids = [2, 0, 0], nodes_missing_value_tracks_true = [{missing}, 0, 0],
            target_treeids = [0, 0], target_nodeids = [1, 2], target_ids = [0, 0],
            target_weights = [1.0, -1.0]>(x) }}"""


@pytest.mark.parametrize("missing", [0, 1])
@pytest.mark.parametrize("mode", ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"])
def test_each_kind_of_split(tael, tmp_path, mode, missing):
    rows = np.float32([1, 1 - 2**-24, 1 + 2**-23, np.nan, np.inf, -np.inf])[:, None]
    assert_agrees(tael, save(tmp_path, stump(f"BRANCH_{mode}", missing)), {"x": rows}, 0)


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("children", "complaint"), [("[0, 0, 0]", "loop"), ("[7, 0, 0]", "no node 7")]
)
def test_broken_tree(tael, tmp_path, children, complaint):
    assert complaint in tael.refusal(
        "inspect", save(tmp_path, stump("BRANCH_LT", children=children))
    )


FOREST = """nodes_treeids = [0, 0, 0, 1], nodes_nodeids = [0, 1, 2, 0],
    nodes_featureids = [1, 0, 0, 0], nodes_modes = ["BRANCH_LT", "LEAF", "LEAF", "LEAF"],
    nodes_values = [0.0, 0.0, 0.0, 0.0], nodes_truenodeids = [1, 0, 0, 0],
    nodes_falsenodeids = [2, 0, 0, 0]"""


def regressor(aggregate):
    return f"""TreeEnsembleRegressor<{FOREST}, n_targets = 1, base_values = [10.0],
        target_treeids = [0, 0, 1], target_nodeids = [1, 2, 0], target_ids = [0, 0, 0],
        target_weights = [1.0, 4.0, 2.0], aggregate_function = "{aggregate}">"""


def binary_classifier(first_weight, transform):
    return f"""TreeEnsembleClassifier<{FOREST}, classlabels_int64s = [3, 7],
        class_treeids = [0, 0, 1], class_nodeids = [1, 2, 0], class_ids = [0, 0, 0],
        class_weights = [{first_weight}, 0.5, 0.25], post_transform = "{transform}">"""


@pytest.mark.parametrize(
    "operator",
    [
        *map(regressor, ["AVERAGE", "MIN", "MAX"]),
        *(binary_classifier(w, t) for w in (0.125, -0.5) for t in ("NONE", "LOGISTIC")),
        "LinearClassifier<classlabels_ints = [3, 7], coefficients = [1.0, -2.0, 0.5], "
        'intercepts = [0.1], post_transform = "LOGISTIC">',
        "LinearRegressor<coefficients = [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0], "
        'targets = 3, intercepts = [0.05, 0.05, 0.0], post_transform = "SOFTMAX_ZERO">',
        'Normalizer<norm = "MAX">',
        'Normalizer<norm = "L1">',
        'Normalizer<norm = "L2">',
        "Imputer<imputed_value_floats = [7.0]>",
        "Scaler<offset = [1.0], scale = [2.0]>",
        "FeatureVectorizer<inputdimensions = [5]>",
        "OneHotEncoder<cats_int64s = [1, -1, 0]>",
        "LabelEncoder<keys_floats = [0.5, 0.0], values_floats = [1.0, 2.0], default_float = 9.0>",
    ],
    ids=lambda text: text.split("<")[0],
)
def test_operator(tael, tmp_path, operator):
    outputs = "label, y" if "Classifier" in operator else "y"
    path = save(
        tmp_path, f"g (float[N, 3] x) => ({outputs}) {{ {outputs} = ai.onnx.ml.{operator}(x) }}"
    )
    assert_agrees(tael, path, {"x": np.concatenate([X[:40, :3], np.zeros((1, 3), "f")])})


def test_case_from_real_credit_data(tael, shared):
    case = shared / "cases/sklearn_german"
    files = [case / "model.onnx", case / "input.csv", "--expect", case / "expected.csv"]
    assert "PASS" in tael("verify", *files, "--id", "id", "--label", "label").stdout


def test_files_that_other_projects_wrote(tael, shared):
    paths = sorted((shared / "public-models").rglob("*.onnx"))
    assert len(paths) == 5
    random = np.random.default_rng(2)
    for path in paths:
        feeds = {}
        for port in onnx.load(path).graph.input:
            tensor = port.type.tensor_type
            shape = [axis.dim_value or 50 for axis in tensor.shape.dim]
            dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            feeds[port.name] = random.uniform(0, 7, shape).astype(dtype)
        assert_agrees(tael, path, feeds)

    folder = shared / "public-models/onnxruntime-ruby"
    for name, stored in json.loads((folder / "expected.json").read_text()).items():
        (input_name, rows), *expected = stored.items()
        outputs = run(tael, folder / name, {input_name: np.float32(rows * 2)})
        for output, values in expected:
            np.testing.assert_allclose(outputs[output], values * 2, atol=2e-6)
    assert "4 features but takes 2" in tael("inspect", folder / "logreg_iris.onnx").stdout
