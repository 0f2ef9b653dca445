"""A lender's whole cycle, on the real accounts of Taiwanese card holders.

The data has no dates and no reviewers, so the months and the reviews are made up.
"""

import json
import re

import numpy as np
import pandas as pd
import pytest
import xgboost
import yaml
from browsers import inspect_report, photograph, watched_page
from decisions import ask, lines_of, records, replayed
from fairlearn.metrics import demographic_parity_ratio
from playwright.sync_api import expect
from servers import PATIENCE, wait_until
from sklearn.metrics import roc_auc_score

expect.set_options(timeout=1000 * PATIENCE)
PROTECTED = ["SEX", "AGE", "MARRIAGE", "EDUCATION"]


def adapt_to_the_lender(folder):
    """The edits that an analyst makes to what `init` wrote. Returns the cut-off."""
    settings = yaml.safe_load((folder / "decision.yaml").read_text())
    cutoff = float(settings["rules"][0]["when"].split(">")[1])
    settings["customer"] = "holder"
    settings["inputs"] |= {"holder": "optional string", "time": "optional timestamp"}
    settings["models"]["risk"]["points"] = {"score": 600, "odds": 50, "pdo": 20}
    settings["rules"].append({"name": "marginal", "when": "risk.score > 0.25", "then": "review"})
    settings["outputs"] = {
        "rate": {"value": "0.06 + risk.score / 2", "when": "outcome == 'approve'"}
    }
    (folder / "decision.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
    return cutoff


def test_from_init_to_the_monthly_pack(tael, shared, serve, browser, tmp_path):
    holders = pd.read_csv(shared / "data/credit-taiwan/UCI_Credit_Card.csv.gz", nrows=10_200)
    holders = holders.rename(columns={"default_payment_next_month": "defaulted"})
    columns = list(holders.columns.drop(["ID", "defaulted", *PROTECTED]))
    past, cases = holders[:7000], holders[7000:].reset_index(drop=True)
    options = {"objective": "binary:logistic", "max_depth": 3, "eta": 0.2, "nthread": 1}
    model = xgboost.train(options, xgboost.DMatrix(past[columns], past.defaulted), 30)
    model.save_model(tmp_path / "model.json")
    past[columns].to_csv(tmp_path / "past.csv", index=False)
    seconds = np.sort(np.random.default_rng(0).integers(0, 181 * 86400, len(cases)))
    cases = cases.assign(
        id="app-" + cases.ID.astype(str),
        holder="holder-" + cases.ID.astype(str),
        time=(pd.Timestamp("2026-01-01") + pd.to_timedelta(seconds, "s")).astype(str),
        score=model.predict(xgboost.DMatrix(cases[columns])),
    )
    inputs = ["holder", "time", *columns]

    # Write the policy, and test it.
    folder, state = tmp_path / "cards", ["--state", tmp_path / "state"]
    tael("init", tmp_path / "model.json", tmp_path / "past.csv", "-o", folder)
    cutoff = adapt_to_the_lender(folder)
    assert "0 faults" in tael("check", folder).stdout
    assert "marginal" in tael("test", folder).stdout, "no case fires the new rule yet"

    # Decide most of the half year, and then try a stricter cut-off as a shadow.
    early, trial, late = cases[:2900], cases[2900:3100], cases[3100:]
    early[["id", *inputs]].to_csv(tmp_path / "early.csv", index=False)
    answers = lines_of(tael("decide", folder, tmp_path / "early.csv", *state).stdout)
    server = serve(folder, *state)

    def decide(some):
        return [ask(server, row.id, "cards", **row[inputs]) for _, row in some.iterrows()]

    settings = folder / "decision.yaml"
    settings.write_text(settings.read_text().replace(f"> {cutoff}", "> 0.28"))
    tael("deploy", folder, "--to", f"127.0.0.1:{server.ports['http']}", "--as", "shadow")
    (candidate,) = server.get("/v1/decisions/cards").json()["shadows"]
    answers += decide(trial)
    wait_until(lambda: len(records(tael, state[1], "--shadows")) == len(trial))
    swaps = int(((trial.score > 0.28) & (trial.score <= cutoff)).sum())
    compared = tael("compare", answers[0]["version"], candidate, *state, "--shadows", "--json")
    assert json.loads(compared.stdout)["swapped"] == swaps > 0

    home = f"http://127.0.0.1:{server.ports['http']}/"
    with watched_page(browser, home) as page:
        page.goto(f"{home}console#shadow")
        expect(page.locator("#records tr")).to_have_count(1 + swaps)
        photograph(page, "cycle-shadow")
        page.get_by_role("link", name="See what it changes").click()
        expect(page.locator("tr.added")).to_have_text([re.compile(r"risk\.score > 0\.28")])
        photograph(page, "cycle-versions")

        # Promote it.
        assert server.post("/v1/decisions/cards/promote").json()["live"] == candidate
        answers += decide(late)
        limit = np.where(cases.index < late.index[0], cutoff, 0.28)
        cases["outcome"] = np.select(
            [cases.score > limit, cases.score > 0.25], ["decline", "review"], "approve"
        )
        assert [each["outcome"] for each in answers] == list(cases.outcome)

        # Settle the oldest referral in the console, and all but five of the others over HTTP.
        referred = cases[cases.outcome == "review"][:-5]
        verdicts = np.where(referred.PAY_0 > 0, "decline", "approve")
        page.get_by_role("link", name="Reviews").click()
        page.get_by_label("Your name").fill("Ann")
        page.get_by_label("Reason").fill("The last statement was checked.")
        photograph(page, "cycle-reviews")
        page.get_by_role("button", name=verdicts[0]).click()
        expect(page.get_by_role("status")).to_contain_text(f"{referred.id.iloc[0]} was settled")
        for id, verdict in zip(referred.id[1:], verdicts[1:], strict=True):
            review = {"id": id, "outcome": verdict, "by": "Bo", "reason": "By the last payment."}
            assert server.post("/v1/reviews/cards", review).status == 200
        cases.loc[referred.index, "outcome"] = verdicts

        # Months later, the ledger says which of the approved defaulted.
        booked = cases[cases.outcome == "approve"]
        booked[["id", "defaulted"]].to_csv(tmp_path / "ledger.csv", index=False)
        done = tael("outcomes", tmp_path / "ledger.csv", "--label", "defaulted", *state)
        assert done.stdout == f"recorded {len(booked)} outcomes\n"

        page.get_by_role("link", name="Overview").click()
        expect(page.locator(".figures")).to_contain_text("Awaiting review5")
        expect(page.locator(".figures")).to_contain_text(f"so far{booked.defaulted.sum()}")
        photograph(page, "cycle-overview")
        for name, last_part in [
            ("Decisions", "#records tr"),
            ("Policy", "summary"),
            ("Drift", "canvas"),
        ]:
            page.get_by_role("link", name=name, exact=True).click()
            expect(page.get_by_role("heading", name=name, exact=True)).to_be_visible()
            expect(page.locator(last_part).last).to_be_visible()
            photograph(page, f"cycle-{name.lower()}")
        page.goto(f"{home}console#record?id={cases.id[cases.score > cutoff].iloc[0]}")
        expect(page.locator(".reasons tr").first).to_be_visible()
        photograph(page, "cycle-record")

    # The monthly pack.
    cases[["id", *PROTECTED]].to_csv(tmp_path / "people.csv", index=False)
    flags = ["--baseline", tmp_path / "past.csv", "--baseline-absent", "holder"]
    flags += ["--baseline-absent", "time", "--maturity", "90d", "--as-of", "2026-08-15"]
    flags += ["--groups", tmp_path / "people.csv", "--by", "SEX", "--by", "AGE:25,62"]
    pack = json.loads(tael("report", *state, *flags, "--html", tmp_path / "pack.html").stdout)
    assert (pack["records"], pack["reviews"]["settled"]) == (len(cases), len(referred))
    assert [month["matured"] for month in pack["months"]] == [True] * 4 + [False] * 2
    for month in pack["months"][:4]:
        own = booked[booked.time.str.startswith(month["month"])]
        assert month["bad_rate"] == pytest.approx(own.defaulted.mean())
        assert month["power"][0]["auc"] == pytest.approx(
            roc_auc_score(own.defaulted, own.score), abs=1e-4
        )
    by_sex, by_age = pack["groups"]
    approved = cases.outcome == "approve"
    assert min(group["impact_ratio"] for group in by_sex["groups"]) == pytest.approx(
        demographic_parity_ratio(approved, approved, sensitive_features=cases.SEX)
    )
    for group in by_sex["groups"]:  # Those whom a reviewer approved have a price too.
        own = booked[booked.SEX.astype(str) == group["group"]]
        assert group["prices"]["rate"]["mean"] == pytest.approx((0.06 + own.score / 2).mean())
    assert [group["too_small"] for group in by_age["groups"]] == [
        False,
        False,
        (cases.AGE >= 62).sum() < 30,
    ]
    with inspect_report(browser, tmp_path / "pack.html") as page:
        expect(page.locator(".list")).to_contain_text("No review is on record for 5 of")

    assert f"sound: {len(cases)} records" in tael("log", "verify", *state).stdout
    assert set(replayed(tael, state[1], "--version", candidate)) == {"same"}
