"""A small decision whose every outcome pandas can work out, and whose texts try to be markup."""

import json

import numpy as np
import pandas as pd

MARKUP = "<img src=x onerror=alert(1)>"
CARD = """\
variable,bin,points
basepoints,,500
income,"[-inf,30)",-40
income,"[30,50)",-5
income,"[50,inf)",30
age,"[-inf,30)",-20
age,"[30,inf)",10
"""
FOLDER = """\
name: loans
customer: customer
event: requests
inputs:
  customer: string
  time: timestamp
  income: number
  age: integer
  debt: optional number
  channel: string
  email: string
features:
  recent: {{count: requests, by: customer, window: {window}}}
models:
  card: {{file: card.csv}}
rules:
  - {{name: "=low {markup}", when: card.points < {cutoff}, then: decline, reasons_from: card}}
  - {{name: eager, when: recent > 2, then: review}}
  - {{name: indebted, when: debt > 80, then: review}}
tenants: separate
otherwise: approve
reasons:
  income: {{text: "Income {markup}", features: income}}
  age: {{text: Age, features: age}}
service:
  on_failure: review
"""


def write_folder(folder, cutoff=480, window="2h"):
    folder.mkdir()
    (folder / "card.csv").write_text(CARD)
    (folder / "decision.yaml").write_text(
        FOLDER.format(cutoff=cutoff, window=window, markup=MARKUP)
    )
    return folder


def make_requests(count, seed=0, income=50, start="2026-03-01"):
    random = np.random.default_rng(seed)
    times = pd.Timestamp(start, tz="UTC") + pd.to_timedelta(np.arange(count) * 7, "min")
    return pd.DataFrame(
        {
            "id": [f"=r{seed}-{i}" for i in range(count)],
            "customer": [f"person-{n}" for n in random.integers(0, 20, count)],
            "time": times,
            "income": random.normal(income, 15, count).round(2),
            "age": random.integers(18, 70, count),
            "debt": np.where(random.random(count) < 0.05, np.nan, random.integers(0, 100, count)),
            "channel": random.choice(["web", "branch", MARKUP], count),
            "email": [f"mail-{seed}-{i}@example.org" for i in range(count)],
        }
    )


def points_of(requests):
    by_income = np.select([requests.income < 30, requests.income < 50], [-40, -5], 30)
    return 500 + by_income + np.where(requests.age < 30, -20, 10)


def expected(requests, cutoff=480, window="2h"):
    """Each request's outcome, and the rule or the failure that gave it."""
    counts = requests.groupby("customer").rolling(window, on="time").income.count()
    recent = counts.droplevel(0).loc[requests.time].to_numpy()
    causes = {
        "low": points_of(requests) < cutoff,
        "eager": recent > 2,
        "fallback": requests.debt.isna(),
        "indebted": requests.debt > 80,
    }
    cause = np.select(list(causes.values()), list(causes), "none")
    outcome = np.select([cause == "low", cause == "none"], ["decline", "approve"], "review")
    return pd.DataFrame({"outcome": outcome, "cause": cause}, requests.index)


def record(tael, folder, requests, state):
    table = requests.to_csv(index=False).encode()
    done = tael("decide", folder, "-", "--state", state, stdin=table)
    return [json.loads(line) for line in done.stdout.splitlines()]
