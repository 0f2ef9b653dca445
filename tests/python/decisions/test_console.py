"""The console, in headless Chromium."""

import hashlib
import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import quote

import loans
import numpy as np
import pandas as pd
import pytest
from browsers import photograph, watched_page
from decisions import PAYMENTS, decide, make_folder, records
from playwright.sync_api import expect
from program import ROOT
from served_models import write_scale
from servers import PATIENCE, Servers, json_request, wait_until

pytestmark = pytest.mark.sanitized
expect.set_options(timeout=1000 * PATIENCE)

KEYS = {
    "shop": {"clerk": ["read", "score"], "auditor": ["read", "score", "audit"]},
    "bank": {"operator": ["read", "score", "audit", "review", "admin"]},
}
REQUESTS = pd.concat(
    [loans.make_requests(350), loans.make_requests(350, 1, 38, "2026-03-04")], ignore_index=True
)
LATER = "2026-03-20T10:00:00Z"  # For the tests' own requests, so that they are last in the queue.


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def body_of(row, **changes):
    inputs = json.loads(row.to_json(date_format="iso")) | changes
    return {"id": inputs.pop("id"), "inputs": inputs}


@pytest.fixture(scope="module")
def server(tael, tmp_path_factory):
    root = tmp_path_factory.mktemp("console")
    write_scale(root / "served/scale.onnx")
    loans.record(tael, loans.write_folder(root / "served/loans"), REQUESTS, root / "state")
    loans.write_folder(root / "stricter", cutoff=510)
    tenants = [
        {
            "name": tenant,
            "tier": "gold",
            "keys": [
                {"sha256": hashlib.sha256(key.encode()).hexdigest(), "rights": rights}
                for key, rights in keys.items()
            ],
        }
        for tenant, keys in KEYS.items()
    ]
    settings = {"tiers": [{"name": "gold", "p99_ms": 10_000}], "tenants": tenants}
    (root / "tenants.yaml").write_text(json.dumps(settings))
    with Servers(tael.path) as servers:
        yield servers(
            *[root / "served", "--state", root / "state", "--tenants", root / "tenants.yaml"],
            *["--shadow", root / "stricter"],
        )


@contextmanager
def console(browser, server, key=None, tab=""):
    home = f"http://127.0.0.1:{server.ports['http']}/"
    with watched_page(browser, home) as page:
        page.goto(f"{home}console#{tab}")
        if key:
            page.get_by_label("API key").fill(key)
            page.get_by_role("button", name="Open").click()
        yield page


def plotted(page, title):
    """A chart's series, by name."""
    read = "(canvas) => Chart.getChart(canvas).data.datasets.map(({label, data}) => [label, data])"
    return dict(page.get_by_role("img", name=title).evaluate(read))


def whole(server, route, key=None):
    """What a route says once it has read all of the log."""
    headers = bearer(key) if key else {}
    return wait_until(
        lambda: (found := server.get(route, headers=headers).json())["read"] == 1 and found
    )


def count_in(history, topic="outcome", kind="answer"):
    return sum(
        sum(row["counts"])
        for row in history["rows"]
        if (row["topic"], row["kind"]) == (topic, kind)
    )


def fill_form(page, **values):
    given = {
        "customer": loans.MARKUP,
        "time": "2026-03-09T10:00:00Z",
        "channel": "web",
        "email": "-",
    }
    for name, value in (given | values).items():
        page.get_by_label(re.compile(f"^{name}")).fill(str(value))
    page.get_by_role("button", name="Decide").click()


def test_it_asks_for_a_key_and_forgets_it(browser, server):
    with console(browser, server, "wrong") as page:
        expect(page.get_by_role("alert")).to_have_text("the API key is not known")
        page.get_by_label("API key").fill("clerk")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("lacks the right 'audit'")
        page.get_by_role("button", name="Forget key").click()
        expect(page.get_by_label("API key")).to_be_visible()
        photograph(page, "key")
        assert page.evaluate("sessionStorage.length + localStorage.length") == 0


def test_the_overview_and_the_policy_count_what_the_log_has(browser, serve, tael, tmp_path):
    folder = loans.write_folder(tmp_path / "loans")
    hours = pd.Timestamp.now("UTC") - pd.to_timedelta(np.arange(700)[::-1] * 7, "min")
    requests = REQUESTS.assign(time=hours)
    loans.record(tael, folder, requests, tmp_path / "state")
    expected = loans.expected(requests)
    with console(browser, serve(folder, "--state", tmp_path / "state")) as page:
        series = plotted(page, "Decisions by hour")
        by_hour = pd.crosstab(requests.time.dt.floor("h"), expected.outcome)
        assert series == by_hour.to_dict("list")
        expect(page.get_by_role("link", name=f"Income {loans.MARKUP}")).to_be_visible()
        photograph(page, "overview")
        page.get_by_role("link", name="6 hours").click()
        assert 50 <= sum(map(sum, plotted(page, "Decisions by 10 minutes").values())) <= 53

        page.get_by_role("link", name="Policy").click()
        for rule, cause in [("=low", "low"), ("eager", "eager"), ("indebted", "indebted")]:
            hits = page.get_by_role("row").filter(has_text=rule).get_by_role("link")
            expect(hits).to_have_text(str((expected.cause == cause).sum()))
        photograph(page, "policy")
        hits.click()
        latest = requests.id[expected.cause == "indebted"][::-1][:25]
        expect(page.locator("#records a")).to_have_text(list(latest))


def test_the_server_page_follows_the_traffic(browser, server):
    def call(number):
        rows = json_request(x=np.ones((3, 3), np.float32))
        assert server.infer("scale", rows, headers=bearer("clerk")).status == 200
        body = body_of(REQUESTS.iloc[number], id=f"live-{number}", time=LATER)
        return server.post("/v1/decisions/loans", body, headers=bearer("clerk")).json()["version"]

    with console(browser, server, "clerk", "server") as page:
        model = page.get_by_role("row").filter(has_text="scale").get_by_role("cell")
        expect(model.last).to_have_text("0")
        with ThreadPoolExecutor(4) as pool:
            (version,) = set(pool.map(call, range(40)))
        expect(model.last).to_have_text("40")
        expect(model.nth(2)).to_have_text("ready")
        expect(page.get_by_role("row").filter(has_text=version[:8])).to_contain_text("live")
        expect(page.get_by_role("row").filter(has_text="shop")).to_contain_text(
            re.compile("gold10 s.*100.00%")
        )
        expect(page.locator(".card", has_text="loans: time by stage")).to_contain_text("record")
        expect(page.locator(".card", has_text="scale: time by stage")).to_contain_text("queue")
        expect(page.locator(".card", has_text="rows in a batch")).to_contain_text("3–4100%")
        assert any(plotted(page, "Answers a second")["loans"])
        photograph(page, "server")


def test_the_form_makes_a_dry_run_and_charts_the_reasons(browser, server):
    before = count_in(whole(server, "/console/history/loans", "operator"))
    with console(browser, server, "auditor", "try") as page:
        fill_form(page, income=20, age=25)
        reasons = page.locator(".reasons tr")
        expect(page.locator("#result .figures")).to_contain_text("decline")
        # Against the means of the bins, which are -5 points for both.
        expect(reasons).to_have_text([f"1. Income {loans.MARKUP}35", "2. Age15"])
        widths = [bar.bounding_box()["width"] for bar in page.locator(".reasons i").all()]
        assert widths[1] / widths[0] == pytest.approx(15 / 35, abs=0.01)
        photograph(page, "dry-run")

        fill_form(page, income=70, age=40)
        expect(page.locator("#result")).to_contain_text("that the policy has for a failure")
        fill_form(page, time="noon")
        expect(page.get_by_role("alert")).to_contain_text("'time'")

    with console(browser, server, "clerk", "try") as page:
        fill_form(page, income=20, age=25)
        expect(page.locator(".reasons tr")).to_have_count(2)
    assert count_in(whole(server, "/console/history/loans", "operator")) == before


def test_a_copied_request_is_sent_as_it_was_and_a_draft_is_kept(browser, server):
    body = body_of(REQUESTS.iloc[0], id="copied", time=LATER, customer="a\nb", email="")
    assert server.post("/v1/decisions/loans", body, headers=bearer("auditor")).status == 200
    with console(browser, server, "auditor", "try") as page:
        page.get_by_role("button", name="Copy the latest request").click()
        expect(page.get_by_label("customer")).to_have_value("ab")
        page.get_by_label("age").fill("33")
        page.get_by_role("link", name="Decisions").click()
        expect(page.locator("#records table")).to_be_visible()
        page.get_by_role("link", name="Dry run").click()
        with page.expect_request("**/dry-run") as sent:
            page.get_by_role("button", name="Decide").click()
        inputs = sent.value.post_data_json["inputs"]
        assert (inputs["customer"], inputs["email"], inputs["age"]) == ("a\nb", "", 33)
        fill_form(page, age=2**53 + 1)
        expect(page.get_by_role("alert")).to_contain_text("too large")


def test_the_form_takes_objects_and_lists_and_shows_a_counter_offer(browser, serve, tmp_path):
    example = ROOT / "examples/affordability"
    server = serve(example, "--state", tmp_path)
    answer = server.post(
        "/v1/decisions/affordability", json.loads((example / "request.json").read_text())
    ).json()
    with console(browser, server, tab="try") as page:
        expect(page.get_by_label("accounts")).to_have_attribute(
            "placeholder", re.compile('"payment": number')
        )
        page.get_by_role("button", name="Copy the latest request").click()
        expect(page.get_by_role("group", name="applicant").get_by_label("born")).not_to_be_empty()
        page.get_by_role("button", name="Decide").click()
        offer = page.get_by_role("row").filter(has_text="in place of").first
        expect(offer).to_contain_text(f"{answer['counter_offers']['amount']['value']:,}")
        expect(page.locator("#result")).to_contain_text(re.compile("Rules that fired.*instalment"))
        photograph(page, "dry-run-nested")


def test_a_value_has_the_digits_that_tell_it_from_a_cut_off(browser, server):
    shown = {509.96: "509.96", 509.998: "509.998", 0.1234567: "0.1235", 0.599996: "0.599996"}
    shown |= {0.1 + 0.2: "0.3", float(np.float32(0.149)): "0.149", 2019: "2019", 0: "0"}
    shown |= {1234567.891: "1,234,567.89", -3e-9: "-3.000e-9"}
    show = "async (all) => all.map((await import('/console/format.js')).precise)"
    with console(browser, server, "clerk") as page:
        assert page.evaluate(show, list(shown)) == list(shown.values())


def test_the_server_page_counts_requests_that_got_no_decision(browser, server):
    assert server.post("/v1/decisions/loans", {"inputs": {}}, headers=bearer("clerk")).error(400)
    with console(browser, server, "clerk", "server") as page:
        expect(page.get_by_text("loans: no decision")).to_be_visible()


def test_the_log_is_searched_and_exported(browser, server):
    def search(**values):
        for name in ("id", "customer", "outcome", "since", "through"):
            page.locator(f"[name={name}]").fill(values.get(name, ""))
        page.get_by_role("button", name="Search", exact=True).click()

    with console(browser, server, "operator", "search") as page:
        found = page.locator("#records a", has_text="=r")
        own = REQUESTS.id[REQUESTS.customer == "person-7"][::-1]
        assert 25 < len(own) < 45
        search(customer="person-7")
        expect(found.first).to_have_text(own.iloc[0])
        page.get_by_role("button", name="Show older").click()
        expect(found).to_have_text(list(own))

        is_declined = loans.expected(REQUESTS).outcome == "decline"
        is_on_the_day = REQUESTS.time.dt.day == 2
        search(outcome="decline", since="2026-03-02", through="2026-03-02")
        declined = REQUESTS[is_declined & is_on_the_day][::-1]
        expect(found).to_have_text(list(declined.id[:25]))
        photograph(page, "search")
        with page.expect_download() as download:
            page.get_by_role("button", name="Export as CSV").click()
        table = pd.read_csv(download.value.path(), encoding="utf-8-sig")
        assert list(table.id) == list("'" + declined.id)
        assert table.rules.str.startswith("'=low").all()
        assert list(table["inputs.income"]) == list(declined.income)
        assert list(table["card.points"]) == list(loans.points_of(declined))

        search(id="nobody & nothing")
        expect(page.locator("#records")).to_have_text("No record matches.")
        search(id=REQUESTS.id[3])
        found.click()
        expect(page.locator("dl div", has_text="email")).to_contain_text(REQUESTS.email[3])
        page.get_by_role("link", name="Try a variation").click()
        expect(page.get_by_label("email")).to_have_value(REQUESTS.email[3])


def test_referrals_are_settled_from_the_queue(browser, server):
    first, second, third = REQUESTS.id[loans.expected(REQUESTS).outcome == "review"][:3]

    def settle(outcome):
        page.get_by_label("Your name").fill(loans.MARKUP)
        page.get_by_label("Reason").fill(f"=seen {loans.MARKUP}")
        page.get_by_role("button", name=outcome, exact=True).click()

    with console(browser, server, "operator", "reviews") as page:
        expect(page.locator(".queue b").first).to_have_text(first)
        settle("approve")
        expect(page.locator(".queue b").first).to_have_text(second)
        expect(page.get_by_label("Your name")).to_have_value(loans.MARKUP)
        photograph(page, "reviews")
        rival = {"id": second, "tenant": "default", "outcome": "approve", "by": "Bo", "reason": "-"}
        assert server.post("/v1/reviews/loans", rival, headers=bearer("operator")).status == 200
        settle("decline")
        expect(page.get_by_role("alert")).to_contain_text("settled already, as 'approve' by 'Bo'")
        page.reload()
        expect(page.locator(".queue b").first).to_have_text(third)

        declined = REQUESTS.id[loans.expected(REQUESTS).outcome == "decline"].iloc[0]
        page.evaluate("(id) => location.hash = `record?id=${encodeURIComponent(id)}`", declined)
        page.get_by_text("Override this decision").click()
        settle("approve")
        expect(page.locator(".timeline")).to_contain_text(
            f"{loans.MARKUP} (bank) reviewed it: approve"
        )
        expect(page.locator(".figures")).to_contain_text("OutcomedeclineAfter reviewapprove")
        photograph(page, "record")
    route = f"/console/export/loans?id={quote(declined)}"
    assert ",'=seen <img" in server.get(route, headers=bearer("operator")).json()["csv"]


def test_a_shadow_stands_beside_the_live_version(browser, serve, tael, tmp_path):
    live, stricter = loans.write_folder(tmp_path / "a"), loans.write_folder(tmp_path / "b", 510)
    server = serve(live, "--shadow", stricter, "--state", tmp_path / "state")
    requests = REQUESTS[:60]
    for _, row in requests.iterrows():
        assert server.post("/v1/decisions/loans", body_of(row)).status == 200
    wait_until(lambda: len(records(tael, tmp_path / "state", "--shadows")) == len(requests))
    before, after = loans.expected(requests).outcome, loans.expected(requests, 510).outcome
    with console(browser, server, tab="shadow") as page:
        expect(page.locator("#records a")).to_have_text(list(requests.id[before != after][::-1]))
        assert sorted(plotted(page, "Share of each outcome")["Shadow"]) == pytest.approx(
            sorted(after.value_counts(normalize=True))
        )
        expect(page.locator("#records tr").nth(1)).to_contain_text(
            re.compile("decline(Income|Age)")
        )
        photograph(page, "shadow")
        swaps = page.locator(".card", has_text="Each row is a live outcome")
        swaps.get_by_role("row", name=re.compile("^approve")).locator("b").click()
        lost = requests.id[(before == "approve") & (after == "decline")]
        expect(page.locator("#records a")).to_have_text(list(lost[::-1]))

        page.get_by_role("link", name="Versions").click()
        expect(page.locator("tr.removed")).to_contain_text(
            [f'{loans.MARKUP}", when: card.points < 480']
        )
        expect(page.locator("tr.added")).to_contain_text(["card.points < 510"])
        expect(page.locator("mark")).to_have_text(["480", "510"])
        photograph(page, "versions")


@pytest.mark.long
def test_summaries_follow_a_long_log_through_erasure_and_expiry(serve, tael, tmp_path):
    yaml = PAYMENTS.replace("then: decline, reason: too_large", "then: review")
    folder = make_folder(tmp_path / "pay", yaml + "    service: {keep_ids: 1s}")
    (tmp_path / "key").write_text("cd" * 32)
    state = ["--state", tmp_path / "state", "--key-file", tmp_path / "key"]
    # Enough for three blocks. The rare card pays, and is referred, in the first and in the last.
    rows = [{"id": str(i), "inputs": {"card": f"c{i % 999}", "amount": 1}} for i in range(8400)]
    for i in (7, 8300):
        rows[i]["inputs"] = {"card": "rare", "amount": 5000}
    decide(tael, folder, *rows, flags=state)
    server = serve(folder, *state)

    def found(query):
        ids, page = [], {"next": ""}
        while "next" in page:
            page = server.get(f"/console/records/pay?{query}&from={page['next']}").json()
            ids += [each["record"]["id"] for each in page["cases"]]
        return ids

    def counts():
        return count_in(whole(server, "/console/history/pay")), whole(server, "/console/queue/pay")[
            "open"
        ]

    for _ in ("before the log is summed up", "and after"):
        assert found("customer=rare") == found("outcome=review") == ["8300", "7"]
        assert counts() == (8400, 2)
    body = {"id": "new", "inputs": {"card": "c1", "amount": 5000}}
    assert server.post("/v1/decisions/pay", body).status == 200
    assert (found("rule=large"), counts()) == (["new", "8300", "7"], (8401, 3))
    tael("log", "erase", "--customer", "rare", *state)
    assert (found("outcome=review"), counts()) == (["new"], (8399, 1))
    cut_off = records(tael, *state[1:], "--id", "5000")[0]["recorded"]
    wait_until(lambda: tael.attempt("log", "expire", "--before", cut_off, *state).returncode == 0)
    assert counts() == (len(records(tael, *state[1:])) - 1, 1), "all that is left, but one erased"


def test_a_referral_that_another_replica_settled_leaves_the_queue(serve, redis, tmp_path):
    folder, shared = (
        loans.write_folder(tmp_path / "loans"),
        ["--store", "redis", "--redis", redis.url],
    )
    here, there = (serve(folder, "--state", tmp_path / name, *shared) for name in "ab")
    here.post("/v1/decisions/loans", body_of(REQUESTS.iloc[0], id="a", income=90, debt=99))
    assert whole(here, "/console/queue/loans")["open"] == 1
    review = {"id": "a", "outcome": "decline", "by": "Bo", "reason": "-"}
    assert there.post("/v1/reviews/loans", review).status == 200
    assert whole(here, "/console/queue/loans") == {
        "read": 1,
        "cases": [],
        "open": 0,
        "elsewhere": 1,
    }


def test_drift_points_at_what_moved(browser, server):
    with console(browser, server, "operator", "drift") as page:
        for name, verdict in (("income", "action"), ("age", "stable")):
            expect(page.get_by_role("row", name=re.compile(f"^{name} input"))).to_contain_text(
                verdict
            )
        page.get_by_role("button", name="channel").click()
        assert len(plotted(page.locator("#chosen"), "channel")["Latest"]) == 3
        assert "person-" not in page.content() and "example.org" not in page.content()
        photograph(page, "drift")


def test_a_key_sees_only_its_own_tenants_records(server):
    def tenants_seen(key):
        found = server.get("/console/records/loans?customer=shared", headers=bearer(key)).json()
        return {each["record"]["tenant"] for each in found["cases"]}

    for key in ("auditor", "operator"):
        body = body_of(REQUESTS.iloc[0], id="same", time=LATER, customer="shared")
        assert server.post("/v1/decisions/loans", body, headers=bearer(key)).status == 200
    assert (tenants_seen("auditor"), tenants_seen("operator")) == ({"shop"}, {"shop", "bank"})
    drift = server.get("/console/drift/loans", headers=bearer("auditor")).json()
    assert drift["baseline"]["records"] < 50
    assert count_in(whole(server, "/console/history/loans", "auditor")) < 100
    waiting = whole(server, "/console/queue/loans", "auditor")["cases"]
    assert {each["record"]["tenant"] for each in waiting} <= {"shop"}
    assert ",default," not in whole(server, "/console/export/loans", "auditor")["csv"]
    for query in ("records/loans?from=x", "history/loans?since=May", "queue/loans?skip=-1"):
        server.get(f"/console/{query}", headers=bearer("auditor")).error(400)
    server.get("/console/changes/loans?old=..&new=..", headers=bearer("auditor")).error(404)
    for route in ("history", "records", "export", "queue", "drift", "policy", "changes"):
        server.get(f"/console/{route}/loans").error(401)
        server.get(f"/console/{route}/loans", headers=bearer("clerk")).error(403)
        server.get(f"/console/{route}/absent", headers=bearer("auditor")).error(404)
    assert "'records'" in server.get(
        "/console/drift/loans?records=0", headers=bearer("auditor")
    ).error(400)
    server.get("/console/..%2Fstate.db").error(404)


def test_without_keys_the_log_is_for_this_machine_alone(browser, serve, tmp_path):
    server = serve(loans.write_folder(tmp_path / "loans"), "--state", tmp_path / "state")
    for headers in ({"Host": "elsewhere.example"}, {"X-Forwarded-For": "192.0.2.1"}):
        server.get("/console/records/loans", headers=headers).error(403)
    with console(browser, server) as page:
        for name, text in [
            ("Overview", "No decisions in this period"),
            ("Decisions", "No record matches."),
            ("Reviews", "No referral is waiting."),
            ("Versions", "only one version"),
            ("Shadow", "No shadow ran"),
            ("Drift", "too few records"),
        ]:
            page.get_by_role("link", name=name, exact=True).click()
            expect(page.locator(".empty")).to_contain_text(text)


def test_a_server_of_models_has_only_its_own_page(browser, serve, tmp_path):
    write_scale(tmp_path / "scale.onnx")
    server = serve(tmp_path / "scale.onnx")
    with console(browser, server, tab="search") as page:
        expect(page.get_by_role("link")).to_have_text(["Server"])
        expect(page.get_by_role("cell", name="scale")).to_be_visible()
        server.stop()
        expect(page.get_by_role("alert")).to_have_text("The server does not answer.")
