"""A policy of rules alone, called from Python, beside GoRules' zen-engine."""

import json
import random
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from bench.model import BenchError
from bench.records import Figure
from bench.settings import Settings
from bench.timing import on_cores, python_contender

NAME = "40 rules"
RULES = 40
LEAD = 25
NUMBERS = ["amount", "income", "debt", "age", "bureau", "months", "searches", "arrears"]
PRODUCTS = ["card", "loan", "car", "home"]

Applicant = dict[str, Any]


def _conditions() -> list[str]:
    """Each reads the same in both languages, but for `&&`. Three in five applicants pass all."""
    chance = random.Random(1)
    conditions = []
    for i in range(RULES):
        a, b, c = chance.sample(NUMBERS, 3)
        forms = [
            f"{a} < {chance.randrange(10, 30)}",
            f"{a} > {chance.randrange(800, 900)} && {b} < {chance.randrange(100, 200)}",
            f"product == '{chance.choice(PRODUCTS)}' && {a} > {chance.randrange(900, 960)}",
            f"({a} + {b}) / {c} > {chance.randrange(40, 80)}.5",
        ]
        conditions.append(forms[i % len(forms)])
    return conditions


def _applicants() -> list[Applicant]:
    chance = random.Random(2)
    return [
        {name: round(chance.uniform(1, 1000), 2) for name in NUMBERS}
        | {"product": chance.choice(PRODUCTS), "customer": f"c-{i}"}
        for i in range(1000)
    ]


def _write_folder(folder: Path, conditions: list[str]) -> None:
    policy = {
        "name": "rules",
        "inputs": dict.fromkeys(NUMBERS, "number") | {"product": "string", "customer": "string"},
        "rules": [
            {"name": f"r{i}", "when": condition, "then": "decline", "reason": f"r{i}"}
            for i, condition in enumerate(conditions)
        ],
        "otherwise": "approve",
    }
    (folder / "decision.yaml").write_text(json.dumps(policy))


def _zen_decision(conditions: list[str]) -> Callable[[Applicant], Any]:
    """One decision table, in which the first row that holds gives the result."""
    import zen

    rows = [
        {"when": condition.replace("&&", "and"), "outcome": "'decline'", "reason": f"'r{i}'"}
        for i, condition in enumerate(conditions)
    ]
    rows.append({"when": "", "outcome": "'approve'", "reason": ""})
    table = {
        "hitPolicy": "first",
        "inputs": [{"id": "when", "name": "when"}],
        "outputs": [{"id": name, "name": name, "field": name} for name in ("outcome", "reason")],
        "rules": [{"_id": str(i)} | row for i, row in enumerate(rows)],
    }
    nodes = [
        {"id": "in", "name": "in", "type": "inputNode"},
        {"id": "table", "name": "table", "type": "decisionTableNode", "content": table},
        {"id": "out", "name": "out", "type": "outputNode"},
    ]
    edges = [
        {"id": source, "sourceId": source, "targetId": target}
        for source, target in [("in", "table"), ("table", "out")]
    ]
    content = zen.ZenDecisionContent(json.dumps({"nodes": nodes, "edges": edges}))
    evaluate: Callable[[dict[str, Any]], Any] = zen.ZenEngine().create_decision(content).evaluate
    return evaluate


def rules_suite(settings: Settings) -> Iterator[Figure]:
    """A dictionary goes in and one comes out. Neither records anything."""
    conditions, applicants = _conditions(), _applicants()
    peer = _zen_decision(conditions)
    with tempfile.TemporaryDirectory() as folder:
        _write_folder(Path(folder), conditions)
        decision = settings.tael.python_package().Decision(folder)
    declined = 0
    for applicant in applicants:
        ours, theirs = decision.decide(applicant), peer(applicant)["result"]
        reason = ours["reasons"][0]["code"] if ours["reasons"] else None
        if (ours["outcome"], reason) != (theirs["outcome"], theirs.get("reason")):
            raise BenchError(f"the two disagree on {applicant}")
        declined += reason is not None
    calls = {"tael": decision.decide, "zen-engine": peer}
    with on_cores(1):
        times = settings.schedule.race(
            {name: python_contender(call, applicants) for name, call in calls.items()}
        )
    ours_us, theirs_us = (times[name].p50_us for name in calls)
    detail = f"{ours_us:.2f} µs against {theirs_us:.1f}; {declined / len(applicants):.0%} declined"
    yield Figure(NAME, "From Python, over zen-engine", theirs_us / ours_us, "x", detail, LEAD)
