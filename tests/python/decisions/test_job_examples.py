"""The examples for text, fraud and advice do what their pages say."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import xgboost
from decisions import lines_of, records, replayed

ROOT = Path(__file__).resolve().parents[3]
TEXT, FRAUD, ADVICE = (ROOT / "examples" / name for name in ("text", "fraud", "advice"))


def run_script(tael, script, *args):
    command = [sys.executable, script, *args, "--tael", tael.path]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def decimals_in(text):
    return re.findall(r"\d+\.\d+", text)


def verdicts(answers):
    return {
        each["id"]: (each["outcome"], *(r["code"] for r in each["reasons"][:1])) for each in answers
    }


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("folder", "outcome"), [(TEXT, "escalate"), (FRAUD, "review"), (ADVICE, "advise")]
)
def test_the_request_is_answered_alike_by_command_and_server_and_replays(
    tael, serve, tmp_path, folder, outcome
):
    (answer,) = lines_of(tael("decide", folder, folder / "request.json").stdout)
    assert answer["outcome"] == outcome and "fallback" not in answer
    server = serve(folder, "--state", tmp_path / "state")
    request = json.loads((folder / "request.json").read_text()) | {"id": answer["id"]}
    assert server.post(f"/v1/decisions/{folder.name}", request).json() == answer
    assert replayed(tael, tmp_path / "state") == ["same"]


def test_messages_are_flagged_and_go_to_the_model_for_their_length(tael, tmp_path):
    messages = tmp_path / "messages.csv"
    long = "What is the fee for a transfer abroad? " * 9
    messages.write_text((TEXT / "messages.csv").read_text() + f"long,{long}\n")
    answers = lines_of(tael("decide", TEXT, messages, "--state", tmp_path / "state").stdout)
    assert verdicts(answers) == {
        "stolen": ("escalate", "stolen"),
        "unknown": ("escalate", "unknown_payment"),
        "rate": ("route",),
        "delivery": ("route",),
        "chatter": ("review", "unclear"),
        "long": ("review", "too_long"),
    }
    assert answers[2]["outputs"] == {"queue": "exchange_rate"}
    assert [each["scores"]["intent"]["cut"] for each in answers] == [0] * 5 + [19]
    chosen = [record["chosen"]["intent"] for record in records(tael, tmp_path / "state")]
    assert chosen == [f"{name}.json" for name in ["light", "full"] * 3]


def test_the_text_figures(tael, shared):
    printed = run_script(tael, TEXT / "evaluate.py", shared / "data/banking77")
    assert decimals_in(printed) == re.findall(r"(\d+\.\d)%", (TEXT / "README.md").read_text())


def test_payments_get_the_scores_of_the_libraries_on_backfilled_features(tael, tmp_path):
    events = ["--events", f"chargebacks={FRAUD / 'chargebacks.csv'}"]
    state = ["--state", tmp_path / "state"]
    tael("backfill", FRAUD, FRAUD / "history.csv", *events, *state)
    answers = lines_of(tael("decide", FRAUD, FRAUD / "payments.csv", *state).stdout)
    assert verdicts(answers) == {
        "usual": ("approve",),
        "reported-terminal": ("decline", "pattern"),
        "large": ("decline", "pattern"),
        "blocked": ("decline", "blocked_terminal"),
    }

    assert [each["reasons"][1]["code"] for each in answers[1:3]] == [
        "terminal_history",
        "recent_payments",
    ]

    payments = pd.concat(pd.read_csv(FRAUD / name) for name in ("history.csv", "payments.csv"))
    outputs = ["-o", tmp_path / "features.csv", "--subgraphs", tmp_path]
    tael("backfill", FRAUD, "-", *events, *outputs, stdin=payments.to_csv(index=False).encode())
    feed = {name: np.load(tmp_path / f"around.{name}.npy")[-4:] for name in ("nodes", "mask")}
    assert feed["nodes"].shape == (4, 200, 64) and feed["mask"][0].all()
    network = onnxruntime.InferenceSession(FRAUD / "sage.onnx").run(None, feed)[0].ravel()
    ours = pd.json_normalize([each["scores"] for each in answers])
    np.testing.assert_allclose(ours["network.score"], network, atol=1e-5)
    recent = {
        name: np.load(tmp_path / f"recent.{name}.npy")[-4:] for name in ("values", "ages", "mask")
    }
    habits = onnxruntime.InferenceSession(FRAUD / "gru.onnx").run(None, recent)[0].ravel()
    np.testing.assert_allclose(ours["habits.score"], habits, atol=1e-5)

    forest = xgboost.Booster(model_file=FRAUD / "forest.ubj")
    features = pd.read_csv(tmp_path / "features.csv")[-4:].assign(
        amount=payments.amount[-4:].to_numpy(),
        network_score=ours["network.score"].to_numpy(),
        habits_score=ours["habits.score"].to_numpy(),
    )
    margins = forest.inplace_predict(features[forest.feature_names], predict_type="margin")
    assert np.float32(ours["risk.margin"]).tolist() == margins.tolist()
    for record in records(tael, tmp_path / "state"):
        assert len(record["features"]["around"]) < feed["nodes"][0].nbytes / 10


def test_no_answers_to_the_questionnaire_breach_a_limit(tael):
    printed = run_script(tael, ADVICE / "evaluate.py")
    assert "10,800 portfolios, 0 in breach" in printed
    shares = [int(share) for share in re.findall(r" (\d+)%", printed)]
    assert len(shares) == 5 and shares == sorted(shares) and shares[-1] - shares[0] >= 40
    assert len(re.findall(r"\w+ bound", printed)) == 6
    assert printed in (ROOT / "docs/reference/benchmarks.md").read_text()


@pytest.mark.long
def test_the_back_test(tael, shared):
    prices = shared / "data/asset-returns/etf_daily_adjclose.csv"
    printed = run_script(tael, ADVICE / "evaluate.py", prices)
    full, small = (float(re.search(rf"{name} +(\S+)", printed)[1]) for name in ("FP32", "INT8"))
    assert abs(full - small) < 0.01
    assert printed in (ROOT / "docs/reference/benchmarks.md").read_text()
