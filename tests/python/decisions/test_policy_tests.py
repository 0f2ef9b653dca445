"""`tael init` writes a folder that works, and `tael test` holds a policy to its cases."""

import textwrap
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import xgboost
from decisions import decide, forest, lines_of, make_folder, records
from program import ROOT

pytestmark = pytest.mark.sanitized

POLICY = """
    name: cards
    event: payments
    inputs: {card: string, amount: {type: number, min: 1}, time: timestamp}
    events: {losses: {card: string, time: timestamp}}
    lists: {watched: []}
    features:
      period: {redis: "period:{card}", type: duration, otherwise: 1h}
      bureau: {redis: "bureau:{card}"}
      recent: {count: payments, by: card, window: 1d, length: period}
      lost: {count: losses, by: card, window: 7d}
    rules:
      - {name: lost, when: lost > 0, then: decline, reason: lost}
      - {name: watched, when: card in lists.watched, then: review}
      - {name: busy, when: recent > 2, then: decline, reason: busy}
      - {name: weak, when: bureau < 500, then: review}
    otherwise: approve
    outputs: {fee: {value: amount / 3, when: outcome == 'approve'}}
    service: {on_late_feature: review, on_overload: review}
"""
USUAL = """
    - name: usual
      inputs: {card: "007", amount: 10}
      features: {bureau: 700}
      expect: {outcome: approve, reasons: [], outputs: {fee: [3.33, 3.34]}}
"""


def with_cases(path, cases):
    return make_folder(path, POLICY, {"tests/cases.yaml": textwrap.dedent(USUAL + cases)})


def test_cases_take_events_lookups_and_failures(tael, tmp_path):
    cases = """
    - {name: outside the period, like: usual, features: {bureau: 700}, expect: {outcome: approve},
       events: [&two {inputs: {card: "007"}, ago: 2h, times: 2}]}
    - {name: within it, like: usual, features: {bureau: 700, period: 3h}, events: [*two],
       expect: {reasons: busy, outputs: {fee: null}}}
    - {name: reported, like: usual, features: {bureau: 700}, expect: {rules: [lost]},
       events: [{event: losses, inputs: {card: "007"}}]}
    - {name: listed, like: usual, features: {bureau: 700}, lists: {watched: ["007"]},
       expect: {rules: [watched]}}
    - {name: set, like: usual, features: {bureau: 700, recent: 9}, expect: {rules: [busy]}}
    - {name: stale, like: usual, features: {bureau: {is: stale}}, expect: {fallback: late_feature}}
    - {name: full, like: usual, failure: overload, expect: {outcome: review, fallback: overload}}
    - {name: free, like: usual, inputs: {amount: 0}, expect: {refused: at least 1}}
    """
    printed = tael("test", with_cases(tmp_path, cases)).stdout
    assert printed.endswith("9 of 9 cases passed.\nNo case fires these rules:\n  weak\n")


def test_a_failure_says_what_differs(tael, tmp_path):
    cases = """
    - {name: "a <b> & \\"c\\"", like: usual, features: {bureau: 1}, expect: {outputs: {fee: 3}}}
    - {name: by a fallback, like: usual, expect: {outcome: review}}
    - {name: refused, like: usual, inputs: {card: null}, expect: {outcome: approve}}
    - {name: not refused, like: usual, features: {bureau: 700}, expect: {refused: card}}
    """
    done = tael.attempt("test", with_cases(tmp_path / "d", cases), "--junit", tmp_path / "j.xml")
    assert done.returncode == 3 and "1 of 5 cases passed" in done.stdout
    suite = ElementTree.parse(tmp_path / "j.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("5", "4")
    failures = {case.get("name"): case.findtext("failure") for case in suite}
    assert failures['a <b> & "c"'] == "outputs.fee: expected 3, got no value"
    assert "got late_feature" in failures["by a fallback"]
    assert "'card' is missing" in failures["refused"]
    assert failures["not refused"] == "expected a refusal, got approve"


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("inputs: {amuont: 1}, expect: {outcome: x}", "did you mean 'amount'"),
        ("inputs: {amount: ten}, expect: {outcome: x}", "takes a number"),
        ("expect: {outcom: x}", "did you mean 'outcome'"),
        ("expect: {}", "must expect something"),
        ("expect: {outputs: {fe: 1}}", "no output 'fe'"),
        ("lists: {blocked: [a]}, expect: {outcome: x}", "no list 'blocked'"),
        ("failure: overlod, expect: {outcome: x}", "did you mean 'overload'"),
    ],
)
def test_a_mistake_in_a_case_is_found_with_its_line(tael, tmp_path, case, message):
    error = tael.refusal("test", with_cases(tmp_path, f"    - {{name: b, like: usual, {case}}}"))
    assert "cases.yaml:6:" in error and message in error, error


def test_a_folder_with_no_case_does_not_pass(tael, tmp_path):
    assert "no case" in tael.refusal("test", make_folder(tmp_path, POLICY))


@pytest.mark.parametrize(
    "example", sorted(path.parent.name for path in ROOT.glob("examples/*/decision.yaml"))
)
def test_an_examples_cases_pass(tael, example):
    printed = tael("test", ROOT / "examples" / example).stdout
    assert "cases passed" in printed and "No case fires" not in printed
    tael("check", ROOT / "examples" / example)


@pytest.mark.parametrize("named", [True, False])
def test_init_writes_a_folder_that_works(tael, tmp_path, named):
    columns = ["Loan Amount", "risk", "a: b"]
    rows = pd.DataFrame(np.random.default_rng(1).uniform(0, 1000, (500, 3)), columns=columns)
    rows.loc[::7, "risk"] = np.nan
    rows.to_csv(tmp_path / "rows.csv", index_label="id")
    model = forest(*columns).copy()
    scores = model.predict(xgboost.DMatrix(rows))
    if not named:
        model.feature_names = None
    model.save_model(tmp_path / "my model.json")
    folder = tmp_path / "loans"
    command = [
        "init",
        tmp_path / "my model.json",
        tmp_path / "rows.csv",
        "--id",
        "id",
        "-o",
        folder,
    ]
    tael(*command, "--decline-share", 0.3)

    assert "2 of 2 cases passed.\n" in tael("test", folder).stdout
    assert 'risk_missing: "No information on risk"' in (folder / "decision.yaml").read_text()
    answers = lines_of(tael("decide", folder, tmp_path / "rows.csv").stdout)
    declined = np.array([each["outcome"] == "decline" for each in answers])
    assert declined.tolist() == (scores > np.quantile(scores, 0.7, method="lower")).tolist()
    assert answers[scores.argmax()]["reasons"][0]["code"] == "Loan Amount"
    reference = pd.read_csv(folder / "reference.csv").set_axis(columns, axis=1)
    nearest = np.sort(scores[~declined])[-100:]
    assert forest(*columns).predict(xgboost.DMatrix(reference)).tolist() == nearest.tolist()
    assert "is in use" in tael.refusal(*command)


def test_init_follows_a_scorecard_and_leaves_nothing_when_it_fails(tael, tmp_path):
    card, rows, folder = tmp_path / "card.csv", tmp_path / "rows.csv", tmp_path / "d"
    card.write_text("variable,bin,points\nhome,own,520\nhome,rent,480\n")
    rows.write_text("home\nown\nown\n")
    assert "different scores" in tael.refusal("init", card, rows, "-o", folder)
    assert sorted(tmp_path.iterdir()) == [card, rows]
    rows.write_text("home\nown\nown\nrent\nboat\n")
    done = tael("init", card, rows, "-o", folder)
    assert (
        "risk.score < 500, declines 1 of the 3" in done.stdout and "left out 1 row" in done.stderr
    )
    tael("test", folder)


def test_init_asks_which_way_a_named_class_points(tael, tmp_path):
    import catboost

    debts = [[n / 40] for n in range(40)]
    fitted = catboost.CatBoostClassifier(iterations=20, verbose=0, allow_writing_files=False)
    fitted.fit(debts, ["good" if debt < 0.5 else "bad" for (debt,) in debts])
    model, rows, folder = tmp_path / "model.json", tmp_path / "rows.csv", tmp_path / "credit"
    fitted.save_model(str(model), format="json")
    rows.write_text("debt\n" + "".join(f"{debt}\n" for (debt,) in debts))

    assert "'good'" in tael.refusal("init", model, rows, "-o", folder)
    tael("init", model, rows, "-o", folder, "--higher-is", "better", "--decline-share", "0.5")
    rows.write_text("debt\n0.02\n0.98\n")
    answers = tael("decide", folder, rows).stdout.splitlines()
    assert ['"approve"' in answer for answer in map(str, answers)] == [True, False]


def two_class_model(library, rows, labels, path):
    """Trains a model with a margin for each class, and gives the log-odds of the second."""
    if library == "xgboost":
        options = {"objective": "multi:softprob", "num_class": 2, "max_depth": 3, "nthread": 1}
        model = xgboost.train(options, xgboost.DMatrix(rows, labels), 10)
        model.save_model(path)
        parts = model.predict(xgboost.DMatrix(rows), pred_contribs=True)
        return parts[:, 1] - parts[:, 0]
    import lightgbm

    options = {"objective": library, "num_class": 2, "num_leaves": 8, "verbose": -1, "n_jobs": 1}
    model = lightgbm.train(options, lightgbm.Dataset(rows, labels), 10)
    model.save_model(path)
    parts = model.predict(rows, pred_contrib=True).reshape(len(rows), 2, -1)
    return parts[:, 1] - (library == "multiclass") * parts[:, 0]


@pytest.mark.parametrize("library", ["xgboost", "multiclass", "multiclassova"])
def test_two_classes_under_a_multiclass_objective_have_reasons(tael, tmp_path, library):
    random = np.random.default_rng(2)
    rows = pd.DataFrame(random.normal(size=(300, 3)).round(2), columns=["a", "b", "c"])
    model, table = tmp_path / "model.json", tmp_path / "rows.csv"
    parts = two_class_model(library, rows, rows @ [2, 1, 1] > random.normal(size=300), model)
    rows.to_csv(table, index=False)
    folder = tmp_path / "d"
    tael("init", model, table, "-o", folder)
    tael("test", folder)

    # With no reference group, the attributions are the library's own.
    policy = folder / "decision.yaml"
    policy.write_text(policy.read_text().replace("reference: reference.csv", ""))
    tael("decide", folder, table, "--state", tmp_path / "state")
    declined = [each for each in records(tael, tmp_path / "state") if each["reasons"]]
    assert len(declined) > 30
    for record in declined:
        wanted = dict(zip("abc", parts[int(record["id"].split("-")[0]) - 2], strict=False))
        totals = record["attributions"]["risk"]["totals"]
        assert totals == pytest.approx({k: v for k, v in wanted.items() if v > 0}, abs=1e-4)


def test_two_logits_give_points_and_reasons_by_their_difference(tael, tmp_path):
    import onnx.parser

    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        net (float[N, 2] x) => (float[N, 2] chances) <float[2, 2] w = {3, 2, -2, 1}> {
            logits = MatMul(x, w)
            chances = Softmax(logits)
        }""")
    policy = """
        inputs: {a: number, b: number}
        models:
          risk:
            {file: m.onnx, inputs: [a, b], reference: r.csv, points: {score: 0, odds: 1, pdo: 1}}
        otherwise: {then: decline, reasons_from: risk}
    """
    make_folder(tmp_path, policy, {"m.onnx": model.SerializeToString(), "r.csv": "0,0\n"})
    (answer,) = decide(tael, tmp_path, {"a": 1, "b": 1})
    assert [each["code"] for each in answer["reasons"]] == ["b"]
    assert answer["scores"]["risk"]["points"] == pytest.approx(-2 / np.log(2))


def test_inits_messages_name_no_file_that_is_gone(tael, tmp_path):
    model, table = tmp_path / "model.json", tmp_path / "rows.csv"
    rows = pd.DataFrame({"in": range(1000)})
    forest("in").save_model(model)
    rows.to_csv(table, index=False)
    message = tael.refusal("init", model, table, "-o", tmp_path / "d")
    assert "has a meaning of its own" in message and "partial" not in message
