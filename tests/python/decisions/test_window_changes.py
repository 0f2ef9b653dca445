"""A window that is new, edited or back again is built from the stored events before it answers."""

import itertools
import re
import time

import pytest
from decisions import PAYMENTS, Traffic, ask, decide, make_folder, post, records, replayed
from servers import wait_until

pytestmark = pytest.mark.sanitized

ABROAD = """
    name: pay
    event: payments
    inputs: {card: string, land: string, amount: number}
    events: {refunds: {card: string, amount: number}}
    lists: {risky: [XX]}
    features:
      value: {count: payments, by: card, window: 24h, where: land in lists.risky}
    otherwise: approve
    outputs: {value: value}
"""
WINDOW = "{count: payments, by: card, window: 24h, where: land in lists.risky}"


def load(server, folder, yaml):
    make_folder(folder, yaml)
    assert server.post("/v1/decisions/pay/load").status == 200


@pytest.mark.parametrize("store", ["embedded", "redis"])
def test_an_edited_window_has_the_earlier_events(serve, tmp_path, redis, store):
    folder = make_folder(tmp_path / "pay", ABROAD)
    server = serve(folder, "--state", tmp_path / "state", "--store", store, "--redis", redis.url)
    for id, land in enumerate(["XX", "XX", "YY"]):
        ask(server, str(id), card="a", land=land, amount=10)
    server.post("/v1/events/payments", {"inputs": {"card": "a", "land": "XX", "amount": 10}})
    server.post("/v1/events/refunds", {"inputs": {"card": "a", "amount": 7}})
    edits = [
        ("24h", "12h", 3),
        ("[XX]", "[XX, YY]", 4),
        (WINDOW, "{sum: amount, by: card, window: 48h}", 40),
        (WINDOW, "{sum: amount, of: refunds, by: card, window: 1h}", 7),
    ]
    for old, new, value in edits:
        load(server, folder, ABROAD.replace(old, new))
        assert ask(server, new, card="a", land="ZZ", amount=0)["outputs"]["value"] == value
    # The first window is no longer fed, and then comes back.
    ask(server, "meanwhile", card="a", land="XX", amount=0)
    load(server, folder, ABROAD)
    assert ask(server, "back", card="a", land="ZZ", amount=0)["outputs"]["value"] == 4


def test_a_shorter_window_has_the_other_replicas_events(serve, tmp_path, redis):
    folder, shared = (
        make_folder(tmp_path / "pay", ABROAD),
        ["--store", "redis", "--redis", redis.url],
    )
    first, second = (serve(folder, "--state", tmp_path / name, *shared) for name in "ab")
    ask(first, "1", card="a", land="XX", amount=1)
    load(second, folder, ABROAD.replace("24h", "12h"))
    assert ask(second, "2", card="a", land="XX", amount=1)["outputs"]["value"] == 2


def test_a_shorter_window_is_as_complete_as_the_longer_one_was(tael, serve, tmp_path, redis):
    folder = make_folder(tmp_path / "pay", PAYMENTS)
    shared = ["--store", "redis", "--redis", redis.url]
    tael("backfill", folder, "-", *shared, stdin=b"id,card,amount,time\nold,a,1,2023-01-01")
    servers = [serve(folder, "--state", tmp_path / name, *shared) for name in "ab"]
    for id, server in enumerate(servers):
        ask(server, str(id), card="a", amount=10, time="2023-01-08")
    shorter = PAYMENTS.replace("30d", "9d")
    load(servers[0], folder, shorter)
    answer = ask(servers[0], "early", card="a", amount=0, time="2023-01-09")
    assert (answer["outputs"]["spent"], answer["notes"]) == (21, {"spent": "incomplete"})
    answer = ask(servers[0], "later", card="a", amount=0, time="2023-01-10")
    assert answer["outputs"]["spent"] == 20 and "notes" not in answer


def test_no_event_is_missed_or_doubled_while_windows_change_under_load(tael, serve, tmp_path):
    folder, traffic = make_folder(tmp_path / "pay", PAYMENTS), Traffic()
    server = serve(folder, "--state", tmp_path / "state")
    with traffic.at(server):
        for edit in range(5):
            load(server, folder, PAYMENTS.replace("30d}", f"30d, where: amount > -{edit}}}"))
            traffic.await_more(20)
    assert set(traffic.statuses) == {200}
    traffic.check(records(tael, tmp_path / "state"))


def test_a_window_is_complete_only_as_far_back_as_the_records_can_fill_it(tael, tmp_path):
    def notes(yaml, day, **more):
        row = {"card": "a", "amount": 1, "time": f"2023-01-{day:02}"} | more
        folder = make_folder(tmp_path / "pay", yaml)
        return decide(tael, folder, row, flags=["--state", tmp_path / "state"])[0].get("notes", {})

    notes(PAYMENTS, 1)
    assert "spent" not in notes(PAYMENTS.replace("30d", "5d"), 8)
    with_fee = PAYMENTS.replace("card: string", "card: string, fee: number")
    with_fee = with_fee.replace("sum: amount", "sum: fee").replace("30d", "5d")
    assert notes(with_fee, 9, fee=1) == {"spent": "incomplete"}
    assert notes(with_fee, 14, fee=1) == {}


@pytest.mark.parametrize("command", ["decide", "backfill"])
def test_an_optional_input_that_the_records_never_had_leaves_a_gap(tael, tmp_path, command):
    state = ["--state", tmp_path / "state"]
    old = make_folder(
        tmp_path / "old", PAYMENTS.replace("card: string", "card: string, tip: optional number")
    )
    table = b"id,card,amount,tip,time\n1,a,1,2,2022-01-01\n2,a,1,,2023-01-01\n"
    tael(command, old, "-", *state, stdin=table)
    yaml = """
        name: pay
        inputs: {card: string, tip: optional number, fee: optional number, time: timestamp}
        features:
          doubled: 2 * fee
          fees: {sum: doubled, by: card, window: 30d}
          tips: {sum: tip, by: card, window: 30d}
        otherwise: approve
    """
    rows = [{"card": "a", "time": time} for time in ("2023-01-30", "2023-01-31")]
    answers = decide(tael, make_folder(tmp_path / "new", yaml), *rows, flags=state)
    assert [answer.get("notes") for answer in answers] == [{"fees": "incomplete"}, None]


@pytest.mark.parametrize("store", ["embedded", "redis"])
@pytest.mark.parametrize("route", ["decisions/pay", "events/payments"])
def test_a_version_that_could_not_read_a_payment_comes_back_incomplete(
    serve, tmp_path, redis, store, route
):
    folder = make_folder(tmp_path / "pay", PAYMENTS)
    server = serve(folder, "--state", tmp_path / "state", "--store", store, "--redis", redis.url)
    ask(server, "1", card="a", amount=1, time="2022-01-01")
    without_amount = """
        name: pay
        inputs: {card: string, time: optional timestamp}
        features: {seen: {count: payments, by: card, window: 1h}}
        otherwise: approve
    """
    load(server, folder, without_amount)
    assert (
        server.post(f"/v1/{route}", {"inputs": {"card": "a", "time": "2023-01-01"}}).status == 200
    )
    assert server.post("/v1/decisions/pay/rollback").status == 200
    answers = [ask(server, at, card="a", amount=1, time=at) for at in ("2023-01-30", "2023-02-01")]
    assert [answer.get("notes") for answer in answers] == [{"spent": "incomplete"}, None]


def test_a_window_over_outcomes_needs_them_in_history_and_spelt_right(tael, tmp_path):
    yaml = PAYMENTS.replace("1h}", "1h, where: outcome == 'decline'}")
    folder, state = make_folder(tmp_path / "pay", yaml), ["--state", tmp_path / "state"]
    table = f"id,card,amount,time\n1,a,1,2020-01-01\n2,a,2000,{int(time.time()) - 60}\n"
    tael("backfill", folder, "-", *state, stdin=table.encode())
    (answer,) = decide(tael, folder, {"card": "a", "amount": 1}, flags=state)
    assert answer["notes"] == {"seen": "incomplete"}
    make_folder(folder, yaml.replace("'decline'", "'declined'"))
    assert "'approve' and 'decline'" in tael.refusal("decide", folder, "-", stdin=b"")


def test_a_request_too_late_for_its_events_says_so(tael, tmp_path):
    service = "    service: {max_lateness: 1ms, keep_ids: 1ms, on_late_feature: review}"
    folder = make_folder(tmp_path / "pay", PAYMENTS.replace("1h", "1s") + service)
    state = ["--state", tmp_path / "state"]
    rows = [{"card": "a", "amount": 1, "time": f"2023-01-01T00:00:{at}Z"} for at in ("00", "10")]
    assert "seen" not in decide(tael, folder, *rows, flags=state)[1]["notes"]
    time.sleep(2.1)
    tael("log", "expire", "--before", "2ms", *state)
    (answer,) = decide(tael, folder, rows[1], flags=state)
    assert (answer["outcome"], answer["notes"]["seen"]) == ("review", "lost")


def test_a_request_whose_events_have_expired_in_redis_is_refused(serve, tmp_path, redis):
    shared = ["--store", "redis", "--redis", redis.url]
    yaml = PAYMENTS.replace("1h", "1s") + "    service: {max_lateness: 1ms}"
    server = serve(make_folder(tmp_path / "pay", yaml), "--state", tmp_path / "state", *shared)
    for id in range(12):  # Enough to be folded.
        ask(server, str(id), card="a", amount=1, time="2023-01-01")
    time.sleep(2.1)
    late = post(server, "late", card="a", amount=1, time="2023-01-01")
    assert "'seen' is lost" in late.error(503)


def test_rules_and_metrics_know_of_an_incomplete_window(tael, serve, tmp_path):
    rule = "    rules:\n      - {when: '!seen.complete', then: review}"
    state = tmp_path / "state"
    server = serve(
        make_folder(tmp_path / "pay", PAYMENTS.replace("    rules:", rule)), "--state", state
    )
    times = ["2023-01-01 10:00", "2023-01-01 10:59", "2023-01-01 11:00"]
    outcomes = [ask(server, at, card="a", amount=1, time=at)["outcome"] for at in times]
    assert outcomes == ["review", "review", "approve"] and replayed(tael, state) == ["same"] * 3
    series = 'tael_decision_notes_total{decision="pay",feature="seen",note="incomplete"}'
    assert server.metrics()[series] == 2
    report = tael("report", "--state", state, "-o", "-").stdout
    assert "'seen' was incomplete in 2 of" in report


def test_an_event_that_comes_too_late_for_a_window_says_so(serve, tmp_path):
    server = serve(make_folder(tmp_path / "pay", PAYMENTS), "--state", tmp_path / "state")
    event = {"id": "2", "inputs": {"card": "a", "amount": 1, "time": time.time() - 7200}}
    reply = server.post("/v1/events/payments", event).json()
    assert reply == {"id": "2", "added": True, "too_late_for": ["seen"]}
    assert server.metrics()['tael_events_too_late_total{event="payments",window="seen"}'] == 1


def test_a_window_that_another_process_does_not_feed_is_incomplete(tael, serve, tmp_path, redis):
    shared = ["--store", "redis", "--redis", redis.url]
    folders = [
        make_folder(tmp_path / name, PAYMENTS.replace("30d", length))
        for name, length in [("a", "30d"), ("b", "9d")]
    ]
    first = serve(folders[0], "--state", tmp_path / "first", *shared)
    tael("backfill", folders[0], "-", *shared, stdin=b"id,card,amount,time\nold,a,1,2020-01-01")
    assert "notes" not in ask(first, "1", card="a", amount=1)
    decide(
        tael,
        folders[1],
        {"card": "a", "amount": 1},
        flags=["--state", tmp_path / "second", *shared],
    )
    time.sleep(0.05)  # A replica's copy of the series lasts for 20 ms.
    assert ask(first, "3", card="a", amount=1)["notes"] == {"spent": "incomplete"}


def test_a_replica_doubts_its_windows_while_others_may_be_giving_events_again(
    tael, serve, tmp_path, redis
):
    folder = make_folder(tmp_path / "pay", PAYMENTS)
    flags = ["--state", tmp_path / "state", "--store", "redis", "--redis", redis.url]
    decide(tael, folder, {"card": "a", "amount": 1, "time": "2020-01-01"}, flags=flags)
    assert "notes" not in decide(tael, folder, {"card": "a", "amount": 1}, flags=flags)[0]
    redis.stop()
    redis.start()  # It now has another replication id, as after a failover.
    (answer,) = decide(tael, folder, {"card": "a", "amount": 1}, flags=flags)
    assert answer["notes"] == {"seen": "incomplete", "spent": "incomplete"}
    server, ids = serve(folder, *flags), itertools.count()
    wait_until(lambda: "notes" not in ask(server, str(next(ids)), card="a", amount=1))


def test_an_emptied_redis_is_filled_again_from_the_logs(tael, serve, tmp_path, redis):
    folder, shared = (
        make_folder(tmp_path / "pay", PAYMENTS),
        ["--store", "redis", "--redis", redis.url],
    )
    first, second = (serve(folder, "--state", tmp_path / name, *shared) for name in "ab")
    ask(first, "1", card="a", amount=10)
    ask(second, "2", card="a", amount=200)
    second.stop()
    redis("FLUSHALL")
    wait_until(lambda: len(redis("KEYS", "tael:e:*").split()) == 1)
    second = serve(folder, "--state", tmp_path / "b", *shared)
    assert ask(second, "3", card="a", amount=1)["outputs"] == {"seen": 3, "spent": 211}

    second.stop()  # By itself, it has its own events, and knows that they are not all.
    (answer,) = decide(tael, folder, {"card": "a", "amount": 0}, flags=["--state", tmp_path / "b"])
    assert (answer["outputs"]["spent"], answer["notes"]["spent"]) == (201, "incomplete")


@pytest.mark.parametrize("store", ["embedded", "redis"])
def test_exports_that_overlap_need_ids(tael, tmp_path, redis, store):
    folder = make_folder(tmp_path / "pay", PAYMENTS)
    flags = ["--state", tmp_path / "state", "--store", store, "--redis", redis.url]

    def export(*days):
        return ("card,amount,time\n" + "".join(f"a,100,2023-01-0{day}\n" for day in days)).encode()

    for days in [(1, 2), (5, 6), (3, 4), (1, 2)]:
        tael("backfill", folder, "-", *flags, stdin=export(*days))
    refusal = tael.refusal("backfill", folder, "-", *flags, stdin=export(8, 7, 6))
    assert "line 4" in refusal and "--id" in refusal
    (answer,) = decide(tael, folder, {"card": "a", "amount": 0, "time": "2023-01-09"}, flags=flags)
    assert answer["outputs"]["spent"] == 600


@pytest.mark.parametrize("store", ["embedded", "redis"])
@pytest.mark.parametrize("first", ["decisions/pay", "events/payments", "export"])
def test_a_payment_that_comes_with_its_id_and_without_counts_once(
    tael, serve, tmp_path, redis, store, first
):
    folder = make_folder(tmp_path / "pay", PAYMENTS)
    flags = ["--state", tmp_path / "state", "--store", store, "--redis", redis.url]
    load, server = ["backfill", folder, "-", *flags], serve(folder, *flags)
    header, earlier, both = b"txn,card,amount,time\n", b"p,a,1,2023-01-01\n", b"q,a,20,2023-01-02\n"
    if first == "export":
        tael(*load, stdin=header + earlier + both)
        assert "loaded without ids" in tael.refusal(*load, "--id", "txn", stdin=header + both)
    else:
        request = {"id": "q", "inputs": {"card": "a", "amount": 20, "time": "2023-01-02"}}
        assert server.post(f"/v1/{first}", request).status == 200
        refusal = tael.refusal(*load, stdin=header + earlier + both)
        assert "line 3" in refusal and "came live" in refusal
        tael(*load, "--id", "txn", stdin=header + earlier + both)
    tael(*load, stdin=header + b"o,a,300,2022-12-31\n")
    assert ask(server, "r", card="a", amount=0, time="2023-01-03")["outputs"]["spent"] == 321


def test_a_file_that_was_half_loaded_without_ids_is_not_loaded_with_them(tael, tmp_path, redis):
    load = ["backfill", make_folder(tmp_path, PAYMENTS), "-", "--store=redis", "--redis", redis.url]
    rows = "".join(f"{'t' * 200}{n},c{n % 50},1,{1_700_000_000 + n}\n" for n in range(12_000))
    table = f"txn,card,amount,time\n{rows}".encode()
    assert "line 12002" in tael.refusal(*load, stdin=table + b"u,c0,one,1700020000\n")
    assert "loaded without ids" in tael.refusal(*load, "--id", "txn", stdin=table)
    assert (
        sum(map(int, re.findall(r"(\d+) (?:events|known)", tael(*load, stdin=table).stderr)))
        == 12_000
    )


def test_history_shows_each_row_what_had_arrived_by_then(tael, tmp_path):
    yaml = """
        event: payments
        inputs: {card: string, time: timestamp}
        events: {chargebacks: {card: string, time: timestamp}}
        features: {lost: {count: chargebacks, by: card, window: 90d}}
        otherwise: approve
    """
    (tmp_path / "lost.csv").write_text("card,time,known\na,2023-01-01,2023-02-01\n")
    command = ["backfill", make_folder(tmp_path / "d", yaml), "-"]
    command += ["--events", f"chargebacks={tmp_path / 'lost.csv'}"]
    payments = b"id,card,time\np,a,2023-01-02\nq,a,2023-02-02\n"
    assert tael(*command, "--arrived", "known", stdin=payments).stdout.split()[1:] == ["p,0", "q,1"]
    assert "no file has" in tael.refusal(*command, "--arrived", "knwon", stdin=payments)
