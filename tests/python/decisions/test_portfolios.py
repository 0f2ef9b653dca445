"""A decision's portfolio: the nearest allowed one, the limits that bound, and what can go wrong."""

import numpy as np
import onnx
import pytest
from decisions import decide, records, replayed
from scipy.optimize import minimize

pytestmark = pytest.mark.sanitized

POLICY = """
inputs: {a: number, b: number, c: number, cap: optional number, reserve: bool}
models:
  advisor: {file: echo.onnx, inputs: [a, b, c]}
portfolio:
  proposed_by: advisor
  assets: [stocks, bonds, cash]
  limits:
    risk: {sum: {stocks: 1, bonds: 0.25}, at_most: cap}
    spread: {each: [stocks, bonds], at_least: 0.05, at_most: 0.6}
    reserve: {sum: cash, at_least: 0.2, when: reserve}
rules:
  - {when: portfolio.bound.risk && portfolio.moved > 0.3, then: refer}
otherwise: advise
outputs: {invested: 1 - portfolio.weights.cash}
service: {on_failure: refer}
"""


@pytest.fixture
def folder(tmp_path):
    model = '<ir_version: 8, opset_import: ["": 17]> echo (float[N, 3] x) => (float[N, 3] y)'
    (tmp_path / "advice").mkdir()
    onnx.save(onnx.parser.parse_model(model + "{y = Abs(x)}"), tmp_path / "advice/echo.onnx")
    (tmp_path / "advice/decision.yaml").write_text(POLICY)
    return tmp_path / "advice"


def advise(tael, folder, cases, *flags):
    names = ("a", "b", "c", "cap", "reserve")
    return decide(
        tael, folder, *(dict(zip(names, case, strict=True)) for case in cases), flags=flags
    )


def test_the_answer_and_the_record_show_what_bound(tael, folder, tmp_path):
    state = ["--state", tmp_path / "state"]
    cases = [(0.5, 0.25, 0.25, 1, True), (0.75, 0.25, 0, 1, True), (0.75, 0.25, 0, 0.0625, False)]
    answers = advise(tael, folder, cases, *state)
    assert [(each["outcome"], *each["portfolio"].values()) for each in answers] == [
        ("advise", {"stocks": 0.5, "bonds": 0.25, "cash": 0.25}, [], 0),
        ("advise", {"stocks": 0.6, "bonds": 0.2, "cash": 0.2}, ["spread", "reserve"], 0.2),
        ("refer", {"stocks": 0.05, "bonds": 0.05, "cash": 0.9}, ["risk", "spread"], 0.9),
    ]
    assert answers[1]["outputs"] == {"invested": 0.8}
    recorded = records(tael, state[1])
    assert [each["portfolio"] for each in recorded] == [each["portfolio"] for each in answers]
    assert replayed(tael, state[1]) == ["same"] * 3


def test_it_is_the_portfolio_that_scipy_finds(tael, folder):
    random = np.random.default_rng(0)
    cases = [
        (*random.dirichlet([0.5] * 3), random.uniform(0.07, 0.8), n % 2 == 0) for n in range(60)
    ]
    for (*proposal, cap, reserve), answer in zip(cases, advise(tael, folder, cases), strict=True):
        nearest = minimize(
            lambda w, proposal=proposal: np.sum((w - proposal) ** 2),
            [0.05, 0.05, 0.9],
            bounds=[(0.05, 0.6), (0.05, 0.6), (0.2 * reserve, 1)],
            constraints=[
                {"type": "eq", "fun": lambda w: w.sum() - 1},
                {"type": "ineq", "fun": lambda w, cap=cap: cap - w[0] - w[1] / 4},
            ],
            tol=1e-14,
        )
        assert list(answer["portfolio"]["weights"].values()) == pytest.approx(nearest.x, abs=1e-6)


def test_no_portfolio_is_given_unless_every_limit_is_known_to_hold(tael, folder):
    cases = [(0.5, 0.25, 0.25, cap, True) for cap in (1, 0.01, None)]
    fine, conflicting, unknown = advise(tael, folder, cases)
    assert "portfolio" in fine
    for answer, detail in [
        (conflicting, "no portfolio meets the limits 'risk' and 'spread'"),
        (unknown, "the limit 'risk' could not be evaluated"),
    ]:
        assert (answer["outcome"], answer["fallback"]["detail"]) == ("refer", detail)
        assert "portfolio" not in answer


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("proposed_by: advisor", "proposed_by: other", 6, "there is no model 'other'"),
        ("[stocks, bonds, cash]", "[stocks, bonds]", 7, "proposes 3 weights, and this names 2"),
        ("sum: cash", "sum: csah", 11, "there is no asset 'csah'; did you mean 'cash'?"),
        ("sum: cash", "sum: [cash, cash]", 11, "'cash' is listed twice"),
        ("sum: cash", "sum: {cash: 0}", 11, "a limit needs an asset"),
        ("sum: cash", "sum: cash, each: cash", 11, "either 'sum' or 'each'"),
        (", at_most: cap", "", 9, "give 'at_least', 'at_most' or both"),
        ("at_most: cap", "at_most: portfolio.moved", 9, "portfolio.moved"),
        ("when: reserve", "when: cap", 11, "bool"),
    ],
)
def test_mistakes_are_found_at_load(tael, folder, old, new, line, message):
    (folder / "decision.yaml").write_text(POLICY.replace(old, new))
    refusal = tael.refusal("decide", folder, "-", stdin=b"")
    assert f"decision.yaml:{line}:" in refusal and message in refusal


def test_percentages_are_no_proposal(tael, folder):
    (answer,) = advise(tael, folder, [(50, 30, 20, 1, False)])
    assert "add up to 100" in answer["fallback"]["detail"] and "portfolio" not in answer


def test_a_limit_that_float32_only_touches_is_not_bound(tael, folder):
    (answer,) = advise(tael, folder, [(0.6, 0.2, 0.2, 1, True)])
    assert np.float32(0.6).item() > 0.6 and answer["portfolio"]["bound"] == []
