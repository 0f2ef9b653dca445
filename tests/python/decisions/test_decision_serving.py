"""Decisions in the server: routes, tenants, the service contract, and changes of version."""

import hashlib
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from decisions import (
    CREDIT,
    PAYMENTS,
    Traffic,
    ask,
    decide,
    forest,
    make_folder,
    post,
    records,
    replayed,
)
from servers import wait_until

pytestmark = pytest.mark.sanitized

STRICTER = PAYMENTS.replace("amount > 1000", "amount > 10")


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


def change(server, action, **body):
    reply = server.post(f"/v1/decisions/pay/{action}", body)
    assert reply.status == 200, reply.body
    return reply.json()


def test_the_server_and_the_command_give_one_answer(tael, serve, tmp_path, state):
    shutil.copytree(CREDIT, tmp_path / "all/lending")
    shutil.copy(CREDIT / "model.json", tmp_path / "all/plain.json")
    make_folder(tmp_path / "all/unnamed", "inputs: {x: number}\notherwise: fine")
    server = serve(tmp_path / "all", "--state", state)
    request = (CREDIT / "request.json").read_bytes()
    served = server.post("/v1/decisions/credit", request)
    assert served.body.decode() + "\n" == tael("decide", CREDIT, "-", stdin=request).stdout
    assert server.post("/v1/decisions/credit", request).body == served.body

    assert [each["name"] for each in server.get("/v1/decisions").json()] == ["credit", "unnamed"]
    assert server.get("/v2/models/plain/ready").status == 200
    assert "no decision 'lending'" in server.post("/v1/decisions/lending", request).error(404)
    other = request.replace(b"c-0007", b"c-0008")
    assert "other inputs" in server.post("/v1/decisions/credit", other).error(409)
    for body in (
        b"",
        b"[]",
        b'{"x": 1}',
        b'{"inputs": {"x": 1}, "deadline": 1}',
        b'{"id": "", "inputs": {"x": 1}}',
    ):
        assert server.post("/v1/decisions/unnamed", body).error(400)
    assert len(records(tael, state)) == 1
    assert "another process" in tael.refusal("decide", CREDIT, "-", "--state", state, stdin=request)


def test_one_id_sent_at_once_is_decided_once(tael, serve, tmp_path, state):
    server = serve(make_folder(tmp_path / "pay", PAYMENTS), "--state", state)
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda i: ask(server, str(i // 8), card="a", amount=1), range(160)))
    assert all(answer == answers[i // 8 * 8] for i, answer in enumerate(answers))
    assert [record["features"]["seen"] for record in records(tael, state)] == list(range(1, 21))


def test_tenants_metrics_and_traces(tael, serve, collector, tmp_path, state):
    def key(text):
        return hashlib.sha256(text.encode()).hexdigest()

    tenants = [
        {"name": "shop", "keys": [{"sha256": key("s")}]},
        {"name": "slow", "rate": 0.001, "keys": [{"sha256": key("t")}]},
    ]
    (tmp_path / "tenants.yaml").write_text(json.dumps({"tenants": tenants}))
    url, spans = collector
    flags = ["--tenants", tmp_path / "tenants.yaml", "--otlp-url", url, "--trace-rate", 0]
    folder = make_folder(tmp_path / "pay", PAYMENTS + "    tenants: separate")
    server = serve(folder, "--state", state, *flags, "--log-level", "debug")
    body = {"id": "private-id", "inputs": {"card": "private-card", "amount": 2000}}

    def send(secret, path="/v1/decisions/pay", **headers):
        return server.post(path, body, headers={"X-API-Key": secret} | headers)

    assert send("wrong").status == 401 and send("s", "/v1/decisions/pay/rollback").status == 403
    version = send("s", traceparent=f"00-{'a' * 32}-{'b' * 16}-01").json()["version"]
    assert send("s").json()["outputs"]["seen"] == 1
    assert send("t").json()["outputs"]["seen"] == 1
    wait_until(lambda: send("t").status == 429)
    metrics = server.metrics(headers={"X-API-Key": "s"})
    assert (
        metrics[f'tael_decisions_total{{decision="pay",version="{version}",outcome="decline"}}']
        == 2
    )
    assert metrics['tael_decision_stage_seconds_count{decision="pay",stage="record"}'] == 2
    assert metrics['tael_tenant_request_seconds_count{tenant="shop",tier="bronze"}'] == 2
    server.stop()

    logged = records(tael, state)
    assert [(r["tenant"], r.get("trace_id")) for r in logged] == [
        ("shop", "a" * 32),
        ("slow", None),
    ]
    stages = ["queue", "inputs", "lookups", "windows", "models", "rules", "reasons", "record"]
    assert [span["name"] for span in spans] == ["decide", *stages]
    times = [int(span[f"{end}TimeUnixNano"]) for span in spans[1:] for end in ("start", "end")]
    assert times == sorted(times)
    assert "private" not in server.log + json.dumps(spans)
    assert replayed(tael, state) == ["same"] * 2


SCORED = """
    name: pay
    customer: card
    inputs: {card: string, a: number}
    features: {seen: {count: payments, by: card, window: 1h}}
    models: {risk: risk.json}
    rules:
      - {when: risk.score > 0.5, then: decline, reasons_from: risk}
      - {when: card == 'stolen', then: decline, reason: stolen}
    otherwise: approve
    outputs: {seen: seen}
    service: {on_overload: REMEDY}
"""


@pytest.mark.parametrize(
    ("remedy", "known", "stranger", "thief"),
    [
        ("refuse", None, None, None),
        ("review", "review fixed_outcome", "review fixed_outcome", "review fixed_outcome"),
        ("rules_alone", "approve rules_alone", "approve rules_alone", "decline rules_alone"),
        (
            "[rules_alone, refer]",
            "refer fixed_outcome",
            "refer fixed_outcome",
            "decline rules_alone",
        ),
        ("{cached_score: 1h}", "decline cached_score", None, None),
        ("[{cached_score: 1us}, refer]", *["refer fixed_outcome"] * 3),
    ],
)
def test_each_remedy_is_named_and_replays(
    tael, serve, tmp_path, state, remedy, known, stranger, thief
):
    yaml = SCORED.replace("REMEDY", remedy)
    server = serve(
        make_folder(tmp_path / "pay", yaml, {"risk.json": forest("a")}), "--state", state
    )
    first = ask(server, "first", card="known", a=990)
    for card, expected in [("known", known), ("stranger", stranger), ("stolen", thief)]:
        request = {"id": card, "inputs": {"card": card, "a": 5}}
        reply = server.post("/v1/decisions/pay", request | {"deadline_ms": 0})
        if expected is None:
            assert "overload" in reply.error(503)
            # The refusal used up neither the id nor the event.
            assert ask(server, card, card=card, a=6)["outputs"]["seen"] == 1 + (card == "known")
            continue
        answer = reply.json()
        assert f"{answer['outcome']} {answer['fallback']['used']}" == expected
        assert answer["fallback"]["cause"] == "overload"
        assert server.post("/v1/decisions/pay", request).json() == answer
        if "cached" in expected:
            assert (answer["scores"], answer["reasons"]) == (first["scores"], first["reasons"])
    assert replayed(tael, state) == ["same"] * 4


def test_the_lack_of_a_model_never_declines(serve, tmp_path, state):
    yaml = SCORED.replace("REMEDY", "rules_alone")
    yaml = yaml.replace("otherwise: approve", "otherwise: {then: decline, reason: weak}")
    server = serve(
        make_folder(tmp_path / "pay", yaml, {"risk.json": forest("a")}), "--state", state
    )
    body = {"inputs": {"card": "a", "a": 5}}
    assert server.post("/v1/decisions/pay", body, headers={"Tael-Deadline-Ms": "0"}).error(503)


def test_a_shadow_touches_neither_answer_nor_window(tael, serve, tmp_path, state):
    own_window = "      most: {max: amount, by: card, window: 2h}\n    rules:"
    shadow = make_folder(tmp_path / "next", STRICTER.replace("    rules:", own_window))
    broken = make_folder(
        tmp_path / "broken", PAYMENTS.replace("card: string", "card: string, x: bool")
    )
    flags = ["--state", state, "--shadow", shadow, "--shadow", broken]
    server = serve(make_folder(tmp_path / "pay", PAYMENTS), *flags)
    answers = [ask(server, str(amount), card="a", amount=amount) for amount in (5, 50, 20, 20)]
    assert [(a["outcome"], a["outputs"]["seen"]) for a in answers] == [
        ("approve", n) for n in (1, 2, 3, 3)
    ]
    wait_until(lambda: server.metrics()['tael_shadow_decisions_total{result="failed"}'] == 3)
    server.stop()

    shadowed = records(tael, state, "--shadows")
    assert [record["outcome"] for record in shadowed] == ["approve", "decline", "decline"]
    assert [(r["features"]["seen"], r["features"]["most"]) for r in shadowed] == [
        (1, 5),
        (2, 50),
        (3, 50),
    ]
    assert len(records(tael, state)) == 3 and replayed(tael, state, "--shadows") == ["same"] * 3
    assert (
        serve(tmp_path / "pay", "--state", state).get("/v1/decisions/pay").json()["shadows"] == []
    )


def test_a_canary_keeps_its_customers_as_its_share_grows(serve, tmp_path, state):
    folder = make_folder(tmp_path / "pay", PAYMENTS)
    server = serve(folder, "--state", state)
    make_folder(folder, STRICTER)

    def on_canary(round):
        def is_declined(card):
            return ask(server, f"{round} {card}", card=str(card), amount=50)["outcome"] == "decline"

        with ThreadPoolExecutor(8) as pool:
            return {card for card, yes in enumerate(pool.map(is_declined, range(200))) if yes}

    change(server, "load", **{"as": "canary", "share": 0.2})
    few = on_canary(1)
    assert 25 <= len(few) <= 55 and on_canary(2) == few
    change(server, "load", **{"as": "canary", "share": 0.5})
    assert few < on_canary(3)
    assert "canary" not in change(server, "rollback") and on_canary(4) == set()
    for body in ({"as": "canary"}, {"As": "shadow"}, {"share": 0.1}, {"as": "trial"}):
        assert server.post("/v1/decisions/pay/load", body).error(400)


def test_promoting_and_rolling_back_lose_no_request(tael, serve, tmp_path, state):
    folder = make_folder(tmp_path / "pay", PAYMENTS)
    server, traffic = serve(folder, "--state", state), Traffic()
    old = server.get("/v1/decisions/pay").json()["live"]
    with traffic.at(server):
        make_folder(folder, "inputs: [")
        assert "decision.yaml:1" in server.post("/v1/decisions/pay/load").error(400)
        make_folder(folder, STRICTER)
        for _ in range(3):
            (new,) = change(server, "load", **{"as": "shadow"})["shadows"]
            assert change(server, "promote").items() >= {"live": new, "previous": old}.items()
            traffic.await_more(10)
            assert change(server, "rollback")["live"] == old
            traffic.await_more(10)
    assert "no earlier version" in server.post("/v1/decisions/pay/rollback").error(400)
    server.stop()
    assert set(traffic.statuses) == {200}
    logged = records(tael, state)
    traffic.check(logged)
    assert {record["version"] for record in logged} == {old, new}
    assert set(replayed(tael, state)) == {"same"}

    # A restart undoes no roll-back, though the folder holds the newer version.
    server = serve(folder, "--state", state)
    assert ask(server, "after", card="a", amount=50)["version"] == old
    assert change(server, "load", version=new[:8])["live"] == new
    notes = records(tael, state, "--notes")
    assert [note["live"] for note in notes if "live" in note][-3:] == [new, old, new]


def test_a_polled_folder_goes_live_and_a_broken_one_does_not(serve, tmp_path, state):
    folder = make_folder(tmp_path / "pay", PAYMENTS)
    server = serve(
        folder, "--state", state, "--model-control-mode=poll", "--repository-poll-secs=0.05"
    )
    make_folder(folder, PAYMENTS.replace("amount >", "amuont >"))
    wait_until(lambda: "amuont" in server.log)
    assert post(server, "1", card="a", amount=50).json()["outcome"] == "approve"
    make_folder(folder, STRICTER)
    wait_until(lambda: "previous" in server.get("/v1/decisions/pay").json())
    assert post(server, "2", card="a", amount=50).json()["outcome"] == "decline"


def test_a_shadows_list_feeds_its_own_window_alone(tael, serve, tmp_path, state):
    yaml = (
        PAYMENTS.replace("1h}", "1h, where: card in lists.watched}") + "    lists: {watched: [a]}"
    )
    shadow = make_folder(tmp_path / "next", yaml.replace("[a]", "[a, b]").replace("30d", "9d"))
    server = serve(make_folder(tmp_path / "pay", yaml), "--state", state, "--shadow", shadow)
    assert [ask(server, id, card="b", amount=1)["outputs"]["seen"] for id in "123"] == [0, 0, 0]
    server.stop()
    assert [each["features"]["seen"] for each in records(tael, state, "--shadows")] == [1, 2, 3]


def test_a_cached_score_belongs_to_its_tenant(tael, tmp_path, state):
    yaml = SCORED.replace("REMEDY", "[{cached_score: 1h}, refer]") + "    tenants: separate"
    folder = make_folder(tmp_path / "pay", yaml, {"risk.json": forest("a")})

    def outcome(tenant, a, **limits):
        request = {"inputs": {"card": "1001", "a": a}} | limits
        (answer,) = decide(tael, folder, request, flags=["--state", state, "--tenant", tenant])
        return answer["outcome"]

    assert outcome("north", 5) == "approve"
    assert outcome("south", 5, deadline_ms=0) == "refer"
    assert outcome("south", 990) == "decline"
    assert outcome("north", 990, deadline_ms=0) == "approve"
