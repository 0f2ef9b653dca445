"""A decision is right under default settings, or the cause of its doubt is named."""

import json
import random
from decimal import Decimal
from fractions import Fraction

import lightgbm
import pandas as pd
import pytest
from decisions import (
    PAYMENTS,
    as_requests,
    ask,
    decide,
    forest,
    lines_of,
    make_folder,
    records,
    replayed,
)
from servers import wait_until

pytestmark = pytest.mark.sanitized

CARD = """variable,bin,points
basepoints,,500
ratio,-9,-40
ratio,"[-inf,35)",60
ratio,"[35,inf)",0
ratio,missing,-25
"""
PRICED = """
    name: loans
    inputs: {ratio: optional number}
    models: {risk: card.csv}
    rules: [{when: risk.points < 490, then: decline, reasons_from: risk}]
    otherwise: approve
    outputs:
      rate: {value: "tables.rate[risk.points]", when: outcome == 'approve'}
"""
BLOCKING = """
    name: pay
    inputs: {card: string}
    rules: [{when: card in lists.stolen, then: decline, reason: stolen}]
    otherwise: approve
"""


def priced(path, yaml=PRICED, rates='"[490, inf)",0.1'):
    return make_folder(path, yaml, {"card.csv": CARD, "tables/rate.csv": f"points,rate\n{rates}\n"})


def from_table(tael, folder, table, *flags):
    return lines_of(tael("decide", folder, "-", *flags, stdin=table.encode()).stdout)


def codes(answer):
    return [reason["code"] for reason in answer["reasons"]]


@pytest.mark.parametrize(
    "formula", ["a + b", "a - b", "a * b", "(a - b) * 0.15 + b", "a * 3 / 4 - b"]
)
def test_comparisons_agree_with_exact_fractions(tael, tmp_path, formula):
    yaml = f"""
        inputs: {{a: number, b: number, c: number}}
        features: {{named: {formula}}}
        otherwise: done
        outputs: {{above: {formula} > c, below: named < c, same: c == named, value: named}}
    """
    chance, rows, expected = random.Random(7), [], []
    for _ in range(300):
        a = chance.randrange(10 ** chance.randrange(2, 7 if formula == "a * b" else 12))
        b = chance.choice([a - chance.randrange(100), chance.randrange(10**5)])
        a, b = Decimal(a) / 100, Decimal(b) / 100
        value = eval(formula.replace("0.15", "15 / 100"), {"a": Fraction(a), "b": Fraction(b)})
        c = value + chance.choice([0, 0, Fraction(1, 10**4), -Fraction(1, 10**4)])
        rows.append({"a": float(a), "b": float(b), "c": float(c)})
        expected.append(
            {"above": value > c, "below": value < c, "same": value == c, "value": float(value)}
        )
    state = tmp_path / "state"
    answers = decide(tael, make_folder(tmp_path / "d", yaml), *rows, flags=["--state", state])
    assert [answer["outputs"] for answer in answers] == expected
    in_float64 = [eval(formula, dict(row)) for row in rows]
    assert [record["features"]["named"] for record in records(tael, state)] == in_float64
    assert in_float64 != [each["value"] for each in expected]
    assert set(replayed(tael, state)) == {"same"}


def test_a_windows_sum_is_compared_as_on_paper(tael, tmp_path):
    yaml = """
        inputs: {card: string, amount: number}
        features: {spent: {sum: amount, by: card, window: 1d}}
        rules: [{when: spent - 0.1 > 0.2, then: review}]
        otherwise: approve
    """
    rows = [{"card": "a", "amount": amount} for amount in (7_000_000.4, -7_000_000.1, 0.01)]
    outcomes = [each["outcome"] for each in decide(tael, make_folder(tmp_path, yaml), *rows)]
    assert outcomes == ["review", "approve", "review"]


@pytest.mark.parametrize(
    ("lookup", "table", "expected"),
    [
        ("[years][kind]", 'Kind,Years,x\nloan,"[0,5)",1\nloan,"[5,inf)",2', 2),
        ("[years][pay]", 'pay,tenure,x\n"[0,10)",*,1\n"[10,inf)","[5,9)",2', 2),
        ("[kind][years]", "kind;years;x\nloan;7;0,5\nloan;8;0,6", 0.5),
        ("[kind][years]", "kind,years,x\nloan,7,Gold card\nloan,8,Blue card", "Gold card"),
        ("[years]", "Prices,,\n,,\nyears,,x\n7,,1.5", 1.5),
        ("[kind]", "loan,Gold\ncard,Silver", "Gold"),
        ("[years]", '"[5,9)",Gold\n"[0,5)",Silver', "Gold"),
        ("[pay]", "sep=;\npay;x\n[0, 2.000);0,5\n[2.000, inf);1.250,75", 1250.75),
        ("[kind]", "kind,x\nloan,Crème brûlée à côté\n".encode("cp1252"), "Crème brûlée à côté"),
    ],
)
def test_a_table_goes_by_its_header(tael, tmp_path, lookup, table, expected):
    yaml = "inputs: {years: number, pay: number, kind: string}\notherwise: ok\n"
    folder = make_folder(
        tmp_path, yaml + f'outputs: {{x: "tables.t{lookup}"}}', {"tables/t.csv": table}
    )
    (answer,) = decide(tael, folder, {"years": 7, "pay": 3000, "kind": "loan"})
    assert answer["outputs"] == {"x": expected}


@pytest.mark.parametrize(
    ("lookup", "table", "message"),
    [
        ("[years]", "x,years\n100,7", "name of its last column"),
        ("[years + 1][2]", "cap,years,x\n*,*,1", "in another order"),
        ("[years]", "years,x\n1,0.1\n2,about 5", "line 3: 'about 5' is not a plain number"),
    ],
)
def test_a_table_in_doubt_is_refused(tael, tmp_path, lookup, table, message):
    yaml = f'inputs: {{years: number}}\notherwise: ok\noutputs: {{x: "tables.t{lookup}"}}'
    assert message in tael.refusal(
        "decide", make_folder(tmp_path, yaml, {"tables/t.csv": table}), "-", stdin=b""
    )


def test_a_tables_values_may_be_declared_text(tael, tmp_path):
    yaml = 'inputs: {n: number}\notherwise: ok\noutputs: {x: "tables.t[n]"}\n'
    yaml += "tables: {t: {type: string}}"
    folder = make_folder(tmp_path, yaml, {"tables/t.csv": "n,grade\n1,1\n2,2A"})
    assert decide(tael, folder, {"n": 1})[0]["outputs"] == {"x": "1"}


def test_a_list_blocks_whom_it_names_or_is_refused(tael, tmp_path):
    folder = make_folder(tmp_path, BLOCKING, {"lists/stolen.txt": '"k-1",\n8800 # By phone\n'})
    for table in ("card\nk-1  \n", "card\n8800.0\n", '{"card": 8800.0}\n'):
        assert from_table(tael, folder, table)[0]["outcome"] == "decline", table

    make_folder(tmp_path, BLOCKING, {"lists/stolen.txt": "card,why\nk-1,lost\n"})
    assert "'column'" in tael.refusal("decide", folder, "-", stdin=b"")
    make_folder(tmp_path, BLOCKING + "    lists: {stolen: {column: card}}")
    assert decide(tael, folder, {"card": "k-1"})[0]["outcome"] == "decline"

    make_folder(tmp_path, BLOCKING, {"lists/stolen.txt": "# None yet\n"})
    assert "may_be_empty" in tael.refusal("decide", folder, "-", stdin=b"")
    make_folder(tmp_path, BLOCKING + "    lists: {stolen: {may_be_empty: true}}")
    assert decide(tael, folder, {"card": "k-1"})[0]["outcome"] == "approve"


@pytest.mark.parametrize(
    ("saved", "remedy"),
    [
        ("Łukasz Wałęsa\nDvořák\nMałgorzata Żółć\n".encode("cp1250"), "UTF-8"),
        (b"'008\n", "double quotes"),
        (b"- k-1\n", "double quotes"),
        (b'["k-1"]\n', "double quotes"),
        (b"k-1 // lost\n", "double quotes"),
    ],
)
def test_a_list_that_would_match_nobody_is_refused(tael, tmp_path, saved, remedy):
    folder = make_folder(tmp_path, BLOCKING, {"lists/stolen.txt": ""})
    (folder / "lists/stolen.txt").write_bytes(saved)
    assert remedy in tael.refusal("decide", folder, "-", stdin=b"")


def test_a_western_list_needs_no_declared_encoding(tael, tmp_path):
    folder = make_folder(tmp_path, BLOCKING, {"lists/stolen.txt": ""})
    (folder / "lists/stolen.txt").write_bytes("Müller\r\nJosé\r\n\x1a".encode("cp1252"))
    assert decide(tael, folder, {"card": "José"})[0]["outcome"] == "decline"


def test_a_file_is_known_by_its_rows_and_not_by_its_name_alone(tael, tmp_path):
    folder, state = make_folder(tmp_path / "pay", PAYMENTS), tmp_path / "state"

    def recorded_after(*amounts, path=tmp_path / "batch.csv"):
        text = "card,amount\n" + "".join(f"k,{amount}\n" for amount in amounts)
        (tmp_path / "batch.csv").write_text(text)
        tael.attempt("decide", folder, path, "--absent=time", "--state", state, stdin=text.encode())
        return len(records(tael, state))

    assert recorded_after(1, "oops", 3) == 1
    assert recorded_after(1, 2, 3) == 3  # Mended.
    assert recorded_after(1, 2, 3, 4, 5, 6, 7) == 7  # Added to.
    assert recorded_after(1, 2, 30, 40) == 11  # The next day's, which begins alike.
    assert recorded_after(1, 2, 30, 40) == recorded_after(1, 2, 3, 4, 5, 6, 7) == 11
    assert [recorded_after(1, path="-") for _ in range(2)] == [12, 13]


def test_a_file_that_could_be_old_or_new_is_refused(tael, tmp_path):
    folder, state = make_folder(tmp_path / "pay", PAYMENTS), tmp_path / "state"
    table = tmp_path / "subscriptions.csv"
    command = ["decide", folder, table, "--state", state, "--absent", "time"]
    text = "card,amount\n" + "".join(f"k{row},9\n" for row in range(500))
    table.write_text(text)
    assert "decided before" not in tael.attempt(*command).stderr
    assert "decided before" in tael.attempt(*command).stderr
    table.write_text(text.replace("k250,9", "k250,12"))
    assert "could be retries or new requests" in tael.refusal(*command)
    assert len(records(tael, state)) == 500


def test_like_rows_of_two_files_are_two_decisions_and_a_rerun_is_none(tael, tmp_path):
    folder = make_folder(tmp_path / "d", BLOCKING, {"lists/stolen.txt": "k-9\n"})
    state = tmp_path / "state"
    for name in ("monday.csv", "tuesday.csv", "tuesday.csv"):
        (tmp_path / name).write_text("card\nk-1\n")
        tael("decide", folder, tmp_path / name, "--state", state)
    assert len(records(tael, state)) == 2


def test_a_half_written_list_never_goes_live(serve, tmp_path):
    folder = make_folder(tmp_path / "d", BLOCKING, {"lists/stolen.txt": "k-1\nk-2\n"})
    polling = ["--model-control-mode", "poll", "--repository-poll-secs", "1"]
    server = serve(folder, "--state", tmp_path / "state", *polling)
    with open(folder / "lists/stolen.txt", "w") as file:
        print("k-3", file=file, flush=True)
        wait_until(lambda: "still being written" in str(server.log))
        assert ask(server, "during", card="k-2")["outcome"] == "decline"
    ids = map(str, range(10**6))
    wait_until(lambda: ask(server, next(ids), card="k-3")["outcome"] == "decline")


def test_a_table_needs_a_column_for_an_optional_input(tael, tmp_path):
    yaml = """
        inputs: {who: string, past_due: optional number}
        features: {doubled: past_due * 2}
        otherwise: ok
        outputs: {past_due: past_due}
    """
    folder = make_folder(tmp_path / "d", yaml)
    for table in ("who,Past Due\na,3\n", '{"WHO": "a", "Past Due": 3}\n'):
        assert from_table(tael, folder, table)[0]["outputs"] == {"past_due": 3}
    for table in ("who,pastdew\na,3\n", '{"who": "a", "pastdew": 3}\n'):
        (tmp_path / "rows").write_text(table)
        for command in (["decide", folder], ["backfill", folder], ["compare", folder, folder]):
            error = tael.refusal(*command, tmp_path / "rows")
            assert "'past_due'" in error and "'pastdew'" in error and "--absent" in error
            tael(*command, tmp_path / "rows", "--absent", "past_due")
    sparse = from_table(tael, folder, '{"who": "a"}\n{"who": "b", "past_due": 1}\n')
    assert [each["outputs"]["past_due"] for each in sparse] == [None, 1]
    twice = b'{"who": "a", "Past Due": 3, "PAST_DUE": 4}'
    assert "could both be" in tael.refusal("decide", folder, "-", stdin=twice)
    row = b'{"who": "a", "past_due": 3}'
    assert "no such key" in tael.refusal("decide", folder, "-", "--id", "ref", stdin=row)


def test_an_id_stays_as_it_was_given(tael, tmp_path):
    folder = make_folder(tmp_path, "inputs: {x: number}\notherwise: ok")
    ids = ['say "hi"', "corp\\new", '","deadline_ms":0,"x":"']
    rows = "".join(json.dumps({"ref": id, "inputs": {"x": 1}}) + "\n" for id in ids)
    assert [each["id"] for each in from_table(tael, folder, rows, "--id", "ref")] == ids


def test_a_request_has_one_digest_however_it_comes(tael, tmp_path):
    yaml = """
        inputs: {n: number, s: string, b: bool, t: timestamp, o: optional number,
                 v: {type: number, shape: 2}}
        otherwise: ok
    """
    folder, flags = make_folder(tmp_path / "d", yaml), ["--state", tmp_path / "state"]
    inputs = {"v": [1, 2.5], "t": "2023-03-01", "b": True, "s": "x", "n": 1e3}
    first = decide(tael, folder, {"id": "a", "inputs": inputs}, flags=flags)
    table = "id,n,s,b,t,o,v_0,v_1\na,1000.0,x,TRUE,2023-03-01,,1,2.50\n"
    assert from_table(tael, folder, table, *flags) == first
    assert from_table(tael, folder, json.dumps(inputs | {"id": "a", "o": None}), *flags) == first
    assert "other inputs" in tael.refusal(
        "decide", folder, "-", *flags, stdin=table.replace("2.50", "3").encode()
    )
    assert len(records(tael, tmp_path / "state")) == 1


@pytest.mark.parametrize("number", [19991231, 45000, 202303010930, 1677628800000])
def test_a_date_in_digits_is_not_unix_seconds(tael, tmp_path, number):
    folder = make_folder(tmp_path, "inputs: {born: timestamp}\notherwise: ok")
    assert "a time such as" in tael.refusal(
        "decide", folder, "-", stdin=as_requests({"born": number})
    )


def test_strings_and_yaml_have_limits(tael, tmp_path):
    yaml = "inputs: {a: string, b: {type: string, max_bytes: 100000}}\notherwise: ok\n"
    folder = make_folder(tmp_path, yaml)
    decide(tael, folder, {"a": "x" * 65536, "b": "x" * 100000})
    too_long = as_requests({"a": "x" * 65537, "b": ""})
    assert "'max_bytes' is 65536" in tael.refusal("decide", folder, "-", stdin=too_long)

    levels = [f"l0: &l0 {'x' * 10000}"]
    levels += [f"l{i}: &l{i} [{', '.join([f'*l{i - 1}'] * 9)}]" for i in range(1, 7)]
    make_folder(tmp_path, yaml + "\n".join(levels))
    assert "aliases written out" in tael.refusal("decide", folder, "-", stdin=b"")


def test_no_approval_goes_out_without_its_price(tael, tmp_path):
    folder = priced(tmp_path / "d", rates='"[550, inf)",0.1')
    assert decide(tael, folder, {"ratio": 10})[0]["outputs"] == {"rate": 0.1}
    error = tael.refusal("decide", folder, "-", stdin=as_requests({"ratio": 50}))
    assert "rule_error" in error and "'rate' has no value" in error

    for remedies in ("review", "[approve, review]", "[rules_alone, review]"):
        make_folder(folder, PRICED + f"    service: {{on_rule_error: {remedies}}}")
        done = tael.attempt("decide", folder, "-", stdin=as_requests({"ratio": 50}))
        assert "approve" not in done.stdout
        assert remedies != "review" or json.loads(done.stdout)["outcome"] == "review"
    make_folder(folder, PRICED + "    service: {on_rule_error: rules_alone}")
    assert "rule_error" in tael.refusal("decide", folder, "-", stdin=as_requests({"ratio": 50}))


def test_a_reason_is_true_of_the_value(tael, tmp_path):
    yaml = PRICED.replace("< 490", "< 550")
    rows = [{"ratio": value} for value in (None, -9, 36, 80)]
    plain = decide(tael, priced(tmp_path / "d", yaml), *rows)
    assert [codes(each) for each in plain] == [
        ["ratio_missing"],
        ["ratio_special"],
        ["ratio"],
        ["ratio"],
    ]

    yaml += """    reasons:
      heavy: {text: Heavy debts, features: ratio, when: ratio > 60}
      debts: {text: Your debts, features: ratio}
      no_file: {text: No file, features: ratio, values: [-9]}
      ratio_missing: Income not verified
    """
    state = tmp_path / "state"
    worded = decide(tael, priced(tmp_path / "d", yaml), *rows, flags=["--state", state])
    texts = [each["reasons"][0]["text"] for each in worded]
    assert texts == ["Income not verified", "No file", "Your debts", "Heavy debts"]
    assert set(replayed(tael, state)) == {"same"}


def test_an_unknown_category_is_noted(tael, tmp_path):
    rows = pd.DataFrame({"trade": pd.Categorical(["Baker", "Baker", "Smith"] * 60)})
    options = {"objective": "binary", "verbose": -1, "min_data_per_group": 1, "num_threads": 1}
    model = lightgbm.train(options, lightgbm.Dataset(rows, [0, 0, 1] * 60), 5)
    yaml = """
        inputs: {work: string}
        models: {risk: {file: m.txt, inputs: {trade: work}}}
        otherwise: {then: decline, reasons_from: risk}
    """
    folder, state = (
        make_folder(tmp_path / "d", yaml, {"m.txt": model.model_to_string()}),
        tmp_path / "state",
    )
    unknown, known = decide(
        tael, folder, {"work": "baker"}, {"work": "Baker"}, flags=["--state", state]
    )
    assert (unknown["notes"], codes(unknown)) == ({"work": "unknown"}, ["work_unknown"])
    assert "notes" not in known and records(tael, state)[0]["notes"] == unknown["notes"]
    assert replayed(tael, state) == ["same"] * 2


def test_compare_shows_changed_outputs(tael, tmp_path):
    old = priced(tmp_path / "old")
    new = priced(tmp_path / "new", rates='"[490, 550)",0.2\n"[550, inf)",0.1')
    (tmp_path / "rows.csv").write_text("id,ratio\ngood,10\nfair,50\nbad,-9\n")
    command = ["compare", old, new, tmp_path / "rows.csv"]
    result = json.loads(tael(*command, "--json", "--swaps", tmp_path / "swaps.csv").stdout)
    assert (result["swapped"], result["with_other_outputs"]) == (0, 1)
    assert result["outputs"]["rate"] == pytest.approx(
        {"given": 2, "changed": 1, "old_mean": 0.1, "new_mean": 0.15}
    )
    assert pd.read_csv(tmp_path / "swaps.csv")[["id", "outputs"]].values.tolist() == [
        ["fair", "rate: 0.1 -> 0.2"]
    ]
    assert "1 would keep the outcome and get other outputs" in tael(*command).stdout


def test_a_report_keeps_models_apart_and_goes_by_the_requests_times(tael, tmp_path):
    yaml = (
        "name: d\ninputs: {ratio: number, time: timestamp}\nmodels: {risk: FILE}\notherwise: ok\n"
    )
    state, labels = tmp_path / "state", ["id,label"]
    months = [
        ("2023-03", "card.csv", "# Reviewed"),
        ("2023-01", "m.json", ""),
        ("2023-02", "card.csv", ""),
    ]
    for month, file, comment in months:
        files = {"card.csv": CARD, "m.json": forest("ratio")}
        folder = make_folder(tmp_path / "d", yaml.replace("FILE", file) + comment, files)
        rows = f"id,ratio,time\ngood{month},1,{month}-10\nbad{month},999,{month}-11\n"
        from_table(tael, folder, rows, "--state", state)
        labels += [f"good{month},0", f"bad{month},1"]
    (tmp_path / "labels.csv").write_text("\n".join(labels))

    def report(*flags):
        return json.loads(tael("report", "--state", state, *flags).stdout)

    whole = report("--labels", tmp_path / "labels.csv")
    power = {each["file"]: (each["auc"], len(each["versions"])) for each in whole["power"]}
    assert power == {"card.csv": (1, 2), "m.json": (1, 1)}
    (score,) = (each for each in whole["stability"]["values"] if each["name"] == "risk.score")
    assert (sum(score["expected"]), sum(score["actual"])) == (1, 3)
    february = report("--since", "2023-02-01", "--until", "2023-03-01")
    assert list(february["days"]) == ["2023-02-10", "2023-02-11"]
    assert february["stability"]["baseline_records"] == 2
