"""`tael check` finds dead rules and gaps in tables, and claims no more than it knows."""

import itertools
import json
import math
import random
import re

import pytest
import xgboost
from decisions import as_requests, decide, forest, make_folder

pytestmark = pytest.mark.sanitized

INPUTS = """inputs:
  age: {type: integer, min: 18, max: 90}
  amount: number
  income: optional number
  kind: {type: string, one_of: [card, loan]}
features: {share: amount / income}
otherwise: approve
"""


def check(tael, path, conditions, more=""):
    rules = "".join(
        f'- {{name: r{i}, when: "{each}", then: review}}\n' for i, each in enumerate(conditions)
    )
    done = tael.attempt("check", make_folder(path, f"{INPUTS}rules:\n{rules}{more}"))
    assert done.returncode == (3 if "FAULT" in done.stdout else 0), done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("conditions", "found"),
    [
        (["age < 18"], "'r0' can never fire: no request meets"),
        (["age > 20 && age < 21"], "'r0' can never fire"),
        (["!has(amount)"], "'r0' can never fire"),
        (
            ["amount > 100", "amount > 500 && math.sqrt(amount) > 3"],
            "'r1' can never fire: the rules above",
        ),
        (["share >= 0.4", "share > 0.5"], "'r1' can never fire"),
        (["kind == 'card'", "kind == 'loan'", "age > 30"], "'r2' can never fire"),
        (["amount > 100 && income > 1 && share == 7.77"], "undecided"),
        (["age * 2 == 41"], "'r0' can never fire"),
        (["amount > 20 && amount < 20.01", "!has(income)", "share > 3"], "0 faults, and left 0"),
        (["amount * amount == 15129"], "undecided  whether the rule 'r0' can fire"),
    ],
)
def test_a_dead_rule_is_found(tael, tmp_path, conditions, found):
    assert found in check(tael, tmp_path, conditions)


def test_the_dead_rules_are_those_that_no_request_fires(tael, tmp_path):
    chance = random.Random(2)
    grid = itertools.product(range(18, 24), [each / 2 for each in range(37, 46)], ["card", "loan"])
    rows = [{"age": age, "amount": amount, "kind": kind} for age, amount, kind in grid]

    def atom():
        compared = f"{chance.choice(['age', 'amount'])} {chance.choice(['<', '<=', '==', '>'])}"
        return chance.choice([f"{compared} {chance.randrange(19, 23)}"] * 3 + ["kind == 'card'"])

    for _ in range(8):
        conditions = [f"{atom()} {chance.choice(['&&', '&&', '||'])} {atom()}" for _ in range(6)]
        printed = check(tael, tmp_path, conditions)
        yaml = (tmp_path / "decision.yaml").read_text()
        make_folder(tmp_path, re.sub(r"name: (r\d)(.*)review", r"name: \1\2\1", yaml))
        fired = {answer["outcome"] for answer in decide(tael, tmp_path, *rows)}
        assert set(re.findall(r"'(r\d)' can never", printed)) == {f"r{i}" for i in range(6)} - fired
        assert "left 0 questions" in printed


def test_a_gap_counts_where_a_request_can_reach_it(tael, tmp_path):
    priced = """tables: {rate: [["[0, 100]", "*", 0.1], ["[101, inf)", loan, 0.2]]}
outputs: {rate: {value: "tables.rate[amount][kind]", when: outcome == 'approve'}}
"""
    guards = ["amount < 0", "amount > 100 && kind == 'card'"]
    printed = check(tael, tmp_path, guards, priced)
    assert (
        "tables.rate has no row that the output 'rate' needs for: amount = 100.5, kind = 'loan'"
        in printed
    )
    request = as_requests({"age": 30, "amount": 100.5, "kind": "loan"})
    assert "'rate' has no value" in tael.refusal("decide", tmp_path, "-", stdin=request)

    closed = priced.replace("[101", "(100")
    assert "0 faults, and left 0" in check(tael, tmp_path, guards, closed)
    assert "amount = -1" in check(tael, tmp_path, guards[1:], closed)
    assert "the rule 'r0' needs" in check(
        tael, tmp_path, ["tables.rate[amount][kind] > 0.1"], closed
    )


def test_a_probability_lies_between_0_and_1(tael, tmp_path):
    priced = """models: {risk: risk.json}
tables: {rate: [["[0, 0.5]", 0.1]]}
outputs: {rate: "tables.rate[risk.score]"}
"""
    make_folder(tmp_path, "", {"risk.json": forest("amount", "age")})
    assert "0 faults, and left 0" in check(tael, tmp_path, ["risk.score > 0.5"], priced)
    assert "needs for: risk.score = 0.55" in check(tael, tmp_path, ["risk.score > 0.6"], priced)
    printed = check(tael, tmp_path, ["risk.score > 20", "risk.margin > 20"], priced)
    assert re.findall(r"'(r\d)' can never fire", printed) == ["r0"]

    rows = xgboost.DMatrix([[1, 2], [3, 4]], [-5, 5], feature_names=["amount", "age"])
    xgboost.train({"nthread": 1}, rows, 1).save_model(tmp_path / "risk.json")
    assert "needs for: risk.score = -1" in check(tael, tmp_path, ["risk.score > 0.5"], priced)


def test_a_score_and_its_points_go_together(tael, tmp_path):
    def priced(least, higher_is="worse"):
        return f"""models:
  risk: {{file: risk.json, higher_is: {higher_is}, points: {{score: 600, odds: 4, pdo: 20}}}}
tables: {{rate: [["[{least}, inf)", 0.1]]}}
outputs: {{rate: "tables.rate[risk.points]"}}
"""

    # A probability of 0.2 is 600 points, and one of 0.5 is 560 points and a margin of 0.
    make_folder(tmp_path, "", {"risk.json": forest("amount", "age")})
    assert "0 faults, and left 0" in check(tael, tmp_path, ["risk.score > 0.2"], priced(599))
    assert "0 faults, and left 0" in check(tael, tmp_path, ["risk.margin >= 0"], priced(560))
    printed = check(tael, tmp_path, ["risk.score < 0.8"], priced(599, "better"))
    assert "0 faults, and left 0" in printed

    printed = check(tael, tmp_path, ["risk.score > 0.2"], priced(601))
    score, points = re.search(r"FAULT.*score = ([\d.]+), risk.points = ([\d.]+)", printed).groups()
    assert float(score) <= 0.2 and float(points) < 601
    assert float(points) == pytest.approx(560 + 20 * math.log2(1 / float(score) - 1))

    rules = ["risk.score > 0.5", "risk.points < 559", "risk.margin > 1", "risk.points < 561"]
    printed = check(tael, tmp_path, [*rules, "risk.score == 0"], priced(0))
    assert re.findall(r"'(r\d)' can never fire", printed) == ["r1", "r2"] and "left 0" in printed


def test_rules_about_other_things_do_not_hide_a_gap(tael, tmp_path):
    others = [f"x{number}" for number in range(12)]
    policy = {
        "inputs": dict.fromkeys([*others, "amount", "income"], "number"),
        "tables": {"rate": [["[10, inf)", 0.1]]},
        "rules": [
            *({"when": f"2 * {name} > 5000", "then": "review"} for name in others),
            {"when": "amount * income < 3 || income > 1", "then": "review"},
        ],
        "otherwise": "approve",
        "outputs": {"rate": "tables.rate[amount]"},
    }
    printed = tael.attempt("check", make_folder(tmp_path, json.dumps(policy))).stdout
    assert "tables.rate has no row" in printed and "1 fault, and left 0" in printed


def test_nor_do_they_keep_a_whole_table_from_being_proved(tael, tmp_path):
    priced = """tables: {rate: [["[36, 180]", 0.1]]}
outputs: {rate: "tables.rate[2 * age]"}
"""
    assert "0 faults, and left 0" in check(tael, tmp_path, ["amount * amount > 7"], priced)
    printed = check(tael, tmp_path, ["amount * amount > 7"], priced.replace("180", "179"))
    assert "needs for: age = 90" in printed


def test_a_list_that_is_empty_today_may_get_entries(tael, tmp_path):
    policy = """
        inputs: {card: string, shop: integer}
        lists: {allowed: [], watched: [], shops: []}
        tables: {fee: [[a, 1]]}
        rules:
          - {name: other, when: "!(card in lists.allowed || card in lists.watched)", then: refer}
          - {name: watched, when: card in lists.watched, then: refer}
          - {name: shop, when: shop in lists.shops, then: refer}
          - {name: again, when: card in lists.watched && shop > 1, then: refer}
        otherwise: approve
        outputs: {fee: "tables.fee[card]"}
    """
    dead, gap, total = tael.attempt("check", make_folder(tmp_path, policy)).stdout.splitlines()
    assert "'again' can never fire: the rules above" in dead
    assert "'fee' needs for: card = 'an entry of lists.allowed'" in gap
    assert "left 0 questions" in total


NESTED = """inputs:
  name: string
  born: timestamp
  time: timestamp
  partner: {type: object, optional: true, of: {income: number, job: optional string}}
  accounts:
    {type: list, max_items: 20, of: {kind: {type: string, one_of: [card, loan]}, owed: number}}
features: {debt: "accounts.map(a, a.owed).sum()"}
tables: {weight: [[card, "*", 1], [loan, "[0, inf)", 2]]}
otherwise: approve
rules:
"""
CARDS = "accounts.exists(a, a.kind == 'card' && a.owed > 500)"


@pytest.mark.parametrize(
    ("conditions", "found"),
    [
        (
            [
                "size(accounts) > 6",
                CARDS,
                "debt > 9000 && accounts.all(a, a.owed < 8000)",
                "name.matches('^[A-Z]{2}[0-9]{4}$')",
                "name.trim().lowerAscii() == 'test'",
                "yearsBetween(born, time) > 75",
                "time.getHours('Asia/Tokyo') < 5",
                "has(partner) && partner.income > 10",
            ],
            "0 faults, and left 0",
        ),
        (["size(accounts) > 3", "size(accounts) > 5"], "'r1' can never fire: the rules above"),
        (["size(accounts) > 20"], "'r0' can never fire: no request meets"),
        ([CARDS, f"name == 'a' && {CARDS}"], "'r1' can never fire"),
        (["yearsBetween(born, time) < 21", "yearsBetween(born, time) < 18"], "'r1' can never fire"),
        (["has(partner.job) && !has(partner.income)"], "'r0' can never fire"),
        (["accounts.map(a, a.owed * a.owed).sum() == 15129"], "undecided"),
        (["debt / 3 == 1.0 / 3"], "Found 0 faults"),
        (
            ["accounts.exists(a, tables.weight[a.kind][a.owed] > 1)"],
            """no row that the rule 'r0' needs for: accounts = [{"kind":"loan","owed":-""",
        ),
        (
            ["accounts.exists(a, a.owed >= 0 && tables.weight[a.kind][a.owed] > 1)"],
            "Found 0 faults",
        ),
    ],
)
def test_lists_objects_and_dates_are_searched(tael, tmp_path, conditions, found):
    rules = "".join(
        f'- {{name: r{i}, when: "{each}", then: review}}\n' for i, each in enumerate(conditions)
    )
    done = tael.attempt("check", make_folder(tmp_path, NESTED + rules))
    assert found in done.stdout, done.stdout + done.stderr


def test_a_price_with_no_when_is_owed_by_an_approval(tael, tmp_path):
    priced = """tables: {rate: [["[0, 100]", 0.1]]}
outputs: {rate: "tables.rate[amount]"}
"""
    assert "'rate' needs for: amount = 101" in check(tael, tmp_path, ["amount < 0"], priced)
    row = {"age": 30, "kind": "card"}
    assert decide(tael, tmp_path, row | {"amount": -1})[0]["outputs"] == {"rate": None}
    refusal = tael.refusal("decide", tmp_path, "-", stdin=as_requests(row | {"amount": 101}))
    assert "the output 'rate' has no value" in refusal

    # Nor may a fallback approve without it.
    check(tael, tmp_path, ["amount < 0"], priced + "service: {on_failure: approve}")
    assert "no value" in tael.refusal(
        "decide", tmp_path, "-", stdin=as_requests(row | {"amount": 101})
    )
    assert "0 faults" in check(tael, tmp_path, ["amount < 0 || amount > 100"], priced)


@pytest.mark.parametrize("outcome", ["Declined", "rejected", "manual_review", "refer_to_fraud"])
def test_only_an_approval_owes_a_price(tael, tmp_path, outcome):
    policy = """
        inputs: {amount: number}
        tables: {rate: [["[0, 100]", 0.1]]}
        outputs: {rate: "tables.rate[amount]"}
        otherwise: """
    (answer,) = decide(tael, make_folder(tmp_path, policy + outcome), {"amount": 101})
    assert (answer["outcome"], answer["outputs"]) == (outcome, {"rate": None})


def test_a_price_that_is_looked_up_is_owed_and_an_input_that_is_repeated_is_not(tael, tmp_path):
    more = INPUTS.replace("share: amount / income", "rate: {table: rates.csv, by: kind}")
    more += "outputs: {rate: rate, income: income}"
    make_folder(tmp_path, more, {"rates.csv": "kind,rate\ncard,0.2\n"})
    row = {"age": 30, "amount": 1, "kind": "card"}
    assert decide(tael, tmp_path, row)[0]["outputs"] == {"rate": 0.2, "income": None}
    refusal = tael.refusal("decide", tmp_path, "-", stdin=as_requests(row | {"kind": "loan"}))
    assert "the output 'rate' has no value" in refusal
