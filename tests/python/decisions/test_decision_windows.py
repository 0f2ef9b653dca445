"""Windows give what pandas gives, and the same live, in Redis and from history."""

import io
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from decisions import PAYMENTS, ask, decide, lines_of, make_folder, post, records
from servers import raw_request, read_reply

EVERY_KIND = """
    inputs: {card: string, shop: string, amount: number, time: timestamp}
    features:
      count: {count: payments, by: card, window: 1d}
      sum: {sum: amount, by: card, window: 7d}
      mean: {mean: amount, by: card, window: 7d}
      min: {min: amount, by: card, window: 1d}
      max: {max: amount, by: shop, window: 30d}
      shops: {distinct: shop, by: card, window: 1d}
      since: {time_since_last: payments, by: card, window: 1d}
      decayed: {sum: amount, by: card, window: 7d, half_life: 1d}
    otherwise: approve
"""


def made_up_payments(count):
    random = np.random.default_rng(1)
    hours = np.sort(
        random.integers(0, 24 * 20, count)
    )  # So that many times are equal, or a day apart.
    return pd.DataFrame(
        {
            "card": [f"c{card}" for card in random.integers(0, 7, count)],
            "shop": [f"s{shop}" for shop in random.integers(0, 9, count)],
            "amount": random.integers(1, 50_000, count) / 100,
            "time": pd.Timestamp("2023-01-01") + pd.to_timedelta(hours, "h"),
        }
    )


def by_pandas(payments):
    payments = payments.assign(code=pd.factorize(payments.shop)[0])

    def rolled(key, column, length, aggregate):
        ordered = payments.sort_values(key, kind="stable")
        windows = ordered.groupby(key).rolling(length, on="time")[column]
        return pd.Series(aggregate(windows).to_numpy(), ordered.index).sort_index()

    gaps = payments.groupby("card").time.diff().dt.total_seconds()
    # A decayed sum is a plain one of amounts that have been grown, and then shrunk again.
    growth = 2 ** ((payments.time - payments.time.min()) / pd.Timedelta("1D"))
    payments["grown"] = payments.amount * growth
    return pd.DataFrame(
        {
            "count": rolled("card", "amount", "1D", lambda w: w.count()),
            "sum": rolled("card", "amount", "7D", lambda w: w.sum()),
            "mean": rolled("card", "amount", "7D", lambda w: w.mean()),
            "min": rolled("card", "amount", "1D", lambda w: w.min()),
            "max": rolled("shop", "amount", "30D", lambda w: w.max()),
            "shops": rolled(
                "card", "code", "1D", lambda w: w.apply(lambda v: len(set(v)), raw=True)
            ),
            "since": gaps.where(gaps < 86400),
            "decayed": rolled("card", "grown", "7D", lambda w: w.sum()) / growth,
        }
    )


def backfilled(tael, folder, table, *flags):
    done = tael("backfill", folder, "-", *flags, stdin=table.to_csv(index=False).encode())
    found = pd.read_csv(io.StringIO(done.stdout), float_precision="round_trip")
    return found.drop(columns="id").astype(float)


def live(tael, folder, table, state, *flags):
    table = table.to_csv(index_label="id").encode()
    tael("decide", folder, "-", "--state", state, *flags, stdin=table)
    return pd.DataFrame(record["features"] for record in records(tael, state)).astype(float)


@pytest.mark.sanitized
def test_history_matches_pandas_in_any_order_of_rows(tael, tmp_path):
    folder, payments = make_folder(tmp_path, EVERY_KIND), made_up_payments(1500)
    found = backfilled(tael, folder, payments)
    pd.testing.assert_frame_equal(found, by_pandas(payments), rtol=1e-9, atol=1e-9)
    latest_first = payments.sort_values("time", ascending=False, kind="stable")
    again = backfilled(tael, folder, latest_first).set_index(latest_first.index).sort_index()
    pd.testing.assert_frame_equal(again, found, check_exact=True)


@pytest.mark.sanitized
@pytest.mark.parametrize("store", ["embedded", "redis"])
def test_live_features_equal_backfilled_ones_across_a_restart(tael, tmp_path, redis, store):
    folder, payments = make_folder(tmp_path / "d", EVERY_KIND), made_up_payments(600)
    payments.loc[::7, "time"] -= pd.Timedelta("5h")  # These come late.
    flags = ["--store", store, "--redis", redis.url]
    live(tael, folder, payments[:250], tmp_path / "state", *flags)
    found = live(tael, folder, payments, tmp_path / "state", *flags)  # The first are repeats.
    expected = backfilled(tael, folder, payments, "--order", "arrival")
    pd.testing.assert_frame_equal(found, expected, check_exact=True)


@pytest.mark.long
def test_all_the_simulated_payments_match_pandas_and_live(tael, shared, tmp_path):
    names = {"CUSTOMER_ID": "card", "TERMINAL_ID": "shop", "TX_AMOUNT": "amount"}
    data = shared / "data/card-transactions-simulated/transactions.csv.gz"
    payments = pd.read_csv(data, parse_dates=["TX_DATETIME"])
    payments = payments.rename(columns=names | {"TX_DATETIME": "time"})[[*names.values(), "time"]]
    assert len(payments) == 575_755
    folder = make_folder(tmp_path / "d", EVERY_KIND)
    found = backfilled(tael, folder, payments)
    pd.testing.assert_frame_equal(found, by_pandas(payments), rtol=1e-9, atol=1e-9)
    some = payments[:100_000]
    served = live(tael, folder, some, tmp_path / "state")
    pd.testing.assert_frame_equal(served, found[: len(some)], check_exact=True)


def test_both_ends_are_settings(tael, tmp_path):
    yaml = """
        inputs: {k: string, x: number, time: timestamp}
        features:
          pandas: {count: e, by: k, window: 1h}
          openmldb: {count: e, by: k, window: 1h, include_start: true}
          earlier: {count: e, by: k, window: 1h, include_current: false}
          mean: {mean: x, by: k, window: 1h, include_current: false}
          large: {sum: x, by: k, window: 1h, where: x > 1}
        otherwise: ok
    """
    times = ["2023-01-01 10:00", "2023-01-01 10:30", "2023-01-01 11:00"]
    table = pd.DataFrame({"k": "a", "x": [1, 2, 1], "time": times})
    found = backfilled(tael, make_folder(tmp_path, yaml), table).fillna(-1)
    assert found.values.tolist() == [[1, 1, 0, -1, 0], [2, 2, 1, 1, 2], [2, 3, 1, 2, 2]]


def test_sums_of_money_do_not_drift(tael, tmp_path):
    amounts = ["0.1", "0.2", "987654321.07", "0.01", "-987654321.07"] * 200
    times = pd.date_range("2020-01-01", periods=len(amounts), freq="1D")
    table = pd.DataFrame({"card": "a", "amount": amounts, "time": times})
    found = backfilled(tael, make_folder(tmp_path, PAYMENTS), table).spent
    exact = [sum(map(Decimal, amounts[max(i - 29, 0) : i + 1])) for i in range(len(amounts))]
    assert found.tolist() == [float(total) for total in exact]


def test_length_and_alignment_follow_the_product(tael, tmp_path):
    yaml = """
        inputs: {card: string, product: string, billed: timestamp, amount: number, time: timestamp}
        features:
          period: {table: products.csv, by: product, type: duration}
          spent: {sum: amount, by: card, window: 31d, length: period, aligned_to: billed}
        otherwise: ok
        outputs: {spent: spent}
        service: {on_late_feature: review}
    """
    products = "product,period\nshort,15d\nlong,30d\nwrong,40d\n"
    folder = make_folder(tmp_path, yaml, {"products.csv": products})
    days = ["01-09", "01-10", "01-24", "01-25", "02-08", "02-09"]

    def answers(product):
        usual = {"card": "a", "product": product, "billed": "2023-01-10", "amount": 1}
        return decide(tael, folder, *(usual | {"time": f"2023-{day}"} for day in days))

    assert [each["outputs"]["spent"] for each in answers("short")] == [1, 1, 2, 1, 2, 1]
    assert [each["outputs"]["spent"] for each in answers("long")] == [1, 1, 2, 3, 4, 1]
    assert answers("wrong")[0]["notes"] == {"spent": "invalid"}


CHARGEBACKS = """
    name: pay
    event: payments
    inputs: {card: string, time: timestamp}
    events:
      chargebacks: {card: string, lost: number, time: timestamp}
    features:
      seen: {count: payments, by: card, window: 30d}
      lost: {sum: lost, of: chargebacks, by: card, window: 30d}
    otherwise: approve
    outputs: {seen: seen, lost: lost}
"""


@pytest.mark.sanitized
@pytest.mark.parametrize("store", ["embedded", "redis"])
def test_events_count_once_from_their_arrival(serve, tmp_path, redis, store):
    flags = [make_folder(tmp_path / "d", CHARGEBACKS), "--state", tmp_path / "state"]
    flags += ["--store", store, "--redis", redis.url]
    server = serve(*flags)

    def add(id, name="chargebacks", **fields):
        return server.post(f"/v1/events/{name}", {"id": id, "inputs": {"card": "a"} | fields})

    def outputs(id):
        return ask(server, id, card="a", time="2023-03-10")["outputs"]

    assert outputs("1") == {"seen": 1, "lost": 0}
    added = add("c", lost=7, time="2023-03-01").json()
    assert added == {"id": "c", "added": True, "too_late_for": ["lost"]}  # For a request of today.
    assert add("c", lost=7, time="2023-03-01").json() == {"id": "c", "added": False}
    assert "other inputs" in add("c", lost=8, time="2023-03-01").error(409)
    assert add("too old", lost=100, time="2023-01-01").status == 200
    assert add("not yet", lost=100, time="2023-03-11").status == 200
    assert "future" in add("far", lost=100, time="2999-01-01").error(400)
    assert "no decision has the event" in add("x", "refunds").error(404)
    assert add("p", "payments", time="2023-03-02").json()["added"]
    assert not add("1", "payments", time="2023-03-10").json()["added"]
    assert outputs("2") == {"seen": 3, "lost": 7}
    server.stop()
    server = serve(*flags)
    assert not add("c", lost=7, time="2023-03-01").json()["added"]
    assert outputs("3") == {"seen": 4, "lost": 7}


@pytest.mark.sanitized
@pytest.mark.parametrize("store", ["embedded", "redis"])
def test_a_young_window_is_incomplete_until_backfilled(tael, serve, tmp_path, redis, store):
    folder = make_folder(tmp_path / "d", CHARGEBACKS)
    flags = ["--state", tmp_path / "state", "--store", store, "--redis", redis.url]
    server = serve(folder, *flags)
    first = ask(server, "live", card="a", time="2023-03-10")
    assert first["notes"] == {"seen": "incomplete", "lost": "incomplete"}

    history = b"id,card,time\nfirst,z,2023-02-01\nold,a,2023-03-01\nlive,a,2023-03-10\n"
    assert "added 2 events; 1 known" in tael("backfill", folder, "-", *flags, stdin=history).stderr
    assert "added 0 events" in tael("backfill", folder, "-", *flags, stdin=history).stderr
    second = ask(server, "2", card="a", time="2023-03-11")
    assert (second["outputs"]["seen"], second["notes"]) == (3, {"lost": "incomplete"})
    assert "notes" not in ask(server, "its length later", card="b", time="2023-04-10")

    # History makes a window complete only from its own first moment.
    events = b"card,lost,time\na,5,2023-03-02\n"
    tael("backfill", folder, "--events", "chargebacks=-", *flags, stdin=events)
    assert ask(server, "short", card="c", time="2023-03-11")["notes"] == {"lost": "incomplete"}
    events = b"card,lost,time\nz,1,2023-02-01\n"
    tael("backfill", folder, "--events", "chargebacks=-", *flags, stdin=events)
    third = ask(server, "3", card="a", time="2023-03-11")
    assert third["outputs"]["lost"] == 5 and "notes" not in third


def test_history_merges_events_with_requests_by_time(tael, tmp_path):
    (tmp_path / "lost.csv").write_text("card,lost,time\na,5,2023-03-02\n")
    table = pd.DataFrame({"card": "a", "time": ["2023-03-01", "2023-03-02", "2023-04-02"]})
    folder = make_folder(tmp_path, CHARGEBACKS)
    found = backfilled(tael, folder, table, "--events", f"chargebacks={tmp_path}/lost.csv")
    assert found.lost.tolist() == [0, 5, 0]


def test_a_decision_with_no_time_needs_one_for_history(tael, tmp_path):
    folder = make_folder(tmp_path, PAYMENTS.replace(", time: optional timestamp", ""))
    table = pd.DataFrame({"card": "a", "amount": 1, "at": ["2023-01-01", "2023-01-02"]})
    assert "--time" in tael.refusal("backfill", folder, "-", stdin=table.to_csv().encode())
    assert backfilled(tael, folder, table, "--time", "at").values.tolist() == [[1, 1], [1, 2]]
    now = lines_of(tael("decide", folder, "-", stdin=table.to_csv().encode()).stdout)
    assert [answer["outputs"]["seen"] for answer in now] == [1, 2]


@pytest.mark.sanitized
@pytest.mark.parametrize("store", ["embedded", "redis"])
def test_an_event_and_a_decision_with_one_id_are_one_payment(serve, tmp_path, redis, store):
    yaml = PAYMENTS.replace("amount > 1000", "amount / amount > 1")
    flags = ["--state", tmp_path / "state", "--store", store, "--redis", redis.url]
    server = serve(make_folder(tmp_path / "d", yaml), *flags)

    def add(id, **inputs):
        return server.post("/v1/events/payments", {"id": id, "inputs": inputs})

    assert add("1", card="a", amount=100).json()["added"]
    assert post(server, "1", card="b", amount=100).error(409)
    assert post(server, "1", card="a", amount=100, time="2023-01-01").error(409)
    assert ask(server, "1", card="a", amount=7)["outputs"] == {"seen": 1, "spent": 7}
    assert ask(server, "2", card="a", amount=1)["outputs"] == {"seen": 2, "spent": 101}
    assert add("2", card="b", amount=500).error(409)

    assert add("3", card="a", amount=0).json()["added"]
    assert "rule_error" in post(server, "3", card="a", amount=0).error(400)
    assert ask(server, "4", card="a", amount=1)["outputs"] == {"seen": 4, "spent": 102}


@pytest.mark.sanitized
@pytest.mark.parametrize("store", ["embedded", "redis"])
def test_an_event_and_its_decision_sent_at_once_count_once(serve, tmp_path, redis, store):
    flags = ["--state", tmp_path / "state", "--store", store, "--redis", redis.url]
    server = serve(make_folder(tmp_path / "d", PAYMENTS), *flags)
    with server.connect() as first, server.connect() as second:
        for number in range(100):
            body = {"id": str(number), "inputs": {"card": "a", "amount": 1}}
            first.sendall(raw_request("/v1/events/payments", body))
            second.sendall(raw_request("/v1/decisions/pay", body))
            for connection in (first, second):
                with connection.makefile("rb") as stream:
                    assert read_reply(stream).status == 200
    assert ask(server, "last", card="a", amount=1)["outputs"] == {"seen": 101, "spent": 101}


def test_a_decision_that_came_as_an_event_looks_up_as_of_then(tael, tmp_path):
    yaml = PAYMENTS.replace(
        "    rules:", "      cap: {table: caps.csv, by: card, updated: on}\n    rules:"
    )
    files = {"caps.csv": "card,cap,on\na,1,2020-01-01\na,2,2024-01-01\n"}
    folder, state = make_folder(tmp_path / "d", yaml, files), tmp_path / "state"
    tael("backfill", folder, "-", "--state", state, stdin=b"id,card,amount,time\np,a,1,2023-01-01")
    decide(
        tael, folder, {"id": "p", "inputs": {"card": "a", "amount": 1}}, flags=["--state", state]
    )
    assert records(tael, state)[0]["features"] == {"seen": 1, "spent": 1, "cap": 1}


@pytest.mark.sanitized
@pytest.mark.parametrize("store", ["embedded", "redis"])
def test_one_late_event_does_not_complete_a_window(serve, tmp_path, redis, store):
    flags = ["--state", tmp_path / "state", "--store", store, "--redis", redis.url]
    server = serve(make_folder(tmp_path / "d", CHARGEBACKS), *flags)
    now = pd.Timestamp.now("UTC")
    late = {"card": "a", "lost": 1, "time": (now - pd.Timedelta(days=45)).isoformat()}
    assert server.post("/v1/events/chargebacks", {"inputs": late}).status == 200
    assert ask(server, "1", card="b", time=now.isoformat())["notes"]["lost"] == "incomplete"


def test_history_knows_a_decision_whose_id_has_run_out(tael, tmp_path):
    yaml = PAYMENTS.replace(", time: optional timestamp", "") + "    service: {keep_ids: 1us}"
    folder, state = make_folder(tmp_path / "d", yaml), ["--state", tmp_path / "state"]
    decide(tael, folder, {"id": "p", "inputs": {"card": "a", "amount": 1}}, flags=state)
    now = pd.Timestamp.now("UTC")
    for at, said in [(now, "added 0 events"), (now - pd.Timedelta(days=9), "added 1 event")]:
        history = f"id,card,amount,at\np,a,1,{at.isoformat()}\n".encode()
        assert said in tael("backfill", folder, "-", "--time", "at", *state, stdin=history).stderr


def test_history_counts_an_id_once(tael, tmp_path):
    folder = make_folder(tmp_path, PAYMENTS.replace(", time: optional timestamp", ""))
    history = b"id,card,amount,at\n1,a,10,2023-01-01\n1,a,10,2023-01-02\n2,a,1,2023-01-03\n"
    command = ["backfill", folder, "-", "--time", "at"]
    assert tael(*command, stdin=history).stdout.split()[1:] == ["1,1,10", "1,1,10", "2,1,11"]
    error = tael.refusal(*command, stdin=history.replace(b"10,2023-01-02", b"11,2023-01-02"))
    assert "line 3" in error and "other inputs" in error


def test_a_date_written_as_a_number_is_no_time_in_any_table(tael, tmp_path):
    folder = make_folder(tmp_path, PAYMENTS)
    for table in (b"card,amount,time\na,1,20260301\n", b'{"card":"a","amount":1,"time":20260301}'):
        assert "20260301" in tael.refusal("backfill", folder, "-", stdin=table)


def test_a_decayed_mean_outlasts_its_weights(tael, tmp_path):
    window = "{mean: amount, by: card, window: 90d, half_life: 1h, include_current: false}"
    folder = make_folder(tmp_path, PAYMENTS.replace("{sum: amount, by: card, window: 30d}", window))
    rows = [{"card": "a", "amount": 80.4, "time": day} for day in ("2023-01-01", "2023-03-01")]
    assert decide(tael, folder, *rows)[1]["outputs"]["spent"] == 80.4


@pytest.mark.parametrize(
    ("old", "new", "seen"),
    [
        ("amount > 1 &&", "amount>1.0&&", 2),
        ("[XX, YY]", "[YY, XX, YY]", 2),
        ("amount > 1", "amount > 2", 0),
        ("[XX, YY]", "[YY]", 0),
        ("[XX, 5]", "[XX, 2]", 0),
    ],
)
def test_a_window_follows_what_its_expressions_mean(tael, tmp_path, old, new, seen):
    yaml = """
        inputs: {card: string, land: string, amount: number}
        lists: {risky: [XX, YY]}
        tables: {cap: [[XX, 5]]}
        features:
          low: amount < tables.cap[land]
          seen: {count: pay, by: card, window: 1d, where: amount > 1 && low && land in lists.risky}
        otherwise: approve
        outputs: {seen: seen}
    """
    row, state = {"card": "a", "land": "XX", "amount": 2}, ["--state", tmp_path / "state"]
    for id, text in [("1", yaml), ("2", yaml.replace(old, new))]:
        folder = make_folder(tmp_path / "d", text)
        (answer,) = decide(tael, folder, {"id": id, "inputs": row}, flags=state)
    assert answer["outputs"]["seen"] == seen


def test_history_does_not_overwrite_its_decision(tael, tmp_path):
    command = ["backfill", make_folder(tmp_path, PAYMENTS), "-", "-o", tmp_path / "decision.yaml"]
    assert "would overwrite" in tael.refusal(*command, stdin=b"card,amount,time\na,1,2023-01-01")
