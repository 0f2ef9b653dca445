"""A window that is new, edited or back again is built from the stored events before it answers."""

import time

import pytest
from decisions import PAYMENTS, Traffic, ask, decide, make_folder, records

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


def test_a_request_too_late_for_its_events_says_so(tael, tmp_path):
    service = "    service: {max_lateness: 1ms, keep_ids: 1ms}"
    folder = make_folder(tmp_path / "pay", PAYMENTS.replace("1h", "1s") + service)
    state = ["--state", tmp_path / "state"]
    rows = [{"card": "a", "amount": 1, "time": f"2023-01-01T00:00:{at}Z"} for at in ("00", "10")]
    assert "seen" not in decide(tael, folder, *rows, flags=state)[1]["notes"]
    time.sleep(2.1)
    tael("log", "expire", "--before", "2ms", *state)
    assert decide(tael, folder, rows[1], flags=state)[0]["notes"]["seen"] == "incomplete"
