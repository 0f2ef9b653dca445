"""Models trained by the real LightGBM give its raw scores bit for bit."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import tree_rows
from tree_checks import assert_matches, assert_same_bits, assert_table_matches, run_rows

SMALL = {
    "num_threads": 1,
    "verbose": -1,
    "num_leaves": 12,
    "min_data_in_leaf": 5,
    "min_data_per_group": 5,
    "cat_smooth": 1,
}
BINARY = {"objective": "binary"}
CLASSES = {"objective": "multiclass", "num_class": 3}
FOREST = {"boosting": "rf", "bagging_fraction": 0.6, "bagging_freq": 1}


def squared_error(margins, data):
    return margins - data.get_label(), np.ones(len(margins))


CASES = {
    **{name: ("real", {"objective": name}) for name in ["l2", "l1", "huber", "fair", "quantile"]},
    **{name: ("positive", {"objective": name}) for name in ["mape", "poisson", "gamma", "tweedie"]},
    **{name: ("classes", {"objective": name}) for name in ["lambdarank", "rank_xendcg"]},
    **{name: ("share", {"objective": name}) for name in ["cross_entropy", "cross_entropy_lambda"]},
    "binary": ("binary", BINARY),
    "binary-slope": ("binary", {**BINARY, "sigmoid": 0.7}),
    "multiclass": ("classes", CLASSES),
    "multiclassova": ("classes", {**CLASSES, "objective": "multiclassova", "sigmoid": 1.5}),
    "sqrt": ("real", {"objective": "l2", "reg_sqrt": True}),
    "custom": ("real", {"objective": squared_error}),
    "dart": ("binary", {**BINARY, "boosting": "dart", "drop_rate": 0.5, "skip_drop": 0}),
    "goss": ("binary", {**BINARY, "data_sample_strategy": "goss", "learning_rate": 0.5}),
    "forest": ("binary", {**BINARY, **FOREST}),
    "forest-classes": ("classes", {**CLASSES, **FOREST}),
    "zero-as-missing": ("real", {"zero_as_missing": True}),
    "no-missing": ("real", {"use_missing": False}),
    "one-hot": ("real", {"max_cat_to_onehot": 64}),
    "deep": ("real", {"num_leaves": 150, "min_data_in_leaf": 1}),
    "linear": ("real", {"linear_tree": True}),
    "linear-classes": ("classes", {**CLASSES, "linear_tree": True}),
    "constant": ("binary", {**BINARY, "min_gain_to_split": 1e9}),
    "linear-constant": ("real", {"linear_tree": True, "min_gain_to_split": 1e9}),
}


def train(name, path):
    label, parameters = CASES[name]
    x, signal = tree_rows.training_data(list(CASES).index(name), np.float64)
    data = lightgbm.Dataset(
        x,
        tree_rows.labels(label, signal),
        group=[20] * 20 if "rank" in name else None,
        categorical_feature=tree_rows.CATEGORICAL_FEATURES,
    )
    booster = lightgbm.train(SMALL | parameters, data, 6)
    booster.save_model(path)
    return booster, np.vstack(
        [tree_rows.hard_rows(x, tree_rows.lightgbm_thresholds(booster)), tree_rows.infinite_rows(x)]
    )


@pytest.mark.parametrize("name", CASES)
def test_option(tael, tmp_path, name):
    booster, rows = train(name, tmp_path / "model.txt")
    margins = booster.predict(rows, raw_score=True, num_threads=1)
    assert len(np.unique(margins)) > 8 or "constant" in name
    assert_matches(
        tael, tmp_path / "model.txt", rows, margins, booster.predict(rows, num_threads=1)
    )


@pytest.mark.parametrize("name", ["binary", "zero-as-missing", "linear"])
def test_float32_rows(tael, tmp_path, name):
    booster, rows = train(name, tmp_path / "model.txt")
    on = rows.clip(-3e38, 3e38).astype(np.float32)
    rows = np.vstack([on, *(np.nextafter(on, np.float32(side)) for side in (-3e38, 3e38))])
    margins = booster.predict(rows, raw_score=True, num_threads=1)
    assert_matches(
        tael, tmp_path / "model.txt", rows, margins, booster.predict(rows, num_threads=1)
    )


def test_early_stopping_is_already_in_the_file(tael, tmp_path):
    x, signal = tree_rows.training_data(1, np.float64)
    held_out = lightgbm.Dataset(x[150:], signal[150:])
    booster = lightgbm.train(
        SMALL | {"learning_rate": 0.8},
        lightgbm.Dataset(x[:150], signal[:150]),
        valid_sets=[held_out],
        callbacks=[lightgbm.early_stopping(3, verbose=False)],
        keep_training_booster=True,
    )
    assert booster.best_iteration < booster.num_trees()
    booster.save_model(tmp_path / "model.txt")
    assert_same_bits(run_rows(tael, tmp_path / "model.txt", x)[0], booster.predict(x))


def fit_frame(frame, path, **options):
    codes = frame.apply(lambda column: column.astype("category").cat.codes % 5)
    label = codes.sum(axis=1) + np.random.default_rng(0).normal(size=len(frame))
    booster = lightgbm.train(SMALL, lightgbm.Dataset(frame, label, **options), 12)
    booster.save_model(path)
    return booster


def categories(names, seed, ordered=False):
    return pd.Categorical(np.random.default_rng(seed).choice(names, 300), names, ordered)


def whole_numbers(below):
    return np.random.default_rng(below).integers(0, below, 300)


def test_pandas_categories_of_every_type(tael, tmp_path):
    frame = pd.DataFrame(
        {
            "owner": whole_numbers(2),
            "country": categories(["DE"], 1),  # Constant, so training drops it.
            "job": categories(["teacher", "教师", "café", "a, b", "0"], 2),
            "loan amount": whole_numbers(10_000) / 100,
            "grade": categories(list("GFEDCBA"), 3, ordered=True),
            "children": whole_numbers(3),
            "branch": categories([700, -3, 12, 1], 4),
            "rate": categories([0.5, 2.25, 3.0], 5),
            "secured": categories([False, True], 6),
        }
    )
    frame.loc[::7, "job"] = None
    booster = fit_frame(frame, tmp_path / "model.txt")
    frame["job"] = frame.job.cat.add_categories("pilot")
    frame.loc[::11, "job"] = "pilot"  # Unseen, and so missing.
    margins = booster.predict(frame)
    assert_table_matches(tael, tmp_path / "model.txt", frame[frame.columns[::-1]], margins)


def test_codes_that_were_declared_categorical_take_no_list(tael, tmp_path):
    frame = pd.DataFrame({"region": whole_numbers(9), "job": categories(["x", "y", "z"], 1)})
    booster = fit_frame(frame, tmp_path / "model.txt", categorical_feature=["region", "job"])
    assert_table_matches(tael, tmp_path / "model.txt", frame, booster.predict(frame))


@pytest.mark.parametrize("levels", [["low", "mid", "high"], [1, 2, 3]])
def test_a_list_that_fits_two_columns_is_not_guessed(tael, tmp_path, levels):
    frame = pd.DataFrame({"children": whole_numbers(3), "size": categories(levels, 1, True)})
    path = tmp_path / "model.txt"
    booster = fit_frame(frame, path)
    message = tael.refusal("inspect", path)
    assert "'children' or to 'size'" in message and "--category-column" in message
    assert_table_matches(tael, path, frame, booster.predict(frame), "--category-column", "size")
    assert "no feature is named 'age'" in tael.refusal("inspect", path, "--category-column", "age")
    both = ["--category-column", "size", "--category-column", "children"]
    assert "1 lists, but --category-column names 2" in tael.refusal("inspect", path, *both)


def test_default_feature_names_are_no_names(tael, tmp_path):
    booster, rows = train("l2", tmp_path / "model.txt")
    table = pd.DataFrame(rows[:400], columns=list("abcdefg"))
    assert_table_matches(tael, tmp_path / "model.txt", table, booster.predict(rows[:400]))


STUMP = """tree
version=v4
num_class=1
num_tree_per_iteration=1
label_index=0
max_feature_idx=0
objective=regression
feature_names=x
feature_infos=[-1:1]

Tree=0
num_leaves=2
num_cat=1
split_feature=0
threshold={threshold}
decision_type={decision}
left_child=-1
right_child=-2
leaf_value=1 2
cat_boundaries=0 1
cat_threshold=1

end of trees
"""
LEFT, RIGHT = 1, 2


# Each is a case that another engine is reported to have got wrong.
@pytest.mark.parametrize(
    ("decision", "threshold", "x", "side"),
    [
        pytest.param(1, 0, np.nan, RIGHT, id="NaN is not category 0"),
        pytest.param(11, 0, np.nan, RIGHT, id="NaN ignores a categorical default"),
        pytest.param(1, 0, -0.5, LEFT, id="-0.5 is category 0"),
        pytest.param(4, 5, 0.0, RIGHT, id="zero as missing takes the default"),
        pytest.param(2, -5, np.nan, RIGHT, id="unseen NaN is 0 and ignores the default"),
        pytest.param(0, 200000.015, 200000.0151, RIGHT, id="thresholds keep float64"),
        pytest.param(0, 12345.6789, 12345.6789, LEFT, id="on the threshold"),
    ],
)
def test_known_trap(tael, tmp_path, decision, threshold, x, side):
    path = tmp_path / "model.txt"
    path.write_text(STUMP.format(decision=decision, threshold=threshold))
    rows = np.array([[x]])
    expected = lightgbm.Booster(model_file=path).predict(rows)
    assert expected == side
    assert_matches(tael, path, rows, expected, expected)
