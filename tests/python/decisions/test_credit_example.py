"""The demo shows the scores that XGBoost gives, and the model is what train.py makes."""

import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import xgboost

EXAMPLE = Path(__file__).resolve().parents[3] / "examples/credit"


def run_script(name, *args, flags=()):
    command = [sys.executable, *flags, EXAMPLE / name, *args]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout


def test_the_demo(tael):
    printed = run_script("demo.py", tael.path, flags=["-S"])  # With the standard library alone.
    applicants = pd.read_csv(EXAMPLE / "applicants.csv", index_col="id")
    model = xgboost.Booster(model_file=EXAMPLE / "model.json")
    risks = model.inplace_predict(applicants[model.feature_names])
    expected = {name: f"{risk:.1%}" for name, risk in zip(applicants.index, risks, strict=True)}
    assert dict(re.findall(r"(\S+) +([\d.]+%)", printed)) == expected
    assert re.search(r"months-behind .* decline\n +- Your account is three months", printed)
    assert "is sound: 206 records" in printed and "206 same" in printed
    assert re.search(r"median \d+ us, 99th percentile \d+ us", printed)

    port = int(re.search(r"http://127\.0\.0\.1:(\d+)", printed)[1])
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


def test_the_request_is_declined_with_reasons(tael):
    answer = json.loads(tael("decide", EXAMPLE, EXAMPLE / "request.json").stdout)
    assert (answer["id"], answer["outcome"]) == ("application-1", "decline")
    assert answer["reasons"][0]["code"] == "late_recently"


def test_the_reference_group_is_what_its_script_makes(tmp_path):
    run_script("made_up.py", "--output", tmp_path / "group.csv")
    assert (tmp_path / "group.csv").read_text() == (EXAMPLE / "reference.csv").read_text()


def test_training_gives_the_model_and_the_figures_of_the_readme(shared, tmp_path):
    data = shared / "data/credit-taiwan/UCI_Credit_Card.csv.gz"
    printed = run_script("train.py", data, "--output", tmp_path / "model.json")
    assert (tmp_path / "model.json").read_text() == (EXAMPLE / "model.json").read_text()
    figures = re.findall(r"0\.\d{3}", printed)
    assert figures == re.findall(r"\| (0\.\d{3}) \|", (EXAMPLE / "README.md").read_text())
    names = xgboost.Booster(model_file=EXAMPLE / "model.json").feature_names
    assert not {"SEX", "MARRIAGE", "AGE", "EDUCATION"} & set(names)
