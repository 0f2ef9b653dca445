"""Reviews and outcomes: each is recorded once, and all that reaches a record reaches them."""

import hashlib
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from decisions import bytes_in, decide, make_folder, records, replayed

pytestmark = pytest.mark.sanitized

FOLDER = """
    name: pay
    customer: card
    inputs: {card: string, amount: number}
    rules:
      - {when: amount > 1000, then: decline, reason: too_large}
      - {when: amount > 100, then: review}
    otherwise: approve
    service: {keep_ids: 1h}
"""


@pytest.fixture
def folder(tmp_path):
    return make_folder(tmp_path / "pay", FOLDER)


def bearer(key):
    return {"Authorization": f"Bearer {key}"} if key else {}


def pay(server, id, amount=500, card="card-1", key=None):
    body = {"id": id, "inputs": {"card": card, "amount": amount}}
    reply = server.post("/v1/decisions/pay", body, headers=bearer(key))
    assert reply.status == 200, reply.body
    return reply.json()


def review(server, id, key=None, **changes):
    body = {"id": id, "outcome": "approve", "by": "ann", "reason": "payslips seen"} | changes
    return server.post("/v1/reviews/pay", body, headers=bearer(key))


def outcome(server, id, key=None, **changes):
    return server.post("/v1/outcomes/pay", {"id": id, "label": 1} | changes, headers=bearer(key))


def shown(tael, *flags):
    text = tael("log", "show", *flags).stdout
    return json.loads("[" + text.replace("}\n{", "},{") + "]")


def race(servers, ids):
    """Eight reviewers go for each case at once. Returns who won each."""

    def attempt(turn):
        id, reviewer = turn
        reply = review(servers[reviewer % len(servers)], id, by=f"reviewer-{reviewer}")
        assert reply.status in (200, 409), reply.body
        return reply.status == 200 and (id, f"reviewer-{reviewer}")

    with ThreadPoolExecutor(8) as pool:
        winners = list(filter(None, pool.map(attempt, [(i, r) for i in ids for r in range(8)])))
    assert sorted(id for id, _ in winners) == sorted(ids)
    return dict(winners)


def test_a_review_joins_the_chain_and_leaves_the_first_answer(tael, serve, folder, tmp_path):
    state = tmp_path / "state"
    server = serve(folder, "--state", state)
    first = pay(server, "a")
    settled = review(server, "a").json()
    assert settled.items() >= {"outcome": "approve", "was": "review", "added": True}.items()
    assert review(server, "a").json() == settled | {"added": False}
    assert "as 'approve' by 'ann'" in review(server, "a", by="bob").error(409)
    assert pay(server, "a") == first

    pay(server, "b", 5000)
    assert review(server, "b").json()["was"] == "decline"
    assert outcome(server, "a", kind="default", amount=12.5, time="2026-05-01").json()["added"]
    assert outcome(server, "a").json().items() >= {"added": False, "amount": 12.5}.items()
    assert "with the label 1" in outcome(server, "a", amount=13).error(409)
    answer, person, fate = shown(tael, "a", "--state", state)
    assert first.items() <= answer.items()
    assert (person["entry"], person["by"], person["reason"]) == ("review", "ann", "payslips seen")
    assert (fate["label"], fate["kind"], fate["amount"]) == (1, "default", 12.5)
    assert [each["id"] for each in records(tael, state, "--reviews")] == ["a", "b"]
    assert "sound: 2 records" in tael("log", "verify", "--state", state).stdout
    assert replayed(tael, state) == ["same", "same"]

    server.stop()
    tael("log", "repair", "--state", state)
    tael("log", "backup", tmp_path / "backup", "--state", state)
    review(serve(folder, "--state", tmp_path / "backup"), "a", by="bob").error(409)


def test_an_approval_by_a_reviewer_is_priced_as_it_would_have_been(tael, serve, tmp_path):
    priced = """
    lists: {staff: []}
    features: {seen: {count: payments, by: card, window: 1d}}
    tables: {rate: [["[0, 1000]", 0.1]]}
    outputs:
      fee:
        value: "card in lists.staff ? 0 : tables.rate[amount] * amount + seen"
        when: outcome == 'approve'
    """
    state = ["--state", tmp_path / "state"]
    server = serve(make_folder(tmp_path / "old", FOLDER + priced), *state)
    for id, amount in [("a", 500), ("b", 600), ("c", 700), ("large", 5000)]:
        pay(server, id, amount)
    assert server.post("/v1/lists/pay/staff", {"add": ["card-1"]}).status == 200
    pay(server, "staff")
    for number in ("0.2", "0.3"):  # So that the first version is no longer in service.
        later = make_folder(tmp_path / number, FOLDER + priced.replace("0.1", number))
        tael("deploy", later, "--to", f"127.0.0.1:{server.ports['http']}")

    assert review(server, "a").json()["outputs"] == {"fee": 51}
    assert review(server, "a").json()["outputs"] == {"fee": 51}
    assert review(server, "staff").json()["outputs"] == {"fee": 0}
    assert review(server, "large").json()["outputs"] == {"fee": None}
    assert "outputs" not in review(server, "c", outcome="decline").json()
    tael("review", "b", "--outcome", "approve", "--by", "ann", "--reason", "seen", *state)
    assert shown(tael, "b", *state)[1]["outputs"] == {"fee": 62}


def test_what_cannot_be_a_review_or_an_outcome_is_refused(tael, serve, folder, tmp_path):
    server = serve(folder, "--state", tmp_path / "state")
    pay(server, "a")
    for changes, message in [
        ({"outcome": "aprove"}, "'approve' and 'decline'"),
        ({"outcome": "review"}, "'approve' and 'decline'"),
        ({"by": " "}, "'by'"),
        ({"reason": None}, "lacks 'reason'"),
        ({"reason": "x" * 9000}, "8192"),
        ({"resaon": "x"}, "no 'resaon'"),
    ]:
        assert message in review(server, "a", **changes).error(400)
    for changes in [{"label": "bad"}, {"label": 2}, {"time": "May"}, {"amount": "12"}]:
        assert f"'{next(iter(changes))}'" in outcome(server, "a", **changes).error(400)
    assert "'nobody'" in review(server, "nobody").error(404)
    server.post("/v1/outcomes/other", {"id": "a", "label": 1}).error(404)
    body = {"id": "a", "outcome": "approve", "by": "ann", "reason": "-"}
    server.post("/v1/reviews/pay", body, headers={"X-Forwarded-For": "192.0.2.1"}).error(403)
    assert records(tael, tmp_path / "state", "--reviews", "--outcomes") == []


def test_two_reviewers_cannot_both_settle_a_case(tael, serve, folder, tmp_path):
    server = serve(folder, "--state", tmp_path / "state")
    ids = [pay(server, f"case-{i}")["id"] for i in range(12)]
    winners = race([server], ids)
    logged = records(tael, tmp_path / "state", "--reviews")
    assert sorted((each["id"], each["by"]) for each in logged) == sorted(winners.items())

    flags = ["--outcome", "decline", "--by", "cy", "--reason", "no", "--state", tmp_path / "state"]
    assert "settled already" in tael.refusal("review", "case-0", *flags)
    pay(server, "late")
    assert json.loads(tael("review", "late", *flags).stdout)["added"]
    assert "by 'cy'" in review(server, "late").error(409)


def test_nor_can_they_on_two_replicas(tael, serve, folder, redis, tmp_path):
    shared = ["--store", "redis", "--redis", redis.url]
    make_folder(folder, FOLDER + "    outputs: {limit: 2 * amount}")
    servers = [serve(folder, "--state", tmp_path / name, *shared) for name in "ab"]
    both = ["--state", tmp_path / "a", "--state", tmp_path / "b"]
    ids = [pay(servers[i % 2], f"case-{i}", card=f"card-{i}")["id"] for i in range(12)]
    winners = race(servers, ids)
    logged = records(tael, *both[1:], "--reviews")
    assert sorted((each["id"], each["by"]) for each in logged) == sorted(winners.items())

    # Only the first replica has this decision, and only the second its review.
    pay(servers[0], "far", card="card-far")
    assert [outcome(server, "far").json()["added"] for server in servers[::-1]] == [True, False]
    outcome(servers[0], "far", label=0).error(409)
    assert review(servers[1], "far").json().items() >= {"was": "review", "outputs": None}.items()
    assert [each.get("entry") for each in shown(tael, "far", *both)] == [None, "outcome", "review"]
    flags = ["far", "--outcome", "decline", "--by", "cy", "--reason", "no", *both]
    assert "--redis" in tael.refusal("review", *flags)
    assert "another replica" in tael.refusal("review", *flags, *shared)

    before = set(redis("KEYS", "*").split())
    tael("log", "erase", "--customer", "card-far", *both)
    gone = sorted(key[:7] for key in before - set(redis("KEYS", "*").split()))
    assert gone == [b"tael:c:"] + 3 * [b"tael:i:"], "the customer, the answer and the two claims"
    assert all(b'"far"' not in bytes_in(tmp_path / name) for name in "ab")

    pay(servers[0], "outage")
    redis.freeze()
    review(servers[0], "outage").error(503)
    redis.thaw()
    assert review(servers[0], "outage").status == 200


def test_each_needs_its_own_right_and_reaches_one_tenant(tael, serve, folder, tmp_path):
    keys = {
        "shop": {"clerk": ["score", "audit"], "ann": ["review"], "ledger": ["outcome"]},
        "bank": {"teller": ["score", "review"], "chief": ["review", "admin"]},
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
    state = ["--state", tmp_path / "state"]
    server = serve(folder, *state, "--tenants", tmp_path / "tenants.yaml")
    for id, key in [("a", "clerk"), ("a", "teller"), ("b", "clerk")]:
        pay(server, id, key=key)
    assert "'review'" in review(server, "a", "clerk").error(403)
    assert "'outcome'" in outcome(server, "a", "ann").error(403)
    review(server, "b", "teller").error(404)
    review(server, "b", "teller", tenant="shop").error(403)
    overseen = review(server, "b", "chief", tenant="shop").json()
    assert (overseen["tenant"], overseen["key"]) == ("shop", "bank")
    assert [review(server, "a", key).json()["added"] for key in ("ann", "teller")] == [True, True]
    assert outcome(server, "a", "ledger").json()["tenant"] == "shop"
    assert "--tenant" in tael.refusal("outcomes", "-", *state, stdin=b"id,label\na,0\n")

    tael("log", "erase", *state, "--customer", "card-1", "--tenant", "shop")
    left = records(tael, state[1], "--reviews", "--outcomes")
    assert [each["tenant"] for each in left if "erased" not in each] == ["bank"]


def test_they_are_encrypted_erased_and_expired(tael, serve, folder, tmp_path):
    (tmp_path / "key").write_text("ab" * 32)
    for name, key in [("plain", []), ("sealed", ["--key-file", tmp_path / "key"])]:
        state = ["--state", tmp_path / name, *key]
        server = serve(folder, *state)
        for id in ("gone", "stays"):
            pay(server, id, card=f"card-{id}")
            assert review(server, id, reason=f"reason-{id}").status == 200
            assert outcome(server, id, kind=f"kind-{id}").status == 200
        tael("log", "erase", *state, "--customer", "card-gone")
        review(server, "gone").error(404)
        server.stop()
        stored = bytes_in(tmp_path / name)
        assert b"reason-gone" not in stored and b"kind-gone" not in stored
        assert (b"reason-stays" in stored) == (b"kind-stays" in stored) == (not key)
        assert shown(tael, "stays", *state)[1]["reason"] == "reason-stays"
        tael("log", "verify", *state)

    brief = make_folder(tmp_path / "brief", FOLDER.replace("1h", "1s"))
    state = ["--state", tmp_path / "old"]
    decide(tael, brief, {"id": "a", "inputs": {"card": "c", "amount": 500}}, flags=state)
    tael("review", "a", "--outcome", "approve", "--by", "ann", "--reason", "reason-old", *state)
    time.sleep(1.1)
    tael("log", "expire", "--before", "1s", *state)
    assert b"reason-old" not in bytes_in(tmp_path / "old")
    tael("log", "verify", *state)


def test_a_file_of_outcomes_is_recorded_once(tael, folder, tmp_path):
    rows = [{"id": f"r{i}", "inputs": {"card": "c", "amount": 1}} for i in range(300)]
    decide(tael, folder, *rows[:200], flags=["--state", tmp_path / "a"])
    decide(tael, folder, *rows[200:], flags=["--state", tmp_path / "b"])
    both = ["--state", tmp_path / "a", "--state", tmp_path / "b"]

    def send(text, *flags):
        return tael.attempt("outcomes", "-", *both, *flags, stdin=text.encode())

    table = "id,label\n" + "".join(f"r{i},{int(i % 7 == 0)}\n" for i in range(1, 300)) + "r0,\n"
    assert "line 302: the label 'x'" in send(table + "r0,x\n").stderr
    assert send(table).stdout == "recorded 299 outcomes; 1 with no label\n"
    assert send(table).stdout == "recorded 0 outcomes; 299 known already; 1 with no label\n"

    later = "ref;state;on;lost\nr0;Paid;;\nr1;Default;2026-05-01;1.234,5\nr999;Paid;;\n"
    flags = ["--id", "ref", "--label", "state", "--time", "on", "--amount", "lost", "--positive"]
    assert "no row has the label 'defualt'" in send(later, *flags, "defualt").stderr
    done = send(later, *flags, "default")
    assert (done.returncode, done.stdout) == (3, "recorded 1 outcome; 2 refused\n")
    assert "line 3: the case has another outcome" in done.stderr and "'r999'" in done.stderr
    assert "taken as good: 'Paid'" in done.stderr
    send(later, *flags, "default", "--replace")
    _, first, second = shown(tael, "r1", *both)
    assert (first["label"], second["label"], second["replaces"]) == (0, 1, 0)
    assert (second["amount"], second["time"]) == (1234.5, "2026-05-01T00:00:00Z")
    assert "sound: 200 records" in tael("log", "verify", *both).stdout

    assert "not a state folder" in tael.refusal("outcomes", "-", "--state", tmp_path / "c")
    assert not (tmp_path / "c").exists()


def test_the_bad_label_is_found_however_it_was_typed(tael, folder, tmp_path):
    state = ["--state", tmp_path / "state"]
    labels = ["défaut", "DÉFAUT", "Défaut.", "de\u0301faut", "sans défaut"]
    requests = [{"id": f"r{i}", "inputs": {"card": "c", "amount": 1}} for i in range(len(labels))]
    decide(tael, folder, *requests, flags=state)
    table = "id,label\n" + "".join(f"r{i},{label}\n" for i, label in enumerate(labels))
    tael("outcomes", "-", "--positive", "défaut", *state, stdin=table.encode())
    assert [each["label"] for each in records(tael, state[1], "--outcomes")] == [1, 1, 1, 1, 0]


def test_ids_that_a_data_frame_saved_as_floats_still_match(tael, folder, tmp_path):
    state = ["--state", tmp_path / "state"]
    decide(tael, folder, {"id": 1006, "inputs": {"card": "c", "amount": 1}}, flags=state)
    table = tmp_path / "table.csv"
    table.write_text("id,label,sex\n1006.0,0,f\n")
    flags = ["--labels", table, "--groups", table, "--by", "sex"]
    found = json.loads(tael("report", *state, *flags).stdout)
    assert (found["labelled"], found["groups"][0]["groups"][0]["group"]) == (1, "f")
    tael("outcomes", table, *state)
    assert records(tael, state[1], "--outcomes")[0]["id"] == "1006"
