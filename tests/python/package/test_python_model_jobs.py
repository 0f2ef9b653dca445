"""Scoring, verifying and inspecting from Python give what the commands give, in Python's terms."""

import json

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tael import InputError, build, inspect, load, score, verify


@pytest.fixture
def loans(tmp_path):
    random = np.random.default_rng(4)
    frame = pd.DataFrame({"debt": random.normal(size=200), "years": random.normal(size=200)})
    bad = (frame.debt + random.normal(size=200) > 0).astype(int)
    settings = {"objective": "binary", "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(settings, lightgbm.Dataset(frame, bad), 3)
    booster.save_model(tmp_path / "model.txt")
    frame.assign(bad=bad).to_csv(tmp_path / "rows.csv", index_label="id")
    return tmp_path / "model.txt", tmp_path / "rows.csv", roc_auc_score(bad, booster.predict(frame))


def test_score_and_verify(tael, loans, tmp_path):
    model, rows, auc = loans
    out = tmp_path / "scores.csv"
    result = score(model, rows, out, id="id", label="bad", threads=2)
    assert (result.rows, result.failed_rows, result.auc) == (200, 0, pytest.approx(auc))
    assert out.read_text() == tael("score", model, rows, "--id", "id").stdout
    assert verify(load(model), rows, out, id="id", expect_delimiter="comma")
    differing = verify(model, rows, out, id="id", raw=True)
    assert not differing and "Worst rows" in differing.report
    for kept in (model, rows):
        with pytest.raises(InputError, match="would overwrite"):
            score(load(model), rows, kept)


def test_a_bad_row_is_logged_under_keep_going(loans, tmp_path, caplog):
    (tmp_path / "odd.csv").write_text("debt,years\n1,2\nmany,2\n")
    result = score(loans[0], tmp_path / "odd.csv", tmp_path / "scores.csv", keep_going=True)
    assert (result.rows, result.failed_rows) == (2, 1) and "line 3, column 1" in caplog.text


def test_inspect(tael, loans):
    assert inspect(loans[0]) == json.loads(tael("inspect", loans[0], "--json").stdout)


def test_a_message_names_the_keyword_and_not_the_flag(loans, tmp_path):
    model, _, _ = loans
    (tmp_path / "bare.csv").write_text("1,2\n")
    for call, message in [
        (lambda: score(model, tmp_path / "bare.csv", tmp_path / "out"), "say so with no_header$"),
        (lambda: load(model, category_columns=["age"]), ": category_columns: no feature"),
        (lambda: build(model, tmp_path / "out", max_shift=0.1), "real rows: add data$"),
        (lambda: build(model, tmp_path / "out", max_shift="a"), "max_shift takes a number"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
