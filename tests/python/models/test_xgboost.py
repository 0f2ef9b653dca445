"""Models trained by the real XGBoost give its margins bit for bit."""

import json

import libraries
import numpy as np
import pandas as pd
import pytest
import tree_rows
import xgboost
import xgboost_cases
from tree_checks import (
    assert_close_scores,
    assert_matches,
    assert_refuses_damage,
    assert_same_bits,
    assert_table_matches,
    run_rows,
    score_table,
)

SMALL = {"nthread": 1, "max_depth": 4}


def check_case(tael, folder):
    expected = np.load(folder / "expected.npz")
    assert_matches(
        tael, folder / "model.json", *(expected[k] for k in ("rows", "margins", "scores"))
    )
    if (folder / "model.ubj").exists():
        margins, _ = run_rows(tael, folder / "model.ubj", expected["rows"])
        assert_same_bits(margins, expected["margins"])


@pytest.mark.parametrize("name", xgboost_cases.SUPPORTED)
def test_option(tael, tmp_path, name):
    xgboost_cases.write_case(name, tmp_path)
    check_case(tael, tmp_path)


@pytest.mark.long
@pytest.mark.parametrize(
    "requirements",
    [
        "xgboost==1.0.2 numpy==1.26.4",
        "xgboost==1.2.1 numpy==1.26.4",
        "xgboost==1.3.3 numpy==1.26.4",
        "xgboost==1.5.2 numpy==1.26.4",
        "xgboost==1.6.2 numpy==1.26.4",
        "xgboost==1.7.6 numpy==1.26.4",
        "xgboost-cpu==2.1.4",
        "xgboost-cpu==3.0.5",
        "xgboost-cpu==3.1.3",
        "xgboost-cpu==3.3.0",
        "xgboost-cpu==3.4.1",
    ],
)
def test_every_option_of_another_version(tael, tmp_path, subtests, requirements):
    folders = [libraries.install([name], libraries.ALONE) for name in requirements.split()]
    libraries.run_script(folders, "xgboost_cases.py", tmp_path)
    version = json.loads((tmp_path / "dart/model.json").read_text())["version"]
    assert requirements.split("==")[1].startswith("{}.{}.".format(*version))
    for folder in sorted(tmp_path.iterdir()):
        with subtests.test(folder.name):
            expected = np.load(folder / "expected.npz")
            for model in folder.glob("model.*"):
                margins, scores = run_rows(tael, model, expected["rows"])
                assert_same_bits(margins, expected["margins"])
                scale = 1 if "expectile" in folder.name else 0
                assert_close_scores(scores, expected["scores"], scale)


@pytest.mark.long
def test_the_binary_format_from_before_version_1(tael, tmp_path):
    old = libraries.install(["xgboost==0.90"], libraries.ALONE)
    libraries.run_script([old], "xgboost_090_cases.py", tmp_path)
    expected = np.load(tmp_path / "expected.npz")
    for name in ["gbtree", "dart", "gblinear"]:
        _, scores = run_rows(tael, tmp_path / name, expected["rows"])
        np.testing.assert_allclose(scores.ravel(), expected[name], rtol=1e-6)
    content = (tmp_path / "dart").read_bytes()
    np.save(tmp_path / "rows.npy", expected["rows"][:3])
    assert_refuses_damage(tael, content, tmp_path, ["score", tmp_path / "rows.npy"], len(content))


def test_early_stopping_follows_scikit_learn_unless_told_otherwise(tael, tmp_path):
    x, signal = tree_rows.training_data(1, np.float32)
    y = tree_rows.labels("binary", signal)
    model = xgboost.XGBClassifier(n_jobs=1, learning_rate=0.7, early_stopping_rounds=4)
    model.fit(x[:150], y[:150], eval_set=[(x[150:], y[150:])], verbose=False)
    path = tmp_path / "model.json"
    model.save_model(path)
    best = model.predict(x, output_margin=True)
    every = model.get_booster().predict(xgboost.DMatrix(x), output_margin=True)
    assert (best != every).all()

    assert_same_bits(run_rows(tael, path, x)[0], best)
    assert_same_bits(run_rows(tael, path, x, "--all-rounds")[0], every)
    said = tael("build", path, "-o", tmp_path / "model.tael").stderr
    rounds = model.best_iteration + 1
    assert f"the first {rounds} of {rounds + 4} rounds" in said and "--all-rounds" in said


@pytest.mark.parametrize("missing", [0.0, -999.0, 0.1])
def test_a_value_that_stands_for_missing(tael, tmp_path, missing):
    x, signal = tree_rows.training_data(2, np.float32)
    x[np.isnan(x)] = missing
    booster = xgboost.train(SMALL, xgboost.DMatrix(x, signal, missing=missing), 6)
    booster.save_model(tmp_path / "model.json")
    rows = tree_rows.hard_rows(x, [(1, missing), (4, missing)])
    expected = booster.predict(xgboost.DMatrix(rows, missing=missing))
    assert (expected != booster.predict(xgboost.DMatrix(rows))).any()
    assert_matches(tael, tmp_path / "model.json", rows, expected, expected, f"--missing={missing}")


def applicants(jobs):
    random = np.random.default_rng(3)
    frame = pd.DataFrame(
        {
            "income": random.lognormal(10, 1, 300).round(2),
            "job": pd.Categorical(random.choice([*jobs, None], 300), categories=jobs),
            "branch": pd.Categorical(random.choice([700, -3, 12, 2**40], 300)),
            "years at address": random.integers(0, 30, 300),
        }
    )
    risk = frame.job.cat.codes % 3 + frame.branch.cat.codes % 2 + random.normal(size=300)
    return frame, risk + frame["years at address"] / 10 - np.log(frame.income) > -7


@pytest.mark.parametrize("suffix", ["json", "ubj"])
def test_categories_and_columns_go_by_name(tael, tmp_path, suffix):
    frame, bad = applicants(["teacher", "self, employed", "1.50", 'the "boss"', "clerk"])
    model = xgboost.XGBClassifier(n_estimators=8, n_jobs=1, enable_categorical=True).fit(frame, bad)
    path = tmp_path / f"model.{suffix}"
    model.save_model(path)
    shuffled = frame[frame.columns[::-1]]
    assert_table_matches(tael, path, shuffled, model.predict(frame, output_margin=True))
    scores = score_table(tael, path, shuffled).astype(np.float32)
    assert_close_scores(scores, model.predict_proba(frame)[:, 1])

    unseen = b"income,job,branch,years at address\n1,pilot,12,3\n"
    assert "pilot" in tael.refusal("score", path, "-", stdin=unseen)


def test_names_beyond_ascii_that_xgboost_cut_short(tael, tmp_path):
    frame, bad = applicants(["café", "Bäcker", "clerk", "教师", "driver"])
    model = xgboost.XGBClassifier(n_estimators=8, n_jobs=1, enable_categorical=True).fit(frame, bad)
    path = tmp_path / "model.json"
    model.save_model(path)
    kept = frame[frame.job != "driver"]
    assert_table_matches(tael, path, kept, model.predict(kept, output_margin=True))
    message = tael.refusal("score", path, "-", stdin=frame.to_csv(index=False).encode())
    assert "lacks 1 of them" in message and "'driver'" in message

    # As XGBoost 3.4 writes them.
    document, names = (
        json.loads(path.read_text()),
        [job.encode() for job in frame.job.cat.categories],
    )
    document["learner"]["gradient_booster"]["model"]["cats"]["enc"][1] = {
        "offsets": np.cumsum([0, *map(len, names)]).tolist(),
        "values": np.frombuffer(b"".join(names), np.int8).tolist(),
    }
    path.write_text(json.dumps(document))
    assert_table_matches(tael, path, frame, model.predict(frame, output_margin=True))


def test_a_cut_that_the_file_does_not_show_is_named_as_a_cause(tael, tmp_path):
    frame, bad = applicants(["baker", "chef", "clerk", "driver", "tänzer"])
    model = xgboost.XGBClassifier(n_estimators=2, n_jobs=1, enable_categorical=True).fit(frame, bad)
    model.save_model(tmp_path / "model.json")
    table = frame.to_csv(index=False).encode()
    assert "train with XGBoost 3.4" in tael.refusal(
        "score", tmp_path / "model.json", "-", stdin=table
    )


def test_default_feature_names_are_no_names(tael, tmp_path):
    x, signal = tree_rows.training_data(4, np.float32)
    data = xgboost.DMatrix(x, signal, feature_names=[f"f{i}" for i in range(7)])
    booster = xgboost.train(SMALL, data, 3)
    booster.save_model(tmp_path / "model.json")
    table = pd.DataFrame(x, columns=list("abcdefg"))
    assert_table_matches(tael, tmp_path / "model.json", table, booster.predict(data))


def test_a_model_with_no_trees_gives_its_base_score(tael, tmp_path):
    x, signal = tree_rows.training_data(5, np.float32)
    booster = xgboost.train({**SMALL, "base_score": 0.25}, xgboost.DMatrix(x, signal), 0)
    booster.save_model(tmp_path / "model.json")
    expected = np.full(len(x), 0.25, np.float32)
    assert_matches(tael, tmp_path / "model.json", x, expected, expected)


@pytest.mark.parametrize("version", [[3, 3, 0], [3, 4, 0]])
def test_dart_weights_in_their_later_places(tael, tmp_path, version):
    xgboost_cases.write_case("dart", tmp_path)
    model = json.loads((tmp_path / "model.json").read_text())
    dart = model["learner"]["gradient_booster"]
    booster = model["learner"]["gradient_booster"] = dart["gbtree"]
    (booster if version < [3, 4] else booster["model"])["weight_drop"] = dart["weight_drop"]
    (tmp_path / "model.json").write_text(json.dumps(model | {"version": version}))
    check_case(tael, tmp_path)


def test_quantiles_are_sorted_from_3_4(tael, tmp_path):
    xgboost_cases.write_case("reg-quantileerror", tmp_path)
    path, expected = tmp_path / "model.json", np.load(tmp_path / "expected.npz")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": [3, 4, 0]}))
    ordered = np.sort(expected["margins"], axis=1)
    assert (ordered != expected["margins"]).any()
    assert_matches(tael, path, expected["rows"], expected["margins"], ordered)
