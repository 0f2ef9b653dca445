"""The console, in headless Chromium."""

import hashlib
import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import loans
import numpy as np
import pandas as pd
import pytest
from browsers import photograph, watched_page
from playwright.sync_api import expect
from served_models import write_scale
from servers import PATIENCE, Servers, json_request

pytestmark = pytest.mark.sanitized
expect.set_options(timeout=1000 * PATIENCE)

KEYS = {
    "shop": {"clerk": ["read", "score"], "auditor": ["read", "score", "audit"]},
    "bank": {"operator": ["read", "score", "audit", "admin"]},
}
REQUESTS = pd.concat(
    [loans.make_requests(350), loans.make_requests(350, 1, 38, "2026-03-04")], ignore_index=True
)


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
            root / "served", "--state", root / "state", "--tenants", root / "tenants.yaml"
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
        page.get_by_role("link", name="Log").click()
        expect(page.get_by_role("alert")).to_contain_text("lacks the right 'audit'")
        page.get_by_role("button", name="Forget key").click()
        expect(page.get_by_label("API key")).to_be_visible()
        assert page.evaluate("sessionStorage.length + localStorage.length") == 0


def test_the_overview_follows_the_traffic(browser, server):
    def call(number):
        rows = json_request(x=np.ones((3, 3), np.float32))
        assert server.infer("scale", rows, headers=bearer("clerk")).status == 200
        body = body_of(REQUESTS.iloc[number], id=f"live-{number}")
        return server.post("/v1/decisions/loans", body, headers=bearer("clerk")).json()["version"]

    with console(browser, server, "clerk") as page:
        model = page.get_by_role("row").filter(has_text="scale").get_by_role("cell")
        expect(model.last).to_have_text("0")
        with ThreadPoolExecutor(4) as pool:
            (version,) = set(pool.map(call, range(40)))
        expect(model.last).to_have_text("40")
        expect(model.nth(2)).to_have_text("ready")
        expect(page.get_by_role("row").filter(has_text=version[:12])).to_contain_text("live")
        expect(page.get_by_role("row").filter(has_text="shop")).to_contain_text(
            re.compile("gold10 s.*100.00%")
        )
        expect(page.locator("figure", has_text="loans: time by stage")).to_contain_text("record")
        expect(page.locator("figure", has_text="scale: time by stage")).to_contain_text("queue")
        expect(page.locator("figure", has_text="rows in a batch")).to_contain_text("3–4: 100%")
        heights = page.locator("polyline").first.get_attribute("points").split()[1::2]
        assert min(map(float, heights)) < 100, "the rate never left the axis"
        photograph(page, "overview")


def test_the_form_decides_and_charts_the_reasons(browser, server):
    with console(browser, server, "auditor", "decide") as page:
        fill_form(page, income=20, age=25)
        reasons = page.locator(".reasons tr")
        expect(page.locator("#result .figures")).to_contain_text("decline")
        # Against the means of the bins, which are -5 points for both.
        expect(reasons).to_have_text([f"1. Income {loans.MARKUP}35", "2. Age15"])
        widths = [bar.bounding_box()["width"] for bar in page.locator(".reasons i").all()]
        assert widths[1] / widths[0] == pytest.approx(15 / 35, abs=0.01)
        photograph(page, "decide")

        fill_form(page, income=70, age=40)
        expect(page.locator("#result")).to_contain_text("Fallback: fixed_outcome")
        fill_form(page, time="noon")
        expect(page.get_by_role("alert")).to_contain_text("'time'")

    with console(browser, server, "clerk", "decide") as page:
        fill_form(page, income=20, age=25)
        expect(page.locator(".reasons tr")).to_have_count(2)
        expect(page.locator("#result")).to_contain_text("lacks the right 'audit'")


def test_a_copied_request_is_sent_as_it_was_and_a_draft_is_kept(browser, server):
    body = body_of(REQUESTS.iloc[0], id="copied", customer="a\nb", email="")
    assert server.post("/v1/decisions/loans", body, headers=bearer("auditor")).status == 200
    with console(browser, server, "auditor", "decide") as page:
        page.get_by_role("button", name="Copy the latest request").click()
        expect(page.get_by_label("customer")).to_have_value("ab")
        page.get_by_label("age").fill("33")
        page.get_by_role("link", name="Log").click()
        page.get_by_role("link", name="Decide").click()
        with page.expect_request("**/v1/decisions/loans") as sent:
            page.get_by_role("button", name="Decide").click()
        inputs = sent.value.post_data_json["inputs"]
        assert (inputs["customer"], inputs["email"], inputs["age"]) == ("a\nb", "", 33)
        fill_form(page, age=2**53 + 1)
        expect(page.get_by_role("alert")).to_contain_text("too large")


def test_a_record_shows_a_scores_decimals_and_cuts_a_long_value(browser, server):
    record = {"id": "1", "version": "v", "outcome": "decline", "reasons": []}
    record |= {"scores": {"risk": {"points": 509.96}}, "features": {"sample": "A" * 5000}}
    show = """async (record) => {
        const {recordView} = await import(new URL('record.js', document.scripts[0].src));
        return [...recordView(record).querySelectorAll('.figures, td')].map((e) => e.textContent);
    }"""
    with console(browser, server, "clerk") as page:
        scores, _, sample = page.evaluate(show, record)
    assert "509.96" in scores and len(sample) == 40


def test_the_overview_counts_requests_that_got_no_decision(browser, server):
    assert server.post("/v1/decisions/loans", {"inputs": {}}, headers=bearer("clerk")).error(400)
    with console(browser, server, "clerk") as page:
        expect(page.get_by_text("loans: no decision")).to_be_visible()


def test_the_log_is_searched_newest_first(browser, server):
    def search(**values):
        for name in ("Request id", "Customer", "Outcome"):
            page.get_by_label(name).fill(values.get(name.split()[-1].lower(), ""))
        page.get_by_role("button", name="Search", exact=True).click()

    with console(browser, server, "operator", "log") as page:
        found = page.locator("#records button.link", has_text="=r")
        own = REQUESTS.id[REQUESTS.customer == "person-7"][::-1]
        assert 25 < len(own) < 45
        search(customer="person-7")
        page.get_by_role("button", name="Search older records").click()
        expect(found).to_have_text(list(own))

        declined = own[loans.expected(REQUESTS).outcome == "decline"]
        search(customer="person-7", outcome="decline")
        expect(found).to_have_text(list(declined))
        found.last.click()
        expect(page.locator("#result")).to_contain_text(f"{declined.iloc[-1]}, by version")
        photograph(page, "log")

        search(id="nobody & nothing")
        expect(page.locator("#records")).to_have_text("No record matches.")
        search(id=REQUESTS.id[3])
        page.get_by_role("button", name="Copy to the form").click()
        expect(page.get_by_label("email")).to_have_value(REQUESTS.email[3])


def test_drift_points_at_what_moved(browser, server):
    with console(browser, server, "operator", "drift") as page:
        for name, verdict in (("income", "action"), ("age", "stable")):
            expect(page.get_by_role("row", name=re.compile(f"^{name} input"))).to_contain_text(
                verdict
            )
        page.get_by_role("button", name="channel").click()
        expect(page.locator("#chosen")).to_contain_text(loans.MARKUP)
        assert "person-" not in page.content() and "example.org" not in page.content()
        photograph(page, "drift")


def test_a_key_sees_only_its_own_tenants_records(server):
    def tenants_seen(key):
        found = server.get("/console/records/loans?customer=shared", headers=bearer(key)).json()
        return {record["tenant"] for record in found["records"]}

    for key in ("auditor", "operator"):
        body = body_of(REQUESTS.iloc[0], id="same", customer="shared")
        assert server.post("/v1/decisions/loans", body, headers=bearer(key)).status == 200
    assert (tenants_seen("auditor"), tenants_seen("operator")) == ({"shop"}, {"shop", "bank"})
    drift = server.get("/console/drift/loans", headers=bearer("auditor")).json()
    assert drift["baseline"]["records"] < 50
    for route in ("records", "drift"):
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
    with console(browser, server, tab="drift") as page:
        expect(page.locator("#drift")).to_contain_text("too few records")
        page.set_viewport_size({"width": 400, "height": 700})
        page.get_by_role("link", name="Log").click()
        expect(page.locator("#records")).to_have_text("No record matches.")


def test_a_server_of_models_has_only_an_overview(browser, serve, tmp_path):
    write_scale(tmp_path / "scale.onnx")
    server = serve(tmp_path / "scale.onnx")
    with console(browser, server, tab="log") as page:
        expect(page.get_by_role("link")).to_have_text(["Overview"])
        expect(page.get_by_role("cell", name="scale")).to_be_visible()
        server.stop()
        expect(page.get_by_role("alert")).to_have_text("The server does not answer.")
