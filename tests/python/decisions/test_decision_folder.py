"""What a decision folder means, and the mistakes that loading it finds."""

import json
import math
import re

import numpy as np
import onnx
import onnx.parser
import pandas as pd
import pytest
import xgboost
from decisions import as_requests, decide, forest, lines_of, make_folder, records, replayed

pytestmark = pytest.mark.sanitized

FRAUD = """
    name: card-fraud
    inputs: {card: string, terminal: string, amount: number, time: timestamp}
    features:
      payments_1h: {count: payments, by: card, window: 1h}
      spent_30d:   {sum: amount, by: card, window: 30d, half_life: 14d}
      bureau:      {redis: "bureau:{card}", max_age: 15s, otherwise: missing}
    models:
      risk: {file: risk.ubj, points: {score: 600, odds: 50, pdo: 20}}
    rules:
      - {when: "terminal in lists.blocked", then: decline, reason: blocked_terminal}
      - {when: "risk.points < 540", then: decline, reasons_from: risk}
      - {when: "risk.points < 580", then: review}
    otherwise: approve
    service: {deadline: 20ms, on_failure: review}
"""
FRAUD_COLUMNS = ("amount", "payments_1h", "spent_30d", "bureau")


def fraud_folder(path, yaml=FRAUD):
    return make_folder(
        path, yaml, {"risk.ubj": forest(*FRAUD_COLUMNS), "lists/blocked.txt": "t9\n"}
    )


def payment(card, amount, terminal="t1"):
    return {"card": card, "terminal": terminal, "amount": amount, "time": "2023-03-01T09:00:00Z"}


def codes(answer):
    return [reason["code"] for reason in answer["reasons"]]


def network(text):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}')
    return model.SerializeToString()


def test_scores_points_and_reasons_are_the_librarys(tael, tmp_path):
    rows = [payment("a", 5), payment("b", 990), payment("c", 5, "t9")]
    low, high, blocked = decide(tael, fraud_folder(tmp_path), *rows)

    table = pd.DataFrame([[5, 1, 5, math.nan], [990, 1, 990, math.nan]], columns=FRAUD_COLUMNS)
    model, matrix = forest(*FRAUD_COLUMNS), xgboost.DMatrix(table)
    for answer, margin in zip((low, high), model.predict(matrix, output_margin=True), strict=True):
        assert answer["scores"]["risk"]["margin"] == float(margin)
        assert answer["scores"]["risk"]["points"] == pytest.approx(487.122876 - 28.853901 * margin)
    assert (low["outcome"], low["reasons"], high["outcome"]) == ("approve", [], "decline")
    parts = model.predict(matrix, pred_contribs=True)[1, :-1]
    names = [*FRAUD_COLUMNS[:3], "bureau_missing"]
    assert codes(high) == [names[i] for i in np.argsort(-parts) if parts[i] > 0]
    assert codes(blocked) == ["blocked_terminal"]
    assert low["notes"]["bureau"] == "unreachable" and "fallback" not in low


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("otherwise: approve", "otherwize: approve", 13, "did you mean 'otherwise'"),
        ("amount: number", "amount: float", 2, "'float' is not a type"),
        ("amount: number", "amount: string", 5, "string"),
        ("window: 1h", "window: 1", 4, "a length of time"),
        ("window: 1h", "windw: 1h", 4, "did you mean 'window'"),
        ("by: card, window: 1h", "by: crd, window: 1h", 4, "did you mean 'card'"),
        ("sum: amount", "sum: payments_1h", 5, "can read only inputs"),
        ("{sum: amount", "{count: paymnts", 5, "did you mean 'payments'"),
        ("{card}", "{card", 6, "never closes"),
        ("otherwise: missing", "otherwise: none of it", 6, "'missing', or a number"),
        ("  bureau: ", "  buro:   ", 8, "reads 'bureau', which is no input or feature"),
        ("risk.ubj", "absent.ubj", 8, "absent.ubj"),
        ("risk.ubj", "../risk.ubj", 8, "outside the decision's folder"),
        ("pdo: 20", "pdo: 0", 8, "above zero"),
        ("lists.blocked", "lists.blockd", 10, "lists.blocked"),
        ("points < 540", "points < 'low'", 11, "string"),
        ("reasons_from: risk", "reasons_from: rsk", 11, "no model 'rsk'"),
        (", reason: blocked_terminal", "", 10, "a decline needs a reason"),
        ("on_failure: review", "on_failure: decline", 14, "no reason to decline"),
        ("on_failure: review", "on_failure: rules_alon", 14, "did you mean 'rules_alone'"),
        ("name: card-fraud", "outcomes: [approve, decline]", 12, "not one of the 'outcomes'"),
        ("name: card-fraud", "format: 2", 1, "upgrade Tael"),
        ("name: card-fraud", "otherwise: review", 13, "given twice"),
        ("name: card-fraud", "reasons: {other: text}", 10, "no code 'blocked_terminal'"),
        (
            "name: card-fraud",
            "reasons: {blocked_terminal: {text: t, features: [amount, payments_1h, bureau]}}",
            11,
            "'spent_30d' with no reason code",
        ),
        ("time: timestamp", "paid: timestamp", 4, "time: paid"),
        ("time: timestamp", "time: number", 4, "'time' is a number"),
        ('"risk.points < 580"', "! has(bureau)", 12, "reads '!' as a tag"),
        ("then: review}", "then: review", 13, "not YAML"),
        ("name: card-fraud", ", name: card-fraud", 1, "a stray comma"),
        ("otherwise: approve", "---\n    otherwise: approve", 13, "a second document"),
    ],
)
def test_a_mistake_is_found_with_its_line(tael, tmp_path, old, new, line, message):
    folder = fraud_folder(tmp_path, FRAUD.replace(old, new, 1))
    error = tael.refusal("decide", folder, "-", stdin=b"")
    assert f"decision.yaml:{line}:" in error and message in error, error


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"n": "1"}, "'n' must be a whole number|'n' must be a number, not the string '1'"),
        ({"n": 1.5}, "whole number"),
        ({"n": 11}, "at most 10"),
        ({"n": None}, "'n' is missing"),
        ({"n": 1, "kind": "x"}, "one of 'a' and 'b'"),
        ({"n": 1, "knid": "a"}, "no input 'knid'"),
        ({"n": 1, "pair": [1]}, "must hold 2 numbers"),
        ({"n": 1, "time": "yesterday"}, "a time such as"),
        ({"n": 1, "time": "2999-01-01"}, "in the future"),
    ],
)
def test_a_wrong_input_is_refused_by_name(tael, tmp_path, inputs, message):
    yaml = """
        inputs:
          n: {type: integer, max: 10}
          kind: {type: string, optional: true, one_of: [a, b]}
          pair: {type: optional number, shape: 2}
          time: optional timestamp
        otherwise: approve
    """
    error = tael.refusal("decide", make_folder(tmp_path, yaml), "-", stdin=as_requests(inputs))
    assert re.search(message, error), error


def test_the_version_covers_what_is_read_and_nothing_else(tael, tmp_path):
    folder = fraud_folder(tmp_path / "a")

    def version(path=folder):
        return decide(tael, path, payment("a", 1))[0]["version"]

    seen = [version()]
    (folder / "README.md").write_text("About it")
    assert version() == version(fraud_folder(tmp_path / "b")) == seen[0]
    for name, change in [("lists/blocked.txt", b"t8\n"), ("decision.yaml", b"# Reviewed\n")]:
        (folder / name).write_bytes((folder / name).read_bytes() + change)
        seen.append(version())
    forest(*FRAUD_COLUMNS)[:5].save_model(folder / "risk.ubj")
    assert len({*seen, version()}) == 4


def test_collected_rules_tables_and_outputs(tael, tmp_path):
    yaml = """
        inputs: {age: number, income: optional number, debt: number, region: string}
        lists: {closed: [north, east]}
        tables:
          limit: [["[0, 0.3)", 5000], ["[0.3, inf)", 1000]]
        features: {ratio: debt / income}
        rules:
          - collect:
              - {name: young, when: age < 18, then: decline, reason: young}
              - {name: old, when: age > 80, then: review, reason: old}
              - {name: closed, when: region in lists.closed, then: decline, reason: region}
              - {name: watched, when: debt > 100}
          - {name: stretched, when: ratio > 0.5, then: review}
        otherwise: approve
        outputs:
          limit: {value: "tables.limit[ratio]", when: outcome == 'approve'}
        reasons: {young: Too young, region: Not served, old: "Over 80"}
        service: {on_rule_error: refer}
    """
    usual = {"age": 30, "income": 1000, "debt": 400, "region": "west"}
    changes = [{}, {"age": 17, "region": "east"}, {"debt": 600}, {"income": None}]
    state = tmp_path / "state"
    folder = make_folder(tmp_path / "d", yaml)
    fine, both, stretched, unknown = decide(
        tael, folder, *(usual | change for change in changes), flags=["--state", state]
    )
    assert (fine["outcome"], fine["outputs"]) == ("approve", {"limit": 1000})
    assert [reason["text"] for reason in both["reasons"]] == ["Too young", "Not served"]
    assert (stretched["outcome"], "outputs" in stretched) == ("review", False)
    assert (unknown["outcome"], unknown["fallback"]["cause"]) == ("refer", "rule_error")
    assert "'stretched'" in unknown["fallback"]["detail"]
    assert [record["rules"] for record in records(tael, state)] == [
        ["watched"],
        ["young", "closed", "watched"],
        ["watched", "stretched"],
        [],
    ]
    assert replayed(tael, state) == ["same"] * 4


def test_models_are_chained_and_chosen(tael, tmp_path):
    yaml = """
        inputs: {a: number, b: number}
        models:
          first:
            choose:
              - {when: a < 100, file: light.json}
              - {file: full.json}
          second:
            file: second.json
            when: first.score > 0.5
            inputs: {x: first.margin * 100, y: b}
        rules: [{when: has(second.score), then: decline, reasons_from: [first, second]}]
        otherwise: approve
    """
    models = {"light": forest("a"), "full": forest("a", "b"), "second": forest("x", "y")}
    files = {f"{name}.json": model for name, model in models.items()}
    state = tmp_path / "state"
    folder = make_folder(tmp_path / "d", yaml, files)
    rows = [{"a": 5, "b": 9}, {"a": 990, "b": 900}]
    easy, hard = decide(tael, folder, *rows, flags=["--state", state])

    def margin(name, **row):
        return float(models[name].inplace_predict(pd.DataFrame([row]), predict_type="margin")[0])

    assert list(easy["scores"]) == ["first"]
    assert easy["scores"]["first"]["margin"] == margin("light", a=5)
    first = margin("full", a=990, b=900)
    assert hard["scores"]["first"]["margin"] == first
    assert hard["scores"]["second"]["margin"] == margin("second", x=first * 100, y=900)
    assert codes(hard)[:2] == ["a", "b"]
    chosen = [record["chosen"]["first"] for record in records(tael, state)]
    assert chosen == ["light.json", "full.json"]
    assert replayed(tael, state) == ["same"] * 2


def test_arrays_go_in_and_several_outputs_come_out(tael, tmp_path):
    yaml = """
        inputs: {history: {type: number, shape: [2, 2]}, bias: number}
        models:
          mix: mix.onnx
          peak: {file: peak.onnx, inputs: {v: mix.score}}
        rules: [{when: "mix.label == '1'", then: second}]
        otherwise: first
    """
    files = {
        "mix.onnx": network("""g (float[N,2,2] history, float[N,1] bias) => (float[N,2] sums) {
            axis = Constant<value_ints=[1]>()
            total = ReduceSum<keepdims=0>(history, axis)
            sums = Add(total, bias) }"""),
        "peak.onnx": network("g (float[N,2] v) => (float[N,1] m) { m = ReduceMax<axes=[1]>(v) }"),
    }
    folder, state = make_folder(tmp_path / "d", yaml, files), tmp_path / "state"
    (answer,) = decide(tael, folder, {"history": [[1, 2], [3, 4]], "bias": 10})
    assert answer["outcome"] == "second"
    assert answer["scores"] == {
        "mix": {"score_0": 14, "score_1": 16, "score": 16, "label": "1"},
        "peak": {"score": 16},
    }
    table = b"history_0,history_1,history_2,history_3,bias\n1,2,3,4,10\n"
    from_table = json.loads(tael("decide", folder, "-", "--state", state, stdin=table).stdout)
    assert from_table["scores"] == answer["scores"] and replayed(tael, state) == ["same"]


def test_a_scorecards_low_points_are_its_reasons(tael, tmp_path):
    card = (
        'variable,bin,points\nbasepoints,,500\narrears,"[-inf,1)",20\narrears,"[1,inf)",-30\n'
        "home,own,7\nhome,rent,-8\n"
    )
    yaml = """
        inputs: {arrears: number, home: string}
        models: {card: card.csv}
        rules: [{when: card.points < 500, then: decline, reasons_from: card}]
        otherwise: approve
        service: {on_model_error: review}
    """
    rows = [{"arrears": 2, "home": home} for home in ("rent", "own", "boat")]
    renter, owner, sailor = decide(tael, make_folder(tmp_path, yaml, {"card.csv": card}), *rows)
    assert (renter["scores"]["card"]["points"], codes(renter)) == (462, ["arrears", "home"])
    assert codes(owner) == ["arrears"]
    assert (sailor["outcome"], sailor["fallback"]["cause"]) == ("review", "model_error")


def test_an_unchecked_engine_needs_leave(tael, tmp_path):
    weights = onnx.numpy_helper.from_array(np.ones((64, 64), np.float32), "w")
    model = onnx.load_from_string(
        network("g (float[N,64] x) => (float[N,64] y) { y = MatMul(x, w) }")
    )
    model.graph.initializer.append(weights)
    onnx.save(model, tmp_path / "m.onnx")
    tael("build", tmp_path / "m.onnx", "-o", tmp_path / "m.tael", "--precision", "fp16")
    yaml = "inputs: {x: {type: number, shape: 64}}\nmodels: {m: {file: m.tael}}\notherwise: fine"
    error = tael.refusal("decide", make_folder(tmp_path, yaml), "-", stdin=b"")
    assert "'unchecked: true'" in error
    make_folder(tmp_path, yaml.replace("m.tael", "m.tael, unchecked: true"))
    state = tmp_path / "state"
    (answer,) = decide(tael, tmp_path, {"x": [1] * 64}, flags=["--state", state])
    assert answer["scores"]["m"]["score_3"] == 64
    assert records(tael, state)[0]["device"] == "cpu" and replayed(tael, state) == ["same"]
    elsewhere = replayed(tael, state, "--device", "reference")
    assert elsewhere == ["other_device"]


def test_a_table_lookup_is_as_of_the_request_and_has_an_age(tael, tmp_path):
    yaml = """
        inputs: {customer: string, time: timestamp}
        features:
          limit: {table: limits.csv, by: customer, updated: at, max_age: 30d}
          band: {table: limits.csv, by: customer, updated: at, type: string, otherwise: none}
        rules: [{when: "limit.orValue(0) > 100", then: approve}]
        otherwise: review
        service: {on_late_feature: refer}
    """
    limits = "customer,at,limit,band\nann,2023-02-01,500,A\nann,2023-01-01,50,B\n"
    folder, state = make_folder(tmp_path / "d", yaml, {"limits.csv": limits}), tmp_path / "state"
    rows = [{"customer": "ann", "time": f"2023-{day}"} for day in ("01-02", "02-02", "04-01")]
    rows.append({"customer": "bob", "time": "2023-02-02"})
    tightened = {"inputs": rows[1], "max_age_ms": 1000}
    answers = decide(tael, folder, *rows, tightened, flags=["--state", state])
    assert [each["outcome"] for each in answers] == [
        "review",
        "approve",
        "refer",
        "review",
        "refer",
    ]
    assert answers[2]["notes"] == {"limit": "stale"}
    logged = records(tael, state)
    assert (logged[1]["features"], logged[1]["ages"]["limit"]) == (
        {"limit": 500, "band": "A"},
        86400,
    )
    assert logged[3]["features"] == {"limit": None, "band": "none"}
    assert replayed(tael, state) == ["same"] * 5


def test_tables_of_inputs_in_any_form_give_one_answer(tael, tmp_path):
    yaml = "inputs: {name: string, x: number, y: optional number}\notherwise: ok\n"
    folder = make_folder(tmp_path, yaml + "outputs: {name: name, sum: x + y.orValue(0)}")
    forms = [
        "id,name,x,other\nr1,007,1234.5,z\n",
        '\ufeffID;X;Name;y\r\nr1;"1.234,5";007;\r\n',
        '{"id": "r1", "name": "007", "x": 1234.5, "other": {"a": 1}}\n',
        '[\n {"id": "r1",\n  "inputs": {"name": "007", "x": 1234.5}}\n]\n',
    ]
    for form in forms:
        answer = json.loads(
            tael("decide", folder, "-", "--absent", "y", stdin=form.encode()).stdout
        )
        assert (answer["id"], answer["outputs"]) == ("r1", {"name": "007", "sum": 1234.5}), form

    table = b"name,x,y\na,1,\nb,oops,\nc,3,\n"
    assert "line 3: column 2 ('x') must be a number" in tael.refusal(
        "decide", folder, "-", stdin=table
    )
    done = tael.attempt("decide", folder, "-", "--keep-going", stdin=table)
    assert done.returncode == 3
    assert ["error" in line for line in lines_of(done.stdout)] == [False, True, False]
    assert "cut short" in tael.refusal("decide", folder, "-", stdin=forms[3].encode()[:-2])


def test_times_as_programs_write_them(tael, tmp_path):
    folder = make_folder(tmp_path, "inputs: {t: timestamp}\notherwise: ok\noutputs: {t: t}")
    forms = ["2023-03-01", "2023/03/01 00:00", "2023-03-01 08:00:00+08", "1677628800"]
    forms += ["2023-03-01T05:30:00.000+0530", "2023-03-01 00:00:00 UTC", "2023-02-28T23:00-01:00"]
    done = tael("decide", folder, "-", stdin="\n".join(["t", *forms]).encode())
    assert [each["outputs"]["t"] for each in lines_of(done.stdout)] == ["2023-03-01T00:00:00Z"] * 7
    for doubtful in ("44986.39", "20230301", "01/03/2023", "2023-03-01 00:00 CET"):
        assert "a time such as" in tael.refusal(
            "decide", folder, "-", stdin=f"t\n{doubtful}".encode()
        )


def test_a_lookups_table_may_come_from_a_spreadsheet(tael, tmp_path):
    yaml = """
        inputs: {card: string}
        features: {limit: {table: tables/limits.csv, by: card}}
        otherwise: ok
        outputs: {limit: limit}
    """
    files = {"tables/limits.csv": "Card;Limit\r\nZoë;1.500,25\r\n".encode("utf-16")}
    (answer,) = decide(tael, make_folder(tmp_path, yaml, files), {"card": "Zoë"})
    assert answer["outputs"] == {"limit": 1500.25}


def test_threads_change_neither_answers_nor_order(tael, tmp_path):
    yaml = "inputs: {a: number, b: number}\nmodels: {m: m.json}\notherwise: ok"
    folder = make_folder(tmp_path, yaml, {"m.json": forest("a", "b")})
    rows = pd.DataFrame(np.random.default_rng(0).uniform(0, 1000, (40_000, 2)), columns=["a", "b"])
    rows.to_csv(tmp_path / "rows.csv", index_label="id")
    one, three = (tael("decide", folder, tmp_path / "rows.csv", "--threads", n) for n in (1, 3))
    assert one.stdout == three.stdout
    scores = [answer["scores"]["m"]["margin"] for answer in lines_of(three.stdout)]
    assert scores == forest("a", "b").inplace_predict(rows, predict_type="margin").tolist()


@pytest.mark.parametrize("start", ["", "\ufeff", "\ufeff\ufeff", "# é€\r\n"])
def test_a_bare_negation_is_not_taken_for_quotes(tael, tmp_path, start):
    yaml = start + "inputs: {ok: bool}\nrules:\n- when: X\n  then: review\notherwise: approve"
    make_folder(tmp_path, yaml.replace("X", "! ok"))
    assert "as a tag" in tael.refusal("decide", tmp_path, "-", stdin=b"")
    make_folder(tmp_path, yaml.replace("X", "'! ok'"))
    assert decide(tael, tmp_path, {"ok": False})[0]["outcome"] == "review"


@pytest.mark.parametrize(
    "condition", ["kind == 'laon'", "'laon' != kind", "kind in ['card', 'laon']", "outcome == 'ys'"]
)
def test_a_text_that_a_variable_never_holds_is_a_mistake(tael, tmp_path, condition):
    yaml = """
        inputs: {kind: {type: string, one_of: [card, loan]}}
        outcomes: ["yes"]
        otherwise: "yes"
        outputs: {flag: "X"}
    """
    make_folder(tmp_path, yaml.replace("X", condition))
    assert re.search(r"yaml:4:.* is never", tael.refusal("decide", tmp_path, "-", stdin=b""))
    make_folder(tmp_path, yaml.replace("X", condition.replace("laon", "loan").replace("ys", "yes")))
    assert "flag" in decide(tael, tmp_path, {"kind": "loan"})[0]["outputs"]


def test_inputs_that_files_share_must_be_read_by_one(tael, tmp_path):
    yaml = """
        inputs: {a: number, b: number}
        models:
          risk: {choose: [{when: a < 1, file: light.json}, full.json], inputs: {b: b + 1}}
        otherwise: approve
    """
    make_folder(tmp_path, yaml, {"light.json": forest("a"), "full.json": forest("a", "b")})
    decide(tael, tmp_path, {"a": 1, "b": 1})
    make_folder(tmp_path, yaml.replace("{b: b +", "{bb: b +"))
    assert "no input 'bb'" in tael.refusal("decide", tmp_path, "-", stdin=b"")


@pytest.mark.parametrize("order", ["a, b", "b, a"])
def test_what_favoured_the_applicant_is_no_reason_beside_what_did_not(tael, tmp_path, order):
    card = 'variable,bin,points\nX,"[-inf,1)",50\nX,"[1,inf)",-50\n'
    yaml = f"""
        inputs: {{arrears: number, debt: number}}
        models: {{a: a.csv, b: b.csv}}
        otherwise: {{then: decline, reasons_from: [{order}]}}
    """
    files = {"a.csv": card.replace("X", "arrears"), "b.csv": card.replace("X", "debt")}
    rows = {"arrears": 0, "debt": 5}, {"arrears": 0, "debt": 0}
    indebted, spotless = decide(tael, make_folder(tmp_path, yaml, files), *rows)
    assert codes(indebted) == ["debt"] and len(codes(spotless)) == 1
