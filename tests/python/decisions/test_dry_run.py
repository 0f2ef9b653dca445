"""A dry run answers as a decision would, and changes nothing."""

import hashlib
import json

import pytest
from decisions import PAYMENTS, ask, make_folder, records
from program import ROOT

pytestmark = pytest.mark.sanitized


def dry_run(server, id, path="pay", key=None, **inputs):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    body = {"id": id, "inputs": inputs}
    return server.post(f"/v1/decisions/{path}/dry-run", body, headers=headers)


@pytest.mark.parametrize("store", ["embedded", "redis"])
def test_it_sees_the_windows_and_adds_nothing(tael, serve, tmp_path, request, store):
    flags = ["--state", tmp_path / "state"]
    if store == "redis":
        flags += ["--store", "redis", "--redis", request.getfixturevalue("redis").url]
    server = serve(make_folder(tmp_path / "pay", PAYMENTS), *flags)
    ask(server, "a", card="c", amount=10)
    for id in ("a", "b", "b"):
        tried = dry_run(server, id, card="c", amount=2000).json()
        assert tried["dry_run"] and tried["rules"] == ["large"]
        assert tried["outputs"] == {"seen": 2, "spent": 2010}
    assert ask(server, "b", card="c", amount=2000).items() <= tried.items()
    assert [each["id"] for each in records(tael, tmp_path / "state")] == ["a", "b"]
    assert "must be a number" in dry_run(server, "c", card="c", amount="1").error(400)
    dry_run(server, "c", "other", card="c", amount=1).error(404)


def test_it_can_ask_a_shadow(serve, tmp_path):
    stricter = make_folder(tmp_path / "new", PAYMENTS.replace("1000", "5"))
    server = serve(
        make_folder(tmp_path / "pay", PAYMENTS), "--state", tmp_path / "s", "--shadow", stricter
    )
    (shadow,) = server.get("/v1/decisions/pay").json()["shadows"]
    outcomes = [
        dry_run(server, "a", path, card="c", amount=10).json()["outcome"]
        for path in ("pay", f"pay/versions/{shadow[:8]}")
    ]
    assert outcomes == ["approve", "decline"]
    assert "no version" in dry_run(server, "a", "pay/versions/zz", card="c", amount=1).error(404)


def test_it_sees_a_list_as_edited(serve, tmp_path):
    yaml = (
        PAYMENTS.replace("amount > 1000", "card in lists.blocked") + "    lists: {blocked: [x]}\n"
    )
    server = serve(make_folder(tmp_path / "pay", yaml), "--state", tmp_path / "state")
    assert dry_run(server, "a", card="c", amount=1).json()["outcome"] == "approve"
    assert server.post("/v1/lists/pay/blocked", {"add": ["c"]}).status == 200
    assert dry_run(server, "a", card="c", amount=1).json()["outcome"] == "decline"


def test_it_samples_a_graph_as_a_decision_does(serve, tmp_path):
    server = serve(ROOT / "examples/fraud", "--state", tmp_path / "state")
    payment = {"card": "c", "terminal": "t", "amount": 40}
    for day in (1, 2):
        ask(server, f"p{day}", "fraud", **payment, time=f"2025-03-0{day}T12:00:00Z")
    payment |= {"amount": 90, "time": "2025-03-03T12:00:00Z"}
    tried = [dry_run(server, "p3", "fraud", **payment).json() for _ in range(2)]
    assert tried[0] == tried[1]
    assert ask(server, "p3", "fraud", **payment).items() <= tried[0].items()


def test_it_shows_no_more_than_the_caller_may_see(serve, tmp_path):
    keys = {
        "shop": {"till": ["score"], "analyst": ["score", "audit"]},
        "bank": {"other": ["score"]},
    }
    tenants = [
        {
            "name": tenant,
            "keys": [
                {"sha256": hashlib.sha256(key.encode()).hexdigest(), "rights": rights}
                for key, rights in own.items()
            ],
        }
        for tenant, own in keys.items()
    ]
    (tmp_path / "tenants.yaml").write_text(json.dumps({"tenants": tenants}))
    folder = make_folder(tmp_path / "pay", PAYMENTS + "    tenants: separate\n")
    server = serve(folder, "--state", tmp_path / "state", "--tenants", tmp_path / "tenants.yaml")
    body = {"inputs": {"card": "c", "amount": 1}}
    assert server.post("/v1/decisions/pay", body, headers={"Authorization": "Bearer till"}).json()
    dry_run(server, "a", card="c", amount=1).error(401)
    tried = {
        key: dry_run(server, "a", key=key, card="c", amount=1).json()
        for key in ("till", "analyst", "other")
    }
    assert [each["outputs"]["seen"] for each in tried.values()] == [2, 2, 1]
    assert ["features" in each for each in tried.values()] == [False, True, False]
