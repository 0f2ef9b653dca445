"""`tael check` finds dead rules and gaps in tables, and claims no more than it knows."""

import itertools
import random
import re

import pytest
from decisions import as_requests, decide, make_folder
from program import ROOT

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


@pytest.mark.parametrize("example", ["credit", "fraud", "advice", "text"])
def test_the_examples_have_no_fault(tael, example):
    assert "Found 0 faults" in tael("check", ROOT / "examples" / example).stdout
