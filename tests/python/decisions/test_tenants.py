"""Whose events a window counts, whose ids are whose, and whom an erasure reaches."""

import json
import subprocess

import pytest
from decisions import PAYMENTS, decide, make_folder, records
from program import ROOT

pytestmark = pytest.mark.sanitized


class Shop:
    """One decision, served to the tenants a and b with one setting of `tenants` after another."""

    def __init__(self, serve, root, store, url):
        self.serve, self.root, self.server = serve, root, None
        (root / "tenants.yaml").write_text("tenants: [{name: a}, {name: b}]")
        self.flags = ["--state", root / "state", "--store", store, "--redis", url]

    def start(self, tenants):
        if self.server:
            self.server.stop()
        folder = make_folder(self.root / "pay", f"{PAYMENTS}    tenants: {tenants}")
        self.server = self.serve(folder, *self.flags, "--tenants", self.root / "tenants.yaml")
        if "--redis" in self.flags:  # A fleet's version changes only when it is asked to.
            assert self.server.post("/v1/decisions/pay/load").status == 200

    def send(self, route, tenant, id, amount):
        body = {"id": id, "inputs": {"card": "1001", "amount": amount}}
        return self.server.post(route, body, headers={"Tael-Tenant": tenant})

    def spent(self, tenant, id, amount):
        return self.send("/v1/decisions/pay", tenant, id, amount).json()["outputs"]["spent"]

    def add(self, tenant, id, amount):
        return self.send("/v1/events/payments", tenant, id, amount).json()["added"]


@pytest.fixture(params=["embedded", "redis"])
def shop(request, serve, tmp_path, redis):
    return Shop(serve, tmp_path, request.param, redis.url)


def test_several_tenants_need_the_folder_to_say(tael, tmp_path):
    folder, state = make_folder(tmp_path / "pay", PAYMENTS), ["--state", tmp_path / "state"]
    (tmp_path / "tenants.yaml").write_text("tenants: [{name: a}, {name: b}]")
    flags = ["--tenants", tmp_path / "tenants.yaml", "--http-port", 0]
    assert "'tenants: separate'" in tael.refusal("serve", folder, *state, *flags)

    row = json.dumps({"inputs": {"card": "c", "amount": 1}}).encode()
    tael("decide", folder, "-", *state, "--tenant", "a", stdin=row)
    assert "'a' and 'b'" in tael.refusal("decide", folder, "-", *state, "--tenant", "b", stdin=row)


def test_separate_tenants_neither_read_nor_move_each_others_windows(shop):
    shop.start("separate")
    assert shop.spent("a", "1", 700) == 700
    assert shop.spent("b", "1", 0) == 0
    assert shop.add("b", "2", 5) and shop.add("a", "2", 10)
    assert [shop.spent(tenant, "3", 1) for tenant in "ab"] == [711, 6]


def test_shared_tenants_count_an_id_once(shop):
    shop.start("shared")
    assert shop.spent("a", "1", 700) == shop.spent("b", "1", 700) == 700
    assert not shop.add("b", "1", 700)
    assert shop.add("b", "2", 10)
    assert shop.spent("a", "2", 10) == 710
    assert shop.spent("b", "3", 1) == 711
    assert shop.send("/v1/decisions/pay", "a", "3", 2).status == 409


def test_events_survive_each_change(shop):
    shop.start("shared")
    assert shop.spent("a", "1", 100) == 100 and shop.add("b", "2", 20)
    shop.start("separate")
    assert [shop.spent("a", "3", 1), shop.spent("b", "4", 2)] == [101, 22]
    assert shop.add("a", "5", 300)
    shop.start("shared")
    assert not shop.add("a", "5", 300) and shop.spent("b", "4", 2) == 22
    assert shop.spent("b", "6", 0) == 423


def test_erasure_reaches_one_tenants_customer(tael, shop, tmp_path):
    shop.start("separate")
    for tenant in "ab":
        shop.spent(tenant, "1", 100)
        shop.add(tenant, "2", 20)
    state = tmp_path / "state"
    tael("log", "erase", "--customer", 1001, "--tenant", "b", "--state", state)
    for kind in ([], ["--events"]):
        assert [("erased" in r, r["tenant"]) for r in records(tael, state, *kind)] == [
            (False, "a"),
            (True, "b"),
        ]
    assert [shop.spent(tenant, "3", 1) for tenant in "ab"] == [121, 1]
    assert not shop.add("a", "2", 20) and shop.add("b", "2", 20)
    shop.server.stop()
    tael("log", "verify", "--state", state)


@pytest.mark.parametrize("tenants", ["separate", "shared"])
@pytest.mark.parametrize("name", ["plain", "fraud"])
def test_the_first_releases_events_survive(tael, tmp_path, name, tenants):
    """Some of them were never in the log: refunds in one, and a graph's history in the other."""
    found = []
    for added in ("", f"\ntenants: {tenants}\n"):
        root = tmp_path / str(len(found))
        root.mkdir()
        archive = ROOT / "tests/releases/0.1.0.tar.xz"
        subprocess.run(["tar", "-xf", archive, "-C", root, f"decisions/{name}"], check=True)
        case = root / "decisions" / name
        with (case / "folder/decision.yaml").open("a") as file:
            file.write(added)
        requests = json.loads((case / "expected.json").read_text())["requests"]
        decide(tael, case / "folder", *requests, flags=["--state", case / "state"])
        found.append([(r.get("features"), r.get("notes")) for r in records(tael, case / "state")])
    assert found[0] == found[1]
