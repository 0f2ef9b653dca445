"""`tael compare` and `tael report` agree with pandas and scikit-learn."""

import json
import re
import shutil
from types import SimpleNamespace

import loans
import numpy as np
import pandas as pd
import pytest
from browsers import inspect_report
from decisions import decide, make_folder
from program import ROOT
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score

pytestmark = pytest.mark.sanitized


@pytest.fixture(scope="module")
def book(tael, tmp_path_factory):
    """A log in whose second half incomes have fallen, with labels for two thirds of it."""
    root = tmp_path_factory.mktemp("book")
    halves = [loans.make_requests(400), loans.make_requests(400, 1, 38, "2026-03-04")]
    requests = pd.concat(halves, ignore_index=True)
    folder = loans.write_folder(root / "old")
    answers = loans.record(tael, folder, requests, root / "state")
    assert [each["outcome"] for each in answers] == list(loans.expected(requests).outcome)
    requests.to_csv(root / "requests.csv", index=False)
    risk = 1 / (1 + np.exp((loans.points_of(requests) - 470) / 30))
    bad = pd.Series(np.random.default_rng(0).random(800) < risk)[requests.index % 3 > 0]
    pd.DataFrame({"label": bad.astype(int), "id": requests.id}).to_csv(
        root / "labels.csv", index=False
    )
    return SimpleNamespace(
        root=root,
        old=folder,
        requests=requests,
        bad=bad,
        version=answers[0]["version"],
        state=["--state", root / "state"],
        labels=["--labels", root / "labels.csv"],
    )


def report(tael, *flags):
    return json.loads(tael("report", *flags).stdout)


def shifts_in(found):
    return {each["name"]: each for each in found["stability"]["values"]}


def psi(before, after, bins=10, floor=1e-4):
    edges = np.sort(before.dropna())[before.count() * np.arange(1, bins) // bins]
    shares = [
        np.maximum(
            np.bincount(np.where(x.isna(), bins, np.digitize(x, edges)), minlength=bins + 1)
            / len(x),
            floor,
        )
        for x in (before, after)
    ]
    return np.sum((shares[1] - shares[0]) * np.log(shares[1] / shares[0]))


@pytest.mark.parametrize("change", [{"cutoff": 510}, {"window": "5h"}])
def test_compare_gives_one_table_from_the_log_and_from_a_file(tael, book, tmp_path, change):
    new = loans.write_folder(tmp_path / "new", **change)
    before, after = loans.expected(book.requests), loans.expected(book.requests, **change)
    moves = pd.DataFrame({"old": before.outcome, "new": after.outcome, "bad": book.bad * 1.0})
    cells = moves.groupby(["old", "new"]).bad
    swaps = moves.old != moves.new
    assert swaps.sum() > 50

    for source in (
        [book.old, new, *book.state],
        [book.version[:8], new, *book.state],
        [book.old, new, book.root / "requests.csv"],
    ):
        flags = [*book.labels, "--json", "--swaps", tmp_path / "swaps.csv"]
        found = json.loads(tael("compare", *source, *flags).stdout)
        table = {(each["old"], each["new"]): each for each in found["table"]}
        assert {move: each["count"] for move, each in table.items()} == cells.size().to_dict()
        assert {move: each["bad_rate"] for move, each in table.items()} == pytest.approx(
            cells.mean().to_dict()
        )
        assert found["swapped"] == swaps.sum()
        for side, outcomes in (("old", before), ("new", after)):
            hits = [
                (outcomes.cause == cause).sum()
                for cause in ("low", "eager", "indebted", "fallback")
            ]
            assert [*found[side]["rules"].values(), found[side]["fallbacks"]] == hits
        assert any("'recent'" in note for note in found["notes"]) == (
            "window" in change and "--state" in source
        )

        listed = pd.read_csv(tmp_path / "swaps.csv", keep_default_na=False)
        assert list(listed.id) == list("'" + book.requests.id[swaps])
        assert not listed.map(lambda cell: cell.startswith("=")).any(axis=None)
    assert f"{swaps.sum()} of 800 requests" in tael("compare", *source).stdout


def test_compare_says_what_it_cannot_do(tael, book, tmp_path):
    new = loans.write_folder(tmp_path / "new")
    settings = new / "decision.yaml"
    settings.write_text(settings.read_text().replace("optional number", "number"))
    done = tael("compare", book.old, new, *book.state, "--json")
    assert (
        json.loads(done.stdout)["new"]["outcomes"]["(refused)"] == book.requests.debt.isna().sum()
    )
    assert "'debt' is missing" in done.stderr

    table = book.root / "requests.csv"
    from_file = tael("compare", book.old, new, table, "--json")
    assert (
        json.loads(from_file.stdout)["new"]["outcomes"]["(refused)"]
        == book.requests.debt.isna().sum()
    )
    assert f"line {book.requests.debt.isna().idxmax() + 2}" in from_file.stderr
    for flags, message in [
        ([new, table, "--swaps", settings], "overwrite"),
        ([new], "name the requests"),
        (["abc123", *book.state], "'abc123'"),
        ([new, table, "--since", "1h"], "are for the log"),
        ([new, *book.state, "--tenant", "nobody"], "no such record"),
        ([book.old, table, "--swaps", table], "overwrite"),
    ]:
        assert message in tael.refusal("compare", book.old, *flags)


def test_report_gives_rates_and_power(tael, book):
    found = report(tael, *book.state, *book.labels)
    outcomes = loans.expected(book.requests)
    rates = {name: each["rate"] for name, each in found["outcomes"].items()}
    assert rates == pytest.approx(outcomes.outcome.value_counts(normalize=True).to_dict())
    assert found["fallbacks"]["rule_error"]["count"] == (outcomes.cause == "fallback").sum()
    young = (outcomes.cause == "low") & (book.requests.age < 30)
    assert found["reasons"]["age"]["count"] == young.sum()
    assert found["reasons"]["age"]["bad_rate"] == pytest.approx(book.bad[young].mean())
    assert sum(sum(day.values()) for day in found["days"].values()) == found["records"] == 800

    (power,) = found["power"]
    points = pd.Series(loans.points_of(book.requests))[book.bad.index]
    assert power["auc"] == pytest.approx(roc_auc_score(book.bad, -points), abs=1e-12)
    assert power["ks"] == pytest.approx(ks_2samp(points[book.bad], points[~book.bad]).statistic)
    assert sum(band["bad"] for band in power["bands"]) == book.bad.sum()


def test_report_gives_psi_against_each_kind_of_baseline(tael, book, tmp_path):
    early, late = book.requests[:400], book.requests[400:]
    shifts = shifts_in(report(tael, *book.state))
    for name in ("income", "age", "debt"):
        assert shifts[name]["psi"] == pytest.approx(psi(early[name], late[name]))
    assert [shifts[name]["verdict"] for name in ("income", "card.score", "age")] == [
        "action",
        "action",
        "stable",
    ]
    assert shifts["channel"]["actual"] == [*late.channel.value_counts().sort_index(), 0, 0]
    assert not {"customer", "email", "time"} & shifts.keys()

    sample = loans.make_requests(500, 2, 80)
    sample.to_csv(tmp_path / "sample.csv", index=False)
    flags = ["--baseline", tmp_path / "sample.csv", "--bins", 5, "--psi-floor", 0.01]
    shifts = shifts_in(report(tael, *book.state, *flags))
    assert shifts["income"]["psi"] == pytest.approx(
        psi(sample.income, book.requests.income, 5, 0.01)
    )

    records = tael("log", "export", *book.state).stdout.splitlines()
    found = report(tael, *book.state, "--since", json.loads(records[700])["time"])
    assert (found["records"], found["stability"]["baseline_records"]) == (100, 700)


def test_report_sets_a_probability_against_what_happened(tael, tmp_path):
    credit = ROOT / "examples/credit"
    holders = pd.read_csv(credit / "reference.csv").assign(product="card", amount=1000, AGE=40)
    holders = holders.assign(customer=holders.index, id=holders.index, PAY_0=holders.index % 3)
    answers = loans.record(tael, credit, holders, tmp_path / "state")
    scores = pd.Series([each["scores"]["risk"]["score"] for each in answers])
    fate = np.where(holders.index % 3 == 2, "defaulted", "paid")
    pd.DataFrame({"ref": holders.id, "fate": fate}).to_csv(tmp_path / "fates.csv", index=False)
    flags = ["--labels", tmp_path / "fates.csv", "--labels-id", "ref", "--label", "fate"]
    found = report(
        tael, "--state", tmp_path / "state", *flags, "--positive", "defaulted", "--bins", 4
    )
    (power,) = found["power"]
    assert power["auc"] == pytest.approx(roc_auc_score(fate == "defaulted", scores))
    bands = np.digitize(scores, scores.quantile([0.25, 0.5, 0.75]))  # Each is [low, high).
    predicted = scores.groupby(bands).mean()
    assert [band["predicted"] for band in power["bands"]] == pytest.approx(list(predicted))


def test_labels_that_cannot_be_trusted_are_refused(tael, book, tmp_path):
    labels = tmp_path / "labels.csv"
    for text, message in [
        ("id,label\na,1\nb,bad\n", "line 3: the label 'bad' is not 0 or 1"),
        ("id,label\na,1\na,0\n", "line 3: the id 'a' has another label"),
        ("id,label\n,1\n", "line 2: this label has no id"),
        ("id,outcome\na,1\n", "'label'"),
        ("ref,label\na,1\n", "--labels-id"),
    ]:
        labels.write_text(text)
        assert message in tael.refusal("report", *book.state, "--labels", labels)
    labels.write_text("id,label\n=r0-1,0\n")
    assert report(tael, *book.state, "--labels", labels)["power"][0]["auc"] is None


def test_a_report_is_of_one_decision_and_of_nobody_erased(tael, book, tmp_path):
    state = ["--state", tmp_path / "state"]
    loans.record(tael, book.old, book.requests[:50], state[1])
    tael("decide", ROOT / "examples/credit", ROOT / "examples/credit/request.json", *state)
    assert "--decision" in tael.refusal("report", *state)
    assert (
        report(tael, *state, "--decision", "credit", "--html", tmp_path / "one.html")["records"]
        == 1
    )

    tael("log", "erase", *state, "--customer", "person-0")
    erased = (book.requests.customer[:50] == "person-0").sum()
    found = report(tael, *state, "--decision", "loans")
    assert erased > 0 and (found["records"], found["erased"]) == (50 - erased, erased)


def test_the_pages_stand_alone_and_keep_text_as_text(tael, book, browser, tmp_path):
    new = loans.write_folder(tmp_path / "new", cutoff=510)
    for command, charts in [(["report"], 12), (["compare", book.old, new], 2)]:
        path = tmp_path / f"{command[0]}.html"
        tael(*command, *book.state, *book.labels, "--html", path)
        assert "person-" not in path.read_text() and "example.org" not in path.read_text()
        with inspect_report(browser, path) as page:
            assert page.get_by_role("cell", name=f"=low {loans.MARKUP}").is_visible()
            assert page.locator("figure svg").count() == charts


def test_compare_keeps_the_limit_on_a_lookups_age(tael, tmp_path):
    yaml = """
        name: pay
        inputs: {card: string}
        features: {cap: {table: caps.csv, by: card, updated: as_of}}
        otherwise: approve
        service: {max_age: 1d, on_late_feature: review}
    """
    files, state = {"caps.csv": "card,cap,as_of\na,1,2020-01-01\n"}, ["--state", tmp_path / "state"]
    old = make_folder(tmp_path / "old", yaml, files)
    new = make_folder(tmp_path / "new", yaml + "    # The same.", files)
    assert decide(tael, old, {"card": "a"}, flags=state)[0]["outcome"] == "review"
    assert json.loads(tael("compare", old, new, *state, "--json").stdout)["swapped"] == 0


def test_compare_builds_a_new_window_from_the_logs_events_too(tael, serve, tmp_path):
    yaml = """
        name: pay
        event: payments
        inputs: {card: string, time: timestamp}
        events: {losses: {card: string, time: timestamp}}
        features:
          paid: {count: payments, by: card, window: SPAN}
          lost: {count: losses, by: card, window: SPAN}
        otherwise: approve
        outputs: {seen: "paid + 10 * lost + (paid.complete ? 100 : 0)"}
    """
    old = make_folder(tmp_path / "old", yaml.replace("SPAN", "1m"))
    new = make_folder(tmp_path / "new", yaml.replace("SPAN", "3h"))
    server = serve(old, "--state", tmp_path / "state")
    for route, id, hour in [
        ("events/payments", "a", 1),
        ("events/losses", "a", 2),
        ("events/payments", "b", 3),
        ("decisions/pay", "b", 3),
        ("decisions/pay", "c", 5),
    ]:
        body = {"id": id, "inputs": {"card": "c", "time": f"2026-03-01T0{hour}:00:00Z"}}
        assert server.post(f"/v1/{route}", body).status == 200
    tael("compare", old, new, "--state", tmp_path / "state", "--swaps", tmp_path / "swaps.csv")
    assert re.findall(r"-> (\d+)", (tmp_path / "swaps.csv").read_text()) == ["12", "102"]


def test_compare_samples_a_changed_subgraph_from_the_log(tael, tmp_path):
    old = shutil.copytree(ROOT / "examples/fraud", tmp_path / "old")
    settings = old / "decision.yaml"
    new = shutil.copytree(old, tmp_path / "new")
    changed = settings.read_text().replace("    fanout:", "    draw: newest\n    fanout:")
    (new / "decision.yaml").write_text(changed)
    pd.read_csv(old / "history.csv", nrows=300).to_csv(tmp_path / "history.csv", index=False)
    logs = {}
    for folder in (old, new):
        state = ["--state", tmp_path / f"{folder.name}-state"]
        tael("backfill", folder, tmp_path / "history.csv", *state)
        logs[folder] = json.loads(tael("decide", folder, old / "request.json", *state).stdout)
    found = json.loads(
        tael("compare", old, new, "--state", tmp_path / "old-state", "--json").stdout
    )
    assert [(each["old"], each["new"]) for each in found["table"]] == [
        (logs[old]["outcome"], logs[new]["outcome"])
    ]
    assert found["new"]["fallbacks"] == 0 and "computed from" in found["notes"][0]
