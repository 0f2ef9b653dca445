"""The figures that a validator asks for agree with scikit-learn, scipy and fairlearn."""

import hashlib
import json
from types import SimpleNamespace

import loans
import numpy as np
import pandas as pd
import pytest
from browsers import inspect_report
from decisions import forest, make_folder
from fairlearn.metrics import MetricFrame, demographic_parity_ratio, selection_rate
from scipy import stats
from scipy.special import rel_entr
from scipy.stats.contingency import relative_risk
from servers import Servers
from sklearn import metrics

pytestmark = pytest.mark.sanitized

FOLDER = """
    name: loans
    customer: customer
    inputs:
      customer: string
      time: timestamp
      debt: number
      late: number
      amount: number
      age: optional integer
      channel: string
    models:
      risk: {file: risk.json, points: {score: 600, odds: 50, pdo: 20}}
    rules:
      - {name: high, when: risk.score > 0.6, then: decline, reasons_from: risk}
      - {name: marginal, when: risk.score > 0.45, then: review}
      - {name: huge, when: amount > 1e9, then: review}
    otherwise: approve
    outputs:
      rate: {value: 0.05 + risk.score / 4, when: "outcome == 'approve'"}
"""
AS_OF = ["--as-of", "2026-08-15"]  # So the months up to April have matured.


@pytest.fixture(scope="module")
def book(tael, tmp_path_factory):
    """Six months of loans, with reviews of some and the outcomes of those that were approved."""
    root = tmp_path_factory.mktemp("validation")
    random, size = np.random.default_rng(0), 1500
    group = random.choice(["north", "south", loans.MARKUP, "isles"], size, p=[0.5, 0.3, 0.19, 0.01])
    seconds = np.sort(random.integers(0, 181 * 86400, size))
    cases = pd.DataFrame(
        {
            "id": [f"r{i}" for i in range(size)],
            "customer": [f"person-{i}" for i in range(size)],
            "time": pd.Timestamp("2026-01-01", tz="UTC") + pd.to_timedelta(seconds, "s"),
            "debt": random.uniform(0, 900, size) + 300 * (group == "south") + seconds / 1e5,
            "late": random.uniform(0, 1000, size),
            "amount": random.lognormal(7, 1, size).round(2),
            "age": pd.Series(random.integers(18, 80, size)).mask(random.random(size) < 0.05),
            "channel": random.choice(["web", "branch"], size),
        }
    )
    folder = make_folder(root / "loans", FOLDER, {"risk.json": forest("debt", "late")})
    answers = loans.record(tael, folder, cases, root / "state")
    cases["group"] = group
    cases["score"] = [each["scores"]["risk"]["score"] for each in answers]
    cases["rate"] = 0.05 + cases.score / 4
    cases["first"] = [each["outcome"] for each in answers]
    cases["month"] = cases.time.dt.strftime("%Y-%m")
    cases["reviewed"] = random.random(size) < np.where(cases["first"] == "review", 0.7, 0.04)
    cases["last"] = cases["first"].mask(cases.reviewed, random.choice(["approve", "decline"], size))
    cases["approved"] = cases["last"] == "approve"
    cases["bad"] = pd.Series(random.random(size) < cases.score, dtype=float).where(cases.approved)
    cases["lost"] = (cases.amount / 2).where(cases.bad == 1)
    with Servers(tael.path) as serve:
        server = serve(folder, "--state", root / "state")
        for case in cases[cases.reviewed].itertuples():
            review = {"id": case.id, "outcome": case.last, "by": "reviewer-1", "reason": "-"}
            assert server.post("/v1/reviews/loans", review).status == 200
    state = ["--state", root / "state"]
    tael("log", "backup", root / "without-outcomes", *state)
    send_outcomes(tael, cases, *state)
    cases[["id", "group"]].to_csv(root / "groups.csv", index=False)
    return SimpleNamespace(root=root, folder=folder, cases=cases, state=state)


def send_outcomes(tael, cases, *state):
    table = cases[["id", "bad", "lost"]].to_csv(index=False).encode()
    tael("outcomes", "-", "--label", "bad", "--amount", "lost", *state, stdin=table)


def report(tael, *flags):
    return json.loads(tael("report", *flags).stdout)


def groups_in(found, split=0):
    return {each["group"]: each for each in found["groups"][split]["groups"]}


def test_groups_agree_with_fairlearn_and_scipy(tael, book):
    found = report(tael, *book.state, "--groups", book.root / "groups.csv", "--by", "group")
    cases, groups = book.cases, groups_in(found)
    rates = MetricFrame(
        metrics=selection_rate,
        y_true=cases.approved,
        y_pred=cases.approved,
        sensitive_features=cases.group,
    ).by_group
    assert {name: each["approval_rate"] for name, each in groups.items()} == pytest.approx(
        rates.to_dict()
    )
    large = cases[cases.group != "isles"]
    assert found["groups"][0]["reference"] == rates.drop("isles").idxmax()
    assert groups["south"]["impact_ratio"] == pytest.approx(
        demographic_parity_ratio(large.approved, large.approved, sensitive_features=large.group)
    )
    assert [groups[name]["verdict"] for name in ("south", "isles")] == ["adverse", "too small"]
    assert "'south'" in found["findings"][0]

    best = cases[cases.group == found["groups"][0]["reference"]]
    for name, own in cases.groupby("group"):
        group, count = groups[name], int(own.approved.sum())
        assert group["approval_rate_interval"] == pytest.approx(
            list(stats.binomtest(count, len(own)).proportion_ci(method="wilson"))
        )
        prices, best_prices = own.rate[own.approved], best.rate[best.approved]
        assert group["prices"]["rate"]["mean"] == pytest.approx(prices.mean())
        known = own.dropna(subset="bad")
        assert group["power"][0]["too_small"] == (name == "isles" or known.bad.sum() < 10)
        if name != "isles":
            auc = metrics.roc_auc_score(known.bad, known.score)
            assert group["power"][0]["auc"] == pytest.approx(auc)
        if group["verdict"] != "reference":
            ratio = relative_risk(count, len(own), int(best.approved.sum()), len(best))
            assert group["impact_ratio_interval"] == pytest.approx(
                list(ratio.confidence_interval())
            )
            error = np.hypot(stats.sem(prices), stats.sem(best_prices))
            assert group["prices"]["rate"]["difference_interval"] == pytest.approx(
                stats.norm.interval(0.95, prices.mean() - best_prices.mean(), error)
            )


def test_groups_come_from_inputs_numbers_and_files_as_people_save_them(tael, book, tmp_path):
    cases = book.cases
    flags = ["--by", "age:25,62", "--by", "Channel", "--by", "amount", "--reference", "age=>= 62"]
    found = report(tael, *book.state, *flags)
    bands = pd.cut(cases.age, [0, 25, 62, 99], right=False).value_counts(sort=False)
    assert {name: each["count"] for name, each in groups_in(found).items()} == dict(
        zip(
            ["< 25", "25 to 62", ">= 62", "(missing)"],
            [*bands, cases.age.isna().sum()],
            strict=True,
        )
    )
    assert found["groups"][0]["reference"] == ">= 62"
    assert list(groups_in(found, 1)) == ["branch", "web"]
    assert [each["count"] for each in groups_in(found, 2).values()] == [300] * 5

    table = tmp_path / "people.csv"
    people = pd.DataFrame({"Customer": cases.customer, "Sex": "F", "Share": cases.index / 8})
    people.loc[1::2, "Sex"], people.loc[::4, "Sex"] = "NA", " f"
    people[:-10].to_csv(table, sep=";", decimal=",", index=False, encoding="utf-8-sig")
    flags = ["--groups", table, "--groups-id", "customer", "--by", "sex", "--by", "share:100.5"]
    found = report(tael, *book.state, *flags)
    assert [each["count"] for each in groups_in(found).values()] == [745, 745, 10]
    assert groups_in(found, 1)["< 100.5"]["count"] == 804

    table.write_text("id,sex\nr1,f\nr1,m\n")
    (tmp_path / "others.csv").write_text("id,sex\nx,f\n")
    for flags, message in [
        (["--by", "sex"], "--groups"),
        (["--by", "customer"], "not the customer"),
        (["--by", "channel:3"], "takes no cuts"),
        (["--by", "channel", "--reference", "phone"], "'branch' and 'web'"),
        (["--by", "channel", "--approve", "granted"], "--approve"),
        (["--groups", table], "--by"),
        (["--groups", table, "--by", "race"], "'race'"),
        (["--groups", table, "--by", "sex"], "line 3: the id 'r1' is in another group"),
        (["--groups", tmp_path / "others.csv", "--by", "sex"], "--groups-id"),
        (["--groups", table, "--by", "sex", "--html", table], "overwrite"),
        (["--maturity", "12m"], "365d"),
        (["--capacity", "0.5"], "such as 2%"),
        (["--capacity", "5", "--amount", "channel"], "--amount"),
    ]:
        assert message in tael.refusal("report", *book.state, *flags)


def test_months_have_power_calibration_and_overrides_and_wait_to_mature(tael, book):
    cases = book.cases
    found = report(tael, *book.state, *AS_OF, "--since", "2026-02-01")
    months = {each["month"]: each for each in found["months"]}
    assert [each["matured"] for each in months.values()] == [True] * 3 + [False] * 2
    january = cases[cases.month == "2026-01"]
    edges = np.sort(january.debt)[len(january) * np.arange(1, 10) // 10]

    def shares(some):
        return np.maximum(
            np.bincount(np.digitize(some.debt, edges), minlength=10) / len(some), 1e-4
        )

    for name, own in cases[cases.month != "2026-01"].groupby("month"):
        month, then, now = months[name], shares(january), shares(own)
        psi = np.sum(rel_entr([then, now], [now, then]))
        assert month["psi"]["debt"] == pytest.approx(psi)
        assert month["approval_rate"] == pytest.approx(own.approved.mean())
        changed = (own["first"] != own["last"]).groupby(own["first"])
        automatic = own[own["first"] != "review"]
        assert [month[f"{side}override_rate"] for side in ("", "low_side_", "high_side_")] == (
            pytest.approx(
                [
                    (automatic["first"] != automatic["last"]).mean(),
                    *changed.mean()[["decline", "approve"]],
                ]
            )
        )
        assert (month["referrals"], month["settled"]) == (
            changed.size()["review"],
            changed.sum()["review"],
        )
        if not month["matured"]:
            assert not {"bad_rate", "power"} & month.keys()
            continue
        known, (power,) = own.dropna(subset="bad"), month["power"]
        assert (month["bad_rate"], month["loss"]) == pytest.approx((own.bad.mean(), own.lost.sum()))
        assert [power[key] for key in ("auc", "ks", "predicted", "brier")] == pytest.approx(
            [
                metrics.roc_auc_score(known.bad, known.score),
                stats.ks_2samp(*(side for _, side in known.groupby("bad").score)).statistic,
                known.score.mean(),
                metrics.brier_score_loss(known.bad, known.score),
            ]
        )
    assert found["labelled"] == cases.bad[cases.month > "2026-01"].count()
    strict = report(tael, *book.state, *AS_OF, "--maturity", "120d")
    assert strict["labelled"] == cases.bad[cases.month <= "2026-03"].count()


def test_bad_outcomes_alone_do_not_make_every_case_bad(tael, book):
    cases, state = book.cases, ["--state", book.root / "without-outcomes"]
    assert "power" not in report(tael, *state)
    assert "record outcomes" in tael.refusal("report", *state, "--capacity", "1%")
    send_outcomes(tael, cases[cases.bad == 1], *state)
    found = report(tael, *state, *AS_OF)
    counted = cases[(cases.month <= "2026-04") & (cases["last"] != "decline")]
    assert (found["labelled"], found["power"][0]["bad"]) == (len(counted), counted.bad.sum())
    assert found["maturity"]["assumes_good"]


def test_cut_offs_and_capacity_agree_with_scikit_learn(tael, book, tmp_path):
    cases = book.cases
    bad = np.random.default_rng(1).random(len(cases)) < cases.score / 2
    pd.DataFrame({"id": cases.id, "label": bad}).to_csv(tmp_path / "labels.csv", index=False)
    flags = ["--labels", tmp_path / "labels.csv", "--capacity", "2", "--capacity", "29%"]
    found = report(tael, *book.state, *flags)
    assert any("contradict" in note for note in found["notes"])
    (power,) = found["power"]
    assert len(power["cutoffs"]) > 30 and power["cutoffs"][-1]["approval_rate"] == 1
    for point in power["cutoffs"]:
        approved = cases.score <= point["score"]
        assert point["approval_rate"] == pytest.approx(approved.mean())
        assert point["bad_rate"] == pytest.approx(1 - metrics.precision_score(~bad, approved))

    rank = {"method": "first", "ascending": False}
    daily = cases.groupby(cases.time.dt.date).score.rank(**rank) <= 2
    for figures, reviewed in zip(
        power["capacity"], [daily, cases.score.rank(**rank) <= 435], strict=True
    ):
        assert figures["reviewed"] == reviewed.sum()
        for suffix, weights in [("", None), ("_by_amount", cases.amount)]:
            expected = metrics.precision_recall_fscore_support(
                bad, reviewed, average="binary", sample_weight=weights
            )
            assert (figures["precision" + suffix], figures["recall" + suffix]) == pytest.approx(
                expected[:2]
            )


def test_the_curve_of_bad_rates_ends_where_the_outcomes_do(tael, book):
    cases, points = book.cases, report(tael, *book.state)["power"][0]["cutoffs"]
    known = [point for point in points if point["bad_rate"] is not None]
    assert known == points[: len(known)] and 0.3 < known[-1]["score"] <= 0.6 < points[-1]["score"]
    for point in known:
        assert point["bad_rate"] == pytest.approx(cases.bad[cases.score <= point["score"]].mean())


def test_a_rejected_case_is_not_assumed_good(tael, tmp_path):
    policy = "inputs: {x: number}\nrules: [{when: x > 1, then: rejected}]\notherwise: approve"
    state = ["--state", tmp_path / "state"]
    tael("decide", make_folder(tmp_path / "d", policy), "-", *state, stdin=b"id,x\na,0\nb,0\nc,2\n")
    tael("outcomes", "-", *state, stdin=b"id,label\na,1\n")
    assert report(tael, *state, "--as-of", "2200-01-01")["months"][0]["bad_rate"] == 0.5


def test_compare_uses_the_recorded_outcomes(tael, book):
    found = json.loads(tael("compare", book.folder, book.folder, *book.state, "--json").stdout)
    rates = {each["old"]: each["bad_rate"] for each in found["table"]}
    assert rates == pytest.approx(book.cases.groupby("first").bad.mean().to_dict())


def test_the_page_has_a_summary_and_contents_and_names_nobody(tael, book, browser, tmp_path):
    path = tmp_path / "validation.html"
    flags = ["--groups", book.root / "groups.csv", "--by", "group", "--capacity", "2"]
    tael("report", *book.state, *AS_OF, *flags, "--html", path)
    assert "person-" not in path.read_text() and "reviewer-" not in path.read_text()
    with inspect_report(browser, path) as page:
        assert "'south'" in page.locator(".list li").first.inner_text()
        titles = page.locator("h2").all_inner_texts()
        assert page.locator(".contents a").all_inner_texts() == titles
        page.get_by_role("link", name="Groups by group").click()
        assert page.evaluate("document.querySelector(':target').textContent") == "Groups by group"
        assert page.get_by_role("cell", name=loans.MARKUP).count() == 2
        assert page.get_by_role("cell", name="not matured").count() == 2


def test_verify_leaves_a_page_with_the_files_hashes(tael, book, browser, tmp_path):
    files = [book.folder / "risk.json", tmp_path / "rows.csv", tmp_path / f"{loans.MARKUP}.csv"]
    book.cases[["id", "debt", "late"]].to_csv(files[1], index=False)
    command = ["verify", *files[:2], "--id", "id", "--cutoff", 0.6, "--expect"]
    path = tmp_path / "verify.html"
    for error, status, result in [(0, 0, "PASS"), (1e-3, 3, "FAIL")]:
        book.cases[["id"]].assign(score=book.cases.score + error).to_csv(files[2], index=False)
        assert tael.attempt(*command, files[2], "--report", path).returncode == status
        assert f">{result}<" in path.read_text()
    with inspect_report(browser, path) as page:
        for file in files:
            digest = hashlib.sha256(file.read_bytes()).hexdigest()
            assert str(file) in page.get_by_role("row").filter(has_text=digest).inner_text()
    assert "overwrite" in tael.refusal(*command, files[2], "--report", files[0])
    assert "must be a file" in tael.refusal(*command, "-", "--report", path, stdin=b"")
