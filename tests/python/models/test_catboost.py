"""Models trained by the real CatBoost give its raw scores bit for bit."""

import json

import catboost
import numpy as np
import pandas as pd
import pytest
import tree_rows
from tree_checks import (
    assert_close_scores,
    assert_matches,
    assert_refuses_damage,
    assert_same_bits,
    assert_table_matches,
    run_rows,
    score_table,
)

SMALL = {"iterations": 6, "depth": 4, "thread_count": 1, "verbose": 0, "allow_writing_files": False}

RAW, PROBABILITY = "RawFormulaVal", "Probability"
NUMERIC_CASES = {
    "Logloss": ("binary", PROBABILITY, {}),
    "CrossEntropy": ("share", PROBABILITY, {}),
    "Focal:focal_alpha=0.3;focal_gamma=2": ("binary", PROBABILITY, {}),
    "MultiClass": ("classes", PROBABILITY, {}),
    "MultiClassOneVsAll": ("classes", PROBABILITY, {}),
    "MultiLogloss": ("binaries", PROBABILITY, {}),
    "MultiRMSE": ("reals", RAW, {"grow_policy": "Depthwise"}),
    "MultiQuantile:alpha=0.2,0.8": ("real", RAW, {}),
    "Poisson": ("positive", "Exponent", {}),
    "Tweedie:variance_power=1.5": ("positive", "Exponent", {}),
    "RMSEWithUncertainty": ("real", "RMSEWithUncertainty", {}),
    "RMSE": ("positive", RAW, {"nan_mode": "Max"}),
    "MAE": ("positive", RAW, {"grow_policy": "Lossguide", "depth": 9, "max_leaves": 20}),
    "Huber:delta=1": ("real", RAW, {"depth": 10, "border_count": 600, "iterations": 2}),
}


def borders(path):
    for feature in json.loads(path.read_text())["features_info"]["float_features"]:
        for border in feature["borders"] or []:
            yield feature["flat_feature_index"], border


def as_cbm(model, path):
    model.save_model(path.with_suffix(".cbm"))
    return path.with_suffix(".cbm")


def train_on_numbers(loss, path, scale_and_bias=None):
    label, _, parameters = NUMERIC_CASES[loss]
    x, signal = tree_rows.training_data(0, np.float32)
    model = catboost.CatBoost(SMALL | parameters | {"loss_function": loss})
    model.fit(x, tree_rows.labels(label, signal))
    if scale_and_bias:
        model.set_scale_and_bias(*scale_and_bias)
    model.save_model(path, format="json")
    return model, np.vstack([tree_rows.hard_rows(x, borders(path)), tree_rows.infinite_rows(x)])


@pytest.mark.parametrize("loss", NUMERIC_CASES)
def test_numbers(tael, tmp_path, loss):
    path = tmp_path / "model.json"
    model, rows = train_on_numbers(loss, path)
    margins = model.predict(rows, RAW, thread_count=1)
    scores = model.predict(rows, NUMERIC_CASES[loss][1], thread_count=1)
    if margins.ndim < scores.ndim:
        scores = scores[:, 1]
    assert len(np.unique(margins)) > 8
    assert_matches(tael, path, rows, margins, scores)
    own_margins, own_scores = run_rows(tael, as_cbm(model, path), rows)
    assert_same_bits(own_margins, margins)
    assert_close_scores(own_scores, scores)


def test_scale_and_bias(tael, tmp_path):
    path = tmp_path / "model.json"
    model, rows = train_on_numbers("MultiRMSE", path, (0.7, [0.1, -3, 0]))
    for each in [path, as_cbm(model, path)]:
        assert_matches(tael, each, rows, model.predict(rows), model.predict(rows))


def payments(seed, count):
    """Rows whose label depends on combinations of categories and of numbers."""
    random = np.random.default_rng(seed)
    x, signal = tree_rows.training_data(seed, np.float32, count)
    frame = pd.DataFrame(
        {
            "card": random.choice(["visa", "mastercard", ""], count),
            "amount": x[:, 0],
            "country": random.choice(["DE", "FR", "中国", "a, b", "NA", "GB"], count),
            "age": x[:, 1],
            "terminal": random.integers(-3, 8 + seed, count),
        }
    )
    pairs = (
        frame.card.str.len() + frame.country.map(lambda c: sum(c.encode())) + frame.terminal
    ) % 3
    return frame, signal + pairs * np.where(frame.age > 0, 1, -1) + 2 * (frame.card == "visa")


CATEGORIES = ["card", "country", "terminal"]
EVERY_CTR = ["Borders:TargetBorderCount=3", "Buckets", "BinarizedTargetMeanValue", "Counter"]


def train_on_categories(path, label="real", columns=None, **parameters):
    frame, signal = payments(0, 600)
    frame = frame[columns or frame.columns]
    model = catboost.CatBoost(SMALL | {"iterations": 40, "learning_rate": 0.3} | parameters)
    model.fit(frame, tree_rows.labels(label, signal), cat_features=CATEGORIES)
    model.save_model(path, format="json")
    return model, payments(5, 600)[0][frame.columns]  # With terminals that training never saw.


@pytest.mark.parametrize(
    ("options", "expected_in_file"),
    [
        ({"one_hot_max_size": 100}, ["OneHotFeature"]),
        ({"label": "binary", "loss_function": "Logloss", "nan_mode": "Max"}, ['"Counter"']),
        ({"label": "classes", "loss_function": "MultiClass"}, ['"Borders"']),
        ({"grow_policy": "Lossguide"}, ['"Borders"', '"left"']),
        ({"columns": CATEGORIES}, ['"Borders"']),
        (
            {
                "iterations": 200,
                "one_hot_max_size": 3,
                "nan_mode": "Max",
                "simple_ctr": EVERY_CTR,
                "combinations_ctr": EVERY_CTR,
            },
            ['"float_feature"', '"cat_feature_exact_value"', '"BinarizedTargetMeanValue"'],
        ),
    ],
)
def test_categories(tael, tmp_path, options, expected_in_file):
    path = tmp_path / "model.json"
    model, frame = train_on_categories(path, **options)
    assert all(text in path.read_text() for text in expected_in_file)
    margins = model.predict(frame, RAW, thread_count=1)
    assert_table_matches(tael, path, frame[frame.columns[::-1]], margins)
    tael("build", as_cbm(model, path), "-o", tmp_path / "model.tael")
    np.testing.assert_array_equal(
        score_table(tael, tmp_path / "model.tael", frame, "--raw").ravel(), margins.ravel()
    )


def test_columns_without_names_go_by_position(tael, tmp_path):
    frame, signal = payments(0, 300)
    model = catboost.CatBoost(SMALL).fit(frame.to_numpy(), signal, cat_features=[0, 2, 4])
    model.save_model(tmp_path / "model.json", format="json")
    assert_table_matches(tael, tmp_path / "model.json", frame, model.predict(frame.to_numpy()))


def test_a_model_that_dropped_its_unused_features(tael, tmp_path):
    frame, signal = payments(0, 300)
    model = catboost.CatBoost(SMALL | {"ignored_features": ["card", "amount"]})
    model.fit(frame, signal, cat_features=CATEGORIES)
    margins = model.predict(frame)
    model.drop_unused_features()
    model.save_model(tmp_path / "model.json", format="json")
    assert_table_matches(tael, tmp_path / "model.json", frame, margins)


def test_the_hash_of_a_category_of_every_length(tael, tmp_path):
    random = np.random.default_rng(0)
    names = ["".join(random.choice(list("abcXYZ019"), length)) for length in range(1, 270)]
    names += ["", "é", "é€", "商户" * 7, "商户" * 30]
    frame = pd.DataFrame({"merchant": names, "amount": random.normal(size=len(names))})
    path = tmp_path / "model.json"
    model = catboost.CatBoost(SMALL).fit(frame, frame.amount, cat_features=["merchant"])
    model.save_model(path, format="json", pool=catboost.Pool(frame, cat_features=["merchant"]))

    # A stump for each of CatBoost's hashes, which gives the place of the name that has it.
    document = json.loads(path.read_text())
    features = document["features_info"]
    hashes = {entry["value"]: entry["hash"] for entry in features.pop("cat_features_hash")}
    features["categorical_features"][0]["values"] = [
        int(np.uint32(hashes[name]).view(np.int32)) for name in names
    ]
    features["float_features"][0]["borders"] = features["ctrs"] = []
    document["scale_and_bias"] = [1, [0]]
    document["oblivious_trees"] = [
        {"splits": [{"split_index": i}], "leaf_values": [0, i + 1]} for i in range(len(names))
    ]
    path.write_text(json.dumps(document))
    assert score_table(tael, path, frame).ravel().tolist() == list(range(1, len(names) + 1))


def test_what_is_not_supported_is_named(tael, tmp_path):
    notes = pd.DataFrame({"note": ["paid in full", "paid late again"] * 20})
    with_text = catboost.CatBoostClassifier(**SMALL).fit(notes, [0, 1] * 20, text_features=["note"])
    assert "text_features" in tael.refusal("inspect", as_cbm(with_text, tmp_path / "text"))

    train_on_numbers("RMSE", tmp_path / "model.json")
    text = (tmp_path / "model.json").read_text()
    for old, new, complaint in [
        ('"RMSE"', '"Future"', "'Future' is not supported"),
        ('"float_features":', '"text_features":[{}],"float_features":', "text_features"),
        ('"split_index":', '"split_index":9999', "split_index is 9999"),
    ]:
        (tmp_path / "model.json").write_text(text.replace(old, new))
        assert complaint in tael.refusal("inspect", tmp_path / "model.json")


@pytest.mark.sanitized
@pytest.mark.parametrize("policy", ["SymmetricTree", "Depthwise"])
def test_damage_never_crashes(tael, tmp_path, policy):
    path = tmp_path / "model.json"
    _, frame = train_on_categories(path, iterations=5, one_hot_max_size=3, grow_policy=policy)
    frame[:20].to_csv(tmp_path / "rows.csv", index=False)
    content = json.dumps(json.loads(path.read_text()) | {"model_info": {}}).encode()
    command = ["score", tmp_path / "rows.csv", "--threads", 1]
    assert_refuses_damage(tael, content, tmp_path, command, len(content))


@pytest.mark.long
@pytest.mark.sanitized
def test_damage_to_a_cbm_never_crashes(tael, tmp_path):
    path = tmp_path / "model.json"
    model, frame = train_on_categories(path, iterations=5, one_hot_max_size=3)
    frame[:20].to_csv(tmp_path / "rows.csv", index=False)
    command = ["score", tmp_path / "rows.csv", "--threads", 1]
    model.get_metadata()["training"] = model.get_metadata()["params"] = "{}"
    content = as_cbm(model, path).read_bytes()
    assert_refuses_damage(tael, content, tmp_path, command, len(content))


@pytest.mark.parametrize("shown_by", ["pool", "every test", "weights", None])
def test_an_unknown_value_of_a_one_hot_column_is_counted(tael, tmp_path, shown_by):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"card": random.choice(["visa", "amex", "jcb"], 300)})
    label = frame.card.map({"visa": 0, "amex": 5, "jcb": 9}) + random.normal(size=300)
    pool, path = catboost.Pool(frame, label, cat_features=["card"]), tmp_path / "model.json"
    options = {
        "iterations": 60 if shown_by in ("every test", "weights") else 1,
        "depth": 1,
        "one_hot_max_size": 10 if shown_by == "weights" else 3,
    }
    model = catboost.CatBoost(SMALL | options).fit(pool)
    model.save_model(path, format="json", pool=pool if shown_by == "pool" else None)
    path = as_cbm(model, path) if shown_by == "weights" else path
    assert tael("score", path, "-", stdin=b"card\nvisa\namex\njcb\n").stderr == ""
    said = tael("score", path, "-", stdin=b"card\nvisa\ndiners\n").stderr
    assert ("'diners'" in said) == (shown_by is not None)


@pytest.mark.parametrize("name", ["xor", "regression"])
def test_a_public_model_of_2019(tael, shared, name):
    folder = shared / "public-models/catboost-cxx"
    stored = json.loads((folder / f"{name}.json").read_text())
    margins, _ = run_rows(tael, folder / f"{name}-model.json", np.array(stored["x"], np.float32))
    assert_close_scores(margins, stored["y"])
