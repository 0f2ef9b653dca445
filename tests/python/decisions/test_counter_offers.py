"""A counter-offer is what the whole policy would approve, as a second request shows."""

import random

import pytest
from decisions import decide, forest, make_folder, records, replayed

pytestmark = pytest.mark.sanitized

POLICY = """
    name: loans
    inputs:
      customer: string
      loan: {type: object, of: {amount: {type: number, min: 1}, term: integer}}
      income: number
    features:
      monthly: loan.amount / loan.term
      asked: {sum: loan.amount, by: customer, window: 30d}
      large: {count: loans, by: customer, window: 30d, where: loan.amount > 500}
      headroom: 1500 - asked
    models:
      risk: {file: risk.json, inputs: {a: loan.amount, b: loan.term * 20}}
    tables:
      rate: [["(0, 250)", 0.2], ["(250, inf)", 0.1]]
    rules:
      - {name: exposed, when: headroom < 0 || large > 1, then: decline, reason: exposed}
      - {name: costly, when: monthly > income * 0.35, then: decline, reason: costly}
      - {name: risky, when: risk.score > 0.4, then: decline, reasons_from: risk}
      - {name: odd, when: "[loan].exists(l, l.amount == 400)", then: review}
    otherwise: approve
    outputs:
      rate: {value: "tables.rate[loan.amount]", when: outcome == 'approve'}
      plan: string(loan.term) + ' months'
    service: {on_rule_error: review}
    counter_offers:
      loan.amount: {find: largest, max: 1000, step: 50}
      loan.term: {find: nearest, values: [6, 12, 24, 36, 48]}
"""


def test_an_offer_is_the_best_request_that_would_be_approved(tael, tmp_path):
    folder = make_folder(tmp_path / "d", POLICY, {"risk.json": forest("a", "b")})
    chance = random.Random(4)
    cases = [
        (
            chance.randrange(1, 1400),
            chance.randrange(1, 1100),
            chance.choice([9, 18, 24, 48]),
            income,
        )
        for income in [chance.randrange(20, 160) for _ in range(60)]
    ]

    def answers(requests, flags=()):
        """Each is the second request of a new customer."""
        rows = [
            {"customer": f"c{i}", "loan": {"amount": each, "term": term}, "income": income}
            for i, (earlier, amount, term, income) in enumerate(requests)
            for each in (earlier, amount)
        ]
        return dict(zip(requests, decide(tael, folder, *rows, flags=flags)[1::2], strict=True))

    def tries(case):
        earlier, amount, term, income = case
        lower = [each for each in range(1000, 0, -50) if each < amount]
        terms = sorted({6, 12, 24, 36, 48} - {term}, key=lambda each: (abs(each - term), each))
        return {
            "loan.amount": {each: (earlier, each, term, income) for each in lower},
            "loan.term": {each: (earlier, amount, each, income) for each in terms},
        }

    real = answers([t for case in cases for each in tries(case).values() for t in each.values()])
    state = tmp_path / "state"
    offered = set()
    for case, answer in answers(cases, ["--state", state]).items():
        wanted = {}
        for name, requests in tries(case).items():
            approved = [each for each in requests if real[requests[each]]["outcome"] == "approve"]
            if approved and answer["outcome"] == "decline":
                outputs = real[requests[approved[0]]]["outputs"]
                wanted[name] = {"value": approved[0], "outputs": outputs}
        assert answer.get("counter_offers", {}) == wanted, case
        offered |= wanted.keys()
    assert offered == {"loan.amount", "loan.term"}
    assert set(replayed(tael, state)) == {"same"}
    assert records(tael, state)[1]["features"]["asked"] == sum(cases[0][:2])


SIMPLE = """
inputs: {card: string, deposit: {type: number, min: 0, max: 2}, years: integer}
rules: [{when: deposit < 0.3, then: refer}]
otherwise: accept
"""


def test_steps_are_exact_and_the_outcomes_may_have_any_names(tael, tmp_path):
    offer = "{find: smallest, min: 0, step: 0.1, when: outcome == 'refer', outcome: accept}"
    folder = make_folder(tmp_path, SIMPLE + f"counter_offers: {{deposit: {offer}}}")
    (answer,) = decide(tael, folder, {"card": "a", "deposit": 0, "years": 1})
    assert answer["counter_offers"] == {"deposit": {"value": 0.3}}


@pytest.mark.parametrize(
    ("offer", "features", "message"),
    [
        ("card: {find: nearest, values: 1}", "", "an input that is a number"),
        ("years: {find: largest, min: 1, step: 1}", "", "'max' is missing"),
        ("years: {find: largest, min: 1, max: 9, step: 0.5}", "", "could not have 1.5"),
        ("deposit: {find: largest, step: 1e-9}", "", "from 1 to 1000 values"),
        ("deposit: {find: largest, step: 1}", "", "no rule gives 'approve'"),
        ("deposit: {find: largest, step: 1, outcome: accept}", "", "no rule gives 'decline'"),
        ("deposit: {OK}", "f: {redis: 'k:{deposit}'}", "'f' would have to be read again"),
        ("deposit: {OK}", "g: deposit * 2, f: {count: e, by: g, window: 1d}", "'f' would have to"),
        ("deposit: {OK}", "f: {max: deposit, by: card, window: 1d}", "include_current: false"),
        ("deposit: {OK}", "f: {sequence: deposit, events: 2, by: card, window: 1d}", "'f' would"),
        ("deposit: {OK}", "f: {seen_before: deposit, by: card, window: 1d}", "'f' would have"),
    ],
)
def test_an_offer_that_cannot_be_searched_is_refused(tael, tmp_path, offer, features, message):
    offer = offer.replace("OK", "find: largest, step: 1, outcome: accept, when: 'true'")
    make_folder(tmp_path, SIMPLE + f"features: {{{features}}}\ncounter_offers: {{{offer}}}")
    assert message in tael.refusal("check", tmp_path)
